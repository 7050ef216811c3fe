//! `beehive operation`.

use super::Terminal;
use crate::client::Owner;
use crate::model::Result;
use crate::model::text::{ago, line};
use crate::store::{Layout, now};

/// The verbs of `beehive operation`.
#[derive(clap::Subcommand)]
pub(super) enum OperationCommand {
    /// List the agent commands given from this computer, and how each ended
    List,
    /// Send a command again; a host carries each out only once
    Retry {
        /// The start of its id in `beehive operation list`
        id: String,
    },
}

impl OperationCommand {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let owner = Owner::open(layout)?;
        match self {
            Self::List => {
                let header = ["ID", "WHEN", "COMMAND", "AGENT", "HOST", "STATE"];
                terminal.table(
                    &owner.operations().await?,
                    "No operations yet.",
                    header,
                    |operation| {
                        let why = operation
                            .error
                            .as_ref()
                            .map(|error| format!(": {}", line(&error.message, 100)));
                        let id = operation.id.to_string()[..8].into();
                        let state = format!("{}{}", operation.state, why.unwrap_or_default());
                        [
                            id,
                            ago(operation.at, now()),
                            operation.verb.into(),
                            operation.agent.to_string(),
                            operation.host.to_string(),
                            state,
                        ]
                    },
                )
            }
            Self::Retry { id } => terminal.show(&owner.retry(&id).await?, || "Done.".into()),
        }
    }
}
