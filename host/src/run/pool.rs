//! A run's workers: launched when a turn needs one, and stopped when idle.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tokio::sync::{OnceCell, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::HostContext;
use super::error::WorkerError;
use super::events::Turn;
use super::launch_spec::{LaunchSpec, admission};
use super::mcp::open_mcp_servers;
use super::verdict::budget_spent;
use super::worker::Worker;
use crate::contract::{Evidence, Opening, ResolvedHarness};
use crate::model::agent::turn::TurnEnd;
use crate::model::catalog::limits::Limit;

use crate::model::agent::selection::{Proof, Run};
use crate::model::{Error, Key, Result};
use crate::task;

/// How a run is doing, for its status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vitals {
    pub workers: usize,
    pub proof: Option<Proof>,
    /// How an idle worker left the selection, which ends the run.
    pub drift: Option<Error>,
}

/// The workers of one run.
pub struct Pool {
    pub run: Run,
    agent: Key,
    context: Arc<HostContext>,
    /// Fixed by the first worker, so that the run keeps its contract.
    resolved: OnceCell<ResolvedHarness>,
    vitals: watch::Sender<Vitals>,
    idle: Mutex<IdleWorkers>,
    tracker: TaskTracker,
    closing: CancellationToken,
}

#[derive(Default)]
struct IdleWorkers {
    parked: Vec<IdleWorker>,
    /// The worker that has each session's latest turns. Any other that has it open is behind.
    holders: HashMap<String, Weak<()>>,
}

/// Stands for one worker, and lives as long as it is leased or parked.
type WorkerId = Arc<()>;

/// An idle worker, which a task watches until it is recalled or stopped.
struct IdleWorker {
    id: WorkerId,
    sessions: Vec<String>,
    /// A proven session that no thread has had yet.
    spare: Option<String>,
    recall: CancellationToken,
    /// Gives the worker back if it was recalled in time.
    task: JoinHandle<Option<Worker>>,
}

/// A worker with a proven session, for one turn.
pub struct Lease {
    pub session: String,
    pub resumed: bool,
    /// Why a session that should have been resumed was not.
    pub lost: Option<Error>,
    id: WorkerId,
    worker: Worker,
}

impl Lease {
    /// Gives the turn a file, and returns where the harness finds it.
    pub fn attach(&mut self, name: &str, mime: &str, bytes: &[u8]) -> Result<PathBuf> {
        self.worker.attach(name, mime, bytes)
    }
}

/// Counts a worker for as long as it has processes.
struct CountedWorker(watch::Sender<Vitals>);

impl Drop for CountedWorker {
    fn drop(&mut self) {
        self.0.send_modify(|vitals| vitals.workers -= 1);
    }
}

impl Pool {
    /// It has no worker yet. Without `resolved`, the first worker takes the catalog's contract.
    pub fn new(
        context: Arc<HostContext>,
        agent: Key,
        run: Run,
        resolved: Option<ResolvedHarness>,
    ) -> Arc<Self> {
        Arc::new(Self {
            run,
            agent,
            context,
            resolved: OnceCell::new_with(resolved),
            vitals: watch::Sender::default(),
            idle: Mutex::default(),
            tracker: TaskTracker::new(),
            closing: CancellationToken::new(),
        })
    }

    pub fn vitals(&self) -> watch::Receiver<Vitals> {
        self.vitals.subscribe()
    }

    /// Shows that the run can answer, with no prompt and no tokens spent.
    pub async fn prove(&self) -> Result<()> {
        if let Some(admission) = admission(self.agent, &self.run) {
            self.context.gateway.check(&admission).await?;
        }
        let lease = self.lease(None).await?;
        self.park(lease.id, lease.worker, Some(lease.session));
        Ok(())
    }

    /// A worker with `session` open and proven, or failing that a new session.
    pub async fn begin(&self, session: Option<&str>) -> Result<Lease, TurnEnd> {
        if let Some(admission) = admission(self.agent, &self.run)
            && !self.context.gateway.budget_left(&admission).await.map_err(TurnEnd::Crashed)?
        {
            return Err(TurnEnd::Held(budget_spent()));
        }
        Ok(self.lease(session).await?)
    }

    /// Runs one turn on the leased worker, which is kept only after a reply. Once the
    /// reply has been judged, nothing more is awaited.
    pub async fn execute(&self, mut lease: Lease, turn: Turn<'_>) -> TurnEnd {
        let end = lease.worker.execute(turn).await;
        let report = lease
            .worker
            .token
            .as_ref()
            .map(|token| token.report(None))
            .filter(|report| report.requests > 0);
        self.vitals.send_modify(|vitals| {
            if let (Some(proof), Some(report)) = (&mut vitals.proof, report) {
                proof.enforced = true;
                proof.effort_seen = report.effort;
            }
        });
        match end {
            TurnEnd::Reply { .. } => self.park(lease.id, lease.worker, None),
            _ => lease.worker.stop().await,
        }
        end
    }

    /// Returns when every process is gone. Every lease must have been dropped.
    pub async fn close(&self) {
        self.closing.cancel();
        self.idle().parked.clear();
        self.tracker.close();
        self.tracker.wait().await;
    }

    async fn lease(&self, wanted: Option<&str>) -> Result<Lease, WorkerError> {
        let (id, mut worker, ready) = match self.recall(wanted).await {
            Some(recalled) => recalled,
            None => (WorkerId::default(), self.launch().await?, None),
        };
        let mut resumed = wanted.is_some();
        let mut lost = None;
        let session = match ready {
            Some(session) => session,
            None => {
                let opening = async {
                    if let Some(session) = wanted.filter(|_| worker.may_load()) {
                        match worker.open(&Opening::Load(session.into())).await {
                            Ok(evidence) => return Ok(evidence),
                            Err(gone @ WorkerError::Gone(_)) => return Err(gone),
                            Err(error) => lost = Some(error.into()).filter(|_| worker.may_load()),
                        }
                    }
                    resumed = false;
                    worker.open(&Opening::New).await
                };
                let patience = self.context.limits().time(Limit::Startup);
                let opened = timeout(patience, opening).await;
                let late = |_| {
                    let what = format!("opened no session within {} s", patience.as_secs());
                    WorkerError::Gone(worker.error_with_stderr(&what))
                };
                match opened.map_err(late).flatten() {
                    Ok(evidence) => self.record(&worker, evidence),
                    Err(error) => {
                        worker.stop().await;
                        return Err(error);
                    }
                }
            }
        };
        self.idle().holders.insert(session.clone(), Arc::downgrade(&id));
        Ok(Lease { session, resumed, lost, id, worker })
    }

    /// An idle worker that suits `wanted`, with a session if it has one ready.
    /// If none suits, one is stopped to make way for a new one.
    async fn recall(&self, wanted: Option<&str>) -> Option<(WorkerId, Worker, Option<String>)> {
        let room = self.context.limits().count(Limit::Sessions);
        let (parked, ready, suits) = {
            let mut idle = self.idle();
            let IdleWorkers { parked, holders } = &mut *idle;
            parked.retain(|parked| !parked.task.is_finished());
            holders.retain(|_, holder| holder.strong_count() > 0);
            let ready = |parked: &IdleWorker| match wanted {
                Some(session) => holders
                    .get(session)
                    .filter(|holder| holder.ptr_eq(&Arc::downgrade(&parked.id)))
                    .map(|_| session.to_owned()),
                None => parked.spare.clone(),
            };
            let has_room = |parked: &IdleWorker| {
                parked.sessions.len() < room
                    && !parked.sessions.iter().any(|open| Some(open.as_str()) == wanted)
            };
            let (best, _) = parked
                .iter()
                .enumerate()
                .max_by_key(|(_, parked)| (ready(parked).is_some(), has_room(parked)))?;
            let best = parked.remove(best);
            let ready = ready(&best);
            let suits = ready.is_some() || has_room(&best);
            (best, ready, suits)
        };
        parked.recall.cancel();
        match parked.task.await.ok().flatten() {
            Some(worker) if suits && !worker.has_other_ports().await => {
                return Some((parked.id, worker, ready));
            }
            Some(worker) => worker.stop().await,
            None => {}
        }

        None
    }

    async fn launch(&self) -> Result<Worker, WorkerError> {
        let context = &self.context;
        let harness = &self.run.runtime.harness;
        let resolved = self
            .resolved
            .get_or_try_init(async || context.catalog.current().registry.resolve(harness).await)
            .await?;
        let permit = context.permits.take(&context.catalog).await;
        let mut launch_spec =
            LaunchSpec::of(context, self.agent, &self.run, resolved.clone()).await?;
        let (sockets, route) =
            open_mcp_servers(context, self.agent, &self.run, &mut launch_spec, &self.tracker)
                .await?;
        let confined =
            if launch_spec.launch.sandboxed { "in the sandbox" } else { "with no sandbox" };
        let plugin = resolved.plugin();
        let digest = resolved.digest().short();
        let agent = self.agent;
        let host = context.clone();
        let log = move |text| host.log(agent, text);
        let mut worker = Worker::launch(context, launch_spec, &self.tracker, None, log).await?;
        context.log(
            self.agent,
            format!(
                "the contract {plugin} ({digest}) launched {harness} under a keeper, {confined}"
            ),
        );
        self.vitals.send_modify(|vitals| vitals.workers += 1);
        worker.tools = route;
        worker.hold((permit, sockets, CountedWorker(self.vitals.clone())));
        Ok(worker)
    }

    fn record(&self, worker: &Worker, evidence: Evidence) -> String {
        let Evidence { session, model, version, .. } = evidence;
        let reported =
            model.as_ref().map_or("no model, so the gateway alone enforces it".into(), |model| {
                format!("the model {model}")
            });
        self.context
            .log(self.agent, format!("a session is proven: version {version} reports {reported}"));
        self.vitals.send_modify(|vitals| {
            let (enforced, effort_seen) =
                vitals.proof.take().map(|old| (old.enforced, old.effort_seen)).unwrap_or_default();
            vitals.proof = Some(Proof {
                contract: worker.launch_spec.resolved.digest().clone(),
                programs: worker.launch_spec.installation.digests(),
                version,
                reported_model: model,
                enforced,
                effort_seen,
            });
        });
        session
    }

    fn park(&self, id: WorkerId, mut worker: Worker, spare: Option<String>) {
        let context = self.context.clone();
        let agent = self.agent;
        let vitals = self.vitals.clone();
        let closing = self.closing.clone();
        let sessions = worker.sessions.clone();
        let recall = CancellationToken::new();
        let recalled = recall.clone();
        let watching = async move {
            let why = tokio::select! {
                biased;
                () = closing.cancelled() => return None,
                () = context.permits.claimed() => "an idle worker gave way to another agent's".into(),
                error = worker.idle() => {
                    if let WorkerError::Drifted(drift) = &error {
                        vitals.send_modify(|vitals| vitals.drift = Some(drift.clone()));
                    }
                    format!("an idle worker ended: {}", Error::from(error).message)
                }
                () = recalled.cancelled() => return Some(worker),
                () = sleep(context.limits().time(Limit::Idle)) => "an idle worker went to sleep".into(),
            };
            worker.stop().await;
            context.log(agent, why);
            None
        };
        let task =
            self.tracker.spawn(async { task::logged("an idle worker", watching).await.flatten() });
        self.idle().parked.push(IdleWorker { id, sessions, spare, recall, task });
    }

    fn idle(&self) -> MutexGuard<'_, IdleWorkers> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}
