//! The 👀 reactions that the relay may have, so that a host that was killed can take them back.

use nostr::EventId;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::model::{Key, Result};

/// One 👀 on a mention.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenMark {
    pub mention: EventId,
    pub reaction: EventId,
}

impl Store {
    pub fn seen_marks(&self, agent: Key) -> Result<Vec<SeenMark>> {
        self.facts(&prefix(agent))
    }

    pub fn put_seen_mark(&self, agent: Key, mark: SeenMark) -> Result<()> {
        self.set_fact(&(prefix(agent) + &mark.reaction.to_hex()), &mark)
    }

    pub fn forget_seen_mark(&self, agent: Key, reaction: EventId) -> Result<()> {
        self.forget_fact(&(prefix(agent) + &reaction.to_hex()))
    }
}

fn prefix(agent: Key) -> String {
    format!("agent/{agent}/seen/")
}
