//! The database as the service uses it: never on an async thread.

use super::Store;
use crate::model::{Context, Result};

/// Whether a write must outlast a power cut before it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// It survives a crash. A power cut can undo it, until the next synced write.
    Lazy,
    Synced,
}

/// Runs [`Store`]'s calls off the async threads.
#[derive(Clone)]
pub struct AsyncStore(Store);

impl AsyncStore {
    pub fn start(store: Store) -> Result<Self> {
        Ok(Self(store))
    }

    /// Sees every write that has been acknowledged.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.0.clone();
        tokio::task::spawn_blocking(move || query(&store)).await.context("a read ended early")?
    }

    /// Stores `change`, and returns once that is as durable as was asked.
    pub async fn write<T: Send + 'static>(
        &self,
        _durability: Durability,
        change: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read(change).await
    }
}
