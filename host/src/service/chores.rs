//! What a service does unasked: it follows the catalog and the relay, prunes, keeps
//! conversations within their limits, watches for trouble, serves metrics, and feeds systemd's watchdog.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

use super::alerts::watch_for_trouble;
use super::metrics_server::MetricsServer;
use crate::control::Control;
use crate::model::{Context, Result, Seconds};
use crate::relay::{self, Link, LinkState};
use crate::run::{HostContext, keep_conversations, keep_prepared};
use crate::store::{Durability, files, now};
use crate::task::{TaskGroup, blocking};

/// How often the catalog's revision is read, and the watchdog fed.
const UPKEEP: Duration = Duration::from_millis(500);
/// How often records are pruned, by the wall clock: unlike a timer, it goes on while a laptop sleeps.
const PRUNING: Seconds = 3600;
/// The bytes at which the service's own log starts again.
const LOG_LIMIT: u64 = 8 << 20;

/// The running chores, and what they have learnt.
#[derive(Clone, Default)]
pub(super) struct Chores {
    pub tasks: TaskGroup,
    pub relay_name: watch::Sender<Option<String>>,
    pub metrics: MetricsServer,
}

pub(super) fn start(control: &Arc<Control>) -> Chores {
    let chores = Chores::default();
    let Chores { tasks, relay_name, metrics } = &chores;
    tasks.supervise("the service's upkeep", control.context.clone(), upkeep);
    tasks.supervise("the loading of contracts", control.context.clone(), load_contracts);
    tasks.supervise("the watch on the network's settings", control.context.clone(), follow_network);
    tasks.supervise("the upkeep of conversations", control.context.clone(), keep_conversations);
    tasks.supervise("the preparing of checkouts", control.context.clone(), keep_prepared);
    tasks.supervise("the watch for trouble", control.clone(), watch_for_trouble);
    let metrics = metrics.clone();
    tasks.supervise("the upkeep of the metrics' server", control.clone(), move |control| {
        metrics.clone().follow_setting(control)
    });
    let relay_name = relay_name.clone();
    tasks.supervise("the watch on the relay", control.link.clone(), move |link| {
        watch_relay(link, relay_name.clone())
    });
    chores
}

async fn upkeep(context: Arc<HostContext>) {
    let mut ticks = interval(UPKEEP);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut pruned = 0;
    let mut reported = None;
    loop {
        ticks.tick().await;
        let refreshed = context.catalog.refresh().await;
        let mut failure = refreshed.err().map(|error| error.within("the last good catalog stays"));
        if now().abs_diff(pruned) >= PRUNING {
            pruned = now();
            reserve_journals(&context).await;
            failure = prune(&context).await.err().or(failure);
        }
        if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
            tracing::error!("{error}");
        }
        reported = failure;
        let _ = sd_notify::notify(&[NotifyState::Watchdog]);
    }
}

async fn prune(context: &HostContext) -> Result<()> {
    let log = context.layout.service_log();
    let trimmed = blocking("trimming the log", move || trim(&log)).await;
    context.db.write(Durability::Lazy, |store| store.prune(now())).await.and(trimmed)
}

/// Lets the service record a Stop, and the relay an answer, on a disk that something has filled.
pub(super) async fn reserve_journals(context: &HostContext) {
    let databases = [context.layout.database(), context.layout.relay_database()];
    let reserve = move || databases.iter().try_for_each(|path| files::reserve_journal(path));
    if let Err(error) = blocking("reserving disk space", reserve).await {
        tracing::warn!("{error}");
    }
}

fn trim(log: &Path) -> Result<()> {
    if log.metadata().is_ok_and(|found| found.len() > LOG_LIMIT) {
        // The service has the file open for appending, so it goes on at the new end.
        std::fs::copy(log, log.with_extension("log.1"))
            .and_then(|_| std::fs::write(log, ""))
            .context("cannot trim the log")?;
    }
    Ok(())
}

/// Logs each change of the connection, and asks for the relay's name.
async fn watch_relay(link: Link, relay_name: watch::Sender<Option<String>>) {
    let mut states = link.state();
    let mut reported = LinkState::Connecting;
    loop {
        let state = states.borrow_and_update().clone();
        match &state {
            _ if state == reported => {}
            LinkState::Down(error) => tracing::warn!("{error}"),
            _ => {
                tracing::info!("connected to {}", link.url());
                let description = relay::describe(link.url()).await;
                relay_name.send_replace(description.ok().map(|relay| relay.name));
            }
        }
        reported = state;
        if states.changed().await.is_err() {
            return;
        }
    }
}

/// Ends the open connections that a change of the settings no longer allows.
async fn follow_network(context: Arc<HostContext>) {
    let mut catalogs = context.catalog.changes();
    while catalogs.changed().await.is_ok() {
        if let Err(error) = context.egress.refresh().await {
            tracing::error!("cannot read the network's settings: {error}");
        }
    }
}

/// Loads the runtimes' contracts ahead of need, and reports those that cannot be used.
async fn load_contracts(context: Arc<HostContext>) {
    let mut catalogs = context.catalog.changes();
    let mut reported = Vec::new();
    loop {
        let catalog = catalogs.borrow_and_update().clone();
        let runtimes = catalog.runtimes.iter().filter(|runtime| !runtime.retired);
        let harnesses: std::collections::BTreeSet<_> =
            runtimes.map(|runtime| runtime.harness.clone()).collect();
        let loads: Vec<_> = harnesses.iter().map(|id| catalog.registry.prepare(id)).collect();
        let loaded = futures_util::future::join_all(loads).await;
        let skipped: Vec<_> = loaded.into_iter().filter_map(|loaded| loaded.err()).collect();
        skipped
            .iter()
            .filter(|error| !reported.contains(*error))
            .for_each(|error| tracing::warn!("skipped: {error}"));
        reported = skipped;
        tracing::info!("the contracts are loaded");
        if catalogs.changed().await.is_err() {
            return;
        }
    }
}
