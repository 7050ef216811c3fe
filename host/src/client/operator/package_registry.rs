//! The operator's private package registries.

use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use uuid::Uuid;

use super::Operator;
use crate::client::secret_input::{clean_secret, pasted_value};
use crate::egress::{OperatorEnvironment, Registries, RegistryToken};
use crate::model::catalog::package_registry::{PackageIndex, PackageRegistry, RegistryKind};
use crate::model::{Error, Name, Result};
use crate::vault::SecretId;

/// Registries of one host.
const LIMIT: usize = 64;

/// A registry that agents read with a token.
#[derive(Serialize)]
pub struct ListedRegistry {
    /// None for one whose token is in the operator's `.npmrc`.
    pub name: Option<Name>,
    #[serde(flatten)]
    pub index: PackageIndex,
}

impl Operator {
    /// All of a new record that can be checked before its token is asked for. An npm registry
    /// that is given no scope gets those that the operator's own npm looks for there.
    pub fn new_registry(
        &self,
        name: Name,
        mut index: PackageIndex,
        user: Option<String>,
    ) -> Result<PackageRegistry> {
        if index.kind == RegistryKind::Npm && index.scopes.is_empty() {
            let scopes =
                Registries::npm_scopes(&OperatorEnvironment::of_this_process(), &index.url);
            index = PackageIndex::new(index.kind, index.url.as_str(), &scopes)?;
        }
        if user.as_ref().is_some_and(|user| user.len() > 256 || user.contains(':')) {
            let message = "a user's name has at most 256 bytes, and no `:`";
            return Err(Error::invalid(message, "give the name alone, and the token when asked"));
        }
        let known = self.list::<PackageRegistry>()?;
        if let Some(other) = known.iter().find(|it| it.name == name || it.index.overlaps(&index)) {
            let other = &other.name;
            return Err(Error::conflict(
                format!(
                    "the registry `{other}` has that name already, or serves the same packages"
                ),
                format!(
                    "run `beehive registry set-key {other}`, or `beehive registry remove {other}`"
                ),
            ));
        }
        if known.len() >= LIMIT {
            let message = format!("a host has at most {LIMIT} registries");
            return Err(Error::invalid(message, "run `beehive registry list`, and remove one"));
        }
        Ok(PackageRegistry { name, index, user, credential: Uuid::new_v4() })
    }

    pub async fn add_registry(
        &self,
        registry: &PackageRegistry,
        token: &SecretString,
    ) -> Result<()> {
        self.store_registry(registry, token, || self.computer.store.insert(registry)).await
    }

    /// Adds a registry, or replaces the one of its name. `token` is used only if it has another
    /// `credential`, and the old token stays in use until this one is stored.
    pub(in crate::client) async fn put_registry(
        &self,
        new: &PackageRegistry,
        token: &SecretString,
    ) -> Result<()> {
        match self.computer.store.get::<PackageRegistry>(&new.name)? {
            None => self.add_registry(new, token).await,
            Some(old) if old.credential == new.credential => self.replace(&old, new),
            Some(old) => {
                self.store_registry(new, token, || self.replace(&old, new)).await?;
                self.computer.vault()?.remove(SecretId::Registry(old.credential)).await
            }
        }
    }

    async fn store_registry(
        &self,
        registry: &PackageRegistry,
        token: &SecretString,
        commit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let id = SecretId::Registry(registry.credential);
        self.computer.add_credential(id, &clean_token(token)?, commit).await
    }

    /// Running workers use it from their next request.
    pub async fn set_registry_token(
        &self,
        registry: &PackageRegistry,
        token: &SecretString,
    ) -> Result<()> {
        let id = SecretId::Registry(registry.credential);
        self.computer.vault()?.write(id, &clean_token(token)?).await?;
        self.computer.store.touch_catalog()
    }

    pub async fn remove_registry(&self, name: &Name) -> Result<()> {
        let registry: PackageRegistry = self.entry(name)?;
        // The secret goes first: a record without one can be seen, and removed again.
        self.computer.vault()?.remove(SecretId::Registry(registry.credential)).await?;
        self.computer.store.remove::<PackageRegistry>(name)
    }

    /// Those that were added, and then those that this command's environment names.
    pub fn registries(&self) -> Result<Vec<ListedRegistry>> {
        let learnt = Registries::learn(&OperatorEnvironment::of_this_process(), &self.list()?);
        let listed = learnt.private.all.into_iter().map(|registry| {
            let name = match registry.token {
                RegistryToken::Added(added) => Some(added.name),
                RegistryToken::FromNpmrc(_) => None,
            };
            ListedRegistry { name, index: registry.index }
        });
        Ok(listed.collect())
    }
}

/// A token, perhaps after its scheme, as Cargo's often are.
fn clean_token(typed: &SecretString) -> Result<SecretString> {
    let typed = typed.expose_secret();
    // A whole line of an `.npmrc` gives its token.
    let text = pasted_value(typed.rsplit("_authToken=").next().unwrap_or(typed));
    let is_scheme = |word: &str| ["bearer", "basic", "token"].contains(&&*word.to_lowercase());
    let (scheme, token) = match text.split_once(' ') {
        Some((scheme, token)) if is_scheme(scheme) => (format!("{scheme} "), token),
        _ => (String::new(), text),
    };
    let hint = "give the token alone, on one line";
    match clean_secret(token).map_err(|why| Error::invalid(format!("the token: {why}"), hint))? {
        "" => Err(Error::invalid("no token was given", hint)),
        token => Ok((scheme + token).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_token_and_its_scheme_are_kept_of_what_is_pasted() {
        let clean = |typed: &str| Some(clean_token(&typed.into()).ok()?.expose_secret().to_owned());
        for (typed, kept) in [
            ("NPM_TOKEN=abc", "abc"),
            ("\u{feff}export NPM_TOKEN='abc';\r\n", "abc"),
            ("“abc”", "abc"),
            ("//npm.example/:_authToken=\"abc\"", "abc"),
            ("Bearer  `abc`", "Bearer abc"),
            ("CARGO_REGISTRIES_US_TOKEN=\"Bearer abc\"", "Bearer abc"),
            ("token = \"Basic YWJj==\"", "Basic YWJj=="),
        ] {
            assert_eq!(clean(typed).as_deref(), Some(kept), "{typed}");
        }
        for typed in ["", "\"\"", "two words", "\"abc", "_authToken=${NPM_TOKEN}"] {
            assert_eq!(clean(typed), None, "{typed}");
        }
    }
}
