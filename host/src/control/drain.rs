//! The turns that a draining host waits for.

use tokio::sync::{oneshot, watch};

use super::Control;
use super::driver::DriverRequest;
use crate::chat::Health;
use crate::model::Name;
use crate::model::agent::drain::AgentAtWork;

impl Control {
    /// The agents that have work in hand, by name.
    pub async fn at_work(&self) -> Vec<AgentAtWork> {
        let report = |(name, health): (Name, watch::Receiver<Health>)| {
            let turns = health.borrow().turns.clone();
            AgentAtWork { name, turns }
        };
        let mut agents: Vec<_> = self.busy_runs().await.into_iter().map(report).collect();
        agents.sort_by_key(|agent| agent.name.clone());
        agents
    }

    /// Returns when no agent has work in hand.
    pub async fn until_idle(&self) {
        loop {
            let busy = self.busy_runs().await;
            if busy.is_empty() {
                return;
            }
            for (_, mut health) in busy {
                // It fails when the run has ended.
                let _ = health.wait_for(Health::is_idle).await;
            }
        }
    }

    async fn busy_runs(&self) -> Vec<(Name, watch::Receiver<Health>)> {
        let agents: Vec<_> = self.drivers().keys().copied().collect();
        let ask = |agent| {
            let (reply, answer) = oneshot::channel();
            self.tell(agent, DriverRequest::Health(reply));
            answer
        };
        let answers = futures_util::future::join_all(agents.into_iter().map(ask)).await;
        let runs = answers.into_iter().flatten().flatten();
        runs.filter(|(_, health)| !health.borrow().is_idle()).collect()
    }
}
