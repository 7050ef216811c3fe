//! An immutable choice of harness, provider, model and effort, with the operator's data on that model.

use serde::{Deserialize, Serialize};

use crate::model::catalog::effort::Effort;
use crate::model::catalog::model_data::ModelOverrides;
use crate::model::{CatalogEntry, Digest, ModelId, Name};

/// A named choice of harness, provider, model and effort, which agents run on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Runtime {
    pub name: Name,
    pub harness: Name,
    /// None: the harness uses its own sign-in.
    pub provider: Option<Name>,
    pub model: ModelId,
    pub effort: Option<Effort>,
    /// A retired runtime starts no new run, and is listed until another takes its name.
    pub retired: bool,
    /// They are no part of the choice, so they can change.
    #[serde(default, skip_serializing_if = "ModelOverrides::is_empty")]
    pub overrides: ModelOverrides,
}

impl Runtime {
    /// Equal for runtimes that make the same choice, whatever their names.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(
            serde_json::json!([self.harness, self.provider, self.model, self.effort]).to_string(),
        )
    }
}

impl CatalogEntry for Runtime {
    const KIND: &'static str = "runtime";

    fn name(&self) -> &Name {
        &self.name
    }
}
