//! `beehive harness`.

use std::path::PathBuf;

use super::Terminal;
use super::terminal::{fields, table};
use crate::client::{DefinitionFile, HarnessReport, Operator, ProgramReport, read_definition};
use crate::contract::HarnessState;
use crate::discovery::InstallProgress;
use crate::model::text::list;
use crate::model::{Name, Result};
use crate::store::Layout;

/// The verbs of `beehive harness`.
#[derive(clap::Subcommand)]
pub(super) enum HarnessCommand {
    /// Look for every harness, and show its state, version, path and fix
    List,
    /// Show what one harness would start, and what it can do
    Inspect {
        /// One of `beehive harness list`
        name: Name,
    },
    /// Install a harness into the state folder. It needs Node and npm, or uv for one from PyPI
    Install {
        /// One of `beehive harness list`
        name: Name,
        /// Install them again even if they are there
        #[arg(long)]
        force: bool,
    },
    /// Add any other ACP program as a custom harness, from a JSON file
    Add {
        /// Its definition, or Buzz Desktop's of it
        file: PathBuf,
        /// Replace the custom harness of the same id
        #[arg(long)]
        replace: bool,
    },
    /// Remove a custom harness, or what `install` installed
    Remove {
        /// One of `beehive harness list`
        name: Name,
    },
}

impl HarnessCommand {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        match self {
            Self::List => {
                let spinner = terminal.progress("looking for harnesses");
                let found = Operator::browse(layout)?.harnesses().await;
                spinner.finish_and_clear();
                let (mut reports, skipped) = found?;
                reports.sort_by_key(|report| {
                    (report.state != HarnessState::Available, report.permissions.is_empty())
                });
                terminal.show(&reports, || overview(&reports))?;
                skipped
                    .iter()
                    .for_each(|skipped| terminal.note(format!("note: {}", skipped.error)));
                Ok(())
            }
            Self::Inspect { name } => {
                let report = Operator::browse(layout)?.harness(&name).await?;
                terminal.show(&report, || details(&report))
            }
            Self::Install { name, force } => {
                let operator = Operator::open(layout)?;
                let spinner = terminal.progress("installing");
                let show = |progress: InstallProgress| match progress {
                    InstallProgress::Step(step) => spinner.suspend(|| terminal.note(step)),
                    InstallProgress::Fetched(count) => {
                        spinner.set_message(format!("npm: {count} requests done"))
                    }
                };
                let outcome = operator.install_harness(&name, force, &show).await;
                spinner.finish_and_clear();
                let (report, installed) = outcome?;
                let named =
                    format!("`{}` {}", report.id, report.version.as_deref().unwrap_or_default());
                let named = named.trim_end();
                terminal.show(&report, || {
                    if report.fix.is_some() {
                        format!("The packages of {named} are in place, but it cannot start yet")
                    } else if installed {
                        format!("Installed {named}")
                    } else {
                        format!("{named} is installed already")
                    }
                })?;
                remark(terminal, &report);
                Ok(())
            }
            Self::Add { file, replace } => {
                let operator = Operator::open(layout)?;
                let DefinitionFile { definition, notes } = read_definition(&file)?;
                let report = match replace {
                    true => operator.replace_definition(definition).await?,
                    false => operator.add_definition(definition).await?,
                };
                terminal.show(&report, || format!("Saved the harness `{}`", report.id))?;
                notes.iter().for_each(|note| terminal.note(format!("note: {note}")));
                remark(terminal, &report);
                Ok(())
            }
            Self::Remove { name } => {
                Operator::open(layout)?.remove_harness(&name).await?;
                terminal
                    .show(&serde_json::json!({ "removed": name }), || format!("Removed `{name}`"))
            }
        }
    }
}

/// Tells, beside a result, what the operator should know about its harness.
pub(super) fn remark(terminal: &Terminal, report: &HarnessReport) {
    report.notes.iter().for_each(|note| terminal.note(format!("note: {note}")));
    if let Some(fix) = &report.fix {
        terminal.note(format!(
            "note: `{}` is {}: {}\nnext: {fix}",
            report.id, report.state, report.detail
        ));
    }
}

fn overview(reports: &[HarnessReport]) -> String {
    let row = |report: &HarnessReport| {
        let paths = report.programs.iter().map(|program| program.path.display().to_string());
        let fix = report.fix.iter().map(|fix| format!("fix: {fix}"));
        let notes = report.notes.iter().map(|note| format!("note: {note}"));
        let detail = Some(report.detail.clone()).filter(|detail| !detail.is_empty());
        let lines = paths.chain(detail).chain(fix).chain(notes);
        let version = report.version.clone().unwrap_or("-".into());
        [report.id.clone(), report.state.to_string(), version, lines.collect::<Vec<_>>().join("\n")]
    };
    table(["HARNESS", "STATE", "VERSION", "PATH, OR FIX"], reports.iter().map(row))
}

fn details(report: &HarnessReport) -> String {
    let program = |program: &ProgramReport| {
        let interpreter =
            program.interpreter.iter().map(|path| format!("\n  runs on {}", path.display()));
        let reported = program.reported.iter().map(|reported| format!("\n  reports {reported}"));
        (
            "program",
            format!(
                "{}: {}{}",
                program.name,
                program.path.display(),
                String::from_iter(interpreter.chain(reported))
            ),
        )
    };
    let packages: Vec<_> =
        report.packages.iter().map(|(name, version)| format!("{name}@{version}")).collect();
    let state = [
        ("harness", format!("{} ({})", report.id, report.label)),
        ("state", report.state.to_string()),
        ("detail", report.detail.clone()),
        ("version", report.version.clone().unwrap_or_default()),
    ];
    let abilities = [
        ("plugin", report.plugin.to_string()),
        ("contract", report.contract.clone().unwrap_or_default()),
        (
            "dialects",
            report.dialects.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
        ),
        ("own sign-in", if report.own_login { "yes" } else { "" }.into()),
        ("sign-in files", report.sign_in_files.join("\n")),
        ("sign-in hosts", report.sign_in_hosts.join("\n")),
        ("efforts", report.efforts.join(", ")),
        ("permissions", list(&report.permissions)),
        ("packages", packages.join("\n")),
        ("install hint", report.install_hint.clone()),
        ("install guide", report.install_url.clone()),
        ("note", report.notes.join("\n")),
        ("fix", report.fix.clone().unwrap_or_default()),
    ];
    let pairs = state.into_iter().chain(report.programs.iter().map(program)).chain(abilities);
    fields(pairs.filter(|(_, value)| !value.is_empty()))
}
