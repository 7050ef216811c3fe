//! `beehive workspace`.

use std::path::PathBuf;

use serde_json::json;

use super::Terminal;
use crate::client::{Operator, SavedWorkspace, WorkspaceChanges};
use crate::model::catalog::workspace::WorkspaceKind;
use crate::model::text::list;
use crate::model::{Name, Result};
use crate::store::Layout;

/// The verbs of `beehive workspace`.
#[derive(clap::Subcommand)]
pub(super) enum WorkspaceCommand {
    /// Offer a repository or a folder for agents to work in
    Add {
        /// What to call it in `agent add --workspace`
        name: Name,
        /// Each conversation gets its own checkout of a repository. A plain folder is shared by all
        #[arg(value_name = "DIR|URL")]
        location: PathBuf,
        /// Work in the folder itself, one turn at a time. What agents write there can run as you
        #[arg(long)]
        in_place: bool,
        /// A further path that the sandbox lets its agents read and run, such as a toolchain
        #[arg(long, value_name = "PATH")]
        read: Vec<PathBuf>,
    },
    /// Change a workspace, from each agent's next start
    #[command(group(clap::ArgGroup::new("change").required(true).multiple(true)))]
    #[command(override_usage = "beehive workspace set <NAME> [DIR|URL] [OPTIONS]")]
    Set {
        /// One of `beehive workspace list`
        name: Name,
        /// Another folder or Git URL
        #[arg(value_name = "DIR|URL", group = "change")]
        location: Option<PathBuf>,
        /// Work in the folder itself, one turn at a time. What agents write there can run as you
        #[arg(long, group = "change")]
        in_place: bool,
        /// Give each conversation a checkout again, or share a plain folder
        #[arg(long, group = "change", conflicts_with = "in_place")]
        no_in_place: bool,
        /// The further paths that its agents may read and run, in place of the present ones
        #[arg(long, value_name = "PATH", group = "change")]
        read: Vec<PathBuf>,
        /// Let its agents read no further paths
        #[arg(long, group = "change", conflicts_with = "read")]
        no_read: bool,
    },
    /// List the repositories and folders that this host offers
    List,
    /// Stop offering a workspace, and leave its files and checkouts alone
    Remove {
        /// One of `beehive workspace list`
        name: Name,
    },
}

impl WorkspaceCommand {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let operator = Operator::open(layout)?;
        match self {
            Self::Add { name, location, in_place, read } => {
                let changes = WorkspaceChanges {
                    location: Some(location),
                    in_place: Some(in_place),
                    readable: Some(read),
                };
                let progress = terminal.progress("Reading the workspace");
                let added = operator.add_workspace(name, changes).await;
                progress.finish_and_clear();
                show_saved(terminal, "Added", &added?)
            }
            Self::Set { name, location, in_place, no_in_place, read, no_read } => {
                let changes = WorkspaceChanges {
                    location,
                    in_place: (in_place || no_in_place).then_some(in_place),
                    readable: (no_read || !read.is_empty()).then_some(read),
                };
                let progress = terminal.progress("Reading the workspace");
                let changed = operator.set_workspace(&name, changes).await;
                progress.finish_and_clear();
                show_saved(terminal, "Changed", &changed?)?;
                terminal.note("An agent that is running gets this with `beehive agent restart`.");
                Ok(())
            }
            Self::List => terminal.table(
                &operator.workspaces()?,
                "No workspaces. Run `beehive workspace add NAME DIR`.",
                ["NAME", "KIND", "FOLDER OR URL", "ALSO READS"],
                |workspace| {
                    [
                        workspace.name.to_string(),
                        list(workspace.kind),
                        workspace.location(),
                        list(workspace.readable.iter().map(|path| path.display())),
                    ]
                },
            ),
            Self::Remove { name } => {
                operator.remove_workspace(&name).await?;
                terminal.show(&json!({ "removed": name }), || {
                    format!("Removed the workspace `{name}`. Its files stay.")
                })
            }
        }
    }
}

fn show_saved(terminal: &Terminal, verb: &str, saved: &SavedWorkspace) -> Result<()> {
    let SavedWorkspace { workspace, branch, gaps } = saved;
    terminal.show(saved, || {
        format!("{verb} the workspace `{}`: {}", workspace.name, workspace.location())
    })?;
    terminal.note(match (workspace.kind, branch) {
        (Some(WorkspaceKind::Checkout), Some(branch)) => {
            format!("Each conversation gets its own checkout of what is committed on `{branch}`.")
        }
        (Some(WorkspaceKind::Checkout), None) if !gaps.is_empty() => {
            "Each conversation gets its own checkout.".into()
        }
        (Some(WorkspaceKind::Checkout), None) => {
            "Each conversation gets its own checkout, which is empty until there is a commit.".into()
        }
        (Some(WorkspaceKind::InPlace), _) => {
            "Agents work in this folder itself. What they write there, such as Git's settings and hooks, can run as you.".into()
        }
        _ => "All conversations share this folder, and can change everything in it.".into(),
    });
    gaps.iter().for_each(|gap| terminal.note(format!("Warning: {gap}.")));
    Ok(())
}
