//! The operator's further programs: MCP servers, and Buzz's own driver.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::{CatalogEntry, Name};

/// A further MCP server of the operator's. The host runs it, so its variables never enter a harness.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolServer {
    pub name: Name,
    pub program: PathBuf,
    pub args: Vec<String>,
    /// The operator's PATH, by which a script finds its interpreter.
    pub search_path: String,
    pub variables: Vec<String>,
    /// The vault has the variables' values under this id.
    pub credential: Uuid,
    pub readable: Vec<PathBuf>,
}

impl CatalogEntry for ToolServer {
    const KIND: &'static str = "tool";

    fn name(&self) -> &Name {
        &self.name
    }
}

/// Buzz's own programs, for the agents that `buzz-acp` drives.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bridge {
    pub name: Name,
    pub acp: PathBuf,
    pub cli: PathBuf,
}

impl Bridge {
    pub fn only_name() -> Name {
        "buzz-acp".parse().expect("it is a name")
    }
}

impl CatalogEntry for Bridge {
    const KIND: &'static str = "driver";

    fn name(&self) -> &Name {
        &self.name
    }
}
