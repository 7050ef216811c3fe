//! A run's workers: launched when a turn needs one, and stopped when idle.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tokio::sync::{OnceCell, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::launch_spec::admission;
use super::verdict::budget_spent;
use super::{HostContext, LaunchSpec, Turn, Worker, tools};
use crate::contract::{Evidence, Opening, ResolvedHarness};
use crate::model::agent::turn::TurnEnd;
use crate::model::catalog::limits::Limit;

use crate::model::agent::selection::{Proof, Run};
use crate::model::{Error, ErrorKind, Key, Result};

/// How a run is doing, for its status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vitals {
    pub workers: usize,
    pub proof: Option<Proof>,
    /// An idle worker left the selection.
    pub drift: Option<Error>,
}

pub struct Pool {
    pub run: Run,
    agent: Key,
    context: Arc<HostContext>,
    /// Fixed by the first worker, so that the run keeps its contract.
    resolved: OnceCell<ResolvedHarness>,
    vitals: watch::Sender<Vitals>,
    idle: Mutex<Idle>,
    tracker: TaskTracker,
    closing: CancellationToken,
}

#[derive(Default)]
struct Idle {
    parked: Vec<Parked>,
    /// The worker that has each session's latest turns. Any other that has it open is behind.
    holders: HashMap<String, Weak<()>>,
}

/// Stands for one worker, and lives as long as it is leased or parked.
type Identity = Arc<()>;

struct Parked {
    id: Identity,
    sessions: Vec<String>,
    /// A proven session that no thread has had yet.
    spare: Option<String>,
    recall: CancellationToken,
    task: JoinHandle<Option<Worker>>,
}

/// A worker with a proven session, for one turn.
pub struct Lease {
    pub session: String,
    pub resumed: bool,
    /// Why a session that should have been resumed was not.
    pub lost: Option<Error>,
    id: Identity,
    worker: Worker,
}

impl Lease {
    /// Gives the turn a file, and returns where the harness finds it.
    pub fn attach(&mut self, name: &str, mime: &str, bytes: &[u8]) -> Result<PathBuf> {
        self.worker.attach(name, mime, bytes)
    }
}

/// Counts a worker for as long as it has processes.
struct Counted(watch::Sender<Vitals>);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.send_modify(|vitals| vitals.workers -= 1);
    }
}

impl Pool {
    /// Asleep. Without an `offer`, the first worker takes the catalog's.
    pub fn new(
        context: Arc<HostContext>,
        agent: Key,
        run: Run,
        resolved: Option<ResolvedHarness>,
    ) -> Arc<Self> {
        let (vitals, idle, tracker, closing) = Default::default();
        Arc::new(Self {
            run,
            agent,
            context,
            resolved: OnceCell::new_with(resolved),
            vitals,
            idle,
            tracker,
            closing,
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
            && !self.context.gateway.budget_left(&admission).map_err(TurnEnd::Crashed)?
        {
            return Err(TurnEnd::Held(budget_spent()));
        }
        self.lease(session).await.map_err(super::verdict::end_of)
    }

    /// Runs one turn on the leased worker, which is kept only after a reply. Once the
    /// reply has been judged, nothing more is awaited.
    pub async fn execute(&self, mut lease: Lease, turn: Turn<'_>) -> TurnEnd {
        let end = lease.worker.execute(turn).await;
        let report = lease
            .worker
            .pass
            .as_ref()
            .map(|pass| pass.report())
            .filter(|report| report.requests > 0);
        self.vitals.send_modify(|vitals| {
            if let (Some(proof), Some(report)) = (&mut vitals.proof, report) {
                (proof.enforced, proof.effort_seen) = (true, report.effort);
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

    async fn lease(&self, wanted: Option<&str>) -> Result<Lease> {
        let (id, mut worker, ready) = match self.recall(wanted).await {
            Some(recalled) => recalled,
            None => (Identity::default(), self.launch().await?, None),
        };
        let (mut resumed, mut lost) = (wanted.is_some(), None);
        let session = match ready {
            Some(session) => session,
            None => {
                let opening = async {
                    if let Some(session) = wanted.filter(|_| worker.may_load()) {
                        match worker.open(&Opening::Load(session.into())).await {
                            Ok(evidence) => return Ok(evidence),
                            Err(error) if error.kind == ErrorKind::Unavailable => {
                                return Err(error);
                            }
                            Err(error) => lost = Some(error).filter(|_| worker.may_load()),
                        }
                    }
                    resumed = false;
                    worker.open(&Opening::New).await
                };
                let patience = self.context.limits().time(Limit::Startup);
                let opened = timeout(patience, opening).await;
                let late = |_| {
                    worker.error_with_stderr(&format!(
                        "opened no session within {} s",
                        patience.as_secs()
                    ))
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
    async fn recall(&self, wanted: Option<&str>) -> Option<(Identity, Worker, Option<String>)> {
        let room = self.context.limits().count(Limit::Sessions);
        let (parked, ready, suits) = {
            let mut idle = self.idle();
            let Idle { parked, holders } = &mut *idle;
            parked.retain(|parked| !parked.task.is_finished());
            holders.retain(|_, holder| holder.strong_count() > 0);
            let ready = |parked: &Parked| match wanted {
                Some(session) => holders
                    .get(session)
                    .filter(|holder| holder.ptr_eq(&Arc::downgrade(&parked.id)))
                    .map(|_| session.to_owned()),
                None => parked.spare.clone(),
            };
            let has_room = |parked: &Parked| {
                parked.sessions.len() < room
                    && !parked.sessions.iter().any(|open| Some(open.as_str()) == wanted)
            };
            let (best, _) = parked
                .iter()
                .enumerate()
                .max_by_key(|(_, parked)| (ready(parked).is_some(), has_room(parked)))?;
            let best = parked.remove(best);
            let (ready, has_room) = (ready(&best), has_room(&best));
            let suits = ready.is_some() || has_room;
            (best, ready, suits)
        };
        parked.recall.cancel();
        match parked.task.await.ok().flatten() {
            Some(worker) if suits => return Some((parked.id, worker, ready)),
            Some(worker) => worker.stop().await,
            None => {}
        }

        None
    }

    async fn launch(&self) -> Result<Worker> {
        let (context, harness) = (&self.context, &self.run.runtime.harness);
        let resolved = self
            .resolved
            .get_or_try_init(async || context.catalog.current().registry.resolve(harness).await)
            .await?;
        let permit = context.permits.take(&context.catalog).await;
        let mut launch_spec =
            LaunchSpec::of(context, self.agent, &self.run, resolved.clone()).await?;
        let (sockets, route) = tools::open_mcp_servers(
            context,
            self.agent,
            &self.run,
            &mut launch_spec,
            &self.tracker,
        )?;
        let confined =
            if launch_spec.launch.sandboxed { "in the sandbox" } else { "with no sandbox" };
        let (plugin, digest) = (resolved.plugin(), resolved.digest().short());
        let mut worker = Worker::launch(context, launch_spec, &self.tracker, None).await?;
        context.log(
            self.agent,
            format!(
                "the contract {plugin} ({digest}) launched {harness} under a keeper, {confined}"
            ),
        );
        self.vitals.send_modify(|vitals| vitals.workers += 1);
        worker.tools = route;
        worker.hold((permit, sockets, Counted(self.vitals.clone())));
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
            let (contract, programs) = (
                worker.launch_spec.resolved.digest().clone(),
                worker.launch_spec.installation.digests(),
            );
            vitals.proof = Some(Proof {
                contract,
                programs,
                version,
                reported_model: model,
                enforced,
                effort_seen,
            });
        });
        session
    }

    fn park(&self, id: Identity, mut worker: Worker, spare: Option<String>) {
        let (context, agent, vitals) = (self.context.clone(), self.agent, self.vitals.clone());
        let (recall, closing, sessions) =
            (CancellationToken::new(), self.closing.clone(), worker.sessions.clone());
        let recalled = recall.clone();
        let task = self.tracker.spawn(async move {
            let why = tokio::select! {
                biased;
                () = closing.cancelled() => return None,
                () = context.permits.claimed() => "an idle worker gave way to another agent's".into(),
                error = worker.idle() => {
                    let why = format!("an idle worker ended: {}", error.message);
                    if error.kind == ErrorKind::Refused {
                        vitals.send_modify(|vitals| vitals.drift = Some(error));
                    }
                    why
                }
                () = recalled.cancelled() => return Some(worker),
                () = sleep(context.limits().time(Limit::Idle)) => "an idle worker went to sleep".into(),
            };
            worker.stop().await;
            context.log(agent, why);
            None
        });
        self.idle().parked.push(Parked { id, sessions, spare, recall, task });
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}
