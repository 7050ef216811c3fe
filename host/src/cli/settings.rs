//! `beehive workspace` and `beehive limit`.

use std::path::PathBuf;

use serde_json::json;

use super::Terminal;
use crate::client::Client;
use crate::model::limits::Limit;
use crate::model::text::list;
use crate::model::{Name, Result, Workspace};
use crate::store::Layout;

#[derive(clap::Subcommand)]
pub enum Workspaces {
    /// Offer a folder for agents to work in
    Add {
        name: Name,
        dir: PathBuf,
        /// A further path that the sandbox lets its agents read and run, such as a toolchain
        #[arg(long, value_name = "PATH")]
        read: Vec<PathBuf>,
    },
    /// The folders that this host offers
    List,
    /// Stop offering a folder, and leave its files alone
    Remove { name: Name },
}

impl Workspaces {
    pub fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let client = Client::open(layout)?;
        match self {
            Self::Add { name, dir, read } => {
                let added = client.add_workspace(name, &dir, &read)?;
                terminal.show(&added, || {
                    format!("Added the workspace `{}`: {}", added.name, added.path.display())
                })
            }
            Self::List => {
                let (workspaces, empty) = (
                    client.store.list::<Workspace>()?,
                    "No workspaces. Run `beehive workspace add NAME DIR`.",
                );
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
                client.remove_workspace(&name)?;
                terminal.show(&json!({ "removed": name }), || {
                    format!("Removed the workspace `{name}`. Its files stay.")
                })
            }
        }
    }
}

#[derive(clap::Subcommand)]
pub enum Limits {
    /// This host's limits and deadlines
    List,
    /// Change one; a running service adopts it
    Set {
        #[arg(ignore_case = true)]
        name: Limit,
        value: u64,
    },
}

impl Limits {
    pub fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        match self {
            Self::List => terminal.table(
                &Client::browse(layout)?.limits()?,
                "",
                ["NAME", "VALUE", "DEFAULT", "MEANING"],
                |limit| {
                    [
                        limit.name.to_string(),
                        limit.value.to_string(),
                        limit.default.to_string(),
                        limit.meaning.clone(),
                    ]
                },
            ),
            Self::Set { name, value } => {
                Client::open(layout)?.set_limit(name, value)?;
                terminal.show(&json!({ "name": name, "value": value }), || {
                    format!("`{name}` is now {value}.")
                })
            }
        }
    }
}
