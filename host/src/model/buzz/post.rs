//! What an agent posts, and the tags that make the relay its record.

use nostr::{Event, EventBuilder, EventId};
use serde::{Deserialize, Serialize};

use crate::model::buzz::message::{self, Message, Thread, tag, values};
use crate::model::{Error, Key};

/// Bytes of JSON-escaped text in one message. With the most tags that a post
/// has, it stays inside Buzz's 65,536-byte frame.
pub const PART_LIMIT: usize = 48_000;
/// People and agents that one post notifies, as Buzz allows.
pub const MENTION_LIMIT: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub thread: Thread,
    pub purpose: Purpose,
    pub text: String,
    /// The mentions that are settled once the relay has this.
    pub settles: Vec<EventId>,
    pub mentions: Vec<Key>,
    pub chain: Option<Chain>,
    /// This part's number, from 1, and the number of parts.
    pub part: (usize, usize),
    /// It goes to the top level of the channel, as when the thread's root was deleted.
    pub orphaned: bool,
}

/// All but an answer are notices, which wake nobody.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Purpose {
    Answer,
    /// The agent chose not to answer. Posted as a reaction.
    Silence,
    Failure,
    Interrupted,
    Cancelled,
    Hold,
    Approval,
    Info,
}

/// How an agent's message goes back to a person.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    pub origin: Key,
    /// Agents' messages since that person's.
    pub depth: u64,
}

impl Chain {
    pub fn of(message: &Message) -> Option<Self> {
        let [_, origin, depth] = message.tags.iter().find(|tag| tag[0] == "chain")?.as_slice()
        else {
            return None;
        };
        Some(Self { origin: origin.parse().ok()?, depth: depth.parse().ok()? })
    }
}

impl Purpose {
    /// None for a message that no Beehive posted.
    pub fn of(message: &Message) -> Option<Self> {
        message.tag_values("beehive").next().map(Self::named)
    }

    /// A host's own remark, as against something that a person or an agent said.
    pub fn is_notice(message: &Message) -> bool {
        Self::of(message).is_some_and(|purpose| purpose != Self::Answer)
    }

    pub fn of_event(event: &Event) -> Option<Self> {
        values(event, "beehive").next().map(Self::named)
    }

    fn named(name: &str) -> Self {
        name.parse().unwrap_or(Self::Info)
    }
}

impl Draft {
    pub fn new(thread: Thread, purpose: Purpose, text: impl Into<String>) -> Self {
        Self {
            thread,
            purpose,
            text: text.into(),
            settles: vec![],
            mentions: vec![],
            chain: None,
            part: (1, 1),
            orphaned: false,
        }
    }

    pub fn failure(thread: Thread, error: &Error) -> Self {
        Self::new(
            thread,
            Purpose::Failure,
            format!("No answer: {}.{}", error.message, error.next()),
        )
    }

    /// The draft as messages that each fit a frame. Only the last notifies and settles.
    pub fn split(self) -> Vec<Self> {
        let texts = split(&self.text);
        let count = texts.len();
        let part = |(index, text): (usize, &str)| {
            let (text, part) = (text.to_owned(), (index + 1, count));
            let draft =
                Self { part, chain: self.chain, ..Self::new(self.thread, self.purpose, text) };
            if index + 1 < count {
                return draft;
            }
            Self { settles: self.settles.clone(), mentions: self.mentions.clone(), ..draft }
        };
        texts.into_iter().enumerate().map(part).collect()
    }

    pub fn builder(&self) -> EventBuilder {
        let builder = match self.settles.last() {
            // A silence, or an answer that a tool has posted already.
            Some(last) if self.text.is_empty() => message::reaction(*last, "✅"),
            _ if self.orphaned => message::post(self.thread.channel, &self.text, &self.mentions),
            _ => message::reply(self.thread, &self.text, &self.mentions),
        };
        let (number, count) = self.part;
        builder
            .tag(tag("beehive", [self.purpose]))
            .tags(self.settles.iter().map(|id| tag("settles", [id])))
            .tags(
                self.chain.map(|chain| tag("chain", [chain.origin.hex(), chain.depth.to_string()])),
            )
            .tags((count > 1).then(|| tag("part", [format!("{number}/{count}")])))
    }
}

/// The mentions that an agent's event settles.
pub fn settled_by(event: &Event) -> Vec<EventId> {
    values(event, "settles").filter_map(|id| EventId::from_hex(id).ok()).collect()
}

/// An event's number among the parts of one post, and their count.
pub fn part_of(event: &Event) -> (usize, usize) {
    let part = values(event, "part").next().and_then(|part| part.split_once('/'));
    part.and_then(|(number, count)| Some((number.parse().ok()?, count.parse().ok()?)))
        .filter(|(number, count)| (1..=*count).contains(number))
        .unwrap_or((1, 1))
}

/// Cuts after a line where one ends in the second half of a part, and loses nothing.
fn split(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    loop {
        let fits = crate::model::text::prefix_escaped_within(text, PART_LIMIT);
        if fits.len() == text.len() {
            parts.push(text);
            return parts;
        }
        let end =
            fits.rfind('\n').filter(|at| *at > fits.len() / 2).map_or(fits.len(), |at| at + 1);
        parts.push(&text[..end]);
        text = &text[end..];
    }
}

#[cfg(test)]
mod tests {
    use nostr::{JsonUtil, Keys};

    use super::*;
    use crate::model::Attestation;
    use crate::model::queue::BATCH_LIMIT;

    #[test]
    fn the_fullest_post_fits_a_frame_and_loses_nothing() {
        let keys = Keys::generate();
        let thread = Thread { channel: uuid::Uuid::max(), root: EventId::all_zeros() };
        for unit in ["a", "é", "\"", "\u{1}", "🐝 line\n"] {
            let text = unit.repeat(PART_LIMIT * 2);
            let draft = Draft {
                settles: (0..BATCH_LIMIT)
                    .map(|n| EventId::from_byte_array([n as u8; 32]))
                    .collect(),
                mentions: (0..MENTION_LIMIT).map(|_| Key::of(&Keys::generate())).collect(),
                chain: Some(Chain { origin: Key::of(&keys), depth: u64::MAX }),
                ..Draft::new(thread, Purpose::Answer, &text)
            };
            let parts = draft.split();
            assert_eq!(parts.iter().map(|part| part.text.as_str()).collect::<String>(), text);
            assert_eq!(parts.iter().filter(|part| !part.settles.is_empty()).count(), 1);
            let attestation = Attestation::new(&Keys::generate(), Key::of(&keys)).tag();
            let mut fullest = parts[parts.len() - 1].clone();
            fullest.text = parts[0].text.clone();
            let event = fullest.builder().tag(attestation).sign_with_keys(&keys).unwrap();
            assert!(event.as_json().len() + 16 < 65_536);
            assert_eq!(settled_by(&event).len(), BATCH_LIMIT);
        }
    }
}
