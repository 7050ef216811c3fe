//! Work that an agent does at set times: the owner's schedules, and the agent's own alarms.
//!
//! The slot has the [`Schedules`], which only the owner's commands change. The inbox has the
//! [`Agenda`], which says how far each has come.

mod agenda;
mod report;
mod timing;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::agenda::{Agenda, Alarm, FAILURE_LIMIT, LastRun, Progress, UnheardPost};
pub use self::report::{ScheduleReport, ScheduleState};
pub use self::timing::{Cron, Zone};
use super::text::{line, plain};
use super::{Error, Name, Result, Seconds};

/// The schedules of one agent.
pub const SCHEDULE_LIMIT: usize = 32;

/// What an agent is asked, where and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub channel: Uuid,
    /// What the channel was called when this was set. It is only ever shown.
    pub channel_name: String,
    pub cron: Cron,
    pub zone: Zone,
    pub text: String,
}

/// A schedule, with the owner's latest commands about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScheduleEntry {
    pub schedule: Schedule,
    /// When it was last set or resumed. No earlier time runs, and no earlier failure counts.
    pub since: Seconds,
    pub is_paused: bool,
    /// When the owner last asked for a run out of turn. Each request has a later time.
    pub requested: Option<Seconds>,
}

/// An agent's schedules, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedules(BTreeMap<Name, ScheduleEntry>);

/// What the owner can do with a schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum ScheduleChange {
    /// Adds it, or replaces it. One that the owner has paused stays so.
    Set(Box<Schedule>),
    /// Once more, as soon as no run of it is under way.
    Run,
    Pause,
    Resume,
    Remove,
}

impl Schedule {
    /// Bytes in its text.
    pub const TEXT_LIMIT: usize = 8192;

    /// A typed text as it is stored.
    pub fn clean_text(typed: &str) -> Result<String> {
        let text = plain(typed.trim_start_matches('\u{feff}').trim());
        if !(1..=Self::TEXT_LIMIT).contains(&text.len()) {
            return Err(Error::invalid(
                format!("a schedule's text is from 1 to {} bytes", Self::TEXT_LIMIT),
                "say what is to be done, and keep long instructions in the agent's workspace",
            ));
        }
        Ok(text)
    }

    /// The channel as Buzz writes it, in one harmless line.
    pub fn channel(&self) -> String {
        format!("#{}", line(&self.channel_name, 80))
    }
}

impl Schedules {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &Name) -> Option<&ScheduleEntry> {
        self.0.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &ScheduleEntry)> {
        self.0.iter()
    }

    /// After an error it is to be thrown away.
    pub fn apply(&mut self, name: &Name, change: &ScheduleChange, now: Seconds) -> Result<()> {
        // Failures are counted for one value of `since`, so it must change.
        let anew = |since: Seconds| now + Seconds::from(since == now);
        match (change, self.0.get_mut(name)) {
            (ScheduleChange::Set(schedule), None) => {
                let schedule = (**schedule).clone();
                let entry =
                    ScheduleEntry { schedule, since: now, is_paused: false, requested: None };
                self.0.insert(name.clone(), entry);
            }
            (_, None) => return Err(unknown(name)),
            (ScheduleChange::Set(schedule), Some(entry)) => {
                (entry.schedule, entry.since) = ((**schedule).clone(), anew(entry.since));
            }
            (ScheduleChange::Run, Some(entry)) => {
                entry.requested = Some(entry.requested.map_or(now, |last| now.max(last + 1)));
            }
            (ScheduleChange::Pause, Some(entry)) => entry.is_paused = true,
            (ScheduleChange::Resume, Some(entry)) => {
                (entry.is_paused, entry.since) = (false, anew(entry.since));
            }
            (ScheduleChange::Remove, Some(_)) => drop(self.0.remove(name)),
        }
        self.check()
    }

    pub fn check(&self) -> Result<()> {
        if self.0.len() > SCHEDULE_LIMIT {
            return Err(Error::invalid(
                format!("an agent has at most {SCHEDULE_LIMIT} schedules"),
                "run `beehive schedule list`, and remove one",
            ));
        }
        self.0.values().try_for_each(|entry| Schedule::clean_text(&entry.schedule.text).map(drop))
    }
}

/// The error for a name that no schedule has.
pub fn unknown(name: &Name) -> Error {
    Error::not_found(format!("there is no schedule `{name}`"), "run `beehive schedule list`")
}
