//! The npm packages that a contract pins for this platform, and their files in an install.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::installation::Executable;
use super::managed::InstallLease;
use crate::contract::{DeclaredProgram, Harness, NpmPackage, platform};
use crate::model::{Error, Result};

pub(super) const MANIFEST: &str = "package.json";

/// The name and version of each package that `harness install` installs on this platform.
pub fn packages(harness: &Harness) -> Result<BTreeMap<&str, &str>> {
    let pinned = harness.programs.iter().filter_map(package);
    let pinned: BTreeMap<_, _> =
        pinned.map(|package| (package.name.as_str(), package.version.as_str())).collect();
    if pinned.is_empty()
        || harness
            .programs
            .iter()
            .any(|one| one.required && !one.npm.is_empty() && package(one).is_none())
    {
        let message = format!("the harness `{}` has no npm package for {}", harness.id, platform());
        let hint = format!("{}, then run `beehive harness list`", by_hand(harness));
        return Err(Error::refused(message, hint));
    }
    Ok(pinned)
}

/// The contract's own words on installing. They are shown, and never run.
pub(super) fn by_hand(harness: &Harness) -> String {
    let how = match harness.install_hint.trim_end_matches('.') {
        "" => "install or update it",
        hint => hint,
    };
    let url = Some(&harness.install_url).filter(|url| !url.is_empty());
    format!("{how}{}", url.map(|url| format!(" ({url})")).unwrap_or_default())
}

/// Whether an install has the pinned versions, and each of their programs.
pub(super) fn is_current(harness: &Harness, install: &InstallLease) -> bool {
    let found = std::fs::read(install.folder.join(MANIFEST)).unwrap_or_default();
    let found: Value = serde_json::from_slice(&found).unwrap_or_default();
    let versions = |manifest: &Value| manifest["dependencies"].clone();
    versions(&found) == versions(&manifest(harness)) && lacking(harness, install).is_none()
}

/// The program's file among the packages of `folder`.
pub(super) fn file(program: &DeclaredProgram, folder: &Path) -> Option<Executable> {
    let package = package(program)?;
    Executable::at(&folder.join("node_modules").join(&package.name).join(&package.path))
}

/// A pinned package whose program is not in the install.
pub(super) fn lacking<'a>(harness: &'a Harness, install: &InstallLease) -> Option<&'a NpmPackage> {
    harness
        .programs
        .iter()
        .filter(|program| file(program, &install.folder).is_none())
        .find_map(package)
}

pub(super) fn manifest(harness: &Harness) -> Value {
    json!({ "private": true, "dependencies": packages(harness).unwrap_or_default() })
}

fn package(program: &DeclaredProgram) -> Option<&NpmPackage> {
    let made_for = |platform: &str| program.npm.iter().find(|package| package.platform == platform);
    made_for(&platform()).or_else(|| made_for("any"))
}
