//! The error that leaves the program: it is shown, stored and sent.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// A result whose error is ready to be shown, unless another type is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What happened, and what to run next. Errors travel in receipts and notices,
/// so neither text may hold a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    /// Starts in lower case, with no final stop.
    pub message: String,
    /// An imperative that names a command, such as "run `beehive init`".
    pub hint: String,
}

/// The class of an [`Error`], for scripts that read `--json` and for the other end of a receipt.
/// Code in one process branches on a typed error instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// The input is malformed or over a limit.
    Invalid,
    NotFound,
    /// The name is taken, or the thing changed meanwhile.
    Conflict,
    /// A guard said no. Trying again unchanged will not help.
    Refused,
    /// A credential is missing or was rejected.
    NeedsSignIn,
    /// The secret store is locked.
    Locked,
    /// Something outside did not answer. Trying again may help.
    Unavailable,
    /// The operating system or the database failed.
    System,
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),+) => {$(
        pub fn $name(message: impl Into<String>, hint: impl Into<String>) -> Self {
            Self { kind: ErrorKind::$kind, message: message.into(), hint: hint.into() }
        }
    )+};
}

impl Error {
    constructors!(
        invalid => Invalid, not_found => NotFound, conflict => Conflict, refused => Refused,
        needs_sign_in => NeedsSignIn, locked => Locked, unavailable => Unavailable
    );

    pub fn system(message: impl Into<String>) -> Self {
        let hint = "run `beehive doctor`".into();
        Self { kind: ErrorKind::System, message: message.into(), hint }
    }

    /// Puts what was being done in front of the message.
    pub fn within(self, doing: impl Display) -> Self {
        Self { message: format!("{doing}: {}", self.message), ..self }
    }

    /// Names the agent in a hint that has the word `AGENT`, as code that does not know the agent
    /// writes it. Whoever shows, logs or sends an agent's error calls this first.
    pub fn about(self, agent: impl Display) -> Self {
        let fill = |word: &str| match word.strip_prefix("AGENT") {
            Some(end) if !end.starts_with(|c: char| c.is_alphanumeric() || c == '_') => {
                format!("{agent}{end}")
            }
            _ => word.into(),
        };
        Self { hint: self.hint.split_inclusive(' ').map(fill).collect(), ..self }
    }

    /// The hint as a paragraph to end a notice with.
    pub fn next(&self) -> String {
        format!("\n\nNext: {}.", self.hint)
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.message, self.hint)
    }
}

impl std::error::Error for Error {}

/// Turns a library's error into a system error, whose message has the whole chain of its sources.
pub trait Context<T> {
    /// `failed` reads like "cannot read the log"; pass `format_args!` to name a path.
    fn context(self, failed: impl Display) -> Result<T>;
}

impl<T, E: Into<Box<dyn std::error::Error>>> Context<T> for Result<T, E> {
    fn context(self, failed: impl Display) -> Result<T> {
        self.map_err(|cause| Error::system(format!("{failed}: {}", with_sources(&*cause.into()))))
    }
}

/// An error's text followed by that of each of its sources, on one line.
pub fn with_sources(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |source| source.source()) {
        let cause = source.to_string();
        // Many errors already quote their source.
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("{0}")]
    struct Layer(&'static str, #[source] Option<Box<Layer>>);

    #[test]
    fn every_source_is_in_the_message_once() {
        let texts = ["connection reset", "no handshake (connection reset)", "no answer"];
        let chain =
            texts.into_iter().fold(None, |source, text| Some(Box::new(Layer(text, source))));
        let error = Err::<(), _>(*chain.unwrap()).context("cannot ask").unwrap_err();
        assert_eq!(error.message, "cannot ask: no answer: no handshake (connection reset)");
    }

    #[test]
    fn only_the_placeholder_is_filled_in() {
        let error = Error::refused("no", "edit AGENTS.md, then run `a AGENT` and `b AGENT --c`");
        assert_eq!(error.about("bee").hint, "edit AGENTS.md, then run `a bee` and `b bee --c`");
    }
}
