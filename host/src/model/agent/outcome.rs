//! Where a message to an agent stands, and how it ended.

use serde::{Deserialize, Serialize};

use crate::model::buzz::post::Purpose;

/// Where an unsettled mention is on its way to an outcome.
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
    /// It was an order, a decision, or the answer to a question.
    Obeyed(String),
    Ignored(String),
    /// It was deleted before the harness saw it.
    Withdrawn,
    /// It asked nothing of the agent when it came. It is recorded so that it can mean nothing later.
    Noted,
}

impl Outcome {
    /// None for a message that was not to get a turn.
    pub fn ending(&self) -> Option<Ending> {
        match self {
            Self::Posted(Purpose::Answer | Purpose::Silence) => Some(Ending::Answered),
            Self::Posted(Purpose::Failure | Purpose::Interrupted) | Self::Undeliverable(_) => {
                Some(Ending::Failed)
            }
            Self::Posted(Purpose::Cancelled) | Self::Withdrawn => Some(Ending::Cancelled),
            _ => None,
        }
    }
}

/// How a mention ended, as the metrics count it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Ending {
    Answered,
    Failed,
    Cancelled,
}
