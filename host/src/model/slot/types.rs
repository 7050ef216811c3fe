//! What a slot is busy with, takes and gives.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::agent::selection::Run;
use crate::model::authority::assignment::{Assignment, AssignmentGrant, Cursor, Release};
use crate::model::authority::command::{Command, Receipt};
use crate::model::authority::signed::Signed;
use crate::model::{Error, Key, Result, Seconds};

/// The one command in progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlotTask {
    pub operation: Uuid,
    pub step: TaskStep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskStep {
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
        deed: Signed<AssignmentGrant>,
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

impl TaskStep {
    pub fn is_move(&self) -> bool {
        matches!(self, Self::Preparing { .. } | Self::Awaiting { .. } | Self::Leaving { .. })
    }
}

#[derive(Clone, Debug)]
pub enum SlotInput {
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
pub enum SlotEffect {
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
