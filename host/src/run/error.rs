//! What can go wrong with a worker, outside of its harness's answer.

use crate::contract::{ContractError, RefusalCause};
use crate::discovery::LocateError;
use crate::model::Error;

/// Why a worker did not come up, or cannot go on. Each case holds the words for the user.
#[derive(Clone, Debug, thiserror::Error)]
pub enum WorkerError {
    /// The harness shows that it runs something else than was selected, or the sandbox no
    /// longer holds. Only this ends a run.
    #[error(transparent)]
    Drifted(Error),
    /// The harness has no credential that works.
    #[error(transparent)]
    NeedsSignIn(Error),
    /// The harness has ended, or can no longer be talked to.
    #[error(transparent)]
    Gone(Error),
    /// Anything else. Another worker may do better.
    #[error(transparent)]
    Failed(#[from] Error),
}

impl From<ContractError> for WorkerError {
    fn from(error: ContractError) -> Self {
        match error {
            ContractError::Refused(refusal) if refusal.cause == RefusalCause::NeedsSignIn => {
                Self::NeedsSignIn(refusal.into())
            }
            error => Self::Failed(error.into()),
        }
    }
}

impl From<LocateError> for WorkerError {
    fn from(error: LocateError) -> Self {
        Self::Failed(error.into())
    }
}

impl From<WorkerError> for Error {
    fn from(error: WorkerError) -> Self {
        let (WorkerError::Drifted(error)
        | WorkerError::NeedsSignIn(error)
        | WorkerError::Gone(error)
        | WorkerError::Failed(error)) = error;
        error
    }
}
