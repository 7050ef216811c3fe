//! What an agent's inbox keeps of its timed work. It goes with the agent in a Move.

use std::collections::BTreeMap;

use nostr::EventId;
use serde::{Deserialize, Serialize};

use super::ScheduleEntry;
use crate::model::agent::outcome::Outcome;
use crate::model::buzz::message::Thread;
use crate::model::buzz::occasion::Occasion;
use crate::model::buzz::post::Chain;
use crate::model::{Name, Seconds};

/// Failed runs in a row that pause a schedule.
pub const FAILURE_LIMIT: u32 = 3;

/// How far each schedule has come, and the alarms that are set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Agenda {
    pub progress: BTreeMap<Name, Progress>,
    pub alarms: Vec<Alarm>,
    pub unheard: Vec<UnheardPost>,
}

/// How far one schedule has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The latest of its times whose run the relay has.
    pub ran: Seconds,
    /// What `ran` was before the clock went back by more than a day.
    pub ran_ahead: Option<Seconds>,
    /// The latest of its times that got no run. Only this host's clock says that it has come.
    pub skipped: Option<Seconds>,
    /// The latest [`ScheduleEntry::requested`] that has been dealt with.
    pub requested: Option<Seconds>,
    /// Failed runs in a row, and the [`ScheduleEntry::since`] that they count for.
    pub failures: u32,
    pub failures_since: Seconds,
    pub last: Option<LastRun>,
}

/// A schedule's latest run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastRun {
    pub at: Seconds,
    /// The root of its thread. None if it could not be posted.
    pub thread: Option<EventId>,
    /// None while it is under way.
    pub outcome: Option<Outcome>,
}

/// An agent's wish to be woken in one of its conversations, which has at most one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub thread: Thread,
    pub conversation: Thread,
    pub set: Seconds,
    pub due: Seconds,
    /// That of the turn that set it, so it has that turn's rights, and counts as an agent's message.
    pub chain: Chain,
    pub note: String,
}

/// The wake-up of a run or an alarm, from its signing until the agent has heard it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnheardPost {
    pub thread: Thread,
    pub occasion: Occasion,
    pub stamp: Seconds,
}

impl Agenda {
    /// Small agendas, which [`collect`](Iterator::collect) makes one again.
    pub fn into_parts(self) -> Vec<Self> {
        let progress =
            self.progress.into_iter().map(|it| Self { progress: [it].into(), ..Self::default() });
        let alarms = self.alarms.into_iter().map(|it| Self { alarms: vec![it], ..Self::default() });
        let unheard =
            self.unheard.into_iter().map(|it| Self { unheard: vec![it], ..Self::default() });
        progress.chain(alarms).chain(unheard).collect()
    }

    pub fn progress_of(&self, name: &Name) -> Progress {
        self.progress.get(name).cloned().unwrap_or_default()
    }
}

impl FromIterator<Agenda> for Agenda {
    fn from_iter<I: IntoIterator<Item = Agenda>>(parts: I) -> Self {
        let mut whole = Self::default();
        for Agenda { progress, alarms, unheard } in parts {
            whole.progress.extend(progress);
            whole.alarms.extend(alarms);
            whole.unheard.extend(unheard);
        }
        whole
    }
}

impl Progress {
    pub fn failures_of(&self, entry: &ScheduleEntry) -> u32 {
        if self.failures_since == entry.since { self.failures } else { 0 }
    }

    /// Whether failures have paused it.
    pub fn has_failed(&self, entry: &ScheduleEntry) -> bool {
        self.failures_of(entry) >= FAILURE_LIMIT
    }

    /// The first of its times that is yet to be dealt with, which may be past. None while it is paused.
    pub fn next(&self, entry: &ScheduleEntry) -> Option<Seconds> {
        if entry.is_paused || self.has_failed(entry) {
            return None;
        }
        let done = self.ran.max(entry.since).max(self.skipped.unwrap_or(0));
        entry.schedule.cron.after(done, &entry.schedule.zone)
    }
}

impl Alarm {
    pub fn mark(&self) -> EventId {
        Occasion::Alarm(self.due).mark(self.thread)
    }
}

impl UnheardPost {
    pub fn mark(&self) -> EventId {
        self.occasion.mark(self.thread)
    }
}
