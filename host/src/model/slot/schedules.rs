//! The owner's commands about an agent's schedules.

use super::Slot;
use crate::model::agent::selection::Driver;
use crate::model::schedule::ScheduleChange;
use crate::model::{Error, Name, Result, Seconds};

impl Slot {
    /// Whether it has a run under the built-in driver, without which no schedule runs.
    pub fn has_inbox(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.selection.driver != Driver::BuzzAcp)
    }

    pub(super) fn change_schedule(
        &mut self,
        name: &Name,
        change: &ScheduleChange,
        now: Seconds,
    ) -> Result<()> {
        self.schedules.apply(name, change, now)?;
        let agent = &self.name;
        match change {
            ScheduleChange::Set(_) | ScheduleChange::Run
                if self.current_selection().driver == Driver::BuzzAcp =>
            {
                Err(Error::refused(
                    format!("{agent} has the driver `buzz-acp`, under which no schedule runs"),
                    format!("run `beehive agent save {agent} --driver built-in`, and restart it"),
                ))
            }
            ScheduleChange::Run if self.run.is_none() => Err(Error::refused(
                format!("{agent} is stopped"),
                format!("run `beehive agent start {agent}` first"),
            )),
            _ => Ok(()),
        }
    }
}
