//! `beehive driver`.

use std::path::PathBuf;

use super::Terminal;
use crate::client::Operator;
use crate::model::Result;
use crate::model::catalog::tool_server::Bridge;
use crate::store::Layout;

/// The verbs of `beehive driver`.
#[derive(clap::Subcommand)]
pub(super) enum DriverCommand {
    /// Offer Buzz's own `buzz-acp`, which an agent gets with `--driver buzz-acp`
    Add {
        /// The path of `buzz-acp`, or its name on PATH
        #[arg(long, value_name = "PATH", default_value = "buzz-acp")]
        acp: PathBuf,
        /// The path of Buzz's command line, or its name on PATH
        #[arg(long, value_name = "PATH", default_value = "buzz")]
        cli: PathBuf,
    },
    /// Show the external driver that this host offers
    List,
}

impl DriverCommand {
    pub(super) fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let operator = Operator::open(layout)?;
        if let Self::Add { acp, cli } = self {
            operator.set_bridge(&acp, &cli)?;
            terminal.note("buzz-acp holds the key of each agent that it drives, and the one-answer rule does not cover it.");
        }
        terminal.table(
            &operator.list::<Bridge>()?,
            "Only the built-in driver. Run `beehive driver add`.",
            ["NAME", "PROGRAM", "CLI"],
            |bridge| {
                [
                    bridge.name.to_string(),
                    bridge.acp.display().to_string(),
                    bridge.cli.display().to_string(),
                ]
            },
        )
    }
}
