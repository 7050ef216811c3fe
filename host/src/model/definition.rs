//! The operator's definition of a custom harness.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Entry, Name};

/// Has no `Debug`: arguments and values are never printed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub id: Name,
    pub label: String,
    pub executable: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub install_hint: String,
    pub install_url: String,
    /// The id of the template harness that runs it.
    pub contract: String,
    /// The file's further keys, which only that contract knows.
    pub options: serde_json::Map<String, serde_json::Value>,
}

impl Entry for Definition {
    const KIND: &'static str = "harness";

    fn name(&self) -> &Name {
        &self.id
    }
}
