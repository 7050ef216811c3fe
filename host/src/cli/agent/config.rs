//! `beehive config`.

use serde_json::json;

use super::arguments::AgentArgs;
use crate::cli::terminal::{Terminal, table};
use crate::client::Owner;
use crate::model::authority::command::Configure;
use crate::model::{Name, Result};
use crate::store::Layout;

/// The verbs of `beehive config`.
#[derive(clap::Subcommand)]
pub(crate) enum ConfigCommand {
    /// List an agent's configurations
    List(AgentArgs),
    /// Copy the selected configuration and select the copy, for `agent save` to change
    Create(ConfigurationArgs),
    /// Select one for the agent's next start or restart
    Select(ConfigurationArgs),
    /// Give one another name
    Rename {
        #[command(flatten)]
        args: ConfigurationArgs,
        /// Its new name
        new_name: Name,
    },
    /// Remove one that is not selected
    Remove(ConfigurationArgs),
}

/// The arguments that name one configuration of an agent.
#[derive(clap::Args)]
pub(crate) struct ConfigurationArgs {
    #[command(flatten)]
    target: AgentArgs,
    /// The configuration's name
    configuration: Name,
}

impl ConfigCommand {
    pub(crate) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let owner = Owner::open(layout)?;
        let (target, change) = match self {
            Self::List(target) => (target, None),
            Self::Create(args) => (args.target, Some(Configure::Create(args.configuration))),
            Self::Select(args) => (args.target, Some(Configure::Select(args.configuration))),
            Self::Rename { args, new_name } => {
                (args.target, Some(Configure::Rename { from: args.configuration, to: new_name }))
            }
            Self::Remove(args) => (args.target, Some(Configure::Remove(args.configuration))),
        };
        let agent = target.find(&owner).await?;
        let detail = match change {
            Some(change) => owner.configure(&agent, change).await?,
            None => owner.detail(&agent).await?,
        };
        let selected = detail.configuration;
        let mut all = detail.other_configurations;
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
