//! What the source of a Move leaves on the relay, sealed for the target, before it signs its release.

use nostr::{EventBuilder, Filter, Kind, Tag};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Control;
use crate::model::authority::assignment::AssignmentGrant;
use crate::model::authority::directory::{seal, superseding, unseal};
use crate::model::buzz::message::kind;
use crate::model::schedule::Agenda;
use crate::model::{Context, Key, Result};
use crate::store::{Durability, now};

/// Bytes in one record before it is sealed, which leaves it well under what a relay takes.
const PAGE_BYTES: usize = 32_000;
/// Records about one subject. Each holds about forty conversations.
const PAGES: usize = 50;
const AGENDA: &str = "agenda";

/// The content of one record.
#[derive(Serialize, Deserialize)]
struct Page<T> {
    /// Tells it from what an earlier Move left.
    deed: Uuid,
    items: Vec<T>,
}

impl Control {
    /// On the source: how far the agent's schedules have come, and its alarms.
    pub(super) async fn hand_agenda_over(&self, deed: &AssignmentGrant) -> Result<()> {
        let agent = deed.agent;
        let agenda = self.context.db.read(move |store| store.agenda(agent)).await?;
        self.leave_for_target(deed, AGENDA, agenda.into_parts()).await
    }

    /// On the target, before the agent runs there. It can be repeated.
    pub(super) async fn take_agenda_over(&self, deed: &AssignmentGrant) -> Result<()> {
        let parts: Vec<Agenda> = self.left_by_source(deed, AGENDA).await?;
        if parts.is_empty() {
            return Ok(());
        }
        let (agent, agenda) = (deed.agent, Agenda::from_iter(parts));
        self.context
            .db
            .write(Durability::Synced, move |store| store.set_agenda(agent, &agenda))
            .await
    }

    /// It can be repeated. Items that do not fit are left out, from the end.
    pub(super) async fn leave_for_target<T: Serialize>(
        &self,
        deed: &AssignmentGrant,
        subject: &str,
        items: Vec<T>,
    ) -> Result<()> {
        let Some(target) = deed.host.filter(|_| !items.is_empty()) else { return Ok(()) };
        let mut pages: Vec<Page<T>> = Vec::new();
        let mut room = 0;
        for item in items {
            let size = serde_json::to_string(&item).context("cannot write a record")?.len() + 1;
            if size > room {
                pages.push(Page { deed: deed.id, items: Vec::new() });
                room = PAGE_BYTES;
            }
            room = room.saturating_sub(size);
            if let Some(page) = pages.last_mut() {
                page.items.push(item);
            }
        }
        let earlier = self.link.query_all(records(subject, deed.agent, self.host.key)).await?;
        for (number, page) in pages.iter().take(PAGES).enumerate() {
            let address = address(subject, deed.agent, number);
            let text = serde_json::to_string(page).context("cannot write a record")?;
            let sealed = seal(self.link.keys(), target, &text)?;
            let old = earlier.iter().find(|old| old.tags.identifier() == Some(&address));
            let record = EventBuilder::new(Kind::from(kind::SHARED_RECORD), sealed);
            let record = superseding(record.tag(Tag::identifier(address.clone())), old, now());
            self.link.publish(&self.link.sign(record)?).await?;
        }
        Ok(())
    }

    /// In no order. Nothing, if the deed is not that of a Move.
    pub(super) async fn left_by_source<T: DeserializeOwned>(
        &self,
        deed: &AssignmentGrant,
        subject: &str,
    ) -> Result<Vec<T>> {
        let Some(source) = deed.from else { return Ok(vec![]) };
        let records = self.link.query_all(records(subject, deed.agent, source)).await?;
        let read = |record: &nostr::Event| -> Option<Page<T>> {
            serde_json::from_str(&unseal(self.link.keys(), source, &record.content).ok()?).ok()
        };
        let pages = records.iter().filter_map(read).filter(|page| page.deed == deed.id);
        Ok(pages.flat_map(|page| page.items).collect())
    }
}

fn address(subject: &str, agent: Key, page: usize) -> String {
    format!("beehive/{subject}/{}/{page}", agent.hex())
}

fn records(subject: &str, agent: Key, host: Key) -> Filter {
    let addresses = (0..PAGES).map(|page| address(subject, agent, page));
    Filter::new().kind(Kind::from(kind::SHARED_RECORD)).author(host.0).identifiers(addresses)
}
