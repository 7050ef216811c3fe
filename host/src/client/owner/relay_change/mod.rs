//! Taking a state folder to another relay, with all that the owner and the agents keep there.
//!
//! All is copied while the agents still run. The service then restarts, and changes the setting in
//! one write as it starts. A second pass copies what the last turns wrote. So after an interruption
//! the folder is wholly on one relay or the other, and the same call finishes it.

mod channels;
mod party;
mod words;

use std::net::Ipv4Addr;

use serde::Serialize;

pub use self::channels::CopiedChannel;
use self::party::Party;
use super::Owner;
use crate::client::computer::ThisComputer;
use crate::model::agent::selection::Audience;
use crate::model::slot::Slot;
use crate::model::{Attestation, Error, Name, RelayUrl, Result, Settings};
use crate::relay::{self, embedded};
use crate::store::{RelaySwitch, now};

/// Whether anything is taken along from the relay that is left.
#[derive(Clone, Copy, PartialEq)]
pub enum OldRelay {
    Copy,
    /// It no longer answers, or the owner's computer has copied from it.
    Skip,
}

/// The outcome of going to another relay.
#[derive(Serialize)]
pub struct RelayChange {
    /// The same as `to` if this computer was there already.
    pub from: RelayUrl,
    pub to: RelayUrl,
    /// Those that the new relay was seen to admit.
    pub agents: Vec<Name>,
    pub channels: Vec<CopiedChannel>,
    pub other_hosts: Vec<HostToFollow>,
    pub warnings: Vec<Error>,
}

/// A paired host. Its relay is its operator's to set, so no command of the owner's moves it.
#[derive(Serialize)]
pub struct HostToFollow {
    pub name: Name,
    /// What to run there, in order.
    pub commands: Vec<String>,
}

impl Owner {
    /// Changes nothing unless the relay admits the owner, this host and every agent whose key is
    /// at hand. Without the owner's key, only this host's agents and their notes go along.
    pub async fn set_relay(&self, url: RelayUrl, old: OldRelay) -> Result<RelayChange> {
        let store = &self.computer.store;
        // A switch that an earlier try left due must not happen in the middle of this one.
        if store
            .relay_switch()?
            .is_some_and(|it| store.settings().is_ok_and(|now| now.relay != it.to))
        {
            store.set_relay_switch(None)?;
        }
        let settings = store.settings()?;
        if url != settings.relay {
            let stays = format!("this computer stays on {}", settings.relay);
            self.prepare_switch(&url, &settings, old).await.map_err(|error| error.within(stays))?;
            self.switch(&settings).await?;
        }
        let mut change = RelayChange {
            from: url.clone(),
            to: url.clone(),
            agents: vec![],
            channels: vec![],
            other_hosts: vec![],
            warnings: vec![],
        };
        if let Some(switch) = store.relay_switch()? {
            let finishing = self.finish_switch(switch, old, &mut change).await;
            finishing.map_err(|error| {
                let hint =
                    "run the command again, with `--skip-old-relay` if the old relay is gone";
                let doing = format!("this computer is on {url}, perhaps without the latest notes");
                error.within(doing).with_hint(hint)
            })?;
        }
        Ok(change)
    }

    async fn prepare_switch(
        &self,
        url: &RelayUrl,
        settings: &Settings,
        old: OldRelay,
    ) -> Result<()> {
        relay::describe(url).await?;
        self.check_no_move()?;
        let party = self.gather_party(url, old).await?;
        party.check_admitted(url).await?;
        party.publish_assignments(url).await?;
        if old == OldRelay::Copy {
            party.copy(&settings.relay, url, 0).await?;
        }
        self.check_no_move()?;
        self.computer.store.set_relay_switch(Some(&RelaySwitch {
            from: settings.relay.clone(),
            was_embedded: settings.embedded,
            to: url.clone(),
            copied_at: now(),
            unanswered: Default::default(),
        }))
    }

    /// Running turns end first, on the old relay.
    async fn switch(&self, settings: &Settings) -> Result<()> {
        match settings.host {
            Some(_) => {
                ThisComputer::restart_service(&self.computer.layout, None, |_| {}).await.map(drop)
            }
            None => self.computer.store.switch_relay_if_due().map(drop),
        }
    }

    async fn finish_switch(
        &self,
        switch: RelaySwitch,
        old: OldRelay,
        change: &mut RelayChange,
    ) -> Result<()> {
        let RelaySwitch { from, was_embedded, to, copied_at, unanswered } = switch;
        if self.local_host().is_ok() {
            self.computer.ensure_service().await?;
        }
        let party = self.gather_party(&to, old).await?;
        if old == OldRelay::Copy {
            // The service no longer runs the embedded relay, so its file is free.
            let mut server = None;
            if was_embedded {
                let database = self.computer.layout.relay_database();
                server = Some(
                    embedded::Server::start((Ipv4Addr::LOCALHOST, 0).into(), &database).await?,
                );
            }
            let copied = party
                .copy(server.as_ref().map_or(&from, embedded::Server::url), &to, copied_at)
                .await;
            if let Some(server) = server {
                server.stop().await;
            }
            (change.channels, change.warnings) = copied?;
        }
        change.from = from;
        change.agents = party.agents.iter().map(|agent| agent.name.clone()).collect();
        change.other_hosts = party.hosts_to_follow(&to, was_embedded).await?;
        change.warnings.extend(unanswered.iter().map(|(name, count)| {
            let message =
                format!("mentions of {name} that stay unanswered on the old relay: {count}");
            Error::unavailable(message, format!("run `beehive ask {name} TEXT`"))
        }));
        change.warnings.extend(self.open_agents()?);
        self.computer.store.set_relay_switch(None)
    }

    /// Two hosts finish a Move over one relay, and a rotation is half done on one.
    fn check_no_move(&self) -> Result<()> {
        let slots = self.computer.store.slots()?;
        match slots.iter().find(|slot| slot.task.as_ref().is_some_and(|task| task.step.is_move())) {
            Some(slot) => Err(Error::conflict(
                format!("{} is moving, or getting a new key", slot.name),
                format!(
                    "run the command again once `beehive agent show {}` says otherwise",
                    slot.name
                ),
            )),
            None => Ok(()),
        }
    }

    /// A warning for each agent of this host whose audience has just grown.
    fn open_agents(&self) -> Result<Vec<Error>> {
        let is_open =
            |slot: &Slot| slot.is_holder() && slot.current_selection().audience == Audience::Anyone;
        let warning = |Slot { name, .. }| {
            Error::refused(
                format!("{name} answers anyone, which now means everyone on the new relay"),
                format!("to change that, run `beehive agent save {name} --respond-to owner`"),
            )
        };
        Ok(self.computer.store.slots()?.into_iter().filter(is_open).map(warning).collect())
    }
}

impl Party {
    /// Has a members-only relay admit the other hosts. Where the owner may not, they need an attestation.
    async fn hosts_to_follow(
        &self,
        url: &RelayUrl,
        was_embedded: bool,
    ) -> Result<Vec<HostToFollow>> {
        let Some(owner) = self.owner_on(url).await? else { return Ok(vec![]) };
        let members_only = relay::describe(url).await?.members_only;
        // An embedded relay has ended with this change.
        let flag = if was_embedded { " --skip-old-relay" } else { "" };
        let mut hosts = Vec::new();
        for host in &self.other_hosts {
            let mut commands = Vec::new();
            if members_only && relay::channels::admit(&owner, host.key).await.is_err() {
                let signature = Attestation::new(owner.keys(), host.key).signature;
                commands.push(format!("beehive host attest {signature}"));
            }
            commands.push(format!("beehive host set-relay {}{flag}", url.as_argument()));
            hosts.push(HostToFollow { name: host.name.clone(), commands });
        }
        Ok(hosts)
    }
}
