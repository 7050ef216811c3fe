//! `beehive runtime`.

use serde::Serialize;

use super::model_overrides::OverrideArgs;
use super::{Terminal, runtime_details};
use crate::cli::values::one_of;
use crate::client::Operator;
use crate::model::catalog::effort::Effort;
use crate::model::catalog::runtime::Runtime;
use crate::model::text::list;
use crate::model::{Digest, ModelId, Name, Result};
use crate::store::Layout;

/// The verbs of `beehive runtime`.
#[derive(clap::Subcommand)]
pub(super) enum RuntimeCommand {
    /// Save a choice of harness, provider, model and effort. It never changes
    Add {
        /// What to call it in `agent add --runtime`
        name: Name,
        #[command(flatten)]
        choice: ModelArgs,
        /// How hard the model thinks [default: the harness's own]
        #[arg(long, ignore_case = true, value_parser = one_of::<Effort>())]
        effort: Option<Effort>,
        /// Save it even though the provider does not list the model
        #[arg(long)]
        unlisted: bool,
        #[command(flatten)]
        overrides: OverrideArgs,
    },
    /// Show a runtime, with its model's sizes and price
    Show {
        /// One of `beehive runtime list`
        name: Name,
    },
    /// Correct its model's sizes or price; an agent has them from its next start
    Set {
        /// One of `beehive runtime list`
        name: Name,
        /// Forget the earlier corrections
        #[arg(long)]
        reset: bool,
        #[command(flatten)]
        overrides: OverrideArgs,
    },
    /// List the runtimes
    List,
    /// Let no agent start with a runtime any more. `runtime add` can then use its name again
    Retire {
        /// One of `beehive runtime list`
        name: Name,
    },
    /// Show the efforts that a harness and a model both take
    Efforts(ModelArgs),
}

/// The flags that name a harness, a provider and a model.
#[derive(clap::Args)]
pub(super) struct ModelArgs {
    /// One of `beehive harness list`
    #[arg(long)]
    harness: Name,
    /// One of `beehive provider list` [default: the harness's own sign-in]
    #[arg(long)]
    provider: Option<Name>,
    /// The model's exact id, as in `beehive provider models`
    #[arg(long)]
    model: ModelId,
}

/// A runtime as `--json` prints it.
#[derive(Serialize)]
struct RuntimeView {
    #[serde(flatten)]
    runtime: Runtime,
    fingerprint: Digest,
}

impl From<Runtime> for RuntimeView {
    fn from(runtime: Runtime) -> Self {
        Self { fingerprint: runtime.fingerprint(), runtime }
    }
}

impl RuntimeCommand {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        match self {
            Self::Add {
                name,
                choice: ModelArgs { harness, provider, model },
                effort,
                unlisted,
                overrides,
            } => {
                let operator = Operator::open(layout)?;
                let runtime = Runtime {
                    name: name.clone(),
                    harness,
                    provider,
                    model,
                    effort,
                    retired: false,
                    overrides: overrides.into(),
                };
                let harness = operator.add_runtime(runtime, unlisted).await?;
                let shown = RuntimeView::from(operator.entry::<Runtime>(&name)?);
                terminal.show(&shown, || {
                    format!("Added the runtime `{name}` ({})", shown.fingerprint.short())
                })?;
                super::harness::remark(terminal, &harness);
                let agents = operator.agents_on(&name)?;
                if !agents.is_empty() {
                    terminal.note(format!(
                        "It replaces a retired one. These have it from their next start or restart: {}.",
                        list(&agents)
                    ));
                }
                Ok(())
            }
            Self::Show { name } => show(&Operator::open(layout)?, &name, terminal).await,
            Self::Set { name, reset, overrides } => {
                let operator = Operator::open(layout)?;
                operator.override_model(&name, overrides.into(), reset)?;
                terminal
                    .note("An agent that is running has this after `beehive agent restart NAME`.");
                show(&operator, &name, terminal).await
            }
            Self::List => {
                let runtimes: Vec<RuntimeView> = Operator::browse(layout)?
                    .list::<Runtime>()?
                    .into_iter()
                    .map(Into::into)
                    .collect();
                let header =
                    ["NAME", "HARNESS", "PROVIDER", "MODEL", "EFFORT", "FINGERPRINT", "STATE"];
                terminal.table(
                    &runtimes,
                    "No runtimes. Add one with `beehive runtime add`.",
                    header,
                    row,
                )
            }
            Self::Retire { name } => {
                let shown = RuntimeView::from(Operator::open(layout)?.retire_runtime(&name)?);
                terminal
                    .show(&shown, || format!("Retired the runtime `{name}`: it starts no new run"))
            }
            Self::Efforts(ModelArgs { harness, provider, model }) => {
                let efforts =
                    Operator::browse(layout)?.efforts(&harness, provider.as_ref(), &model).await?;
                // "none" is an effort.
                terminal.show(&efforts, || {
                    if efforts.is_empty() {
                        "No effort can be chosen.".into()
                    } else {
                        list(&efforts)
                    }
                })
            }
        }
    }
}

async fn show(operator: &Operator, name: &Name, terminal: &Terminal) -> Result<()> {
    let progress = terminal.progress("Asking for the model's sizes");
    let report = operator.runtime_report(name).await?;
    drop(progress);
    terminal.show(&report, || runtime_details::describe(&report))
}

fn row(RuntimeView { runtime, fingerprint }: &RuntimeView) -> [String; 7] {
    [
        runtime.name.to_string(),
        runtime.harness.to_string(),
        runtime.provider.as_ref().map_or("-".into(), Name::to_string),
        runtime.model.to_string(),
        runtime.effort.map_or("-".into(), |effort| effort.to_string()),
        fingerprint.short().into(),
        if runtime.retired { "retired" } else { "active" }.into(),
    ]
}
