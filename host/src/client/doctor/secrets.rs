//! Checks that the secret store has each key and value that a record names, and no other.

use super::Doctor;
use super::finding::Finding;
use crate::model::catalog::definition::Definition;
use crate::model::{Error, Result, Settings};
use crate::vault::{SecretId, VaultError};

const RESTORE: &str = "move the state folder aside, then run `beehive restore FILE` with a backup";

impl Doctor {
    pub(super) async fn examine_secrets(&self, settings: &Settings) -> Result<Vec<Finding>> {
        let vault = self.computer.vault()?;
        vault.health().await?;
        let own = settings
            .host
            .as_ref()
            .map_or(("the owner", settings.owner), |host| ("the host", host.key));
        let agents = self
            .computer
            .store
            .slots()?
            .into_iter()
            .map(|slot| (format!("agent {}", slot.name), slot.agent));
        let mut findings = Vec::new();
        for (name, key) in [(own.0.to_owned(), own.1)].into_iter().chain(agents) {
            if let Err(error) = vault.keys(key).await {
                let is_lost = matches!(error, VaultError::Missing(_) | VaultError::Damaged(_));
                let error = Error::from(error);
                let error = if is_lost { error.with_hint(RESTORE) } else { error };
                findings.push(Finding::of(format!("key of {name}"), Err(error)));
            }
        }
        for Definition { id, credential, .. } in self.computer.store.list()? {
            if let Some(credential) = credential
                && let Err(error) = vault.read(SecretId::Harness(credential)).await
            {
                let error =
                    Error::from(error).with_hint("run `beehive harness add FILE --replace`");
                findings.push(Finding::of(format!("`env` of harness {id}"), Err(error)));
            }
        }
        if let Err(error) = self.computer.move_definition_values().await {
            findings.push(Finding::warning("`env` of harnesses", error.message, error.hint));
        }
        if findings.is_empty() {
            let detail = format!("{} in the {} store", vault.list()?.len(), settings.secrets);
            findings.push(Finding::of("secrets", Ok(detail)));
        }
        findings.extend(self.computer.unrecorded_secrets()?.into_iter().map(unrecorded_secret));
        Ok(findings)
    }
}

fn unrecorded_secret(id: SecretId) -> Finding {
    let fix = match id {
        SecretId::Identity(key) => {
            format!(
                "run that command again, or delete the key with `beehive agent unregister {key}`"
            )
        }
        SecretId::Provider(_) => {
            "run `beehive provider add` or `set-key` again, which deletes it".into()
        }
        SecretId::Forge(_) => "run `beehive forge add` or `set-key` again, which deletes it".into(),
        SecretId::Registry(_) => "run `beehive registry add` again, which deletes it".into(),
        SecretId::Tool(_) => "run `beehive tool add` again, which deletes it".into(),
        SecretId::Workspace(_) => {
            "run that `beehive workspace` command again, which deletes it".into()
        }
        SecretId::Harness(_) => "run `beehive harness add` again, which deletes it".into(),
    };
    let detail = "the command that stored it was interrupted, so nothing uses it";
    Finding::warning(format!("secret of {id}"), detail, fix)
}
