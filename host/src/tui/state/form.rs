//! A flow's questions, one at a time, and the answer that is being given.

use super::JobId;
use super::field::TextField;
use super::rows::has_words;
use crate::model::Error;
use crate::model::text::is_secret_key;

/// One question of a flow, with all that is shown around it.
#[derive(Clone, Default)]
pub struct FormQuestion {
    /// The answers so far, with secrets withheld.
    pub earlier: Vec<(&'static str, String)>,
    /// Unique in its flow.
    pub label: &'static str,
    pub help: String,
    /// An address to copy, or nothing.
    pub link: String,
    pub input: AnswerKind,
    /// The text to start with, or the choice to start on.
    pub initial: String,
    /// What was wrong with the last try.
    pub problem: Option<Error>,
}

/// How a question is answered.
#[derive(Clone, Default, PartialEq)]
pub enum AnswerKind {
    #[default]
    Line,
    Secret,
    Lines,
    /// Typing narrows the choices.
    OneOf(Vec<FormChoice>),
    /// What is typed is a choice too.
    OneOfOrTyped(Vec<FormChoice>),
}

/// One of the answers that a question offers.
#[derive(Clone, PartialEq)]
pub struct FormChoice {
    pub value: String,
    pub note: String,
}

impl FormChoice {
    pub fn new(value: impl ToString, note: impl ToString) -> Self {
        Self { value: value.to_string(), note: note.to_string() }
    }
}

/// The open flow: its latest question, and the answer that is being given.
pub struct Form {
    pub job: JobId,
    pub title: String,
    /// The latest question. It waits for an answer only while `is_open`.
    pub question: FormQuestion,
    pub is_open: bool,
    pub field: TextField,
    /// The highlighted choice.
    pub at: usize,
    /// Lines of the help that are scrolled away.
    pub scroll: usize,
}

impl Form {
    pub fn new(job: JobId, title: String) -> Self {
        let question = FormQuestion::default();
        let field = TextField::default();
        Self { job, title, question, is_open: false, field, at: 0, scroll: 0 }
    }

    pub fn ask(&mut self, question: FormQuestion) {
        let place =
            |choices: &[FormChoice]| choices.iter().position(|it| it.value == question.initial);
        let (typed, at) = match &question.input {
            AnswerKind::OneOf(choices) => ("", place(choices)),
            AnswerKind::OneOfOrTyped(choices) if place(choices).is_some() => ("", place(choices)),
            _ => (question.initial.as_str(), None),
        };
        (self.field, self.at) = (TextField::new(typed.into()), at.unwrap_or(0));
        (self.question, self.is_open, self.scroll) = (question, true, 0);
    }

    pub fn has_choices(&self) -> bool {
        matches!(self.question.input, AnswerKind::OneOf(_) | AnswerKind::OneOfOrTyped(_))
    }

    /// Those that fit what is typed, an exact one first.
    pub fn choices(&self) -> Vec<FormChoice> {
        let (AnswerKind::OneOf(all) | AnswerKind::OneOfOrTyped(all)) = &self.question.input else {
            return vec![];
        };
        let typed = self.field.text().trim();
        let mut fitting: Vec<_> =
            all.iter().filter(|choice| has_words(&choice.value, typed)).cloned().collect();
        fitting.sort_by_key(|choice| choice.value != typed);
        let is_new = !typed.is_empty() && fitting.first().is_none_or(|first| first.value != typed);
        if is_new && matches!(self.question.input, AnswerKind::OneOfOrTyped(_)) {
            fitting.push(FormChoice::new(typed, "as typed"));
        }
        fitting
    }

    /// None while no choice fits.
    pub fn answer(&self) -> Option<String> {
        match self.has_choices() {
            true => self.choices().into_iter().nth(self.at).map(|choice| choice.value),
            false => Some(self.field.text().into()),
        }
    }

    /// A secret key is hidden in any field, since it gets pasted for a public one.
    pub fn is_masked(&self) -> bool {
        let input = &self.question.input;
        *input == AnswerKind::Secret
            || (*input == AnswerKind::Line && is_secret_key(self.field.text()))
    }
}
