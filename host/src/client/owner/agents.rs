//! Finding agents, and looking at them.

use futures_util::future::join_all;

use serde::Serialize;

use super::{OPTIONAL_WAIT, Owner};
use crate::client::target::{Agent, Host};
use crate::model::agent::status::{Detail, HeardMessage, Listing, LogLine, Query, State, Summary};
use crate::model::authority::assignment::Assignment;
use crate::model::text::{is_secret_key, quoted};
use crate::model::{Digest, Error, Key, Name, Result};

/// An agent's summary, and the host that gave it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AgentRow {
    #[serde(flatten)]
    pub summary: Summary,
    pub host: Name,
}

impl Owner {
    /// By name or key, on the host that holds it.
    pub async fn find_agent(&self, wanted: &str) -> Result<Agent> {
        if let Some(slot) = self.computer.local_slot(wanted)? {
            // A stopped slot does not watch the relay, so it may not know that it was superseded.
            let known = tokio::time::timeout(OPTIONAL_WAIT, self.assignment(slot.agent))
                .await
                .ok()
                .and_then(Result::ok)
                .flatten();
            let latest =
                slot.assignment.into_iter().chain(known).max_by_key(|it| it.deed.precedence());
            let here = Agent { name: slot.name, key: slot.agent, host: self.local_host()? };
            let deed = match latest.map(|it| it.deed).filter(|deed| deed.host != Some(slot.host)) {
                Some(deed) if self.computer.is_logged_in().await? => deed,
                _ => return Ok(here),
            };
            // A standby keeps a name that the agent may have lost since, perhaps to another key.
            return match deed.host {
                Some(host) if is_meant(wanted, &deed.name, deed.agent) => Ok(Agent {
                    name: deed.name.clone(),
                    host: self.host_by_key(host).await?,
                    ..here
                }),
                Some(_) => self.assigned_agent(wanted).await,
                None => self.assigned_agent(wanted).await.or(Ok(here)),
            };
        }
        if self.local_host().is_ok() && !self.computer.is_logged_in().await? {
            return Err(missing(wanted));
        }
        self.assigned_agent(wanted).await
    }

    /// As the relay's assignments have it.
    async fn assigned_agent(&self, wanted: &str) -> Result<Agent> {
        let mut found = self.assignments().await?;
        found.retain(|found| is_meant(wanted, &found.deed.name, found.deed.agent));
        match found.as_slice() {
            [Assignment { deed, .. }] if let Some(host) = deed.host => Ok(Agent {
                name: deed.name.clone(),
                key: deed.agent,
                host: self.host_by_key(host).await?,
            }),
            [] => Err(missing(wanted)),
            _ => Err(Error::invalid(
                format!("several agents are called {}", quoted(wanted)),
                "run `beehive agent list`, and give its key",
            )),
        }
    }

    /// On the named host, where it may be a standby; else as [`find_agent`](Self::find_agent) does.
    pub async fn agent(&self, wanted: &str, host: Option<&str>) -> Result<Agent> {
        let Some(host) = host else { return self.find_agent(wanted).await };
        let host = self.host(Some(host)).await?;
        let listing: Listing = self.query(&host, Query::Agents { after: None }).await?;
        let found =
            listing.agents.into_iter().find(|agent| is_meant(wanted, &agent.name, agent.key));
        found
            .map(|Summary { name, key, .. }| Agent { name, key, host })
            .ok_or_else(|| missing(wanted))
    }

    /// The agents of one host or of all, and why the list may be incomplete.
    pub async fn agents(&self, host: Option<&str>) -> Result<(Vec<AgentRow>, Option<Error>)> {
        let (hosts, gap) = self.hosts_to_list(host).await?;
        let mut rows = Vec::new();
        for (host, listing) in
            hosts.iter().zip(join_all(hosts.iter().map(|host| self.listing(host, None))).await)
        {
            rows.extend(
                listing?
                    .agents
                    .into_iter()
                    .map(|summary| AgentRow { summary, host: host.name.clone() }),
            );
        }
        rows.sort_by_key(|row| (row.summary.name.clone(), row.summary.state == State::Standby));
        Ok((rows, gap))
    }

    /// With `after`, it waits for a change. The agents of a silent host are `Unknown`, never stopped.
    pub async fn listing(&self, host: &Host, after: Option<u64>) -> Result<Listing> {
        let silence = match self.query(host, Query::Agents { after }).await {
            Err(error) if !host.is_local => error,
            listing => return listing,
        };
        let unknown = |Assignment { deed, .. }| {
            let name = deed.name.clone();
            let reason = Some(silence.clone());
            Summary {
                name,
                key: deed.agent,
                state: State::Unknown,
                runtime: None,
                reason,
                workers: 0,
                waiting: 0,
                approvals: 0,
                fitness: Default::default(),
            }
        };
        let assigned = self
            .assignments()
            .await?
            .into_iter()
            .filter(|assignment| assignment.deed.host == Some(host.key));
        Ok(Listing { version: 0, partial: false, agents: assigned.map(unknown).collect() })
    }

    /// All that its host knows of an agent's state.
    pub async fn detail(&self, agent: &Agent) -> Result<Detail> {
        let detail: Option<Detail> = self.query(&agent.host, Query::Agent(agent.key)).await?;
        let hint = format!("run `beehive agent reassign {} --to HOST --runtime R`", agent.name);
        detail.ok_or_else(|| {
            Error::not_found(
                format!("the host `{}` no longer has {}", agent.host.name, agent.name),
                hint,
            )
        })
    }

    /// The last lines, or with `after` the next ones, which may be none after a while.
    pub async fn log(&self, agent: &Agent, after: Option<u64>) -> Result<Vec<LogLine>> {
        self.query(&agent.host, Query::Log { agent: agent.key, after }).await
    }

    pub async fn agent_profile(&self, agent: &Agent, digest: &Digest) -> Result<String> {
        let text: Option<String> = self.query(&agent.host, Query::Profile(digest.clone())).await?;
        let hint = format!("run `beehive agent save {} --profile FILE`", agent.name);
        text.ok_or_else(|| Error::not_found("the host has lost the profile", hint))
    }

    pub async fn why(&self, agent: &Agent) -> Result<Vec<HeardMessage>> {
        self.query(&agent.host, Query::Why(agent.key)).await
    }
}

pub(super) fn is_meant(wanted: &str, name: &Name, key: Key) -> bool {
    wanted.parse().as_ref() == Ok(name) || wanted.parse() == Ok(key)
}

fn missing(wanted: &str) -> Error {
    if is_secret_key(wanted) {
        return Error::invalid("that is a secret key", "give the agent's name, or its public key");
    }
    Error::not_found(format!("there is no agent {}", quoted(wanted)), "run `beehive agent list`")
}
