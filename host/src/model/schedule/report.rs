//! A schedule, as the owner is shown it.

use serde::{Deserialize, Serialize};

use super::agenda::{Agenda, LastRun};
use super::{Schedule, ScheduleEntry, Schedules};
use crate::model::{Name, Seconds};

/// One schedule, and how it is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleReport {
    pub name: Name,
    pub schedule: Schedule,
    pub state: ScheduleState,
    /// None while it is paused. In the past while a run is owed.
    pub next: Option<Seconds>,
    pub last: Option<LastRun>,
}

/// Whether a schedule runs at its times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ScheduleState {
    Active,
    /// The owner has paused it.
    Paused,
    /// Its failures have paused it.
    Failed,
    /// Its agent is stopped, or runs under `buzz-acp`.
    Stopped,
}

impl Schedules {
    /// `has_inbox`: the agent runs, under the built-in driver.
    pub fn reports(&self, agenda: &Agenda, has_inbox: bool) -> Vec<ScheduleReport> {
        let report = |(name, entry): (&Name, &ScheduleEntry)| {
            let progress = agenda.progress_of(name);
            ScheduleReport {
                name: name.clone(),
                schedule: entry.schedule.clone(),
                state: match has_inbox {
                    _ if entry.is_paused => ScheduleState::Paused,
                    _ if progress.has_failed(entry) => ScheduleState::Failed,
                    true => ScheduleState::Active,
                    false => ScheduleState::Stopped,
                },
                next: progress.next(entry),
                last: progress.last,
            }
        };
        self.iter().map(report).collect()
    }
}
