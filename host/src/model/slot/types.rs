//! What a slot is busy with, takes and gives.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Slot;
use crate::model::agent::selection::Run;
use crate::model::authority::assignment::{Assignment, AssignmentGrant, Cursor, Release};
use crate::model::authority::command::{Command, Receipt, Rotation};
use crate::model::authority::signed::Signed;
use crate::model::{Error, Key, Result, Seconds};

/// The one command in progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlotTask {
    pub operation: Uuid,
    pub step: TaskStep,
}

/// How far the command in progress has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskStep {
    /// Start or Restart: the selection is being proven, while any old run goes on.
    Proving,
    /// Move target: the selection is being proven.
    Preparing { leave: Signed<Command> },
    /// Move target: the source has been asked to leave. Stop clears `run`.
    Awaiting { leave: Signed<Command>, run: Option<Run> },
    /// Move source: stopping, and sending the last replies.
    Leaving { deed: Signed<AssignmentGrant>, was_running: bool },
    /// The assignment is on its way to the relay; `run` starts once it is there.
    Announcing { run: Option<Run> },
    /// The agent's card is being published.
    Describing,
    /// The deed and the card are being published under a new name.
    Renaming,
    /// Rotation: the running turns are ending under the old key, and no new one begins.
    Draining { rotation: Box<Rotation> },
    /// Rotation: the agent has stopped, and its new key is being given what the old one has on the
    /// relay. `run` goes on afterwards, and Stop clears it.
    Copying { rotation: Box<Rotation>, run: Option<Run> },
    /// Rotation: both deeds are being announced and the old key put out. Nothing cancels this.
    Retiring { rotation: Box<Rotation>, run: Option<Run> },
    /// Processes are being brought in line with `run`.
    Settling,
    /// The end of the assignment is being announced; then the slot is erased.
    Removing,
}

impl TaskStep {
    /// Whether the agent is on its way to another host, or to another key.
    pub fn is_move(&self) -> bool {
        matches!(
            self,
            Self::Preparing { .. }
                | Self::Awaiting { .. }
                | Self::Leaving { .. }
                | Self::Draining { .. }
                | Self::Copying { .. }
                | Self::Retiring { .. }
        )
    }
}

/// Something that has happened to a slot.
#[derive(Clone, Debug)]
pub enum SlotInput {
    /// A new command for this slot, whose signature has been checked, and the present time.
    Command(Box<Command>, Seconds),
    /// The selection of this operation has been tried.
    Proven(Uuid, Box<Result<Run>>),
    /// An effect that the operation waited for is done.
    Finished(Uuid, Result<()>),
    /// The old key of this rotation is out, at this time.
    Retired(Uuid, Seconds),
    /// The source of a Move has stopped, and sent its last replies.
    Vacated(Signed<Release>),
    /// A verified assignment, from the relay or from the source's receipt.
    Assigned(Assignment),
    /// The source refused to leave.
    LeaveRefused { leave: Uuid, error: Error },
    /// This run has ended: with an error by itself, or with none by the owner's `!shutdown`.
    Ended(Uuid, Option<Error>),
    /// The driver has started, with the slot as it was stored.
    Recovered,
}

/// What the driver is to do after a step.
#[derive(Clone, Debug, PartialEq)]
pub enum SlotEffect {
    /// Send this to the owner and, if it answers a Leave, to that target.
    Receipt(Receipt, Option<Key>),
    /// Drop the agent's unfinished work here, and go on from this cursor.
    Inherit(Option<Cursor>),
    /// Bring the slot's run up in place of any other, whose turns may end first. If the slot has
    /// no run, end them at once.
    Converge,
    /// Give the active run the slot's schedules.
    Reschedule,
    /// Begin the work that the task's step names, in place of any earlier work.
    Work,
    /// Replace the slot by this one of another key, which takes over all of the agent's records.
    Succeed(Box<Slot>),
    /// Delete the slot, with the agent's records, home and key.
    Erase,
}
