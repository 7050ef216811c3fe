//! Who is using a conversation's files or an operator's folder: a turn, a worker, upkeep or the owner.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard, watch};

use crate::model::agent::conversation::{ConversationId, Place};
use crate::task::lock;

/// The locks of the conversations and folders that are in use.
#[derive(Default)]
pub(super) struct Access {
    conversations: InUse<ConversationId, ConversationLocks>,
    folders: InUse<PathBuf, AsyncMutex<()>>,
}

/// One value for each key, which lasts for as long as someone holds it.
struct InUse<K, V>(Mutex<HashMap<K, Weak<V>>>);

/// The locks of one conversation.
#[derive(Default)]
pub(super) struct ConversationLocks {
    /// Held while its files are packed, looked into or removed, and while a turn begins.
    files: Arc<AsyncMutex<()>>,
    /// Held for as long as its worker has processes.
    worker: Arc<AsyncMutex<()>>,
    /// Counts the requests to its idle worker to stop.
    evictions: watch::Sender<u64>,
    turns: AtomicUsize,
}

/// While this lasts no turn begins in the conversation, and nothing else packs or removes its
/// files. A turn that had begun goes on.
pub(super) struct FilesGuard {
    pub(super) locks: Arc<ConversationLocks>,
    _files: OwnedMutexGuard<()>,
}

/// A turn of the conversation is under way.
pub(super) struct TurnGuard {
    locks: Arc<ConversationLocks>,
    evictions: watch::Receiver<u64>,
}

/// The conversation has a worker.
pub(super) struct WorkerGuard {
    _locks: Arc<ConversationLocks>,
    _worker: OwnedMutexGuard<()>,
}

/// A turn is at work in a folder of the operator's, or waits to be.
pub(super) enum FolderGuard {
    Private,
    Shared(Arc<AsyncMutex<()>>),
    Alone { _lock: OwnedMutexGuard<()> },
}

impl Access {
    pub(super) fn locks(&self, id: ConversationId) -> Arc<ConversationLocks> {
        self.conversations.get_or_make(id)
    }

    /// It has a turn or a worker, is being made, or is held.
    pub(super) fn is_in_use(&self, id: ConversationId) -> bool {
        self.conversations.get(&id).is_some()
    }

    pub(super) fn is_in_turn(&self, id: ConversationId) -> bool {
        self.conversations.get(&id).is_some_and(|locks| locks.is_in_turn())
    }

    /// In a repository that is worked on in place, it waits for the turns that came before.
    pub(super) async fn enter(&self, place: &Place) -> FolderGuard {
        let lock = |folder: &Path| self.folders.get_or_make(folder.into());
        match place {
            Place::Own | Place::Checkout(_) => FolderGuard::Private,
            Place::Shared(folder) => FolderGuard::Shared(lock(folder)),
            Place::InPlace(folder) => FolderGuard::Alone { _lock: lock(folder).lock_owned().await },
        }
    }
}

impl<K, V> Default for InUse<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Default> InUse<K, V> {
    fn get(&self, key: &K) -> Option<Arc<V>> {
        lock(&self.0).get(key)?.upgrade()
    }

    fn get_or_make(&self, key: K) -> Arc<V> {
        let mut all = lock(&self.0);
        all.retain(|_, value| value.strong_count() > 0);
        let value = all.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(key, Arc::downgrade(&value));
        value
    }
}

impl ConversationLocks {
    pub(super) async fn files(self: Arc<Self>) -> FilesGuard {
        FilesGuard { _files: self.files.clone().lock_owned().await, locks: self }
    }

    /// Waits until the processes of any earlier worker are gone.
    pub(super) async fn worker(self: Arc<Self>) -> WorkerGuard {
        WorkerGuard { _worker: self.worker.clone().lock_owned().await, _locks: self }
    }

    /// None if the conversation has a worker.
    pub(super) fn try_worker(self: Arc<Self>) -> Option<WorkerGuard> {
        Some(WorkerGuard { _worker: self.worker.clone().try_lock_owned().ok()?, _locks: self })
    }

    pub(super) fn is_in_turn(&self) -> bool {
        self.turns.load(Ordering::SeqCst) > 0
    }
}

impl FilesGuard {
    pub(super) fn begin_turn(self) -> TurnGuard {
        self.locks.turns.fetch_add(1, Ordering::SeqCst);
        TurnGuard { evictions: self.locks.evictions.subscribe(), locks: self.locks }
    }

    /// Resolves when a worker that is made from now on, and has no turn, must stop.
    pub(super) fn evicted(&self) -> impl Future<Output = ()> + use<> {
        let mut evictions = self.locks.evictions.subscribe();
        async move { drop(evictions.changed().await) }
    }

    /// Returns when no process of the conversation is left. No turn may be under way.
    pub(super) async fn stop_worker(&self) {
        self.locks.evictions.send_modify(|count| *count += 1);
        self.locks.clone().worker().await;
    }
}

impl TurnGuard {
    /// Ends the turn. The result resolves when the worker that it leaves idle must stop.
    pub(super) fn end(self) -> impl Future<Output = ()> + use<> {
        let mut evictions = self.evictions.clone();
        async move { drop(evictions.changed().await) }
    }
}

impl Drop for TurnGuard {
    fn drop(&mut self) {
        self.locks.turns.fetch_sub(1, Ordering::SeqCst);
    }
}

impl FolderGuard {
    /// The other turns that are at work in the same folder now.
    pub(super) fn others(&self) -> usize {
        match self {
            Self::Shared(folder) => Arc::strong_count(folder) - 1,
            Self::Private | Self::Alone { .. } => 0,
        }
    }
}
