//! What the store remembers of the last survey of each harness.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::installation::Installation;
use super::managed::{InstallLease, ManagedFolder};
use crate::contract::ResolvedHarness;
use crate::model::{Digest, Result};
use crate::store::{Layout, Store};

/// What was last found of one harness. The default is that of a harness that was never surveyed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct LastSurvey {
    /// A hash of all that the result depends on besides the files. None unless the
    /// harness was surely available: no other result is ever used in place of a probe.
    #[serde(rename = "question")]
    inputs: Option<Digest>,
    pub(super) installation: Installation,
}

impl LastSurvey {
    /// One that launches may start for as long as nothing changes.
    pub(super) fn available(resolved: &ResolvedHarness, installation: Installation) -> Self {
        Self { inputs: Some(inputs(resolved, installation.lease.as_ref())), installation }
    }

    /// One that only tells the next search where to look.
    pub(super) fn unconfirmed(installation: Installation) -> Self {
        Self { inputs: None, installation }
    }

    /// It is only a cache, so a record of another shape counts as none.
    pub(super) fn read(store: &Store, harness: &str) -> Result<Self> {
        let stored = store.fact(&key(harness))?;
        Ok(stored.and_then(|json| serde_json::from_value(json).ok()).unwrap_or_default())
    }

    pub(super) fn write(&self, store: &Store, harness: &str) -> Result<()> {
        store.set_fact(&key(harness), self)
    }

    pub(super) fn forget(store: &Store, harness: &str) -> Result<()> {
        store.forget_fact(&key(harness))
    }

    pub(super) fn was_available(&self) -> bool {
        self.inputs.is_some()
    }

    /// What was found, if neither the files nor the contract have changed since.
    pub(super) fn if_unchanged(
        &self,
        layout: &Layout,
        resolved: &ResolvedHarness,
    ) -> Option<Installation> {
        let lease = ManagedFolder::of(layout, &resolved.harness.id).current();
        let holds = self.inputs == Some(inputs(resolved, lease.as_ref()))
            && self.installation.is_unchanged();
        holds.then(|| Installation { lease, ..self.installation.clone() })
    }

    /// The folders in which programs were found, except Beehive's own.
    pub(super) fn folders(&self, layout: &Layout) -> Vec<PathBuf> {
        let managed = layout.harnesses().canonicalize().unwrap_or_else(|_| layout.harnesses());
        let folders = self.installation.files().filter_map(|file| file.entry.parent());
        folders.filter(|folder| !folder.starts_with(&managed)).map(PathBuf::from).collect()
    }
}

fn key(harness: &str) -> String {
    format!("discovery/{}", harness.to_ascii_lowercase())
}

fn inputs(resolved: &ResolvedHarness, managed: Option<&InstallLease>) -> Digest {
    let defined = (resolved.definition.as_ref())
        .map(|one| (one.executable.to_string_lossy(), &one.args, &one.contract));
    let managed = managed.map(|lease| lease.folder.to_string_lossy());
    let programs = &resolved.harness.programs;
    Digest::of(serde_json::json!([resolved.digest(), programs, defined, managed]).to_string())
}
