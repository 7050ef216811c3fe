//! The owner's own records on the relay: paired hosts, kept keys, profiles and assignments.

use nostr::Filter;

use super::Owner;
use crate::model::authority::assignment::Assignment;
use crate::model::authority::directory::{OwnerRecord, superseding};
use crate::model::{Key, Result};
use crate::relay::assignments;
use crate::store::now;

impl Owner {
    pub(super) async fn records<R: OwnerRecord>(&self) -> Result<Vec<R>> {
        let link = self.owner_link().await?;
        Ok(link
            .query_all(R::all(link.key()))
            .await?
            .iter()
            .filter_map(|event| R::read(event, link.keys()))
            .collect())
    }

    pub(super) async fn record<R: OwnerRecord>(&self, id: &str) -> Result<Option<R>> {
        let link = self.owner_link().await?;
        Ok(link
            .query(R::one(link.key(), id))
            .await?
            .last()
            .and_then(|event| R::read(event, link.keys())))
    }

    pub(super) async fn publish_record<R: OwnerRecord>(&self, record: &R) -> Result<()> {
        let link = self.owner_link().await?;
        let old = link.query(R::one(link.key(), &record.id())).await?;
        link.publish(&link.sign(superseding(record.write(link.keys())?, old.last(), now()))?)
            .await?;
        Ok(())
    }

    /// An agent's highest-ranked assignment on the relay. That of a removed agent names no host.
    pub(super) async fn assignment(&self, agent: Key) -> Result<Option<Assignment>> {
        Ok(self.highest_assignments(Assignment::of_agent(agent)).await?.pop())
    }

    /// The assignment of every agent that has a host.
    pub(super) async fn assignments(&self) -> Result<Vec<Assignment>> {
        let mut all = self
            .highest_assignments(Assignment::of_owner(self.computer.store.settings()?.owner))
            .await?;
        all.retain(|assignment| assignment.deed.host.is_some());
        Ok(all)
    }

    async fn highest_assignments(&self, filter: Filter) -> Result<Vec<Assignment>> {
        let link = self.owner_link().await?;
        Ok(assignments::highest(&link, link.key(), filter).await?)
    }
}
