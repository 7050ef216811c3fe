//! `beehive config`.

use serde_json::json;

use super::grammar::Which;
use crate::cli::terminal::{Terminal, table};
use crate::client::Owner;
use crate::model::authority::command::Configure;
use crate::model::{Name, Result};
use crate::store::Layout;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List an agent's configurations
    List(Which),
    /// Copy the selected configuration and select the copy, for `agent save` to change
    Create(Named),
    /// Select one for the agent's next start or restart
    Select(Named),
    /// Give one another name
    Rename {
        #[command(flatten)]
        named: Named,
        /// Its new name
        new_name: Name,
    },
    /// Remove one that is not selected
    Remove(Named),
}

#[derive(clap::Args)]
pub struct Named {
    #[command(flatten)]
    which: Which,
    /// The configuration's name
    configuration: Name,
}

impl Command {
    pub async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let owner = Owner::open(layout)?;
        let (which, change) = match self {
            Self::List(which) => (which, None),
            Self::Create(named) => (named.which, Some(Configure::Create(named.configuration))),
            Self::Select(named) => (named.which, Some(Configure::Select(named.configuration))),
            Self::Rename { named, new_name } => {
                (named.which, Some(Configure::Rename { from: named.configuration, to: new_name }))
            }
            Self::Remove(named) => (named.which, Some(Configure::Remove(named.configuration))),
        };
        let agent = which.find(&owner).await?;
        let detail = match change {
            Some(change) => owner.configure(&agent, change).await?,
            None => owner.detail(&agent).await?,
        };
        let (selected, mut all) = (detail.configuration, detail.other_configurations);
        all.insert(selected.clone(), detail.next);
        let rows = all.iter().map(|(name, selection)| {
            let workspace =
                selection.workspace.as_ref().map_or("its own".into(), ToString::to_string);
            [
                if *name == selected { "*" } else { "" }.into(),
                name.to_string(),
                selection.runtime.to_string(),
                workspace,
            ]
        });
        terminal.show(&json!({ "selected": selected, "configurations": all }), || {
            table(["NEXT", "NAME", "RUNTIME", "WORKSPACE"], rows)
        })
    }
}
