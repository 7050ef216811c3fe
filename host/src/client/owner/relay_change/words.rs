//! A change of relay as the owner reads it.

use super::{CopiedChannel, RelayChange};
use crate::model::text::{list, quoted};

impl RelayChange {
    /// What went along, and what to do next.
    pub fn in_words(&self) -> String {
        let Self { from, to, agents, channels, other_hosts, .. } = self;
        if from == to {
            return format!("This computer is on {to} already.");
        }
        let channel =
            |CopiedChannel { name, former_name, .. }: &CopiedChannel| match name == former_name {
                true => quoted(name),
                false => format!("{} (since {} is taken there)", quoted(name), quoted(former_name)),
            };
        let mut lines = vec![
            format!("This computer is now on {to}."),
            format!("Agents: {}.", list(agents)),
            format!(
                "Channels made there, with you and your agents: {}.",
                list(channels.iter().map(channel))
            ),
            "Messages stay on the old relay.".into(),
        ];
        for host in other_hosts {
            lines.push(format!("Next, on `{}`:\n  {}", host.name, host.commands.join("\n  ")));
        }
        if other_hosts.is_empty() {
            lines.push(
                "Next: run `beehive channel list`, and `beehive channel add CHANNEL NAME`.".into(),
            );
        }
        lines.join("\n")
    }
}
