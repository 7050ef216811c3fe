//! Answers to queries.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::{oneshot, watch};

use super::Control;
use super::driver::DriverRequest;
use crate::model::agent::conversation::ConversationId;
use crate::model::agent::record::{RecordEntry, RecordPage};
use crate::model::agent::status::{Inventory, LogLine, Query, Summary, WATCH_SECONDS};
use crate::model::{Context, Key, Result};
use crate::store::Store;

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
            Query::Schedules => value(db.read(|store| store.schedules()).await?),
            Query::Conversations(filter) => value(self.conversations(filter).await?),
            Query::Conversation(id) => value(self.conversation(id).await?),
            Query::ConversationDiff { id, limit } => {
                value(self.conversation_diff(id, limit).await?)
            }
            Query::Record { id, page } => value(self.record_entries(id, page).await?),
            Query::Profile(digest) => value(db.read(move |store| store.profile(&digest)).await?),
        }
    }

    pub async fn summaries(&self) -> Vec<Summary> {
        self.status_cache.listing(None).await.agents
    }

    pub async fn inventory(&self) -> Inventory {
        let catalog = self.context.catalog.latest().await;
        Inventory {
            name: self.host.name.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            agents: self.status_cache.count(),
            runtimes: catalog.runtimes.iter().filter(|runtime| !runtime.retired).cloned().collect(),
            skills: catalog.skills.iter().map(|folder| folder.name.clone()).collect(),
            tools: catalog.tools.iter().map(|server| server.name.clone()).collect(),
            workspaces: catalog.workspaces.iter().map(|workspace| workspace.name.clone()).collect(),
        }
    }

    async fn log(&self, agent: Key, after: Option<u64>) -> Result<Vec<LogLine>> {
        self.context.logs.flush().await;
        let changes = after.map(|_| self.context.logs.changes());
        self.news(changes, move |store| store.log_lines(agent, after)).await
    }

    async fn record_entries(
        &self,
        id: ConversationId,
        page: RecordPage,
    ) -> Result<Vec<RecordEntry>> {
        let recorder = &self.context.recorder;
        recorder.flush().await;
        let changes = matches!(page, RecordPage::Next(_)).then(|| recorder.changes());
        self.news(changes, move |store| store.record(id, page)).await
    }

    /// What `read` finds. With `changes` it waits a while for there to be something.
    async fn news<T: Send + 'static>(
        &self,
        mut changes: Option<watch::Receiver<()>>,
        read: impl Fn(&Store) -> Result<Vec<T>> + Copy + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let news = async {
            loop {
                let found = self.context.db.read(read).await?;
                let Some(changes) = changes.as_mut().filter(|_| found.is_empty()) else {
                    return Ok(found);
                };
                if changes.changed().await.is_err() {
                    return Ok(found);
                }
            }
        };
        tokio::time::timeout(Duration::from_secs(WATCH_SECONDS), news).await.unwrap_or(Ok(vec![]))
    }
}

fn value(answer: impl Serialize) -> Result<Value> {
    serde_json::to_value(answer).context("cannot encode the answer")
}
