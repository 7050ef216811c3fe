//! Installing plugins, and writing them.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Client;
use crate::contract::Contract;
use crate::kit;
use crate::model::{Context, Digest, Name, Result};

#[derive(Serialize)]
pub struct Built {
    pub name: Name,
    pub digest: Digest,
    pub path: PathBuf,
}

impl Client {
    /// Builds a crate's folder, or wraps a core module. Only a component that loads is written.
    pub async fn build_plugin(&self, source: &Path, out: Option<PathBuf>) -> Result<Built> {
        let bytes = kit::build(source).await?;
        let beside = || {
            if source.is_dir() {
                source.join(kit::COMPONENT)
            } else {
                source.with_extension("plugin.wasm")
            }
        };
        let path = out.unwrap_or_else(beside);
        let contract = Contract::load(bytes.clone(), &self.layout).await;
        let contract =
            contract.map_err(|error| error.within("the built component cannot be used"))?;
        std::fs::write(&path, bytes).context(format_args!("cannot write {}", path.display()))?;
        Ok(Built { name: contract.name.clone(), digest: contract.digest.clone(), path })
    }
}
