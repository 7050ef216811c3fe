//! What a command must find on this host before its slot may change.

use nostr::Keys;
use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

use super::Control;
use crate::model::agent::selection::{Driver, PROFILE_LIMIT};
use crate::model::authority::command::{Action, Placement};
use crate::model::authority::directory::unseal;
use crate::model::slot::Slot;
use crate::model::text::list;
use crate::model::{Digest, Error, Key, Result};
use crate::vault::VaultError;

/// What a command brought that is to be stored along with the slot.
#[derive(Default)]
pub(super) struct AdmittedData<'a> {
    pub profile: Option<&'a str>,
    pub keys: Option<Keys>,
}

impl Control {
    /// Checks `slot`, as `action` has left it, against the catalog and the vault. It changes nothing.
    pub(super) async fn admit<'a>(
        &self,
        action: &'a Action,
        slot: &Slot,
    ) -> Result<AdmittedData<'a>> {
        self.admit_channel_workspaces(action, slot).await?;
        let (profile, placement) = match action {
            Action::Place(placement) => (&placement.profile, Some(placement)),
            Action::Save { profile, .. } => (profile, None),
            _ => return Ok(AdmittedData::default()),
        };
        let selection = slot.selection();
        self.context.catalog.latest().await.resolve(&slot.name, selection).await?;
        let is_whole = match (&selection.profile, profile) {
            (Some(digest), Some(text)) => {
                text.len() <= PROFILE_LIMIT && Digest::of(text) == *digest
            }
            (Some(digest), None) => {
                let digest = digest.clone();
                self.context.db.read(move |store| store.profile(&digest)).await?.is_some()
            }
            (None, text) => text.is_none(),
        };
        if !is_whole {
            let message = format!("the profile is missing, damaged or over {PROFILE_LIMIT} bytes");
            return Err(Error::invalid(message, "run the command again with `--profile FILE`"));
        }
        let keys = match placement {
            Some(placement) => self.new_keys(slot.agent, placement).await?,
            None => None,
        };
        Ok(AdmittedData { profile: profile.as_deref(), keys })
    }

    /// Checks the channels' workspaces that `action` gave the slot or affects.
    async fn admit_channel_workspaces(&self, action: &Action, slot: &Slot) -> Result<()> {
        let is_affected = |id: &Uuid| match action {
            Action::SetWorkspace { channel, .. } => id == channel,
            other => matches!(other, Action::Place(_) | Action::Save { .. } | Action::Configure(_)),
        };
        let name = &slot.name;
        for (id, chosen) in slot.channel_workspaces.iter().filter(|(id, _)| is_affected(id)) {
            let unset = format!("`beehive channel add {id} {name} --default-workspace`");
            if slot.selection().driver == Driver::BuzzAcp {
                let message = format!(
                    "under buzz-acp {name} has one workspace, and cannot have another in {}",
                    chosen.channel()
                );
                let hint = format!("run `beehive agent save {name} --driver built-in`, or {unset}");
                return Err(Error::refused(message, hint));
            }
            let offered = self.inventory().await.workspaces;
            if !offered.contains(&chosen.workspace) {
                let message = format!(
                    "the host has no workspace `{}` for {} (it has: {})",
                    chosen.workspace,
                    chosen.channel(),
                    list(offered.iter().take(20))
                );
                let add =
                    format!("run `beehive workspace add {} DIR|URL` on the host", chosen.workspace);
                let is_move = matches!(action, Action::Place(_));
                let hint = if is_move { format!("{add}, or first {unset}") } else { add };
                return Err(Error::not_found(message, hint));
            }
        }
        Ok(())
    }

    /// The agent's keys, unless the vault has them already.
    async fn new_keys(&self, agent: Key, placement: &Placement) -> Result<Option<Keys>> {
        let owner = self.context.settings.owner;
        let malformed = |what| {
            Error::invalid(format!("the {what} is not this agent's"), "run the command again")
        };
        if placement.attestation.owner != owner
            || !placement.attestation.holds_for(agent)
            || !placement.deed.is_by(owner)
        {
            return Err(malformed("attestation or deed"));
        }
        if agent == self.host.key {
            return Err(malformed("host's key"));
        }
        match (self.context.vault.keys(agent).await, &placement.sealed_key) {
            (Err(VaultError::Missing(_)), Some(sealed)) => {
                let secret = unseal(self.link.keys(), owner, sealed).ok().map(SecretString::from);
                let keys = secret.and_then(|secret| Keys::parse(secret.expose_secret()).ok());
                keys.filter(|keys| Key::of(keys) == agent)
                    .map(Some)
                    .ok_or_else(|| malformed("sealed key"))
            }
            (Err(VaultError::Missing(_)), None) => Err(Error::not_found(
                format!(
                    "the host `{}` does not have the key of {agent}, and a registered key is never sent",
                    self.host.name
                ),
                "run `beehive agent register` on that host",
            )),
            (found, _) => Ok(found.map(|_| None)?),
        }
    }
}
