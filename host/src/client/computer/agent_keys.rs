//! Agents' keys on this host.

use nostr::{Filter, Kind};
use secrecy::SecretString;
use serde::Serialize;
use serde_json::Value;

use super::ThisComputer;
use super::owner_key::parse_secret_key;
use crate::model::slot::Slot;
use crate::model::text::line;
use crate::model::{Error, Key, Result};
use crate::service::host_of;
use crate::vault::SecretId;

/// A key that was registered, and the profile that the relay has of it.
#[derive(Clone, Debug, Serialize)]
pub struct Registration {
    pub key: Key,
    pub profile: PublishedProfile,
}

/// What the relay has as a key's profile (kind 0).
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PublishedProfile {
    Found { name: String, about: String },
    None,
    Unreachable(Error),
}

impl ThisComputer {
    /// Stores an existing key. It makes no slot, and the key never leaves this host.
    pub async fn register(&self, secret: &SecretString) -> Result<Registration> {
        let keys = parse_secret_key(secret)?;
        let settings = self.store.settings()?;
        let vault = self.vault()?;
        let key = Key::of(&keys);
        let host = host_of(&settings)?;
        if key == settings.owner || key == host.key {
            return Err(Error::invalid(
                "that is the owner's or the host's key",
                "give the agent's own, or run `beehive agent add` for a new one",
            ));
        }
        vault.add_keys(&keys, || async { self.store.set_registered(key, true) }).await?;
        self.store.touch_catalog()?;
        let lookup = async {
            let link = self.open_link(vault.keys(host.key).await?, host.attestation).await?;
            link.ready().await?;
            Ok::<_, Error>(link.query(Filter::new().kind(Kind::Metadata).author(key.0)).await?)
        };
        let profile = match lookup.await.map(|mut found| found.pop()) {
            Ok(Some(event)) => {
                let content: Value = serde_json::from_str(&event.content).unwrap_or_default();
                let text = |value: &Value| line(value.as_str().unwrap_or_default(), 280);
                let name = Some(text(&content["display_name"])).filter(|name| !name.is_empty());
                PublishedProfile::Found {
                    name: name.unwrap_or_else(|| text(&content["name"])),
                    about: text(&content["about"]),
                }
            }
            Ok(None) => PublishedProfile::None,
            Err(error) => PublishedProfile::Unreachable(error),
        };
        Ok(Registration { key, profile })
    }

    /// The keys that [`register`](Self::register) stored.
    pub fn registered_keys(&self) -> Result<Vec<Key>> {
        self.store.registered()
    }

    /// The registered keys that no agent of this host has yet.
    pub fn unused_keys(&self) -> Result<Vec<Key>> {
        let in_use = self.store.slots()?.into_iter().map(|slot| slot.agent).collect::<Vec<_>>();
        Ok(self.registered_keys()?.into_iter().filter(|key| !in_use.contains(key)).collect())
    }

    /// Removes a key from this host. A slot that has it stays assigned, but cannot start.
    pub async fn unregister(&self, wanted: &str) -> Result<Key> {
        let is_here = |key| {
            let is_unrecorded = self.unrecorded_secrets()?.contains(&SecretId::Identity(key));
            Ok::<_, Error>(is_unrecorded || self.store.registered()?.contains(&key))
        };
        let key = match (self.local_slot(wanted)?, wanted.parse()) {
            (Some(slot), _) if slot.is_at_rest() => slot.agent,
            (Some(Slot { name, .. }), _) => {
                let hint = format!("run `beehive agent stop {name}`");
                return Err(Error::conflict(format!("{name} is not stopped"), hint));
            }
            (None, Ok(key)) if is_here(key)? => key,
            (None, _) => {
                let hint = "run `beehive agent keys`";
                return Err(Error::not_found("this host has no such key", hint));
            }
        };
        self.vault()?.remove_keys(key).await?;
        self.store.set_registered(key, false).map(|()| key)
    }
}
