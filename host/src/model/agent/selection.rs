//! What an agent's next run will be, and what its present run is.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::agent::budget::Budgets;
use crate::model::catalog::git_url::GitUrl;
use crate::model::catalog::project::Project;
use crate::model::catalog::provider::Provider;
use crate::model::catalog::runtime::Runtime;
use crate::model::catalog::workspace::WorkspaceKind;
use crate::model::{Digest, Key, Name, Permissions, Seconds, Workspace};

/// Bytes of text in a profile.
pub const PROFILE_LIMIT: usize = 64 * 1024;

/// The owner's choices, by name, among what the host offers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub runtime: Name,
    /// None: a folder of the agent's own.
    pub workspace: Option<Name>,
    pub profile: Option<Digest>,
    /// None: `allow` where the host's sandbox fully holds, else `ask`.
    pub permissions: Option<Permissions>,
    /// None: no budget.
    pub daily_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Budgets::is_empty")]
    pub budgets: Budgets,
    pub audience: Audience,
    pub reach: Reach,
    /// The operator's further MCP servers.
    pub tools: Vec<Name>,
    /// The operator's folders of skills.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<Name>,
    pub driver: Driver,
}

impl Selection {
    pub fn new(runtime: Name) -> Self {
        Self {
            runtime,
            workspace: None,
            profile: None,
            permissions: None,
            daily_tokens: None,
            budgets: Budgets::OF_A_NEW_AGENT,
            audience: Audience::Owner,
            reach: Reach::Turn,
            tools: vec![],
            skills: vec![],
            driver: Driver::BuiltIn,
        }
    }
}

/// The channels that an agent's tools can use.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::EnumMessage,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Reach {
    /// Only the channel of the turn.
    Turn,
    /// All that it is in, in turns that the owner began.
    All,
}

/// What holds an agent's conversations.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::EnumMessage,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Driver {
    /// The host itself.
    BuiltIn,
    /// Buzz's own program, which is given the agent's key.
    BuzzAcp,
}

/// The people who may address an agent. The owner always may.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Audience {
    Owner,
    Listed(BTreeSet<Key>),
    Anyone,
}

impl Audience {
    pub const LIMIT: usize = 1000;
    /// Why an agent may answer fewer people than its selection names.
    pub const ONLY_OWNER: &str = "it answers only its owner: its conversations share one home, \
        since its contract names no files for its own sign-in. For others, give it a runtime with a provider";

    /// As Buzz's `respond_to` says it.
    pub fn in_buzz(&self) -> &'static str {
        match self {
            Self::Owner => "owner-only",
            Self::Listed(_) => "allowlist",
            Self::Anyone => "anyone",
        }
    }

    pub fn includes(&self, person: Key, owner: Key) -> bool {
        person == owner
            || match self {
                Self::Owner => false,
                Self::Listed(people) => people.contains(&person),
                Self::Anyone => true,
            }
    }
}

/// From `owner`, `anyone`, or keys separated by commas.
impl std::str::FromStr for Audience {
    type Err = crate::model::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "owner" | "owner-only" => Ok(Self::Owner),
            "anyone" => Ok(Self::Anyone),
            keys => {
                let keys = keys.split([',', ' ', '\n']).filter(|key| !key.is_empty());
                keys.map(str::parse).collect::<Result<_, _>>().map(Self::Listed)
            }
        }
    }
}

/// A selection with its names resolved. It never changes between Start and Stop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: Uuid,
    pub started: Seconds,
    pub selection: Selection,
    pub runtime: Runtime,
    pub provider: Option<Provider>,
    pub workspace: RunWorkspace,
    pub permissions: Permissions,
    pub sandboxed: bool,
}

impl Run {
    /// Whether its turns can go on while `next` takes new ones. Two `buzz-acp` would both answer.
    pub fn can_overlap(&self, next: &Self) -> bool {
        [self, next].iter().all(|run| run.selection.driver == Driver::BuiltIn)
    }
}

/// The workspace of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunWorkspace {
    /// The catalog's name for it, or for an agent's own the agent's name.
    pub name: Name,
    /// None for an agent that has no workspace. One that an earlier version stored for it is ignored.
    #[serde(rename = "path")]
    pub folder: Option<PathBuf>,
    /// These are the catalog's: see [`Workspace`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<GitUrl>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<GitUrl>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<WorkspaceKind>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub git_folders: Vec<PathBuf>,
    /// Further paths that the sandbox lets the agent read and run.
    pub readable: Vec<PathBuf>,
    /// Each turn takes it from the catalog, so it is neither stored with the run nor published.
    #[serde(skip)]
    pub project: Project,
}

impl RunWorkspace {
    /// The workspace of an agent that was given none.
    pub fn own(agent: Name) -> Self {
        Self {
            name: agent,
            folder: None,
            url: None,
            origin: None,
            kind: None,
            git_folders: vec![],
            readable: vec![],
            project: Project::default(),
        }
    }
}

impl From<Workspace> for RunWorkspace {
    fn from(workspace: Workspace) -> Self {
        let Workspace { name, path, url, kind, git_folders, readable, project, origin } = workspace;
        Self { name, folder: path, url, origin, kind, git_folders, readable, project }
    }
}

/// What a run's latest worker was made of, and what it showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub contract: Digest,
    pub programs: Vec<(String, Digest)>,
    pub version: String,
    pub reported_model: Option<String>,
    /// The gateway saw a turn of this run, and let only the exact model through.
    pub enforced: bool,
    /// The effort in the requests that the gateway saw.
    pub effort_seen: Option<String>,
}
