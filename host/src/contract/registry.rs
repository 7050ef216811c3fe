//! Which contract offers which harness.
//!
//! An id belongs to the operator's definition of it, else to an installed
//! plugin, else to a bundled one. A contract is loaded when it is first needed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;
use serde::Serialize;
use tokio::sync::OnceCell;

use super::{Contract, ResolvedHarness, read_component};
use crate::model::catalog::definition::Definition;
use crate::model::catalog::plugin::Plugin;
use crate::model::text::quoted;
use crate::model::{Digest, Error, Name, Result};
use crate::store::{Layout, Store};

/// The name and bytes of each contract that comes with Beehive.
pub const BUNDLED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

/// The catalog's contracts and definitions as they were when it was loaded.
#[derive(Clone)]
pub struct Registry {
    layout: Layout,
    definitions: Arc<[Definition]>,
    /// The installed ones first.
    plugins: Arc<[Slot]>,
}

struct Slot {
    source: Source,
    contract: OnceCell<Arc<Contract>>,
}

enum Source {
    Installed(Plugin),
    Bundled(&'static str, &'static [u8]),
}

/// A plugin or custom harness that cannot be used.
#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    pub name: String,
    /// Its message says which plugin or harness.
    pub error: Error,
}

impl Registry {
    pub async fn load(layout: &Layout, store: &Store) -> Result<Self> {
        let installed = store.list()?.into_iter().map(Source::Installed);
        let sources =
            installed.chain(BUNDLED.iter().map(|&(name, bytes)| Source::Bundled(name, bytes)));
        let plugins = sources.map(|source| Slot { source, contract: OnceCell::new() }).collect();
        Ok(Self { layout: layout.clone(), definitions: store.list()?.into(), plugins })
    }

    pub async fn resolve(&self, id: &Name) -> Result<ResolvedHarness> {
        if let Some(definition) = self.definitions.iter().find(|definition| definition.id == *id) {
            return self.define(definition).await;
        }
        let resolved = self.find(id).await?.filter(|resolved| !resolved.harness.template);
        resolved.ok_or_else(|| {
            Error::not_found(format!("there is no harness `{id}`"), "run `beehive harness list`")
        })
    }

    /// The harness that `definition` amounts to, whether or not it is stored.
    pub async fn define(&self, definition: &Definition) -> Result<ResolvedHarness> {
        let template = match definition.contract.parse() {
            Ok(id) => self.find(&id).await?.filter(|resolved| resolved.harness.template),
            Err(_) => None,
        };
        let missing = || {
            let (id, contract) = (&definition.id, quoted(&definition.contract));
            let message =
                format!("the harness `{id}` needs the contract {contract}, which no plugin has");
            Error::not_found(
                message,
                "run `beehive plugin list` for the templates, or install that plugin",
            )
        };
        template.ok_or_else(missing)?.define(definition).await
    }

    /// Every usable harness, by id. This loads every contract.
    pub async fn resolve_all(&self) -> Vec<ResolvedHarness> {
        self.survey()
            .await
            .0
            .into_values()
            .flatten()
            .filter(|resolved| !resolved.harness.template)
            .collect()
    }

    /// What [`offers`](Self::offers) leaves out, and why.
    pub async fn skipped(&self) -> Vec<Skipped> {
        self.survey().await.1
    }

    /// Every plugin: its name, its record if it was installed, and its contract or why it has none.
    pub async fn plugins(&self) -> Vec<(&str, Option<&Plugin>, Result<Arc<Contract>>)> {
        let load = self.plugins.iter().map(|slot| async move {
            (slot.name(), slot.installed(), slot.contract(&self.layout).await)
        });
        join_all(load).await
    }

    async fn find(&self, id: &Name) -> Result<Option<ResolvedHarness>> {
        let claims = |plugin: &Plugin| plugin.grant.harnesses().contains(id);
        if let Some(slot) = self.plugins.iter().find(|slot| slot.installed().is_some_and(claims)) {
            // A broken replacement fails: the operator chose not to run the bundled contract.
            return Ok(slot.contract(&self.layout).await?.resolve(id.as_str()));
        }
        // Only a contract knows its ids, so the likeliest and cheapest are asked first.
        let mut bundled: Vec<_> = (self.plugins.iter())
            .filter_map(|slot| match slot.source {
                Source::Bundled(name, bytes) => {
                    Some(((!name.eq_ignore_ascii_case(id.as_str()), bytes.len()), slot))
                }
                Source::Installed(_) => None,
            })
            .collect();
        bundled.sort_by_key(|(rank, _)| *rank);
        for (_, slot) in bundled {
            if let Some(resolved) = slot.contract(&self.layout).await?.resolve(id.as_str()) {
                return Ok(Some(resolved));
            }
        }
        Ok(None)
    }

    async fn survey(&self) -> (BTreeMap<Name, Option<ResolvedHarness>>, Vec<Skipped>) {
        let (mut harnesses, mut skipped) = (BTreeMap::new(), Vec::new());
        for definition in self.definitions.iter() {
            let resolved = self.define(definition).await;
            let resolved = resolved
                .map_err(|error| skipped.push(Skipped { name: definition.id.to_string(), error }));
            harnesses.insert(definition.id.clone(), resolved.ok());
        }
        for (name, installed, contract) in self.plugins().await {
            let contract =
                contract.map_err(|error| skipped.push(Skipped { name: name.into(), error })).ok();
            let grant = installed
                .map(|plugin| &plugin.grant)
                .or(contract.as_ref().map(|contract| &contract.grant));
            for id in grant.iter().flat_map(|grant| grant.harnesses()) {
                harnesses
                    .entry(id.clone())
                    .or_insert_with(|| contract.as_ref()?.resolve(id.as_str()));
            }
        }
        (harnesses, skipped)
    }
}

impl Slot {
    fn name(&self) -> &str {
        match &self.source {
            Source::Installed(plugin) => plugin.name.as_str(),
            Source::Bundled(name, _) => name,
        }
    }

    fn installed(&self) -> Option<&Plugin> {
        match &self.source {
            Source::Installed(plugin) => Some(plugin),
            Source::Bundled(..) => None,
        }
    }

    async fn contract(&self, layout: &Layout) -> Result<Arc<Contract>> {
        let load = async || match &self.source {
            Source::Installed(plugin) => load_installed(plugin, layout).await.map_err(|error| {
                error.with_hint(format!(
                    "install it again, or run `beehive plugin remove {}`",
                    plugin.name
                ))
            }),
            Source::Bundled(_, bytes) => Contract::load(*bytes, layout).await,
        };
        let loaded = self.contract.get_or_try_init(load).await.cloned();
        loaded.map_err(|error| {
            error.within(format_args!("the plugin `{}` cannot be used", self.name()))
        })
    }
}

/// Where an installed component is kept.
pub fn plugin_file(layout: &Layout, digest: &Digest) -> PathBuf {
    layout.plugins().join(format!("{digest}.wasm"))
}

async fn load_installed(plugin: &Plugin, layout: &Layout) -> Result<Arc<Contract>> {
    let bytes = read_component(&plugin_file(layout, &plugin.digest))?;
    if Digest::of(&bytes) != plugin.digest {
        return Err(Error::refused("its file was altered after it was installed", ""));
    }
    let contract = Contract::load(bytes, layout).await?;
    if contract.grant != plugin.grant {
        return Err(Error::refused("it declares other rights than it was granted", ""));
    }
    Ok(contract)
}
