//! Asking an agent, as its owner or from any other key, and what became of the message.

use secrecy::SecretString;

use super::computer::ThisComputer;
use super::guest::Guest;
use super::owner::{AgentReply, ConversationRow, Owner, OwnerThread};
use super::target::Agent;
use crate::model::agent::turn::Verdict;
use crate::model::buzz::message::Thread;
use crate::model::buzz::post::Purpose;
use crate::model::{Error, ErrorKind, Key, RelayUrl, Result};
use crate::store::Layout;

/// Who asks.
pub enum Asker {
    /// Whoever has logged in on this computer.
    LoggedIn,
    /// With no relay, it uses this computer's.
    Key { key: SecretString, relay: Option<RelayUrl> },
}

/// The agent that is asked.
pub struct Addressee {
    pub name: String,
    /// It is known to be stopped, so the message waits.
    pub is_stopped: bool,
    /// Set if the asker can command it.
    own: Option<(Owner, Agent)>,
}

/// What became of a message. The numbers are the exit codes of `beehive ask`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AskOutcome {
    /// It got an answer, or a silence that the agent chose.
    Answered = 0,
    /// Its turn failed, was interrupted or was cancelled.
    Failed = 3,
    /// It has no outcome yet, and will get one without being sent again.
    Pending = 4,
    /// The relay or the agent does not take it.
    Refused = 5,
    /// Its turn waits for the answer to a question.
    Questioned = 6,
}

impl Asker {
    /// Finds the agent, and a new thread with it: in `channel`, or else in a DM.
    pub async fn open_thread(
        self,
        layout: Layout,
        wanted: &str,
        channel: Option<&str>,
    ) -> Result<(Addressee, OwnerThread)> {
        let Self::Key { key, relay } = self else {
            return as_logged_in(Owner::open(layout)?, wanted, channel).await;
        };
        let relay = match relay {
            Some(relay) => relay,
            None if ThisComputer::is_set_up(&layout) => {
                ThisComputer::open(layout)?.settings()?.relay
            }
            None => {
                let hint = "run the command with `--relay URL`, or set BEEHIVE_RELAY";
                return Err(Error::invalid("no relay is named", hint));
            }
        };
        as_guest(Guest::sign_in(relay, &key).await?, wanted, channel).await
    }
}

async fn as_logged_in(
    owner: Owner,
    wanted: &str,
    channel: Option<&str>,
) -> Result<(Addressee, OwnerThread)> {
    let may_be_anothers = channel.is_some() || wanted.parse::<Key>().is_ok();
    let agent = match owner.find_agent(wanted).await {
        Err(missing) if missing.kind == ErrorKind::NotFound && may_be_anothers => {
            let found = as_guest(Guest::new(owner.owner_link().await?), wanted, channel).await;
            return found.map_err(|it| if it.kind == ErrorKind::NotFound { missing } else { it });
        }
        found => found?,
    };
    let is_stopped = owner.will_wait(&agent).await?;
    let thread = owner.open_thread(&agent, channel).await?;
    Ok((Addressee { name: agent.name.to_string(), is_stopped, own: Some((owner, agent)) }, thread))
}

async fn as_guest(
    guest: Guest,
    wanted: &str,
    channel: Option<&str>,
) -> Result<(Addressee, OwnerThread)> {
    let (agent, thread) = guest.open_thread(wanted, channel).await?;
    Ok((Addressee { name: agent.name, is_stopped: false, own: None }, thread))
}

impl Addressee {
    /// Whether the asker decides its approvals, and can see its work.
    pub fn is_own(&self) -> bool {
        self.own.is_some()
    }

    /// It starts no service: one that was draining has stopped with this very answer.
    pub async fn conversation(&self, thread: Thread) -> Option<ConversationRow> {
        let (owner, agent) = self.own.as_ref()?;
        owner.never_starting_service().conversation_of(agent, thread).await
    }
}

impl AskOutcome {
    /// `reply` is the post that has ended the wait for an answer to `asked`.
    pub fn of(asked: &str, reply: &AgentReply) -> Self {
        let is_order = asked.trim_start().starts_with('!') || Verdict::read(asked).is_some();
        match reply.purpose {
            Purpose::Failure | Purpose::Interrupted | Purpose::Cancelled => Self::Failed,
            Purpose::Hold => Self::Pending,
            Purpose::Question => Self::Questioned,
            // The host itself settles a message only to obey it, or to say why it gets no turn.
            Purpose::Info if !is_order => Self::Refused,
            _ => Self::Answered,
        }
    }

    /// None for an error that says nothing of the message, such as an unreachable relay.
    pub fn of_error(error: &Error) -> Option<Self> {
        (error.kind == ErrorKind::Refused).then_some(Self::Refused)
    }
}
