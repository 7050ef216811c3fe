//! `beehive limit`.

use serde_json::json;

use super::Terminal;
use crate::cli::values::one_of;
use crate::client::Operator;
use crate::model::Result;
use crate::model::catalog::limits::Limit;
use crate::store::Layout;

/// The verbs of `beehive limit`.
#[derive(clap::Subcommand)]
pub(super) enum LimitCommand {
    /// List the limits, with their values and meanings
    List,
    /// Change one; a running service adopts it
    Set {
        /// The limit
        #[arg(ignore_case = true, value_parser = one_of::<Limit>())]
        name: Limit,
        /// Its new value, from 1 to 1000000
        value: u64,
    },
}

impl LimitCommand {
    pub(super) fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        match self {
            Self::List => terminal.table(
                &Operator::browse(layout)?.limits()?,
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
                Operator::open(layout)?.set_limit(name, value)?;
                terminal.show(&json!({ "name": name, "value": value }), || {
                    format!("`{name}` is now {value}.")
                })
            }
        }
    }
}
