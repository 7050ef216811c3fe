//! What an owner can ask a host, and what it answers. None of it changes anything.

use std::collections::BTreeMap;

use nostr::EventId;
use serde::{Deserialize, Serialize};

use crate::model::agent::channel_workspace::ChannelWorkspaces;
use crate::model::agent::conversation::ConversationId;
use crate::model::agent::conversation_report::ConversationFilter;
use crate::model::agent::fitness::{Fitness, Trouble, TroubleKind};
use crate::model::agent::outcome::{Outcome, Stage};
use crate::model::agent::record::RecordPage;
use crate::model::agent::selection::{Proof, Run, Selection};
use crate::model::agent::spending::AgentSpending;
use crate::model::authority::assignment::Assignment;
use crate::model::authority::command::Card;
use crate::model::buzz::message::Thread;
use crate::model::catalog::runtime::Runtime;
use crate::model::schedule::Schedules;
use crate::model::{Digest, Error, Key, Name, Permissions, Seconds};

/// The longest that a host keeps a query waiting for news.
pub const WATCH_SECONDS: u64 = 25;
/// The days of token use that an agent's detail has.
pub const CHARTED_DAYS: u32 = 14;

/// A question to a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Query {
    /// Answered by a [`Listing`]. Given the version of an earlier one, the host
    /// waits for a change, and lists only what changed.
    Agents { after: Option<u64> },
    /// Answered by an optional [`Detail`].
    Agent(Key),
    /// Answered by an [`Inventory`].
    Inventory,
    /// Answered by [`LogLine`]s: the last ones, or with `after` the next ones, once there are any.
    Log { agent: Key, after: Option<u64> },
    /// Answered by [`HeardMessage`] messages, oldest first.
    Why(Key),
    /// Answered by the optional text.
    Profile(Digest),
    /// Answered by a map from each agent that has any to its [`ChannelWorkspaces`].
    ChannelWorkspaces,
    /// Answered by a map from each agent that has any to its name and its `ScheduleReport`s.
    Schedules,
    /// Answered by a `ConversationListing`.
    Conversations(ConversationFilter),
    /// Answered by a `ConversationReport`, with its work checked however long that takes.
    Conversation(ConversationId),
    /// Answered by `RecordEntry`s.
    Record { id: ConversationId, page: RecordPage },
    /// Answered by a `WorkDiff` of at most `limit` bytes.
    ConversationDiff { id: ConversationId, limit: usize },
}

/// A host's agents, as of one version of its status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub version: u64,
    /// If set, `agents` has only the changed ones.
    pub partial: bool,
    pub agents: Vec<Summary>,
}

/// One agent, as a list shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub name: Name,
    pub key: Key,
    pub state: State,
    /// Of the run, or else of the next one.
    pub runtime: Option<Name>,
    /// Why it cannot answer, or why it stopped by itself.
    pub reason: Option<Error>,
    pub workers: usize,
    /// Mentions that are not yet settled.
    pub waiting: usize,
    /// Turns that wait for the owner's decision.
    pub approvals: usize,
    #[serde(default)]
    pub fitness: Fitness,
}

impl Summary {
    /// Why it cannot work though the owner wants it to, unless that is the relay.
    pub fn trouble(&self) -> Option<Trouble> {
        let of_reason = |kind| self.reason.clone().map(|error| Trouble::new(kind, error));
        match (self.state, &self.fitness) {
            (State::Held | State::Running, Fitness::Troubled(trouble)) => Some(trouble.clone()),
            (_, Fitness::Recovering) => None,
            (State::Held, _) => of_reason(TroubleKind::Fault),
            (State::Stopped, _) => of_reason(TroubleKind::Ended),
            _ => None,
        }
    }
}

/// What an agent is doing, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    Stopped,
    Starting,
    /// It can answer. With no workers it is asleep, and a mention wakes it.
    Running,
    /// Mentions wait until a cause clears.
    Held,
    /// It should run, but does not hear the relay.
    Offline,
    Moving,
    /// The host has its key, and another host its assignment.
    Standby,
    /// Its host does not answer.
    Unknown,
}

/// All that a host tells of one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    #[serde(flatten)]
    pub summary: Summary,
    pub revision: u64,
    pub assignment: Option<Assignment>,
    pub card: Card,
    pub running: Option<Run>,
    pub proof: Option<Proof>,
    pub next: Selection,
    /// What `next` names, if the host still offers it.
    pub next_runtime: Option<Runtime>,
    pub default_permissions: Permissions,
    pub configuration: Name,
    pub other_configurations: BTreeMap<Name, Selection>,
    #[serde(default)]
    pub channel_workspaces: ChannelWorkspaces,
    #[serde(default, skip_serializing_if = "Schedules::is_empty")]
    pub schedules: Schedules,
    /// When its first Start was. It hears nothing from before that.
    pub hears_since: Option<Seconds>,
    pub tokens_today: u64,
    /// The last [`CHARTED_DAYS`], oldest first.
    pub tokens_by_day: Vec<u64>,
    #[serde(default)]
    pub spending: AgentSpending,
    pub turns: Vec<TurnReport>,
    /// No host sets it: why the command that gave this could not have Buzz's clients list the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listing_fault: Option<Error>,
    pub warnings: Vec<String>,
}

impl Detail {
    /// The selection of the run, or with none of the next one.
    pub fn current_selection(&self) -> &Selection {
        self.running.as_ref().map_or(&self.next, |run| &run.selection)
    }

    /// What the turn that has this mention waits for, if it has yet to begin.
    pub fn wait_of(&self, mention: EventId) -> Option<TurnWait> {
        self.turns.iter().find(|turn| turn.mentions.contains(&mention))?.wait
    }
}

/// A turn that is running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnReport {
    pub thread: Thread,
    pub started: Seconds,
    /// The tool that it is using, or the end of what it is saying.
    pub activity: String,
    pub approval: Option<Approval>,
    /// The question in its thread that it waits for an answer to.
    #[serde(default)]
    pub question: Option<String>,
    /// Those that it answers.
    #[serde(default)]
    pub mentions: Vec<EventId>,
    /// Why it has not reached a harness yet.
    #[serde(default)]
    pub wait: Option<TurnWait>,
    /// It began before a restart, and ends on the run that it began on.
    #[serde(default)]
    pub is_of_earlier_run: bool,
}

/// What a turn needs before it can begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum TurnWait {
    #[strum(to_string = "waiting for a worker, since all of the host's are busy")]
    Worker,
    #[strum(to_string = "waiting for its folder, where another turn is at work")]
    Folder,
}

/// A request in the thread that waits for the owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub id: EventId,
    pub text: String,
    /// It can be approved for the rest of the conversation.
    #[serde(default)]
    pub can_last: bool,
}

/// What a host offers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub name: Name,
    pub version: String,
    pub agents: usize,
    pub runtimes: Vec<Runtime>,
    pub workspaces: Vec<Name>,
    pub tools: Vec<Name>,
    #[serde(default)]
    pub skills: Vec<Name>,
}

/// A line of an agent's log. Numbers rise, with gaps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogLine {
    pub number: u64,
    pub at: Seconds,
    pub text: String,
}

/// A message that was meant for an agent, and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeardMessage {
    pub id: EventId,
    pub at: Seconds,
    pub author: Key,
    pub excerpt: String,
    /// One of the two is set.
    pub stage: Option<Stage>,
    pub outcome: Option<Outcome>,
}
