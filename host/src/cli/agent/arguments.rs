//! The verbs of `beehive agent`, and their arguments.

use super::selection::SelectionArgs;
use crate::cli::KEY_INPUT;
use crate::client::{Agent, Owner};
use crate::model::{Name, Result};

const KEPT: &str = "What no flag names stays as it is. The defaults are those of a new agent.";

/// The verbs of `beehive agent`.
#[derive(clap::Subcommand)]
pub(crate) enum AgentCommand {
    /// Make an agent, with a key of its own, on a host. It is not started yet
    #[command(mut_arg("runtime", |runtime| runtime.required(true)))]
    Add {
        /// What to call it, here and in Buzz
        name: Name,
        /// The host [default: this computer, or the only one]
        #[arg(long)]
        host: Option<String>,
        /// Use a key from `agent register` on that host, in place of a new one
        #[arg(long, value_name = "NPUB")]
        key: Option<String>,
        #[command(flatten)]
        selection: SelectionArgs,
    },
    /// Check that its harness has the exact model, then let it answer
    Start(AgentArgs),
    /// End its processes, and keep it stopped until the next `agent start`
    Stop(AgentArgs),
    /// Apply what `agent save` changed. If that cannot start, the old run goes on
    Restart(AgentArgs),
    /// Change its runtime, workspace, profile or policies, from its next start or restart
    #[command(after_help = KEPT)]
    Save {
        #[command(flatten)]
        target: AgentArgs,
        #[command(flatten)]
        selection: SelectionArgs,
    },
    /// List the agents on every host
    List {
        /// Only this host's
        #[arg(long)]
        host: Option<String>,
    },
    /// Show its state, what it runs with now, and what it will run with next
    Show(AgentArgs),
    /// Show its log: starts, turns, failures
    Logs {
        #[command(flatten)]
        target: AgentArgs,
        /// Keep printing new lines
        #[arg(long, short)]
        follow: bool,
    },
    /// Show its recent mentions, and why each was or was not answered
    Why(AgentArgs),
    /// Let it use the tool that it is asking for
    Approve {
        #[command(flatten)]
        decision: DecisionArgs,
        /// Approve every tool in the rest of that conversation too
        #[arg(long)]
        always: bool,
    },
    /// Refuse it the tool that it is asking for
    Deny(DecisionArgs),
    /// List, change and forget what it remembers
    Memory(super::memory::MemoryArgs),
    /// Set the name, description or picture that Buzz shows
    Describe {
        #[command(flatten)]
        target: AgentArgs,
        /// The name that Buzz shows
        #[arg(long, value_name = "TEXT")]
        display_name: Option<String>,
        /// Its description
        #[arg(long, value_name = "TEXT")]
        about: Option<String>,
        /// The HTTPS address of its picture
        #[arg(long, value_name = "URL")]
        picture: Option<String>,
    },
    /// Give it another name, here and in Buzz. Its key stays
    Rename {
        /// The agent's name or key
        name: String,
        /// What to call it from now on
        new: Name,
    },
    /// Give it a new key, and put the old one out. It keeps all but its DMs
    RotateKey {
        /// The agent's name or key
        name: String,
        /// Do not ask on a terminal
        #[arg(long)]
        yes: bool,
    },
    /// Hand it to another host; workspace files do not move
    #[command(after_help = KEPT)]
    Move {
        #[command(flatten)]
        target: AgentArgs,
        /// Its new host
        #[arg(long, value_name = "HOST")]
        to: String,
        #[command(flatten)]
        selection: SelectionArgs,
    },
    /// Take it from a lost host, which stays silent if it returns
    #[command(mut_arg("runtime", |runtime| runtime.required(true)))]
    Reassign {
        /// The agent's name or key
        name: String,
        /// Its new host
        #[arg(long, value_name = "HOST")]
        to: String,
        #[command(flatten)]
        selection: SelectionArgs,
    },
    /// Stop it, take it out of its channels, and delete its key, history and home; its workspace stays
    Remove {
        #[command(flatten)]
        target: AgentArgs,
        /// Do not ask on a terminal
        #[arg(long)]
        yes: bool,
    },
    /// Store an existing secret key on this host, for `agent add --key`
    #[command(after_help = KEY_INPUT)]
    Register,
    /// Delete a stopped agent's key from this host; `agent register` brings it back
    Unregister {
        /// An agent's name, or a registered key
        name: String,
    },
    /// List the keys that are registered on this host
    Keys,
    /// Sign its harness in to a subscription, for a runtime with no provider
    Login {
        /// The agent's name or key
        name: String,
    },
}

/// The arguments that name an agent.
#[derive(clap::Args)]
pub(crate) struct AgentArgs {
    /// The agent's name or key
    name: String,
    /// Its host [default: the one that holds it]
    #[arg(long)]
    host: Option<String>,
}

/// The arguments that name a request for approval.
#[derive(clap::Args)]
pub(crate) struct DecisionArgs {
    #[command(flatten)]
    pub target: AgentArgs,
    /// The start of the thread's id, when it waits in several
    #[arg(long, value_name = "ID")]
    pub thread: Option<String>,
}

impl AgentArgs {
    pub(crate) async fn find(&self, owner: &Owner) -> Result<Agent> {
        owner.agent(&self.name, self.host.as_deref()).await
    }

    pub(crate) async fn find_to_remove(&self, owner: &Owner) -> Result<Agent> {
        owner.agent_to_remove(&self.name, self.host.as_deref()).await
    }
}
