//! The workers that wait for their conversation's next turn.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::factory::{ReadyWorker, WorkerFactory};
use super::permits::KeptFor;
use crate::model::agent::conversation::{Conversation, ConversationId};
use crate::model::buzz::message::Thread;
use crate::model::catalog::limits::Limit;
use crate::task::{self, lock};

/// A task that keeps a worker with no turn. Dropping this ends the task, and so the worker.
pub(super) struct Parked<T> {
    recall: CancellationToken,
    task: JoinHandle<Option<T>>,
    _ends: DropGuard,
}

/// One run's idle workers, the longest idle first. There are at most as many as `sessions` says.
#[derive(Default)]
pub(super) struct IdleWorkers(Mutex<VecDeque<IdleWorker>>);

struct IdleWorker {
    conversation: ConversationId,
    thread: Option<Thread>,
    parked: Parked<ReadyWorker>,
}

impl<T: Send + 'static> Parked<T> {
    /// `keep` must give what it keeps, if it still can, once its token is cancelled.
    pub(super) fn spawn<F>(
        factory: &WorkerFactory,
        keep: impl FnOnce(CancellationToken) -> F,
    ) -> Self
    where
        F: Future<Output = Option<T>> + Send + 'static,
    {
        let (recall, end) = (CancellationToken::new(), CancellationToken::new());
        let keeping = end.clone().run_until_cancelled_owned(Box::pin(keep(recall.clone())));
        let keeping = async { task::logged("an idle worker", keeping).await.flatten().flatten() };
        Self { recall, task: factory.tracker.spawn(keeping), _ends: end.drop_guard() }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.task.is_finished()
    }

    pub(super) async fn recall(mut self) -> Option<T> {
        self.recall.cancel();
        (&mut self.task).await.ok().flatten()
    }
}

impl IdleWorkers {
    /// Keeps `ready` until it is recalled, sleeps, gives way or is `evicted`. A retired run keeps none.
    pub(super) fn park(
        &self,
        factory: &Arc<WorkerFactory>,
        conversation: &Conversation,
        ready: ReadyWorker,
        evicted: impl Future<Output = ()> + Send + 'static,
    ) {
        self.park_when_made(factory, conversation, std::future::ready(Some(ready)), evicted);
    }

    /// The same for a worker that is still to be made. A recall waits for it.
    pub(super) fn park_when_made(
        &self,
        factory: &Arc<WorkerFactory>,
        conversation: &Conversation,
        making: impl Future<Output = Option<ReadyWorker>> + Send + 'static,
        evicted: impl Future<Output = ()> + Send + 'static,
    ) {
        let mut all = self.alive();
        if factory.is_retired() {
            return;
        }
        let own = factory.clone();
        let parked = Parked::spawn(factory, |recalled| async move {
            let context = &own.context;
            let mut evicted = pin!(evicted);
            let mut ready = tokio::select! {
                biased;
                made = making => made?,
                () = &mut evicted => return None,
            };
            let why = tokio::select! {
                biased;
                () = context.permits.claimed(KeptFor::FollowUp) => "gave way to a turn".into(),
                () = evicted => "was stopped, since its files are needed".into(),
                error = ready.worker.idle() => format!("ended: {}", own.note_failure(error)),
                () = recalled.cancelled() => return Some(ready),
                () = sleep(context.limits().time(Limit::Idle)) => "went to sleep".into(),
            };
            ready.worker.stop().await;
            own.log(format!("an idle worker {why}"));
            None
        });
        all.push_back(IdleWorker {
            conversation: conversation.id,
            thread: conversation.thread,
            parked,
        });
        let surplus = all.len().saturating_sub(factory.context.limits().count(Limit::Sessions));
        all.drain(..surplus);
    }

    pub(super) async fn recall(&self, id: ConversationId) -> Option<ReadyWorker> {
        let IdleWorker { parked, .. } = {
            let mut all = self.alive();
            let at = all.iter().position(|it| it.conversation == id)?;
            all.remove(at)?
        };
        parked.recall().await
    }

    pub(super) fn has_one_for(&self, thread: Thread) -> bool {
        self.alive().iter().any(|it| it.thread == Some(thread))
    }

    /// Stops the one that has been idle the longest, unless it is the only one.
    pub(super) fn make_room(&self) {
        let mut all = self.alive();
        if all.len() > 1 {
            all.pop_front();
        }
    }

    pub(super) fn clear(&self) {
        self.alive().clear();
    }

    fn alive(&self) -> MutexGuard<'_, VecDeque<IdleWorker>> {
        let mut all = lock(&self.0);
        all.retain(|it| !it.parked.has_ended());
        all
    }
}
