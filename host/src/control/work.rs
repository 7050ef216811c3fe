//! The slow work behind each step of a slot's task. It ends in an input for the slot.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::messages::SendError;
use super::{Control, messages};
use crate::chat::{Chat, Health, card};
use crate::model::agent::selection::Run;
use crate::model::agent::status::State;
use crate::model::authority::assignment::{Assignment, Cursor, Release};
use crate::model::authority::command::{Command, Rotation};
use crate::model::authority::signed::Signed;
use crate::model::authority::wire::ControlMessage;
use crate::model::catalog::limits::Limit;
use crate::model::slot::{Slot, SlotInput, SlotTask, TaskStep};
use crate::model::{Error, ErrorKind, Result};
use crate::run::Pool;
use crate::store::now;
use crate::vault::VaultError;

const RETRY: Duration = Duration::from_secs(2);
/// The longest wait between two requests to a silent source; wraps are stored, and pile up.
const LONGEST_RETRY: Duration = Duration::from_secs(300);

/// How long an agent has to hear the wake-ups that it has just posted, and the time between two looks.
const HEARING: Duration = Duration::from_secs(10);
const LOOK: Duration = Duration::from_millis(100);

const AGENDA: &str = "alarms and the record of scheduled runs";

/// All that one step's work needs. The work can be begun any number of times.
pub(super) struct SlotWork {
    control: Arc<Control>,
    slot: Slot,
    task: SlotTask,
    inputs: mpsc::UnboundedSender<SlotInput>,
    /// That of the active run.
    health: Option<watch::Receiver<Health>>,
    /// In a step that proves the selection: its workers, or why it can have none.
    candidate: Option<Result<Arc<Pool>>>,
}

impl SlotWork {
    /// Starts no process.
    pub(super) async fn prepare(
        control: Arc<Control>,
        slot: Slot,
        task: SlotTask,
        inputs: mpsc::UnboundedSender<SlotInput>,
        health: Option<watch::Receiver<Health>>,
    ) -> Self {
        let context = &control.context;
        let mut candidate = None;
        if matches!(task.step, TaskStep::Proving | TaskStep::Preparing { .. }) {
            let resolved =
                context.catalog.latest().await.resolve(&slot.name, slot.selection()).await;
            candidate = Some(resolved.map(|(run, resolved)| {
                Pool::new(context.clone(), slot.agent, slot.name.clone(), run, Some(resolved))
            }));
        }
        Self { control, slot, task, inputs, health, candidate }
    }

    /// The workers that the work proves, which the driver must adopt or close.
    pub(super) fn candidate(&self) -> Option<Arc<Pool>> {
        self.candidate.clone()?.ok()
    }

    /// Does the work, again after a panic, and gives the slot its outcome.
    pub(super) async fn supervised(self) {
        let supervisor = self.control.supervisor(self.slot.agent, "a command's work");
        let work = supervisor.run(CancellationToken::new(), |_| self.run());
        if let Some(input) = work.await {
            let _ = self.inputs.send(input);
        }
    }

    async fn run(&self) -> SlotInput {
        let operation = self.task.operation;
        let finished = |result| SlotInput::Finished(operation, result);
        match (&self.task.step, &self.slot.assignment) {
            (TaskStep::Proving | TaskStep::Preparing { .. }, _) => {
                let run = self.prove().await.map_err(|error| error.about(&self.slot.name));
                SlotInput::Proven(operation, Box::new(run))
            }
            (TaskStep::Awaiting { leave, .. }, _) => self.ask_to_leave(leave).await,
            (TaskStep::Leaving { deed, was_running }, _) => {
                let cursor = until_done("hand an agent over", || self.send_last_replies()).await;
                let handing_over = || self.control.hand_branches_over(deed);
                self.carry("pushed branches", handing_over).await;
                self.carry(AGENDA, || self.control.hand_agenda_over(deed)).await;
                let release = Release { deed: deed.id, was_running: *was_running, cursor };
                SlotInput::Vacated(Signed::new(release, self.control.link.keys()))
            }
            (TaskStep::Announcing { .. }, Some(assignment)) => {
                let taking_over = || self.control.take_branches_over(&self.slot, &assignment.deed);
                self.carry("pushed branches", taking_over).await;
                self.carry(AGENDA, || self.control.take_agenda_over(&assignment.deed)).await;
                match self.announce_patiently(assignment).await {
                    Ok(Some(newer)) => SlotInput::Assigned(newer),
                    announced => finished(announced.map(drop)),
                }
            }
            // Only the end of an assignment is announced, not the removal of a standby.
            (TaskStep::Removing, Some(assignment)) if assignment.deed.host.is_none() => {
                let newer = self.announce_patiently(assignment).await;
                // An agent that was assigned anew meanwhile stays in its channels.
                if let Ok(None) = newer {
                    self.control.put_key_out(&self.slot, None).await;
                }
                finished(newer.map(drop))
            }
            (step @ (TaskStep::Renaming | TaskStep::Copying { .. }), Some(assignment)) => {
                match (self.announce_patiently(assignment).await, step) {
                    (Ok(Some(newer)), _) => SlotInput::Assigned(newer),
                    (Err(error), _) => finished(Err(error)),
                    (Ok(None), TaskStep::Copying { rotation, .. }) => {
                        until_done("send an agent's replies", || self.send_last_replies()).await;
                        finished(self.control.copy_identity(&self.slot, rotation).await)
                    }
                    (Ok(None), _) => finished(self.rename().await),
                }
            }
            (TaskStep::Draining { .. }, _) => {
                self.until_idle("the change of key").await;
                self.until_wake_ups_are_heard().await;
                finished(Ok(()))
            }
            (TaskStep::Retiring { rotation, .. }, _) => {
                until_done("change an agent's key", || self.retire(rotation)).await;
                SlotInput::Retired(operation, now())
            }
            (
                TaskStep::Announcing { .. }
                | TaskStep::Removing
                | TaskStep::Renaming
                | TaskStep::Copying { .. },
                _,
            ) => finished(Ok(())),
            (TaskStep::Describing, _) => finished(self.describe().await),
            (TaskStep::Settling, _) => {
                self.until_started().await;
                finished(Ok(()))
            }
        }
    }

    async fn prove(&self) -> Result<Run> {
        self.control.context.vault.keys(self.slot.agent).await.map_err(|error| match error {
            VaultError::Missing(_) => Error::from(error).with_hint(
                "run `beehive export-key --agent AGENT` as the owner, and `beehive agent register` on the host",
            ),
            _ => error.into(),
        })?;
        let pool = self.candidate.clone().expect("a step that proves was prepared with one")?;
        pool.prove().await?;
        if self.slot.run.as_ref().is_some_and(|run| !run.can_overlap(&pool.run)) {
            self.until_idle("the restart").await;
        }
        Ok(Run::clone(&pool.run))
    }

    /// Waits for a moment when the active run has no turn, for as long as a drain would.
    async fn until_idle(&self, what: &str) {
        let Some(mut health) = self.health.clone().filter(|it| !it.borrow().is_idle()) else {
            return;
        };
        let context = &self.control.context;
        context.log(self.slot.agent, format!("{what} waits for the running turns to end"));
        let idle = async { drop(health.wait_for(Health::is_idle).await) };
        let _ = timeout(context.limits().time(Limit::Drain), idle).await;
    }

    /// A new key takes no wake-up of the old one's from the relay, since that key may have leaked.
    async fn until_wake_ups_are_heard(&self) {
        let (db, agent) = (&self.control.context.db, self.slot.agent);
        let hearing = async {
            db.flush().await;
            while self.slot.has_inbox()
                && let Ok(agenda) = db.read(move |store| store.agenda(agent)).await
                && !agenda.unheard.is_empty()
            {
                sleep(LOOK).await;
            }
        };
        let _ = timeout(HEARING, hearing).await;
    }

    /// Never returns: the source's receipt ends this work.
    async fn ask_to_leave(&self, leave: &Signed<Command>) -> SlotInput {
        let message = ControlMessage::Command(leave.clone());
        let mut pause = RETRY;
        loop {
            if messages::send(&self.control.link, leave.host, &message).await.is_ok() {
                pause = LONGEST_RETRY.min(pause * 2);
            }
            sleep(pause).await;
        }
    }

    /// Sends what the agent has stored, and returns where its next host is to go on from.
    async fn send_last_replies(&self) -> Result<Option<Cursor>> {
        let agent = self.slot.agent;
        let db = &self.control.context.db;
        let stored = || db.read(move |store| store.inbox(agent));
        if stored().await?.is_some_and(|inbox| inbox.has_more_to_send()) {
            self.chat().serve(CancellationToken::new()).await;
            db.flush().await;
        }
        Ok(stored().await?.map(|inbox| inbox.handover(now())))
    }

    /// Waits for a relay that is away. Any other failure leaves `what` where it is.
    async fn carry<F: Future<Output = Result<()>>>(&self, what: &str, attempt: impl Fn() -> F) {
        while let Err(error) = attempt().await {
            if error.kind != ErrorKind::Unavailable {
                let text = format!("{what} did not move with the agent: {error}");
                return self.control.context.log(self.slot.agent, text);
            }
            sleep(RETRY).await;
        }
    }

    /// As [`Control::announce`], but waits for a relay that is away.
    async fn announce_patiently(&self, assignment: &Assignment) -> Result<Option<Assignment>> {
        loop {
            match self.control.announce(assignment).await {
                Err(SendError::Offline(_)) => sleep(RETRY).await,
                announced => return Ok(announced?),
            }
        }
    }

    async fn describe(&self) -> Result<()> {
        let context = &self.control.context;
        card::publish(&context.db, &self.chat().connect().await?, &self.slot, None).await
    }

    async fn rename(&self) -> Result<()> {
        card::rename(&self.control.context.db, &self.chat().connect().await?, &self.slot).await?;
        if self.slot.run.as_ref().is_some_and(|run| !run.can_overlap(run)) {
            self.until_idle("the change of name").await;
        }
        Ok(())
    }

    /// The new deed comes first, so that the relay never lacks the agent, even if this host is lost.
    async fn retire(&self, rotation: &Rotation) -> Result<()> {
        for deed in [rotation.successor.clone(), rotation.end.clone()] {
            self.announce_patiently(&Assignment { deed, release: None }).await?;
        }
        self.control.replace_key(&self.slot, rotation).await
    }

    /// Waits until the active run, if there is one, can answer or shows why it cannot.
    async fn until_started(&self) {
        let Some(mut health) = self.health.clone() else { return };
        let started =
            async { drop(health.wait_for(|health| health.state != State::Starting).await) };
        tokio::select! {
            () = started => {}
            () = self.control.status_cache.until_fault(self.slot.agent) => {}
        }
    }

    fn chat(&self) -> Arc<Chat> {
        Chat::new(self.control.context.clone(), &self.slot, self.inputs.clone())
    }
}

/// For work that cannot be given up.
async fn until_done<T, F: Future<Output = Result<T>>>(what: &str, attempt: impl Fn() -> F) -> T {
    loop {
        match attempt().await {
            Ok(done) => return done,
            Err(error) => tracing::error!("cannot {what} yet: {error}"),
        }
        sleep(RETRY).await;
    }
}
