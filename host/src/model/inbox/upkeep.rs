//! What a restart of the agent, or the coming stop of its host, means for turns. One that its
//! harness has been given goes on to its end. Any other waits again, and loses nothing.

use std::collections::BTreeSet;

use super::meaning::Listener;
use super::records::Stage;
use super::turns::{CutShort, Pauses};
use super::{Inbox, Signer};
use crate::model::Seconds;
use crate::model::buzz::message::Thread;
use crate::model::buzz::post::{Draft, Purpose};
use crate::model::text::duration;

/// A drain that is over within this time needs no notice.
const NOTICE_DELAY: Seconds = 2;

/// The host is waiting for the turns to end, so that it can stop, or change the agent's key.
pub(super) struct Drain {
    /// When threads are first told. None once that has come.
    notices_begin: Option<Seconds>,
    /// When turns stop waiting for people, so that they have time left to answer. None once
    /// that has come.
    requests_end: Option<Seconds>,
    told: BTreeSet<Thread>,
}

impl Drain {
    pub(super) fn wake_at(&self) -> Option<Seconds> {
        self.notices_begin.into_iter().chain(self.requests_end).min()
    }

    pub(super) fn set_back(&mut self, seconds: Seconds) {
        for time in self.notices_begin.iter_mut().chain(&mut self.requests_end) {
            *time = time.saturating_sub(seconds);
        }
    }
}

impl<S: Signer> Inbox<S> {
    /// Whether a drain is to wait for a post that is on its way to the relay.
    pub fn has_last_posts(&self) -> bool {
        self.drain.is_some() && !self.outbox.is_at_rest()
    }

    /// Whether the same messages are meant for it as for `listener`.
    pub fn hears_like(&self, listener: &Listener) -> bool {
        self.listener.audience == listener.audience && self.listener.name == listener.name
    }

    pub(super) fn replace_run(&mut self, listener: Listener) {
        self.listener = Listener { display_name: self.listener.display_name.take(), ..listener };
        // Whatever held the last run may be what the owner has just changed.
        self.pauses = Pauses::default();
        self.turns.values_mut().for_each(|turn| turn.is_of_earlier_run = true);
        self.put_off_unprompted_turns();
    }

    pub(super) fn set_drain(&mut self, time_left: Option<Seconds>) {
        let told = self.drain.take().map(|drain| drain.told).unwrap_or_default();
        let Some(time_left) = time_left else { return };
        self.drain = Some(Drain {
            notices_begin: Some(self.now + NOTICE_DELAY),
            requests_end: Some(self.now + time_left / 2),
            told,
        });
        self.put_off_unprompted_turns();
    }

    fn put_off_unprompted_turns(&mut self) {
        let unprompted = self.turns.iter().filter(|(_, turn)| turn.given.is_none());
        for thread in unprompted.map(|(thread, _)| *thread).collect::<Vec<_>>() {
            self.interrupt(thread, CutShort::PutOff);
        }
    }

    pub(super) fn advance_drain(&mut self) {
        let now = self.now;
        let Some(drain) = &mut self.drain else { return };
        drain.notices_begin.take_if(|at| *at <= now);
        drain.requests_end.take_if(|at| *at <= now);
        let (tells, requests_end) = (drain.notices_begin.is_none(), drain.requests_end);
        if requests_end.is_none() {
            self.end_requests();
        }
        if tells {
            self.tell_of_drain(requests_end);
        }
    }

    fn end_requests(&mut self) {
        let mut ended = Vec::new();
        for (thread, turn) in &mut self.turns {
            ended.extend(turn.requests.take_all().map(|request| (*thread, request)));
        }
        ended.into_iter().for_each(|(thread, request)| self.time_out(thread, request));
    }

    /// One notice in each thread where a mention or a request waits.
    fn tell_of_drain(&mut self, requests_end: Option<Seconds>) {
        let mut notices = Vec::new();
        for (thread, turn) in &self.turns {
            if let Some(end) = requests_end.filter(|end| turn.requests.deadline() > Some(*end)) {
                let wait = duration(end - self.now);
                notices.push((*thread, format!("I can wait only {wait} more for the reply")));
            }
        }
        for mention in self.mentions.iter().filter(|it| it.stage == Stage::Waiting) {
            notices.push((mention.thread, "your message waits until I am back".into()));
        }
        for (thread, outcome) in notices {
            if self.drain.as_mut().is_some_and(|drain| drain.told.insert(thread)) {
                let text = format!("I am about to stop or restart, so {outcome}.");
                self.post(Draft::new(thread, Purpose::Info, text));
            }
        }
    }
}
