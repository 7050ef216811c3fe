//! Puts this host's assignments on the relay, and sees that they stay there.
//!
//! An agent speaks only once the relay has shown it its assignment. That is missing after an
//! upgrade from 0.1.0, which used another kind, and on a relay that is new or has lost its data.

use std::sync::Arc;
use std::time::Duration;

use nostr::Event;
use tokio::time::sleep;

use super::Control;
use super::messages::SendError;
use crate::model::Result;
use crate::model::authority::assignment::Assignment;
use crate::model::authority::directory::superseding;
use crate::model::buzz::message::kind;
use crate::relay::{LinkState, assignments};
use crate::store::{Durability, now};

/// The fact that names the relay which has had all of this host's assignments.
const ANNOUNCED_AT: &str = "announced-at";
/// The pause after a look at the relay. It doubles while looking does not help.
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Looks for missing assignments once at each relay, and whenever an agent misses its own.
/// Never returns.
pub(super) async fn keep_up(control: Arc<Control>) {
    let context = &control.context;
    let relay = context.settings.relay.to_string();
    let known = context.db.read(|store| store.fact::<String>(ANNOUNCED_AT)).await;
    let mut is_done = known.is_ok_and(|known| known.as_ref() == Some(&relay));
    let mut pause = PAUSE;
    loop {
        if is_done {
            context.assignment_missed.notified().await;
        }
        let _ = control.link.state().wait_for(|state| *state == LinkState::Connected).await;
        let announced = control.announce_missing().await;
        is_done = announced.is_ok();
        match announced {
            Ok(count) => {
                pause = if count > 0 { PAUSE } else { pause };
                let relay = relay.clone();
                context.db.write(Durability::Lazy, move |it| it.set_fact(ANNOUNCED_AT, &relay));
            }
            Err(error) => tracing::warn!("cannot publish this host's assignments yet: {error}"),
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

impl Control {
    /// Puts the assignment on the relay, unless the relay has a newer one, which is then returned.
    pub(super) async fn announce(
        &self,
        assignment: &Assignment,
    ) -> Result<Option<Assignment>, SendError> {
        let _alone = self.announcing.lock().await;
        let (link, owner) = (&self.link, self.context.settings.owner);
        let agent = assignment.deed.agent;
        let records = assignments::records(link, Assignment::of_agent(agent)).await?;
        let known = records.iter().filter_map(|record| Assignment::read(record, owner));
        let highest = Assignment::highest(known).remove(&agent);
        if let Some(newer) = highest.filter(|known| known.deed.rank() > assignment.deed.rank()) {
            return Ok(Some(newer));
        }
        let own = records.iter().find(|record| is_current(record) && record.pubkey == link.key().0);
        let record = link.sign(superseding(assignment.record(owner), own, now()));
        link.publish(&record.map_err(SendError::Refused)?).await?;
        Ok(None)
    }

    /// Publishes those that this host holds, and copies those of 0.1.0 that it can read, whoever
    /// published them: that host may be lost. Returns how many were missing.
    async fn announce_missing(&self) -> Result<usize> {
        let owner = self.context.settings.owner;
        let records = assignments::records(&self.link, Assignment::of_owner(owner)).await?;
        let (current, earlier): (Vec<_>, Vec<_>) = records.into_iter().partition(is_current);
        let read = |record: Event| Assignment::read(&record, owner);
        let published = Assignment::highest(current.into_iter().filter_map(read));
        let slots = self.context.db.read(|store| store.slots()).await?;
        let held = slots.iter().filter(|it| it.is_holder()).filter_map(|it| it.assignment.clone());
        let known = Assignment::highest(earlier.into_iter().filter_map(read).chain(held));
        let is_missing = |it: &Assignment| {
            Some(it.deed.precedence())
                > published.get(&it.deed.agent).map(|it| it.deed.precedence())
        };
        let mut missing: Vec<_> = known.into_values().filter(is_missing).collect();
        // A running agent is silent until it has its own.
        missing.sort_by_cached_key(|it| {
            !slots.iter().any(|slot| slot.agent == it.deed.agent && slot.run.is_some())
        });
        for assignment in &missing {
            self.announce(assignment).await?;
        }
        Ok(missing.len())
    }
}

fn is_current(record: &Event) -> bool {
    record.kind.as_u16() == kind::SHARED_RECORD
}
