//! `beehive completions` and `beehive man`.

use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::{Cli, Terminal};
use crate::model::{Context, Result};

/// The arguments of `beehive completions`.
#[derive(clap::Args)]
#[command(after_help = "To load it, add one of these to the shell's start-up file:
  bash: eval \"$(beehive completions bash)\"
  zsh:  source <(beehive completions zsh)     # after compinit
  fish: beehive completions fish | source")]
pub(super) struct CompletionsArgs {
    /// The shell to complete in
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl CompletionsArgs {
    pub(super) fn run(self, terminal: &Terminal) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "beehive", &mut script);
        let script = String::from_utf8_lossy(&script);
        terminal.show(&json!({ "script": script }), || script.to_string())
    }
}

/// The arguments of `beehive man`.
#[derive(clap::Args)]
pub(super) struct ManArgs {
    /// Where to write them, such as ~/.local/share/man/man1
    dir: PathBuf,
}

impl ManArgs {
    pub(super) fn run(self, terminal: &Terminal) -> Result<()> {
        let shown = self.dir.display();
        let mut root = Cli::command().disable_help_subcommand(true);
        root.build();
        std::fs::create_dir_all(&self.dir)
            .and_then(|()| write_pages(&root, &self.dir))
            .context(format_args!("cannot write the pages into {shown}"))
            .map_err(|error| error.with_hint("run `beehive man DIR` with a folder of yours"))?;
        terminal.show(&json!({ "path": self.dir.to_string_lossy() }), || {
            format!("Wrote the pages into {shown}. If man looks there, run `man beehive`.")
        })
    }
}

fn write_pages(command: &clap::Command, folder: &Path) -> std::io::Result<()> {
    // An empty date is left out of the title line, which moves the version into its place.
    let page = clap_mangen::Man::new(command.clone()).date(" ");
    page.source(concat!("Beehive ", env!("CARGO_PKG_VERSION"))).generate_to(folder)?;
    command.get_subcommands().try_for_each(|below| write_pages(below, folder))
}
