//! A message from a host to its owner, in their DM.

use nostr::EventBuilder;
use serde::Deserialize;
use uuid::Uuid;

use super::message::Thread;
use super::news::News;
use super::post::{Draft, PART_LIMIT, Purpose};
use crate::model::text::prefix_escaped_within;
use crate::model::{Key, Seconds};

/// Something that the owner is to be told once.
#[derive(Clone, Debug, Deserialize)]
pub struct OwnerNotice {
    /// Names what it tells of.
    pub occasion: String,
    /// The stamp of its event.
    pub at: Seconds,
    pub text: String,
}

impl OwnerNotice {
    /// The same notice always makes an event with the same id, which a relay keeps once.
    pub fn builder(&self, dm: Uuid, owner: Key) -> EventBuilder {
        let thread = Thread::top_level(dm);
        let text = prefix_escaped_within(&self.text, PART_LIMIT);
        let draft = Draft {
            mentions: vec![owner],
            orphaned: true,
            news: vec![News::mark(thread, &self.occasion)],
            ..Draft::new(thread, Purpose::Info, text)
        };
        draft.builder().custom_created_at(self.at.into())
    }
}
