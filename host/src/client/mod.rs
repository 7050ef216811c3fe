//! Everything that an operator or owner can do, for any face to present.
//! Nothing here prints or prompts.

pub mod backup;
pub mod channel;
pub mod doctor;
pub mod harness;
pub mod plugin;
pub mod provider;
pub mod runtime;
pub mod setup;
pub mod unit;
pub mod usage;

use crate::model::Result;
use crate::store::{Layout, Store};
use crate::vault::Vault;

#[derive(Clone)]
pub struct Client {
    pub layout: Layout,
    pub store: Store,
}

impl Client {
    /// For a state folder that has been set up.
    pub fn open(layout: Layout) -> Result<Self> {
        if !layout.database().exists() {
            return Err(Layout::not_set_up());
        }
        Ok(Self { store: Store::open(&layout.database())?, layout })
    }

    /// For commands that only look: before set-up they see an empty catalog.
    pub fn browse(layout: Layout) -> Result<Self> {
        if layout.database().exists() {
            Self::open(layout)
        } else {
            Ok(Self { store: Store::in_memory()?, layout })
        }
    }

    pub fn vault(&self) -> Result<Vault> {
        Ok(Vault::open(&self.layout, &self.store.settings()?))
    }
}
