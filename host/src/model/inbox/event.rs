//! What a channel brings an agent, and what must be looked up to judge it.

use std::collections::{BTreeMap, BTreeSet};

use nostr::{Event, EventId};

use super::meaning::{Circumstances, OtherAgent};
use super::records::Outcome;
use crate::model::buzz::message::{self, Edit, Message, Thread, kind};
use crate::model::buzz::post::{self, Purpose, Series};
use crate::model::{Key, Seconds};

/// An event of a channel, as one agent reads it.
#[derive(Clone, Debug, PartialEq)]
pub enum ChannelEvent {
    /// Someone else's, or a wake-up of the agent's own.
    Message(Box<Message>),
    Edit(Edit),
    /// `by` is None for Buzz's own kind of deletion, whose author the relay has checked.
    Deletion {
        target: EventId,
        by: Option<Key>,
    },
    Own(Box<OwnPost>),
}

/// A message or reaction with the agent's key, from this host or any other, without its text.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnPost {
    pub id: EventId,
    pub at: Seconds,
    /// None for a reaction.
    pub thread: Option<Thread>,
    /// None if no Beehive posted it.
    pub purpose: Option<Purpose>,
    pub settles: Vec<EventId>,
    /// The mentions whose turn has begun to use tools.
    pub began: Vec<EventId>,
    /// The mentions whose turn the owner has cancelled.
    pub cancels: Vec<EventId>,
    /// Its number among the parts of one post, and their count.
    pub part: (usize, usize),
    pub series: Option<Series>,
}

impl ChannelEvent {
    /// None for an event that can mean nothing to the agent `me`.
    pub fn read(event: &Event, me: Key) -> Option<Self> {
        let author = Key(event.pubkey);
        let message = Message::read(event);
        let is_wake_up = message.as_ref().and_then(Purpose::of) == Some(Purpose::WakeUp);
        if author == me && !is_wake_up {
            let purpose = Purpose::of_event(event);
            let is_record = event.kind.as_u16() == kind::REACTION && purpose.is_some();
            return (message.is_some() || is_record).then(|| {
                Self::Own(Box::new(OwnPost {
                    id: event.id,
                    at: event.created_at.as_secs(),
                    thread: message.map(|message| message.thread()),
                    purpose,
                    settles: post::settled_by(event),
                    began: message::ids(event, post::BEGAN).collect(),
                    cancels: message::ids(event, post::CANCELS).collect(),
                    part: post::part_of(event),
                    series: Series::of(event),
                }))
            });
        }
        let deletion = |by| Some(Self::Deletion { target: message::ids(event, "e").next()?, by });
        match event.kind.as_u16() {
            kind::DELETION => deletion(Some(author)),
            kind::DELETE_MESSAGE => deletion(None),
            // Another agent's progress changes nothing that anyone has said.
            kind::EDIT if Purpose::of_event(event) == Some(Purpose::Progress) => None,
            kind::EDIT => Edit::read(event).map(Self::Edit),
            _ => message.map(|message| Self::Message(Box::new(message))),
        }
    }

    /// None for a deletion, which has the same effect however often it is heard.
    pub fn id(&self) -> Option<EventId> {
        match self {
            Self::Message(message) => Some(message.id),
            Self::Edit(edit) => Some(edit.id),
            Self::Own(post) => Some(post.id),
            Self::Deletion { .. } => None,
        }
    }

    pub(super) fn is_revision(&self) -> bool {
        matches!(self, Self::Edit(_) | Self::Deletion { .. })
    }

    pub(super) fn at(&self) -> Option<Seconds> {
        match self {
            Self::Message(message) => Some(message.at),
            Self::Edit(edit) => Some(edit.at),
            Self::Own(post) => Some(post.at),
            Self::Deletion { .. } => None,
        }
    }
}

/// Events of one channel, with what the relay says about them.
#[derive(Clone, Debug, Default)]
pub struct HeardEvents {
    pub events: Vec<ChannelEvent>,
    /// The messages that edits have added the agent's tag to.
    pub originals: BTreeMap<EventId, Message>,
    /// Those of the authors that are agents.
    pub agents: BTreeMap<Key, OtherAgent>,
    /// Messages that some of the events reply to, and that the agent wrote.
    pub own_parents: BTreeSet<EventId>,
    /// Messages that the relay itself signed, if a workflow may ask the agent by one.
    pub relay_signed: BTreeSet<EventId>,
    /// The roots of the threads that belong to their DM's conversation.
    pub dm_threads: BTreeSet<EventId>,
}

impl HeardEvents {
    /// Other people's.
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.events.iter().filter_map(|event| match event {
            ChannelEvent::Message(message) => Some(&**message),
            _ => None,
        })
    }

    /// What the relay has said about one of the messages.
    pub fn around(&self, message: &Message, in_dm: bool) -> Circumstances {
        let answers_me = message.parent.is_some_and(|parent| self.own_parents.contains(&parent));
        let author = self.agents.get(&message.author).copied();
        let is_relay_signed = self.relay_signed.contains(&message.id);
        Circumstances { in_dm, answers_me, author, is_relay_signed }
    }

    /// For the events of a DM: makes its messages one conversation, but for the threads that a
    /// Beehive client began, or whose roots are in `separate`. Its top level becomes one thread.
    pub fn place_in_dm(&mut self, separate: &BTreeSet<EventId>) {
        for event in &mut self.events {
            let ChannelEvent::Message(message) = event else { continue };
            if message.is_by_beehive_client() || separate.contains(&message.root) {
                continue;
            }
            if message.parent.is_none() {
                message.root = Thread::top_level(message.channel).root;
            }
            self.dm_threads.insert(message.root);
        }
    }

    /// The thread that names the message's conversation.
    pub fn conversation_of(&self, message: &Message) -> Thread {
        match self.dm_threads.contains(&message.root) {
            true => Thread::top_level(message.channel),
            false => message.thread(),
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.dm_threads.extend(other.dm_threads);
        self.events.extend(other.events);
        self.originals.extend(other.originals);
        self.agents.extend(other.agents);
        self.relay_signed.extend(other.relay_signed);
        self.own_parents.extend(other.own_parents);
    }

    /// Reads from `records` all that judging these events needs. No step may come between this
    /// and the step that is given the result.
    pub fn recall<R: Records>(&self, records: &R) -> Result<Recalled, R::Error> {
        let mut recalled = Recalled::default();
        let mut maybe_own = BTreeSet::new();
        for message in self.messages().chain(self.originals.values()) {
            recalled.outcomes.extend(records.outcome(message.id)?.map(|it| (message.id, it)));
            for mark in post::news_in(message) {
                recalled.outcomes.extend(records.outcome(mark)?.map(|it| (mark, it)));
            }
            maybe_own.extend(message.parent);
            if message.root != message.id && !recalled.streaks.contains_key(&message.thread()) {
                recalled.streaks.insert(message.thread(), records.streak(message.thread())?);
            }
        }
        for event in &self.events {
            match event {
                ChannelEvent::Edit(edit) => {
                    recalled.outcomes.extend(records.outcome(edit.id)?.map(|it| (edit.id, it)))
                }
                ChannelEvent::Own(post) => _ = maybe_own.insert(post.id),
                ChannelEvent::Message(_) | ChannelEvent::Deletion { .. } => {}
            }
        }
        for id in maybe_own {
            if records.has_said(id)? {
                recalled.said.insert(id);
            }
        }
        Ok(recalled)
    }
}

/// One agent's stored past, which is too large for its inbox to hold.
pub trait Records {
    type Error;

    /// None for a message that is new, or that is still unsettled.
    fn outcome(&self, id: EventId) -> Result<Option<Outcome>, Self::Error>;
    fn has_said(&self, id: EventId) -> Result<bool, Self::Error>;
    fn streak(&self, thread: Thread) -> Result<u64, Self::Error>;
}

/// What the [`Records`] have on some events.
#[derive(Clone, Debug, Default)]
pub struct Recalled {
    pub(super) outcomes: BTreeMap<EventId, Outcome>,
    pub(super) said: BTreeSet<EventId>,
    pub(super) streaks: BTreeMap<Thread, u64>,
}

impl Recalled {
    /// Where both have an entry, that of `newer` counts.
    pub(super) fn extend(&mut self, newer: Self) {
        self.outcomes.extend(newer.outcomes);
        self.said.extend(newer.said);
        self.streaks.extend(newer.streaks);
    }
}
