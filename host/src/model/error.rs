use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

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

    /// Fills in the AGENT of a hint that was written without knowing it.
    pub fn about(self, agent: impl Display) -> Self {
        Self { hint: self.hint.replace(" AGENT", &format!(" {agent}")), ..self }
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

/// Turns a library's error into a system error.
pub trait Context<T> {
    /// `failed` reads like "cannot read the log"; pass `format_args!` to name a path.
    fn context(self, failed: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, failed: impl Display) -> Result<T> {
        self.map_err(|cause| Error::system(format!("{failed}: {cause:#}")))
    }
}
