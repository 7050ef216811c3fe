//! This host's agents as they are stored, which needs no service.

use super::ThisComputer;
use crate::model::agent::status::{Listing, State, Summary};
use crate::model::slot::Slot;
use crate::model::{Error, Result};

impl ThisComputer {
    /// Every agent as it is while the service is stopped, each with `reason` as the cause.
    pub fn stopped_agents(&self, reason: &Error) -> Result<Listing> {
        let summary = |slot: Slot| Summary {
            runtime: Some(slot.selection().runtime.clone()),
            key: slot.agent,
            name: slot.name,
            state: State::Stopped,
            reason: Some(reason.clone()),
            workers: 0,
            waiting: 0,
            approvals: 0,
            fitness: Default::default(),
        };
        let agents = self.store.slots()?.into_iter().map(summary).collect();
        Ok(Listing { version: 0, partial: false, agents })
    }

    /// The slot on this computer that has this name or key.
    pub(in crate::client) fn local_slot(&self, wanted: &str) -> Result<Option<Slot>> {
        match wanted.parse() {
            Ok(key) => self.store.slot(key),
            Err(_) => self.store.slot_named(&wanted.parse()?),
        }
    }
}
