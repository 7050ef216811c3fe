//! What each of the owner's commands does to a slot.

use uuid::Uuid;

use super::{Slot, SlotEffect, TaskStep};
use crate::model::agent::channel_workspace::CHANNEL_WORKSPACE_LIMIT;
use crate::model::authority::assignment::{Assignment, Cursor};
use crate::model::authority::command::{Action, Command, Placement};
use crate::model::{Error, Result, Seconds};

impl Slot {
    /// After an error, the slot and `out` are to be thrown away.
    pub(super) fn obey(
        &mut self,
        command: &Command,
        now: Seconds,
        out: &mut Vec<SlotEffect>,
    ) -> Result<()> {
        let operation = command.id;
        let name = self.name.clone();
        let show = format!("run `beehive agent show {name}`, then try again");
        if let (Action::Leave(deed), Some(grant)) = (&command.action, &self.assignment)
            && grant.deed.id == deed.id
        {
            out.push(self.receipt(operation, Ok(Some(grant.clone())), deed.host));
            return Ok(());
        }
        command.check_time(now)?;
        if command.revision != self.revision {
            let message = format!(
                "{name} changed meanwhile (revision {}, not {})",
                self.revision, command.revision
            );
            return Err(Error::conflict(message, show));
        }
        let overrules = match &command.action {
            Action::Place(placement) => placement.leave.is_none() && self.successor().is_none(),
            action => matches!(action, Action::Stop | Action::Remove(_)),
        };
        if self.task.is_some() && !overrules {
            return Err(Error::conflict(format!("{name} is busy with an earlier command"), show));
        }
        let needs_authority = matches!(
            command.action,
            Action::Start
                | Action::Restart
                | Action::Leave(_)
                | Action::Describe(_)
                | Action::Rename(_)
                | Action::RotateKey(_)
                | Action::SetWorkspace { .. }
                | Action::Schedule { .. }
        );
        if needs_authority && !self.is_holder() {
            return Err(self.superseded());
        }
        self.revision += 1;
        match &command.action {
            Action::Place(placement) => self.place(operation, placement, out)?,
            Action::Leave(deed) => {
                if deed.from != Some(self.host) || !self.is_outranked_by(deed) {
                    return Err(Error::conflict(
                        format!("{name} was assigned anew meanwhile"),
                        show,
                    ));
                }
                let was_running = self.run.take().is_some();
                out.push(SlotEffect::Converge);
                self.begin(operation, TaskStep::Leaving { deed: deed.clone(), was_running }, out);
            }
            Action::Save { selection, .. } => {
                self.configurations.next = (**selection).clone();
                out.push(self.receipt(operation, Ok(None), None));
            }
            Action::Configure(change) => {
                self.configurations.apply(change, &name)?;
                out.push(self.receipt(operation, Ok(None), None));
            }
            Action::Describe(card) => {
                card.check()?;
                self.card = card.clone();
                self.begin(operation, TaskStep::Describing, out);
            }
            Action::Rename(deed) => self.rename(operation, deed, out)?,
            Action::RotateKey(rotation) => self.rotate_key(operation, rotation, out)?,
            Action::SetWorkspace { channel, workspace } => {
                match workspace {
                    Some(workspace) => self.channel_workspaces.insert(*channel, workspace.clone()),
                    None => self.channel_workspaces.remove(channel),
                };
                out.push(self.receipt(operation, Ok(None), None));
            }
            Action::Schedule { name, change } => {
                self.change_schedule(name, change, now)?;
                out.extend([SlotEffect::Reschedule, self.receipt(operation, Ok(None), None)]);
            }
            Action::Start if self.run.is_some() => {
                out.push(self.receipt(operation, Ok(None), None))
            }
            Action::Start | Action::Restart => self.begin(operation, TaskStep::Proving, out),
            // A standby refuses, since a success would suggest that the agent has stopped on its host.
            Action::Stop if self.task.is_none() && !self.is_holder() => {
                return Err(self.superseded());
            }
            Action::Stop => self.stop(operation, out)?,
            Action::RemoveConversation { .. } => {
                return Err(Error::system("a slot was given a command about a conversation"));
            }
            Action::Remove(deed) => {
                let newer = deed.as_ref().filter(|deed| self.is_outranked_by(deed));
                let is_moving = self.task.as_ref().is_some_and(|task| task.step.is_move());
                if is_moving || newer.map_or(self.is_holder(), |deed| deed.host == Some(self.host))
                {
                    return Err(Error::conflict(
                        format!("{name} is moving, or was assigned anew"),
                        show,
                    ));
                }
                if let Some(deed) = newer {
                    self.assignment = Some(Assignment { deed: deed.clone(), release: None });
                }
                self.finish(Err(self.cancelled()), out);
                self.run = None;
                out.push(SlotEffect::Converge);
                self.begin(operation, TaskStep::Removing, out);
            }
        }
        if self.channel_workspaces.len() > CHANNEL_WORKSPACE_LIMIT {
            return Err(Error::invalid(
                format!("an agent has a workspace in at most {CHANNEL_WORKSPACE_LIMIT} channels"),
                format!("run `beehive channel add CHANNEL {name} --default-workspace` for another"),
            ));
        }
        Ok(())
    }

    fn place(
        &mut self,
        operation: Uuid,
        placement: &Placement,
        out: &mut Vec<SlotEffect>,
    ) -> Result<()> {
        let Placement { deed, leave, .. } = placement;
        // The target may still think that it holds the agent, having missed a reassignment.
        if deed.host != Some(self.host) || deed.from == deed.host || !self.is_outranked_by(deed) {
            let message = format!("{} was assigned anew meanwhile", self.name);
            return Err(Error::conflict(message, "run `beehive agent list`, then try again"));
        }
        placement.card.check()?;
        placement.schedules.check()?;
        self.finish(Err(self.cancelled()), out);
        self.configurations.next = placement.selection.clone();
        self.channel_workspaces = placement.channel_workspaces.clone();
        self.schedules = placement.schedules.clone();
        (self.name, self.card) = (deed.name.clone(), placement.card.clone());
        (self.run, self.ended, self.announced) = (None, None, false);
        out.push(SlotEffect::Converge);
        match leave {
            Some(leave) => self.begin(operation, TaskStep::Preparing { leave: leave.clone() }, out),
            None => {
                self.assignment = Some(Assignment { deed: deed.clone(), release: None });
                // A reassigned agent still has to answer what came while its old host was lost.
                out.push(SlotEffect::Inherit(
                    (deed.epoch > 1).then(|| Cursor::starting(deed.born)),
                ));
                self.begin(operation, TaskStep::Announcing { run: None }, out);
            }
        }
        Ok(())
    }

    fn stop(&mut self, operation: Uuid, out: &mut Vec<SlotEffect>) -> Result<()> {
        match self.task.as_mut().map(|task| &mut task.step) {
            // The Move goes on, since the source may have let go, but it starts nothing.
            Some(TaskStep::Awaiting { run, .. } | TaskStep::Announcing { run }) => {
                *run = None;
                out.extend([SlotEffect::Work, self.receipt(operation, Ok(None), None)]);
                return Ok(());
            }
            // So does a rotation, which then waits for no turn.
            Some(TaskStep::Draining { .. }) => {
                self.run = None;
                let receipt = self.receipt(operation, Ok(None), None);
                out.extend([SlotEffect::Converge, SlotEffect::Work, receipt]);
                return Ok(());
            }
            Some(TaskStep::Copying { run, .. } | TaskStep::Retiring { run, .. }) => {
                *run = None;
                out.push(self.receipt(operation, Ok(None), None));
                return Ok(());
            }
            Some(TaskStep::Leaving { .. } | TaskStep::Removing) => {
                let message = format!("{} has stopped here and is leaving this host", self.name);
                return Err(Error::conflict(
                    message,
                    "run `beehive agent list`, then stop it where it is",
                ));
            }
            Some(TaskStep::Settling) => self.finish(Ok(None), out),
            _ => self.finish(Err(self.cancelled()), out),
        }
        self.settle(operation, None, out);
        Ok(())
    }
}
