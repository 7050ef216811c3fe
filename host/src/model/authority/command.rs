//! The owner's commands, and the hosts' receipts.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::agent::channel_workspace::{ChannelWorkspace, ChannelWorkspaces};
use crate::model::agent::conversation::ConversationId;
use crate::model::agent::selection::Selection;
use crate::model::authority::assignment::{Assignment, AssignmentGrant};
use crate::model::authority::signed::{Signed, Statement};
use crate::model::schedule::{ScheduleChange, Schedules};
use crate::model::{Attestation, Error, ErrorKind, Key, Name, Result, Seconds};

/// One thing that the owner tells one host to do with one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    /// A host carries out each id once, and repeats its receipt after that.
    pub id: Uuid,
    pub host: Key,
    pub agent: Key,
    /// The slot's revision as the owner saw it; 0 for no slot. For a command about a
    /// conversation, when that was last used.
    pub revision: u64,
    pub expires: Seconds,
    pub action: Action,
}

impl Command {
    /// How long a client lets a command wait for its host.
    pub const LIFETIME: Seconds = 600;
    /// The furthest expiry that a host accepts, which leaves room for skewed clocks.
    pub const LONGEST: Seconds = 900;

    /// The host that a Leave hands the agent to, which also gets the receipt.
    pub fn target(&self) -> Option<Key> {
        if let Action::Leave(deed) = &self.action { deed.host } else { None }
    }

    pub fn check_time(&self, now: Seconds) -> Result<()> {
        let hint = "check both clocks with `beehive doctor`, then run the command again";
        if self.expires < now {
            return Err(Error::refused(
                format!("the command expired {} s ago", now - self.expires),
                hint,
            ));
        }
        if self.expires > now + Self::LONGEST {
            return Err(Error::refused("the command is dated in the future", hint));
        }
        Ok(())
    }
}

impl Statement for Command {
    const PURPOSE: &'static str = "command";
}

/// What a command asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Action {
    /// Add, reassign, or the target's half of a Move.
    Place(Box<Placement>),
    /// The source's half of a Move.
    Leave(Signed<AssignmentGrant>),
    /// With the text of the selection's profile, unless the host has it.
    Save {
        selection: Box<Selection>,
        profile: Option<String>,
    },
    Configure(Configure),
    Describe(Card),
    /// With the present deed under the new name.
    Rename(Signed<AssignmentGrant>),
    RotateKey(Box<Rotation>),
    /// With no workspace, the channel has the selection's again.
    SetWorkspace {
        channel: Uuid,
        workspace: Option<ChannelWorkspace>,
    },
    Schedule {
        name: Name,
        change: ScheduleChange,
    },
    Start,
    Restart,
    Stop,
    /// With the latest grant: the one that ends the assignment, or that gave it to another host.
    Remove(Option<Signed<AssignmentGrant>>),
    /// With `force`, even if it has unpublished work. It needs no slot, since a conversation
    /// can outlast its agent.
    RemoveConversation {
        id: ConversationId,
        force: bool,
    },
}

impl Action {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Place(placement) if placement.leave.is_some() => "move",
            Self::Place(_) => "add",
            Self::Leave(_) => "leave",
            Self::Save { .. } => "save",
            Self::Configure(_) => "configure",
            Self::Describe(_) => "describe",
            Self::Rename(_) => "rename",
            Self::RotateKey(_) => "rotate-key",
            Self::SetWorkspace { .. } => "set-workspace",
            Self::Schedule { .. } => "schedule",
            Self::Start => "start",
            Self::Restart => "restart",
            Self::Stop => "stop",
            Self::Remove(_) => "remove",
            Self::RemoveConversation { .. } => "remove-conversation",
        }
    }
}

/// All that a host needs to take an agent on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Placement {
    pub deed: Signed<AssignmentGrant>,
    pub attestation: Attestation,
    /// The agent's secret key, NIP-44 encrypted to the host. None: the host has it.
    pub sealed_key: Option<String>,
    pub selection: Selection,
    pub profile: Option<String>,
    pub card: Card,
    #[serde(default, skip_serializing_if = "ChannelWorkspaces::is_empty")]
    pub channel_workspaces: ChannelWorkspaces,
    #[serde(default, skip_serializing_if = "Schedules::is_empty")]
    pub schedules: Schedules,
    /// In a Move, the command that the target passes to the source once it has
    /// proven the selection. So the owner need not stay online.
    pub leave: Option<Signed<Command>>,
}

/// All that a host needs to give an agent a new key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// The deed that ends the old key's assignment.
    pub end: Signed<AssignmentGrant>,
    /// The new key's first deed.
    pub successor: Signed<AssignmentGrant>,
    pub attestation: Attestation,
    /// The new secret key, NIP-44 encrypted to the host.
    pub sealed_key: String,
}

/// A change to a slot's named selections.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Configure {
    /// Copies the selected configuration, and selects the copy.
    Create(Name),
    Select(Name),
    Rename {
        from: Name,
        to: Name,
    },
    Remove(Name),
}

/// What the workspace sees of an agent. What is left out stays as it is published.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Card {
    pub display_name: Option<String>,
    pub about: Option<String>,
    pub picture: Option<String>,
}

impl Card {
    pub fn check(&self) -> Result<()> {
        let hint = "run `beehive agent describe` with another value";
        let fields = [
            ("name", &self.display_name, 128),
            ("description", &self.about, 1000),
            ("picture", &self.picture, 2048),
        ];
        for (label, text, limit) in fields {
            if text
                .as_ref()
                .is_some_and(|text| text.chars().count() > limit || text.contains(char::is_control))
            {
                return Err(Error::invalid(
                    format!("the {label} is not one line of at most {limit} characters"),
                    hint,
                ));
            }
        }
        let is_https = |text: &str| url::Url::parse(text).is_ok_and(|url| url.scheme() == "https");
        if self.picture.as_deref().is_some_and(|picture| !picture.is_empty() && !is_https(picture))
        {
            return Err(Error::invalid("the picture is not an HTTPS URL", hint));
        }
        Ok(())
    }
}

/// How a command ended. It is on the host's disk before it is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub operation: Uuid,
    pub agent: Key,
    pub result: Result<Done>,
}

impl Receipt {
    /// The answer of a host that could not store even a refusal. The command may still be obeyed.
    pub fn not_recorded(command: &Command, cause: Error) -> Self {
        let result = Err(Error { kind: ErrorKind::System, ..cause });
        Self { operation: command.id, agent: command.agent, result }
    }

    /// The protocol marks such an answer by the kind of its error.
    pub fn is_not_recorded(&self) -> bool {
        self.result.as_ref().is_err_and(|error| error.kind == ErrorKind::System)
    }
}

/// What a command that succeeded left behind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Done {
    pub revision: u64,
    /// The source's grant, in the receipt of a Leave.
    pub grant: Option<Assignment>,
}
