//! `beehive channel`.

use super::Terminal;
use crate::client::Owner;
use crate::model::Result;
use crate::model::text::{line, list, quoted};
use crate::relay::channels::NAME_LIMIT;
use crate::store::Layout;

/// The verbs of `beehive channel`.
#[derive(clap::Subcommand)]
pub(super) enum ChannelCommand {
    /// List the owner's channels, and the owner's agents in each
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
    },
    /// Take an agent out of a channel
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
                    [
                        line(&channel.name, NAME_LIMIT),
                        channel.id.to_string(),
                        if channel.private { "private" } else { "open" }.into(),
                        channel.members.len().to_string(),
                        list(&listed.agents),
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
            Self::Add { channel, agent } => {
                let done = owner.add_to_channel(&channel, &agent).await?;
                let state = if done.changed { "is now in" } else { "was already in" };
                terminal.show(&done, || {
                    format!("{} {state} {}.", quoted(&agent), quoted(&done.channel.name))
                })
            }
            Self::Remove { channel, agent } => {
                let done = owner.remove_from_channel(&channel, &agent).await?;
                let state = if done.changed { "is no longer in" } else { "was not in" };
                terminal.show(&done, || {
                    format!("{} {state} {}.", quoted(&agent), quoted(&done.channel.name))
                })
            }
        }
    }
}
