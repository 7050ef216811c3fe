//! Keys that have been put out: the one that the agent itself had, and those of its owner's other agents.

use nostr::Event;

use super::event::{ChannelEvent, HeardEvents};
use super::meaning::OtherAgent;
use crate::model::Key;
use crate::model::authority::assignment::FormerKey;

impl ChannelEvent {
    /// As [`read`](Self::read). Up to the change of its key, the agent's `former` key stands for it:
    /// a mention of that is its to answer, unless that key has answered it.
    pub fn read_as(event: &Event, me: Key, former: Option<FormerKey>) -> Option<Self> {
        let Some(FormerKey { key, .. }) =
            former.filter(|it| event.created_at.as_secs() <= it.until)
        else {
            return Self::read(event, me);
        };
        let mut read = Self::read(event, if event.pubkey == key.0 { key } else { me })?;
        if let Self::Message(message) = &mut read
            && message.mentions.contains(&key)
        {
            message.mentions.push(me);
        }
        Some(read)
    }
}

impl HeardEvents {
    /// No relay can take an attestation back. So a key whose assignment has ended is taken for an
    /// agent that is nobody's but its own, and speaks for no one else.
    pub fn disown(&mut self, key: Key) {
        let messages = self.events.iter_mut().filter_map(|event| match event {
            ChannelEvent::Message(message) => Some(&mut **message),
            _ => None,
        });
        for message in messages.chain(self.originals.values_mut()).filter(|it| it.author == key) {
            message.attested_by = None;
        }
        self.agents.insert(key, OtherAgent { owner: Some(key), is_open: false });
    }
}
