//! The owner's secret key on this computer.

use nostr::{Keys, ToBech32};
use secrecy::{ExposeSecret, SecretString};

use super::ThisComputer;
use crate::model::{Error, Result};
use crate::vault::VaultError;

/// Set once the owner's key is known to exist elsewhere too.
pub(super) const COPIED: &str = "owner-key-copied";

impl ThisComputer {
    /// Whether `init` made the owner's key, and it has never left this computer.
    pub async fn has_only_copy_of_owner_key(&self) -> Result<bool> {
        Ok(self.is_logged_in().await? && self.store.fact::<bool>(COPIED)?.is_none())
    }

    pub async fn logout(&self) -> Result<()> {
        self.vault()?.remove_keys(self.store.settings()?.owner).await
    }

    /// The nsec, for `login` on another computer or for Buzz.
    pub async fn export_owner_key(&self) -> Result<SecretString> {
        let keys = self.owner_keys().await?;
        self.store.set_fact(COPIED, &true).map(|()| nsec(&keys))
    }

    pub async fn is_logged_in(&self) -> Result<bool> {
        Ok(self.stored_owner_keys().await?.is_some())
    }

    pub async fn owner_keys(&self) -> Result<Keys> {
        self.stored_owner_keys().await?.ok_or_else(|| {
            let hint = "run this command on the owner's computer, or run `beehive login` here";
            Error::needs_sign_in("the owner's key is not on this computer", hint)
        })
    }

    async fn stored_owner_keys(&self) -> Result<Option<Keys>> {
        match self.vault()?.keys(self.settings()?.owner).await {
            Err(VaultError::Missing(_)) => Ok(None),
            keys => Ok(Some(keys?)),
        }
    }
}

pub(crate) fn parse_secret_key(secret: &SecretString) -> Result<Keys> {
    let text = SecretString::from(secret.expose_secret().trim().to_ascii_lowercase());
    let text = text.expose_secret().trim_start_matches("nostr:");
    let what =
        if text.starts_with("npub1") { "that is a public key" } else { "that is not a secret key" };
    Keys::parse(text)
        .map_err(|_| Error::invalid(what, "give the secret key, as nsec1… or 64 hex digits"))
}

pub(crate) fn nsec(keys: &Keys) -> SecretString {
    let Ok(nsec) = keys.secret_key().to_bech32();
    nsec.into()
}
