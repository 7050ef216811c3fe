//! The cap on a host's workers. Those who wait are served in order, and an idle
//! worker gives up its permit for them.

use tokio::sync::{Mutex, watch};

use super::catalog::LiveCatalog;
use crate::model::catalog::limits::Limit;

/// Hands out as many permits as the setting `workers` allows.
#[derive(Default)]
pub(super) struct WorkerPermits {
    /// Held by the first in line.
    queue: Mutex<()>,
    taken: watch::Sender<usize>,
    /// The first in line needs a permit that no idle worker has yet promised.
    wanted: watch::Sender<bool>,
}

/// The right to run one worker, until it is dropped.
pub(super) struct WorkerPermit(watch::Sender<usize>);

impl WorkerPermits {
    pub(super) async fn take(&self, catalog: &LiveCatalog) -> WorkerPermit {
        let _first = self.queue.lock().await;
        let _want = Want(&self.wanted);
        let mut taken = self.taken.subscribe();
        let mut catalog = catalog.changes();
        while *taken.borrow_and_update() >= catalog.borrow_and_update().limits.count(Limit::Workers)
        {
            self.wanted.send_replace(true);
            tokio::select! {
                _ = taken.changed() => {}
                _ = catalog.changed() => {}
            }
        }
        self.taken.send_modify(|taken| *taken += 1);
        WorkerPermit(self.taken.clone())
    }

    /// Resolves for one idle worker, which must then stop.
    pub(super) async fn claimed(&self) {
        let mut wanted = self.wanted.subscribe();
        while !self.wanted.send_if_modified(std::mem::take) {
            let _ = wanted.changed().await;
        }
    }
}

impl Drop for WorkerPermit {
    fn drop(&mut self) {
        self.0.send_modify(|taken| *taken -= 1);
    }
}

/// Withdraws the wish for a permit when the wait ends, however it ends.
struct Want<'a>(&'a watch::Sender<bool>);

impl Drop for Want<'_> {
    fn drop(&mut self) {
        self.0.send_if_modified(std::mem::take);
    }
}
