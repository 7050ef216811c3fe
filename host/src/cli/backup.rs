//! `beehive backup` and `restore`.

use std::path::PathBuf;

use secrecy::ExposeSecret;

use super::Terminal;
use super::terminal::fields;
use crate::cli::values::one_of;
use crate::client::{BackupSummary, ThisComputer};
use crate::model::text::list;
use crate::model::{Error, Result, Secrets};
use crate::store::Layout;

/// The arguments of `beehive backup`.
#[derive(clap::Args)]
#[command(after_help = "The passphrase comes from a hidden prompt, or from standard input.")]
pub(super) struct BackupArgs {
    /// A new file, or an earlier backup to replace
    file: PathBuf,
}

impl BackupArgs {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let computer = ThisComputer::open(layout)?;
        computer.can_back_up(&self.file).await?;
        let passphrase = terminal.hidden("A passphrase for the backup")?;
        if terminal.is_interactive()
            && terminal.hidden("The same again")?.expose_secret() != passphrase.expose_secret()
        {
            return Err(Error::invalid(
                "the passphrases differ",
                "run `beehive backup FILE` again",
            ));
        }
        let contents = computer.backup(&self.file, &passphrase).await?;
        if contents.conversations_without_files > 0 {
            terminal.note(
                "warning: conversations' files are not in the backup, nor is their unpublished \
                 work. `beehive conversation list` shows which have any, and \
                 `beehive conversation fetch ID` saves the commits of one.",
            );
        }
        terminal.show(&contents, || {
            let left_out = "Workspaces, agents' homes and installed harnesses are not in it.";
            format!("Saved {}\n{}{left_out}", contents.file.display(), describe(&contents))
        })
    }
}

/// The arguments of `beehive restore`.
#[derive(clap::Args)]
#[command(after_help = "The passphrase comes from a hidden prompt, or from standard input.")]
pub(super) struct RestoreArgs {
    /// What `beehive backup` wrote
    file: PathBuf,
    /// Where secrets are kept [default: as on the host that was backed up]
    #[arg(long, ignore_case = true, value_parser = one_of::<Secrets>())]
    secrets: Option<Secrets>,
}

impl RestoreArgs {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        ThisComputer::can_restore(&layout, &self.file)?;
        let passphrase = terminal.hidden("The backup's passphrase")?;
        let contents =
            ThisComputer::restore(&layout, &self.file, &passphrase, self.secrets).await?;
        if contents.conversations_without_files > 0 {
            terminal.note(format!(
                "warning: a backup does not hold conversations' files. To keep their unpublished \
                 work, copy `conversations` and `mirrors` from the earlier state folder into {} \
                 before you start an agent.",
                layout.root().display()
            ));
        }
        terminal.show(&contents, || {
            let next = "Every agent is stopped. Stop the old host for good, run `beehive doctor`, \
                        then `beehive agent start NAME`.";
            format!("Restored {}\n{}{next}", layout.root().display(), describe(&contents))
        })
    }
}

fn describe(contents: &BackupSummary) -> String {
    let BackupSummary { host, agents, secrets, .. } = contents;
    fields([("Host", list(host)), ("Agents", list(agents)), ("Secrets", secrets.to_string())])
}
