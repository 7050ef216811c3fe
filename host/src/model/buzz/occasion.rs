//! The tag by which a wake-up says that a time has come.

use nostr::EventId;
use serde::{Deserialize, Serialize};

use super::message::{Message, Thread};
use super::news::News;
use crate::model::{Key, Name, Seconds};

const TAG: &str = "occasion";

/// What a timed wake-up is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Occasion {
    /// One of a schedule's times.
    Scheduled(Name, Seconds),
    /// The owner's request for a run of a schedule.
    Requested(Name, Seconds),
    /// The agent's own alarm.
    Alarm(Seconds),
}

impl Occasion {
    /// Anyone can write the tag, so it counts only on a message by the agent `me`.
    pub fn of(message: &Message, me: Key) -> Option<Self> {
        let tag = message.tags.iter().find(|tag| tag[0] == TAG).filter(|_| message.author == me)?;
        let time = tag.get(2)?.parse().ok()?;
        match (tag[1].as_str(), tag.get(3).and_then(|name| name.parse().ok())) {
            ("scheduled", Some(name)) => Some(Self::Scheduled(name, time)),
            ("requested", Some(name)) => Some(Self::Requested(name, time)),
            ("alarm", None) => Some(Self::Alarm(time)),
            _ => None,
        }
    }

    pub fn tag(&self) -> Vec<String> {
        let (kind, time) = match self {
            Self::Scheduled(_, time) => ("scheduled", time),
            Self::Requested(_, time) => ("requested", time),
            Self::Alarm(time) => ("alarm", time),
        };
        let words = [TAG.into(), kind.into(), time.to_string()];
        words.into_iter().chain(self.schedule().map(Name::to_string)).collect()
    }

    /// The schedule that it is a run of.
    pub fn schedule(&self) -> Option<&Name> {
        match self {
            Self::Scheduled(name, _) | Self::Requested(name, _) => Some(name),
            Self::Alarm(_) => None,
        }
    }

    /// By which it wakes the agent once, however many hosts post it.
    pub fn mark(&self, thread: Thread) -> EventId {
        News::mark(thread, &self.tag().join("/").to_lowercase())
    }
}
