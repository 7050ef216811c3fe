//! The operator's catalog: harnesses, plugins, providers, runtimes, workspaces, MCP servers and limits.

mod budget;
mod definition_file;
mod forge;
mod harness;
mod limits;
mod listed_model;
mod metrics;
mod network;
mod package_registry;
mod plugin;
mod project;
mod provider;
mod provider_change;
mod provider_setup;
mod runtime;
mod skills;
mod tools;
mod workspace;

pub use self::budget::BudgetReport;
pub use self::definition_file::{DefinitionFile, read_definition};
pub use self::forge::NewForge;
pub use self::harness::{HarnessReport, ProgramReport};
pub use self::limits::LimitReport;
pub use self::metrics::MetricsReport;
pub use self::network::{ListedHost, LoggedContact, NetworkList};
pub use self::package_registry::ListedRegistry;
pub use self::plugin::author::{BuiltPlugin, LiveTest};
pub use self::plugin::install::{PluginCandidate, PluginConsent};
pub use self::plugin::oci::RegistryLogin;
pub use self::plugin::publish::{PushedPlugin, SignedPlugin};
pub use self::plugin::source::{PluginRequest, needs_proof};
pub use self::plugin::{PluginInfo, RemovedPlugin};
pub use self::project::{NewVariable, ProjectChanges, WorkspaceReport};
pub use self::provider::SavedProvider;
pub use self::provider_change::ProviderChange;
pub(super) use self::provider_setup::key_to_ask;
pub use self::provider_setup::{CredentialMethod, KeyKind, ProviderQuestions, ProviderSetupStage};
pub use self::runtime::RuntimeReport;
pub(super) use self::tools::find_program;
pub use self::workspace::{SavedWorkspace, WorkspaceChanges};
use super::computer::ThisComputer;
use crate::model::agent::selection::Selection;
use crate::model::slot::Slot;
use crate::model::{CatalogEntry, Error, Name, Result};
use crate::store::Layout;

/// Reads and changes this computer's catalog. It starts no agent, and needs no relay.
#[derive(Clone)]
pub struct Operator {
    computer: ThisComputer,
}

impl Operator {
    pub fn new(computer: ThisComputer) -> Self {
        Self { computer }
    }

    /// See [`ThisComputer::open`].
    pub fn open(layout: Layout) -> Result<Self> {
        ThisComputer::open(layout).map(Self::new)
    }

    /// See [`ThisComputer::browse`].
    pub fn browse(layout: Layout) -> Result<Self> {
        ThisComputer::browse(layout).map(Self::new)
    }

    /// Every entry of one kind, in order of name.
    pub fn list<E: CatalogEntry>(&self) -> Result<Vec<E>> {
        self.computer.store.list()
    }

    /// The entry of that name, which must exist.
    pub fn entry<E: CatalogEntry>(&self, name: &Name) -> Result<E> {
        self.computer.store.require(name)
    }

    /// Adds an entry. If its name is taken, the error has `hint`.
    fn insert<E: CatalogEntry>(&self, entry: &E, hint: &str) -> Result<()> {
        self.computer.store.insert(entry).map_err(|error| match self.entry::<E>(entry.name()) {
            Ok(_) => error.with_hint(hint),
            Err(_) => error,
        })
    }

    /// Puts `new` in the place of `old`, unless another command has changed that meanwhile.
    fn replace<E: CatalogEntry + Clone + PartialEq>(&self, old: &E, new: &E) -> Result<()> {
        let swap = |stored: &mut E| match std::mem::replace(stored, new.clone()) == *old {
            true => Ok(()),
            false => Err(Error::conflict(
                format!("the {} `{}` changed meanwhile", E::KIND, old.name()),
                "run the command again",
            )),
        };
        self.computer.store.update(old.name(), swap).map(drop)
    }

    /// Refuses the word by which the owner selects nothing.
    fn check_selectable(name: &Name) -> Result<()> {
        if name.as_str().eq_ignore_ascii_case("none") {
            let hint = "run the command with another name";
            return Err(Error::invalid("the name `none` could never be selected", hint));
        }
        Ok(())
    }

    /// Refuses an entry that an agent's run or next selection has among its `names`, which `--flag` sets.
    fn check_unselected(
        &self,
        name: &Name,
        flag: &str,
        names: fn(&Selection) -> &Vec<Name>,
    ) -> Result<()> {
        let uses = |slot: &Slot| {
            let selections = slot.run.iter().map(|run| &run.selection).chain([slot.selection()]);
            selections.flat_map(names).any(|selected| selected == name)
        };
        let Some(Slot { name: agent, .. }) = self.computer.store.slots()?.into_iter().find(uses)
        else {
            return Ok(());
        };
        let hint = format!(
            "run `beehive agent save {agent} --{flag} none` and `beehive agent restart {agent}` first"
        );
        Err(Error::conflict(format!("the agent {agent} uses `{name}`"), hint))
    }

    /// A number that rises with each change of the catalog.
    pub fn catalog_revision(&self) -> Result<u64> {
        self.computer.store.catalog_revision()
    }
}
