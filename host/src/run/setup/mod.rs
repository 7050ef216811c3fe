//! Prepared checkouts. A workspace's set-up runs ahead of any mention, in the folder of a
//! conversation that is yet to begin, since what it makes holds absolute paths.

mod attempt;
mod caches;
mod record;
mod shelf;
mod trial;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Mutex as AsyncMutex, Notify, OwnedMutexGuard, RwLock};
use tokio::time::{Instant, sleep};

pub use self::record::{GoodSetup, SetupFailure, SetupRecord};
pub(super) use self::shelf::Prepared;
use self::shelf::{Shelf, on_record, read_record};
pub use self::trial::{Trial, TrialStep, try_workspace};
use super::HostContext;
use super::destination::Destination;
use super::launch_spec::WorkerFolders;
use super::network::NetworkScope;
use super::shell::ConversationShell;
use super::tooling::Tooling;
use crate::checkout::Source;
use crate::model::agent::conversation::ConversationId;
use crate::model::catalog::limits::Limit;
use crate::model::text::line;
use crate::model::{Context, Name, Result};
use crate::task::{self, TaskGroup};

/// The time between two looks at whether a lockfile has changed.
const PAUSE: Duration = Duration::from_secs(60);
/// The time between two questions to a repository's server, while no agent has it asked.
const SERVER_PAUSE: Duration = Duration::from_secs(600);

/// The prepared folders of one host: at most one for each workspace.
#[derive(Default)]
pub struct Preparations {
    shelves: Mutex<BTreeMap<Name, Arc<AsyncMutex<Shelf>>>>,
    taken: Notify,
    /// Written while a workspace's saved downloads are replaced.
    caches: RwLock<()>,
    tasks: TaskGroup,
}

impl Preparations {
    /// Returns when no set-up has a process left. The next start deletes the prepared folders.
    pub async fn close(&self) {
        self.tasks.close().await;
    }
}

/// Keeps a folder prepared for each workspace that has a set-up. Runs for ever.
pub async fn keep_prepared(context: Arc<HostContext>) {
    let mut changes = context.catalog.changes();
    let mut asked = Instant::now();
    loop {
        let catalog = changes.borrow_and_update().clone();
        let wanted = catalog.workspaces.iter().filter(|it| it.project.setup.is_some());
        if asked.elapsed() >= SERVER_PAUSE {
            asked = Instant::now();
            for url in wanted.clone().filter_map(|workspace| workspace.url.clone()) {
                context.checkouts.refresh_briefly(&Source::Url(url)).await;
            }
        }
        let wanted: Vec<_> = wanted.map(|workspace| &workspace.name).collect();
        task::lock(&context.preparations.shelves).retain(|name, _| wanted.contains(&name));
        for name in &wanted {
            if let Err(error) = filled(&context, name).await {
                tracing::warn!("the workspace {name} is not prepared: {error}");
            }
        }
        tokio::select! {
            () = sleep(PAUSE), if !wanted.is_empty() => {}
            () = context.preparations.taken.notified() => {}
            Ok(()) = changes.changed() => {}
        }
    }
}

/// The workspace's prepared folder, for a new conversation, which takes the folder's id. If there
/// is none for the lockfiles of now, it waits for the set-up. [`prepare_next`] should follow.
pub(super) async fn claim(
    context: &Arc<HostContext>,
    destination: &mut Destination,
) -> Result<Prepared> {
    let workspace = &destination.run.workspace;
    let (Some(source), Some(_)) = (&destination.source, &workspace.project.setup) else {
        return Ok(Prepared::default());
    };
    context.checkouts.refresh_briefly(source).await;
    let prepared = filled(context, &workspace.name).await?.take(source);
    if let Some(folder) = &prepared.folder {
        *destination = destination.clone().with_id(folder.id());
    }
    Ok(prepared)
}

/// Has a folder prepared in place of the one that `destination` took. That keeps the processor busy,
/// so call it once nobody waits for a harness to start. Without a call it happens within a minute.
pub(super) fn prepare_next(context: &HostContext, destination: &Destination) {
    if destination.is_new && destination.run.workspace.project.setup.is_some() {
        context.preparations.taken.notify_one();
    }
}

/// Whether the workspace's latest set-up failed.
pub(super) async fn has_failed(context: &HostContext, workspace: &Name) -> bool {
    read_record(context, workspace).await.is_ok_and(|record| record.failure.is_some())
}

/// True once for each failure, so that the owner is tagged in one thread and not in all.
pub(super) async fn tells_owner(context: &HostContext, workspace: &Name) -> Result<bool> {
    on_record(context, workspace, |layout, name| {
        let untold = SetupRecord::read(layout, name).failure.filter(|it| !it.is_owner_told);
        let told = untold.map(|it| SetupFailure { is_owner_told: true, ..it }.write(layout, name));
        Ok(told.transpose()?.is_some())
    })
    .await
}

/// Those who ask are served in order. A set-up goes on when whoever waits for it gives up.
async fn filled(context: &Arc<HostContext>, name: &Name) -> Result<OwnedMutexGuard<Shelf>> {
    let Preparations { shelves, tasks, .. } = &context.preparations;
    let shelf = task::lock(shelves).entry(name.clone()).or_default().clone();
    let mut shelf = shelf.lock_owned().await;
    let (done, outcome) = tokio::sync::oneshot::channel();
    let (context, name) = (context.clone(), name.clone());
    tasks.spawn_to_end("a workspace's set-up", async move {
        let filled = shelf.fill(&context, &name).await;
        drop(done.send(filled.map(|()| shelf)));
    });
    outcome.await.context("the set-up was cut short")?
}

/// Runs the set-up again in a conversation that has lost some of its result: in a pack, or with
/// its home, or by a Move. Its agent has had the checkout, so the set-up gets only the agent's own
/// network. If it fails, the result is what the thread is to know.
pub(super) async fn restore(
    context: &Arc<HostContext>,
    destination: &Destination,
    folders: &WorkerFolders,
    was_carried: bool,
) -> Result<Option<String>> {
    let Destination { conversation, run, source, .. } = destination;
    let (Some(_), Some(command)) = (source, &run.workspace.project.setup) else { return Ok(None) };
    let home = context.layout.conversation_home(conversation.id);
    let checkout = context.checkouts.at(&folders.place);
    if caches::is_marked(&home).await {
        return Ok(None);
    }
    let Some(missing) = checkout.missing_prepared().await?.or(was_carried.then(Vec::new)) else {
        return Ok(None);
    };
    let command = read_record(context, &run.workspace.name)
        .await?
        .good
        .map_or(command.clone(), |good| good.command);
    caches::seed(context, &run.workspace.name, &home).await?;
    let shell = ConversationShell {
        context: context.clone(),
        folders: WorkerFolders { home: home.clone(), ..folders.clone() },
        tooling: Tooling::of(context, &run.workspace).await?,
        network: Some(NetworkScope::of_agent(conversation.agent, conversation.workspace.clone())),
        check: None,
    };
    let deadline = context.limits().time(Limit::Setup);
    let outcome = shell.run_until(&command, deadline, std::future::pending()).await?;
    let mut text = format!(
        "the set-up ran again in the conversation {}, and {}",
        conversation.id, outcome.ending
    );
    if !outcome.passed {
        text += &format!(": {}", line(outcome.output.lines().last().unwrap_or_default(), 300));
    }
    context.log(conversation.agent, text);
    checkout.note_prepared(missing).await?;
    caches::mark(&home).await?;
    Ok((!outcome.passed).then(|| {
        format!(
            "Warning: the set-up had to run again here, and {}. Dependencies may be missing.",
            outcome.ending
        )
    }))
}

/// Call this before a conversation is packed. It deletes the downloads that its set-up put in its home.
pub(super) async fn release(context: &HostContext, id: ConversationId) -> Result<()> {
    let home = context.layout.conversation_home(id);
    match caches::is_marked(&home).await {
        true => caches::remove(context, &home).await,
        false => Ok(()),
    }
}
