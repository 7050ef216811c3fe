//! Plans the sections that hold a credential: providers, forges and registries.

use super::plan::Step;
use super::planner::{AtKey, Checked, Planner, invalid};
use super::secrets::secret_id;
use crate::client::operator::{CredentialMethod, NewForge, ProviderChange, key_to_ask};
use crate::model::catalog::forge::Forge;
use crate::model::catalog::header::Header;
use crate::model::catalog::package_registry::{PackageIndex, PackageRegistry};
use crate::model::catalog::provider::Provider;
use crate::model::team::{ForgeEntry, ProviderEntry, RegistryEntry, SECRET};
use crate::model::{CatalogEntry, Name, Result};

impl Planner<'_> {
    pub(super) async fn services(&mut self) -> Result<()> {
        let file = self.file;
        let removal = |it: &Provider| Some(Step::RemoveProvider(it.name.clone()));
        self.section("providers", &file.providers, removal, Self::provider).await?;
        let removal = |it: &Forge| Some(Step::RemoveForge(it.name.clone()));
        self.section("forges", &file.forges, removal, Self::forge).await?;
        let removal = |it: &PackageRegistry| Some(Step::RemoveRegistry(it.name.clone()));
        self.section("registries", &file.registries, removal, Self::registry).await?;
        Ok(())
    }

    async fn provider(
        &mut self,
        name: &Name,
        entry: &ProviderEntry,
        old: Option<&Provider>,
    ) -> Checked {
        let new = provider_of(name, entry)?;
        let before = old.map(ProviderEntry::from);
        let after = ProviderEntry::from(&new);
        if before.as_ref() == Some(&after) {
            return Ok(());
        }
        self.rehearsal.store.put(&new)?;
        let address = new.route("");
        // A file must not be able to send a stored credential somewhere else.
        let kept = old.filter(|old| old.kind == new.kind && old.url == new.url);
        if kept.is_none_or(|old| old.dialects != new.dialects) {
            self.changed.insert((Provider::KIND, name.clone()));
        }
        let mut asked = Vec::from_iter(new.secret_headers.iter().cloned());
        asked.retain(|header| kept.is_none_or(|old| !old.secret_headers.contains(header)));
        let mut grants = Vec::new();
        let mut step = None;
        if kept.is_none() {
            let method = match entry.client_id.clone() {
                Some(client) => {
                    let id = secret_id("providers", name, "client-id");
                    self.plan.secrets.values.insert(id, client.into());
                    Some(CredentialMethod::Principal)
                }
                None => entry.token.then_some(CredentialMethod::Key),
            };
            if let Some(key) = key_to_ask(&new, method)? {
                let about = format!("{} for {address}", key.name);
                let id = secret_id("providers", name, "key");
                self.need(id, about, true).is_optional = key.is_optional;
            }
            if after.url.is_some() {
                let how = if new.is_exposed() { ", unencrypted" } else { "" };
                grants.push(format!("sends its key and all prompts to {address}{how}"));
            }
            step = Some(Step::SetProvider(new.clone().into(), method));
        }
        for header in &asked {
            let id = secret_id("providers", name, &format!("headers.{header}"));
            self.need(id, format!("The header {header} for {address}"), false);
        }
        let step = step.unwrap_or_else(|| {
            let had = kept.iter().flat_map(|old| old.headers.keys().chain(&old.secret_headers));
            let removed = had.filter(|header| !after.headers.contains_key(header.as_str()));
            let headers = new.headers.into_iter().map(|(name, value)| Header { name, value });
            let change = ProviderChange {
                dialects: new.dialects,
                headers: headers.collect(),
                secret_headers: asked,
                removed_headers: removed.cloned().collect(),
            };
            Step::ChangeProvider(change)
        });
        self.set(Provider::KIND, name, (before.as_ref(), &after), step).grants = grants;
        Ok(())
    }

    async fn forge(&mut self, name: &Name, entry: &ForgeEntry, old: Option<&Forge>) -> Checked {
        let ForgeEntry { kind, url, only, user } = entry.clone();
        old.map(|_| self.rehearsal.store.remove::<Forge>(name)).transpose()?;
        let typed = NewForge { name: name.clone(), kind: kind.0, url, only, user };
        let mut new = self.rehearsing().draft_forge(typed).await?;
        self.rehearsal.store.put(&new)?;
        let before = old.map(ForgeEntry::from);
        let after = ForgeEntry::from(&new);
        if before.as_ref() == Some(&after) {
            return Ok(());
        }
        match old.filter(|old| old.url == new.url) {
            Some(old) => new.credential = old.credential,
            None => {
                let about = format!("The token for {}", new.url);
                self.need(secret_id("forges", name, "token"), about, true);
            }
        }
        let grant = format!("uses its token for the repositories under {}", new.covers());
        let change =
            self.set(Forge::KIND, name, (before.as_ref(), &after), Step::SetForge(new.into()));
        change.grants.push(grant);
        Ok(())
    }

    async fn registry(
        &mut self,
        name: &Name,
        entry: &RegistryEntry,
        old: Option<&PackageRegistry>,
    ) -> Checked {
        let before = old.map(RegistryEntry::from);
        if before.as_ref() == Some(entry) {
            return Ok(());
        }
        let index = PackageIndex::new(entry.kind.0, &entry.url, &entry.scopes).at("url")?;
        old.map(|_| self.rehearsal.store.remove::<PackageRegistry>(name)).transpose()?;
        let user = entry.user.as_deref().map(|user| user.trim().into());
        let mut new = self.rehearsing().new_registry(name.clone(), index, user)?;
        self.rehearsal.store.put(&new)?;
        let after = RegistryEntry::from(&new);
        if before.as_ref() == Some(&after) {
            return Ok(());
        }
        let url = new.index.url.clone();
        match old.filter(|old| old.index.url == url) {
            Some(old) => new.credential = old.credential,
            // Cargo's tokens keep their scheme, so the registry cleans its own.
            None => {
                self.need(
                    secret_id("registries", name, "token"),
                    format!("The token for {url}"),
                    false,
                );
            }
        }
        let step = Step::SetRegistry(new.into());
        let change = self.set(PackageRegistry::KIND, name, (before.as_ref(), &after), step);
        change.grants.push(format!("lets agents install packages from {url}, with its token"));
        Ok(())
    }
}

fn provider_of(name: &Name, entry: &ProviderEntry) -> Checked<Provider> {
    let kind = entry.kind.0;
    if entry.url.is_some() && entry.region.is_some() {
        return invalid("region", "it has both `url` and `region`");
    }
    let url = kind.base(entry.url.as_deref().or(entry.region.as_deref())).at("url")?;
    let mut change = ProviderChange::default();
    change.dialects.extend(entry.dialects.iter().map(|dialect| dialect.0));
    for (header, value) in &entry.headers {
        let name = header.parse().at("headers")?;
        if value == SECRET {
            change.secret_headers.push(name);
            continue;
        }
        let hint = format!("if it is a credential, write \"{SECRET}\" in place of its value");
        let header = format!("{name}={value}").parse::<Header>();
        change.headers.push(header.map_err(|error| error.with_hint(hint)).at("headers")?);
    }
    change.apply_to(Provider::new(name.clone(), kind, url, vec![])).at("headers")
}
