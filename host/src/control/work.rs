//! The slow work behind each step of a slot's task. It ends in an input for the slot.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::driver::SlotDriver;
use super::{Control, messages};
use crate::chat::{Chat, card};
use crate::model::agent::status::State;
use crate::model::authority::assignment::{Assignment, Release};
use crate::model::authority::command::Command;
use crate::model::authority::directory::superseding;
use crate::model::authority::signed::Signed;
use crate::model::authority::wire::ControlMessage;
use crate::model::slot::{Slot, SlotInput, SlotTask, TaskStep};
use crate::model::{ErrorKind, Result};
use crate::run::Pool;
use crate::store::now;

const RETRY: Duration = Duration::from_secs(2);
/// The longest wait between two requests to a silent source; wraps are stored, and pile up.
const LONGEST_RETRY: Duration = Duration::from_secs(300);

impl SlotDriver {
    pub(super) async fn begin_work(&mut self) {
        if let Some(work) = self.work.take() {
            work.abort();
            let _ = work.await;
        }
        let task = self.slot.as_ref().and_then(|slot| slot.task.clone());
        let awaited = match task.as_ref().map(|task| &task.step) {
            Some(TaskStep::Awaiting { run, .. } | TaskStep::Announcing { run }) => {
                run.as_ref().map(|run| run.id)
            }
            _ => None,
        };
        if let Some(pool) = self.candidate.take_if(|pool| Some(pool.run.id) != awaited) {
            pool.close().await;
        }
        let (Some(slot), Some(task)) = (self.slot.clone(), task) else { return };
        let (work, inputs) = (self.work(slot, task).await, self.inputs.clone());
        self.work =
            Some(AbortOnDropHandle::new(tokio::spawn(
                async move { drop(inputs.send(work.await)) },
            )));
    }

    async fn work(
        &mut self,
        slot: Slot,
        SlotTask { operation, step }: SlotTask,
    ) -> BoxFuture<'static, SlotInput> {
        let (control, context) = (self.control.clone(), self.control.context.clone());
        let chat = Chat::new(context.clone(), &slot, self.inputs.clone());
        let finished = move |result| SlotInput::Finished(operation, result);
        match step {
            TaskStep::Proving | TaskStep::Preparing { .. } => {
                let resolved =
                    context.catalog.latest().await.resolve(&slot.name, slot.selection()).await;
                let pool = resolved.map(|(run, resolved)| {
                    Pool::new(context.clone(), slot.agent, run, Some(resolved))
                });
                self.candidate = pool.clone().ok();
                let proving = async move {
                    context.vault.keys(slot.agent).await.map_err(|error| match error { crate::vault::VaultError::Missing(_) => crate::model::Error::from(error).with_hint("run `beehive export-key --agent AGENT` as the owner, and `beehive agent register` on the host"),
    _ => error.into(), })?;
                    let pool = pool?;
                    pool.prove().await.map(|()| pool.run.clone())
                };
                let name = slot.name;
                proving
                    .map(move |run| {
                        SlotInput::Proven(
                            operation,
                            Box::new(run.map_err(|error| error.about(name))),
                        )
                    })
                    .boxed()
            }
            TaskStep::Awaiting { leave, .. } => ask_to_leave(control, leave).boxed(),
            TaskStep::Leaving { deed, was_running } => async move {
                let cursor = persist(|| async {
                    let (mentions, posts) = context.store.queue(slot.agent)?;
                    if !posts.is_empty() || mentions.iter().any(|mention| mention.is_running()) {
                        chat.clone().serve(None, CancellationToken::new()).await;
                    }
                    let owed =
                        context.store.queue(slot.agent)?.0.iter().map(|mention| mention.at).min();
                    Ok(context.store.cursor(slot.agent)?.map(|cursor| cursor.owing(owed)))
                });
                SlotInput::Vacated(Signed::new(
                    Release { deed: deed.id, was_running, cursor: cursor.await },
                    control.link.keys(),
                ))
            }
            .boxed(),
            TaskStep::Removing
                if slot.assignment.as_ref().is_none_or(|known| known.deed.host.is_some()) =>
            {
                ready(finished(Ok(()))).boxed()
            }
            TaskStep::Announcing { .. } | TaskStep::Removing => async move {
                let Some(assignment) = slot.assignment else { return finished(Ok(())) };
                loop {
                    match announce(&control, &assignment).await {
                        Err(error) if error.kind == ErrorKind::Unavailable => sleep(RETRY).await,
                        Ok(Some(newer))
                            if slot
                                .task
                                .as_ref()
                                .is_some_and(|task| task.step != TaskStep::Removing) =>
                        {
                            return SlotInput::Assigned(newer);
                        }
                        announced => return finished(announced.map(drop)),
                    }
                }
            }
            .boxed(),
            TaskStep::Describing => async move {
                card::publish(&context.store, &chat.connect().await?, &slot, None).await
            }
            .map(finished)
            .boxed(),
            TaskStep::Settling => {
                let health = self.live.as_ref().map(|live| live.health.clone());
                async move {
                    if let Some(mut health) = health {
                        let _ = health.wait_for(|health| health.state != State::Starting).await;
                    }
                    finished(Ok(()))
                }
                .boxed()
            }
        }
    }
}

/// Asks until the source's receipt ends this work.
async fn ask_to_leave(control: Arc<Control>, leave: Signed<Command>) -> SlotInput {
    let (source, letter, mut pause) = (leave.host, ControlMessage::Command(leave), RETRY);
    loop {
        if messages::send(&control.link, source, &letter).await.is_ok() {
            pause = LONGEST_RETRY.min(pause * 2);
        }
        sleep(pause).await;
    }
}

/// Puts the assignment on the relay, unless the relay has a newer one, which is then returned.
async fn announce(control: &Control, assignment: &Assignment) -> Result<Option<Assignment>> {
    let (link, owner) = (&control.link, control.context.settings.owner);
    let records = link.query_all(Assignment::of_agent(assignment.deed.agent)).await?;
    let known = records.iter().filter_map(|record| Assignment::read(record, owner));
    if let Some(newer) = known
        .filter(|known| known.deed.rank() > assignment.deed.rank())
        .max_by_key(|known| known.deed.rank())
    {
        return Ok(Some(newer));
    }
    let own = records.iter().find(|record| record.pubkey == link.key().0);
    link.publish(&link.sign(superseding(assignment.record(owner), own, now()))?).await?;
    Ok(None)
}

async fn persist<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> T {
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::error!("cannot hand an agent over yet: {error}"),
        }
        sleep(RETRY).await;
    }
}
