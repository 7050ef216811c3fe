//! Secrets that were stored by a command that ended before it wrote their record.

use secrecy::SecretString;

use super::ThisComputer;
use crate::model::catalog::definition::Definition;
use crate::model::catalog::forge::Forge;
use crate::model::catalog::package_registry::PackageRegistry;
use crate::model::catalog::provider::Provider;
use crate::model::catalog::tool_server::ToolServer;
use crate::model::{Result, Workspace};
use crate::vault::SecretId;

impl ThisComputer {
    pub(in crate::client) fn unrecorded_secrets(&self) -> Result<Vec<SecretId>> {
        let mut interrupted = self.vault()?.interrupted()?;
        let recorded = self.recorded_secrets()?;
        interrupted.retain(|id| !recorded.contains(id));
        Ok(interrupted)
    }

    /// Stores a credential, and then has `commit` write its record. See `Vault::add`.
    pub(in crate::client) async fn add_credential(
        &self,
        id: SecretId,
        secret: &SecretString,
        commit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.discard_unrecorded_credentials().await?;
        self.vault()?.add(id, secret, async || commit()).await
    }

    /// Deletes the unrecorded credentials, which no record can ever name. A key stays, since it may be the only copy.
    async fn discard_unrecorded_credentials(&self) -> Result<()> {
        let vault = self.vault()?;
        for id in vault.interrupted()? {
            if !matches!(id, SecretId::Identity(_)) {
                vault.settle(id, || Ok(self.recorded_secrets()?.contains(&id))).await?;
            }
        }
        Ok(())
    }

    fn recorded_secrets(&self) -> Result<Vec<SecretId>> {
        let store = &self.store;
        let settings = self.store.settings()?;
        let own = settings.host.map(|host| host.key).into_iter().chain([settings.owner]);
        let keys = own.chain(store.agent_names()?.into_keys()).chain(store.registered()?);
        let providers = store.list::<Provider>()?.into_iter().map(|it| it.credential);
        let forges = store.list::<Forge>()?.into_iter().map(|it| it.credential);
        let registries = store.list::<PackageRegistry>()?.into_iter().map(|it| it.credential);
        let tools = store.list::<ToolServer>()?.into_iter().map(|it| it.credential);
        let harnesses = store.list::<Definition>()?.into_iter().filter_map(|it| it.credential);
        let workspaces =
            store.list::<Workspace>()?.into_iter().filter_map(|it| it.project.secret_env);
        let credentials = (providers.map(SecretId::Provider))
            .chain(forges.map(SecretId::Forge))
            .chain(registries.map(SecretId::Registry))
            .chain(workspaces.map(|it| SecretId::Workspace(it.credential)))
            .chain(tools.map(SecretId::Tool))
            .chain(harnesses.map(SecretId::Harness));
        Ok(keys.map(SecretId::Identity).chain(credentials).collect())
    }
}
