//! The wake-ups that a time leads to: a schedule's runs, and the agent's alarms.
//!
//! Each is posted as the agent, and then heard and settled like any other mention. Three rules
//! make that happen once:
//!
//! - It is posted only once its channel has been read back to its time, so an earlier host's post
//!   of it is found first.
//! - It counts only once the relay has it. The relay refuses a stamp that is far from its own
//!   clock, and such a post is not signed again: what is due is decided anew.
//! - From its signing until it is heard, it is stored, and every catch-up reaches back to it.

use std::collections::BTreeMap;

use nostr::EventId;
use uuid::Uuid;

use super::event::ChannelEvent;
use super::records::InboxChange;
use super::steps::Delivery;
use super::{Inbox, Signer};
use crate::model::authority::assignment::Cursor;
use crate::model::buzz::message::Thread;
use crate::model::buzz::occasion::Occasion;
use crate::model::buzz::post::{Chain, Draft, Purpose, news_in};
use crate::model::schedule::{Agenda, Schedules, UnheardPost};
use crate::model::{Name, Seconds};

pub(super) struct Timetable {
    pub(super) schedules: Schedules,
    pub(super) agenda: Agenda,
    /// The agenda as the disk has it.
    stored: Agenda,
    /// The next time of each schedule that is not paused, as of `stored`.
    next: BTreeMap<Name, Seconds>,
    /// For the mark of each unheard post that is no longer being sent, the catch-up that must
    /// find it if the relay has it.
    sought_by: BTreeMap<EventId, u64>,
}

impl Timetable {
    pub(super) fn recover(agenda: Agenda) -> Self {
        Self {
            schedules: Schedules::default(),
            stored: agenda.clone(),
            agenda,
            next: BTreeMap::new(),
            sought_by: BTreeMap::new(),
        }
    }

    pub(super) fn set_schedules(&mut self, schedules: Schedules) {
        self.agenda.progress.retain(|name, _| schedules.get(name).is_some());
        self.schedules = schedules;
        self.plan();
    }

    fn plan(&mut self) {
        let next = self.schedules.iter().filter_map(|(name, entry)| {
            Some((name.clone(), self.agenda.progress_of(name).next(entry)?))
        });
        self.next = next.collect();
    }

    /// What is due already waits for some other input.
    pub(super) fn wake_at(&self, now: Seconds) -> Option<Seconds> {
        let alarms = self.agenda.alarms.iter().map(|alarm| alarm.due);
        self.next.values().copied().chain(alarms).filter(|time| *time > now).min()
    }

    /// The time that a schedule is to run for now. Of several that have passed, it is the latest.
    pub(super) fn due_time(&self, name: &Name, now: Seconds) -> Option<Seconds> {
        let first = self.next.get(name).copied().filter(|first| *first <= now);
        let schedule = &self.schedules.get(name)?.schedule;
        first.and_then(|_| first.max(schedule.cron.up_to(now, &schedule.zone)))
    }

    /// The owner's request for a run, if that is yet to be made.
    pub(super) fn due_request(&self, name: &Name) -> Option<Seconds> {
        let done = self.agenda.progress.get(name).and_then(|progress| progress.requested);
        self.schedules.get(name)?.requested.filter(|time| Some(*time) > done)
    }

    /// The oldest stamp that another host's post of something that is due in the channel can bear.
    pub(super) fn oldest_due(&self, channel: Uuid, now: Seconds) -> Seconds {
        let here = self.schedules.iter().filter(|(_, entry)| entry.schedule.channel == channel);
        let runs = here.flat_map(|(name, _)| [self.due_time(name, now), self.due_request(name)]);
        let alarms = self.agenda.alarms.iter().filter(|alarm| alarm.thread.channel == channel);
        let times = runs.flatten().chain(alarms.map(|alarm| alarm.due));
        times.min().map_or(Seconds::MAX, |time| time.saturating_sub(Cursor::DRIFT))
    }

    /// The stamp of the channel's oldest unheard post.
    pub(super) fn oldest_unheard(&self, channel: Uuid) -> Option<Seconds> {
        let here = self.agenda.unheard.iter().filter(|post| post.thread.channel == channel);
        here.map(|post| post.stamp).min()
    }

    /// A catch-up has ended. What it sought and did not find was deleted, or never sent.
    pub(super) fn end_search(&mut self, catch_up: u64) {
        let sought: Vec<_> = self.sought_by.extract_if(.., |_, by| *by == catch_up).collect();
        sought.into_iter().for_each(|(mark, _)| self.forget_unheard(mark));
    }

    fn forget_unheard(&mut self, mark: EventId) {
        self.agenda.unheard.retain(|post| post.mark() != mark);
        self.sought_by.remove(&mark);
    }
}

impl<S: Signer> Inbox<S> {
    /// Posts what is due, and stores what the step has made of the agenda.
    pub(super) fn keep_time(&mut self) {
        // What comes due while the service drains is posted when it is back.
        if self.has_run && self.drain.is_none() {
            self.follow_clock();
            self.store_agenda();
            self.timetable.agenda.unheard.retain(|post| {
                !self.channels.has_left(post.thread.channel)
                    || self.outbox.telling_of(post.mark()).is_some()
            });
            self.start_runs();
            self.ring_alarms();
        }
        self.store_agenda();
    }

    fn store_agenda(&mut self) {
        if self.timetable.agenda != self.timetable.stored {
            self.timetable.stored = self.timetable.agenda.clone();
            self.timetable.plan();
            self.change(InboxChange::Agenda(Box::new(self.timetable.stored.clone())));
        }
    }

    pub(super) fn post_timed(
        &mut self,
        thread: Thread,
        occasion: Occasion,
        chain: Chain,
        text: String,
    ) {
        let unheard = UnheardPost { thread, occasion: occasion.clone(), stamp: self.now };
        self.post(Draft {
            news: vec![unheard.mark()],
            chain: Some(chain),
            orphaned: occasion.schedule().is_some(),
            occasion: Some(occasion),
            ..Draft::new(thread, Purpose::WakeUp, text)
        });
        self.timetable.agenda.unheard.push(unheard);
    }

    /// The relay's verdict on a timed wake-up.
    pub(super) fn note_timed_delivery(
        &mut self,
        thread: Thread,
        occasion: &Occasion,
        delivery: Delivery,
    ) {
        let mark = occasion.mark(thread);
        let refusal = match delivery {
            Delivery::Accepted => {
                self.note_posted(occasion, mark);
                // The relay may not push it.
                return self.channels.recheck(thread.channel);
            }
            Delivery::Expired => return self.timetable.forget_unheard(mark),
            Delivery::Orphaned => "its thread has been deleted".into(),
            Delivery::Rejected(reason) | Delivery::FileRefused(reason) => {
                format!("the relay refused it: {reason}")
            }
        };
        self.timetable.forget_unheard(mark);
        match occasion {
            Occasion::Alarm(_) => self.drop_alarm(mark, &refusal),
            run => self.fail_to_post(run, &refusal),
        }
    }

    /// Takes note of the timed wake-ups among a channel's events, whichever host posted them.
    pub(super) fn note_timed_wake_ups(&mut self, events: &[ChannelEvent]) {
        // With no run they get no turn, so they must be sought again.
        if !self.has_run {
            return;
        }
        for event in events {
            let ChannelEvent::Message(message) = event else { continue };
            let Some(occasion) = Occasion::of(message, self.listener.me) else { continue };
            let Some(mark) = news_in(message).next() else { continue };
            self.note_posted(&occasion, mark);
            self.timetable.forget_unheard(mark);
            if let Some(number) = self.outbox.telling_of(mark) {
                self.unpost(number);
            }
        }
    }

    fn note_posted(&mut self, occasion: &Occasion, mark: EventId) {
        self.timetable.agenda.alarms.retain(|alarm| alarm.mark() != mark);
        self.note_run_posted(occasion);
    }

    /// A catch-up of the channel begins.
    pub(super) fn seek_unheard(&mut self, channel: Uuid, catch_up: u64) {
        let Timetable { agenda, sought_by, .. } = &mut self.timetable;
        let here = agenda.unheard.iter().filter(|post| post.thread.channel == channel);
        let sent = here.map(UnheardPost::mark).filter(|it| self.outbox.telling_of(*it).is_none());
        sought_by.extend(sent.map(|mark| (mark, catch_up)));
    }
}
