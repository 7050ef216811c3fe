//! Every slot's summary, for listing and watching without waking any slot.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;

use crate::model::agent::status::{Listing, State, Summary, WATCH_SECONDS};
use crate::model::{Error, Key};

/// The latest summary of each agent. Its clones share them.
#[derive(Clone)]
pub(super) struct StatusCache(watch::Sender<CachedHost>);

struct CachedHost {
    /// Counts every change.
    version: u64,
    /// The version at the start, or at the last removal. A list of changes cannot show a
    /// removal, so whoever has an older version gets the whole list.
    whole_since: u64,
    agents: BTreeMap<Key, CachedAgent>,
}

struct CachedAgent {
    /// The host's version at this agent's last change.
    version: u64,
    summary: Summary,
    /// The agent's tasks that have panicked and wait to start again, by name.
    faults: BTreeMap<&'static str, Error>,
}

impl StatusCache {
    /// Versions start at random, so that none of an earlier service passes for one of this,
    /// whatever the clock did. They stay exact in any program's JSON.
    pub(super) fn new() -> Self {
        let version = rand::random_range(0..1 << 52);
        Self(watch::Sender::new(CachedHost {
            version,
            whole_since: version,
            agents: BTreeMap::new(),
        }))
    }

    pub(super) fn count(&self) -> usize {
        self.0.borrow().agents.len()
    }

    /// None removes the agent.
    pub(super) fn set(&self, agent: Key, summary: Option<Summary>) {
        self.0.send_if_modified(|host| {
            if host.agents.get(&agent).map(|known| &known.summary) == summary.as_ref() {
                return false;
            }
            host.version += 1;
            let faults = host.agents.remove(&agent).map(|known| known.faults).unwrap_or_default();
            match summary {
                Some(summary) => {
                    host.agents
                        .insert(agent, CachedAgent { version: host.version, summary, faults });
                }
                None => host.whole_since = host.version,
            }
            true
        });
    }

    /// While any task of an agent has a fault, the agent is shown as held by it.
    pub(super) fn set_fault(&self, agent: Key, task: &'static str, fault: Option<Error>) {
        self.0.send_if_modified(|host| {
            let changed = |known: &&mut CachedAgent| known.faults.get(task) != fault.as_ref();
            let Some(known) = host.agents.get_mut(&agent).filter(changed) else { return false };
            match fault {
                Some(fault) => known.faults.insert(task, fault),
                None => known.faults.remove(task),
            };
            host.version += 1;
            known.version = host.version;
            true
        });
    }

    pub(super) async fn until_fault(&self, agent: Key) {
        let has_fault =
            |host: &CachedHost| host.agents.get(&agent).is_some_and(|it| !it.faults.is_empty());
        let _ = self.0.subscribe().wait_for(has_fault).await;
    }

    /// `summary` as a listing would show it.
    pub(super) fn with_faults(&self, summary: Summary) -> Summary {
        match self.0.borrow().agents.get(&summary.key) {
            Some(known) => known.with_faults(summary),
            None => summary,
        }
    }

    /// Given the version of an earlier listing, it waits for a change and lists only what changed.
    pub(super) async fn listing(&self, after: Option<u64>) -> Listing {
        let mut host = self.0.subscribe();
        let news = async { drop(host.wait_for(|host| Some(host.version) != after).await) };
        let _ = tokio::time::timeout(Duration::from_secs(WATCH_SECONDS), news).await;
        let host = self.0.borrow();
        let after = after.filter(|after| (host.whole_since..=host.version).contains(after));
        let changed = host.agents.values().filter(|agent| Some(agent.version) > after);
        Listing {
            version: host.version,
            partial: after.is_some(),
            agents: changed.map(|agent| agent.with_faults(agent.summary.clone())).collect(),
        }
    }
}

impl CachedAgent {
    fn with_faults(&self, summary: Summary) -> Summary {
        match self.faults.values().next() {
            Some(fault) => Summary { state: State::Held, reason: Some(fault.clone()), ..summary },
            None => summary,
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::control) fn running() -> Summary {
        Summary {
            name: "bee".parse().unwrap(),
            key: Key::of(&nostr::Keys::generate()),
            state: State::Running,
            runtime: None,
            reason: None,
            workers: 0,
            waiting: 0,
            approvals: 0,
            fitness: Default::default(),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_version_of_an_earlier_service_gets_the_whole_list_though_the_clock_stood_still() {
        let [earlier, later] = [(); 2].map(|()| {
            let cache = StatusCache::new();
            let summary = running();
            cache.set(summary.key, Some(summary));
            cache
        });
        let listing = later.listing(Some(earlier.listing(None).await.version)).await;
        assert_eq!((listing.partial, listing.agents.len()), (false, 1));
    }
}
