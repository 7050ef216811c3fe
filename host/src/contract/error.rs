//! Why a call to a contract gave no result.

use super::DETAIL_LIMIT;
use crate::model::text::line;
use crate::model::{Error, ErrorKind};

/// A contract said no, or the plugin is broken.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ContractError {
    /// The contract worked, and will not go on with this harness or session.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The plugin crashed, passed a limit, or asked for something outside its grant.
    /// That says nothing about the harness.
    #[error(transparent)]
    Fault(Error),
}

/// A contract's own reason for not going on, in lines that are safe to print.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{detail}; {hint}")]
pub struct Refusal {
    pub cause: RefusalCause,
    /// What happened.
    pub detail: String,
    /// What to do next.
    pub hint: String,
}

/// The kind of a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalCause {
    /// Anything else, including a JSON-RPC error from the harness, which may not recur.
    Unsupported,
    /// The program is not the one that the contract is for.
    WrongHarness,
    /// The harness does not run the selected model.
    WrongModel,
    /// The harness does not run at the selected effort.
    WrongEffort,
    /// The harness did not take the agent's profile.
    ProfileRejected,
    /// The harness has no credential, or its credential was rejected.
    NeedsSignIn,
}

impl Refusal {
    /// Takes texts as a contract wrote them: of any length, and perhaps empty.
    pub(super) fn new(cause: RefusalCause, detail: &str, hint: &str) -> Self {
        let or = |text: &str, fallback| {
            line(if text.trim().is_empty() { fallback } else { text }, DETAIL_LIMIT)
        };
        Self {
            cause,
            detail: or(detail, "the contract refused, and gave no reason"),
            hint: or(hint, "run `beehive harness list`"),
        }
    }
}

impl From<Refusal> for Error {
    fn from(Refusal { cause, detail, hint }: Refusal) -> Self {
        let kind = match cause {
            RefusalCause::NeedsSignIn => ErrorKind::NeedsSignIn,
            _ => ErrorKind::Refused,
        };
        Self { kind, message: detail, hint }
    }
}

impl From<ContractError> for Error {
    fn from(error: ContractError) -> Self {
        match error {
            ContractError::Refused(refusal) => refusal.into(),
            ContractError::Fault(error) => error,
        }
    }
}
