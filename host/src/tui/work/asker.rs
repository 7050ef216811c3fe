//! How a flow asks its questions.
//!
//! To go back, a flow is run again with all its answers but the last. So it
//! must ask before it changes anything that cannot be done twice.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use secrecy::SecretString;
use tokio::sync::mpsc::UnboundedReceiver;

use super::EventSender;
use crate::client::{clean_secret, typed_path};
use crate::model::text::{line, quoted};
use crate::model::{Error, Result};
use crate::tui::state::form::{AnswerKind, FormChoice, FormQuestion};
use crate::tui::state::{AppEvent, JobId, JobUpdate};

/// Why a flow did not reach its end.
pub(super) enum FlowHalt {
    Back,
    Declined,
    Failed(Error),
}

impl From<Error> for FlowHalt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The result of a part of a flow.
pub(super) type FlowResult<T> = Result<T, FlowHalt>;

/// Puts a flow's questions to the user, and remembers the answers so that the flow can go back.
pub(super) struct FormAsker {
    job: JobId,
    events: EventSender,
    answers: UnboundedReceiver<Option<String>>,
    /// The answers of this run of the flow, and those of the run before that are still to be replayed.
    passed: Vec<GivenAnswer>,
    replayed: Vec<GivenAnswer>,
    /// The answer that is being asked for again, and why.
    undone: Option<GivenAnswer>,
    problem: Option<Error>,
    is_detached: bool,
}

struct GivenAnswer {
    label: &'static str,
    text: String,
    is_secret: bool,
}

impl FormAsker {
    pub(super) fn new(
        job: JobId,
        events: EventSender,
        answers: UnboundedReceiver<Option<String>>,
    ) -> Self {
        let passed = vec![];
        let replayed = vec![];
        Self {
            job,
            events,
            answers,
            passed,
            replayed,
            undone: None,
            problem: None,
            is_detached: false,
        }
    }

    pub(super) fn tell(&self, step: JobUpdate) {
        self.events.send(AppEvent::Job(self.job, step));
    }

    pub(super) fn busy(&self, doing: impl Into<String>) {
        self.tell(JobUpdate::Busy(doing.into()));
    }

    /// [`busy`](Self::busy), for a callback.
    pub(super) fn busy_reporter(&self) -> impl Fn(String) + Sync + use<> {
        let job = self.job;
        let events = self.events.clone();
        move |doing| events.send(AppEvent::Job(job, JobUpdate::Busy(doing)))
    }

    pub(super) fn detach(&mut self, doing: impl Into<String>) {
        self.is_detached = true;
        self.tell(JobUpdate::Detach(doing.into()));
    }

    /// Prepares to ask the last question again. False if there is none to go back to.
    pub(super) fn rewind(&mut self, problem: Option<Error>) -> bool {
        (self.undone, self.problem) = (self.passed.pop(), problem);
        self.replayed = std::mem::take(&mut self.passed);
        self.undone.is_some() && !self.is_detached
    }

    /// Makes the answers so far final, once something has been done that cannot be done twice.
    /// The next question is shown with `problem`.
    pub(super) fn settle(&mut self, problem: Option<Error>) {
        (self.passed, self.replayed, self.undone, self.problem) = (vec![], vec![], None, problem);
    }

    /// Shows a result that is too long for the bottom line, until it is closed.
    pub(super) async fn show(&mut self, label: &'static str, text: &str) {
        self.settle(None);
        let _ = self.choose(label, text, [(FormChoice::new("close", ""), ())]).await;
    }

    /// Asks until `read` takes the answer.
    pub(super) async fn ask<T>(
        &mut self,
        mut question: FormQuestion,
        read: impl Fn(&str) -> Result<T>,
    ) -> FlowResult<T> {
        let label = question.label;
        let is_secret = question.input == AnswerKind::Secret;
        let mut given =
            self.replayed.extract_if(.., |it| it.label == label).next().map(|it| it.text);
        match self.undone.take_if(|_| given.is_none()) {
            Some(undone) if undone.label == label && !is_secret => question.initial = undone.text,
            // The question to go back to is settled and no longer asked, so the one before it is.
            Some(undone)
                if undone.label != label && self.problem.is_none() && !self.passed.is_empty() =>
            {
                return Err(FlowHalt::Back);
            }
            _ => {}
        }
        question.earlier = self.passed.iter().map(GivenAnswer::shown).collect();
        loop {
            let text = match given.take() {
                Some(text) => text,
                None => {
                    question.problem = self.problem.take();
                    self.tell(JobUpdate::Ask(Box::new(question.clone())));
                    self.answers.recv().await.ok_or(FlowHalt::Declined)?.ok_or(FlowHalt::Back)?
                }
            };
            match read(text.trim()) {
                Ok(value) => {
                    self.passed.push(GivenAnswer { label, text, is_secret });
                    return Ok(value);
                }
                Err(error) => self.problem = Some(error),
            }
            if !is_secret {
                question.initial = text;
            }
        }
    }

    pub(super) async fn text<T: FromStr<Err = Error>>(
        &mut self,
        label: &'static str,
        help: &str,
        initial: &str,
    ) -> FlowResult<T> {
        self.ask(line_question(label, help, initial), str::parse).await
    }

    /// None if it is left empty.
    pub(super) async fn optional<T: FromStr<Err = Error>>(
        &mut self,
        label: &'static str,
        help: &str,
    ) -> FlowResult<Option<T>> {
        let read = |text: &str| (!text.is_empty()).then(|| text.parse()).transpose();
        self.ask(line_question(label, help, ""), read).await
    }

    /// None if it is left empty.
    pub(super) async fn optional_path(
        &mut self,
        label: &'static str,
        help: &str,
        initial: &str,
    ) -> FlowResult<Option<PathBuf>> {
        self.ask(line_question(label, help, initial), |typed| Ok(path(typed).ok())).await
    }

    pub(super) async fn path(
        &mut self,
        label: &'static str,
        help: &str,
        initial: &str,
    ) -> FlowResult<PathBuf> {
        self.ask(line_question(label, help, initial), path).await
    }

    pub(super) async fn secret(
        &mut self,
        label: &'static str,
        help: &str,
    ) -> FlowResult<SecretString> {
        let read = |text: &str| match clean_secret(text) {
            Ok(secret) => Ok(secret.into()),
            Err(why) => Err(Error::invalid(why.to_string(), "paste the secret alone")),
        };
        self.ask(question(label, help, AnswerKind::Secret), read).await
    }

    pub(super) async fn choose<T>(
        &mut self,
        label: &'static str,
        help: &str,
        options: impl IntoIterator<Item = (FormChoice, T)>,
    ) -> FlowResult<T> {
        let (choices, mut values): (Vec<_>, Vec<_>) = options.into_iter().unzip();
        let read = |text: &str| {
            let gone = || Error::not_found(format!("{} is gone", quoted(text)), "choose another");
            choices.iter().position(|choice| choice.value == text).ok_or_else(gone)
        };
        let at = self.ask(question(label, help, AnswerKind::OneOf(choices.clone())), read).await?;
        Ok(values.swap_remove(at))
    }

    /// It starts on no, which ends the flow.
    pub(super) async fn confirm(&mut self, label: &'static str, help: &str) -> FlowResult<()> {
        let options = [(FormChoice::new("no", ""), false), (FormChoice::new("yes", ""), true)];
        if self.choose(label, help, options).await? { Ok(()) } else { Err(FlowHalt::Declined) }
    }
}

pub(super) fn question(label: &'static str, help: &str, input: AnswerKind) -> FormQuestion {
    FormQuestion { label, help: help.into(), input, ..FormQuestion::default() }
}

/// A question whose answer is one line, which starts as `initial`.
pub(super) fn line_question(label: &'static str, help: &str, initial: &str) -> FormQuestion {
    FormQuestion { initial: initial.into(), ..question(label, help, AnswerKind::Line) }
}

/// No shell has read it, so quotes and `~` are still there.
fn path(typed: &str) -> Result<PathBuf> {
    Some(typed_path(Path::new(""), typed.as_ref()))
        .filter(|path| !path.as_os_str().is_empty())
        .ok_or_else(|| Error::invalid("it is empty", "type it, or press Esc"))
}

/// What a flow says at its end, with what went less than well.
pub(super) fn with_warnings(done: String, warnings: impl IntoIterator<Item: Display>) -> String {
    warnings.into_iter().fold(done, |text, warning| format!("{text} Warning: {warning}."))
}

impl GivenAnswer {
    fn shown(&self) -> (&'static str, String) {
        let text = match self.text.trim() {
            "" => "-".into(),
            _ if self.is_secret => "hidden".into(),
            text => line(text, 100),
        };
        (self.label, text)
    }
}
