//! One agent's mentions, as a state machine: each ends in exactly one outcome.
//!
//! A step's [`Change`]s are stored in one transaction before its [`Effect`]s are
//! carried out. So a mention is on disk before its turn, and a signed reply
//! before it is sent. A new queue does nothing until it has caught up, because
//! the relay may know of answers that an old copy of the database does not.

#[cfg(test)]
pub(super) mod simulation;
#[cfg(test)]
mod tests;
mod types;

use std::collections::{BTreeMap, BTreeSet};

use nostr::EventId;

pub use self::types::{
    Change, Effect, Ending, Hold, Input, Mention, Outcome, Post, Signer, Stage, Step,
};
use crate::model::buzz::message::Thread;
use crate::model::buzz::post::{Draft, Purpose};
use crate::model::{Error, Seconds};

/// Mentions in one turn.
pub const BATCH_LIMIT: usize = 50;
/// Turns that a passing fault of the provider, or an empty answer, gets.
const FAULT_TRIES: u32 = 2;
/// Crashes in a row until the agent is held, and in all until one mention is given up.
const CRASHES_TO_HOLD: u32 = 5;
const CRASHES_TO_FAIL: u32 = 8;
const LONGEST_HOLD: Seconds = 3600;

pub struct Queue<S: Signer> {
    signer: S,
    /// Turns at once. At 0 the queue only sends what it has.
    pub width: usize,
    /// Seconds until a hold is first tried again.
    pub first_hold: Seconds,
    /// The unsettled ones, in the order in which they were heard.
    mentions: Vec<Mention>,
    /// In the order in which they are to appear.
    posts: BTreeMap<u64, Post<S::Event>>,
    next_post: u64,
    caught_up: bool,
    /// Each running turn, with the value that `setbacks` had at its start.
    turns: BTreeMap<Thread, u32>,
    sending: BTreeSet<u64>,
    /// Faults in a row. Turns that fail together count once.
    setbacks: u32,
    holds: u32,
    hold: Option<Hold>,
    paused_until: Seconds,
    step: Step<S::Event>,
}

impl<S: Signer> Queue<S> {
    /// From what was stored: the unsettled mentions, and the unsent posts.
    pub fn recover(signer: S, mentions: Vec<Mention>, posts: Vec<Post<S::Event>>) -> Self {
        Self {
            signer,
            width: 1,
            first_hold: 60,
            mentions,
            next_post: posts.iter().map(|post| post.number + 1).max().unwrap_or(0),
            posts: posts.into_iter().map(|post| (post.number, post)).collect(),
            caught_up: false,
            turns: BTreeMap::new(),
            sending: BTreeSet::new(),
            setbacks: 0,
            holds: 0,
            hold: None,
            paused_until: 0,
            step: Step::default(),
        }
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.hold.as_ref()
    }

    /// When [`Input::Tick`] is next of use.
    pub fn wake_at(&self) -> Option<Seconds> {
        (self.paused_until > 0).then_some(self.paused_until)
    }

    pub fn unsettled(&self) -> usize {
        self.mentions.len()
    }

    pub fn threads(&self) -> BTreeSet<Thread> {
        self.mentions.iter().map(|mention| mention.thread).collect()
    }

    /// No turn runs, and nothing waits to be sent.
    pub fn is_drained(&self) -> bool {
        self.caught_up && self.turns.is_empty() && self.posts.is_empty()
    }

    /// The earliest time that an unsettled mention, or an answer to it, can bear.
    pub fn owed(&self) -> Option<Seconds> {
        self.mentions.iter().map(|mention| mention.at).min()
    }

    pub fn step(&mut self, input: Input, now: Seconds) -> Step<S::Event> {
        match input {
            Input::Heard(mention) => {
                // A crash in mid-turn may be one mention's doing, so another thread gets its chance.
                let suspects = || self.mentions.iter().filter(|earlier| earlier.crashes > 0);
                if suspects().next().is_some()
                    && suspects().all(|suspect| suspect.thread != mention.thread)
                {
                    self.paused_until = 0;
                }
                self.step.changes.push(Change::Mention(mention.clone()));
                self.mentions.push(mention);
            }
            Input::Settled(ids, purpose) => self.settle(&ids, &Outcome::Posted(purpose)),
            Input::CaughtUp if !self.caught_up => {
                self.caught_up = true;
                let cut_off: BTreeSet<_> =
                    self.mentions.iter().filter(|m| m.is_running()).map(|m| m.thread).collect();
                for thread in cut_off {
                    self.retry(thread, &Error::unavailable("its host stopped", ""), |_| false, now);
                }
            }
            Input::UsedTools(thread) => {
                self.restage(thread, Mention::is_running, |m| m.stage = Stage::UsingTools)
            }
            Input::Ended(thread, ending) => self.end(thread, ending, now),
            Input::Cancel(thread) => {
                // After a crash a mention can be marked as running with no turn to end it.
                let has_turn = self.turns.contains_key(&thread);
                let waits = |mention: &Mention| {
                    mention.stage == Stage::Waiting || (mention.is_running() && !has_turn)
                };
                self.answer(Draft::new(thread, Purpose::Cancelled, "Cancelled."), waits, now);
            }
            Input::Say(draft) => self.post(draft, now),
            Input::Accepted(number) => {
                if let Some(post) = self.unpost(number) {
                    self.settle(&post.draft.settles, &Outcome::Posted(post.draft.purpose));
                }
            }
            Input::Expired(number) | Input::Orphaned(number) => {
                self.sending.remove(&number);
                if let Some(post) = self.posts.get_mut(&number) {
                    post.draft.orphaned |= matches!(input, Input::Orphaned(_));
                    post.event = self.signer.sign(&post.draft, now);
                    self.step.changes.push(Change::Post(post.clone()));
                }
            }
            Input::Rejected(number, reason) => {
                // The parts after a lost one would pass for a whole answer.
                let later =
                    self.posts.get(&number).map_or(0, |post| post.draft.part.1 - post.draft.part.0);
                for number in number..=number + later as u64 {
                    let settles =
                        self.unpost(number).map(|post| post.draft.settles).unwrap_or_default();
                    self.settle(&settles, &Outcome::Undeliverable(reason.clone()));
                }
            }
            Input::Cleared => self.paused_until = 0,
            Input::CaughtUp | Input::Tick => {}
        }
        if now >= self.paused_until {
            self.paused_until = 0;
            // With no mention to try it on, the cause is taken to have cleared.
            self.hold.take_if(|_| self.mentions.is_empty());
        }
        if self.caught_up {
            self.dispatch(now);
        }
        std::mem::take(&mut self.step)
    }

    fn end(&mut self, thread: Thread, ending: Ending, now: Seconds) {
        let Some(setbacks_then) = self.turns.remove(&thread) else { return };
        let is_news = setbacks_then == self.setbacks;
        match ending {
            Ending::Posted(draft) => {
                if matches!(draft.purpose, Purpose::Answer | Purpose::Silence | Purpose::Failure) {
                    (self.setbacks, self.holds, self.hold, self.paused_until) = (0, 0, None, 0);
                }
                self.answer(draft, Mention::is_running, now);
            }
            Ending::Stopped => {
                self.retry(thread, &Error::unavailable("it was stopped", ""), |_| false, now)
            }
            Ending::Faulted(error) => {
                self.restage(thread, Mention::is_running, |mention| mention.faults += 1);
                self.retry(thread, &error, |mention| mention.faults >= FAULT_TRIES, now);
            }
            Ending::Crashed { error, prompted } => {
                self.restage(thread, Mention::is_running, |mention| {
                    mention.crashes += u32::from(prompted)
                });
                self.retry(thread, &error, |mention| mention.crashes >= CRASHES_TO_FAIL, now);
                let is_given_up = self
                    .mentions
                    .iter()
                    .all(|mention| mention.thread != thread || mention.stage == Stage::Posting);
                if is_given_up {
                    (self.setbacks, self.hold) = (0, None);
                } else if is_news && self.setbacks + 1 >= CRASHES_TO_HOLD {
                    self.begin_hold(
                        Hold {
                            cause: crate::model::agent::turn::HoldCause::Quota,
                            error,
                            until: None,
                        },
                        now,
                    );
                } else if is_news {
                    // The first retry is at once; then 1, 2 and 4 seconds.
                    self.paused_until = self.paused_until.max(now + (1 << self.setbacks) / 2);
                    self.setbacks += 1;
                }
            }
            Ending::Held(hold) => {
                self.retry(thread, &hold.error, |_| false, now);
                if is_news {
                    self.begin_hold(hold, now);
                }
            }
        }
    }

    fn begin_hold(&mut self, hold: Hold, now: Seconds) {
        let wait = (self.first_hold << self.holds.min(12)).min(LONGEST_HOLD.max(self.first_hold));
        self.paused_until = hold.until.unwrap_or(now + wait).max(now + 1);
        (self.setbacks, self.holds, self.hold) = (self.setbacks + 1, self.holds + 1, Some(hold));
    }

    /// Puts a turn's mentions back to wait, unless it used tools or has had its tries.
    fn retry(
        &mut self,
        thread: Thread,
        error: &Error,
        spent: impl Fn(&Mention) -> bool,
        now: Seconds,
    ) {
        let running = || {
            self.mentions.iter().filter(|mention| mention.thread == thread && mention.is_running())
        };
        if running().any(|mention| mention.stage == Stage::UsingTools) {
            let text = format!(
                "This turn was interrupted: {}. It had begun using tools, so it is not run again. Ask again to go on.",
                error.message
            );
            self.answer(Draft::new(thread, Purpose::Interrupted, text), Mention::is_running, now);
        } else if running().any(spent) {
            self.answer(Draft::failure(thread, error), Mention::is_running, now);
        } else {
            self.restage(thread, Mention::is_running, |mention| mention.stage = Stage::Waiting);
        }
    }

    /// Posts `draft` as the end of the thread's chosen mentions, if there are any.
    fn answer(&mut self, draft: Draft, chosen: impl Fn(&Mention) -> bool, now: Seconds) {
        let mut settles = Vec::new();
        self.restage(draft.thread, chosen, |mention| {
            settles.push(mention.id);
            mention.stage = Stage::Posting;
        });
        for batch in settles.chunks(BATCH_LIMIT) {
            self.post(Draft { settles: batch.to_vec(), ..draft.clone() }, now);
        }
    }

    fn post(&mut self, draft: Draft, now: Seconds) {
        // Clients order a thread by time, so each part is a second later.
        for (at, draft) in (now..).zip(draft.split()) {
            let post = Post { number: self.next_post, event: self.signer.sign(&draft, at), draft };
            self.next_post += 1;
            self.step.changes.push(Change::Post(post.clone()));
            self.posts.insert(post.number, post);
        }
    }

    fn unpost(&mut self, number: u64) -> Option<Post<S::Event>> {
        self.sending.remove(&number);
        self.posts.remove(&number).inspect(|_| self.step.changes.push(Change::Unpost(number)))
    }

    fn settle(&mut self, ids: &[EventId], outcome: &Outcome) {
        for mention in self.mentions.extract_if(.., |mention| ids.contains(&mention.id)) {
            self.step.changes.push(Change::Settled(mention.id, outcome.clone()));
        }
        // The relay has another answer than the one that waits here, or this one signed anew.
        let outdated =
            self.posts.values().filter(|post| post.draft.settles.iter().any(|id| ids.contains(id)));
        for (last, parts) in
            outdated.map(|post| (post.number, post.draft.part.1 as u64)).collect::<Vec<_>>()
        {
            for number in (last + 1).saturating_sub(parts)..=last {
                let Some(post) = self.unpost(number) else { continue };
                let left_over = |mention: &Mention| post.draft.settles.contains(&mention.id);
                self.restage(post.draft.thread, left_over, |mention| {
                    mention.stage = Stage::Waiting
                });
            }
        }
    }

    fn restage(
        &mut self,
        thread: Thread,
        chosen: impl Fn(&Mention) -> bool,
        mut change: impl FnMut(&mut Mention),
    ) {
        for mention in
            self.mentions.iter_mut().filter(|mention| mention.thread == thread && chosen(mention))
        {
            change(mention);
            self.step.changes.push(Change::Mention(mention.clone()));
        }
    }

    fn dispatch(&mut self, now: Seconds) {
        let waits = |mention: &Mention| mention.stage == Stage::Waiting;
        if self.paused_until == 0 {
            // A held agent tries one turn, to learn whether the cause has cleared.
            let width = if self.hold.is_some() { self.width.min(1) } else { self.width };
            while self.turns.len() < width
                && let Some(first) = (self.mentions.iter())
                    .filter(|mention| waits(mention) && !self.turns.contains_key(&mention.thread))
                    .min_by_key(|mention| mention.crashes)
            {
                let thread = first.thread;
                let batch = self
                    .mentions
                    .iter()
                    .filter(|mention| mention.thread == thread && waits(mention));
                let batch: Vec<_> = batch.take(BATCH_LIMIT).map(|mention| mention.id).collect();
                self.restage(
                    thread,
                    |mention| batch.contains(&mention.id),
                    |mention| mention.stage = Stage::Running,
                );
                self.turns.insert(thread, self.setbacks);
                self.step.effects.push(Effect::Turn(thread, batch));
            }
        } else if let Some(Hold { error, .. }) = self.hold.clone() {
            while let Some(thread) =
                self.mentions.iter().find(|m| waits(m) && !m.told_of_hold).map(|m| m.thread)
            {
                if !self
                    .mentions
                    .iter()
                    .any(|mention| mention.thread == thread && mention.told_of_hold)
                {
                    let text = format!(
                        "On hold: {}. Your message waits, and runs when that clears.{}",
                        error.message,
                        error.next()
                    );
                    self.post(Draft::new(thread, Purpose::Hold, text), now);
                }
                self.restage(thread, waits, |mention| mention.told_of_hold = true);
            }
        }
        let mut threads = BTreeSet::new();
        for post in self.posts.values().filter(|post| threads.insert(post.draft.thread)) {
            if self.sending.insert(post.number) {
                self.step.effects.push(Effect::Send(post.number, post.event.clone()));
            }
        }
    }
}
