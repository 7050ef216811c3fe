//! An agent's place on a host, as a state machine.
//!
//! The driver stores the slot and the step's receipts in one transaction, and
//! only then carries out the effects. After a crash it feeds [`Input::Recovered`].

mod configurations;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::configurations::Configurations;
use super::assignment::{Assignment, Cursor, Deed, Release};
use super::command::{Action, Card, Command, Done, Placement, Receipt};
use super::selection::{Run, Selection};
use super::signed::Signed;
use super::{Attestation, Error, Key, Name, Result, Seconds};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub host: Key,
    pub agent: Key,
    pub name: Name,
    pub attestation: Attestation,
    /// Counts accepted commands and other changes that the owner should see first.
    pub revision: u64,
    /// The highest that this host knows. Unless it names this host, the slot is a standby.
    pub assignment: Option<Assignment>,
    /// The assignment is on the relay, where it silences any earlier holder.
    pub announced: bool,
    pub configurations: Configurations,
    pub card: Card,
    /// What the owner last asked for: this run, or none.
    pub run: Option<Run>,
    /// Why the last run ended, if the owner did not end it.
    pub ended: Option<Error>,
    pub task: Option<Task>,
}

/// The one command in progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub operation: Uuid,
    pub step: Step,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// Start or Restart: the selection is being proven, while any old run goes on.
    Proving,
    /// Move target: the selection is being proven.
    Preparing {
        leave: Signed<Command>,
    },
    /// Move target: the source has been asked to leave. Stop clears `run`.
    Awaiting {
        leave: Signed<Command>,
        run: Option<Run>,
    },
    /// Move source: stopping, and sending the last replies.
    Leaving {
        deed: Signed<Deed>,
        was_running: bool,
    },
    /// The assignment is on its way to the relay; `run` starts once it is there.
    Announcing {
        run: Option<Run>,
    },
    Describing,
    /// Processes are being brought in line with `run`.
    Settling,
    Removing,
}

impl Step {
    pub fn is_move(&self) -> bool {
        matches!(self, Self::Preparing { .. } | Self::Awaiting { .. } | Self::Leaving { .. })
    }
}

#[derive(Clone, Debug)]
pub enum Input {
    /// Signed by the owner, for this slot, and never seen before; and the time.
    Command(Box<Command>, Seconds),
    Proven(Uuid, Box<Result<Run>>),
    /// An effect that the operation waited for is done.
    Finished(Uuid, Result<()>),
    Vacated(Signed<Release>),
    /// A verified assignment, from the relay or from the source's receipt.
    Assigned(Assignment),
    /// The source refused to leave.
    Kept {
        leave: Uuid,
        error: Error,
    },
    /// This run ends by itself, or without an error by the owner's `!shutdown`.
    Ended(Uuid, Option<Error>),
    Recovered,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// For the owner, and for the target if it answers a Leave.
    Receipt(Receipt, Option<Key>),
    /// Replace what the agent has heard here by another host's position.
    Inherit(Option<Cursor>),
    /// End any live run other than `run`, then bring `run` up.
    Converge,
    /// Begin the work that the task's step names, in place of any earlier work.
    Work,
    Erase,
}

impl Slot {
    /// An empty standby, for a placement to be applied to.
    pub fn vacant(host: Key, placement: &Placement) -> Self {
        Self {
            host,
            agent: placement.deed.agent,
            name: placement.deed.name.clone(),
            attestation: placement.attestation.clone(),
            revision: 0,
            assignment: None,
            announced: false,
            configurations: Configurations::new(placement.selection.clone()),
            card: Card::default(),
            run: None,
            ended: None,
            task: None,
        }
    }

    pub fn selection(&self) -> &Selection {
        &self.configurations.next
    }

    pub fn is_holder(&self) -> bool {
        self.assignment.as_ref().is_some_and(|assignment| assignment.deed.host == Some(self.host))
    }

    pub fn step(&mut self, input: Input) -> Vec<Effect> {
        let mut effects = Vec::new();
        let out = &mut effects;
        let task = self.task.clone().map(|task| (task.operation, task.step));
        match (input, task) {
            (Input::Command(command, now), _) => {
                let mut next = self.clone();
                match next.obey(&command, now, out) {
                    Ok(()) => *self = next,
                    Err(error) => *out = vec![refusal(&command, error)],
                }
            }
            (Input::Proven(id, proven), Some((operation, step))) if id == operation => {
                match (*proven, step) {
                    (Ok(run), Step::Proving) => self.settle(operation, Some(run), out),
                    (Ok(run), Step::Preparing { leave }) => {
                        self.begin(operation, Step::Awaiting { leave, run: Some(run) }, out)
                    }
                    (Err(error), Step::Proving | Step::Preparing { .. }) => {
                        self.finish(Err(error), out)
                    }
                    _ => {}
                }
            }
            (Input::Finished(id, result), Some((operation, step))) if id == operation => {
                match (result, step) {
                    (Ok(()), Step::Announcing { run }) => {
                        self.announced = true;
                        self.settle(operation, run, out);
                    }
                    (Ok(()), Step::Removing) => {
                        self.finish(Ok(None), out);
                        out.push(Effect::Erase);
                    }
                    (
                        result,
                        Step::Announcing { .. }
                        | Step::Describing
                        | Step::Settling
                        | Step::Removing,
                    ) => {
                        self.finish(result.map(|()| None), out);
                    }
                    _ => {}
                }
            }
            (Input::Vacated(release), Some((_, Step::Leaving { deed, .. })))
                if release.deed == deed.id =>
            {
                let grant = Assignment { deed, release: Some(release) };
                self.assignment = Some(grant.clone());
                out.push(Effect::Inherit(None));
                self.finish(Ok(Some(grant)), out);
            }
            (Input::Kept { leave: id, error }, Some((_, Step::Awaiting { leave, .. })))
                if id == leave.id =>
            {
                self.finish(Err(error.within("the source did not let go")), out);
            }
            (Input::Assigned(assignment), _) => self.learn(assignment, out),
            (Input::Ended(id, error), task)
                if self.run.as_ref().is_some_and(|run| run.id == id) =>
            {
                if error.is_none() && matches!(task, Some((_, Step::Proving))) {
                    self.finish(Err(self.cancelled()), out);
                }
                (self.run, self.ended) = (None, error);
                self.revision += 1;
                out.push(Effect::Converge);
            }
            (Input::Recovered, _) => out.extend([Effect::Converge, Effect::Work]),
            _ => {}
        }
        effects
    }

    fn obey(&mut self, command: &Command, now: Seconds, out: &mut Vec<Effect>) -> Result<()> {
        let (operation, name) = (command.id, self.name.clone());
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
            Action::Place(placement) => placement.leave.is_none(),
            action => matches!(action, Action::Stop | Action::Remove(_)),
        };
        if self.task.is_some() && !overrules {
            return Err(Error::conflict(format!("{name} is busy with an earlier command"), show));
        }
        let needs_authority = matches!(
            command.action,
            Action::Start | Action::Restart | Action::Leave(_) | Action::Describe(_)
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
                out.push(Effect::Converge);
                self.begin(operation, Step::Leaving { deed: deed.clone(), was_running }, out);
            }
            Action::Save { selection, .. } => {
                self.configurations.next = selection.clone();
                out.push(self.receipt(operation, Ok(None), None));
            }
            Action::Configure(change) => {
                self.configurations.apply(change, &name)?;
                out.push(self.receipt(operation, Ok(None), None));
            }
            Action::Describe(card) => {
                card.check()?;
                self.card = card.clone();
                self.begin(operation, Step::Describing, out);
            }
            Action::Start if self.run.is_some() => {
                out.push(self.receipt(operation, Ok(None), None))
            }
            Action::Start | Action::Restart => self.begin(operation, Step::Proving, out),
            Action::Stop => self.stop(operation, out)?,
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
                out.push(Effect::Converge);
                self.begin(operation, Step::Removing, out);
            }
        }
        Ok(())
    }

    fn place(
        &mut self,
        operation: Uuid,
        placement: &Placement,
        out: &mut Vec<Effect>,
    ) -> Result<()> {
        let Placement { deed, leave, .. } = placement;
        // A holder that the owner moves an agent to has slept through its own succession.
        if deed.host != Some(self.host) || deed.from == deed.host || !self.is_outranked_by(deed) {
            let message = format!("{} was assigned anew meanwhile", self.name);
            return Err(Error::conflict(message, "run `beehive agent list`, then try again"));
        }
        placement.card.check()?;
        self.finish(Err(self.cancelled()), out);
        self.configurations.next = placement.selection.clone();
        (self.name, self.card) = (deed.name.clone(), placement.card.clone());
        (self.run, self.ended, self.announced) = (None, None, false);
        out.push(Effect::Converge);
        match leave {
            Some(leave) => self.begin(operation, Step::Preparing { leave: leave.clone() }, out),
            None => {
                self.assignment = Some(Assignment { deed: deed.clone(), release: None });
                // A reassigned agent owes what came while its host was lost.
                out.push(Effect::Inherit((deed.epoch > 1).then(|| Cursor::starting(deed.born))));
                self.begin(operation, Step::Announcing { run: None }, out);
            }
        }
        Ok(())
    }

    fn stop(&mut self, operation: Uuid, out: &mut Vec<Effect>) -> Result<()> {
        match self.task.as_mut().map(|task| &mut task.step) {
            // The Move goes on, since the source may have let go, but it starts nothing.
            Some(Step::Awaiting { run, .. } | Step::Announcing { run }) => {
                *run = None;
                out.push(self.receipt(operation, Ok(None), None));
                return Ok(());
            }
            Some(Step::Leaving { .. } | Step::Removing) => {
                let message = format!("{} has stopped here and is leaving this host", self.name);
                return Err(Error::conflict(
                    message,
                    "run `beehive agent list`, then stop it where it is",
                ));
            }
            Some(Step::Settling) => self.finish(Ok(None), out),
            _ => self.finish(Err(self.cancelled()), out),
        }
        self.settle(operation, None, out);
        Ok(())
    }

    fn learn(&mut self, assignment: Assignment, out: &mut Vec<Effect>) {
        if !self.is_outranked_by(&assignment.deed) {
            return;
        }
        let (deed, release) = (assignment.deed.clone(), assignment.release.clone());
        self.assignment = Some(assignment);
        (self.run, self.announced) = (None, false);
        self.revision += 1;
        out.extend([
            Effect::Converge,
            Effect::Inherit(release.as_ref().and_then(|release| release.cursor)),
        ]);
        let Some(Task { operation, step }) = self.task.clone() else { return };
        let expected = |leave: &Command| match &leave.action {
            Action::Leave(expected) => expected.rank(),
            _ => deed.rank(),
        };
        match step {
            Step::Awaiting { leave, run } if expected(&leave) == deed.rank() => {
                let run = run.filter(|_| release.is_some_and(|release| release.was_running));
                self.begin(operation, Step::Announcing { run }, out);
            }
            Step::Awaiting { leave, .. } | Step::Preparing { leave }
                if expected(&leave) > deed.rank() => {}
            Step::Removing => {}
            _ => self.finish(Err(self.superseded()), out),
        }
    }

    fn is_outranked_by(&self, deed: &Deed) -> bool {
        let known = self.assignment.as_ref().map(|assignment| assignment.deed.rank());
        deed.agent == self.agent && Some(deed.rank()) > known
    }

    fn settle(&mut self, operation: Uuid, run: Option<Run>, out: &mut Vec<Effect>) {
        if run.is_some() && !self.announced {
            return self.begin(operation, Step::Announcing { run }, out);
        }
        (self.run, self.ended) = (run, None);
        out.push(Effect::Converge);
        self.begin(operation, Step::Settling, out);
    }

    fn begin(&mut self, operation: Uuid, step: Step, out: &mut Vec<Effect>) {
        self.task = Some(Task { operation, step });
        out.retain(|effect| *effect != Effect::Work);
        out.push(Effect::Work);
    }

    /// Ends the task, if there is one.
    fn finish(&mut self, result: Result<Option<Assignment>>, out: &mut Vec<Effect>) {
        let Some(Task { operation, step }) = self.task.take() else { return };
        let target = if let Step::Leaving { deed, .. } = step { deed.host } else { None };
        out.extend([self.receipt(operation, result, target), Effect::Work]);
    }

    fn receipt(
        &self,
        operation: Uuid,
        result: Result<Option<Assignment>>,
        target: Option<Key>,
    ) -> Effect {
        let result = result.map(|grant| Done { revision: self.revision, grant });
        Effect::Receipt(Receipt { operation, agent: self.agent, result }, target)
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
pub fn refusal(command: &Command, error: Error) -> Effect {
    let receipt = Receipt { operation: command.id, agent: command.agent, result: Err(error) };
    Effect::Receipt(receipt, command.target())
}
