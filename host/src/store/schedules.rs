//! Agents' agendas, and their schedules as the owner is shown them.

use std::collections::BTreeMap;

use rusqlite::Connection;

use super::{Store, encode, run};
use crate::model::schedule::{Agenda, ScheduleReport};
use crate::model::slot::Slot;
use crate::model::{Key, Name, Result};

impl Store {
    pub fn agenda(&self, agent: Key) -> Result<Agenda> {
        Ok(self.fact(&agenda_key(agent))?.unwrap_or_default())
    }

    /// For an agent that has no run.
    pub fn set_agenda(&self, agent: Key, agenda: &Agenda) -> Result<()> {
        self.write(|db| put_agenda(db, agent, agenda).map(drop))
    }

    /// With its name, for each agent that is assigned to this host and has any.
    pub fn schedules(&self) -> Result<BTreeMap<Key, (Name, Vec<ScheduleReport>)>> {
        let has_any = |slot: &Slot| slot.is_holder() && !slot.schedules.is_empty();
        let reports = |slot: Slot| {
            let agenda = self.agenda(slot.agent)?;
            let reports = slot.schedules.reports(&agenda, slot.has_inbox());
            Ok((slot.agent, (slot.name, reports)))
        };
        self.slots()?.into_iter().filter(has_any).map(reports).collect()
    }
}

pub(super) fn put_agenda(db: &Connection, agent: Key, agenda: &Agenda) -> Result<usize> {
    match *agenda == Agenda::default() {
        true => run(db, "DELETE FROM facts WHERE key = ?", [agenda_key(agent)]),
        false => run(db, "REPLACE INTO facts VALUES (?, ?)", (agenda_key(agent), encode(agenda)?)),
    }
}

fn agenda_key(agent: Key) -> String {
    format!("agent/{agent}/agenda")
}
