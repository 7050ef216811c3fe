//! The folders that agents work in.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{CatalogEntry, Name};

/// A folder that the operator lets agents work in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workspace {
    pub name: Name,
    /// Absolute, and free of links when it was added.
    pub path: PathBuf,
    /// Further paths that the sandbox lets agents of this workspace read and run.
    pub readable: Vec<PathBuf>,
}

impl CatalogEntry for Workspace {
    const KIND: &'static str = "workspace";

    fn name(&self) -> &Name {
        &self.name
    }
}
