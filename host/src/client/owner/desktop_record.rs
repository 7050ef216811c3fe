//! The owner-signed record by which Buzz's clients list an agent.

use nostr::{Filter, Kind, Tag};
use serde_json::{Map, Value, json};

use super::{OPTIONAL_WAIT, Owner};
use crate::client::target::Agent;
use crate::model::agent::status::Detail;
use crate::model::authority::directory::superseding;
use crate::model::buzz::listing::set_audience;
use crate::model::buzz::message::{self, draft, kind, tag};
use crate::model::{Error, Result};
use crate::relay::RequestError;
use crate::store::now;

/// Clients list only an agent whose record names what runs it, as `plugin/type`.
const RUNTIME_TAG: &str = "runtime";
const RUNTIME: &str = "beehive/agent";

impl Owner {
    /// Publishes the record, or with no `detail` takes it back. Nothing of Beehive's depends on it,
    /// so what goes wrong is returned as a warning.
    pub(super) async fn update_desktop_record(
        &self,
        agent: &Agent,
        detail: Option<&Detail>,
    ) -> Option<Error> {
        let name = &agent.name;
        let again = match detail {
            Some(_) => format!("run `beehive agent describe {name}` to try again"),
            None => "remove it in Buzz".into(),
        };
        let publishing = self.publish_desktop_record(agent, detail);
        let error = match tokio::time::timeout(OPTIONAL_WAIT, publishing).await {
            Ok(Ok(0)) => return None,
            Ok(Ok(left_out)) => Error::invalid(
                format!("its record has no room for {left_out} of those who may ask"),
                format!(
                    "run `beehive agent save {name} --respond-to` with fewer keys, or `anyone`"
                ),
            ),
            Ok(Err(error)) => error.with_hint(again),
            Err(_) => Error::unavailable(
                format!("the relay did not take its record within {OPTIONAL_WAIT:?}"),
                again,
            ),
        };
        Some(error.within(format_args!("Buzz's clients may offer {name} wrongly")))
    }

    /// Returns how many of those who may ask found no room in it.
    async fn publish_desktop_record(
        &self,
        agent: &Agent,
        detail: Option<&Detail>,
    ) -> Result<usize> {
        let link = self.owner_link().await?;
        let filter = Filter::new()
            .kind(Kind::from(kind::MANAGED_AGENT))
            .author(link.key().0)
            .identifier(agent.key.hex());
        let old = link.query(filter).await?.pop();
        let mut left_out = 0;
        let event = match (detail, &old) {
            (None, None) => return Ok(0),
            (None, Some(old)) => message::deletion(old.id),
            (Some(detail), _) => {
                // Desktop keeps further fields and tags in the record of an agent that it deployed.
                let before: Map<_, _> = old
                    .as_ref()
                    .and_then(|old| serde_json::from_str(&old.content).ok())
                    .unwrap_or_default();
                let tags = old.as_ref().map(|old| old.tags.clone().to_vec());
                let tags = tags.unwrap_or_else(|| vec![Tag::identifier(agent.key.hex())]);
                let has_runtime = tags.iter().any(|tag| tag.as_slice()[0] == RUNTIME_TAG);
                let mut record = before.clone();
                record.insert(
                    "name".into(),
                    json!(detail.card.display_name.clone().unwrap_or(agent.name.to_string())),
                );
                record.entry("parallelism").or_insert(1.into());
                left_out = set_audience(&mut record, &detail.current_selection().audience);
                if record == before && has_runtime {
                    return Ok(left_out);
                }
                let new = draft(kind::MANAGED_AGENT, &Value::Object(record).to_string())
                    .tags(tags)
                    .tags((!has_runtime).then(|| tag(RUNTIME_TAG, [RUNTIME])));
                superseding(new, old.as_ref(), now())
            }
        };
        match link.publish(&link.sign(event)?).await {
            // The clients of a relay that is too old for the record do without it.
            Err(RequestError::Rejected(reason)) if reason.contains("unknown event kind") => Ok(0),
            verdict => Ok(verdict.map(|_| left_out)?),
        }
    }
}
