//! Removing an agent from a host, and putting its key out.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Owner;
use super::agents::is_meant;
use crate::client::target::Agent;
use crate::model::agent::status::{Detail, Query};
use crate::model::authority::assignment::Assignment;
use crate::model::authority::command::Action;
use crate::model::authority::signed::Signed;
use crate::model::{Error, ErrorKind, Key, Name, Result};
use crate::relay::departure;

/// What the keys of the facts about unfinished removals begin with.
const BEGUN: &str = "removal/";

/// A removal of which the host may have done its part, while this computer has not.
#[derive(Serialize, Deserialize)]
struct BegunRemoval {
    name: Name,
    key: Key,
    host: Key,
}

impl Owner {
    /// As [`agent`](Self::agent), but it also finds one whose removal from here was interrupted.
    pub async fn agent_to_remove(&self, wanted: &str, host: Option<&str>) -> Result<Agent> {
        match self.agent(wanted, host).await {
            Err(error) if error.kind == ErrorKind::NotFound => {
                let begun: Vec<BegunRemoval> = self.computer.store.facts(BEGUN)?;
                let found = begun.into_iter().find(|it| is_meant(wanted, &it.name, it.key));
                let BegunRemoval { name, key, host } = found.ok_or(error)?;
                Ok(Agent { name, key, host: self.host_by_key(host).await? })
            }
            found => found,
        }
    }

    /// The agents of this computer whose removal was interrupted.
    pub(in crate::client) fn half_removed(&self) -> Result<Vec<Agent>> {
        let host = self.local_host()?;
        let begun: Vec<BegunRemoval> = self.computer.store.facts(BEGUN)?;
        let here = begun.into_iter().filter(|it| it.host == host.key);
        Ok(here.map(|it| Agent { name: it.name, key: it.key, host: host.clone() }).collect())
    }

    /// Stops it, and deletes its slot, home and key on that host. Its workspace stays. Unless that
    /// was only a standby, the key leaves every channel and list. Returns what the relay refused.
    pub async fn remove_agent(&self, agent: &Agent) -> Result<Vec<Error>> {
        let owner = self.computer.owner_keys().await?;
        let store = &self.computer.store;
        let fact = format!("{BEGUN}{}", agent.key.hex());
        let detail: Option<Detail> = match store.fact::<BegunRemoval>(&fact)? {
            Some(_) => self.query(&agent.host, Query::Agent(agent.key)).await?,
            None => Some(self.detail(agent).await?),
        };
        // The agent may have been reassigned without this host knowing. It is then sent that newer grant, not one that ends it.
        let known = detail.as_ref().and_then(|detail| detail.assignment.clone());
        let latest = self.assignment(agent.key).await?.into_iter().chain(known);
        let grant =
            latest.max_by_key(|known| known.deed.rank()).map(|Assignment { deed, .. }| {
                match deed.host == Some(agent.host.key) && detail.is_some() {
                    true => Signed::new(deed.overruled(Uuid::new_v4(), None), &owner),
                    false => deed,
                }
            });
        let is_last = grant.as_ref().is_some_and(|grant| grant.host.is_none());
        if is_last {
            let begun =
                BegunRemoval { name: agent.name.clone(), key: agent.key, host: agent.host.key };
            store.set_fact(&fact, &begun)?;
        }
        if let Some(detail) = detail {
            self.send_command(agent, detail.revision, Action::Remove(grant)).await?;
        }
        let refusals = if is_last { self.put_out(agent, None).await? } else { vec![] };
        store.forget_fact(&fact).map(|()| refusals)
    }

    /// The host has done what the key itself can, if it had the key. This is what only the owner can.
    pub(super) async fn put_out(
        &self,
        agent: &Agent,
        successor: Option<Key>,
    ) -> Result<Vec<Error>> {
        let still_listed = self.update_desktop_record(agent, None).await;
        let leaving =
            async { departure::put_out(&self.owner_link().await?, agent.key, successor).await };
        leaving.await.map(|refusals| still_listed.into_iter().chain(refusals).collect()).map_err(
            |error| {
                let hint = "run the command again once the relay answers";
                error.within("the key may still be in channels").with_hint(hint)
            },
        )
    }
}
