//! What goes into the state, and what comes out.

use ratatui::crossterm::event;
use uuid::Uuid;

use super::form::Question;
use super::world::News;
use crate::client::{Agent, Host};
use crate::model::agent::status::Summary;
use crate::model::{Key, Name, Result};

pub type JobId = u64;

pub enum Event {
    Input(event::Event),
    News(Box<News>),
    Job(JobId, Step),
    Tick,
    /// The terminal has gone, or the process is told to end.
    Closed,
}

impl From<News> for Event {
    fn from(news: News) -> Self {
        Self::News(Box::new(news))
    }
}

/// How far a flow has come.
pub enum Step {
    Ask(Box<Question>),
    Busy(String),
    /// It has no more questions, and goes on while the user does other things.
    Detach(String),
    /// It has made this agent.
    Made(Key),
    /// With what to tell the user.
    End(Result<String>),
}

#[derive(Clone, PartialEq)]
pub enum Request {
    Begin(JobId, Flow),
    /// None goes back to the question before.
    Answer(JobId, Option<String>),
    Cancel(JobId),
    Say(Agent, String),
    /// In place of the earlier ones.
    Watch(Watches),
}

/// A piece of work, with the questions that it needs.
#[derive(Clone, Debug, PartialEq)]
pub enum Flow {
    SetUp,
    SignIn,
    StartService,
    StopService,
    Register,
    AddProvider,
    ReplaceKey(Name),
    RemoveProvider(Name),
    AddRuntime,
    RetireRuntime(Name),
    Create,
    Steer(Agent, Verb),
    Retry(Uuid),
    InstallPlugin,
    RemovePlugin(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Start,
    Stop,
    Restart,
    Move,
    Configure,
    ChangeRuntime,
    EditProfile,
    Approve,
    Remove,
}

impl Flow {
    /// Of its form. One that asks nothing has none.
    pub fn title(&self) -> Option<String> {
        Some(match self {
            Self::StartService | Self::Retry(_) | Self::Steer(_, Verb::Start) => return None,
            Self::SetUp => "Set up Beehive".into(),
            Self::SignIn => "Sign in".into(),
            Self::StopService => "Stop the service".into(),
            Self::Register => "Register agent".into(),
            Self::AddProvider => "Add provider".into(),
            Self::ReplaceKey(name) => format!("New key for {name}"),
            Self::RemoveProvider(name) => format!("Remove {name}"),
            Self::AddRuntime => "Add runtime".into(),
            Self::RetireRuntime(name) => format!("Retire {name}"),
            Self::Create => "New agent".into(),
            Self::InstallPlugin => "Install plugin".into(),
            Self::RemovePlugin(name) => format!("Remove {name}"),
            Self::Steer(Agent { name, .. }, Verb::Stop) => format!("Stop {name}"),
            Self::Steer(Agent { name, .. }, Verb::Restart) => format!("Restart {name}"),
            Self::Steer(Agent { name, .. }, Verb::Move) => format!("Move {name}"),
            Self::Steer(Agent { name, .. }, Verb::Remove) => format!("Remove {name}"),
            Self::Steer(Agent { name, .. }, Verb::Approve) => format!("{name} asks"),
            Self::Steer(Agent { name, .. }, _) => format!("Next run of {name}"),
        })
    }
}

/// What the screen needs to be kept up to date on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Watches {
    /// The service's process, and whether the owner's key is here. When either
    /// changes, every watch begins again on a new connection.
    pub footing: (Option<u32>, bool),
    pub subjects: Vec<Subject>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Hosts,
    Agents(Host),
    /// The agents of this computer while its service is stopped.
    Slots(Host),
    /// Another summary makes another subject, so the detail follows it.
    Detail(Agent, Box<Summary>),
    Log(Agent),
    Operations,
    Plugins,
}
