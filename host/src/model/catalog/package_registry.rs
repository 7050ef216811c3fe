//! A package registry that needs a token, and the stand-in address at which agents read it.

use serde::{Deserialize, Serialize};
use url::Url;
use uuid::Uuid;

use super::network::{Destination, ListEntry, ListSource};
use super::server_url;
use crate::model::text::quoted;
use crate::model::{CatalogEntry, Digest, Error, Name, Result};

/// npm scopes of one registry.
pub const SCOPE_LIMIT: usize = 100;

/// A registry that the operator has added. The vault has its token under `credential`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackageRegistry {
    pub name: Name,
    #[serde(flatten)]
    pub index: PackageIndex,
    /// With one, the token is sent as this user's password.
    pub user: Option<String>,
    pub credential: Uuid,
}

/// Where a registry is, and what it serves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackageIndex {
    pub kind: RegistryKind,
    /// Its path ends in a slash.
    pub url: Url,
    /// The npm scopes that it serves, each with its `@`. With none it serves every package.
    pub scopes: Vec<String>,
}

/// The package managers that a registry serves.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::EnumMessage,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RegistryKind {
    /// An npm registry.
    Npm,
    /// A Python package index. Its URL is pip's `index-url`.
    Pypi,
    /// A sparse Cargo index.
    Cargo,
}

impl CatalogEntry for PackageRegistry {
    const KIND: &'static str = "registry";

    fn name(&self) -> &Name {
        &self.name
    }
}

impl PackageIndex {
    /// From a URL and scopes as people type them.
    pub fn new(kind: RegistryKind, url: &str, scopes: &[String]) -> Result<Self> {
        let url = url.trim().trim_matches(['"', '\'']);
        let mut url = server_url::parse("registry", url.strip_prefix("sparse+").unwrap_or(url))?;
        if url.query().or(url.fragment()).is_some() {
            return Err(server_url::invalid("registry", "has a query or a fragment"));
        }
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        if scopes.len() > if kind == RegistryKind::Npm { SCOPE_LIMIT } else { 0 } {
            let message = format!("only an npm registry has scopes, and at most {SCOPE_LIMIT}");
            return Err(Error::invalid(message, "run the command again without that `--scope`"));
        }
        Ok(Self { kind, url, scopes: scopes.iter().map(|it| scope(it)).collect::<Result<_>>()? })
    }

    /// The name under which a worker's proxy serves it. It never changes, since package managers
    /// key their caches by it. npm sends all downloads to one host, so its registries share one.
    pub fn stand_in_host(&self) -> String {
        match self.kind {
            RegistryKind::Npm => "npm.registry.internal".into(),
            kind => format!("{kind}-{}.registry.internal", Digest::of(self.url.as_str()).short()),
        }
    }

    /// A path of its server, at the stand-in.
    pub fn stand_in(&self, path: &str) -> String {
        format!("http://{}{path}", self.stand_in_host())
    }

    /// The part of its server that is read with the token. A forge's token opens far more than
    /// its packages. Files lie beside an index that is called `simple` or `index`.
    pub fn root(&self) -> Url {
        let last = self.url.path().trim_end_matches('/').rsplit('/').next();
        let is_beside =
            self.kind != RegistryKind::Npm && matches!(last, Some("simple" | "+simple" | "index"));
        self.url.join(if is_beside { ".." } else { "." }).unwrap_or_else(|_| self.url.clone())
    }

    /// Whether `url` is one to read with the token.
    pub fn holds(&self, url: &Url) -> bool {
        let root = self.root();
        url.as_str().strip_prefix(root.as_str()).is_some_and(|rest| {
            let rest = rest.split('?').next().unwrap_or_default().to_ascii_lowercase();
            // Some servers decode a path before they resolve it.
            let decoded = [("%2e", "."), ("%2f", "/"), ("%5c", "/"), (";", "/")]
                .iter()
                .fold(rest, |text, (code, plain)| text.replace(code, plain));
            // Below `-/` npm's registries keep accounts and tokens.
            let first = decoded.split('/').find(|part| !matches!(*part, "" | "."));
            !decoded.split('/').any(|part| part == "..") && !matches!(first, Some("-" | "%2d"))
        })
    }

    /// Whether a request's path names a package of one of its scopes.
    pub fn has_scope_in(&self, path: &str) -> bool {
        let path = path.to_ascii_lowercase().replace("%2f", "/").replace("%40", "@");
        path.split('/').any(|part| self.scopes.iter().any(|scope| scope == part))
    }

    /// Whether some package would be asked of both.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self.kind, other.kind) {
            (RegistryKind::Npm, RegistryKind::Npm) => {
                self.scopes.is_empty() && other.scopes.is_empty()
                    || self.scopes.iter().any(|scope| other.scopes.contains(scope))
            }
            _ => self == other,
        }
    }

    /// Its server, as the network's list shows it.
    pub fn entry(&self) -> Option<ListEntry> {
        Destination::of_url(&self.url).map(|it| ListEntry::configured(it, ListSource::Registry))
    }
}

fn scope(typed: &str) -> Result<String> {
    let name = typed.trim().trim_start_matches('@').trim_end_matches('/').to_lowercase();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._~".contains(c);
    if name.is_empty() || name.len() > 214 || !name.chars().all(is_allowed) {
        let message = format!("{} is not an npm scope", quoted(typed));
        return Err(Error::invalid(message, "give it as `--scope @NAME`"));
    }
    Ok(format!("@{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_is_for_packages_alone() {
        let holds = |kind, index: &str, path: &str| {
            let index = PackageIndex::new(kind, index, &[]).unwrap();
            index.holds(&index.url.join(path).unwrap())
        };
        let python = |path| holds(RegistryKind::Pypi, "git.example/us/pypi/simple", path);
        assert!(python("tiny/") && python("/us/pypi/files/tiny.whl"));
        for outside in [
            "/us/pypi2/",
            "/api/user",
            "..%2F..%2fapi",
            "%2e%2e%5cx",
            "..;/x",
            "//b.example/us/pypi/",
        ] {
            assert!(!python(outside), "{outside}");
        }
        let npm = |path| holds(RegistryKind::Npm, "https://npm.example", path);
        assert!(npm("@us%2ftiny") && npm("tiny/-/tiny-1.0.0.tgz"));
        assert!(!npm("-/npm/v1/tokens") && !npm("%2D/whoami") && !npm(".%2f-/whoami"));
    }
}
