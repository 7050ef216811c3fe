//! Gives a slot another name, or another key.

use uuid::Uuid;

use super::{Slot, SlotEffect, TaskStep};
use crate::model::agent::selection::Run;
use crate::model::authority::assignment::{Assignment, AssignmentGrant, FormerKey};
use crate::model::authority::command::Rotation;
use crate::model::authority::signed::Signed;
use crate::model::{Error, Key, Result, Seconds};

impl Slot {
    /// The deed keeps its rank, so that no host takes it for a new assignment.
    pub(super) fn rename(
        &mut self,
        operation: Uuid,
        deed: &Signed<AssignmentGrant>,
        out: &mut Vec<SlotEffect>,
    ) -> Result<()> {
        let is_same = |held: &&mut Assignment| held.deed.renamed(deed.name.clone()) == **deed;
        let Some(held) = self.assignment.as_mut().filter(is_same) else {
            return Err(self.superseded());
        };
        held.deed = deed.clone();
        self.card.display_name.take_if(|shown| shown.eq_ignore_ascii_case(self.name.as_str()));
        self.name = deed.name.clone();
        self.announced = false;
        self.begin(operation, TaskStep::Renaming, out);
        Ok(())
    }

    /// A run knows its agent's name from its start, so the same snapshot begins again.
    pub(super) fn end_renaming(&mut self, operation: Uuid, out: &mut Vec<SlotEffect>) {
        self.announced = true;
        match self.run.clone() {
            Some(run) => self.settle(operation, Some(Run { id: operation, ..run }), out),
            None => self.finish(Ok(None), out),
        }
    }

    pub(super) fn rotate_key(
        &mut self,
        operation: Uuid,
        rotation: &Rotation,
        out: &mut Vec<SlotEffect>,
    ) -> Result<()> {
        let Rotation { end, successor, .. } = rotation;
        let ends_this = end.host.is_none() && self.is_outranked_by(end);
        let stays_here = successor.host == Some(self.host) && successor.name == self.name;
        if !ends_this || !stays_here || [self.agent, self.host].contains(&successor.agent) {
            let message = format!("{} was assigned anew meanwhile", self.name);
            return Err(Error::conflict(message, "run `beehive agent list`, then try again"));
        }
        self.begin(operation, TaskStep::Draining { rotation: Box::new(rotation.clone()) }, out);
        Ok(())
    }

    pub(super) fn end_draining(
        &mut self,
        operation: Uuid,
        rotation: Box<Rotation>,
        out: &mut Vec<SlotEffect>,
    ) {
        let step = TaskStep::Copying { rotation, run: self.run.take() };
        out.push(SlotEffect::Converge);
        self.begin(operation, step, out);
    }

    /// After a failure the agent goes on under its old key. After a success there is no way back.
    pub(super) fn end_copying(
        &mut self,
        operation: Uuid,
        copied: Result<Box<Rotation>>,
        run: Option<Run>,
        out: &mut Vec<SlotEffect>,
    ) {
        match copied {
            Ok(rotation) => {
                self.assignment = Some(Assignment { deed: rotation.end.clone(), release: None });
                self.begin(operation, TaskStep::Retiring { rotation, run }, out);
            }
            Err(error) => {
                self.run = run;
                out.push(SlotEffect::Converge);
                self.finish(Err(error.within("it keeps its old key")), out);
            }
        }
    }

    pub(super) fn end_retiring(
        &mut self,
        rotation: Rotation,
        run: Option<Run>,
        now: Seconds,
        out: &mut Vec<SlotEffect>,
    ) {
        self.finish(Ok(None), out);
        out.push(SlotEffect::Succeed(Box::new(Self {
            agent: rotation.successor.agent,
            former_key: Some(FormerKey { key: self.agent, until: now }),
            attestation: rotation.attestation,
            assignment: Some(Assignment { deed: rotation.successor, release: None }),
            announced: true,
            run,
            ..self.clone()
        })));
    }

    /// The key that the agent is about to have, once nothing can stop its rotation.
    pub fn successor(&self) -> Option<Key> {
        match &self.task.as_ref()?.step {
            TaskStep::Retiring { rotation, .. } => Some(rotation.successor.agent),
            _ => None,
        }
    }
}
