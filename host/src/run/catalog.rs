//! The catalog as the service has loaded it.

use std::sync::Arc;

use tokio::sync::{Mutex, watch};
use uuid::Uuid;

use crate::contract::{Registry, ResolvedHarness};
use crate::model::agent::selection::{Audience, Driver, Reach, Run, RunWorkspace, Selection};
use crate::model::catalog::forge::Forge;
use crate::model::catalog::limits::Limits;
use crate::model::catalog::package_registry::PackageRegistry;
use crate::model::catalog::provider::{Provider, ProviderKind};
use crate::model::catalog::runtime::Runtime;
use crate::model::catalog::skills::SkillFolder;
use crate::model::catalog::tool_server::{Bridge, ToolServer};
use crate::model::text::list;
use crate::model::{CatalogEntry, Error, Name, Permissions, Result, Workspace};
use crate::store::{AsyncStore, Layout, Store, now};
use crate::vault::Vault;
use crate::{discovery, keeper};

/// What a host offers its agents, as it was at one revision.
pub struct Catalog {
    pub revision: u64,
    pub limits: Limits,
    pub registry: Registry,
    pub package_registries: Vec<PackageRegistry>,
    pub runtimes: Vec<Runtime>,
    pub workspaces: Vec<Workspace>,
    pub tools: Vec<ToolServer>,
    pub forges: Vec<Forge>,
    pub skills: Vec<SkillFolder>,
    bridges: Vec<Bridge>,
    providers: Vec<Provider>,
    layout: Layout,
}

/// The last catalog that could be read.
pub struct LiveCatalog {
    db: AsyncStore,
    current: watch::Sender<Arc<Catalog>>,
    loading: Mutex<()>,
}

impl LiveCatalog {
    pub async fn load(layout: &Layout, db: &AsyncStore) -> Result<Self> {
        let layout = layout.clone();
        let catalog = db.read(move |store| Catalog::load(&layout, store)).await?;
        Ok(Self {
            db: db.clone(),
            current: watch::Sender::new(catalog.into()),
            loading: Mutex::new(()),
        })
    }

    pub fn current(&self) -> Arc<Catalog> {
        self.current.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Arc<Catalog>> {
        self.current.subscribe()
    }

    /// Adopts the saved catalog if it is newer. On an error the loaded one stays.
    pub async fn refresh(&self) -> Result<()> {
        let _alone = self.loading.lock().await;
        let loaded = self.current();
        let newer = self.db.read(move |store| {
            let is_newer = store.catalog_revision()? != loaded.revision;
            is_newer.then(|| Catalog::load(&loaded.layout, store)).transpose()
        });
        if let Some(catalog) = newer.await? {
            self.current.send_replace(catalog.into());
        }
        Ok(())
    }

    /// The saved catalog, or the last good one.
    pub async fn latest(&self) -> Arc<Catalog> {
        // The service's own refresh reports a failure.
        let _ = self.refresh().await;
        self.current()
    }
}

impl Catalog {
    pub fn load(layout: &Layout, store: &Store) -> Result<Self> {
        Ok(Self {
            revision: store.catalog_revision()?,
            limits: Limits::new(store.list()?),
            registry: Registry::load(layout, store)?
                .with_vault(Vault::open(layout, &store.settings()?)),
            package_registries: store.list()?,
            runtimes: store.list()?,
            workspaces: store.list()?,
            providers: store.list()?,
            tools: store.list()?,
            forges: store.list()?,
            skills: store.list()?,
            bridges: store.list()?,
            layout: layout.clone(),
        })
    }

    pub(super) fn workspace(&self, name: &Name) -> Result<RunWorkspace> {
        Ok(find(&self.workspaces, name)?.into())
    }

    /// Gives `run` its workspace as the operator has set it since. One that has been removed stays.
    pub fn update_workspace(&self, run: &mut Run) {
        if let Some(Ok(listed)) = run.selection.workspace.as_ref().map(|name| self.workspace(name))
        {
            run.workspace = listed;
        }
    }

    /// The run that `selection` would be on this host, or why it cannot be. Nothing is started.
    pub async fn resolve(
        &self,
        name: &Name,
        selection: &Selection,
    ) -> Result<(Run, ResolvedHarness)> {
        let runtime = find(&self.runtimes, &selection.runtime)?;
        if runtime.retired {
            let hint = format!("run `beehive agent save {name} --runtime OTHER`");
            return Err(Error::refused(format!("the runtime `{}` is retired", runtime.name), hint));
        }
        if matches!(&selection.audience, Audience::Listed(people) if people.len() > Audience::LIMIT)
        {
            let message = format!("an allowlist has at most {} keys", Audience::LIMIT);
            return Err(Error::invalid(
                message,
                format!("run `beehive agent save {name} --respond-to anyone`"),
            ));
        }
        let provider =
            runtime.provider.as_ref().map(|name| find(&self.providers, name)).transpose()?;
        let is_plan = provider.as_ref().is_some_and(|it| it.kind == ProviderKind::Chatgpt);
        if is_plan && (selection.audience != Audience::Owner || selection.driver != Driver::BuiltIn)
        {
            return Err(Error::refused(
                format!(
                    "the runtime `{}` spends a ChatGPT plan, which only its owner may use",
                    runtime.name
                ),
                "run the command with `--respond-to owner --driver built-in`, or with another runtime",
            ));
        }
        let workspace = match &selection.workspace {
            Some(name) => self.workspace(name)?,
            None => RunWorkspace::own(name.clone()),
        };
        let resolved = self.registry.resolve(&runtime.harness).await?;
        discovery::pairing(&runtime, &resolved.harness, provider.as_ref())?;
        let permissions = selection.permissions.unwrap_or_else(default_permissions);
        let modes = &resolved.harness.permissions;
        if !modes.contains(&permissions) {
            return Err(Error::refused(
                format!(
                    "the harness `{}` cannot run under `--permissions {permissions}`",
                    runtime.harness
                ),
                format!("run the command with one of these as `--permissions`: {}", list(modes)),
            ));
        }
        selection.tools.iter().try_for_each(|name| find(&self.tools, name).map(drop))?;
        selection.skills.iter().try_for_each(|name| find(&self.skills, name).map(drop))?;
        if !selection.skills.is_empty() && resolved.harness.guidance.skills.is_none() {
            return Err(Error::refused(
                format!("the harness `{}` can be given no skills", runtime.harness),
                "run the command with `--skills none`, or with another `--runtime`",
            ));
        }
        if selection.driver == Driver::BuzzAcp {
            find(&self.bridges, &Bridge::only_name())?;
            if permissions != Permissions::Allow || selection.reach != Reach::All {
                let message = "under buzz-acp an agent answers by Buzz's CLI, which asks nobody and reads all of its channels";
                return Err(Error::refused(
                    message,
                    "run the command with `--permissions allow --reach all`, or with `--driver built-in`",
                ));
            }
        }
        let run = Run {
            id: Uuid::new_v4(),
            started: now(),
            selection: selection.clone(),
            runtime,
            provider,
            workspace,
            permissions,
            sandboxed: keeper::confinement().is_on(),
        };
        Ok((run, resolved))
    }
}

/// Tools run unasked only where the sandbox fully holds.
pub fn default_permissions() -> Permissions {
    if keeper::confinement().holds_fully() { Permissions::Allow } else { Permissions::Ask }
}

fn find<E: CatalogEntry + Clone>(entries: &[E], name: &Name) -> Result<E> {
    entries.iter().find(|entry| entry.name() == name).cloned().ok_or_else(|| {
        let offered = list(entries.iter().take(20).map(CatalogEntry::name));
        Error::not_found(
            format!("the host has no {} `{name}` (it has: {offered})", E::KIND),
            format!("run `beehive {} add` on the host", E::KIND),
        )
    })
}
