//! What agents may reach on the network: the stored settings, and the policy that they give.

mod address;
mod host;
mod policy;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub use self::address::NonPublic;
pub use self::host::{Destination, HostRule, NetworkHost};
pub use self::policy::{
    ListEntry, ListSource, NetworkMode, NetworkPolicy, NetworkRefusal, RefusalReason,
};
use crate::model::{CatalogEntry, Error, Key, Name, Result, Seconds};

/// Hosts that are allowed for the host, for one workspace, or for one agent.
const ALLOWED_LIMIT: usize = 256;
/// Those of them on loopback. Each is a listener in every worker.
const LOCAL_LIMIT: usize = 64;

/// All that the operator and the owner have said about the network. It is one record of the catalog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkSettings {
    pub host: NetworkRules,
    pub workspaces: BTreeMap<Name, NetworkRules>,
    /// What `!allow` has opened for each agent, oldest first.
    pub agents: BTreeMap<Key, Vec<HostRule>>,
}

/// The operator's settings for the whole host, or for one workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkRules {
    /// None: a workspace has the host's, and the host the default.
    pub mode: Option<NetworkMode>,
    pub allowed: Vec<AllowedHost>,
}

/// A host of `beehive network allow`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AllowedHost {
    #[serde(rename = "host")]
    pub rule: HostRule,
    /// It was no public host when it was allowed. One that was stays limited to public
    /// addresses, so that whoever controls its name cannot turn it on the operator's network.
    pub is_private: bool,
}

/// One row of the network's log: the connections of one agent to one place that ended alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NetworkContact {
    pub agent: Key,
    pub workspace: Option<Name>,
    /// `HOST:PORT`.
    pub destination: String,
    /// `reached`, `failed` or `refused`.
    pub outcome: String,
    /// Empty if it was reached.
    pub reason: String,
    pub count: u64,
    /// When the latest was made.
    pub at: Seconds,
}

impl NetworkSettings {
    pub fn only_name() -> &'static Name {
        static NAME: LazyLock<Name> = LazyLock::new(|| "network".parse().expect("it is a name"));
        &NAME
    }

    /// Those of a workspace, or with none of the host.
    pub fn rules_mut(&mut self, workspace: Option<&Name>) -> &mut NetworkRules {
        match workspace {
            Some(name) => self.workspaces.entry(name.clone()).or_default(),
            None => &mut self.host,
        }
    }

    pub fn mode(&self, workspace: Option<&Name>) -> NetworkMode {
        let own = workspace.and_then(|name| self.workspaces.get(name)?.mode);
        own.or(self.host.mode).unwrap_or_default()
    }

    /// The policy of an agent in a workspace. `learnt` are the entries that nobody had to allow.
    pub fn policy(
        &self,
        agent: Key,
        workspace: Option<&Name>,
        learnt: &[ListEntry],
    ) -> NetworkPolicy {
        let of_workspace = workspace.and_then(|name| self.workspaces.get(name));
        let allowed = [&self.host].into_iter().chain(of_workspace).flat_map(NetworkRules::entries);
        let entries = learnt.iter().cloned().chain(allowed).chain(self.entries_of(agent));
        NetworkPolicy { mode: self.mode(workspace), entries: entries.collect() }
    }

    /// What `!allow` has opened for an agent.
    pub fn entries_of(&self, agent: Key) -> impl Iterator<Item = ListEntry> {
        let rules = self.agents.get(&agent).into_iter().flatten();
        rules.map(|rule| ListEntry::public(rule.clone(), ListSource::Owner))
    }

    /// Past the limit, the agent's oldest gives way.
    pub fn allow_for(&mut self, agent: Key, rule: HostRule) {
        let rules = self.agents.entry(agent).or_default();
        rules.retain(|known| *known != rule);
        rules.push(rule);
        rules.drain(..rules.len().saturating_sub(ALLOWED_LIMIT));
    }

    /// Takes back a workspace's entries, or with none the host's and every agent's. With no
    /// port it takes back all of that host. Returns what was there.
    pub fn remove(&mut self, workspace: Option<&Name>, wanted: &HostRule) -> Vec<HostRule> {
        let is_meant = |rule: &HostRule| {
            rule.host == wanted.host && (wanted.port.is_none() || rule.port == wanted.port)
        };
        let allowed = &mut self.rules_mut(workspace).allowed;
        let mut removed: Vec<_> =
            allowed.extract_if(.., |it| is_meant(&it.rule)).map(|it| it.rule).collect();
        if workspace.is_none() {
            for rules in self.agents.values_mut() {
                removed.extend(rules.extract_if(.., |rule| is_meant(rule)));
            }
            self.agents.retain(|_, rules| !rules.is_empty());
        }
        removed.sort();
        removed.dedup();
        removed
    }
}

impl CatalogEntry for NetworkSettings {
    const KIND: &'static str = "network";

    fn name(&self) -> &Name {
        Self::only_name()
    }
}

impl NetworkRules {
    /// Adds a host, or replaces what was known of it.
    pub fn allow(&mut self, added: AllowedHost) -> Result<()> {
        let others = || self.allowed.iter().filter(|known| known.rule != added.rule);
        let local = others().filter(|known| known.rule.host.is_loopback()).count();
        if others().count() >= ALLOWED_LIMIT
            || (added.rule.host.is_loopback() && local >= LOCAL_LIMIT)
        {
            return Err(Error::invalid(
                format!(
                    "a list has at most {ALLOWED_LIMIT} hosts, {LOCAL_LIMIT} of them local ports"
                ),
                "run `beehive network remove HOST` first",
            ));
        }
        self.allowed.retain(|known| known.rule != added.rule);
        self.allowed.push(added);
        Ok(())
    }

    pub fn entries(&self) -> impl Iterator<Item = ListEntry> {
        self.allowed.iter().map(|AllowedHost { rule, is_private }| ListEntry {
            rule: rule.clone(),
            source: ListSource::Operator,
            may_be_private: *is_private,
        })
    }
}

impl AllowedHost {
    /// `addresses` are those that the host has now, if any, and `own` this computer's.
    pub fn new(rule: HostRule, addresses: &[IpAddr], own: &[IpAddr]) -> Result<Self> {
        let host = &rule.host;
        let resolved = addresses.iter().map(|address| NonPublic::of(*address, own));
        // A name with any public address is a public name.
        let kinds: Vec<_> = resolved.collect::<Option<_>>().unwrap_or_default();
        let kinds: Vec<_> = host.non_public().into_iter().chain(kinds).collect();
        if host.non_public() == Some(NonPublic::Reserved) {
            return Err(Error::invalid(
                format!("`{host}` is {}, where no server can be", NonPublic::Reserved),
                "for a port of this computer, run `beehive network allow localhost:PORT`",
            ));
        }
        if rule.port.is_none() && kinds.contains(&NonPublic::Loopback) {
            return Err(Error::invalid(
                format!("`{host}` is this computer, whose ports are allowed one at a time"),
                format!("run `beehive network allow {host}:PORT`"),
            ));
        }
        let is_a_network = |kind: &NonPublic| {
            matches!(kind, NonPublic::Loopback | NonPublic::Own | NonPublic::Private)
        };
        let is_private = host.non_public().is_some() || kinds.iter().any(is_a_network);
        Ok(Self { rule, is_private })
    }
}
