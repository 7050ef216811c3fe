//! Whether an agent can work, as far as its turns have shown.

use serde::{Deserialize, Serialize};

use crate::model::{Error, Seconds};

/// What an agent's latest turns have shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fitness {
    /// No turn has shown anything since it started, or since its last hold.
    #[default]
    Untried,
    /// A turn has got past all that could hold it.
    Proven,
    Troubled(Trouble),
    /// It was troubled, and a turn has since got as far as its tools.
    Recovering,
}

/// Why an agent or its host cannot work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub kind: TroubleKind,
    pub error: Error,
    /// When it ends by itself, if that is known.
    pub until: Option<Seconds>,
}

impl Trouble {
    pub fn new(kind: TroubleKind, error: Error) -> Self {
        Self { kind, error, until: None }
    }
}

/// What is wrong. The first three are the causes of a hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TroubleKind {
    Credential,
    Budget,
    Quota,
    /// Its harness dies or does not start, turn after turn.
    Crashing,
    /// What serves the agent in the host has failed, such as the database or `buzz-acp`.
    Fault,
    /// Its run has ended, and not by the owner's wish.
    Ended,
    /// The disk of the host's state folder is nearly full.
    Disk,
}

impl TroubleKind {
    /// What is said of one agent that has it, as in "`scout` is held".
    pub fn predicate(self) -> &'static str {
        match self {
            Self::Credential | Self::Budget | Self::Quota | Self::Fault => "is held",
            Self::Crashing => "keeps crashing",
            Self::Ended => "has stopped",
            Self::Disk => "is short of disk",
        }
    }
}
