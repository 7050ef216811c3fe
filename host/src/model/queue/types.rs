//! What the queue stores, takes and gives.

use nostr::EventId;
use serde::{Deserialize, Serialize};

pub use crate::model::agent::turn::Hold;
use crate::model::buzz::message::Thread;
use crate::model::buzz::post::{Draft, Purpose};
use crate::model::{Error, Seconds};

pub trait Signer {
    type Event: Clone;

    fn sign(&self, draft: &Draft, at: Seconds) -> Self::Event;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mention {
    pub id: EventId,
    pub thread: Thread,
    /// Its timestamp, or the time when it was heard if that is earlier.
    pub at: Seconds,
    pub stage: Stage,
    pub faults: u32,
    pub crashes: u32,
    pub told_of_hold: bool,
}

impl Mention {
    pub fn new(id: EventId, thread: Thread, at: Seconds) -> Self {
        Self { id, thread, at, stage: Stage::Waiting, faults: 0, crashes: 0, told_of_hold: false }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::UsingTools)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Waiting,
    Running,
    /// From here on its turn is never run again.
    UsingTools,
    /// Its reply is signed and stored, and the relay has yet to accept it.
    Posting,
}

/// How a message ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The relay accepted an answer, a silence or a notice that settles it.
    Posted(Purpose),
    /// The relay kept refusing the reply, for this reason.
    Undeliverable(String),
    /// It was a command or a decision of the owner's.
    Obeyed(String),
    Ignored(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Post<E> {
    pub number: u64,
    pub draft: Draft,
    pub event: E,
}

#[derive(Clone, Debug)]
pub enum Input {
    /// A mention from an allowed author that was never stored before.
    Heard(Mention),
    /// The relay has a post by the agent that settles these.
    Settled(Vec<EventId>, Purpose),
    /// Every `Settled` that the relay had has been fed.
    CaughtUp,
    UsedTools(Thread),
    Ended(Thread, Ending),
    /// The owner withdraws the thread's waiting mentions.
    Cancel(Thread),
    /// A post that settles nothing.
    Say(Draft),
    Accepted(u64),
    /// The post is too old for the relay to take, and is not there.
    Expired(u64),
    /// The relay no longer has the thread that the post is in.
    Orphaned(u64),
    Rejected(u64, String),
    /// The cause of a hold may be gone.
    Cleared,
    Tick,
}

/// How a turn ended.
#[derive(Clone, Debug)]
pub enum Ending {
    /// With this answer, silence or notice.
    Posted(Draft),
    /// The provider stumbled, or the answer was empty.
    Faulted(Error),
    /// The worker died, or never came up.
    Crashed {
        error: Error,
        prompted: bool,
    },
    Held(Hold),
    /// The run is ending.
    Stopped,
}

pub struct Step<E> {
    pub changes: Vec<Change<E>>,
    pub effects: Vec<Effect<E>>,
}

impl<E> Default for Step<E> {
    fn default() -> Self {
        Self { changes: Vec::new(), effects: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change<E> {
    Mention(Mention),
    Settled(EventId, Outcome),
    Post(Post<E>),
    Unpost(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect<E> {
    Turn(Thread, Vec<EventId>),
    /// Send until it is `Accepted`, `Expired` or `Rejected`.
    Send(u64, E),
}
