//! The cap on a host's workers. Those who wait are served in order, and an idle worker gives up
//! its permit for them: a spare first, and then the one that has been idle the longest.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard, watch};

use super::catalog::LiveCatalog;
use crate::model::catalog::limits::Limit;

/// How long the proof of a selection waits in line. An idle worker gives way well within it.
const PROOF_WAIT: Duration = Duration::from_secs(5);

/// Hands out as many permits as the setting `workers` allows.
#[derive(Default)]
pub(super) struct WorkerPermits {
    /// Held by the first in line.
    queue: Mutex<()>,
    taken: watch::Sender<usize>,
    idle: watch::Sender<IdleWorkers>,
    /// Held by the one worker that runs beyond the cap.
    extra: Arc<Mutex<()>>,
}

/// The right to run one worker, until it is dropped.
pub(super) enum WorkerPermit {
    Counted(watch::Sender<usize>),
    /// Beyond the cap, so its worker must serve no turn.
    Extra {
        _only: OwnedMutexGuard<()>,
    },
}

/// What a worker with no turn is kept for, in the order in which they give way.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum KeptFor {
    NewConversation,
    FollowUp,
}

#[derive(Default)]
struct IdleWorkers {
    /// The first in line needs a permit that no idle worker has yet promised.
    is_wanted: bool,
    /// Each with a number that counts up.
    order: BTreeSet<(KeptFor, u64)>,
    count: u64,
}

impl WorkerPermits {
    pub(super) async fn take(&self, catalog: &LiveCatalog) -> WorkerPermit {
        let _first = self.queue.lock().await;
        let _withdraws = self.on_drop(|idle| idle.is_wanted = false);
        let mut taken = self.taken.subscribe();
        let mut catalog = catalog.changes();
        while *taken.borrow_and_update() >= catalog.borrow_and_update().limits.count(Limit::Workers)
        {
            self.idle.send_modify(|idle| idle.is_wanted = true);
            tokio::select! {
                _ = taken.changed() => {}
                _ = catalog.changed() => {}
            }
        }
        self.issue()
    }

    /// Turns can keep every permit for hours, and a proof takes seconds. So one proof at a time
    /// may go beyond the cap.
    pub(super) async fn take_for_proof(&self, catalog: &LiveCatalog) -> WorkerPermit {
        let extra = async {
            tokio::time::sleep(PROOF_WAIT).await;
            WorkerPermit::Extra { _only: self.extra.clone().lock_owned().await }
        };
        tokio::select! {
            biased;
            permit = self.take(catalog) => permit,
            permit = extra => permit,
        }
    }

    /// A permit that is free, and that nobody waits for.
    pub(super) fn take_unwanted(&self, catalog: &LiveCatalog) -> Option<WorkerPermit> {
        let _first = self.queue.try_lock().ok()?;
        let is_free = *self.taken.borrow() < catalog.current().limits.count(Limit::Workers);
        is_free.then(|| self.issue())
    }

    /// Resolves for one idle worker, which must then stop.
    pub(super) async fn claimed(&self, kept_for: KeptFor) {
        let mut place = (kept_for, 0);
        self.idle.send_modify(|idle| {
            idle.count += 1;
            place.1 = idle.count;
            idle.order.insert(place);
        });
        let _leaves = self.on_drop(move |idle| _ = idle.order.remove(&place));
        let mut changes = self.idle.subscribe();
        let promise = |idle: &mut IdleWorkers| {
            idle.order.first() == Some(&place) && std::mem::take(&mut idle.is_wanted)
        };
        while !self.idle.send_if_modified(promise) {
            let _ = changes.changed().await;
        }
    }

    fn issue(&self) -> WorkerPermit {
        self.taken.send_modify(|taken| *taken += 1);
        WorkerPermit::Counted(self.taken.clone())
    }

    fn on_drop<F: FnMut(&mut IdleWorkers)>(&self, change: F) -> ChangeOnDrop<'_, F> {
        ChangeOnDrop(&self.idle, change)
    }
}

impl Drop for WorkerPermit {
    fn drop(&mut self) {
        if let Self::Counted(taken) = self {
            taken.send_modify(|taken| *taken -= 1);
        }
    }
}

/// Undoes what a wait has noted, however the wait ends.
struct ChangeOnDrop<'a, F: FnMut(&mut IdleWorkers)>(&'a watch::Sender<IdleWorkers>, F);

impl<F: FnMut(&mut IdleWorkers)> Drop for ChangeOnDrop<'_, F> {
    fn drop(&mut self) {
        self.0.send_modify(&mut self.1);
    }
}
