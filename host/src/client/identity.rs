//! Agents' keys on this host, and their harnesses' own sign-ins.

use nostr::{Filter, Kind};
use secrecy::SecretString;
use serde::Serialize;
use serde_json::Value;

use super::Client;
use super::agents::Agent;
use super::owner::parse_secret_key;
use crate::keeper::{Launcher, Mark};
use crate::model::directory::KeptKey;
use crate::model::text::line;
use crate::model::{Error, Key, Result};
use crate::run::{Recipe, Site};
use crate::service::host_of;

#[derive(Clone, Debug, Serialize)]
pub struct Registration {
    pub key: Key,
    pub profile: Published,
}

/// What the relay has as a key's kind 0.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Published {
    Found { name: String, about: String },
    None,
    Unreachable(Error),
}

impl Client {
    /// Stores an existing key. It makes no slot, and the key never leaves this host.
    pub async fn register(&self, secret: &SecretString) -> Result<Registration> {
        let (keys, settings, vault) =
            (parse_secret_key(secret)?, self.store.settings()?, self.vault()?);
        let (key, host) = (Key::of(&keys), host_of(&settings)?);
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
            link.query(Filter::new().kind(Kind::Metadata).author(key.0)).await
        };
        let profile = match lookup.await.map(|mut found| found.pop()) {
            Ok(Some(event)) => {
                let content: Value = serde_json::from_str(&event.content).unwrap_or_default();
                let text = |value: &Value| line(value.as_str().unwrap_or_default(), 280);
                let name = Some(text(&content["display_name"])).filter(|name| !name.is_empty());
                Published::Found {
                    name: name.unwrap_or_else(|| text(&content["name"])),
                    about: text(&content["about"]),
                }
            }
            Ok(None) => Published::None,
            Err(error) => Published::Unreachable(error),
        };
        Ok(Registration { key, profile })
    }

    /// Removes a key from this host. A slot that has it stays assigned, but cannot start.
    pub async fn unregister(&self, wanted: &str) -> Result<Key> {
        let slot = match wanted.parse::<Key>() {
            Ok(key)
                if self.store.slot(key)?.is_none() && self.store.registered()?.contains(&key) =>
            {
                Err(key)
            }
            Ok(key) => Ok(self.store.slot(key)?),
            Err(_) => Ok(self.store.slot_named(&wanted.parse()?)?),
        };
        let key = match slot {
            Err(key) => key,
            Ok(Some(slot)) if slot.run.is_none() && slot.task.is_none() => slot.agent,
            Ok(Some(slot)) => {
                return Err(Error::conflict(
                    format!("{} is not stopped", slot.name),
                    format!("run `beehive agent stop {}`", slot.name),
                ));
            }
            Ok(None) => {
                return Err(Error::not_found(
                    "this host has no such key",
                    "run `beehive agent keys`",
                ));
            }
        };
        self.vault()?.remove_keys(key).await?;
        self.store.set_registered(key, false).map(|()| key)
    }

    /// The owner's copy of a key that `agent add` made.
    pub async fn export_agent_key(&self, agent: &Agent) -> Result<SecretString> {
        let kept = self.record::<KeptKey>(&agent.key.hex()).await?;
        let message =
            format!("the key of {} was registered, and never leaves its hosts", agent.name);
        kept.map(|kept| kept.secret.into())
            .ok_or_else(|| Error::refused(message, "use the copy that it was registered from"))
    }

    /// Runs the vendor's sign-in on this terminal, in the agent's own home.
    pub async fn sign_in(&self, agent: &Agent) -> Result<()> {
        let elsewhere = || {
            Error::invalid(
                format!("{} is on another host", agent.name),
                format!("run this command on `{}`", agent.host.name),
            )
        };
        let slot = self.store.slot(agent.key)?.ok_or_else(elsewhere)?;
        let site =
            Site::new(self.layout.clone(), self.store.clone(), Launcher::current(), Mark::random())
                .await?;
        let (run, offer) =
            site.catalog.current().resolve(slot.agent, &slot.name, slot.selection()).await?;
        let Some(command) = offer.harness.login.clone().filter(|_| run.provider.is_none()) else {
            let message =
                format!("the runtime `{}` does not use a harness's own sign-in", run.runtime.name);
            return Err(Error::refused(
                message,
                "run `beehive provider set-key PROVIDER`, or add a runtime with no `--provider`",
            ));
        };
        let recipe = Recipe::of(&site, slot.agent, &run, offer).await?;
        let (spec, _temporary) =
            recipe.spec(&site, &recipe.offer.plan(&recipe.launch).await?, &command, None)?;
        let exit = site.launcher.interactive(spec).await?;
        if !exit.success() {
            return Err(Error::needs_sign_in(
                format!("the sign-in {exit}"),
                format!("run `beehive agent login {}` again", agent.name),
            ));
        }
        // That releases the mentions that were held for it.
        self.store.touch_catalog()
    }
}
