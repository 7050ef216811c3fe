//! `beehive service`.

use std::io::Write;

use serde_json::json;

use super::drain::DrainView;
use super::terminal::fields;
use super::{Terminal, signals};
use crate::client::{ThisComputer, UnitScope};
use crate::model::catalog::limits::Limit;
use crate::model::text::ago;
use crate::model::{Context, Error, Result};
use crate::relay::LinkState;
use crate::service::Status;
use crate::store::{Layout, now};

/// The verbs of `beehive service`.
#[derive(clap::Subcommand)]
pub(super) enum ServiceCommand {
    /// Run in the foreground, as a service manager wants it
    Run {
        /// Leave the terminal's session, and report the start on standard output
        #[arg(long, hide = true)]
        detached: bool,
    },
    /// Start in the background, and return when it is ready
    Start,
    /// Stop, and return when no process is left; agents resume at the next start
    Stop {
        /// First let the running turns end, while no new one begins
        #[arg(long)]
        drain: bool,
        /// How long to wait for them [default: the limit `drain`]
        #[arg(long, value_name = "SECONDS", requires = "drain", value_parser = seconds())]
        timeout: Option<u64>,
    },
    /// Let the running turns end, then start again from the binary that is installed now
    Restart {
        /// How long to wait for them [default: the limit `drain`]
        #[arg(long, value_name = "SECONDS", value_parser = seconds())]
        timeout: Option<u64>,
    },
    /// Show its relay connection and its agents; fails unless it runs
    Status,
    /// Have systemd or launchd start it now, at boot and after a crash
    Install {
        /// For the whole system, in place of this user
        #[arg(long)]
        system: bool,
        /// Only print the unit
        #[arg(long)]
        print: bool,
        /// Stop it, and remove the unit
        #[arg(long, conflicts_with = "print")]
        remove: bool,
    },
}

fn seconds() -> clap::builder::RangedU64ValueParser {
    clap::value_parser!(u64).range(..=Limit::MOST)
}

impl ServiceCommand {
    /// Whether it may be meant for an older service, under which the database must not be upgraded.
    pub(super) fn leaves_database_alone(&self) -> bool {
        matches!(self, Self::Stop { .. } | Self::Restart { .. } | Self::Status)
    }

    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        match self {
            Self::Run { detached } => serve(layout, detached).await,
            Self::Start => {
                let started = ThisComputer::open(layout.clone())?.ensure_service().await?;
                terminal.note(if started {
                    "Started the service."
                } else {
                    "The service was running already."
                });
                show(&layout, terminal).await
            }
            Self::Restart { timeout } => {
                let mut view = DrainView::new(terminal);
                let drained =
                    ThisComputer::restart_service(&layout, timeout, |it| view.show(it)).await?;
                view.finish(drained.as_ref());
                terminal.note(match drained {
                    Some(_) => "Restarted the service.",
                    None => "The service was not running. Started it.",
                });
                let status = running(&layout).await?;
                let mut value = value(&status);
                value["interrupted"] = json!(drained.unwrap_or_default().interrupted);
                terminal.show(&value, || describe(&status))
            }
            Self::Stop { drain, timeout } => {
                let mut view = DrainView::new(terminal);
                let drained =
                    ThisComputer::end_service(&layout, drain, timeout, |it| view.show(it)).await?;
                view.finish(drained.as_ref());
                let was_running = drained.is_some();
                let text = if was_running {
                    "Stopped the service."
                } else {
                    "The service was not running."
                };
                let mut value = json!({ "state": "stopped", "was_running": was_running });
                if drain {
                    value["interrupted"] = json!(drained.unwrap_or_default().interrupted);
                }
                terminal.show(&value, || text.into())
            }
            Self::Status => show(&layout, terminal).await,
            Self::Install { system, print, remove } => {
                let computer = ThisComputer::open(layout)?;
                let scope = if system { UnitScope::System } else { UnitScope::User };
                if print {
                    let unit = computer.service_unit(scope)?;
                    terminal.show(&unit, || unit.text.clone())
                } else if remove {
                    let path = computer.uninstall_service(scope).await?;
                    terminal.show(&json!({ "removed": path }), || {
                        format!("Removed {}.", path.display())
                    })
                } else {
                    let mut view = DrainView::new(terminal);
                    let installed = computer.install_service(scope, |it| view.show(it)).await?;
                    drop(view);
                    terminal.show(&installed, || {
                        format!(
                            "Installed and started {}.\n{}",
                            installed.path.display(),
                            installed.notes.join("\n")
                        )
                    })
                }
            }
        }
    }
}

async fn serve(layout: Layout, detached: bool) -> Result<()> {
    ThisComputer::adopt_network_variables(&layout)?;
    if detached {
        nix::unistd::setsid().context("cannot detach")?;
    }
    let mut process = signals::begin_hosting()?;
    process.program = std::env::args_os().next().filter(|_| !detached);
    let starting = async { ThisComputer::open(layout)?.start_service_here().await };
    let started = starting.await;
    if detached {
        // Whoever started it may have gone.
        let _ = writeln!(std::io::stdout(), "{}", json!(started.as_ref().map(drop)));
    }
    let service = started?;
    tracing::info!("the service is ready");
    let successor = service.run(process).await?;
    tracing::info!("the service has stopped");
    successor.map_or(Ok(()), |successor| Err(successor.execute()))
}

async fn show(layout: &Layout, terminal: &Terminal) -> Result<()> {
    let status = running(layout).await?;
    terminal.show(&value(&status), || describe(&status))
}

async fn running(layout: &Layout) -> Result<Status> {
    let stopped = || match ThisComputer::is_set_up(layout) {
        true => Error::not_found("the service is stopped", "run `beehive service start`"),
        false => Layout::not_set_up(),
    };
    ThisComputer::service_status(layout).await?.ok_or_else(stopped)
}

fn value(status: &Status) -> serde_json::Value {
    let mut value = json!(status);
    value["state"] = "running".into();
    value
}

fn describe(status: &Status) -> String {
    let connection = match &status.connection {
        LinkState::Connecting => "connecting".into(),
        LinkState::Connected => "connected".into(),
        LinkState::Down(error) => format!("not connected: {error}"),
    };
    let name = status.relay_name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let why = status.catalog_error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    fields(
        [
            (
                "service",
                format!(
                    "running, version {}, process {}, started {}",
                    status.version,
                    status.pid,
                    ago(status.started, now())
                ),
            ),
            ("host", format!("{} {}", status.name, status.key)),
            ("relay", format!("{}{name}, {connection}", status.relay)),
            (
                "catalog",
                format!(
                    "revision {} saved, {} loaded{why}",
                    status.saved_revision, status.loaded_revision
                ),
            ),
            ("agents", status.agents.to_string()),
        ]
        .into_iter()
        .chain(
            status.drain.iter().map(|drain| {
                ("draining", [vec![drain.headline()], drain.lines()].concat().join("\n"))
            }),
        )
        .chain(status.faults.iter().map(|fault| ("fault", fault.to_string()))),
    )
}
