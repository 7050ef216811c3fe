//! `beehive network`.

use serde_json::json;

use super::Terminal;
use super::terminal::table;
use super::values::one_of;
use crate::client::{ListedHost, LoggedContact, NetworkList, Operator};
use crate::model::catalog::network::{AllowedHost, HostRule, NetworkMode};
use crate::model::text::{ago, list};
use crate::model::{Name, Result};
use crate::store::{Layout, now};

/// The verbs of `beehive network`.
#[derive(clap::Subcommand)]
pub(super) enum NetworkCommand {
    /// Choose how much of the internet agents reach
    Set {
        /// The mode
        #[arg(ignore_case = true, value_parser = one_of::<NetworkMode>())]
        mode: NetworkMode,
        /// Only in this workspace, whatever the host's mode is
        #[arg(long, value_name = "NAME")]
        workspace: Option<Name>,
    },
    /// Let agents reach a host, even a private one, or a port of this computer
    Allow {
        /// A name, an address or a URL. With no port, every port; `localhost` needs one
        #[arg(value_name = "HOST[:PORT]")]
        host: String,
        /// Only in this workspace
        #[arg(long, value_name = "NAME")]
        workspace: Option<Name>,
    },
    /// Take back what `network allow` or an owner's `!allow` has opened
    Remove {
        /// With no port, all entries of that host
        #[arg(value_name = "HOST[:PORT]")]
        host: String,
        /// What was allowed for this workspace
        #[arg(long, value_name = "NAME")]
        workspace: Option<Name>,
    },
    /// Show the mode, each listed host, and where it comes from
    List {
        /// Only what counts in this workspace
        #[arg(long, value_name = "NAME")]
        workspace: Option<Name>,
    },
    /// Show what agents have reached, and what they were refused
    Log {
        /// Only from this workspace
        #[arg(long, value_name = "NAME")]
        workspace: Option<Name>,
        /// How many of the latest rows to show
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=100_000))]
        rows: u32,
    },
}

impl NetworkCommand {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        match self {
            Self::Set { mode, workspace } => {
                Operator::open(layout)?.set_network_mode(workspace.as_ref(), Some(mode))?;
                terminal.show(&json!({ "mode": mode, "workspace": workspace }), || {
                    format!("The network is now `{mode}`{}.", place(workspace.as_ref()))
                })
            }
            // The host is parsed here, since clap would repeat a URL's password in its error.
            Self::Allow { host, workspace } => {
                let operator = Operator::open(layout)?;
                let (allowed, mode) =
                    operator.allow_host(workspace.as_ref(), host.parse()?).await?;
                if mode == NetworkMode::None {
                    terminal.note("The network is `none`, so it counts only after `beehive network set listed`.");
                }
                terminal.show(&allowed, || describe_allowed(&allowed, workspace.as_ref()))
            }
            Self::Remove { host, workspace } => {
                let rule: HostRule = host.parse()?;
                let removed =
                    Operator::open(layout)?.remove_host(workspace.as_ref(), &rule).await?;
                terminal.show(&json!({ "removed": removed }), || {
                    format!("Removed {}{}.", list(&removed), place(workspace.as_ref()))
                })
            }
            Self::List { workspace } => {
                let listed = Operator::browse(layout)?.network_list(workspace.as_ref()).await?;
                terminal.show(&listed, || describe_list(&listed, workspace.as_ref()))
            }
            Self::Log { workspace, rows } => terminal.table(
                &Operator::browse(layout)?.network_log(workspace.as_ref(), rows)?,
                "No agent has used the network.",
                ["LAST", "AGENT", "WORKSPACE", "HOST", "TIMES", "OUTCOME"],
                log_row,
            ),
        }
    }
}

fn place(workspace: Option<&Name>) -> String {
    workspace.map(|name| format!(" in the workspace `{name}`")).unwrap_or_default()
}

fn describe_allowed(
    AllowedHost { rule, is_private }: &AllowedHost,
    workspace: Option<&Name>,
) -> String {
    let remark = match (rule.port.filter(|_| rule.host.is_loopback()), is_private) {
        (Some(port), _) => format!(" From their next turn they find it at 127.0.0.1:{port}."),
        (None, true) => " It is not a public host.".into(),
        (None, false) => String::new(),
    };
    format!("Agents{} may reach `{rule}`.{remark}", place(workspace))
}

fn describe_list(listed: &NetworkList, workspace: Option<&Name>) -> String {
    let mut text = format!("The network is `{}`{}.\n", listed.mode, place(workspace));
    for (name, mode) in listed.workspace_modes.iter().filter(|_| workspace.is_none()) {
        text += &format!("It is `{mode}`{}.\n", place(Some(name)));
    }
    if listed.mode == NetworkMode::None {
        text += "Only sign-in hosts count under it. `beehive network set listed` opens the rest.\n";
    }
    match listed.hosts.is_empty() {
        true => text + "No host is listed. Run `beehive network allow HOST`.",
        false => text + "\n" + &table(["HOST", "FOR", "FROM"], listed.hosts.iter().map(list_row)),
    }
}

fn list_row(ListedHost { entry, workspace, agent, harness }: &ListedHost) -> [String; 3] {
    let whom = (workspace.as_ref().map(|name| format!("the workspace {name}")))
        .or(agent.as_ref().map(|name| format!("the agent {name}")))
        .or(harness.as_ref().map(|id| format!("{id} with no provider")));
    let private = if entry.may_be_private { " (may be private)" } else { "" };
    [entry.rule.to_string(), whom.unwrap_or("all".into()), format!("{}{private}", entry.source)]
}

fn log_row(LoggedContact { contact, name }: &LoggedContact) -> [String; 6] {
    let separator = if contact.reason.is_empty() { "" } else { ": " };
    [
        ago(contact.at, now()),
        name.as_ref().map_or_else(|| contact.agent.short(), Name::to_string),
        contact.workspace.as_ref().map_or("-".into(), Name::to_string),
        contact.destination.clone(),
        contact.count.to_string(),
        format!("{}{separator}{}", contact.outcome, contact.reason),
    ]
}
