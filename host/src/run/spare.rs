//! The spare: a home, a place of work, a worker and a proven session, made ahead for the next new
//! conversation. It has never seen a message.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::destination::Destination;
use super::factory::{ReadyWorker, WorkerFactory};
use super::folders;
use super::idle::Parked;
use super::permits::{KeptFor, WorkerPermit};
use super::setup;
use super::unused::{self, UnusedCheckout};
use crate::model::Seconds;
use crate::model::catalog::limits::Limit;
use crate::store::now;
use crate::task::{blocking, lock};

/// The time between two checks of whether a spare is stale.
const STALE_CHECK: Duration = Duration::from_secs(30);
/// The time after a spare has failed in which no other is made.
const AFTER_FAILURE: Duration = Duration::from_secs(60);

/// The time in which a spare is not replaced by one for another workspace.
const FAIR_WAIT: Seconds = 60;

/// Keeps one spare for a run, while its agent is awake.
pub(super) struct Spares {
    maker: Arc<SpareMaker>,
    /// It may be still in the making. The destination says in which workspace.
    current: Mutex<Option<(Destination, Parked<Spare>)>>,
}

/// A worker for a new conversation, with the id that its folder has.
pub(super) struct Spare {
    pub(super) destination: Destination,
    pub(super) ready: ReadyWorker,
}

/// Keeps the agent awake until it is dropped, and for `idle` afterwards.
pub(super) struct Awake(watch::Sender<usize>);

/// The run has no spare, and the host has as many workers as it may.
pub(super) struct NoRoom;

struct SpareMaker {
    factory: Arc<WorkerFactory>,
    /// Counts the [`Awake`]s.
    awake: watch::Sender<usize>,
    failed: Mutex<Option<Instant>>,
}

/// What a spare's task begins with.
enum Beginning {
    Ready(Box<ReadyWorker>),
    Unmade(WorkerPermit),
}

impl Spares {
    pub(super) fn new(factory: Arc<WorkerFactory>) -> Self {
        let maker = SpareMaker { factory, awake: Default::default(), failed: Mutex::default() };
        Self { maker: Arc::new(maker), current: Mutex::default() }
    }

    pub(super) fn stay_awake(&self) -> Awake {
        self.maker.awake.send_modify(|count| *count += 1);
        Awake(self.maker.awake.clone())
    }

    /// Keeps a worker that has just been made as the spare.
    pub(super) fn adopt(&self, Spare { destination, ready }: Spare) {
        let mut current = self.current();
        if !self.maker.factory.is_retired() {
            *current = Some(self.spawn(destination, Beginning::Ready(Box::new(ready))));
        }
    }

    /// Begins to make a spare in the workspace of `like`, unless there is one. One of another
    /// workspace is replaced only for a new conversation, and once it has waited a while.
    /// One from before a change of the workspace is replaced at once. A retired run makes none.
    pub(super) fn replenish(&self, like: &Destination) -> Result<(), NoRoom> {
        let context = &self.maker.factory.context;
        let mut current = self.current();
        let has_failed = lock(&self.maker.failed).is_some_and(|at| at.elapsed() < AFTER_FAILURE);
        let stays = |(it, _): &(Destination, _)| {
            let is_of_another = it.conversation.workspace != like.conversation.workspace;
            let may_wait = !like.is_new || now() < it.conversation.began + FAIR_WAIT;
            it.has_workspace_of(like) || (is_of_another && may_wait)
        };
        if has_failed || self.maker.factory.is_retired() || current.as_ref().is_some_and(stays) {
            return Ok(());
        }
        let Some(permit) = context.permits.take_unwanted(&context.catalog) else {
            return current.as_ref().map(drop).ok_or(NoRoom);
        };
        *current = Some(self.spawn(like.clone().with_new_id(), Beginning::Unmade(permit)));
        Ok(())
    }

    /// The spare, if it suits `wanted`. One that is in the making is waited for.
    pub(super) async fn take(&self, wanted: &Destination) -> Option<Spare> {
        let (_, parked) = self.current().take_if(|(it, _)| it.has_workspace_of(wanted))?;
        let spare = parked.recall().await?;
        let (context, workspace) = (&self.maker.factory.context, &wanted.run.workspace.name);
        if spare.ready.worker.has_other_ports().await
            || (spare.ready.warning.is_some() && !setup::has_failed(context, workspace).await)
            || self.maker.is_stale(&spare.destination, Instructions::of(&spare.ready)).await
        {
            if let Some(unused) =
                UnusedCheckout::of(&self.maker.factory, &spare.destination, &spare.ready)
            {
                unused.keep();
            }
            self.maker.factory.log("the spare was stale");
            return None;
        }
        Some(spare)
    }

    pub(super) fn clear(&self) {
        *self.current() = None;
    }

    fn spawn(
        &self,
        destination: Destination,
        beginning: Beginning,
    ) -> (Destination, Parked<Spare>) {
        let (maker, like) = (self.maker.clone(), destination.clone());
        let parked = Parked::spawn(&self.maker.factory, |recalled| async move {
            let permits = &maker.factory.context.permits;
            let gives_way = recalled.run_until_cancelled(permits.claimed(KeptFor::NewConversation));
            let mut unused = None;
            let why = tokio::select! {
                biased;
                Some(()) = gives_way => "gave way to a turn".into(),
                kept = maker.keep(destination, beginning, &recalled, &mut unused) => match kept {
                    Ok(spare) => return Some(spare),
                    Err(why) => why,
                },
                () = maker.asleep() => "went to sleep".into(),
            };
            if let Some(unused) = unused {
                unused.keep();
            }
            maker.factory.log(format!("the spare {why}"));
            None
        });
        (like, parked)
    }

    fn current(&self) -> MutexGuard<'_, Option<(Destination, Parked<Spare>)>> {
        let mut current = lock(&self.current);
        current.take_if(|(_, parked)| parked.has_ended());
        current
    }
}

impl SpareMaker {
    /// Makes the spare, and again whenever it is stale, until it is recalled. The error says what
    /// became of it. While it is ready, `unused` has what can be kept of it without its worker.
    async fn keep(
        &self,
        mut destination: Destination,
        mut beginning: Beginning,
        recalled: &CancellationToken,
        unused: &mut Option<UnusedCheckout>,
    ) -> Result<Spare, String> {
        let factory = &self.factory;
        let context = &factory.context;
        loop {
            let mut ready = match beginning {
                Beginning::Ready(ready) => *ready,
                Beginning::Unmade(permit) => {
                    let made = async {
                        let prepared = unused::claim(factory, &mut destination).await?;
                        factory.make(&destination, None, permit, prepared).await
                    };
                    made.await.map_err(|error| {
                        *lock(&self.failed) = Some(Instant::now());
                        format!("could not be made: {}", factory.note_failure(error))
                    })?
                }
            };
            *unused = UnusedCheckout::of(factory, &destination, &ready);
            if !recalled.is_cancelled() {
                setup::prepare_next(context, &destination);
            }
            factory.log("a spare is ready");
            let given = Instructions::of(&ready);
            let turns_stale = async {
                loop {
                    sleep(STALE_CHECK).await;
                    factory.refresh_mirror(&destination).await;
                    if self.is_stale(&destination, given.clone()).await {
                        return;
                    }
                }
            };
            let is_recalled = tokio::select! {
                biased;
                error = ready.worker.idle() => {
                    *unused = None;
                    return Err(format!("ended: {}", factory.note_failure(error)));
                }
                () = recalled.cancelled() => true,
                () = turns_stale => false,
            };
            if is_recalled {
                return Ok(Spare { destination, ready });
            }
            drop(ready);
            if let Some(unused) = unused.take() {
                unused.keep();
            }
            // The worker's permit is free once its processes are gone.
            drop(context.access.locks(destination.conversation.id).worker().await);
            let permit = context.permits.take_unwanted(&context.catalog);
            beginning = Beginning::Unmade(permit.ok_or("was stale, and gave way to a turn")?);
            destination = destination.with_new_id();
            factory.log("the spare was stale");
        }
    }

    /// Whether one that is made now would begin from another commit, or other instructions.
    async fn is_stale(&self, destination: &Destination, given: Instructions) -> bool {
        let context = &self.factory.context;
        let place = context.layout.place(&destination.conversation);
        let is_stale = match destination.source {
            Some(_) => context.checkouts.at(&place).is_stale().await,
            None => blocking("reading instructions", move || given.differs_from(&place)).await,
        };
        is_stale.unwrap_or(true)
    }

    /// Resolves when the agent has had nothing to do for `idle`.
    async fn asleep(&self) {
        let mut awake = self.awake.subscribe();
        loop {
            let _ = awake.wait_for(|count| *count == 0).await;
            let idle = self.factory.context.limits().time(Limit::Idle);
            if timeout(idle, awake.changed()).await.is_err() {
                return;
            }
        }
    }
}

/// The workspace's instructions, as a worker was given them.
#[derive(Clone)]
struct Instructions {
    names: Vec<String>,
    texts: Vec<(String, String)>,
}

impl Instructions {
    fn of(ready: &ReadyWorker) -> Self {
        let spec = &ready.worker.launch_spec;
        let names = spec.resolved.harness.instruction_files.clone();
        Self { names, texts: spec.launch.instructions.clone() }
    }

    fn differs_from(&self, place: &Path) -> crate::model::Result<bool> {
        Ok(folders::instructions(place, &self.names)? != self.texts)
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
