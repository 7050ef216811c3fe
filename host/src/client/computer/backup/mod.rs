//! One encrypted file with a state folder's identities, catalog and agents: a tar archive
//! inside an `age` file. It is streamed both ways, and no plain secret is staged on disk.

mod archive;
mod encryption;
mod error;
mod format_1;
mod restore;
mod save;

use std::path::PathBuf;

use serde::Serialize;

use crate::model::{Name, Result};
use crate::store::Store;

/// What a backup holds.
#[derive(Debug, Serialize)]
pub struct BackupSummary {
    pub file: PathBuf,
    pub host: Option<Name>,
    pub agents: Vec<Name>,
    pub secrets: usize,
    /// Those that it has the record of. It has none of their files, and so none of their work.
    pub conversations_without_files: usize,
}

impl BackupSummary {
    /// `store` is the database in the backup.
    fn new(file: PathBuf, store: &Store, secrets: usize) -> Result<Self> {
        let host = store.settings()?.host.map(|host| host.name);
        let agents = store.slots()?.into_iter().map(|slot| slot.name).collect();
        let conversations_without_files = store.conversation_ids()?.len();
        Ok(Self { file, host, agents, secrets, conversations_without_files })
    }
}
