//! Cargo's registries: the named ones, and what replaces crates.io.

use std::collections::BTreeMap;

use toml_edit::{DocumentMut, Item};

use super::{Manager, Registries};
use crate::egress::environment::{OperatorEnvironment, read_settings};
use crate::model::catalog::network::ListSource;

pub(super) const FILE: &str = ".cargo/config.toml";
const CARGO: Manager =
    Manager { source: ListSource::Cargo, defaults: &["index.crates.io", "static.crates.io"] };
/// Sources that may replace one another in a row.
const REPLACEMENTS: usize = 8;

pub(super) fn learn(environment: &OperatorEnvironment, learnt: &mut Registries) {
    let home = environment.path("CARGO_HOME", ".cargo");
    let in_home = |file: &str| home.as_ref().map(|home| home.join(file));
    let text = ["config", "config.toml"].iter().find_map(|file| read_settings(&in_home(file)?));
    let document: DocumentMut = text.and_then(|text| text.parse().ok()).unwrap_or_default();
    let setting = |table: &str, name: &str, key: &str| {
        document.get(table)?.get(name)?.get(key).and_then(Item::as_str)
    };

    let registries = document.get("registries").and_then(Item::as_table_like);
    let in_file = (registries.iter().flat_map(|table| table.iter()))
        .filter_map(|(name, _)| Some((variable_of(name), setting("registries", name, "index")?)));
    let in_variables = (environment.variables.iter())
        .filter(|(name, _)| name.starts_with("CARGO_REGISTRIES_") && name.ends_with("_INDEX"))
        .map(|(name, index)| (name.clone(), index.as_str()));
    let named: BTreeMap<_, _> = in_file.chain(in_variables).collect();
    for (variable, index) in &named {
        let index = add(learnt, index);
        learnt.set(variable, index);
    }

    let replacement = |name: &&str| setting("source", name, "replace-with");
    let replacements = std::iter::successors(replacement(&"crates-io"), replacement);
    let mirror = replacements.take(REPLACEMENTS).last().and_then(|name| {
        setting("source", name, "registry").or(named.get(&variable_of(name)).copied())
    });
    let is_installed = environment.program("cargo").is_some()
        || in_home("bin/cargo").is_some_and(|it| it.exists());
    match mirror.and_then(|index| add(learnt, index)) {
        // Cargo takes a replaced source from no variable. JSON's strings are TOML's too.
        Some(index) => learnt.files.push((
            FILE.into(),
            format!(
                "[source.crates-io]\nreplace-with = \"beehive\"\n\n[source.beehive]\nregistry = {}\n",
                serde_json::Value::from(index)
            ),
        )),
        None if is_installed => learnt.add_defaults(CARGO),
        None => {}
    }
}

/// Lists an index, and returns it as Cargo's settings write it.
fn add(learnt: &mut Registries, index: &str) -> Option<String> {
    match index.strip_prefix("sparse+") {
        Some(url) => learnt.add(CARGO, url).map(|url| format!("sparse+{url}")),
        None => learnt.add(CARGO, index).map(String::from),
    }
}

fn variable_of(registry: &str) -> String {
    let name = registry.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("CARGO_REGISTRIES_{name}_INDEX")
}
