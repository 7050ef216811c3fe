//! Counts how mentions end, for the metrics.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::model::Key;
use crate::model::agent::outcome::{Ending, Outcome};
use crate::task::lock;

/// For each agent, since the service started.
#[derive(Default)]
pub struct EndingCounts(Mutex<HashMap<(Key, Ending), u64>>);

impl EndingCounts {
    pub fn add(&self, agent: Key, outcome: &Outcome) {
        if let Some(ending) = outcome.ending() {
            *lock(&self.0).entry((agent, ending)).or_default() += 1;
        }
    }

    pub fn count(&self, agent: Key, ending: Ending) -> u64 {
        lock(&self.0).get(&(agent, ending)).copied().unwrap_or_default()
    }
}
