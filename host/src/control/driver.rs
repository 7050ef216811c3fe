//! Drives one slot's state machine. Its steps never overlap, and slow work runs
//! beside it, so that a Stop is always heard.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::active_run::ActiveRun;
use super::work::SlotWork;
use super::{CommandSource, Control};
use crate::chat::{Chat, Health};
use crate::model::agent::status::Detail;
use crate::model::authority::command::{Action, Command, Receipt};
use crate::model::slot::{Slot, SlotEffect, SlotInput, TaskStep, refusal};
use crate::model::{Error, Key, Name, Result};
use crate::run::Pool;
use crate::store::{Durability, PendingWrite, files, now};
use crate::task;

/// What logs and errors call a driver.
pub(super) const TASK: &str = "the slot's driver";
/// The wait before the database is tried again.
const RETRY: Duration = Duration::from_secs(1);
/// The commands from the socket that a driver remembers.
const SOCKET_COMMANDS: usize = 8;

/// What the rest of `control` asks of a slot's driver.
pub(super) enum DriverRequest {
    /// The reply is an error only if the command could not be recorded.
    Command(Box<Command>, CommandSource, oneshot::Sender<Result<()>>),
    /// A receipt from another host, which may be the source of a Move.
    PeerReceipt(Key, Box<Receipt>),
    Inspect(oneshot::Sender<Result<Option<Detail>>>),
    /// The agent's name and the health of its run, if it has one.
    Health(oneshot::Sender<Option<(Name, watch::Receiver<Health>)>>),
}

/// Stores each step of one slot, and carries out its effects.
pub(super) struct SlotDriver {
    pub control: Arc<Control>,
    pub agent: Key,
    pub slot: Option<Slot>,
    pub active: Option<ActiveRun>,
    requests: mpsc::UnboundedReceiver<DriverRequest>,
    /// What the run, the slow work and retries have to tell the slot.
    inputs: mpsc::UnboundedReceiver<SlotInput>,
    input_sender: mpsc::UnboundedSender<SlotInput>,
    /// The run that is being proven, or that is proven and waits for its turn.
    candidate: Option<Arc<Pool>>,
    work: Option<AbortOnDropHandle<()>>,
    /// The latest commands from the socket, whose receipts need not cross the relay.
    socket_commands: Vec<Uuid>,
}

impl SlotDriver {
    pub(super) fn spawn(
        control: Arc<Control>,
        agent: Key,
        slot: Option<Slot>,
    ) -> mpsc::UnboundedSender<DriverRequest> {
        let (request_sender, requests) = mpsc::unbounded_channel();
        let (input_sender, inputs) = mpsc::unbounded_channel();
        let driver = Self {
            control: control.clone(),
            agent,
            slot,
            active: None,
            requests,
            inputs,
            input_sender,
            candidate: None,
            work: None,
            socket_commands: vec![],
        };
        driver.show();
        let supervisor = control.supervisor(agent, TASK);
        let closing = control.tasks.closing().clone();
        // The driver outlives a panic, since only it can end the processes of its run.
        let driver = Arc::new(Mutex::new(driver));
        control.tasks.spawn_to_end(TASK, async move {
            let serve = |is_restart| {
                let driver = driver.clone();
                async move { driver.lock().await.serve(is_restart).await }
            };
            supervisor.run(closing, serve).await;
            Box::pin(driver.lock().await.release()).await;
        });
        request_sender
    }

    /// Returns when the service stops, or there is no slot and nothing to do.
    async fn serve(&mut self, is_restart: bool) {
        let closing = self.control.tasks.closing().clone();
        // The rare steps are boxed, since a host has a thousand of these tasks.
        if is_restart && Box::pin(self.reload(&closing)).await.is_none() {
            return;
        }
        Box::pin(self.step(SlotInput::Recovered)).await;
        loop {
            self.show();
            if self.slot.is_none() && self.control.retire(self.agent, &self.requests) {
                return;
            }
            tokio::select! {
                biased;
                () = closing.cancelled() => return,
                Some(input) = self.inputs.recv() => Box::pin(self.step(input)).await,
                Some(request) = self.requests.recv() => Box::pin(self.answer(request)).await,
                Some(ended) = async { self.active.as_mut()?.changed().await } => {
                    if let Some(input) = ended {
                        Box::pin(self.step(input)).await;
                    }
                }
            }
        }
    }

    /// Reads the slot again, since a panic can come between a commit and its effects.
    /// A run that the stored slot still wants goes on. None if the service stops first.
    async fn reload(&mut self, closing: &CancellationToken) -> Option<()> {
        let agent = self.agent;
        let db = &self.control.context.db;
        db.flush().await;
        self.slot = loop {
            match db.read(move |store| store.slot(agent)).await {
                Ok(slot) => break slot,
                Err(error) => tracing::error!("cannot read the slot of {agent}: {error}"),
            }
            closing.run_until_cancelled(tokio::time::sleep(RETRY)).await?;
        };
        self.control.receipts.send_replace(());
        Some(())
    }

    /// Ends the run and the slow work, and leaves the stored slot as it is.
    async fn release(&mut self) {
        self.slot = None;
        self.converge().await;
        self.begin_work().await;
    }

    async fn answer(&mut self, request: DriverRequest) {
        match request {
            DriverRequest::Command(command, source, reply) => {
                drop(reply.send(self.obey(*command, source).await))
            }
            DriverRequest::Inspect(reply) => drop(reply.send(self.detail().await)),
            DriverRequest::Health(reply) => {
                let run = self.slot.as_ref().zip(self.active.as_ref());
                drop(reply.send(run.map(|(slot, run)| (slot.name.clone(), run.health.clone()))))
            }
            DriverRequest::PeerReceipt(sender, receipt) => {
                if let Some(input) = self.read_peer_receipt(sender, *receipt) {
                    self.step(input).await;
                }
            }
        }
    }

    fn read_peer_receipt(&self, sender: Key, receipt: Receipt) -> Option<SlotInput> {
        // The source may yet carry the command out.
        if receipt.is_not_recorded() {
            return None;
        }
        match receipt.result {
            Ok(done) => done
                .grant
                .filter(|grant| grant.holds(self.control.context.settings.owner))
                .map(SlotInput::Assigned),
            Err(error) => match &self.slot.as_ref()?.task.as_ref()?.step {
                TaskStep::Awaiting { leave, .. } if leave.host == sender => {
                    Some(SlotInput::LeaveRefused { leave: receipt.operation, error })
                }
                _ => None,
            },
        }
    }

    /// Fails only if not even a refusal could be recorded.
    async fn obey(&mut self, command: Command, source: CommandSource) -> Result<()> {
        let task = self.slot.as_ref().and_then(|slot| slot.task.as_ref());
        let under_way = task.is_some_and(|task| task.operation == command.id);
        self.socket_commands.retain(|id| *id != command.id);
        if source == CommandSource::Socket {
            self.socket_commands.push(command.id);
            self.socket_commands
                .drain(..self.socket_commands.len().saturating_sub(SOCKET_COMMANDS));
        }
        if under_way || self.control.receipt(command.id).await?.is_some() {
            return Ok(());
        }
        let effects = match self.attempt(&command).await {
            Ok(effects) => effects,
            // Only the database can fail a slot's Leave here, and its target will ask again.
            Err(error) if command.target().is_some() && self.slot.is_some() => return Err(error),
            Err(error) => {
                let effects = vec![refusal(&command, error)];
                self.commit(None, None, &effects).await?;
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
        let before = slot.revision;
        let effects = slot.step(SlotInput::Command(Box::new(command.clone()), now()));
        if slot.revision == before {
            self.commit(None, None, &effects).await?;
            return Ok(effects);
        }
        let admitted = control.admit(&command.action, &slot).await?;
        let commit = || self.commit(Some(&slot), admitted.profile, &effects);
        match &admitted.keys {
            Some(keys) => control.context.vault.add_keys(keys, commit).await?,
            None => commit().await?,
        }
        self.slot = Some(slot);
        let verb = command.action.verb();
        control.context.log(self.agent, format!("the owner's signed command: {verb}"));
        Ok(effects)
    }

    async fn step(&mut self, input: SlotInput) {
        let Some(mut slot) = self.slot.clone() else { return };
        let effects = slot.step(input.clone());
        if Some(&slot) != self.slot.as_ref()
            && let Err(error) = self.commit(Some(&slot), None, &effects).await
        {
            tracing::error!("cannot store the slot of {}: {error}", slot.name);
            let inputs = self.input_sender.clone();
            return self.control.tasks.spawn("the retry of a slot's step", async move {
                tokio::time::sleep(RETRY).await;
                let _ = inputs.send(input);
            });
        }
        self.slot = Some(slot);
        self.carry_out(effects).await;
    }

    /// Stores a step, with the text of a profile that the slot now names.
    fn commit(
        &self,
        slot: Option<&Slot>,
        profile: Option<&str>,
        effects: &[SlotEffect],
    ) -> PendingWrite<()> {
        let slot = slot.cloned();
        let profile = profile.map(String::from);
        let effects = effects.to_vec();
        let socket_commands = self.socket_commands.clone();
        let owner = self.control.context.settings.owner;
        self.control.context.db.write(Durability::Synced, move |store| {
            profile.map(|text| store.put_profile(&text)).transpose()?;
            store.commit_step(slot.as_ref(), &effects, |operation| {
                (!socket_commands.contains(&operation)).then_some(owner)
            })
        })
    }

    async fn carry_out(&mut self, effects: Vec<SlotEffect>) {
        if let (Some(slot), Some(active)) = (&self.slot, &self.active) {
            active.set_card(slot.card.clone());
        }
        let mut has_receipts = false;
        for effect in effects {
            match effect {
                SlotEffect::Converge => self.converge().await,
                SlotEffect::Work => self.begin_work().await,
                SlotEffect::Reschedule => {
                    if let (Some(slot), Some(active)) = (&self.slot, &self.active) {
                        active.set_schedules(slot.schedules.clone());
                    }
                }
                SlotEffect::Succeed(successor) => self.hand_over_to(*successor).await,
                SlotEffect::Erase => self.erase().await,
                SlotEffect::Receipt(receipt, _) => {
                    has_receipts = true;
                    if let (Err(error), Some(_)) = (receipt.result, &self.slot) {
                        self.control.context.log(self.agent, format!("a command failed: {error}"));
                    }
                }
                // The commit has done all of it.
                SlotEffect::Inherit(_) => {}
            }
        }
        self.show();
        if has_receipts {
            self.control.receipts.send_replace(());
        }
    }

    /// Brings the slot's run up, in place of any other. If it has none, turns end at once.
    async fn converge(&mut self) {
        let context = self.control.context.clone();
        let agent = self.agent;
        let wanted = self.slot.as_ref().and_then(|slot| Some((slot, slot.run.as_ref()?)));
        // An agent with no turn starts afresh, which also renews its link.
        let is_unwanted = |active: &mut ActiveRun| {
            wanted.is_none_or(|(_, run)| {
                run.id != active.pool.run.id && !active.has_turns_to_keep(run)
            })
        };
        if let Some(active) = self.active.take_if(is_unwanted) {
            active.end().await;
            // Whatever reads the agent's records next must find all that the run wrote.
            context.db.flush().await;
            context.log(agent, "stopped, with no process left");
        }
        let Some((slot, run)) = wanted else { return };
        if self.active.as_ref().is_some_and(|active| active.pool.run.id == run.id) {
            return;
        }
        let proven = self.candidate.take_if(|pool| pool.run.id == run.id);
        let pool = proven.unwrap_or_else(|| {
            Pool::new(context.clone(), agent, slot.name.clone(), run.clone(), None)
        });
        if let Some(active) = &mut self.active {
            context.log(agent, "restarted: its running turns end on the last run");
            return active.hand_over(pool).await;
        }
        let chat = Chat::new(context, slot, self.input_sender.clone());
        chat.pass_model_switches_to(self.control.clone().model_switcher());
        self.active = Some(ActiveRun::start(&self.control, agent, chat, pool));
    }

    /// Replaces the slow work by that of the slot's present step, if it has one.
    async fn begin_work(&mut self) {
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
        if let (TaskStep::Draining { .. }, Some(active)) = (&task.step, &self.active) {
            active.drain();
        }
        let health = self.active.as_ref().map(|active| active.health.clone());
        let inputs = self.input_sender.clone();
        let work = SlotWork::prepare(self.control.clone(), slot, task, inputs, health).await;
        if let Some(pool) = work.candidate() {
            self.candidate = Some(pool);
        }
        self.work = Some(AbortOnDropHandle::new(tokio::spawn(work.supervised())));
    }

    /// The agent's new key gets a driver of its own, and this one ends.
    async fn hand_over_to(&mut self, successor: Slot) {
        let key = successor.agent;
        self.slot = None;
        self.control.context.gateway.change_key(self.agent, key).await;
        self.show();
        let driver = Self::spawn(self.control.clone(), key, Some(successor));
        self.control.drivers().insert(key, driver);
    }

    /// Upkeep deletes its conversations, but for those that hold unpublished work.
    async fn erase(&mut self) {
        let context = &self.control.context;
        let agent = self.agent;
        self.slot = None;
        let home = context.layout.home(agent);
        if let Err(error) =
            task::blocking("removing a home", move || files::remove_tree(&home)).await
        {
            tracing::error!("{error}");
        }
        context.agent_removed.notify_one();
        let registered = context.db.read(|store| store.registered()).await;
        if registered.is_ok_and(|keys| !keys.contains(&agent))
            && let Err(error) = context.vault.remove_keys(agent).await
        {
            tracing::error!("cannot remove the key of {agent}: {error}");
        }
    }
}
