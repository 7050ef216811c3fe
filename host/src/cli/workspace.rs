//! `beehive workspace`.

use std::path::PathBuf;

use serde_json::json;

use super::Terminal;
use crate::client::Operator;
use crate::model::text::list;
use crate::model::{Name, Result, Workspace};
use crate::store::Layout;

/// The verbs of `beehive workspace`.
#[derive(clap::Subcommand)]
pub(super) enum WorkspaceCommand {
    /// Offer a folder for agents to work in
    Add {
        /// What to call it in `agent add --workspace`
        name: Name,
        /// A folder that exists. Agents can change everything in it
        dir: PathBuf,
        /// A further path that the sandbox lets its agents read and run, such as a toolchain
        #[arg(long, value_name = "PATH")]
        read: Vec<PathBuf>,
    },
    /// List the folders that this host offers
    List,
    /// Stop offering a folder, and leave its files alone
    Remove {
        /// One of `beehive workspace list`
        name: Name,
    },
}

impl WorkspaceCommand {
    pub(super) fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let operator = Operator::open(layout)?;
        match self {
            Self::Add { name, dir, read } => {
                let added = operator.add_workspace(name, &dir, &read)?;
                terminal.show(&added, || {
                    format!("Added the workspace `{}`: {}", added.name, added.path.display())
                })
            }
            Self::List => {
                let workspaces = operator.list::<Workspace>()?;
                let empty = "No workspaces. Run `beehive workspace add NAME DIR`.";
                terminal.table(
                    &workspaces,
                    empty,
                    ["NAME", "FOLDER", "ALSO READS"],
                    |Workspace { name, path, readable }| {
                        [
                            name.to_string(),
                            path.display().to_string(),
                            list(readable.iter().map(|path| path.display())),
                        ]
                    },
                )
            }
            Self::Remove { name } => {
                operator.remove_workspace(&name)?;
                terminal.show(&json!({ "removed": name }), || {
                    format!("Removed the workspace `{name}`. Its files stay.")
                })
            }
        }
    }
}
