//! A flow's questions, one at a time, and the answer that is being given.

use super::JobId;
use super::field::Field;
use super::rows::has_words;
use crate::model::Error;
use crate::model::text::is_secret_key;

#[derive(Clone, Default)]
pub struct Question {
    /// The answers so far, with secrets withheld.
    pub earlier: Vec<(&'static str, String)>,
    /// Unique in its flow.
    pub label: &'static str,
    pub help: String,
    /// An address to copy, or nothing.
    pub link: String,
    pub input: Input,
    /// The text to start with, or the choice to start on.
    pub initial: String,
    /// What was wrong with the last try.
    pub problem: Option<Error>,
}

#[derive(Clone, Default, PartialEq)]
pub enum Input {
    #[default]
    Line,
    Secret,
    Lines,
    /// Typing narrows the choices.
    OneOf(Vec<Choice>),
    /// What is typed is a choice too.
    OneOfOrTyped(Vec<Choice>),
}

#[derive(Clone, PartialEq)]
pub struct Choice {
    pub value: String,
    pub note: String,
}

impl Choice {
    pub fn new(value: impl ToString, note: impl ToString) -> Self {
        Self { value: value.to_string(), note: note.to_string() }
    }
}

pub struct Form {
    pub job: JobId,
    pub title: String,
    /// The latest, which is answered unless `is_open`.
    pub question: Question,
    pub is_open: bool,
    pub field: Field,
    /// The highlighted choice.
    pub at: usize,
    /// Lines of the help that are scrolled away.
    pub scroll: usize,
}

impl Form {
    pub fn new(job: JobId, title: String) -> Self {
        let (question, field) = Default::default();
        Self { job, title, question, is_open: false, field, at: 0, scroll: 0 }
    }

    pub fn ask(&mut self, question: Question) {
        let place = |choices: &[Choice]| choices.iter().position(|it| it.value == question.initial);
        let (typed, at) = match &question.input {
            Input::OneOf(choices) => ("", place(choices)),
            Input::OneOfOrTyped(choices) if place(choices).is_some() => ("", place(choices)),
            _ => (question.initial.as_str(), None),
        };
        (self.field, self.at) = (Field::new(typed.into()), at.unwrap_or(0));
        (self.question, self.is_open, self.scroll) = (question, true, 0);
    }

    pub fn has_choices(&self) -> bool {
        matches!(self.question.input, Input::OneOf(_) | Input::OneOfOrTyped(_))
    }

    /// Those that fit what is typed, an exact one first.
    pub fn choices(&self) -> Vec<Choice> {
        let (Input::OneOf(all) | Input::OneOfOrTyped(all)) = &self.question.input else {
            return vec![];
        };
        let typed = self.field.text().trim();
        let mut fitting: Vec<_> =
            all.iter().filter(|choice| has_words(&choice.value, typed)).cloned().collect();
        fitting.sort_by_key(|choice| choice.value != typed);
        let is_new = !typed.is_empty() && fitting.first().is_none_or(|first| first.value != typed);
        if is_new && matches!(self.question.input, Input::OneOfOrTyped(_)) {
            fitting.push(Choice::new(typed, "as typed"));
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
        *input == Input::Secret || (*input == Input::Line && is_secret_key(self.field.text()))
    }
}
