//! Everything that an operator or owner can do, for any face to present.
//! Nothing here prints or prompts.

mod advertise;
pub mod agents;
mod approval;
pub mod ask;
pub mod backup;
pub mod channel;
pub mod demo;
pub mod deploy;
pub mod doctor;
pub mod harness;
pub mod hosts;
pub mod identity;
mod leftovers;
pub mod limits;
pub mod operations;
mod owner;
pub mod placement;
pub mod plugin;
pub mod profile;
pub mod provider;
pub mod runtime;
mod service;
pub mod setup;
mod sign_in;
pub mod steering;
mod tools;
mod transport;
pub mod unit;
pub mod usage;
mod workspace;

use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::model::Result;
use crate::relay::Link;
use crate::store::{Layout, Store};
use crate::vault::Vault;

#[derive(Clone)]
pub struct Client {
    pub layout: Layout,
    pub store: Store,
    /// The owner's, opened when it is first needed.
    link: Arc<OnceCell<Link>>,
    starts_service: bool,
}

impl Client {
    pub fn new(layout: Layout, store: Store) -> Self {
        Self { layout, store, link: Arc::default(), starts_service: true }
    }

    /// One that fails where it would have to start the service.
    pub fn onlooker(self) -> Self {
        Self { starts_service: false, ..self }
    }

    /// For a state folder that has been set up.
    pub fn open(layout: Layout) -> Result<Self> {
        if !layout.database().exists() {
            return Err(Layout::not_set_up());
        }
        Store::open(&layout.database()).map(|store| Self::new(layout, store))
    }

    /// For commands that only look: before set-up they see an empty catalog.
    pub fn browse(layout: Layout) -> Result<Self> {
        if layout.database().exists() {
            Self::open(layout)
        } else {
            Ok(Self::new(layout, Store::in_memory()?))
        }
    }

    pub fn vault(&self) -> Result<Vault> {
        Ok(Vault::open(&self.layout, &self.store.settings()?))
    }
}
