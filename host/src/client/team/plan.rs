//! What applying a team file would do.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::fs::File;
use std::path::PathBuf;

use serde::Serialize;
use uuid::Uuid;

use super::secrets::PlanSecrets;
use crate::client::operator::{CredentialMethod, PluginCandidate, ProviderChange};
use crate::client::target::Agent;
use crate::model::agent::budget::DollarBudget;
use crate::model::agent::selection::Selection;
use crate::model::authority::command::Card;
use crate::model::catalog::forge::Forge;
use crate::model::catalog::limits::Limit;
use crate::model::catalog::network::{HostRule, NetworkMode};
use crate::model::catalog::package_registry::PackageRegistry;
use crate::model::catalog::provider::Provider;
use crate::model::catalog::runtime::Runtime;
use crate::model::team::{HarnessEntry, ScheduleEntry, ToolEntry, WorkspaceEntry};
use crate::model::{Key, Name};

/// The changes that a checked file asks for, in order. While it exists, no other can be made.
#[derive(Serialize)]
pub struct Plan {
    pub changes: Vec<Change>,
    pub secrets: PlanSecrets,
    /// What the host has and the file lacks, which stays unless it is pruned.
    pub kept: Vec<String>,
    /// The ids of the channels that exist already, by the comparable forms of their names in the file.
    #[serde(skip)]
    pub(super) channels: BTreeMap<String, Uuid>,
    /// The runs that are to be replaced.
    #[serde(skip)]
    pub(super) stale_runs: BTreeSet<Uuid>,
    #[serde(skip)]
    pub(super) _lock: File,
}

/// One thing that is added, changed or removed.
#[derive(Serialize)]
pub struct Change {
    pub verb: ChangeVerb,
    /// The noun of its command, such as `runtime`.
    pub kind: &'static str,
    /// Empty for a thing of which a host has one.
    pub name: String,
    pub details: Vec<String>,
    /// What it lets programs or people do on this host, for the operator to agree to.
    pub grants: Vec<String>,
    #[serde(skip)]
    pub(super) step: Step,
}

/// What a [`Change`] does to its thing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ChangeVerb {
    Add,
    Change,
    Install,
    Start,
    Restart,
    Stop,
    Remove,
}

impl Plan {
    /// Whether applying it needs the operator's agreement.
    pub fn has_grants(&self) -> bool {
        self.changes.iter().any(|change| !change.grants.is_empty())
    }

    /// Each grant once, after those that get it, such as `agent ada, bob`.
    pub fn grants(&self) -> Vec<(String, &str)> {
        let mut grants: Vec<(String, &str)> = Vec::new();
        let mut positions = BTreeMap::new();
        for change in &self.changes {
            for grant in &change.grants {
                let position = *positions.entry((change.kind, grant)).or_insert(grants.len());
                match grants.get_mut(position) {
                    Some((holders, _)) => *holders += &format!(", {}", change.name),
                    None => grants.push((change.subject(), grant)),
                }
            }
        }
        grants
    }

    pub fn has_removals(&self) -> bool {
        self.changes.iter().any(|change| change.verb == ChangeVerb::Remove)
    }
}

impl Change {
    /// Such as `runtime sonnet`.
    pub fn subject(&self) -> String {
        format!("{} {}", self.kind, self.name).trim_end().into()
    }
}

impl Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.verb, self.subject())
    }
}

/// The calls behind a [`Change`]. Steps are taken in the order of these cases.
///
/// Providers come first, so that a rejected key changes little. Agents join their channels before
/// they start, since each running member reads a channel's list again when that changes.
#[derive(strum::EnumDiscriminants)]
#[strum_discriminants(name(Stage), derive(PartialOrd, Ord))]
pub(super) enum Step {
    /// A new one, or one at another address, which never gets the old one's credential.
    SetProvider(Box<Provider>, Option<CredentialMethod>),
    ChangeProvider(ProviderChange),
    InstallPlugin(Box<PluginCandidate>),
    SetHarness(Name, Box<HarnessEntry>),
    InstallHarness(Name),
    SetRuntime {
        runtime: Box<Runtime>,
        unlisted: bool,
    },
    SetForge(Box<Forge>),
    SetRegistry(Box<PackageRegistry>),
    /// With no value it goes back to its default.
    SetLimit(Limit, Option<u64>),
    SetWorkspace(Name, Box<WorkspaceEntry>),
    SetTool(Name, Box<ToolEntry>),
    SetSkills(Name, PathBuf),
    SetDriver(Option<[PathBuf; 2]>),
    SetNetwork {
        workspace: Option<Name>,
        mode: Option<NetworkMode>,
        allow: Vec<HostRule>,
    },
    SetBudget(DollarBudget),
    CreateChannel {
        name: String,
        private: bool,
    },
    StopAgent(Name),
    SetAgent(Box<AgentStep>),
    Join {
        channel: String,
        agents: Vec<Name>,
        workspaces: Vec<(Name, Option<Name>)>,
    },
    RemoveSchedule {
        agent: Name,
        name: Name,
    },
    StartAgent(Name),
    RestartAgent(Name),
    SetSchedule(Box<ScheduleStep>),
    Leave {
        channel: Uuid,
        agent: Name,
        is_member: bool,
    },
    RemoveAgent(Agent),
    RemoveHost {
        workspace: Option<Name>,
        rule: HostRule,
    },
    RemoveSkills(Name),
    RemoveTool(Name),
    RemoveWorkspace(Name),
    RemoveRegistry(Name),
    RemoveForge(Name),
    RetireRuntime(Name),
    RemoveHarness(Name),
    RemovePlugin(Name),
    RemoveProvider(Name),
}

/// What an agent is to be given. What is None is so already.
pub(super) struct AgentStep {
    pub name: Name,
    pub is_new: bool,
    pub registered: Option<Key>,
    /// With the text of its profile.
    pub selection: Option<(Selection, Option<String>)>,
    pub card: Option<Card>,
}

/// What a schedule is to become.
pub(super) struct ScheduleStep {
    pub name: Name,
    pub entry: ScheduleEntry,
    /// None for one that the same plan makes.
    pub channel: Option<Uuid>,
    /// It is only to be paused or resumed.
    pub is_set_already: bool,
    pub was_paused: bool,
}

impl Step {
    pub(super) fn stage(&self) -> Stage {
        self.into()
    }
}

impl Stage {
    /// Whether each step of it concerns one agent, and none the same as another.
    pub(super) fn is_per_agent(self) -> bool {
        use Stage::*;
        matches!(self, StopAgent | SetAgent | StartAgent | RestartAgent | RemoveAgent)
    }
}
