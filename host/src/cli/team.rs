//! `beehive export` and `apply`.

use std::io::{IsTerminal, Write, stdout};
use std::path::PathBuf;

use secrecy::ExposeSecret;
use serde_json::json;

use super::Terminal;
use super::provider_answers::TerminalAnswers;
use crate::client::{Change, Plan, PlanSecrets, Team};
use crate::model::team::TeamFile;
use crate::model::text::line;
use crate::model::{Context, Result};
use crate::store::Layout;

/// The arguments of `beehive export`.
#[derive(clap::Args)]
pub(super) struct ExportArgs {
    /// Print the file's JSON Schema instead, for an editor
    #[arg(long)]
    schema: bool,
}

/// The arguments of `beehive apply`.
#[derive(clap::Args)]
#[command(
    after_help = "Missing credentials come from hidden prompts, or from standard input as lines of ID=VALUE. `--dry-run` shows the ids."
)]
pub(super) struct ApplyArgs {
    /// A TOML file, such as `beehive export` prints
    file: PathBuf,
    /// Check it and show what would change, but change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also remove whatever this host has and the file lacks
    #[arg(long)]
    prune: bool,
    /// Agree to what the file grants and removes, without a question
    #[arg(long, short)]
    yes: bool,
}

impl ExportArgs {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        if self.schema {
            return Terminal { json: true }.show(&TeamFile::schema(), String::new);
        }
        let (file, gap) = Team::open(layout)?.export().await?;
        gap.iter().for_each(|gap| terminal.note(format!("warning: {gap}.")));
        let text = file.to_toml()?;
        if terminal.json || stdout().is_terminal() {
            return terminal.show(&file, || text);
        }
        // A file gets every character, also those that a terminal must not be sent.
        match stdout().write_all(text.as_bytes()) {
            Err(cause) if cause.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot print"),
        }
    }
}

impl ApplyArgs {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let team = Team::open(layout)?;
        let progress = terminal.progress("Checking the file");
        let plan = team.plan(&self.file, self.prune).await;
        progress.finish_and_clear();
        let mut plan = plan?;
        if self.dry_run || plan.changes.is_empty() {
            return terminal.show(&report(&plan, false, &[]), || plan.in_words());
        }
        terminal.note(plan.in_words());
        let is_asked = plan.has_grants() || (plan.has_removals() && terminal.is_interactive());
        if is_asked && !self.yes {
            terminal.confirm("Apply all this?", "--yes")?;
        }
        ask_for_secrets(&mut plan.secrets, terminal)?;
        let progress = std::cell::OnceCell::new();
        let begins = |change: &Change| {
            // A provider may need the terminal for its sign-in.
            if change.kind != "provider" {
                let bar = progress.get_or_init(|| terminal.progress(""));
                bar.set_message(line(&change.to_string(), 100));
            }
        };
        let outcome = team.apply(&plan, true, &mut TerminalAnswers::new(terminal), begins).await;
        progress.get().inspect(|bar| bar.finish_and_clear());
        let warnings = outcome?;
        warnings.iter().for_each(|warning| terminal.note(format!("warning: {warning}")));
        terminal.show(&report(&plan, true, &warnings), || match plan.changes.len() {
            1 => "Made 1 change.".into(),
            count => format!("Made {count} changes."),
        })
    }
}

fn ask_for_secrets(secrets: &mut PlanSecrets, terminal: &Terminal) -> Result<()> {
    let needed = secrets.needed().to_vec();
    if !needed.is_empty() && !terminal.is_interactive() {
        return secrets.give_lines(&terminal.text("standard input", PlanSecrets::INPUT_LIMIT)?);
    }
    for secret in &needed {
        let condition = if secret.is_optional { ", if it takes one" } else { "" };
        let what = line(&format!("{}{condition}", secret.about), 300);
        while let Err(error) = secrets.give(secret, terminal.hidden(&what)?.expose_secret()) {
            terminal.note(format!("{error}."));
        }
    }
    Ok(())
}

fn report(plan: &Plan, applied: bool, warnings: &[String]) -> serde_json::Value {
    let mut report = json!(plan);
    report["applied"] = applied.into();
    report["warnings"] = json!(warnings);
    report
}
