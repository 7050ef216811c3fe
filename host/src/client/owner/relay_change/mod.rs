//! Taking a state folder to another relay, with all that the owner and the agents keep there.
//!
//! Everything is copied before one write changes the setting, and copying can be repeated. So after
//! an interruption the folder is wholly on one relay or the other, and the same call finishes it.

mod channels;
mod party;

use std::net::Ipv4Addr;

use serde::Serialize;

pub use self::channels::CopiedChannel;
use self::party::Party;
use super::Owner;
use crate::client::computer::ThisComputer;
use crate::model::agent::selection::Audience;
use crate::model::{Attestation, Error, Name, RelayUrl, Result, Settings};
use crate::relay::{self, embedded};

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
        let settings = self.computer.settings()?;
        let mut change = RelayChange {
            from: settings.relay.clone(),
            to: url.clone(),
            agents: vec![],
            channels: vec![],
            other_hosts: vec![],
            warnings: vec![],
        };
        let stays =
            |error: Error| error.within(format_args!("this computer stays on {}", settings.relay));
        let mut changed = Ok(());
        if url != settings.relay {
            let members_only = relay::describe(&url).await.map_err(stays)?.members_only;
            self.check_no_move().map_err(stays)?;
            let party = self.gather_party(&url, old).await.map_err(stays)?;
            party.check_admitted(&url).await.map_err(stays)?;
            change.other_hosts = party.hosts_to_follow(&url, members_only, &settings).await?;
            change.agents = party.agents.iter().map(|agent| agent.name.clone()).collect();
            changed =
                self.copy_and_switch(&party, &settings, old, &mut change).await.map_err(stays);
        }
        let started = match settings.host {
            Some(_) => self.computer.ensure_service().await.map(drop),
            None => Ok(()),
        };
        changed.and(started).map(|()| change)
    }

    /// Leaves the service stopped.
    async fn copy_and_switch(
        &self,
        party: &Party,
        settings: &Settings,
        old: OldRelay,
        change: &mut RelayChange,
    ) -> Result<()> {
        let layout = &self.computer.layout;
        // No agent may write a note after its memory has been copied.
        ThisComputer::stop_service(layout).await?;
        let mut server = None;
        if settings.embedded && old == OldRelay::Copy {
            let address = (Ipv4Addr::LOCALHOST, 0).into();
            server = Some(embedded::Server::start(address, &layout.relay_database()).await?);
        }
        let from = server.as_ref().map_or(&settings.relay, embedded::Server::url).clone();
        let switching = async {
            party.publish_assignments(&change.to).await?;
            if old == OldRelay::Copy {
                party.copy(&from, change).await?;
            }
            // Another command may have started it meanwhile.
            ThisComputer::stop_service(layout).await?;
            self.check_no_move()?;
            change.warnings.extend(self.local_warnings()?);
            self.computer.store.change_relay(change.to.clone())
        };
        let switched = switching.await;
        if let Some(server) = server {
            server.stop().await;
        }
        switched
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

    fn local_warnings(&self) -> Result<Vec<Error>> {
        let store = &self.computer.store;
        let mut warnings = Vec::new();
        for slot in store.slots()?.iter().filter(|slot| slot.is_holder()) {
            let name = &slot.name;
            let waiting = store.inbox(slot.agent)?.map_or(0, |inbox| inbox.mentions.len());
            if waiting > 0 {
                let message =
                    format!("mentions of {name} that stay unanswered on the old relay: {waiting}");
                warnings
                    .push(Error::unavailable(message, format!("run `beehive ask {name} TEXT`")));
            }
            if slot.current_selection().audience == Audience::Anyone {
                warnings.push(Error::refused(
                    format!("{name} answers anyone, which now means everyone on the new relay"),
                    format!("to change that, run `beehive agent save {name} --respond-to owner`"),
                ));
            }
        }
        Ok(warnings)
    }
}

impl Party {
    /// Has a members-only relay admit the other hosts. Where the owner may not, they need an attestation.
    async fn hosts_to_follow(
        &self,
        url: &RelayUrl,
        members_only: bool,
        settings: &Settings,
    ) -> Result<Vec<HostToFollow>> {
        let Some(owner) = self.owner_on(url).await? else { return Ok(vec![]) };
        // An embedded relay ends with this change.
        let flag = if settings.embedded { " --skip-old-relay" } else { "" };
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
