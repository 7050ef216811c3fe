//! What agents reach through the proxy. These tests need curl, and some `unshare` and `ip`.

mod commands;
mod local_ports;
#[cfg(target_os = "linux")]
mod proxy;

use serde_json::Value;

use crate::mentions::Scene;
use crate::support::soon;

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only `proxy` uses some"))]
impl Scene {
    /// What a command prints in the agent's shell, once the turn may use tools.
    async fn shell(&self, command: &str) -> String {
        let answer = self.ask(&format!("permission it; sh {command} || echo failed")).await;
        answer.strip_prefix("answer: ").unwrap_or_else(|| panic!("{answer}")).into()
    }

    async fn network(&self, words: &str) -> String {
        self.computer.ok(&["network"].into_iter().chain(words.split(' ')).collect::<Vec<_>>()).await
    }

    /// Waits for the log's row of this `HOST:PORT` and outcome.
    async fn logged(&self, destination: &str, outcome: &str) -> Value {
        let is_it = |row: &&Value| row["destination"] == destination && row["outcome"] == outcome;
        let looking = async {
            loop {
                let log = self.computer.json(&["network", "log"]).await;
                if let Some(row) = log.as_array().unwrap().iter().find(is_it) {
                    return row.clone();
                }
            }
        };
        soon("a row of the network's log", looking).await
    }
}
