//! A slot and its run, as the owner is shown them.

use super::driver::SlotDriver;
use crate::chat::Health;
use crate::model::Result;
use crate::model::agent::selection::Audience;
use crate::model::agent::status::{CHARTED_DAYS, Detail, State, Summary};
use crate::model::slot::{Slot, TaskStep};
use crate::run::default_permissions;
use crate::store::{Store, now};

impl SlotDriver {
    /// Brings the status cache up to date.
    pub(super) fn show(&self) {
        // A stopping service empties its drivers, but the slots stay.
        if self.control.tasks.closing().is_cancelled() {
            return;
        }
        self.control
            .status_cache
            .set(self.agent, self.slot.as_ref().map(|slot| self.summary(slot)));
    }

    fn summary(&self, slot: &Slot) -> Summary {
        let health = self.active.as_ref().map(|active| active.health.borrow().clone());
        let state = match (slot.task.as_ref().map(|task| &task.step), &health) {
            (Some(step), _) if step.is_move() => State::Moving,
            (_, Some(health)) => health.state,
            (Some(TaskStep::Proving | TaskStep::Announcing { run: Some(_) }), _) => State::Starting,
            _ if slot.run.is_some() => State::Starting,
            _ if slot.is_holder() => State::Stopped,
            _ => State::Standby,
        };
        let health = health.unwrap_or_default();
        Summary {
            name: slot.name.clone(),
            key: slot.agent,
            state,
            runtime: Some(slot.current_selection().runtime.clone()),
            reason: health.reason.or(slot.ended.clone()).map(|reason| reason.about(&slot.name)),
            workers: self.active.as_ref().map_or(0, |active| active.workers()),
            waiting: health.waiting,
            approvals: health.turns.iter().filter(|turn| turn.approval.is_some()).count(),
            fitness: health.fitness,
        }
    }

    pub(super) async fn detail(&self) -> Result<Option<Detail>> {
        let Some(slot) = &self.slot else { return Ok(None) };
        let context = &self.control.context;
        let catalog = context.catalog.latest().await;
        let proof = self.active.as_ref().and_then(|active| active.vitals.borrow().proof.clone());
        let chosen =
            slot.run.as_ref().and_then(|run| run.runtime.effort).map(|effort| effort.to_string());
        let mismatch = chosen.zip(proof.as_ref().filter(|proof| proof.enforced)).and_then(
            |(chosen, proof)| {
                let seen = proof.effort_seen.as_deref().unwrap_or("no effort");
                (seen != chosen)
                    .then(|| format!("the effort is {chosen}, but the gateway saw {seen}"))
            },
        );
        let Health { warning, turns, .. } =
            self.active.as_ref().map(|active| active.health.borrow().clone()).unwrap_or_default();
        let today = Store::day_of(now());
        let agent = self.agent;
        let stored = context.db.read(move |store| {
            let used = (today + 1 - CHARTED_DAYS..=today).map(|day| store.tokens_used(agent, day));
            Ok((
                store.cursor(agent)?,
                used.collect::<Result<Vec<_>>>()?,
                store.agent_spending(agent, today)?,
            ))
        });
        let (cursor, tokens_by_day, spending) = stored.await?;
        let vitals = self.active.as_ref().map(|active| &active.vitals);
        let only_owner = vitals.is_some_and(|vitals| vitals.borrow().answers_only_owner);
        let only_owner = only_owner.then(|| Audience::ONLY_OWNER.into());
        Ok(Some(Detail {
            summary: self.control.status_cache.with_faults(self.summary(slot)),
            revision: slot.revision,
            assignment: slot.assignment.clone(),
            card: slot.card.clone(),
            running: slot.run.clone().map(|mut run| {
                catalog.update_workspace(&mut run);
                run.workspace.folder.take_if(|_| run.selection.workspace.is_none());
                run
            }),
            proof,
            next: slot.selection().clone(),
            next_runtime: catalog
                .runtimes
                .iter()
                .find(|runtime| runtime.name == slot.selection().runtime)
                .cloned(),
            listing_fault: None,
            default_permissions: default_permissions(),
            configuration: slot.configurations.selected.clone(),
            other_configurations: slot.configurations.others.clone(),
            channel_workspaces: slot.channel_workspaces.clone(),
            schedules: slot.schedules.clone(),
            hears_since: cursor.map(|cursor| cursor.since),
            tokens_today: tokens_by_day.last().copied().unwrap_or_default(),
            tokens_by_day,
            spending,
            turns,
            warnings: [mismatch, warning, only_owner].into_iter().flatten().collect(),
        }))
    }
}
