//! How a flow asks its questions.
//!
//! To go back, a flow is run again with all its answers but the last. So it
//! must ask before it changes anything that cannot be done twice.

use std::str::FromStr;

use secrecy::SecretString;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Outbox;
use crate::client::check_secret;
use crate::model::text::{line, quoted};
use crate::model::{Error, Result};
use crate::tui::state::form::{Choice, Input, Question};
use crate::tui::state::{Event, JobId, Step};

/// Why a flow did not reach its end.
pub enum Halt {
    Back,
    Declined,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type Asked<T> = Result<T, Halt>;

pub struct Prompt {
    job: JobId,
    outbox: Outbox,
    answers: UnboundedReceiver<Option<String>>,
    /// Of this run of the flow, and of the one before.
    passed: Vec<Answer>,
    replayed: Vec<Answer>,
    /// The answer that is being asked for again, and why.
    undone: Option<Answer>,
    problem: Option<Error>,
    is_detached: bool,
}

struct Answer {
    label: &'static str,
    text: String,
    is_secret: bool,
}

impl Prompt {
    pub fn new(job: JobId, outbox: Outbox, answers: UnboundedReceiver<Option<String>>) -> Self {
        let (passed, replayed) = (vec![], vec![]);
        Self {
            job,
            outbox,
            answers,
            passed,
            replayed,
            undone: None,
            problem: None,
            is_detached: false,
        }
    }

    pub fn tell(&self, step: Step) {
        self.outbox.send(Event::Job(self.job, step));
    }

    pub fn busy(&self, doing: impl Into<String>) {
        self.tell(Step::Busy(doing.into()));
    }

    /// [`busy`](Self::busy), for a callback.
    pub fn teller(&self) -> impl Fn(String) + Sync + use<> {
        let (job, outbox) = (self.job, self.outbox.clone());
        move |doing| outbox.send(Event::Job(job, Step::Busy(doing)))
    }

    pub fn detach(&mut self, doing: impl Into<String>) {
        self.is_detached = true;
        self.tell(Step::Detach(doing.into()));
    }

    /// Prepares to ask the last question again. False if there is none to go back to.
    pub fn rewind(&mut self, problem: Option<Error>) -> bool {
        (self.undone, self.problem) = (self.passed.pop(), problem);
        self.replayed = std::mem::take(&mut self.passed);
        self.undone.is_some() && !self.is_detached
    }

    /// Asks until `read` takes the answer.
    pub async fn ask<T>(
        &mut self,
        mut question: Question,
        read: impl Fn(&str) -> Result<T>,
    ) -> Asked<T> {
        let (label, is_secret) = (question.label, question.input == Input::Secret);
        let mut given =
            self.replayed.extract_if(.., |it| it.label == label).next().map(|it| it.text);
        match self.undone.take_if(|_| given.is_none()) {
            Some(undone) if undone.label == label && !is_secret => question.initial = undone.text,
            // The question to go back to is settled and no longer asked, so the one before it is.
            Some(undone)
                if undone.label != label && self.problem.is_none() && !self.passed.is_empty() =>
            {
                return Err(Halt::Back);
            }
            _ => {}
        }
        question.earlier = self.passed.iter().map(Answer::shown).collect();
        loop {
            let text = match given.take() {
                Some(text) => text,
                None => {
                    question.problem = self.problem.take();
                    self.tell(Step::Ask(Box::new(question.clone())));
                    self.answers.recv().await.ok_or(Halt::Declined)?.ok_or(Halt::Back)?
                }
            };
            match read(text.trim()) {
                Ok(value) => {
                    self.passed.push(Answer { label, text, is_secret });
                    return Ok(value);
                }
                Err(error) => self.problem = Some(error),
            }
            if !is_secret {
                question.initial = text;
            }
        }
    }

    pub async fn text<T: FromStr<Err = Error>>(
        &mut self,
        label: &'static str,
        help: &str,
        initial: &str,
    ) -> Asked<T> {
        let question = Question { initial: initial.into(), ..question(label, help, Input::Line) };
        self.ask(question, str::parse).await
    }

    /// None if it is left empty.
    pub async fn optional<T: FromStr<Err = Error>>(
        &mut self,
        label: &'static str,
        help: &str,
    ) -> Asked<Option<T>> {
        let read = |text: &str| (!text.is_empty()).then(|| text.parse()).transpose();
        self.ask(question(label, help, Input::Line), read).await
    }

    pub async fn secret(&mut self, label: &'static str, help: &str) -> Asked<SecretString> {
        let read = |text: &str| match check_secret(text) {
            Ok(()) => Ok(text.into()),
            Err(why) => Err(Error::invalid(why.to_string(), "paste the secret alone")),
        };
        self.ask(question(label, help, Input::Secret), read).await
    }

    pub async fn choose<T>(
        &mut self,
        label: &'static str,
        help: &str,
        options: impl IntoIterator<Item = (Choice, T)>,
    ) -> Asked<T> {
        let (choices, mut values): (Vec<_>, Vec<_>) = options.into_iter().unzip();
        let read = |text: &str| {
            let gone = || Error::not_found(format!("{} is gone", quoted(text)), "choose another");
            choices.iter().position(|choice| choice.value == text).ok_or_else(gone)
        };
        let at = self.ask(question(label, help, Input::OneOf(choices.clone())), read).await?;
        Ok(values.swap_remove(at))
    }

    /// It starts on no, which ends the flow.
    pub async fn confirm(&mut self, label: &'static str, help: &str) -> Asked<()> {
        let options = [(Choice::new("no", ""), false), (Choice::new("yes", ""), true)];
        if self.choose(label, help, options).await? { Ok(()) } else { Err(Halt::Declined) }
    }
}

pub fn question(label: &'static str, help: &str, input: Input) -> Question {
    Question { label, help: help.into(), input, ..Question::default() }
}

impl Answer {
    fn shown(&self) -> (&'static str, String) {
        let text = match self.text.trim() {
            "" => "-".into(),
            _ if self.is_secret => "hidden".into(),
            text => line(text, 100),
        };
        (self.label, text)
    }
}
