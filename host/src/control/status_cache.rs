//! Every slot's summary, for listing and watching without waking any slot.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;

use crate::model::Key;
use crate::model::agent::status::{Listing, Summary, WATCH_SECONDS};
use crate::store::now;

pub struct StatusCache(watch::Sender<Entries>);

struct Entries {
    version: u64,
    /// Changes alone cannot bring an older listing up to date.
    whole_since: u64,
    summaries: BTreeMap<Key, (u64, Summary)>,
}

impl StatusCache {
    /// Versions start from the clock, so those of an earlier service are older.
    pub fn new() -> Self {
        let version = now() << 20;
        Self(watch::Sender::new(Entries {
            version,
            whole_since: version,
            summaries: BTreeMap::new(),
        }))
    }

    pub fn count(&self) -> usize {
        self.0.borrow().summaries.len()
    }

    pub fn set(&self, agent: Key, summary: Option<Summary>) {
        self.0.send_if_modified(|entries| {
            if entries.summaries.get(&agent).map(|(_, known)| known) == summary.as_ref() {
                return false;
            }
            entries.version += 1;
            match summary {
                Some(summary) => drop(entries.summaries.insert(agent, (entries.version, summary))),
                None => {
                    entries.summaries.remove(&agent);
                    entries.whole_since = entries.version;
                }
            }
            true
        });
    }

    pub async fn listing(&self, after: Option<u64>) -> Listing {
        let mut entries = self.0.subscribe();
        let news = async { drop(entries.wait_for(|entries| Some(entries.version) != after).await) };
        let _ = tokio::time::timeout(Duration::from_secs(WATCH_SECONDS), news).await;
        let entries = self.0.borrow();
        let after = after.filter(|after| (entries.whole_since..=entries.version).contains(after));
        let changed = entries.summaries.values().filter(|(version, _)| Some(*version) > after);
        Listing {
            version: entries.version,
            partial: after.is_some(),
            agents: changed.map(|(_, summary)| summary.clone()).collect(),
        }
    }
}
