//! The flags that make up a selection.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::cli::values::{one_of, tokens};
use crate::client::{Owner, SelectionChanges};
use crate::model::agent::budget::DollarBudget;
use crate::model::agent::selection::{Audience, Driver, PROFILE_LIMIT, Reach};
use crate::model::money::Dollars;
use crate::model::{Name, Permissions, Result};
use crate::store::files::read_text;

/// The flags that change an agent's selection.
#[derive(clap::Args)]
pub(crate) struct SelectionArgs {
    /// Its harness and model: one of `beehive runtime list` on its host
    #[arg(long, value_name = "NAME")]
    runtime: Option<Name>,
    /// Where it works: one of `beehive workspace list` on its host [default: a folder of its own]
    #[arg(long, value_name = "NAME")]
    workspace: Option<Name>,
    /// Work in a folder of its own, in place of a workspace
    #[arg(long, conflicts_with = "workspace")]
    own_workspace: bool,
    /// A text file of instructions for it; an empty one removes them
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Instructions from `beehive profile list`, as NAME or NAME@REVISION
    #[arg(long, value_name = "NAME", conflicts_with = "profile")]
    use_profile: Option<String>,
    /// What happens to tool calls [default: allow where the sandbox fully holds, else ask]
    #[arg(long, ignore_case = true, value_parser = one_of::<Permissions>())]
    permissions: Option<Permissions>,
    /// What it may spend in a UTC day; 0 for no limit [default: 20]
    #[arg(long, value_name = "DOLLARS")]
    daily_dollars: Option<Dollars>,
    /// What it may spend in a UTC month; 0 for no limit [default: 200]
    #[arg(long, value_name = "DOLLARS")]
    monthly_dollars: Option<Dollars>,
    /// What it may spend in a UTC day on each person other than you [default: no limit]
    #[arg(long, value_name = "DOLLARS")]
    asker_daily_dollars: Option<Dollars>,
    /// The same for a UTC month [default: no limit]
    #[arg(long, value_name = "DOLLARS")]
    asker_monthly_dollars: Option<Dollars>,
    /// The tokens that it may use in a UTC day; 0 for no limit [default: 20,000,000 if its model's price is unknown]
    #[arg(long, value_name = "N", value_parser = tokens)]
    daily_tokens: Option<u64>,
    /// Who may ask it: `owner`, `anyone`, or keys separated by commas [default: owner]
    #[arg(long, value_name = "WHO")]
    respond_to: Option<String>,
    /// The channels that its Buzz tools can use [default: turn]
    #[arg(long, ignore_case = true, value_parser = one_of::<Reach>())]
    reach: Option<Reach>,
    /// MCP servers from `beehive tool list` on its host, separated by commas, or `none`
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    tools: Option<Vec<Name>>,
    /// Folders from `beehive skill list` on its host, separated by commas, or `none`
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    skills: Option<Vec<Name>>,
    /// What hears its mentions and posts its answers [default: built-in]
    #[arg(long, ignore_case = true, value_parser = one_of::<Driver>())]
    driver: Option<Driver>,
}

impl SelectionArgs {
    pub(crate) async fn changes(self, owner: &Owner) -> Result<SelectionChanges> {
        let profile = match (self.profile, self.use_profile) {
            (Some(file), _) => Some(read_text(&file, PROFILE_LIMIT)?),
            (_, Some(published)) => Some(owner.profile(&published).await?.text),
            _ => None,
        };
        let audience = self.respond_to.map(|who| {
            who.parse::<Audience>().map_err(|error| {
                error.within("--respond-to is not `owner`, `anyone` or a list of keys")
            })
        });
        Ok(SelectionChanges {
            runtime: self.runtime,
            workspace: if self.own_workspace { Some(None) } else { self.workspace.map(Some) },
            profile,
            permissions: self.permissions,
            daily_tokens: self.daily_tokens,
            dollars: DollarBudget { daily: self.daily_dollars, monthly: self.monthly_dollars },
            asker_dollars: DollarBudget {
                daily: self.asker_daily_dollars,
                monthly: self.asker_monthly_dollars,
            },
            audience: audience.transpose()?,
            reach: self.reach,
            driver: self.driver,
            tools: self.tools.map(selected),
            skills: self.skills.map(selected),
        })
    }
}

/// In order, each once, and without `none`.
fn selected(names: Vec<Name>) -> Vec<Name> {
    let named = names.into_iter().filter(|name| !name.as_str().eq_ignore_ascii_case("none"));
    named.collect::<BTreeSet<_>>().into_iter().collect()
}
