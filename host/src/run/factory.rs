//! Makes a run's workers: each with its conversation's home and place of work, and a proven session.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{OnceCell, watch};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::HostContext;
use super::access::WorkerGuard;
use super::destination::Destination;
use super::error::WorkerError;
use super::git::WorkerGit;
use super::guidance::give_guidance;
use super::launch_spec::{LaunchSpec, WorkerFolders};
use super::mcp::open_mcp_servers;
use super::network::NetworkScope;
use super::new_folder::NewFolder;
use super::permits::WorkerPermit;
use super::setup::{self, Prepared};
use super::shell::ConversationShell;
use super::sign_in::SharedSignIn;
use super::work_log::WorkLog;
use super::worker::Worker;
use crate::checkout::Source;
use crate::contract::{Evidence, Opening, ResolvedHarness};
use crate::model::agent::conversation::Place;
use crate::model::agent::selection::{Proof, Run, RunWorkspace};
use crate::model::catalog::limits::Limit;
use crate::model::catalog::model_data::ModelSizes;
use crate::model::{Error, Key, Result};
use crate::store::files::private_folder;
use crate::task::{self, blocking};

/// How a run is doing, for its status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vitals {
    pub workers: usize,
    pub proof: Option<Proof>,
    /// How an idle worker left the selection, which ends the run.
    pub drift: Option<Error>,
    /// It answers only its owner, though its selection names others.
    pub answers_only_owner: bool,
}

/// What all the workers of one run are made with.
pub(super) struct WorkerFactory {
    pub(super) context: Arc<HostContext>,
    pub(super) agent: Key,
    pub(super) vitals: watch::Sender<Vitals>,
    pub(super) tracker: TaskTracker,
    is_retired: AtomicBool,
    /// Fixed at its first use, so that the run keeps its contract.
    resolved: OnceCell<ResolvedHarness>,
    /// What the model's server says of it, which is asked once in a run.
    served_sizes: OnceCell<ModelSizes>,
}

/// A worker with its one session open and proven.
pub(super) struct ReadyWorker {
    pub(super) worker: Worker,
    pub(super) session: String,
    /// Why the session that was wanted could not be resumed.
    pub(super) lost: Option<Error>,
    /// Some, until its conversation has a record.
    pub(super) new_folder: Option<Arc<NewFolder>>,
    /// As it was when the worker was made.
    pub(super) workspace: RunWorkspace,
    pub(super) shell: ConversationShell,
    /// What its thread is to know of a set-up that failed.
    pub(super) warning: Option<String>,
}

/// Counts a worker for as long as it has processes.
struct CountedWorker(watch::Sender<Vitals>);

impl Drop for CountedWorker {
    fn drop(&mut self) {
        self.0.send_modify(|vitals| vitals.workers -= 1);
    }
}

impl WorkerFactory {
    pub(super) fn new(
        context: Arc<HostContext>,
        agent: Key,
        resolved: Option<ResolvedHarness>,
    ) -> Self {
        let resolved = OnceCell::new_with(resolved);
        Self {
            context,
            agent,
            resolved,
            served_sizes: OnceCell::new(),
            vitals: Default::default(),
            tracker: TaskTracker::new(),
            is_retired: AtomicBool::new(false),
        }
    }

    /// From now on nothing of this run is kept for another turn. Call it before emptying a list
    /// of such things, and ask [`Self::is_retired`] under that list's lock before adding to it.
    pub(super) fn retire(&self) {
        self.is_retired.store(true, Ordering::SeqCst);
    }

    pub(super) fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::SeqCst)
    }

    pub(super) fn log(&self, text: impl AsRef<str>) {
        self.context.log(self.agent, text);
    }

    /// Whether all its conversations must have one home. They must if the harness has its own
    /// sign-in and its contract does not say in which files.
    pub(super) async fn has_one_home(&self, run: &Run) -> Result<bool, WorkerError> {
        Ok(run.provider.is_none() && self.resolved(run).await?.harness.sign_in_files.is_empty())
    }

    /// A worker with `session` open, or failing that a new session.
    pub(super) async fn make(
        &self,
        destination: &Destination,
        session: Option<&str>,
        permit: WorkerPermit,
        prepared: Prepared,
    ) -> Result<ReadyWorker, WorkerError> {
        let only_worker = self.context.access.locks(destination.conversation.id).worker().await;
        // Boxed, like Git's part of it. Every caller's frame would hold several copies, and an
        // unoptimised build would overflow its stack.
        Box::pin(self.make_as(only_worker, destination, session, permit, prepared)).await
    }

    /// The same, for a caller who already has the right to be the conversation's worker.
    pub(super) async fn make_as(
        &self,
        only_worker: WorkerGuard,
        destination: &Destination,
        session: Option<&str>,
        permit: WorkerPermit,
        Prepared { folder: mut new_folder, mut warning }: Prepared,
    ) -> Result<ReadyWorker, WorkerError> {
        let id = destination.conversation.id;
        if destination.is_new && new_folder.is_none() {
            new_folder = Some(NewFolder::make(&self.context, id, &self.tracker).await?);
            self.refresh_mirror(destination).await;
        }
        let folders = self.prepare_folders(destination).await?;
        let git =
            Box::pin(WorkerGit::start(&self.context, destination, &folders.place, &self.tracker))
                .await?;
        if !destination.is_new {
            warning =
                setup::restore(&self.context, destination, &folders, git.was_carried()).await?;
        }
        let sign_in = self.share_sign_in(destination).await?;
        self.vitals.send_modify(|vitals| vitals.workers += 1);
        let counted = CountedWorker(self.vitals.clone());
        // They are given up in this order, so the permit is free by the time the next worker may begin.
        let held = (sign_in, new_folder.clone(), counted, permit, only_worker);
        let mut worker = self.launch(destination, folders.clone(), git, held).await?;
        worker.can_push = self.context.upstream(&destination.conversation).is_some();
        match self.open(&mut worker, session).await {
            Ok((evidence, lost)) => {
                if destination.is_new && destination.source.is_some() {
                    let checkout = self.context.checkouts.at(&folders.place);
                    task::spawn("settling a checkout's index", checkout.settle_index());
                }
                let session = self.record(&worker, evidence);
                let workspace = destination.run.workspace.clone();
                let shell = ConversationShell {
                    context: self.context.clone(),
                    folders,
                    tooling: worker.launch_spec.tooling.clone(),
                    network: worker.launch_spec.network.as_ref().map(NetworkScope::for_tools),
                    check: workspace.project.check.clone(),
                };
                Ok(ReadyWorker { worker, session, lost, new_folder, workspace, shell, warning })
            }
            Err(error) => {
                worker.stop().await;
                Err(error)
            }
        }
    }

    /// Asks the server of a new checkout's repository for news. A checkout looks at a folder itself.
    pub(super) async fn refresh_mirror(&self, destination: &Destination) {
        if let Some(source @ Source::Url(_)) = &destination.source {
            self.context.checkouts.refresh_briefly(source).await;
        }
    }

    /// Makes what is missing, and restores a packed checkout.
    async fn prepare_folders(
        &self,
        destination: &Destination,
    ) -> Result<WorkerFolders, WorkerError> {
        let Destination { conversation, run, source, git_folders, .. } = destination;
        let layout = &self.context.layout;
        let home = match self.has_one_home(run).await? {
            true => layout.home(self.agent),
            false => layout.conversation_home(conversation.id),
        };
        let place = layout.place(conversation);
        let mut private = vec![home.clone(), layout.conversation(conversation.id)];
        private.extend((conversation.place == Place::Own).then(|| place.clone()));
        private.extend(run.provider.is_none().then(|| layout.home(self.agent)));
        blocking("making a home", move || private.iter().try_for_each(|it| private_folder(it)))
            .await?;
        let mut readable = vec![];
        if let Some((source, branch)) = source.as_ref().zip(conversation.branch.as_ref()) {
            let checkout = self.context.checkouts.at(&place);
            checkout.create(source, branch, conversation.agent_name.as_str()).await?;
            readable = checkout.readable().await?;
        }
        Ok(WorkerFolders { home, place, readable, writable: git_folders.clone() })
    }

    async fn share_sign_in(
        &self,
        destination: &Destination,
    ) -> Result<Option<SharedSignIn>, WorkerError> {
        let (run, id) = (&destination.run, destination.conversation.id);
        if self.has_one_home(run).await? {
            return Ok(None);
        }
        let files = match run.provider {
            Some(_) => vec![],
            None => self.resolved(run).await?.harness.sign_in_files.clone(),
        };
        let layout = &self.context.layout;
        let (home, note) = (layout.conversation_home(id), layout.sign_in_note(id));
        Ok(SharedSignIn::start(layout.home(self.agent), home, note, files).await?)
    }

    async fn launch(
        &self,
        destination: &Destination,
        folders: WorkerFolders,
        git: WorkerGit,
        held: impl Any + Send + Sync,
    ) -> Result<Worker, WorkerError> {
        let run = &*destination.run;
        let context = &self.context;
        let harness = &run.runtime.harness;
        let resolved = self.resolved(run).await?;
        let told = resolved.clone().with_sizes(self.sizes(run).await);
        let mut launch_spec = LaunchSpec::of(context, self.agent, run, told, folders).await?;
        launch_spec.has_pull_requests = destination.has_pull_requests;
        let record = context.recorder.of(destination.conversation.id);
        launch_spec.network.iter_mut().for_each(|network| network.record = Some(record.clone()));
        let work = WorkLog::new(record, &launch_spec.launch.workspace);
        launch_spec.git = Some(git);
        let (sockets, route) =
            open_mcp_servers(context, self.agent, run, &mut launch_spec, &self.tracker).await?;
        give_guidance(context, self.agent, run, &mut launch_spec).await?;
        let confined =
            if launch_spec.launch.sandboxed { "in the sandbox" } else { "with no sandbox" };
        let plugin = resolved.plugin();
        let digest = resolved.digest().short();
        let agent = self.agent;
        let host = context.clone();
        let log = move |text| host.log(agent, text);
        let mut worker =
            Worker::launch(context, launch_spec, &self.tracker, None, log, (sockets, held)).await?;
        self.log(format!(
            "the contract {plugin} ({digest}) launched {harness} under a keeper, {confined}"
        ));
        worker.tools = route;
        worker.work = work;
        Ok(worker)
    }

    /// A harness on its own sign-in is told none.
    async fn sizes(&self, Run { provider, runtime, .. }: &Run) -> ModelSizes {
        let Some(provider) = provider else { return ModelSizes::default() };
        let sizes = |served| runtime.overrides.sizes(Some(provider), &runtime.model, served);
        let ask = async || {
            let served =
                self.context.gateway.served_sizes(provider, &runtime.model).await.ok_or(())?;
            sizes(served).warning().into_iter().for_each(|warning| self.log(warning));
            Ok::<_, ()>(served)
        };
        sizes(self.served_sizes.get_or_try_init(ask).await.copied().unwrap_or_default())
    }

    /// With the reason, if `wanted` could not be loaded and a new session was opened instead.
    async fn open(
        &self,
        worker: &mut Worker,
        wanted: Option<&str>,
    ) -> Result<(Evidence, Option<Error>), WorkerError> {
        let opening = async {
            let mut lost = None;
            if let Some(session) = wanted {
                match worker.open(&Opening::Load(session.into())).await {
                    Ok(evidence) => return Ok((evidence, None)),
                    Err(gone @ WorkerError::Gone(_)) => return Err(gone),
                    Err(error) => lost = Some(error.into()).filter(|_| worker.may_load()),
                }
            }
            Ok((worker.open(&Opening::New).await?, lost))
        };
        let patience = self.context.limits().time(Limit::Startup);
        timeout(patience, opening).await.unwrap_or_else(|_| {
            let what = format!("opened no session within {} s", patience.as_secs());
            Err(WorkerError::Gone(worker.error_with_stderr(&what)))
        })
    }

    async fn resolved(&self, run: &Run) -> Result<&ResolvedHarness, WorkerError> {
        let catalog = &self.context.catalog;
        let resolve = async || catalog.current().registry.resolve(&run.runtime.harness).await;
        Ok(self.resolved.get_or_try_init(resolve).await?)
    }

    fn record(&self, worker: &Worker, evidence: Evidence) -> String {
        let Evidence { session, model, version, .. } = evidence;
        let reported =
            model.as_ref().map_or("no model, so the gateway alone enforces it".into(), |model| {
                format!("the model {model}")
            });
        self.log(format!("a session is proven: version {version} reports {reported}"));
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

    /// What to log of a worker that failed outside a turn. Drift ends the run.
    pub(super) fn note_failure(&self, error: WorkerError) -> String {
        if let WorkerError::Drifted(drift) = &error {
            self.vitals.send_modify(|vitals| vitals.drift = Some(drift.clone()));
        }
        Error::from(error).message
    }
}
