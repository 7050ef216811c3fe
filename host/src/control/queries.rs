//! Answers to queries.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;

use super::Control;
use super::driver::DriverRequest;
use crate::model::agent::status::{Inventory, LogLine, Query, WATCH_SECONDS};
use crate::model::{Context, Key, Result};

impl Control {
    pub async fn answer(&self, query: Query) -> Result<Value> {
        let db = &self.context.db;
        match query {
            Query::Agents { after } => value(self.status_cache.listing(after).await),
            Query::Agent(agent) => {
                let (reply, detail) = oneshot::channel();
                if !self.tell(agent, DriverRequest::Inspect(reply)) {
                    return Ok(Value::Null);
                }
                value(detail.await.map_err(|_| self.unanswered())??)
            }
            Query::Inventory => value(self.inventory().await),
            Query::Log { agent, after } => value(self.log(agent, after).await?),
            Query::Why(agent) => value(db.read(move |store| store.why(agent)).await?),
            Query::ChannelWorkspaces => value(db.read(|store| store.channel_workspaces()).await?),
            Query::Conversations(filter) => value(self.conversations(filter).await?),
            Query::Conversation(id) => value(self.conversation(id).await?),
            Query::ConversationDiff { id, limit } => {
                value(self.conversation_diff(id, limit).await?)
            }
            Query::Profile(digest) => value(db.read(move |store| store.profile(&digest)).await?),
        }
    }

    pub async fn inventory(&self) -> Inventory {
        let catalog = self.context.catalog.latest().await;
        Inventory {
            name: self.host.name.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            agents: self.status_cache.count(),
            runtimes: catalog.runtimes.iter().filter(|runtime| !runtime.retired).cloned().collect(),
            tools: catalog.tools.iter().map(|server| server.name.clone()).collect(),
            workspaces: catalog.workspaces.iter().map(|workspace| workspace.name.clone()).collect(),
        }
    }

    async fn log(&self, agent: Key, after: Option<u64>) -> Result<Vec<LogLine>> {
        self.context.logs.flush().await;
        let mut logged = self.context.logs.changes();
        let news = async {
            loop {
                let lines =
                    self.context.db.read(move |store| store.log_lines(agent, after)).await?;
                if after.is_none() || !lines.is_empty() || logged.changed().await.is_err() {
                    return Ok(lines);
                }
            }
        };
        tokio::time::timeout(Duration::from_secs(WATCH_SECONDS), news).await.unwrap_or(Ok(vec![]))
    }
}

fn value(answer: impl Serialize) -> Result<Value> {
    serde_json::to_value(answer).context("cannot encode the answer")
}
