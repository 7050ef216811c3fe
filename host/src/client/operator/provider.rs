//! Model services and their credentials.

use uuid::Uuid;

use super::Operator;
use crate::model::catalog::provider::{Provider, ProviderKind};
use crate::model::catalog::runtime::Runtime;
use crate::model::{Error, Name, Result, text};
use crate::provider::{Account, AccountError, Credential, ModelListing};
use crate::vault::SecretId;

const NO_REFRESH_TOKEN: &str = "the workspace gave no refresh token, so this sign-in ends with its first token. \
    Ask its administrator to allow `offline_access`, or use a service principal.";

/// A provider whose credential is stored.
#[derive(Debug, serde::Serialize)]
pub struct SavedProvider {
    #[serde(flatten)]
    pub provider: Provider,
    /// Why the credential is unproven, if the service gave no verdict on it.
    pub unchecked: Option<String>,
    /// Set for a sign-in that cannot be renewed.
    pub warning: Option<&'static str>,
}

impl Operator {
    /// Fails as adding would, before anyone is asked for a key.
    pub(super) async fn can_add_provider(&self, name: &Name) -> Result<()> {
        if let Some(taken) = self.computer.store.get::<Provider>(name)? {
            return Err(Error::conflict(
                format!("the provider `{}` exists already", taken.name),
                format!("choose another name, or run `beehive provider set-key {}`", taken.name),
            ));
        }
        self.computer.vault()?.health().await
    }

    /// A credential that the service rejects stores nothing.
    pub(in crate::client) async fn store_provider(
        &self,
        provider: Provider,
        credential: Credential,
    ) -> Result<SavedProvider> {
        self.save(provider, credential, |provider| self.computer.store.insert(provider)).await
    }

    /// Running agents use it from their next request on.
    pub(super) async fn replace_provider(
        &self,
        old: &Provider,
        new: Provider,
        credential: Credential,
    ) -> Result<SavedProvider> {
        let new = Provider { credential: Uuid::new_v4(), ..new };
        let saved = self.save(new, credential, |new| self.replace(old, new)).await?;
        self.forget_credential(old).await.map_err(|error| {
            error.within("the new credential is in use, but the old one is still stored")
        })?;
        Ok(saved)
    }

    /// Refuses while a runtime that is not retired names it.
    pub async fn remove_provider(&self, name: &Name) -> Result<Provider> {
        let provider: Provider = self.computer.store.require(name)?;
        let runtimes = self.computer.store.list::<Runtime>()?;
        let users: Vec<_> = runtimes
            .iter()
            .filter(|runtime| !runtime.retired && runtime.provider.as_ref() == Some(name))
            .collect();
        if let Some(first) = users.first() {
            return Err(Error::conflict(
                format!(
                    "the provider `{name}` is in use by: {}",
                    text::list(users.iter().map(|runtime| &runtime.name))
                ),
                format!("run `beehive runtime retire {}` first", first.name),
            ));
        }
        // The secret goes first: a record without one can be seen, and removed again.
        self.forget_credential(&provider).await?;
        self.computer.store.remove::<Provider>(name).map(|()| provider)
    }

    pub async fn provider_models(&self, name: &Name) -> Result<ModelListing> {
        self.account(name)?.models().await.map_err(|failure| match failure {
            AccountError::Unavailable(error) => error.with_hint(
                "try again; `beehive runtime add` also takes a model that is not listed",
            ),
            failure => failure.into(),
        })
    }

    /// Proves the stored credential without spending tokens. The text says why the service gave no verdict.
    pub async fn check_provider(&self, name: &Name) -> Result<Option<String>> {
        Ok(self.account(name)?.check().await?.err().map(|error| error.message))
    }

    pub(super) fn account(&self, name: &Name) -> Result<Account> {
        Account::open(self.computer.store.require(name)?, self.computer.vault()?)
    }

    async fn save(
        &self,
        provider: Provider,
        credential: Credential,
        commit: impl FnOnce(&Provider) -> Result<()>,
    ) -> Result<SavedProvider> {
        if credential.is_empty() && !may_have_no_key(&provider) {
            return Err(Error::invalid(
                "the key is empty",
                "run the command again, and give the key at the prompt or on standard input",
            ));
        }
        let trial = Account::trial(provider.clone(), credential.clone())?;
        let verdict = trial.check().await.map_err(|error| {
            error.with_hint("nothing was stored; run the command again with a working credential")
        })?;
        // The check may have renewed it.
        let credential = trial.credential().await.unwrap_or(credential);
        let id = SecretId::Provider(provider.credential);
        self.computer.add_credential(id, &credential.encode(), || commit(&provider)).await?;
        let warning = credential.runs_out().then_some(NO_REFRESH_TOKEN);
        Ok(SavedProvider { provider, unchecked: verdict.err().map(|error| error.message), warning })
    }

    async fn forget_credential(&self, provider: &Provider) -> Result<()> {
        let vault = self.computer.vault()?;
        let id = SecretId::Provider(provider.credential);
        // A renewal that is under way would write the secret back.
        let _alone = vault.lock(id).await?;
        vault.remove(id).await
    }
}

/// Only a server of the operator's own can do without a key.
pub(super) fn may_have_no_key(provider: &Provider) -> bool {
    matches!(
        provider.kind,
        ProviderKind::OpenaiCompatible | ProviderKind::Mesh | ProviderKind::Ollama
    ) || provider.url.scheme() == "http"
}
