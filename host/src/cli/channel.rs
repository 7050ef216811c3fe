//! `beehive channel`.

use super::Terminal;
use crate::client::Owner;
use crate::model::text::{line, list, quoted};
use crate::model::{Name, Result};
use crate::relay::channels::NAME_LIMIT;
use crate::store::Layout;

/// The verbs of `beehive channel`.
#[derive(clap::Subcommand)]
pub(super) enum ChannelCommand {
    /// List the owner's channels, and the owner's agents in each, with their workspaces there
    List,
    /// Make a channel that everyone in the workspace can read and post to
    Create {
        /// The channel's name
        name: String,
        /// Only its members can read and post
        #[arg(long)]
        private: bool,
    },
    /// Let an agent hear and answer mentions in a channel
    Add {
        /// The channel's name or id
        channel: String,
        /// The agent's name or key
        agent: String,
        /// Where its threads there work from their next turn: one of `beehive workspace list` on its host
        #[arg(long, value_name = "NAME")]
        workspace: Option<Name>,
        /// Let them work in the agent's usual workspace again
        #[arg(long, conflicts_with = "workspace")]
        default_workspace: bool,
    },
    /// Take an agent out of a channel, and end the workspace that it has there
    Remove {
        /// The channel's name or id
        channel: String,
        /// The agent's name or key
        agent: String,
    },
}

impl ChannelCommand {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let owner = Owner::open(layout)?;
        match self {
            Self::List => terminal.table(
                &owner.channels().await?,
                "No channels. Run `beehive channel create NAME`, or join one in Buzz.",
                ["CHANNEL", "ID", "ACCESS", "MEMBERS", "AGENTS"],
                |listed| {
                    let channel = &listed.channel;
                    let agent = |name: &Name| match listed.workspaces.get(name) {
                        Some(workspace) => format!("{name} (in {workspace})"),
                        None if listed.workspace_unknown.contains(name) => {
                            format!("{name} (its host is silent)")
                        }
                        None => name.to_string(),
                    };
                    [
                        line(&channel.name, NAME_LIMIT),
                        channel.id.to_string(),
                        if channel.private { "private" } else { "open" }.into(),
                        channel.members.len().to_string(),
                        list(listed.agents.iter().map(agent)),
                    ]
                },
            ),
            Self::Create { name, private } => {
                let channel = owner.create_channel(&name, private).await?;
                terminal.show(&channel, || {
                    let name = quoted(&channel.name);
                    format!("Created {name}. Next: run `beehive channel add CHANNEL AGENT`.")
                })
            }
            Self::Add { channel, agent, workspace, default_workspace } => {
                let workspace = if default_workspace { Some(None) } else { workspace.map(Some) };
                let place = match &workspace {
                    Some(Some(name)) => format!(
                        " Its threads there go on in `{name}`. Their earlier work stays in `beehive conversation list`."
                    ),
                    Some(None) => " Its threads there go on in its usual workspace.".into(),
                    None => String::new(),
                };
                let done = owner.add_to_channel(&channel, &agent, workspace).await?;
                let state = if done.changed { "is now in" } else { "was already in" };
                terminal.show(&done, || {
                    format!("{} {state} {}.{place}", quoted(&agent), quoted(&done.channel.name))
                })
            }
            Self::Remove { channel, agent } => {
                let done = owner.remove_from_channel(&channel, &agent).await?;
                if let Some(warning) = &done.warning {
                    terminal.note(format!("warning: {warning}"));
                }
                let state = if done.changed { "is no longer in" } else { "was not in" };
                terminal.show(&done, || {
                    format!("{} {state} {}.", quoted(&agent), quoted(&done.channel.name))
                })
            }
        }
    }
}
