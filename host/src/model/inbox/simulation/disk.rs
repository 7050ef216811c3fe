//! What one host has stored of the agent.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::rc::Rc;

use nostr::EventId;
use uuid::Uuid;

use super::relay::Signed;
use crate::model::Seconds;
use crate::model::authority::assignment::Cursor;
use crate::model::buzz::message::Thread;
use crate::model::inbox::{
    ChannelCursor, InboxChange, Mention, Outcome, Post, Records, StoredInbox, ThreadState,
};
use crate::model::schedule::Agenda;

#[derive(Clone)]
pub(in crate::model::inbox) struct Disk {
    cursor: Cursor,
    channels: BTreeMap<Uuid, ChannelCursor>,
    /// Each with its text.
    pub(in crate::model::inbox) mentions: Vec<(Mention, String)>,
    pub(in crate::model::inbox) outcomes: BTreeMap<EventId, Outcome>,
    said: BTreeSet<EventId>,
    pub(in crate::model::inbox) posts: BTreeMap<u64, Post<Rc<Signed>>>,
    pub(in crate::model::inbox) threads: BTreeMap<Thread, ThreadState>,
    pub(in crate::model::inbox) allowed: Vec<String>,
    pub(in crate::model::inbox) agenda: Agenda,
    pub(in crate::model::inbox) owner_notices: Vec<String>,
}

impl Disk {
    pub(in crate::model::inbox) fn new(cursor: Cursor) -> Self {
        Self {
            cursor,
            channels: BTreeMap::new(),
            mentions: vec![],
            outcomes: BTreeMap::new(),
            said: BTreeSet::new(),
            posts: BTreeMap::new(),
            threads: BTreeMap::new(),
            allowed: vec![],
            agenda: Agenda::default(),
            owner_notices: vec![],
        }
    }

    /// What the target of a Move begins with.
    pub(super) fn moved(&self, now: Seconds) -> Self {
        Self { agenda: self.agenda.clone(), ..Self::new(self.load().handover(now)) }
    }

    pub(in crate::model::inbox) fn load(&self) -> StoredInbox<Rc<Signed>> {
        StoredInbox {
            cursor: self.cursor,
            channels: self.channels.clone(),
            mentions: self.mentions.iter().map(|(mention, _)| mention.clone()).collect(),
            posts: self.posts.values().cloned().collect(),
            agenda: self.agenda.clone(),
        }
    }

    pub(in crate::model::inbox) fn text(&self, id: EventId) -> Option<&str> {
        self.mentions.iter().find(|(mention, _)| mention.id == id).map(|(_, text)| text.as_str())
    }

    pub(in crate::model::inbox) fn commit(&mut self, changes: Vec<InboxChange<Rc<Signed>>>) {
        for change in changes {
            match change {
                InboxChange::Asked(ask, mention) => {
                    assert!(self.text(mention.id).is_none(), "a mention is queued twice");
                    self.outcomes.remove(&mention.id);
                    self.mentions.push((mention, ask.message.text));
                }
                InboxChange::Mention(mention) => {
                    let id = mention.id;
                    self.row(id).0 = mention;
                }
                InboxChange::Edited(id, text) => self.row(id).1 = text,
                InboxChange::Settled(id, outcome) => {
                    self.mentions.retain(|(mention, _)| mention.id != id);
                    self.outcomes.insert(id, outcome);
                }
                InboxChange::Judged(message, outcome) => {
                    assert!(self.text(message.id).is_none(), "a waiting mention is judged again");
                    self.outcomes.insert(message.id, outcome);
                }
                InboxChange::Said(id) => _ = self.said.insert(id),
                InboxChange::Post(post) => {
                    self.said.insert(post.event.id);
                    self.posts.insert(post.number, post);
                }
                InboxChange::Unpost(number) => _ = self.posts.remove(&number),
                InboxChange::Thread(thread, change) => {
                    self.threads.entry(thread).or_default().apply(thread, change)
                }
                InboxChange::Rotate { channel, root } => self.threads.retain(|thread, _| {
                    thread.channel != channel || root.is_some_and(|root| root != thread.root)
                }),
                InboxChange::Allowed(rule) => self.allowed.push(rule.to_string()),
                InboxChange::Agenda(agenda) => self.agenda = *agenda,
                InboxChange::OwnerNotice { text, .. } => self.owner_notices.push(text),
                InboxChange::Cursor(cursor) => self.cursor = cursor,
                InboxChange::ChannelCursor(id, Some(cursor)) => {
                    _ = self.channels.insert(id, cursor)
                }
                InboxChange::ChannelCursor(id, None) => _ = self.channels.remove(&id),
            }
        }
    }

    fn row(&mut self, id: EventId) -> &mut (Mention, String) {
        self.mentions.iter_mut().find(|(mention, _)| mention.id == id).expect("it is unsettled")
    }
}

impl Records for Disk {
    type Error = Infallible;

    fn outcome(&self, id: EventId) -> Result<Option<Outcome>, Infallible> {
        Ok(self.outcomes.get(&id).cloned())
    }

    fn has_said(&self, id: EventId) -> Result<bool, Infallible> {
        Ok(self.said.contains(&id))
    }

    fn streak(&self, thread: Thread) -> Result<u64, Infallible> {
        Ok(self.threads.get(&thread).map_or(0, |state| state.streak))
    }
}
