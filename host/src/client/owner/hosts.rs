//! The owner's hosts, and pairing a new one.

use futures_util::future::join_all;
use serde::Serialize;

use super::Owner;
use crate::client::target::Host;
use crate::model::agent::status::{Inventory, Query};
use crate::model::authority::directory::{OwnerRecord, PairedHost};
use crate::model::text::quoted;
use crate::model::{Attestation, Error, Key, Name, RelayUrl, Result, Seconds};
use crate::relay::{self, channels};

/// A host, and what it offers if it answers.
#[derive(Clone, Debug, Serialize)]
pub struct HostReport {
    #[serde(flatten)]
    pub host: Host,
    /// Either this or `unknown` is set. A host that does not answer may well be running.
    pub inventory: Option<Inventory>,
    pub unknown: Option<Error>,
    pub last_seen: Option<Seconds>,
}

/// The outcome of pairing a host.
#[derive(Clone, Debug, Serialize)]
pub struct Pairing {
    #[serde(flatten)]
    pub report: HostReport,
    /// On a members-only relay that did not let the owner admit the host: what `host attest` takes.
    pub attestation: Option<String>,
}

impl Owner {
    /// This computer, and with the owner's key every paired host.
    pub async fn hosts(&self) -> Result<Vec<Host>> {
        let mut hosts: Vec<_> = self.local_host().into_iter().collect();
        if hosts.is_empty() || self.computer.is_logged_in().await? {
            let local = hosts.first().map(|local| local.key);
            let paired = self
                .records::<PairedHost>()
                .await?
                .into_iter()
                .filter(|host| !host.removed && Some(host.key) != local);
            hosts.extend(paired.map(|PairedHost { name, key, .. }| Host {
                name,
                key,
                is_local: false,
            }));
        }
        hosts.sort_by_key(|host| (!host.is_local, host.name.clone()));
        Ok(hosts)
    }

    /// By name or key. With neither it is this computer, or the only paired host.
    pub async fn host(&self, wanted: Option<&str>) -> Result<Host> {
        let is_wanted = |host: &Host| {
            wanted.is_none_or(|text| {
                text.parse() == Ok(host.key) || text.parse().as_ref() == Ok(&host.name)
            })
        };
        if let Some(local) = self.local_host().ok().filter(is_wanted) {
            return Ok(local);
        }
        let found: Vec<_> = self.hosts().await?.into_iter().filter(is_wanted).collect();
        match (<[Host; 1]>::try_from(found), wanted) {
            (Ok([host]), _) => Ok(host),
            (Err(none), Some(text)) if none.is_empty() => Err(Error::not_found(
                format!("there is no host {}", quoted(text)),
                "run `beehive host list`",
            )),
            _ => Err(Error::invalid(
                "it is not clear which host is meant",
                "run `beehive host list`, and name one with `--host`",
            )),
        }
    }

    /// The named host, or all. If the others cannot be listed, this computer alone, and why.
    pub(super) async fn hosts_to_list(
        &self,
        host: Option<&str>,
    ) -> Result<(Vec<Host>, Option<Error>)> {
        Ok(match (host, self.local_host()) {
            (Some(_), _) => (vec![self.host(host).await?], None),
            (None, Ok(local)) => self
                .hosts()
                .await
                .map_or_else(|error| (vec![local], Some(error)), |hosts| (hosts, None)),
            (None, Err(_)) => (self.hosts().await?, None),
        })
    }

    /// A host that was never paired is named by the start of its key.
    pub(super) async fn host_by_key(&self, key: Key) -> Result<Host> {
        if let Some(local) = self.local_host().ok().filter(|local| local.key == key) {
            return Ok(local);
        }
        let name = self
            .record::<PairedHost>(&key.hex())
            .await?
            .map_or_else(|| key.short().parse(), |host| Ok(host.name))?;
        Ok(Host { name, key, is_local: false })
    }

    pub async fn host_reports(&self) -> Result<Vec<HostReport>> {
        join_all(self.hosts().await?.into_iter().map(|host| self.host_report(host)))
            .await
            .into_iter()
            .collect()
    }

    async fn host_report(&self, host: Host) -> Result<HostReport> {
        let inventory = self.query::<Inventory>(&host, Query::Inventory).await;
        Ok(HostReport {
            last_seen: self.last_seen(&host)?,
            inventory: inventory.clone().ok(),
            unknown: inventory.err(),
            host,
        })
    }

    /// Lists a host, has the relay admit it if the owner may, and asks it for a signed answer.
    pub async fn pair(&self, name: Name, key: Key, relay: Option<RelayUrl>) -> Result<Pairing> {
        let settings = self.computer.store.settings()?;
        if let Some(relay) = relay.filter(|relay| *relay != settings.relay) {
            let hint = format!(
                "run `beehive login --relay {relay}` with BEEHIVE_HOME set to another folder"
            );
            return Err(Error::conflict(
                format!("the host is on {relay}, and this computer on {}", settings.relay),
                hint,
            ));
        }
        let link = self.owner_link().await?;
        if key == link.key()
            || self.hosts().await?.iter().any(|host| host.name == name && host.key != key)
        {
            return Err(Error::conflict(
                format!("`{name}` or its key is in use"),
                "run the command with another name, or run `beehive host list`",
            ));
        }
        let is_shut_out = relay::describe(&settings.relay).await?.members_only
            && channels::admit(&link, key).await.is_err();
        self.publish_record(&PairedHost { name, key, removed: false }).await?;
        let report = self.host_report(self.host_by_key(key).await?).await?;
        let attestation = (is_shut_out && report.inventory.is_none())
            .then(|| Attestation::new(link.keys(), key).signature);
        Ok(Pairing { report, attestation })
    }

    pub async fn unpair(&self, wanted: &str) -> Result<Host> {
        let host = self.host(Some(wanted)).await?;
        if let Some(agent) =
            self.assignments().await?.iter().find(|agent| agent.deed.host == Some(host.key))
        {
            let name = &agent.deed.name;
            let hint = format!(
                "run `beehive agent move {name} --to HOST`, or `beehive agent reassign` if this one is lost"
            );
            return Err(Error::conflict(
                format!("`{}` still has the agent {name}", host.name),
                hint,
            ));
        }
        self.publish_record(&PairedHost { name: host.name.clone(), key: host.key, removed: true })
            .await
            .map(|()| host)
    }

    /// Publishes this computer's record, if `host` is this computer, so that the owner's other ones list it.
    pub(super) async fn publish_local_host(&self, host: &Host) -> Result<()> {
        let record = PairedHost { name: host.name.clone(), key: host.key, removed: false };
        if host.is_local && self.record::<PairedHost>(&record.id()).await?.as_ref() != Some(&record)
        {
            self.publish_record(&record).await?;
        }
        Ok(())
    }
}
