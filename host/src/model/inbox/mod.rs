//! One agent's inbox, as a state machine. It decides what every message, edit, deletion, order,
//! approval, question, turn and post leads to, so that each mention ends in exactly one outcome.
//!
//! A driver uses it like this:
//!
//! 1. [`Inbox::recover`] it from what is stored, and give it [`InboxInput::Schedules`].
//! 2. For each input, call [`Inbox::step`]. Events of a channel come with what
//!    [`HeardEvents::recall`] has just read about them.
//! 3. Store the step's changes in one transaction. If that fails, throw the inbox away, and begin
//!    again at 1.
//! 4. Carry out the step's effects. Each ends in a further input.
//! 5. Give it [`InboxInput::Tick`] at [`Inbox::wake_at`].
//!
//! So a mention is on disk before its turn, and a signed reply before it is sent. What was
//! recovered waits until its channel has been read, because the relay may know of answers that
//! the disk does not.

mod alarms;
mod approvals;
mod channels;
mod controls;
mod duplicates;
mod endings;
mod event;
mod judging;
mod meaning;
mod mentions;
mod network;
mod newcomers;
mod news;
mod old_keys;
mod orders;
mod outbox;
mod questions;
mod records;
mod refusals;
mod requests;
mod revisions;
mod schedules;
#[cfg(test)]
mod simulation;
mod steering;
mod steps;
#[cfg(test)]
mod tests;
mod timetable;
mod tool_posts;
mod turns;
mod upkeep;
mod venues;

use std::collections::BTreeMap;

use nostr::EventId;

use self::channels::Channels;
pub use self::event::{ChannelEvent, HeardEvents, OwnPost, Recalled, Records};
pub use self::meaning::{Circumstances, Listener, OtherAgent};
use self::mentions::Mentions;
use self::network::ToldRefusals;
use self::outbox::Outbox;
pub use self::records::{
    Ask, BATCH_LIMIT, ChannelCursor, InboxChange, Mention, Outcome, Post, Stage, StoredInbox,
    ThreadChange, ThreadSession, ThreadState, Withdrawal,
};
use self::refusals::ToldPeople;
pub use self::steps::{
    CatchUp, Delivery, InboxEffect, InboxInput, InboxStep, JoinedChannels, Signer, TurnInput,
    TurnOrder, Venues,
};
use self::timetable::Timetable;
use self::turns::{Pauses, RunningTurn};
use self::upkeep::Drain;
use super::Seconds;
use super::agent::status::TurnReport;
use super::agent::turn::Hold;
use super::buzz::message::Thread;
use super::catalog::limits::Limits;

/// The state machine. See the module's page for the order of calls.
pub struct Inbox<S: Signer> {
    signer: S,
    listener: Listener,
    /// Without a run it judges no message and starts no turn. It only sends what it has.
    has_run: bool,
    limits: Limits,
    /// The time of the present step.
    now: Seconds,
    channels: Channels,
    /// None until the agent's channels have been listed.
    venues: Option<Venues>,
    mentions: Mentions,
    /// By the thread that each posts in. A conversation has one at a time.
    turns: BTreeMap<Thread, RunningTurn>,
    pauses: Pauses,
    drain: Option<Drain>,
    outbox: Outbox<S::Event>,
    timetable: Timetable,
    refusals: ToldRefusals,
    told_people: ToldPeople,
    /// Another program has been seen to post with the agent's key.
    has_twin: bool,
    /// What the present step has led to so far.
    step: InboxStep<S::Event>,
}

impl<S: Signer> Inbox<S> {
    /// It does nothing until it is told the agent's channels.
    pub fn recover(
        signer: S,
        listener: Listener,
        has_run: bool,
        limits: Limits,
        stored: StoredInbox<S::Event>,
    ) -> Self {
        Self {
            signer,
            listener,
            has_run,
            limits,
            now: 0,
            channels: Channels::recover(stored.cursor, stored.channels),
            venues: None,
            mentions: stored.mentions.into_iter().collect(),
            turns: BTreeMap::new(),
            pauses: Pauses::default(),
            drain: None,
            outbox: Outbox::recover(stored.posts),
            timetable: Timetable::recover(stored.agenda),
            refusals: ToldRefusals::default(),
            told_people: ToldPeople::default(),
            has_twin: false,
            step: InboxStep::default(),
        }
    }

    pub fn step(&mut self, input: InboxInput, now: Seconds) -> InboxStep<S::Event> {
        self.set_time(now);
        match input {
            InboxInput::Joined(membership) => self.join(membership),
            InboxInput::Disconnected => self.disconnect(),
            InboxInput::Gap(channel) => self.note_gap(channel),
            InboxInput::MentionsFound(found) => self.channels.prefer(found, now),
            InboxInput::Live { channel, heard, recalled } => {
                self.hear_live(channel, heard, recalled)
            }
            InboxInput::CaughtUp { catch_up, heard, recalled, newest } => {
                self.hear_stored(catch_up, heard, recalled, newest)
            }
            InboxInput::CatchUpFailed(catch_up, error) => self.fail_catch_up(catch_up, error),
            InboxInput::Turn(thread, input) => self.follow_turn(thread, input),
            InboxInput::News { news, was_posted } => self.post_news(news, was_posted),
            InboxInput::Control { frame, was_heard } => self.hear_control(frame, was_heard),
            InboxInput::Schedules(schedules) => self.timetable.set_schedules(schedules),
            InboxInput::Named(post, keys) => self.add_names(post, keys),
            InboxInput::Sent(post, delivery) => self.note_delivery(post, delivery),
            InboxInput::CatalogChanged(limits) => {
                self.limits = limits;
                self.pauses.lift();
            }
            InboxInput::RunReplaced(listener) => self.replace_run(*listener),
            InboxInput::Draining(time_left) => self.set_drain(time_left),
            InboxInput::Stopped => self.stop(),
            InboxInput::Tick => {}
        }
        self.advance_drain();
        self.advance_requests();
        self.steer_turns();
        self.start_turns();
        self.keep_time();
        self.send_posts();
        self.start_catch_ups();
        std::mem::take(&mut self.step)
    }

    /// When [`InboxInput::Tick`] is next of use.
    pub fn wake_at(&self) -> Option<Seconds> {
        let of_turns =
            self.turns.values().flat_map(|it| [it.requests.deadline(), it.newcomers.wake_at()]);
        let of_turns = of_turns.chain(self.drain.as_ref().map(Drain::wake_at));
        let of_turns = of_turns.chain([self.timetable.wake_at(self.now)]);
        of_turns.flatten().chain(self.pauses.wake_at()).chain(self.channels.wake_at()).min()
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.pauses.hold.as_ref()
    }

    pub fn unsettled(&self) -> usize {
        self.mentions.len()
    }

    /// Without their activity, which the inbox is not told.
    pub fn turns(&self) -> impl Iterator<Item = TurnReport> {
        self.turns.iter().map(|(thread, turn)| TurnReport {
            thread: *thread,
            started: turn.started,
            activity: String::new(),
            approval: turn.requests.approval(),
            question: turn.requests.question().map(|question| question.text.clone()),
            mentions: turn.batch.clone(),
            wait: turn.wait,
            is_of_earlier_run: turn.is_of_earlier_run,
        })
    }

    /// Whether it is yet to hear whatever is written from now on.
    pub fn is_starting(&self) -> bool {
        self.channels.is_starting()
    }

    /// What the owner should know, though the agent can answer.
    pub fn warning(&self) -> Option<String> {
        let twin = self.has_twin.then(|| judging::TWIN_WARNING.to_owned());
        let launch = self.pauses.failed_launch.as_ref();
        let launch = launch.map(|error| format!("its harness did not start: {error}"));
        twin.or(launch)
            .or_else(|| self.muted_warning())
            .or_else(|| self.channels.warning(self.listener.name()))
    }

    /// With no run: whether all that can be sent has been.
    pub fn is_drained(&self) -> bool {
        self.channels.is_at_rest() && self.outbox.is_at_rest()
    }

    /// Waits are measured from when they began, so they move with a clock that is set back.
    fn set_time(&mut self, now: Seconds) {
        let back = self.now.saturating_sub(now);
        self.now = now;
        if back > 0 {
            self.pauses.set_back(back);
            self.drain.iter_mut().for_each(|drain| drain.set_back(back));
            self.channels.set_back(back);
            for turn in self.turns.values_mut() {
                turn.requests.set_back(back);
                turn.newcomers.set_back(back);
            }
        }
    }

    fn change(&mut self, change: InboxChange<S::Event>) {
        self.step.changes.push(change);
    }

    fn effect(&mut self, effect: InboxEffect<S::Event>) {
        self.step.effects.push(effect);
    }

    fn log(&mut self, text: impl Into<String>) {
        self.effect(InboxEffect::Log(text.into()));
    }

    /// Changes a mention, if it is still unsettled.
    fn update(&mut self, id: EventId, change: impl FnOnce(&mut Mention)) {
        if let Some(mention) = self.mentions.update(id, change) {
            self.step.changes.push(InboxChange::Mention(mention.clone()));
        }
    }

    /// Gives a mention its outcome, if it has none yet.
    fn settle(&mut self, id: EventId, outcome: Outcome) {
        let Some(mention) = self.mentions.remove(id) else { return };
        self.note_run_of(&mention, Some(&outcome));
        let shown = super::buzz::message::short(id);
        match &outcome {
            Outcome::Posted(purpose) => {
                self.log(format!("the relay accepted the signed reply to {shown} ({purpose})"))
            }
            Outcome::Undeliverable(why) => {
                self.log(format!("the relay refused the reply to {shown}: {why}"))
            }
            Outcome::Withdrawn => self.log(format!("the mention {shown} was deleted")),
            Outcome::Obeyed(_) | Outcome::Ignored(_) | Outcome::Noted => {}
        }
        self.change(InboxChange::Settled(id, outcome));
    }
}
