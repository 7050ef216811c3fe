//! npm's registries: the main one, and one for each scope.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Manager, Registries};
use crate::egress::environment::{OperatorEnvironment, read_settings};
use crate::model::catalog::network::ListSource;

pub(super) const FILE: &str = ".npmrc";
const NPM: Manager = Manager { source: ListSource::Npm, defaults: &["registry.npmjs.org"] };

pub(super) fn learn(environment: &OperatorEnvironment, learnt: &mut Registries) {
    let settings = settings(environment);
    match settings.get("registry").and_then(|url| learnt.add(NPM, url)) {
        Some(url) => learnt.set("npm_config_registry", [url]),
        None if environment.program("npm").is_some() => learnt.add_defaults(NPM),
        None => {}
    }
    // A scope's variable has an `@` in its name, and some shells drop those.
    let mut scopes = String::new();
    for (key, url) in &settings {
        let scope = key.strip_prefix('@').and_then(|key| key.strip_suffix(":registry"));
        if let Some(url) = scope.and_then(|_| learnt.add(NPM, url)) {
            scopes += &format!("{key}={url}\n");
        }
    }
    if !scopes.is_empty() {
        learnt.files.push((FILE.into(), scopes));
    }
}

/// The global file, the user's and the variables, each outranking the one before.
fn settings(environment: &OperatorEnvironment) -> BTreeMap<String, String> {
    let variables: BTreeMap<_, _> = (environment.variables.iter())
        .filter_map(|(name, value)| {
            Some((name.to_lowercase().strip_prefix("npm_config_")?.to_owned(), value.clone()))
        })
        .collect();
    let named = |key: &str| variables.get(key).map(PathBuf::from);
    let beside_node = || {
        let node = environment.program("node")?.canonicalize().ok()?;
        Some(node.parent()?.parent()?.join("etc/npmrc"))
    };
    let global = match named("globalconfig") {
        Some(file) => [Some(file), None],
        None => [Some(environment.etc.join("npmrc")), beside_node()],
    };
    let user = named("userconfig").or_else(|| environment.in_home(".npmrc"));
    let mut settings = BTreeMap::new();
    for text in global.into_iter().chain([user]).filter_map(|file| read_settings(&file?)) {
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            let value = value.split_whitespace().next().unwrap_or_default();
            let unquoted = |text: &str| text.trim().trim_matches(['"', '\'']).to_owned();
            settings.insert(unquoted(key), unquoted(value));
        }
    }
    settings.extend(variables);
    settings
}
