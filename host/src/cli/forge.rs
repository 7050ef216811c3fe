//! `beehive forge`.

use serde_json::json;

use super::Terminal;
use crate::cli::values::one_of;
use crate::client::{NewForge, Operator};
use crate::model::catalog::forge::{Forge, ForgeKind};
use crate::model::text::list;
use crate::model::{Name, Result};
use crate::store::Layout;

/// The verbs of `beehive forge`.
#[derive(clap::Subcommand)]
pub(super) enum ForgeCommand {
    /// Add a Git server. Its token comes from a hidden prompt, or from standard input
    Add {
        /// What to call it
        name: Name,
        /// The API that it speaks
        #[arg(long, ignore_case = true, value_parser = one_of::<ForgeKind>())]
        kind: ForgeKind,
        /// Its front page [default: github.com or gitlab.com, by its kind]
        #[arg(long)]
        url: Option<String>,
        /// Use the token only for this owner, group or repository, such as acme or acme/shop
        #[arg(long, value_name = "PATH")]
        only: Option<String>,
        /// The user name that Git sends with the token, for a server that checks it
        #[arg(long)]
        user: Option<String>,
    },
    /// List the forges, and the workspaces that use each
    List,
    /// Replace a forge's token, from the next fetch or push on
    SetKey {
        /// One of `beehive forge list`
        name: Name,
    },
    /// Delete a forge and its token
    Remove {
        /// One of `beehive forge list`
        name: Name,
    },
}

impl ForgeCommand {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let operator = Operator::open(layout)?;
        match self {
            Self::Add { name, kind, url, only, user } => {
                let forge = operator.draft_forge(NewForge { name, kind, url, only, user }).await?;
                operator.add_forge(&forge, terminal.secret("The token")?).await?;
                terminal.show(&forge, || {
                    format!("Added the forge `{}`: {}", forge.name, forge.covers())
                })?;
                terminal.note(match &users(&operator, &forge.name)?[..] {
                    [] => {
                        "Next: run `beehive workspace add NAME URL` with a repository there.".into()
                    }
                    users => format!("These workspaces use it: {}.", list(users)),
                });
                Ok(())
            }
            Self::List => {
                let forges = operator.list::<Forge>()?;
                let users = operator.workspaces_by_forge()?;
                let empty = "No forges. Run `beehive forge add NAME --kind github`.";
                terminal.table(&forges, empty, ["NAME", "KIND", "FOR", "WORKSPACES"], |forge| {
                    let users = list(users.get(&forge.name).into_iter().flatten());
                    [forge.name.to_string(), forge.kind.to_string(), forge.covers(), users]
                })
            }
            Self::SetKey { name } => {
                operator.entry::<Forge>(&name)?;
                let forge = operator.set_forge_token(&name, terminal.secret("The token")?).await?;
                terminal.show(&forge, || format!("Replaced the token of `{}`.", forge.name))
            }
            Self::Remove { name } => {
                let users = users(&operator, &name)?;
                operator.remove_forge(&name).await?;
                terminal.show(&json!({ "removed": name }), || format!("Removed `{name}`."))?;
                if !users.is_empty() {
                    terminal.note(format!("These workspaces used it: {}.", list(users)));
                }
                Ok(())
            }
        }
    }
}

/// The workspaces whose repository is on that forge.
fn users(operator: &Operator, name: &Name) -> Result<Vec<Name>> {
    Ok(operator.workspaces_by_forge()?.remove(name).unwrap_or_default())
}
