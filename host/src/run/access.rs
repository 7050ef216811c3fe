//! Who may touch a conversation's files: a turn, its worker, upkeep or the owner.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard, watch};

use crate::model::agent::conversation::ConversationId;

/// The locks of the conversations that are in use.
#[derive(Default)]
pub(super) struct ConversationLocks(Mutex<HashMap<ConversationId, Weak<Locks>>>);

#[derive(Default)]
struct Locks {
    /// Held while the files are made, restored, packed, looked into or removed.
    files: Arc<AsyncMutex<()>>,
    /// Held for as long as a worker has processes.
    worker: Arc<AsyncMutex<()>>,
    /// Set while someone waits for the idle worker to stop.
    evicting: watch::Sender<bool>,
    turns: AtomicUsize,
}

/// While this lasts no turn begins in the conversation, and nothing else makes, packs or removes
/// its files. A turn that had begun goes on.
pub(super) struct FilesGuard {
    locks: Arc<Locks>,
    _files: OwnedMutexGuard<()>,
}

impl ConversationLocks {
    pub(super) async fn files(&self, id: ConversationId) -> FilesGuard {
        let locks = {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|_, locks| locks.strong_count() > 0);
            let locks = all.get(&id).and_then(Weak::upgrade).unwrap_or_default();
            all.insert(id, Arc::downgrade(&locks));
            locks
        };
        FilesGuard { _files: locks.files.clone().lock_owned().await, locks }
    }
}

impl FilesGuard {
    pub(super) fn is_in_turn(&self) -> bool {
        self.locks.turns.load(Ordering::SeqCst) > 0
    }

    /// Returns when no process of the conversation is left. No turn may be under way.
    pub(super) async fn stop_worker(&self) {
        self.locks.evicting.send_replace(true);
        drop(self.locks.worker.lock().await);
        self.locks.evicting.send_replace(false);
    }
}
