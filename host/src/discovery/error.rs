//! Why a harness's programs cannot be started.

use crate::model::{Error, ErrorKind};

/// A verdict on a harness's programs, or a failure to reach one. Each case holds the words for the operator.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LocateError {
    /// No verdict: a probe timed out or could not be run, or a file or the database
    /// could not be read. Nothing of it is remembered, so trying again may help.
    #[error(transparent)]
    Passing(Error),
    /// A required program or its interpreter was not found.
    #[error(transparent)]
    Missing(Error),
    /// A program is too old or fails, or no contract can start it.
    #[error(transparent)]
    Incompatible(Error),
}

impl LocateError {
    pub(super) fn with_hint(mut self, hint: String) -> Self {
        let (Self::Passing(error) | Self::Missing(error) | Self::Incompatible(error)) = &mut self;
        error.hint = hint;
        self
    }
}

impl From<LocateError> for Error {
    fn from(error: LocateError) -> Self {
        let (kind, error) = match error {
            LocateError::Passing(error) => (ErrorKind::Unavailable, error),
            LocateError::Missing(error) => (ErrorKind::NotFound, error),
            LocateError::Incompatible(error) => (ErrorKind::Refused, error),
        };
        Self { kind, ..error }
    }
}
