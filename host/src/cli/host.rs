//! `beehive host`.

use serde_json::json;

use super::Terminal;
use crate::client::{HostReport, OldRelay, Owner, Pairing};
use crate::model::text::{ago, list};
use crate::model::{Name, RelayUrl, Result};
use crate::store::{Layout, now};

/// The verbs of `beehive host`.
#[derive(clap::Subcommand)]
pub(super) enum HostCommand {
    /// List the hosts, and the runtimes, workspaces and tools of each
    List,
    /// On the owner's computer: pair a host, with the command that its `init` printed
    Add {
        /// The host's name
        name: Name,
        /// The host's public key
        key: String,
        /// The host's relay, which must be this computer's
        #[arg(long, value_name = "URL")]
        relay: Option<RelayUrl>,
    },
    /// Stop listing a host that has no agents
    Remove {
        /// The host's name or key
        name: String,
    },
    /// Go to another relay, such as a Buzz workspace's, with keys, catalog, agents and their notes
    SetRelay {
        /// The new relay
        url: RelayUrl,
        /// Copy nothing from the old relay, which no longer answers
        #[arg(long)]
        skip_old_relay: bool,
    },
    /// On a host: print its pairing command again
    Pairing,
    /// On a host: get into a members-only relay, with the command that `host add` printed
    Attest {
        /// The owner's signed word for this host
        attestation: String,
    },
}

impl HostCommand {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let owner = Owner::open(layout)?;
        match self {
            Self::List => {
                let header =
                    ["HOST", "KEY", "STATE", "AGENTS", "RUNTIMES", "WORKSPACES", "TOOLS", "SKILLS"];
                terminal.table(
                    &owner.host_reports().await?,
                    "No hosts. Run `beehive init --owner KEY --relay URL` on one.",
                    header,
                    |report| {
                        let [agents, runtimes, workspaces, tools, skills] =
                            report.inventory.as_ref().map_or_else(Default::default, |inventory| {
                                [
                                    inventory.agents.to_string(),
                                    list(inventory.runtimes.iter().map(|runtime| &runtime.name)),
                                    list(&inventory.workspaces),
                                    list(&inventory.tools),
                                    list(&inventory.skills),
                                ]
                            });
                        [
                            report.host.name.to_string(),
                            report.host.key.short(),
                            state(report),
                            agents,
                            runtimes,
                            workspaces,
                            tools,
                            skills,
                        ]
                    },
                )
            }
            Self::Add { name, key, relay } => {
                let pairing = owner.pair(name, key.parse()?, relay).await?;
                let Pairing { report: HostReport { host, inventory, .. }, attestation } = &pairing;
                terminal.show(&pairing, || match (inventory, attestation) {
                    (Some(_), _) => format!("Paired `{0}`, which answered with that key. Next: run `beehive agent add NAME --host {0} --runtime R`.", host.name),
                    (None, None) => format!("Listed `{}`, which has not answered yet. Next: run `beehive service start` on it, then `beehive host list` here.", host.name),
                    (None, Some(attestation)) => format!(
                        "Listed `{}`, but the relay admits only members. Either ask its admin to admit {}, or run this on the host:\n\n  beehive host attest {attestation}",
                        host.name, host.key,
                    ),
                })
            }
            Self::Remove { name } => {
                let host = owner.unpair(&name).await?;
                terminal.show(&host, || format!("`{}` is no longer listed.", host.name))
            }
            Self::SetRelay { url, skip_old_relay } => {
                let old = if skip_old_relay { OldRelay::Skip } else { OldRelay::Copy };
                let progress =
                    terminal.progress(format!("Going to {url}, once running turns have ended"));
                let change = owner.set_relay(url, old).await;
                progress.finish_and_clear();
                let change = change?;
                change.warnings.iter().for_each(|it| terminal.note(format!("warning: {it}")));
                terminal.show(&change, || change.in_words())
            }
            Self::Pairing => {
                let computer = owner.computer();
                let command =
                    computer.host_identity()?.pairing_command(&computer.settings()?.relay);
                terminal.show(&json!({ "pairing": command }), || command.clone())
            }
            Self::Attest { attestation } => {
                owner.computer().attest(&attestation)?;
                owner.computer().restart_service_if_shut_out().await?;
                terminal.show(&json!({ "attested": true }), || "The host now shows the owner's attestation. Next: run `beehive service start`.".into())
            }
        }
    }
}

fn state(report: &HostReport) -> String {
    match (&report.inventory, report.last_seen) {
        (Some(_), _) if report.host.is_local => "online (this computer)".into(),
        (Some(_), _) => "online".into(),
        (None, Some(at)) => format!("unknown, last seen {}", ago(at, now())),
        (None, None) => "unknown, never seen".into(),
    }
}
