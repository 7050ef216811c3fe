//! The service's one writing thread. It commits all the writes that are waiting in one
//! transaction, so that they share one wait for the disk.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::mpsc;

use super::{Durability, Store, abandoned};
use crate::model::{Context, Result};
use crate::task::catch_call;

/// What a change returned, or why it was not stored.
pub(super) type WriteOutcome = Result<Box<dyn Any + Send>>;

/// A change that waits for the writer.
pub(super) struct QueuedWrite {
    pub durability: Durability,
    pub change: Box<dyn FnOnce(&Store) -> WriteOutcome + Send>,
    pub acknowledge: Acknowledge,
}

/// Called on the writer's thread, once the outcome is certain.
type Acknowledge = Box<dyn FnOnce(WriteOutcome) + Send>;

/// The thread ends when every sender is gone and all that they sent is stored.
pub(super) fn start(store: Store) -> Result<mpsc::Sender<QueuedWrite>> {
    let (sender, queue) = mpsc::channel();
    let serve = move || {
        while let Ok(first) = queue.recv() {
            let mut waiting: VecDeque<_> = [first].into_iter().chain(queue.try_iter()).collect();
            while !waiting.is_empty() {
                if let Err(panic) = catch_call(|| commit_group(&store, &mut waiting)) {
                    tracing::error!("{}", panic.in_task("the database's writer"));
                    let _ = store.execute("ROLLBACK");
                    waiting.clear();
                }
            }
        }
    };
    let thread = std::thread::Builder::new().name("database".into());
    thread.spawn(serve).context("cannot start the database's writer")?;
    Ok(sender)
}

/// Makes one transaction of `waiting`. If SQLite abandons it, as on a full disk, the writes
/// that had been made fail with it, and the rest stay in `waiting`.
fn commit_group(store: &Store, waiting: &mut VecDeque<QueuedWrite>) {
    let durability = waiting.iter().map(|write| write.durability).max();
    if let Err(error) = store.begin(durability.unwrap_or(Durability::Lazy)) {
        return waiting.drain(..).for_each(|write| (write.acknowledge)(Err(error.clone())));
    }
    let mut made = Vec::with_capacity(waiting.len());
    let committed = loop {
        let Some(write) = waiting.pop_front() else { break store.execute("COMMIT") };
        let outcome = in_savepoint(store, write.change);
        let failure = outcome.as_ref().err().cloned();
        made.push((write.acknowledge, outcome));
        if !store.is_in_transaction() {
            break Err(failure.unwrap_or_else(abandoned));
        }
    };
    if committed.is_err() {
        // It fails if SQLite has rolled back already.
        let _ = store.execute("ROLLBACK");
    }
    for (acknowledge, outcome) in made {
        // Even a refusal may rest on what an earlier write of the group had changed.
        acknowledge(committed.clone().and(outcome));
    }
}

fn in_savepoint(store: &Store, change: impl FnOnce(&Store) -> WriteOutcome) -> WriteOutcome {
    store.execute("SAVEPOINT queued")?;
    let outcome = catch_call(|| change(store))
        .unwrap_or_else(|panic| Err(panic.in_task("a write to the database")));
    let undone = if outcome.is_ok() { Ok(()) } else { store.execute("ROLLBACK TO queued") };
    let released = undone.and_then(|()| store.execute("RELEASE queued"));
    if released.is_err() {
        // What is left of this write cannot be told from the others, so none is stored.
        let _ = store.execute("ROLLBACK");
    }
    outcome.and_then(|value| released.map(|()| value))
}
