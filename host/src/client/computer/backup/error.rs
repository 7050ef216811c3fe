//! Why a file cannot be read as a backup.

use std::io;

use crate::model::{Error, with_sources};

/// What is wrong with a backup, or with the passphrase given for it.
#[derive(Debug, thiserror::Error)]
pub(super) enum BackupError {
    #[error("it is not a backup")]
    NotABackup,
    #[error("it is of a newer Beehive, or was changed as if it were text")]
    UnknownFormat,
    #[error("the passphrase is wrong, or the backup is damaged")]
    WrongPassphrase,
    /// The cause is left out, since it may quote what was decrypted.
    #[error("the backup is cut short or damaged")]
    Damaged,
    #[error("its scrypt work factor is {found}, and the most that is accepted is {limit}")]
    TooCostly { found: u8, limit: u8 },
    #[error("{what} over the {limit} bytes that are held in memory")]
    TooLarge { what: &'static str, limit: u64 },
    #[error("it cannot be read")]
    Unreadable(#[source] io::Error),
}

/// For the errors of reading a backup. Those of decryption and of tar have no system code.
impl From<io::Error> for BackupError {
    fn from(cause: io::Error) -> Self {
        if cause.raw_os_error().is_some() { Self::Unreadable(cause) } else { Self::Damaged }
    }
}

impl From<BackupError> for Error {
    fn from(failure: BackupError) -> Self {
        let message = with_sources(&failure);
        match failure {
            BackupError::NotABackup | BackupError::TooLarge { .. } | BackupError::Unreadable(_) => {
                Error::invalid(message, "give a file that `beehive backup FILE` wrote")
            }
            BackupError::UnknownFormat => Error::invalid(
                message,
                "install the Beehive that made it, or copy it again byte for byte",
            ),
            BackupError::WrongPassphrase => Error::refused(
                message,
                "run `beehive restore FILE` again, with the passphrase that the backup was given",
            ),
            BackupError::Damaged => {
                Error::refused(message, "run `beehive restore FILE` with another copy of it")
            }
            BackupError::TooCostly { .. } => Error::refused(
                message,
                "if you trust it, run `age -d FILE | age -p -o NEW`, and restore that",
            ),
        }
    }
}
