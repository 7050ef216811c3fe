//! The owner-signed record by which Buzz Desktop lists an agent.

use nostr::{Filter, Kind, Tag};
use serde_json::{Map, Value, json};

use super::{OPTIONAL_WAIT, Owner};
use crate::client::target::Agent;
use crate::model::Result;
use crate::model::agent::status::Detail;
use crate::model::authority::directory::superseding;
use crate::model::buzz::message::{self, draft, kind};
use crate::store::now;

impl Owner {
    /// Publishes the record, or with no `detail` takes it back. Older relays refuse
    /// its kind, and nothing of Beehive's depends on it, so a failure is passed over.
    pub(super) async fn update_desktop_record(&self, agent: &Agent, detail: Option<&Detail>) {
        let _ =
            tokio::time::timeout(OPTIONAL_WAIT, self.publish_desktop_record(agent, detail)).await;
    }

    async fn publish_desktop_record(&self, agent: &Agent, detail: Option<&Detail>) -> Result<()> {
        let link = self.owner_link().await?;
        let filter = Filter::new()
            .kind(Kind::from(kind::MANAGED_AGENT))
            .author(link.key().0)
            .identifier(agent.key.hex());
        let old = link.query(filter).await?.pop();
        let event = match (detail, &old) {
            (None, None) => return Ok(()),
            (None, Some(old)) => message::deletion(old.id),
            (Some(detail), _) => {
                // Desktop keeps further fields in the record of an agent that it deployed.
                let before: Map<_, _> = old
                    .as_ref()
                    .and_then(|old| serde_json::from_str(&old.content).ok())
                    .unwrap_or_default();
                let mut record = before.clone();
                let audience = &detail.current_selection().audience;
                record.insert(
                    "name".into(),
                    json!(detail.card.display_name.clone().unwrap_or(agent.name.to_string())),
                );
                record.insert("respond_to".into(), audience.in_buzz().into());
                record.insert("respond_to_allowlist".into(), audience.listed_in_buzz().into());
                record.entry("parallelism").or_insert(1.into());
                if record == before {
                    return Ok(());
                }
                let new = draft(kind::MANAGED_AGENT, &Value::Object(record).to_string())
                    .tag(Tag::identifier(agent.key.hex()));
                superseding(new, old.as_ref(), now())
            }
        };
        Ok(link.publish(&link.sign(event)?).await.map(drop)?)
    }
}
