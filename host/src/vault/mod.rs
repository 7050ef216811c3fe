//! Secret keys and credentials.

use std::path::PathBuf;

use nostr::Keys;
use secrecy::{ExposeSecret, SecretString};

use crate::model::{Context, Error, Key, Result, Settings};
use crate::store::{Layout, files};

#[derive(Clone)]
pub struct Vault {
    folder: PathBuf,
}

impl Vault {
    /// Touches no secret yet.
    pub fn open(layout: &Layout, _settings: &Settings) -> Self {
        Self { folder: layout.secrets() }
    }

    /// The secret key of a host, owner or agent. `NotFound` means that the store lacks it.
    pub async fn keys(&self, key: Key) -> Result<Keys> {
        let secret = match std::fs::read_to_string(self.folder.join(key.to_string())) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
                return Err(Error::not_found(
                    format!("the secret key of {key} is missing"),
                    "run `beehive doctor`",
                ));
            }
            read => SecretString::from(read.context("cannot read a secret")?),
        };
        Keys::parse(secret.expose_secret()).context("a stored key is damaged")
    }

    /// Stores a secret key and reads it back, and only then calls `commit` to write the public record.
    pub async fn add_keys<T>(
        &self,
        keys: &Keys,
        commit: impl AsyncFnOnce() -> Result<T>,
    ) -> Result<T> {
        let key = Key::of(keys);
        files::write_private(
            &self.folder.join(key.to_string()),
            keys.secret_key().to_secret_hex().as_bytes(),
        )?;
        self.keys(key).await?;
        commit().await
    }

    /// Succeeds also when the key is not there.
    pub async fn remove_keys(&self, key: Key) -> Result<()> {
        match std::fs::remove_file(self.folder.join(key.to_string())) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(()),
            removed => removed.context("cannot remove a secret"),
        }
    }
}
