//! Runtimes, which are checked when they are saved. Only the operator's data on their model can change.

use super::Operator;
use super::harness::HarnessReport;
use crate::contract::ResolvedHarness;
use crate::discovery;
use crate::model::catalog::effort::Effort;
use crate::model::catalog::model_data::{ModelOverrides, ModelSizes, Price};
use crate::model::catalog::provider::{Dialect, Provider};
use crate::model::catalog::runtime::Runtime;
use crate::model::{Error, ModelId, Name, Result};

/// A runtime, with what its harness would be told and its requests would cost.
#[derive(serde::Serialize)]
pub struct RuntimeReport {
    #[serde(flatten)]
    pub runtime: Runtime,
    pub sizes: ModelSizes,
    pub price: Price,
    pub warning: Option<String>,
}

impl Operator {
    /// Refuses an impossible pairing or effort. The harness may be installed later: the report says if it must be.
    /// It takes the place of a retired runtime of that name.
    pub async fn add_runtime(
        &self,
        runtime: Runtime,
        may_be_unlisted: bool,
    ) -> Result<HarnessReport> {
        let (runtime, resolved) = self.checked_runtime(runtime, may_be_unlisted).await?;
        let name = &runtime.name;
        let hint = format!(
            "a runtime never changes, so choose another name, or first run `beehive runtime retire {name}`"
        );
        match self.computer.store.get::<Runtime>(name)? {
            None => self.insert(&runtime, &hint)?,
            Some(_) => drop(self.computer.store.update(name, |old: &mut Runtime| {
                if !old.retired {
                    let message = format!("the runtime `{}` exists already", old.name);
                    return Err(Error::conflict(message, hint));
                }
                *old = runtime.clone();
                Ok(())
            })?),
        }
        self.survey(&resolved).await
    }

    /// Adds a runtime, or replaces the one of its name, which stays as it is if this one is refused.
    pub(in crate::client) async fn put_runtime(
        &self,
        runtime: Runtime,
        may_be_unlisted: bool,
    ) -> Result<()> {
        let (runtime, resolved) = self.checked_runtime(runtime, may_be_unlisted).await?;
        self.computer.store.put(&runtime)?;
        self.survey(&resolved).await.map(drop)
    }

    /// With its harness and provider as the catalog spells them.
    async fn checked_runtime(
        &self,
        runtime: Runtime,
        may_be_unlisted: bool,
    ) -> Result<(Runtime, ResolvedHarness)> {
        let resolved = self.contracts().await?.resolve(&runtime.harness).await?;
        self.check_pairing(&runtime, &resolved)?;
        let provider = self.provider_named(runtime.provider.as_ref())?;
        runtime.overrides.check(provider.as_ref(), &runtime.model)?;
        if let Some(provider) = provider.as_ref().filter(|_| !may_be_unlisted) {
            self.check_listed(&provider.name, &runtime.model).await?;
        }
        let provider = provider.map(|provider| provider.name);
        Ok((Runtime { harness: resolved.harness.id.parse()?, provider, ..runtime }, resolved))
    }

    /// It asks a server that decides its own sizes.
    pub async fn runtime_report(&self, name: &Name) -> Result<RuntimeReport> {
        let runtime: Runtime = self.entry(name)?;
        let provider = self.provider_named(runtime.provider.as_ref())?;
        let (overrides, model) = (runtime.overrides, &runtime.model);
        let mut sizes = ModelSizes::default();
        if let Some(provider) = &provider {
            let served = self.account(&provider.name)?.served_sizes(model).await;
            sizes = overrides.sizes(Some(provider), model, served.unwrap_or_default());
        }
        let price = overrides.price(provider.as_ref(), model);
        Ok(RuntimeReport { runtime, sizes, price, warning: sizes.warning() })
    }

    /// Adds `changes` to the runtime's overrides, or with `reset` replaces them. Runs that begin later have them.
    pub fn override_model(&self, name: &Name, changes: ModelOverrides, reset: bool) -> Result<()> {
        let provider = self.provider_named(self.entry::<Runtime>(name)?.provider.as_ref())?;
        let change = |runtime: &mut Runtime| {
            runtime.overrides = if reset { changes } else { changes.or(runtime.overrides) };
            runtime.overrides.check(provider.as_ref(), &runtime.model)
        };
        self.computer.store.update(name, change).map(drop)
    }

    /// The agents of this host whose next run is on the runtime of this name.
    pub fn agents_on(&self, runtime: &Name) -> Result<Vec<Name>> {
        let slots = self.computer.store.slots()?.into_iter();
        let users = slots.filter(|slot| slot.is_holder() && slot.selection().runtime == *runtime);
        Ok(users.map(|slot| slot.name).collect())
    }

    /// Its runs go on, and it starts no new one. Its name is free for another.
    pub fn retire_runtime(&self, name: &Name) -> Result<Runtime> {
        self.computer.store.update(name, |runtime: &mut Runtime| {
            runtime.retired = true;
            Ok(())
        })
    }

    /// The providers that serve a dialect that the harness speaks.
    pub fn providers_for(&self, harness: &HarnessReport) -> Result<Vec<Provider>> {
        let mut providers = self.list::<Provider>()?;
        providers.retain(|it| it.dialects.iter().any(|dialect| harness.dialects.contains(dialect)));
        Ok(providers)
    }

    /// The efforts that a runtime of these may have, lowest first.
    pub async fn efforts(
        &self,
        harness: &Name,
        provider: Option<&Name>,
        model: &ModelId,
    ) -> Result<Vec<Effort>> {
        let resolved = self.contracts().await?.resolve(harness).await?;
        Ok(discovery::efforts(&resolved.harness, self.provider_named(provider)?.as_ref(), model))
    }

    pub(in crate::client) fn check_pairing(
        &self,
        runtime: &Runtime,
        resolved: &ResolvedHarness,
    ) -> Result<Vec<Dialect>> {
        discovery::pairing(
            runtime,
            &resolved.harness,
            self.provider_named(runtime.provider.as_ref())?.as_ref(),
        )
    }

    fn provider_named(&self, name: Option<&Name>) -> Result<Option<Provider>> {
        name.map(|name| self.computer.store.require(name)).transpose()
    }
}
