//! Runtimes, which are checked when they are saved and never change.

use super::Operator;
use super::harness::HarnessReport;
use crate::contract::ResolvedHarness;
use crate::discovery;
use crate::model::catalog::effort::Effort;
use crate::model::catalog::provider::{Dialect, Provider};
use crate::model::catalog::runtime::Runtime;
use crate::model::{ModelId, Name, Result};

impl Operator {
    /// Refuses an impossible pairing or effort. The harness may be installed later: the report says if it must be.
    pub async fn add_runtime(&self, runtime: Runtime) -> Result<HarnessReport> {
        let resolved = self.contracts().await?.resolve(&runtime.harness).await?;
        self.check_pairing(&runtime, &resolved)?;
        let provider =
            self.provider_named(runtime.provider.as_ref())?.map(|provider| provider.name);
        let runtime = Runtime { harness: resolved.harness.id.parse()?, provider, ..runtime };
        let hint = "choose another name, since a runtime never changes; `beehive runtime list` shows those taken";
        self.insert(&runtime, hint)?;
        self.survey(&resolved).await
    }

    /// Its runs go on, and it starts no new one.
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

    pub(super) fn check_pairing(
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
