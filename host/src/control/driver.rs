//! Drives one slot's state machine. Its steps never overlap, and slow work runs
//! beside it, so that a Stop is always heard.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::{Control, Route};
use crate::chat::{Chat, Health};
use crate::model::agent::status::Detail;
use crate::model::authority::assignment::Cursor;
use crate::model::authority::command::{Action, Command, Receipt};
use crate::model::slot::{Slot, SlotEffect, SlotInput, TaskStep, refusal};
use crate::model::{Error, ErrorKind, Key, Result};
use crate::run::{Pool, Vitals};
use crate::store::{files, now};

/// The wait before a step that could not be stored is tried again.
const RETRY: Duration = Duration::from_secs(1);

pub enum Call {
    Command(Box<Command>, Route, oneshot::Sender<Result<()>>),
    /// A receipt from another host, which may be the source of a Move.
    Peer(Key, Box<Receipt>),
    Inspect(oneshot::Sender<Result<Option<Detail>>>),
}

pub struct SlotDriver {
    pub control: Arc<Control>,
    pub agent: Key,
    pub slot: Option<Slot>,
    pub inputs: mpsc::UnboundedSender<SlotInput>,
    pub live: Option<Live>,
    /// The run that is being proven, or that is proven and waits for its turn.
    pub candidate: Option<Arc<Pool>>,
    pub work: Option<AbortOnDropHandle<()>>,
    /// The latest commands from the socket, whose receipts need no wrap.
    local: Vec<Uuid>,
}

/// A run that is up.
pub struct Live {
    pool: Arc<Pool>,
    pub health: watch::Receiver<Health>,
    pub vitals: watch::Receiver<Vitals>,
    stop: CancellationToken,
    chat: JoinHandle<()>,
}

impl SlotDriver {
    pub fn spawn(
        control: Arc<Control>,
        agent: Key,
        slot: Option<Slot>,
    ) -> mpsc::UnboundedSender<Call> {
        let ((caller, calls), (inputs, received)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let driver = Self {
            control: control.clone(),
            agent,
            slot,
            inputs,
            live: None,
            candidate: None,
            work: None,
            local: vec![],
        };
        driver.show();
        control.tracker.spawn(driver.run(calls, received));
        caller
    }

    async fn run(
        mut self,
        mut calls: mpsc::UnboundedReceiver<Call>,
        mut inputs: mpsc::UnboundedReceiver<SlotInput>,
    ) {
        let closing = self.control.closing.clone();
        // The rare steps are boxed, since a host has a thousand of these tasks.
        Box::pin(self.step(SlotInput::Recovered)).await;
        loop {
            self.show();
            if self.slot.is_none() && self.control.retire(self.agent, &calls) {
                break;
            }
            tokio::select! {
                biased;
                () = closing.cancelled() => break,
                Some(input) = inputs.recv() => Box::pin(self.step(input)).await,
                Some(call) = calls.recv() => Box::pin(self.answer(call)).await,
                Some(drift) = async { self.live.as_mut()?.changed().await } => drift.into_iter().for_each(|input| drop(self.inputs.send(input))),
            }
        }
        self.slot = None;
        Box::pin(self.carry_out(vec![SlotEffect::Converge, SlotEffect::Work])).await;
    }

    async fn answer(&mut self, call: Call) {
        match call {
            Call::Command(command, route, done) => {
                drop(done.send(self.obey(*command, route).await))
            }
            Call::Inspect(detail) => drop(detail.send(self.detail().await)),
            Call::Peer(sender, receipt) => {
                let awaited = self.slot.as_ref().and_then(|slot| slot.task.as_ref());
                let is_source = awaited.is_some_and(|task| matches!(&task.step, TaskStep::Awaiting { leave, .. } if leave.host == sender));
                let input = match receipt.result {
                    Ok(done) => done
                        .grant
                        .filter(|grant| grant.holds(self.control.context.settings.owner))
                        .map(SlotInput::Assigned),
                    // The source could not record the command, and may yet carry it out.
                    Err(error) if error.kind == ErrorKind::System => None,
                    Err(error) => {
                        is_source.then_some(SlotInput::Kept { leave: receipt.operation, error })
                    }
                };
                if let Some(input) = input {
                    self.step(input).await;
                }
            }
        }
    }

    /// Fails only if not even a refusal could be recorded.
    async fn obey(&mut self, command: Command, route: Route) -> Result<()> {
        let under_way = self
            .slot
            .as_ref()
            .and_then(|slot| slot.task.as_ref())
            .is_some_and(|task| task.operation == command.id);
        self.local.retain(|id| *id != command.id);
        if route == Route::Socket {
            self.local.push(command.id);
            self.local.drain(..self.local.len().saturating_sub(8));
        }
        if under_way || self.control.context.store.receipt(command.id)?.is_some() {
            return Ok(());
        }
        let effects = match self.attempt(&command).await {
            Ok(effects) => effects,
            Err(error) => {
                let effects = vec![refusal(&command, error)];
                self.commit(None, &effects)?;
                effects
            }
        };
        self.carry_out(effects).await;
        Ok(())
    }

    async fn attempt(&mut self, command: &Command) -> Result<Vec<SlotEffect>> {
        let control = self.control.clone();
        let mut slot = match (&self.slot, &command.action) {
            (Some(slot), _) => slot.clone(),
            (None, Action::Place(placement)) if placement.deed.agent == self.agent => {
                Slot::vacant(control.host.key, placement)
            }
            _ => {
                return Err(Error::not_found(
                    format!("the host `{}` has no such agent", control.host.name),
                    "run `beehive agent list`",
                ));
            }
        };
        let (before, effects) =
            (slot.revision, slot.step(SlotInput::Command(Box::new(command.clone()), now())));
        if slot.revision == before {
            self.commit(None, &effects)?;
            return Ok(effects);
        }
        let pending = control.admit(&command.action, &slot).await?;
        pending.profile.map(|text| control.context.store.put_profile(text)).transpose()?;
        match &pending.keys {
            Some(keys) => {
                control
                    .context
                    .vault
                    .add_keys(keys, || async { self.commit(Some(&slot), &effects) })
                    .await?
            }
            None => self.commit(Some(&slot), &effects)?,
        }
        self.slot = Some(slot);
        control
            .context
            .log(self.agent, format!("the owner's signed command: {}", command.action.verb()));
        Ok(effects)
    }

    async fn step(&mut self, input: SlotInput) {
        let Some(mut slot) = self.slot.clone() else { return };
        let effects = slot.step(input.clone());
        if Some(&slot) != self.slot.as_ref()
            && let Err(error) = self.commit(Some(&slot), &effects)
        {
            tracing::error!("cannot store the slot of {}: {error}", slot.name);
            let inputs = self.inputs.clone();
            self.control.spawn(async move {
                tokio::time::sleep(RETRY).await;
                let _ = inputs.send(input);
            });
            return;
        }
        self.slot = Some(slot);
        self.carry_out(effects).await;
    }

    fn commit(&self, slot: Option<&Slot>, effects: &[SlotEffect]) -> Result<()> {
        let context = &self.control.context;
        context.store.commit_step(slot, effects, |operation| {
            (!self.local.contains(&operation)).then_some(context.settings.owner)
        })
    }

    async fn carry_out(&mut self, effects: Vec<SlotEffect>) {
        let mut has_receipts = false;
        for effect in effects {
            match effect {
                SlotEffect::Converge => self.converge().await,
                SlotEffect::Work => self.begin_work().await,
                SlotEffect::Erase => self.erase().await,
                SlotEffect::Receipt(receipt, _) => {
                    has_receipts = true;
                    if let (Err(error), Some(_)) = (receipt.result, &self.slot) {
                        self.control.context.log(self.agent, format!("a command failed: {error}"));
                    }
                }
                SlotEffect::Inherit(_) => {}
            }
        }
        self.show();
        if has_receipts {
            self.control.receipts.send_replace(());
        }
    }

    async fn converge(&mut self) {
        let (context, agent) = (self.control.context.clone(), self.agent);
        let wanted = self.slot.as_ref().and_then(|slot| Some((slot, slot.run.as_ref()?)));
        if let Some(live) =
            self.live.take_if(|live| wanted.is_none_or(|(_, run)| run.id != live.pool.run.id))
        {
            live.stop.cancel();
            let _ = live.chat.await;
            live.pool.close().await;
            context.log(agent, "stopped, with no process left");
        }
        let Some((slot, run)) = wanted.filter(|_| self.live.is_none()) else { return };
        let begin = |cursor: Option<Cursor>| {
            cursor.map_or_else(
                || context.store.begin_cursor(agent, Cursor::starting(run.started)),
                |_| Ok(()),
            )
        };
        if let Err(error) = context.store.cursor(agent).and_then(begin) {
            tracing::error!("cannot store the cursor of {}: {error}", slot.name);
        }
        let proven = self.candidate.take_if(|pool| pool.run.id == run.id);
        let pool = proven.unwrap_or_else(|| Pool::new(context.clone(), agent, run.clone(), None));
        let (chat, stop) =
            (Chat::new(context, slot, self.inputs.clone()), CancellationToken::new());
        let (health, vitals) = (chat.health(), pool.vitals());
        let chat = tokio::spawn(chat.serve(Some(pool.clone()), stop.clone()));
        self.live = Some(Live { pool, health, vitals, stop, chat });
    }

    /// The default workspace stays, since it holds the owner's work.
    async fn erase(&mut self) {
        let (context, agent) = (&self.control.context, self.agent);
        self.slot = None;
        let home = context.layout.home(agent);
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || files::remove_tree(&home)).await
        {
            tracing::error!("{error}");
        }
        if context.store.registered().is_ok_and(|keys| !keys.contains(&agent))
            && let Err(error) = context.vault.remove_keys(agent).await
        {
            tracing::error!("cannot remove the key of {agent}: {error}");
        }
    }
}

impl Live {
    /// Resolves when the status may have changed, with the run's end if an idle worker drifted.
    async fn changed(&mut self) -> Option<Option<SlotInput>> {
        tokio::select! {
            Ok(()) = self.health.changed() => Some(None),
            Ok(()) = self.vitals.changed() => {
                let drift = self.vitals.borrow().drift.clone();
                Some(drift.map(|error| SlotInput::Ended(self.pool.run.id, Some(error.within("the run has ended")))))
            }
            else => None,
        }
    }
}
