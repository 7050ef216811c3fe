//! A run's workers. Each serves one conversation for life.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout;
use uuid::Uuid;

use super::HostContext;
use super::access::TurnGuard;
use super::destination::Destination;
use super::error::WorkerError;
use super::events::Turn;
use super::factory::{ReadyWorker, Vitals, WorkerFactory};
use super::idle::IdleWorkers;
use super::launch_spec::admission;
use super::lease::Lease;
use super::permits::WorkerPermit;
use super::setup::{self, Prepared};
use super::spare::{Spare, Spares};
use super::tool_scope::ToolScope;
use super::unused;
use crate::contract::ResolvedHarness;
use crate::gateway::{Admission, TokenGuard};
use crate::model::agent::conversation::{Conversation, ConversationId};
use crate::model::agent::selection::{Audience, Run};
use crate::model::agent::spending::ChargedTurn;
use crate::model::agent::status::TurnWait;
use crate::model::agent::turn::TurnEnd;
use crate::model::buzz::message::Thread;
use crate::model::{Digest, Key, Name, Result};
use crate::store::files::remove_tree;
use crate::store::{Durability, now};
use crate::task::blocking;

/// The next spare and set-up are begun at a turn's first model request, so as not to compete with
/// it for the processor. If the gateway has seen none by this time, they are begun all the same.
const FIRST_REQUEST: Duration = Duration::from_secs(5);

/// A wait that is over within this time is not reported.
const BRIEF_WAIT: Duration = Duration::from_secs(1);

/// Is told what a turn waits for, and None when that wait is over.
type WaitListener<'a> = &'a (dyn Fn(Option<TurnWait>) + Sync);

/// The workers of one run.
pub struct Pool {
    pub run: Arc<Run>,
    /// The agent's.
    pub name: Name,
    factory: Arc<WorkerFactory>,
    idle: IdleWorkers,
    spares: Spares,
    /// Made at its first use, since that looks the price up.
    admission: OnceLock<Option<Admission>>,
}

impl Pool {
    /// It has no worker yet. Without `resolved`, the first worker takes the catalog's contract.
    pub fn new(
        context: Arc<HostContext>,
        agent: Key,
        name: Name,
        run: Run,
        resolved: Option<ResolvedHarness>,
    ) -> Arc<Self> {
        let factory = Arc::new(WorkerFactory::new(context, agent, resolved));
        let spares = Spares::new(factory.clone());
        Arc::new(Self {
            run: Arc::new(run),
            name,
            factory,
            idle: IdleWorkers::default(),
            admission: OnceLock::new(),
            spares,
        })
    }

    pub fn vitals(&self) -> watch::Receiver<Vitals> {
        self.factory.vitals.subscribe()
    }

    /// Who may ask. Where all conversations have one home, each can read the others, so only the owner may.
    pub async fn audience(&self) -> Result<Audience> {
        let selected = &self.run.selection.audience;
        if *selected == Audience::Owner || !self.factory.has_one_home(&self.run).await? {
            return Ok(selected.clone());
        }
        self.factory.vitals.send_modify(|vitals| vitals.answers_only_owner = true);
        self.factory.log(Audience::ONLY_OWNER);
        Ok(Audience::Owner)
    }

    /// Whether [`Self::audience`] has found that only the owner may ask, whoever is selected.
    pub fn answers_only_owner(&self) -> bool {
        self.factory.vitals.borrow().answers_only_owner
    }

    /// Shows that the run can answer, with no prompt and no tokens spent. That makes its first spare.
    pub async fn prove(&self) -> Result<()> {
        if let Some(admission) = self.admission() {
            self.context().gateway.check(admission).await?;
        }
        let destination = self.new_conversation(None).await?;
        let permit = self.context().permits.take_for_proof(&self.context().catalog).await;
        let may_stay = matches!(permit, WorkerPermit::Counted(_));
        let ready = self.factory.make(&destination, None, permit, Prepared::default()).await?;
        if may_stay && destination.run.workspace.project.setup.is_none() {
            self.spares.adopt(Spare { destination, ready });
            return Ok(());
        }
        // A set-up may take minutes, so the spare waits for it and Start does not.
        drop(ready);
        drop(self.context().access.locks(destination.conversation.id).worker().await);
        let _ = self.spares.replenish(&destination);
        Ok(())
    }

    /// Has a spare made for the channel, and keeps the agent from sleeping for a while.
    pub async fn wake(&self, channel: Uuid) -> Result<()> {
        let _awake = self.spares.stay_awake();
        let _ = self.spares.replenish(&self.new_conversation(Some(channel)).await?);
        Ok(())
    }

    /// Whether a worker waits for the thread's next turn, or is being made for it.
    pub fn has_idle_worker(&self, thread: Thread) -> bool {
        self.idle.has_one_for(thread)
    }

    /// Has the worker of a stored conversation made ahead of its next turn, with `session` open,
    /// unless it has one or the host has no room.
    pub async fn wake_conversation(&self, destination: Destination, session: String) -> Result<()> {
        let (context, id) = (self.context(), destination.conversation.id);
        // While this is held no turn begins, so one that begins later finds the worker.
        let files = context.access.locks(id).files().await;
        let is_stored = context.db.read(move |store| store.conversation(id)).await?.is_some();
        if is_stored
            && !files.locks.is_in_turn()
            && let Some(only_worker) = files.locks.clone().try_worker()
            && let Some(permit) = context.permits.take_unwanted(&context.catalog)
        {
            let (factory, conversation) = (self.factory.clone(), destination.conversation.clone());
            let making = async move {
                let (session, nothing) = (Some(session.as_str()), Prepared::default());
                match factory.make_as(only_worker, &destination, session, permit, nothing).await {
                    Ok(ready) => {
                        factory.log(format!("the conversation {id} is awake"));
                        Some(ready)
                    }
                    // The turn meets the same error, and reports it.
                    Err(_) => None,
                }
            };
            self.idle.park_when_made(&self.factory, &conversation, making, files.evicted());
        }
        Ok(())
    }

    /// A hash of all that a session is opened under. One with another is not resumed.
    pub fn binding(&self, conversation: &Conversation, reaches_all: bool) -> Digest {
        let (context, run) = (self.context(), &self.run);
        let terms = json!([
            run.runtime.fingerprint(),
            run.selection.profile,
            conversation.id,
            context.layout.place(conversation),
            run.permissions,
            context.settings.relay,
            reaches_all
        ]);
        Digest::of(terms.to_string())
    }

    /// The thread's conversation in the workspace that its channel has now, or a new one there.
    pub async fn of_thread(&self, thread: Thread) -> Result<Destination> {
        let agent = self.factory.agent;
        let earlier = self.context().db.read(move |store| store.conversations_of(agent, thread));
        let (mut new, earlier) =
            tokio::try_join!(self.new_conversation(Some(thread.channel)), earlier)?;
        new.conversation.thread = Some(thread);
        Ok(new.or_earlier(&earlier))
    }

    /// A conversation that has no thread: the `known` one if it is still there, or a new one.
    pub async fn without_thread(&self, known: Option<ConversationId>) -> Result<Destination> {
        let earlier = match known {
            Some(id) => self.context().db.read(move |store| store.conversation(id)).await?,
            None => None,
        };
        Ok(self.new_conversation(None).await?.or_earlier(earlier.as_slice()))
    }

    /// The conversation's worker, with `session` open and proven, or failing that a new session.
    pub async fn begin(
        &self,
        destination: Destination,
        session: Option<&str>,
        on_wait: WaitListener<'_>,
    ) -> Result<Lease, TurnEnd> {
        let asker = match self.admission() {
            Some(admission) => self.context().payer(admission, &destination).await?,
            None => None,
        };
        let lease = Box::pin(self.lease(destination, session, on_wait)).await?;
        let conversation = lease.conversation().id;
        if let Some(token) = &lease.ready.worker.token {
            token.charge_to(ChargedTurn {
                turn: Uuid::new_v4(),
                began: now(),
                conversation,
                asker,
            });
        }
        Ok(lease)
    }

    /// Runs one turn on the leased worker, which is kept only after a reply. Once the
    /// reply has been judged, nothing more is awaited.
    pub async fn execute(&self, lease: Lease, turn: Turn<'_>) -> TurnEnd {
        let Lease { destination, mut ready, turn: guard, folder: _folder, _awake, .. } = lease;
        ready.worker.launch_spec.tool_scope.send_replace(Some(ToolScope::of(&destination)));
        let mut requests = ready.worker.token.as_ref().map(TokenGuard::activity);
        let first_request = timeout(FIRST_REQUEST, async {
            match &mut requests {
                Some(requests) => drop(requests.changed().await),
                None => std::future::pending().await,
            }
        });
        let end = {
            let git = ready.worker.launch_spec.git.as_ref();
            let _takes_pushes = git.and_then(|git| git.open_turn(turn.events));
            let mut executing = pin!(ready.worker.execute(turn));
            tokio::select! {
                biased;
                end = &mut executing => end,
                _ = first_request => {
                    setup::prepare_next(self.context(), &destination);
                    if self.spares.replenish(&destination).is_err() {
                        self.idle.make_room();
                    }
                    executing.await
                }
            }
        };
        let report = ready.worker.token.as_ref().map(|token| token.report(None));
        let report = report.filter(|report| report.requests > 0);
        self.factory.vitals.send_modify(|vitals| {
            if let (Some(proof), Some(report)) = (&mut vitals.proof, report) {
                proof.enforced = true;
                proof.effort_seen = report.effort;
            }
        });
        if let TurnEnd::Reply { .. } = end {
            self.idle.park(&self.factory, &destination.conversation, ready, guard.end());
            let _ = self.spares.replenish(&destination);
        } else {
            ready.worker.stop().await;
        }
        end
    }

    /// Returns when every process and the spare's folder are gone. Every lease must have been dropped.
    pub async fn close(&self) {
        self.retire();
        self.factory.tracker.close();
        self.factory.tracker.wait().await;
    }

    /// Stops the workers that have no turn, and each of the others when its turn ends.
    pub fn retire(&self) {
        self.factory.retire();
        self.idle.clear();
        self.spares.clear();
        self.context().unused.discard(&self.factory);
    }

    async fn lease(
        &self,
        mut destination: Destination,
        wanted: Option<&str>,
        on_wait: WaitListener<'_>,
    ) -> Result<Lease, WorkerError> {
        let _awake = self.spares.stay_awake();
        let entering = self.context().access.enter(&destination.conversation.place);
        let folder = wait_for(entering, TurnWait::Folder, on_wait).await;
        if !destination.is_new {
            if let Some(turn) = self.begin_stored(&mut destination).await? {
                let mut ready = self.resume(&destination, wanted, on_wait).await?;
                let resumed = wanted == Some(ready.session.as_str()) && ready.lost.is_none();
                let lost = ready.lost.take();
                return Ok(Lease { resumed, lost, destination, ready, turn, folder, _awake });
            }
            destination = destination.with_new_id();
        }
        let mut ready = match self.spares.take(&destination).await {
            Some(spare) => {
                destination = destination.with_id(spare.destination.conversation.id);
                spare.ready
            }
            None => {
                let prepared = unused::claim(&self.factory, &mut destination).await?;
                self.make(&destination, None, prepared, on_wait).await?
            }
        };
        destination.conversation.reached_all = destination.reaches_all;
        let conversation = &destination.conversation;
        let turn = self.context().access.locks(conversation.id).files().await.begin_turn();
        if let Some(new_folder) = ready.new_folder.take() {
            new_folder.keep(conversation.clone()).await?;
        }
        Ok(Lease { resumed: false, lost: None, destination, ready, turn, folder, _awake })
    }

    /// Waits for whoever is packing or looking into it. None: it has been removed meanwhile.
    async fn begin_stored(&self, destination: &mut Destination) -> Result<Option<TurnGuard>> {
        let conversation = &mut destination.conversation;
        let (context, id) = (self.context(), conversation.id);
        let files = context.access.locks(id).files().await;
        if context.db.read(move |store| store.conversation(id)).await?.is_none() {
            return Ok(None);
        }
        // The harness's record of the owner's turn is not for whoever asks next.
        if conversation.reached_all && !destination.reaches_all {
            files.stop_worker().await;
            let home = context.layout.conversation_home(id);
            blocking("emptying a home", move || remove_tree(&home)).await?;
        }
        conversation.reached_all = destination.reaches_all;
        conversation.used = now();
        let record = conversation.clone();
        drop(context.db.write(Durability::Lazy, move |store| store.put_conversation(&record)));
        Ok(Some(files.begin_turn()))
    }

    /// Harnesses have no common way to close a session, so another session gets another worker.
    async fn resume(
        &self,
        destination: &Destination,
        wanted: Option<&str>,
        on_wait: WaitListener<'_>,
    ) -> Result<ReadyWorker, WorkerError> {
        let id = destination.conversation.id;
        let idle = self.idle.recall(id).await;
        if let Some(ready) = idle.filter(|ready| wanted == Some(ready.session.as_str()))
            && ready.workspace == destination.run.workspace
            && ready.worker.launch_spec.has_pull_requests == destination.has_pull_requests
            && !ready.worker.has_other_ports().await
        {
            return Ok(ready);
        }
        // Its last worker frees a permit, for which no other then has to give way.
        drop(self.context().access.locks(id).worker().await);
        self.make(destination, wanted, Prepared::default(), on_wait).await
    }

    async fn make(
        &self,
        destination: &Destination,
        session: Option<&str>,
        prepared: Prepared,
        on_wait: WaitListener<'_>,
    ) -> Result<ReadyWorker, WorkerError> {
        let context = self.context();
        let permit =
            wait_for(context.permits.take(&context.catalog), TurnWait::Worker, on_wait).await;
        self.factory.make(destination, session, permit, prepared).await
    }

    /// In the channel's workspace if it has one of its own, or else in the run's.
    async fn new_conversation(&self, channel: Option<Uuid>) -> Result<Destination> {
        let (context, agent) = (self.context(), self.factory.agent);
        let chosen = context.db.read(move |store| {
            channel.map_or(Ok(None), |channel| store.channel_workspace(agent, channel))
        });
        let (chosen, catalog) = tokio::join!(chosen, context.catalog.latest());
        let mut run = Run::clone(&self.run);
        if let Some(name) = chosen? {
            run.workspace = catalog.workspace(&name)?;
            run.selection.workspace = Some(name);
        } else {
            catalog.update_workspace(&mut run);
        }
        let new = Destination::new(agent, self.name.clone(), run.into());
        let upstream = context.upstream(&new.conversation);
        Ok(Destination {
            has_pull_requests: upstream.is_some_and(|it| it.has_pull_requests()),
            ..new
        })
    }

    fn admission(&self) -> Option<&Admission> {
        self.admission.get_or_init(|| admission(self.factory.agent, &self.run)).as_ref()
    }

    fn context(&self) -> &HostContext {
        &self.factory.context
    }
}

async fn wait_for<F: Future>(needed: F, wait: TurnWait, on_wait: WaitListener<'_>) -> F::Output {
    let mut needed = pin!(needed);
    if let Ok(at_once) = timeout(BRIEF_WAIT, &mut needed).await {
        return at_once;
    }
    on_wait(Some(wait));
    let at_last = needed.await;
    on_wait(None);
    at_last
}
