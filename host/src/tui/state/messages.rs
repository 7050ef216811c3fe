//! What goes into the state, and what comes out.

use ratatui::crossterm::event;
use uuid::Uuid;

use super::JobId;
use super::form::FormQuestion;
use super::known::DataUpdate;
use crate::client::{Agent, ConversationRow, Host};
use crate::model::agent::conversation::ConversationId;
use crate::model::agent::status::Summary;
use crate::model::{Key, Name, Result};

/// Something that the state has to react to.
pub enum AppEvent {
    Input(event::Event),
    Data(Box<DataUpdate>),
    Job(JobId, JobUpdate),
    Tick,
    /// The terminal has gone, or the process is told to end.
    Closed,
}

impl From<DataUpdate> for AppEvent {
    fn from(update: DataUpdate) -> Self {
        Self::Data(Box::new(update))
    }
}

/// What a running flow reports to the screen.
pub enum JobUpdate {
    Ask(Box<FormQuestion>),
    Busy(String),
    /// It has no more questions, and goes on while the user does other things.
    Detach(String),
    /// It has made this agent.
    Created(Key),
    /// It has ended, with this message for the user.
    End(Result<String>),
}

/// What the state asks the work to do.
#[derive(Clone, PartialEq)]
pub enum WorkRequest {
    Begin(JobId, Flow),
    /// None goes back to the question before.
    Answer(JobId, Option<String>),
    Cancel(JobId),
    Say(Agent, String),
    /// Replaces all that was watched before.
    Watch(WatchList),
}

/// A piece of work, with the questions that it needs.
#[derive(Clone, Debug, PartialEq)]
pub enum Flow {
    SetUp,
    SignIn,
    StartService,
    StopService,
    Register,
    Apply,
    /// A menu of what is seldom done to a host.
    More,
    AddProvider,
    ReplaceKey(Name),
    RemoveProvider(Name),
    AddRuntime,
    RetireRuntime(Name),
    AddWorkspace,
    AddForge,
    Create,
    Agent(Agent, AgentVerb),
    Retry(Uuid),
    InstallPlugin,
    RemovePlugin(String),
    RemoveConversation(Box<ConversationRow>),
}

/// What a flow does to an existing agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AgentVerb {
    Start,
    Stop,
    Restart,
    Move,
    Configure,
    ChangeRuntime,
    EditProfile,
    Approve,
    Schedules,
    Rename,
    RotateKey,
    Remove,
}

impl Flow {
    /// The title of its form. A flow that asks nothing has no form.
    pub fn title(&self) -> Option<String> {
        Some(match self {
            Self::StartService | Self::Retry(_) | Self::Agent(_, AgentVerb::Start) => return None,
            Self::SetUp => "Set up Beehive".into(),
            Self::SignIn => "Sign in".into(),
            Self::StopService => "Stop the service".into(),
            Self::Apply => "Apply a team file".into(),
            Self::More => "This host".into(),
            Self::Register => "Register agent".into(),
            Self::AddProvider => "Add provider".into(),
            Self::ReplaceKey(name) => format!("New key for {name}"),
            Self::RemoveProvider(name) => format!("Remove {name}"),
            Self::AddRuntime => "Add runtime".into(),
            Self::RetireRuntime(name) => format!("Retire {name}"),
            Self::AddWorkspace => "Add workspace".into(),
            Self::AddForge => "Add forge".into(),
            Self::RemoveConversation(row) => format!("Remove {}", row.report.record.id),
            Self::Create => "New agent".into(),
            Self::InstallPlugin => "Install plugin".into(),
            Self::RemovePlugin(name) => format!("Remove {name}"),
            Self::Agent(Agent { name, .. }, AgentVerb::Stop) => format!("Stop {name}"),
            Self::Agent(Agent { name, .. }, AgentVerb::Restart) => format!("Restart {name}"),
            Self::Agent(Agent { name, .. }, AgentVerb::Move) => format!("Move {name}"),
            Self::Agent(Agent { name, .. }, AgentVerb::Remove) => format!("Remove {name}"),
            Self::Agent(Agent { name, .. }, AgentVerb::Approve) => format!("{name} asks"),
            Self::Agent(Agent { name, .. }, AgentVerb::Schedules) => format!("Schedules of {name}"),
            Self::Agent(Agent { name, .. }, AgentVerb::Rename) => format!("Rename {name}"),
            Self::Agent(Agent { name, .. }, AgentVerb::RotateKey) => format!("New key for {name}"),
            Self::Agent(Agent { name, .. }, _) => format!("Next run of {name}"),
        })
    }
}

/// What the screen needs to be kept up to date on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WatchList {
    /// The service's process, and whether the owner's key is here. When either
    /// changes, every watch begins again on a new connection.
    pub connection_key: (Option<u32>, bool),
    pub subjects: Vec<WatchSubject>,
}

/// One thing that is kept up to date while it is on the screen.
#[derive(Clone, Debug, PartialEq)]
pub enum WatchSubject {
    Hosts,
    Agents(Host),
    /// The agents of this computer while its service is stopped.
    Slots(Host),
    /// The summary is part of the subject, so that the detail is read again whenever that changes.
    Detail(Agent, Box<Summary>),
    Log(Agent),
    Operations,
    Plugins,
    /// With the mentions that wait, so that the list is read again when a turn begins or ends.
    Conversations(usize),
    Diff(Box<ConversationRow>),
    Record(Host, ConversationId),
}
