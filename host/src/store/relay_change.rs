//! What changes in the database when a state folder goes to another relay.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::schedules::put_agenda;
use super::slots::forget_conversations;
use super::{Store, encode, run};
use crate::model::authority::assignment::Cursor;
use crate::model::schedule::Agenda;
use crate::model::{Name, RelayUrl, Result, Seconds, Settings};

const FACT: &str = "relay-switch";

/// A change of relay, from when all has been copied until what changed since has been copied too.
#[derive(Serialize, Deserialize)]
pub struct RelaySwitch {
    pub from: RelayUrl,
    pub was_embedded: bool,
    pub to: RelayUrl,
    /// When the first copying ended.
    pub copied_at: Seconds,
    /// By agent, the mentions that still waited when the switch was made.
    pub unanswered: BTreeMap<Name, usize>,
}

impl Store {
    pub fn relay_switch(&self) -> Result<Option<RelaySwitch>> {
        self.fact(FACT)
    }

    pub fn set_relay_switch(&self, switch: Option<&RelaySwitch>) -> Result<()> {
        switch.map_or_else(|| self.forget_fact(FACT), |switch| self.set_fact(FACT, switch))
    }

    /// Makes a switch that is due, and returns the settings. No agent may be running. All that is
    /// unfinished in the old relay's threads is dropped, and each agent then reads its channels as
    /// one that was reassigned does.
    pub fn switch_relay_if_due(&self) -> Result<Settings> {
        let settings = self.settings()?;
        let Some(mut switch) = self.relay_switch()?.filter(|it| it.to != settings.relay) else {
            return Ok(settings);
        };
        let settings = Settings { relay: switch.to.clone(), embedded: false, ..settings };
        let mut kept = Vec::new();
        for (agent, name) in self.agent_names()? {
            let inbox = self.inbox(agent)?;
            let waiting = inbox.as_ref().map_or(0, |inbox| inbox.mentions.len());
            switch.unanswered.extend((waiting > 0).then_some((name, waiting)));
            // The new relay has no record of scheduled runs, and none must be repeated.
            let agenda = Agenda { progress: self.agenda(agent)?.progress, ..Agenda::default() };
            kept.push((agent, inbox.map(|inbox| Cursor::starting(inbox.cursor.since)), agenda));
        }
        self.write(|db| {
            for (agent, cursor, agenda) in kept {
                forget_conversations(db, agent, cursor)?;
                put_agenda(db, agent, &agenda)?;
            }
            run(db, "DELETE FROM progress", [])?;
            for fact in [("settings", encode(&settings)?), (FACT, encode(&switch)?)] {
                run(db, "REPLACE INTO facts VALUES (?, ?)", fact)?;
            }
            Ok(())
        })?;
        Ok(settings)
    }
}
