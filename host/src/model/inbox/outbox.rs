//! The agent's posts, from signing to the relay's verdict. Within a thread they go one at a time,
//! so that they appear in order.

use std::collections::{BTreeMap, BTreeSet};

use nostr::EventId;

use super::records::{BATCH_LIMIT, InboxChange, Outcome, Post, Stage};
use super::steps::{Delivery, InboxEffect};
use super::turns::CutShort;
use super::{Inbox, Signer};
use crate::model::buzz::message::Thread;
use crate::model::buzz::post::{Draft, MENTION_LIMIT, PART_LIMIT, PostForm, Purpose};
use crate::model::{Error, Key, Seconds};

pub(super) struct Outbox<E> {
    posts: BTreeMap<u64, Post<E>>,
    next: u64,
    /// Posts with lower numbers were recovered from the disk.
    first_new: u64,
    /// Those that the driver is busy with.
    sending: BTreeSet<u64>,
    by_thread: BTreeSet<(Thread, u64)>,
    /// The first of each thread, unless the driver is busy with it.
    due: BTreeSet<u64>,
    /// Bytes in one part of a post. The simulation lowers it.
    pub(super) part_limit: usize,
}

impl<E> Outbox<E> {
    pub(super) fn recover(posts: Vec<Post<E>>) -> Self {
        let next = posts.iter().map(|post| post.number + 1).max().unwrap_or(0);
        let mut outbox = Self {
            posts: BTreeMap::new(),
            next,
            first_new: next,
            sending: BTreeSet::new(),
            by_thread: BTreeSet::new(),
            due: BTreeSet::new(),
            part_limit: PART_LIMIT,
        };
        posts.into_iter().for_each(|post| outbox.put(post));
        outbox
    }

    /// Adds a post behind those of its thread, or replaces the one that has its number.
    fn put(&mut self, post: Post<E>) {
        let (thread, number) = (post.draft.thread, post.number);
        self.posts.insert(number, post);
        self.by_thread.insert((thread, number));
        self.note_due(thread);
    }

    fn remove(&mut self, number: u64) -> Option<Post<E>> {
        self.sending.remove(&number);
        self.due.remove(&number);
        let post = self.posts.remove(&number)?;
        self.by_thread.remove(&(post.draft.thread, number));
        self.note_due(post.draft.thread);
        Some(post)
    }

    fn note_due(&mut self, thread: Thread) {
        let first = self.by_thread.range((thread, 0)..=(thread, u64::MAX)).next();
        self.due.extend(first.map(|(_, number)| *number).filter(|it| !self.sending.contains(it)));
    }

    pub(super) fn threads(&self) -> impl Iterator<Item = Thread> {
        self.posts.values().map(|post| post.draft.thread)
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.sending.is_empty()
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.posts.values().any(|post| matches!(post.draft.form, PostForm::Deletion(_)))
    }

    /// The number of the post that has this mark of news.
    pub(super) fn telling_of(&self, mark: EventId) -> Option<u64> {
        self.posts.values().find(|post| post.draft.news.contains(&mark)).map(|post| post.number)
    }

    pub(super) fn number_of<S: Signer<Event = E>>(&self, id: EventId) -> Option<u64> {
        self.posts.values().find(|post| S::id(&post.event) == id).map(|post| post.number)
    }
}

impl<S: Signer> Inbox<S> {
    /// Signs and stores a draft, and returns the number and id of each part.
    pub(super) fn post(&mut self, draft: Draft) -> Vec<(u64, EventId)> {
        let mut parts = Vec::new();
        for draft in draft.split(self.outbox.part_limit, self.now) {
            let number = self.outbox.next;
            self.outbox.next += 1;
            parts.push((number, self.sign(number, draft)));
        }
        parts
    }

    /// Posts `draft` as the outcome of these mentions, if there are any. Each is answered where
    /// it was asked, which in a DM can be in several threads.
    pub(super) fn answer(&mut self, draft: Draft, ids: &[EventId]) {
        let mut by_thread = BTreeMap::<Thread, Vec<EventId>>::new();
        for id in ids {
            self.update(*id, |mention| mention.stage = Stage::Posting);
            let thread = self.mentions.get(*id).map_or(draft.thread, |mention| mention.thread);
            by_thread.entry(thread).or_default().push(*id);
        }
        for (thread, ids) in by_thread {
            for batch in ids.chunks(BATCH_LIMIT) {
                self.post(Draft { thread, settles: batch.to_vec(), ..draft.clone() });
            }
        }
    }

    /// For the posts that were signed before it was known which channels are forums.
    pub(super) fn sign_anew_for_forums(&mut self) {
        let misplaced = self.outbox.posts.values().filter(|Post { number, draft, .. }| {
            self.is_forum(draft.thread.channel)
                && !draft.is_in_forum
                && !self.outbox.sending.contains(number)
        });
        for post in misplaced.cloned().collect::<Vec<_>>() {
            self.sign(post.number, post.draft);
        }
    }

    fn sign(&mut self, number: u64, mut draft: Draft) -> EventId {
        draft.is_in_forum |= self.is_forum(draft.thread.channel);
        // Clients order a thread by time, so each part is a second later than the last.
        let at = self.now + (draft.part.0 - 1) as Seconds;
        let post = Post { number, event: self.signer.sign(&draft, at), draft };
        let id = S::id(&post.event);
        if let Some(turn) = self.turns.get_mut(&post.draft.thread) {
            turn.requests.note_signed(number, id);
        }
        self.change(InboxChange::Post(post.clone()));
        self.outbox.put(post);
        id
    }

    pub(super) fn unpost(&mut self, number: u64) -> Option<Post<S::Event>> {
        self.outbox.remove(number).inspect(|_| self.change(InboxChange::Unpost(number)))
    }

    pub(super) fn send_posts(&mut self) {
        for due in std::mem::take(&mut self.outbox.due) {
            let Some(Post { number, draft, event }) = self.outbox.posts.get(&due) else { continue };
            // The relay may have another answer than one that an old copy of the disk holds. With no
            // run there is no later try, and a second answer can be deleted but a lost one not found.
            let channel = draft.thread.channel;
            let is_checked = (*number >= self.outbox.first_new && self.venues.is_some())
                || self.channels.was_read(channel)
                || (!self.has_run && self.channels.has_failed(channel));
            if !is_checked {
                self.outbox.due.insert(due);
                continue;
            }
            self.outbox.sending.insert(due);
            // A turn that waits for a post is better told at once that the relay refuses it.
            let is_awaited = !draft.began.is_empty()
                || self.turns.values().any(|turn| turn.tool_posts.has(*number));
            self.step.effects.push(match &draft.names_in {
                Some(text) => InboxEffect::FindNames {
                    post: *number,
                    channel: draft.thread.channel,
                    asker: draft.chain.map_or(self.listener.me, |chain| chain.origin),
                    text: text.clone(),
                },
                None => InboxEffect::Send {
                    post: *number,
                    event: event.clone(),
                    is_patient: !is_awaited,
                },
            });
        }
    }

    /// An answer is stored before the people that it names are looked up, and signed anew with them.
    pub(super) fn add_names(&mut self, number: u64, named: Vec<Key>) {
        let Some(mut draft) = self.outbox.posts.get(&number).map(|post| post.draft.clone()) else {
            return;
        };
        self.outbox.sending.remove(&number);
        draft.names_in = None;
        for key in named {
            if draft.mentions.len() < MENTION_LIMIT && !draft.mentions.contains(&key) {
                draft.mentions.push(key);
            }
        }
        self.sign(number, draft);
    }

    pub(super) fn note_delivery(&mut self, number: u64, delivery: Delivery) {
        let Some(post) = self.outbox.posts.get(&number) else { return };
        let (draft, id) = (post.draft.clone(), S::id(&post.event));
        if let Some(occasion) = draft.occasion.as_ref() {
            self.unpost(number);
            return self.note_timed_delivery(draft.thread, occasion, delivery);
        }
        let is_of_a_tool = self.turns.values().any(|turn| turn.tool_posts.has(number));
        match delivery {
            Delivery::Accepted => {
                self.unpost(number);
                draft
                    .settles
                    .iter()
                    .for_each(|id| self.settle(*id, Outcome::Posted(draft.purpose)));
                if let Some(turn) = self.turns.get_mut(&draft.thread) {
                    turn.requests.note_accepted(number, self.now);
                }
                self.note_tools_record(draft.thread, number, Ok(()));
                self.note_steering_record(draft.thread, number, true);
                self.note_tool_post(number, Ok(id));
            }
            Delivery::Orphaned if is_of_a_tool || draft.orphaned => {
                self.note_delivery(number, Delivery::Rejected("its thread has been deleted".into()))
            }
            Delivery::Expired | Delivery::Orphaned => {
                self.outbox.sending.remove(&number);
                let orphaned = draft.orphaned || delivery == Delivery::Orphaned;
                self.sign(number, Draft { orphaned, ..draft });
            }
            Delivery::FileRefused(_) if let Some(as_code) = draft.with_json_as_code() => {
                self.outbox.sending.remove(&number);
                self.sign(number, as_code);
            }
            Delivery::Rejected(reason) | Delivery::FileRefused(reason) => {
                // The parts after a lost one would pass for a whole answer.
                for number in number..=number + (draft.part.1 - draft.part.0) as u64 {
                    for id in self.unpost(number).into_iter().flat_map(|post| post.draft.settles) {
                        self.settle(id, Outcome::Undeliverable(reason.clone()));
                    }
                }
                self.note_tools_record(draft.thread, number, Err(&reason));
                self.note_steering_record(draft.thread, number, false);
                let message = format!("the relay refused: {reason}");
                self.note_tool_post(number, Err(Error::refused(message, "call `list_channels`")));
            }
        }
    }

    /// The relay has a post that settles this message, and it is none that waits here. So one that
    /// does wait here is not sent, unless it also answers a mention that is still unsettled.
    pub(super) fn settle_by_other_post(&mut self, id: EventId, purpose: Purpose) {
        let running_in = self.mentions.get(id).and_then(|mention| self.turn_of(mention));
        self.settle(id, Outcome::Posted(purpose));
        if let Some(thread) = running_in {
            self.interrupt(thread, CutShort::Revised);
        }
        let outdated = self.outbox.posts.values().find(|post| post.draft.settles.contains(&id));
        let Some(Post { number: last, draft, .. }) = outdated.cloned() else { return };
        if draft.settles.iter().any(|other| self.mentions.get(*other).is_some()) {
            return;
        }
        for number in (last + 1).saturating_sub(draft.part.1 as u64)..=last {
            self.unpost(number);
        }
    }
}
