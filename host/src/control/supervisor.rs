//! Keeps an agent's tasks alive. A panic goes to the agent's log, shows in its status until
//! the task starts again, and costs no other agent anything.

use tokio_util::sync::CancellationToken;

use super::status_cache::StatusCache;
use crate::model::Key;
use crate::store::AgentLogs;
use crate::task::{self, Panicked};

/// Supervises one task of one agent.
pub(super) struct AgentSupervisor {
    agent: Key,
    logs: AgentLogs,
    status: StatusCache,
    /// What logs and errors call the task.
    task: &'static str,
}

impl AgentSupervisor {
    pub(super) fn new(
        agent: Key,
        task: &'static str,
        logs: AgentLogs,
        status: StatusCache,
    ) -> Self {
        Self { agent, logs, status, task }
    }

    /// As [`task::supervise`]. `start` is told whether an earlier attempt has panicked.
    pub(super) async fn run<F: Future>(
        self,
        stop: CancellationToken,
        mut start: impl FnMut(bool) -> F,
    ) -> Option<F::Output> {
        let task = self.task;
        let mut is_restart = false;
        let start = || {
            self.status.set_fault(self.agent, task, None);
            start(std::mem::replace(&mut is_restart, true))
        };
        let report = |_| {
            let error = Panicked.in_task(task);
            self.logs.append(self.agent, &format!("{}, and starts again", error.message));
            self.status.set_fault(self.agent, task, Some(error));
        };
        task::supervise(format!("{task} of {}", self.agent), &stop, start, report).await
    }
}

/// A task that is no longer wanted has no fault to show.
impl Drop for AgentSupervisor {
    fn drop(&mut self) {
        self.status.set_fault(self.agent, self.task, None);
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::Notify;

    use super::*;
    use crate::control::status_cache::tests::running;
    use crate::model::agent::status::State;
    use crate::store::{AsyncStore, Store};

    #[tokio::test]
    async fn a_chat_task_that_panics_is_logged_shown_and_started_again() {
        let db = AsyncStore::start(Store::in_memory().unwrap()).unwrap();
        let logs = AgentLogs::new(db.clone());
        let status = StatusCache::new();
        let summary = running();
        let agent = summary.key;
        status.set(agent, Some(summary.clone()));
        let before = status.listing(None).await.version;
        let finish = Notify::new();
        let chat = async |is_restart: bool| {
            assert!(is_restart, "a bug");
            finish.notified().await;
        };
        let supervisor = AgentSupervisor::new(agent, "the chat task", logs.clone(), status.clone());
        let supervised = supervisor.run(CancellationToken::new(), chat);
        let owner = async {
            let failed = status.listing(Some(before)).await;
            assert_eq!(failed.agents[0].state, State::Held);
            assert_eq!(failed.agents[0].reason, Some(Panicked.in_task("the chat task")));
            assert_eq!(status.listing(Some(failed.version)).await.agents, [summary]);
            finish.notify_one();
        };
        assert_eq!(tokio::join!(supervised, owner).0, Some(()));
        logs.flush().await;
        let lines = db.read(move |store| store.log_lines(agent, None)).await.unwrap();
        assert_eq!(lines.len(), 1);
        assert!(lines[0].text.starts_with("the chat task failed"), "{lines:?}");
    }

    #[tokio::test]
    async fn a_task_that_is_stopped_after_its_panic_leaves_no_fault() {
        let logs = AgentLogs::new(AsyncStore::start(Store::in_memory().unwrap()).unwrap());
        let status = StatusCache::new();
        let summary = running();
        status.set(summary.key, Some(summary.clone()));
        let stop = CancellationToken::new();
        let supervisor = AgentSupervisor::new(summary.key, "it", logs, status.clone());
        let supervised = supervisor.run(stop.clone(), async |_| panic!("a bug"));
        let owner = async {
            status.until_fault(summary.key).await;
            stop.cancel();
        };
        assert_eq!(tokio::join!(supervised, owner).0, None::<()>);
        assert_eq!(status.listing(None).await.agents, [summary]);
    }
}
