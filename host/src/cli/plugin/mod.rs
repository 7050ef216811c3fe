//! `beehive plugin`.

mod install;
mod publish;
mod views;

use std::path::PathBuf;

use serde_json::json;

use self::install::{PluginInstallArgs, PluginUpdateArgs, ProofArgs};
use self::publish::{PluginPushArgs, PluginSignArgs};
use super::Terminal;
use super::signals::interruption;
use crate::cli::values::one_of;
use crate::client::{LiveTest, Operator, read_definition};
use crate::discovery::InstallProgress;
use crate::kit::{self, KitCheck};
use crate::model::catalog::effort::Effort;
use crate::model::text::list;
use crate::model::{Error, ModelId, Name, Result};
use crate::store::Layout;

/// The verbs of `beehive plugin`.
#[derive(clap::Subcommand)]
pub(super) enum PluginCommand {
    /// List the installed and the bundled plugins
    List,
    /// Show what a plugin may do
    Inspect {
        /// A plugin's name, or a file or an address that is not installed
        plugin: String,
        #[command(flatten)]
        proof: ProofArgs,
    },
    /// Install or upgrade a plugin, after showing what it may do
    Install(PluginInstallArgs),
    /// Look for newer versions where the plugins came from, and ask before installing each
    Update(PluginUpdateArgs),
    /// Remove an installed plugin; running agents keep it until they stop
    Remove {
        /// One of `beehive plugin list`
        name: Name,
    },
    /// Start a Rust crate for a contract: the code that a plugin is made from
    New {
        /// A new folder, whose name becomes the harness's id
        dir: PathBuf,
    },
    /// Build a contract into a plugin that can be installed
    Build {
        /// The crate's folder, or a core module that is already built
        dir: PathBuf,
        /// Where to write the component [default: DIR/plugin.wasm]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Replay a contract's transcripts, and expect it to refuse altered ones
    Test(PluginTestArgs),
    /// Sign a plugin with a minisign key
    Sign(PluginSignArgs),
    /// Publish a plugin, with its signature, in an OCI registry
    Push(PluginPushArgs),
}

/// The arguments of `beehive plugin test`.
#[derive(clap::Args)]
pub(super) struct PluginTestArgs {
    /// The folder that holds `transcripts`; a crate is built first
    dir: PathBuf,
    /// The component to test [default: DIR/plugin.wasm]
    #[arg(long, value_name = "FILE")]
    component: Option<PathBuf>,
    /// First try the real harness against a loopback provider, installing it if need be, and record its transcripts
    #[arg(long)]
    live: bool,
    /// The one harness to run live [default: all]
    #[arg(long, requires = "live", value_name = "ID")]
    harness: Option<Name>,
    /// The model to name in a live run; no real one is called
    #[arg(long, requires = "live", default_value = "kit-model")]
    model: ModelId,
    /// The effort to check in a live run
    #[arg(long, requires = "live", ignore_case = true, value_parser = one_of::<Effort>())]
    effort: Option<Effort>,
    /// A custom harness to run live, through a template of the plugin
    #[arg(long, requires = "live", value_name = "FILE")]
    definition: Option<PathBuf>,
}

impl PluginCommand {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        match self {
            Self::List => {
                let plugins = Operator::browse(layout)?.plugins().await?;
                terminal.table(&plugins, "No plugins.", views::HEADER, views::row)?;
                for error in plugins.iter().filter_map(|plugin| plugin.error.as_ref()) {
                    terminal.note(format!("warning: {error}"));
                }
                Ok(())
            }
            Self::Inspect { plugin, proof } => {
                let operator = Operator::browse(layout)?;
                if plugin.contains('/')
                    || plugin.to_ascii_lowercase().ends_with(".wasm")
                    || proof.sha256.is_some()
                {
                    let candidate =
                        operator.fetch_plugin(&plugin, &proof.request(terminal)?).await?;
                    return terminal.show(&candidate, || views::candidate(&candidate));
                }
                let plugin = operator.plugin(&plugin.parse()?).await?;
                terminal.show(&plugin, || views::plugin(&plugin))
            }
            Self::Install(install) => install.run(&Operator::open(layout)?, terminal).await,
            Self::Update(update) => update.run(&Operator::open(layout)?, terminal).await,
            Self::Sign(sign) => sign.run(&Operator::browse(layout)?, terminal).await,
            Self::Push(push) => push.run(&Operator::browse(layout)?, terminal).await,
            Self::Remove { name } => {
                let removed = Operator::open(layout)?.remove_plugin(&name)?;
                terminal.show(&removed, || match removed.runtimes.as_slice() {
                    [] => format!("Removed `{name}`."),
                    runtimes => format!(
                        "Removed `{name}`. Running agents keep it until they stop. Runtimes that used it: {}.",
                        list(runtimes)
                    ),
                })
            }
            Self::New { dir } => {
                let id = kit::scaffold(&dir)?;
                let shown = dir.display();
                terminal.show(&json!({ "id": id, "path": dir.to_string_lossy() }), || {
                    format!("Wrote a contract for `{id}`. Edit {shown}/src/lib.rs, then run `beehive plugin test {shown}`.")
                })
            }
            Self::Build { dir, out } => {
                let built = Operator::browse(layout)?.build_plugin(&dir, out).await?;
                terminal.show(&built, || {
                    format!("Built {}\nSHA-256 {}", built.path.display(), built.digest)
                })
            }
            Self::Test(test) => test.run(&Operator::browse(layout)?, terminal).await,
        }
    }
}

impl PluginTestArgs {
    async fn run(self, operator: &Operator, terminal: &Terminal) -> Result<()> {
        let definition =
            self.definition.as_deref().map(read_definition).transpose()?.map(|it| it.definition);
        let live = self.live.then_some(LiveTest {
            harness: self.harness,
            model: self.model,
            effort: self.effort,
            definition,
        });
        if self.live {
            terminal.note(
                "Running the real harness against a loopback provider, which can take a minute.",
            );
        }
        let interrupted = interruption()?;
        let progress = |progress: InstallProgress| {
            if let InstallProgress::Step(step) = progress {
                terminal.note(step);
            }
        };
        let testing = operator.test_plugin(&self.dir, self.component.as_deref(), live, &progress);
        // Returning, unlike dying of the signal, removes the temporary host.
        let checks = tokio::select! {
            checks = testing => checks?,
            () = interrupted => return Err(Error::refused("interrupted", "run the command again")),
        };
        let failed: Vec<&KitCheck> = checks.iter().filter(|check| check.failed()).collect();
        // Under `--json` a failure prints one value, the error, so that names every fault.
        if failed.is_empty() || !terminal.json {
            terminal.show(&checks, || views::checks(&checks))?;
        }
        if failed.is_empty() {
            return Ok(());
        }
        let mut message = format!("{} of {} checks failed", failed.len(), checks.len());
        if terminal.json {
            message += &format!(":\n{}", views::checks(failed));
        }
        Err(Error::refused(message, "mend the contract, and run the command again"))
    }
}
