//! The limits that an operator can change.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{CatalogEntry, Error, Name, Result};

/// One limit that an operator can change.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::EnumMessage,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Limit {
    /// Workers on this host; further turns wait
    Workers,
    /// Turns that one agent runs at once, each in a worker of its own
    Turns,
    /// Idle workers that one agent keeps, each with its conversation's session
    Sessions,
    /// Messages in a row between agents, until a person writes
    Chain,
    /// Seconds until an idle worker is stopped
    Idle,
    /// Seconds for a harness to start and open a session
    Startup,
    /// Seconds of silence in a turn, while no tool runs
    Silence,
    /// Seconds that a turn waits out a provider's faults in a row
    Retry,
    /// Seconds for a whole turn
    Turn,
    /// Seconds that a stopping or restarting service waits for running turns
    Drain,
    /// Seconds until a turn gets a progress message
    Progress,
    /// Seconds for a harness to obey a cancel, before its tree is ended
    Cancel,
    /// Seconds for the owner to approve a tool, before it is denied
    Approval,
    /// Seconds for people to answer a question, before the turn goes on without
    Question,
    /// Seconds between queries for what live delivery missed
    Recheck,
    /// Seconds between looks at an open pull request
    Poll,
    /// Times that one pull request wakes its conversation
    WakeUps,
    /// Seconds until a held agent first tries again; it doubles up to an hour
    Hold,
    /// Seconds that trouble lasts until the owner is told, and between two such messages
    Alert,
    /// Seconds that trouble stays away until the owner is told that it has cleared
    Recovery,
    /// Seconds for a workspace's set-up
    Setup,
    /// Seconds for a workspace's check
    Check,
    /// MiB that one worker may write to disk, before it is ended
    WorkerDisk,
    /// MiB that one worker may push, large files included
    Push,
    /// MiB in one home of an MCP server; past it the server is not started there
    ToolHome,
    /// MiB of idle checkouts; past it the least recently used are packed
    Checkouts,
    /// Days until an idle conversation with no unpublished work is deleted
    Keep,
}

impl Limit {
    pub const MOST: u64 = 1_000_000;

    pub fn default_value(self) -> u64 {
        match self {
            Self::Turns | Self::Sessions => 4,
            Self::Workers | Self::Chain => 8,
            Self::WakeUps => 10,
            Self::Poll => 60,
            Self::Cancel | Self::Progress => 10,
            Self::Keep => 30,
            Self::Push => 2048,
            Self::Checkouts => 10_240,
            Self::ToolHome => 4096,
            Self::Hold | Self::Alert => 60,
            Self::Recovery => 300,
            Self::Startup | Self::Recheck => 120,
            Self::Idle | Self::Silence | Self::Approval => 600,
            Self::Check => 900,
            Self::Setup => 1800,
            Self::Retry | Self::Drain => 600,
            Self::Question => 3600,
            Self::Turn => 7200,
            Self::WorkerDisk => 20_480,
        }
    }
}

/// A limit that differs from its default.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LimitSetting {
    name: Name,
    limit: Limit,
    value: u64,
}

impl LimitSetting {
    pub fn new(limit: Limit, value: u64) -> Result<Self> {
        if !(1..=Limit::MOST).contains(&value) {
            return Err(Error::invalid(
                format!("a limit is from 1 to {}", Limit::MOST),
                "run `beehive limit list`",
            ));
        }
        Ok(Self { name: limit.to_string().parse()?, limit, value })
    }
}

impl CatalogEntry for LimitSetting {
    const KIND: &'static str = "limit";

    fn name(&self) -> &Name {
        &self.name
    }
}

/// The value of every limit on a host: the operator's, or else the default.
#[derive(Clone, Debug, Default)]
pub struct Limits(BTreeMap<Limit, u64>);

impl Limits {
    pub fn new(settings: Vec<LimitSetting>) -> Self {
        Self(settings.into_iter().map(|setting| (setting.limit, setting.value)).collect())
    }

    pub fn get(&self, limit: Limit) -> u64 {
        self.0.get(&limit).copied().unwrap_or(limit.default_value())
    }

    pub fn count(&self, limit: Limit) -> usize {
        self.get(limit) as usize
    }

    pub fn time(&self, limit: Limit) -> Duration {
        Duration::from_secs(self.get(limit))
    }
}
