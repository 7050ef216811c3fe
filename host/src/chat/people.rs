//! Names and owners, from kind 0.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nostr::{Event, Filter, Kind};
use serde_json::Value;

use crate::model::text::line;
use crate::model::{Attestation, Key, Result, Seconds};
use crate::relay::Link;
use crate::store::now;

/// How many people are remembered, and for how long.
const KEPT: usize = 4096;
const FRESH: Seconds = 600;
/// An agent publishes its name only when it first starts.
const FRESH_UNNAMED: Seconds = 10;

#[derive(Clone, Default)]
pub struct People(Arc<Mutex<HashMap<Key, (Seconds, Person)>>>);

#[derive(Clone, Default)]
pub struct Person {
    pub name: Option<String>,
    /// Set for an agent.
    pub owner: Option<Key>,
}

impl People {
    /// Asks the relay about those of `keys` that are not known, or no longer.
    pub async fn meet(&self, link: &Link, keys: impl IntoIterator<Item = Key>) -> Result<()> {
        let is_stale = |key: &Key| {
            self.known().get(key).is_none_or(|(at, person)| {
                at + if person.name.is_some() { FRESH } else { FRESH_UNNAMED } < now()
            })
        };
        let mut unknown: Vec<_> = keys.into_iter().filter(is_stale).take(KEPT / 2).collect();
        unknown.sort();
        unknown.dedup();
        for keys in unknown.chunks(200) {
            let profiles = link
                .query(Filter::new().kind(Kind::Metadata).authors(keys.iter().map(|key| key.0)))
                .await?;
            let mut known = self.known();
            if known.len() > KEPT {
                known.clear();
            }
            known.extend(keys.iter().map(|key| (*key, (now(), Person::default()))));
            known.extend(
                profiles.iter().map(|profile| (Key(profile.pubkey), (now(), Person::of(profile)))),
            );
        }
        Ok(())
    }

    /// What is known stays, until it has been asked for again.
    pub fn forget(&self, key: Key) {
        self.known().entry(key).and_modify(|(at, _)| *at = 0);
    }

    pub fn get(&self, key: Key) -> Person {
        self.known().get(&key).map(|(_, person)| person.clone()).unwrap_or_default()
    }

    fn known(&self) -> MutexGuard<'_, HashMap<Key, (Seconds, Person)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Person {
    pub fn of(profile: &Event) -> Self {
        let content: Value = serde_json::from_str(&profile.content).unwrap_or_default();
        let name = ["display_name", "name"]
            .into_iter()
            .filter_map(|field| content[field].as_str())
            .find(|name| !name.trim().is_empty());
        Self {
            name: name.map(|name| line(name, 128)),
            owner: Attestation::on(profile).map(|attestation| attestation.owner),
        }
    }
}
