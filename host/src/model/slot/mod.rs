//! An agent's place on a host, as a state machine.
//!
//! The driver stores the slot and the step's receipts in one transaction, and
//! only then carries out the effects. After a crash it feeds [`SlotInput::Recovered`].

mod commands;
mod configurations;
mod identity;
mod model_switch;
mod schedules;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod types;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::configurations::Configurations;
pub use self::types::{SlotEffect, SlotInput, SlotTask, TaskStep};
use crate::model::agent::channel_workspace::ChannelWorkspaces;
use crate::model::agent::selection::{Run, Selection};
use crate::model::authority::assignment::{Assignment, AssignmentGrant, FormerKey};
use crate::model::authority::command::{Action, Card, Command, Done, Placement, Receipt};
use crate::model::schedule::Schedules;

use crate::model::{Attestation, Error, Key, Name, Result};

/// An agent's place on a host: its assignment, its selections, its run and the command in progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub host: Key,
    pub agent: Key,
    #[serde(default)]
    pub former_key: Option<FormerKey>,
    pub name: Name,
    pub attestation: Attestation,
    /// Counts accepted commands and other changes that the owner should see first.
    pub revision: u64,
    /// The newest that this host knows of. Unless it names this host, the slot is a standby.
    pub assignment: Option<Assignment>,
    /// The assignment is on the relay, where it silences any earlier holder.
    pub announced: bool,
    pub configurations: Configurations,
    #[serde(default)]
    pub channel_workspaces: ChannelWorkspaces,
    #[serde(default)]
    pub schedules: Schedules,
    pub card: Card,
    /// What the owner last asked for: this run, or none.
    pub run: Option<Run>,
    /// Why the last run ended, if the owner did not end it.
    pub ended: Option<Error>,
    pub task: Option<SlotTask>,
}

impl Slot {
    /// An empty standby, for a placement to be applied to.
    pub fn vacant(host: Key, placement: &Placement) -> Self {
        Self {
            host,
            agent: placement.deed.agent,
            former_key: None,
            name: placement.deed.name.clone(),
            attestation: placement.attestation.clone(),
            revision: 0,
            assignment: None,
            announced: false,
            configurations: Configurations::new(placement.selection.clone()),
            channel_workspaces: ChannelWorkspaces::new(),
            schedules: Schedules::default(),
            card: Card::default(),
            run: None,
            ended: None,
            task: None,
        }
    }

    /// The selection of the next run.
    pub fn selection(&self) -> &Selection {
        &self.configurations.next
    }

    /// The selection of the run, or with none of the next one.
    pub fn current_selection(&self) -> &Selection {
        self.run.as_ref().map_or(self.selection(), |run| &run.selection)
    }

    /// Whether it has no run, and no command is in progress.
    pub fn is_at_rest(&self) -> bool {
        self.run.is_none() && self.task.is_none()
    }

    /// Whether the agent is assigned to this host.
    pub fn is_holder(&self) -> bool {
        self.assignment.as_ref().is_some_and(|assignment| assignment.deed.host == Some(self.host))
    }

    /// Applies one input. The caller stores the slot before it carries out the effects.
    pub fn step(&mut self, input: SlotInput) -> Vec<SlotEffect> {
        let mut effects = Vec::new();
        let out = &mut effects;
        let task = self.task.clone().map(|task| (task.operation, task.step));
        match (input, task) {
            (SlotInput::Command(command, now), _) => {
                let mut next = self.clone();
                match next.obey(&command, now, out) {
                    Ok(()) => *self = next,
                    Err(error) => *out = vec![refusal(&command, error)],
                }
            }
            (SlotInput::Proven(id, proven), Some((operation, step))) if id == operation => {
                match (*proven, step) {
                    (Ok(run), TaskStep::Proving) => self.settle(operation, Some(run), out),
                    (Ok(run), TaskStep::Preparing { leave }) => {
                        self.begin(operation, TaskStep::Awaiting { leave, run: Some(run) }, out)
                    }
                    (Err(error), TaskStep::Proving | TaskStep::Preparing { .. }) => {
                        self.finish(Err(error), out)
                    }
                    _ => {}
                }
            }
            (SlotInput::Finished(id, result), Some((operation, step))) if id == operation => {
                match (result, step) {
                    (Ok(()), TaskStep::Announcing { run }) => {
                        self.announced = true;
                        self.settle(operation, run, out);
                    }
                    (Ok(()), TaskStep::Renaming) => self.end_renaming(operation, out),
                    (_, TaskStep::Draining { rotation }) => {
                        self.end_draining(operation, rotation, out)
                    }
                    (copied, TaskStep::Copying { rotation, run }) => {
                        self.end_copying(operation, copied.map(|()| rotation), run, out)
                    }
                    (Ok(()), TaskStep::Removing) => {
                        self.finish(Ok(None), out);
                        out.push(SlotEffect::Erase);
                    }
                    (
                        result,
                        TaskStep::Announcing { .. }
                        | TaskStep::Describing
                        | TaskStep::Renaming
                        | TaskStep::Settling
                        | TaskStep::Removing,
                    ) => {
                        self.finish(result.map(|()| None), out);
                    }
                    _ => {}
                }
            }
            (
                SlotInput::Retired(id, now),
                Some((operation, TaskStep::Retiring { rotation, run })),
            ) if id == operation => self.end_retiring(*rotation, run, now, out),
            (SlotInput::Vacated(release), Some((_, TaskStep::Leaving { deed, .. })))
                if release.deed == deed.id =>
            {
                let grant = Assignment { deed, release: Some(release) };
                self.assignment = Some(grant.clone());
                out.push(SlotEffect::Inherit(None));
                self.finish(Ok(Some(grant)), out);
            }
            (
                SlotInput::LeaveRefused { leave: id, error },
                Some((_, TaskStep::Awaiting { leave, .. })),
            ) if id == leave.id => {
                self.finish(Err(error.within("the source did not let go")), out);
            }
            (SlotInput::Assigned(assignment), _) => self.learn(assignment, out),
            (SlotInput::Ended(id, error), task)
                if self.run.as_ref().is_some_and(|run| run.id == id) =>
            {
                if error.is_none() && matches!(task, Some((_, TaskStep::Proving))) {
                    self.finish(Err(self.cancelled()), out);
                }
                (self.run, self.ended) = (None, error);
                self.revision += 1;
                out.push(SlotEffect::Converge);
            }
            (SlotInput::Recovered, _) => out.extend([SlotEffect::Converge, SlotEffect::Work]),
            _ => {}
        }
        effects
    }

    /// Takes a newer assignment, which ends the run and may end the task.
    fn learn(&mut self, assignment: Assignment, out: &mut Vec<SlotEffect>) {
        if !self.is_outranked_by(&assignment.deed) {
            return;
        }
        let deed = assignment.deed.clone();
        let release = assignment.release.clone();
        self.assignment = Some(assignment);
        (self.run, self.announced) = (None, false);
        self.revision += 1;
        out.extend([
            SlotEffect::Converge,
            SlotEffect::Inherit(release.as_ref().and_then(|release| release.cursor)),
        ]);
        let Some(SlotTask { operation, step }) = self.task.clone() else { return };
        let expected = |leave: &Command| match &leave.action {
            Action::Leave(expected) => expected.rank(),
            _ => deed.rank(),
        };
        match step {
            TaskStep::Awaiting { leave, run } if expected(&leave) == deed.rank() => {
                let run = run.filter(|_| release.is_some_and(|release| release.was_running));
                self.begin(operation, TaskStep::Announcing { run }, out);
            }
            TaskStep::Awaiting { leave, .. } | TaskStep::Preparing { leave }
                if expected(&leave) > deed.rank() => {}
            TaskStep::Removing | TaskStep::Retiring { .. } => {}
            _ => self.finish(Err(self.superseded()), out),
        }
    }

    fn is_outranked_by(&self, deed: &AssignmentGrant) -> bool {
        let known = self.assignment.as_ref().map(|assignment| assignment.deed.rank());
        deed.agent == self.agent && Some(deed.rank()) > known
    }

    /// Makes `run` the wanted one, after announcing the assignment if need be.
    fn settle(&mut self, operation: Uuid, run: Option<Run>, out: &mut Vec<SlotEffect>) {
        if run.is_some() && !self.announced {
            return self.begin(operation, TaskStep::Announcing { run }, out);
        }
        (self.run, self.ended) = (run, None);
        out.push(SlotEffect::Converge);
        self.begin(operation, TaskStep::Settling, out);
    }

    fn begin(&mut self, operation: Uuid, step: TaskStep, out: &mut Vec<SlotEffect>) {
        self.task = Some(SlotTask { operation, step });
        out.retain(|effect| *effect != SlotEffect::Work);
        out.push(SlotEffect::Work);
    }

    /// Ends the task, if there is one.
    fn finish(&mut self, result: Result<Option<Assignment>>, out: &mut Vec<SlotEffect>) {
        let Some(SlotTask { operation, step }) = self.task.take() else { return };
        let target = if let TaskStep::Leaving { deed, .. } = step { deed.host } else { None };
        out.extend([self.receipt(operation, result, target), SlotEffect::Work]);
    }

    fn receipt(
        &self,
        operation: Uuid,
        result: Result<Option<Assignment>>,
        target: Option<Key>,
    ) -> SlotEffect {
        let result = result.map(|grant| Done { revision: self.revision, grant });
        SlotEffect::Receipt(Receipt { operation, agent: self.agent, result }, target)
    }

    fn cancelled(&self) -> Error {
        Error::refused(
            "a later command cancelled this one",
            format!("run `beehive agent show {}`", self.name),
        )
    }

    fn superseded(&self) -> Error {
        let place = match self.assignment.as_ref().and_then(|assignment| assignment.deed.host) {
            Some(host) if host == self.host => "was assigned anew meanwhile".into(),
            Some(host) => format!("is assigned to the host {host}"),
            None => "is assigned to no host".into(),
        };
        Error::refused(
            format!("{} {place}", self.name),
            "run `beehive agent list` to see where it is",
        )
    }
}

/// The receipt of a command that changed nothing.
pub fn refusal(command: &Command, error: Error) -> SlotEffect {
    let receipt = Receipt { operation: command.id, agent: command.agent, result: Err(error) };
    SlotEffect::Receipt(receipt, command.target())
}
