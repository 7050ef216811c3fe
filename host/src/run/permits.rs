//! The cap on a host's workers. Those who wait are served in order, and an idle
//! worker gives up its seat for them.

use tokio::sync::{Mutex, watch};

use super::LiveCatalog;
use crate::model::catalog::limits::Limit;

#[derive(Default)]
pub struct WorkerPermits {
    /// Held by the first in line.
    turnstile: Mutex<()>,
    taken: watch::Sender<usize>,
    /// The first in line needs a seat that no idle worker has yet promised.
    wanted: watch::Sender<bool>,
}

pub struct WorkerPermit(watch::Sender<usize>);

impl WorkerPermits {
    pub async fn take(&self, catalog: &LiveCatalog) -> WorkerPermit {
        let _first = self.turnstile.lock().await;
        let _want = Want(&self.wanted);
        let (mut taken, mut catalog) = (self.taken.subscribe(), catalog.changes());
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
    pub async fn claimed(&self) {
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

struct Want<'a>(&'a watch::Sender<bool>);

impl Drop for Want<'_> {
    fn drop(&mut self) {
        self.0.send_if_modified(std::mem::take);
    }
}
