//! What can go wrong with a secret.

use super::SecretId;
use crate::model::Error;

/// Why a secret cannot be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VaultError {
    #[error("the secret store lacks the secret of {0}")]
    Missing(SecretId),
    #[error("the stored secret of {0} is damaged")]
    Damaged(SecretId),
    /// This computer has no keyring, or it does not answer.
    #[error(transparent)]
    NoKeyring(Error),
    /// The store is locked, or a file of it cannot be used.
    #[error(transparent)]
    Unusable(#[from] Error),
}

impl From<VaultError> for Error {
    fn from(failure: VaultError) -> Self {
        match failure {
            VaultError::Missing(_) => Error::not_found(failure.to_string(), "run `beehive doctor`"),
            VaultError::Damaged(_) => Error::system(failure.to_string()),
            VaultError::NoKeyring(error) | VaultError::Unusable(error) => error,
        }
    }
}
