//! The host process: wiring, upkeep and teardown.

mod endpoint;
mod socket;

use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub use self::endpoint::Endpoint;
use self::endpoint::ServiceLock;
pub use self::socket::ServiceRequest;
use crate::control::Control;
use crate::keeper::{self, Launcher, Mark};
use crate::model::{Context, Error, HostIdentity, Key, Name, RelayUrl, Result, Seconds, Settings};
use crate::relay::{self, LinkState, embedded};
use crate::run::HostContext;
use crate::store::{Layout, Store, files, now};

/// How often the catalog's revision is read, and the watchdog fed.
const PULSE: Duration = Duration::from_millis(500);
/// By the wall clock, which unlike a timer goes on while a laptop sleeps.
const PRUNING: Seconds = 3600;
/// Bytes at which the service's own log starts again.
const LOG_LIMIT: u64 = 8 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// To look at, never to signal.
    pub pid: u32,
    pub version: String,
    pub started: Seconds,
    pub name: Name,
    pub key: Key,
    pub relay: RelayUrl,
    pub relay_name: Option<String>,
    pub connection: LinkState,
    pub saved_revision: u64,
    pub loaded_revision: u64,
    /// Why the saved catalog is not the loaded one.
    pub catalog_error: Option<Error>,
    pub agents: usize,
}

pub struct Service {
    shared: Arc<Shared>,
    lock: ServiceLock,
    relay: Option<embedded::Server>,
}

struct Shared {
    control: Arc<Control>,
    started: Seconds,
    relay_name: watch::Sender<Option<String>>,
    stop: CancellationToken,
    torn_down: CancellationToken,
}

impl Service {
    /// Needs no repair of what an earlier service left, however that one ended.
    pub async fn start(layout: Layout, store: Store, launcher: Launcher) -> Result<Self> {
        let settings = store.settings()?;
        let host = host_of(&settings)?;
        let lock = Endpoint::of(&layout).occupy().await?;
        store.check()?;
        if let Some(mark) = store.fact("mark")? {
            keeper::sweep(mark).await?;
        }
        let mark = Mark::random();
        store.set_fact("mark", &mark)?;
        files::remove_tree(&layout.worker_folders())
            .unwrap_or_else(|error| tracing::warn!("{error}"));
        raise_file_limit();
        let relay = match settings
            .relay
            .url()
            .socket_addrs(|| None)
            .context("cannot read the relay's address")
        {
            _ if !settings.embedded => None,
            addresses => {
                Some(embedded::Server::start(addresses?[0], &layout.relay_database()).await?)
            }
        };
        let control =
            Control::start(HostContext::new(layout, store, launcher, mark).await?, host).await?;
        let (relay_name, stop, torn_down) = Default::default();
        Ok(Self {
            shared: Arc::new(Shared { control, started: now(), relay_name, stop, torn_down }),
            lock,
            relay,
        })
    }

    /// Serves until `until` or a stop request, and returns when no process is left.
    pub async fn run(self, until: impl Future<Output = ()>) {
        let Self { shared, lock, relay } = self;
        let chores = [
            tokio::spawn(shared.clone().pulse()),
            tokio::spawn(shared.clone().watch_relay()),
            tokio::spawn(shared.clone().watch_plugins()),
        ];
        let _chores = chores.map(AbortOnDropHandle::new);
        let clients = TaskTracker::new();
        let own = shared.clone();
        let listening = lock.serve(&clients, move |request| own.clone().handle(request));
        let living = async {
            let _ = sd_notify::notify(&[NotifyState::Ready]);
            shared.stop.run_until_cancelled(until).await;
            let _ = sd_notify::notify(&[NotifyState::Stopping]);
            shared.control.close().await;
            shared.control.context.logs.flush().await;
            if let Some(relay) = relay {
                relay.stop().await;
            }
            shared.torn_down.cancel();
        };
        tokio::select! {
            () = listening => {}
            () = living => {}
        }
        clients.close();
        let _ = tokio::time::timeout(Duration::from_secs(1), clients.wait()).await;
    }
}

impl Shared {
    async fn handle(self: Arc<Self>, request: ServiceRequest) -> Result<Value> {
        let encode = |answer: serde_json::Result<Value>| answer.context("cannot encode the answer");
        match request {
            ServiceRequest::Status => encode(serde_json::to_value(self.status().await?)),
            ServiceRequest::Command(command) => {
                encode(serde_json::to_value(self.control.submit(command).await?))
            }
            ServiceRequest::Query(query) => {
                let stopped =
                    || Error::unavailable("the service has stopped", "run `beehive service start`");
                self.torn_down
                    .run_until_cancelled(self.control.answer(query))
                    .await
                    .ok_or_else(stopped)?
            }
            ServiceRequest::Stop => {
                self.stop.cancel();
                self.torn_down.cancelled().await;
                Ok(Value::Null)
            }
        }
    }

    async fn status(&self) -> Result<Status> {
        let Control { context, host, link, .. } = &*self.control;
        let catalog_error = context.catalog.refresh().await.err();
        // Just after the start, the first attempt and the relay's name are worth a moment.
        let mut name = self.relay_name.subscribe();
        let settled =
            async { link.ready().await.is_ok() && name.wait_for(Option::is_some).await.is_ok() };
        let _ = tokio::time::timeout(
            Duration::from_secs((self.started + 3).saturating_sub(now())),
            settled,
        )
        .await;
        let agents = self.control.inventory().await.agents;
        Ok(Status {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            started: self.started,
            name: host.name.clone(),
            key: host.key,
            relay: link.url().clone(),
            relay_name: self.relay_name.borrow().clone(),
            connection: link.state().borrow().clone(),
            saved_revision: context.store.catalog_revision()?,
            loaded_revision: context.catalog.current().revision,
            catalog_error,
            agents,
        })
    }

    async fn pulse(self: Arc<Self>) {
        let context = &self.control.context;
        let (mut pulse, mut pruned, mut reported) = (interval(PULSE), 0, None);
        pulse.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            pulse.tick().await;
            let mut failure = context
                .catalog
                .refresh()
                .await
                .err()
                .map(|error| error.within("the last good catalog stays"));
            if now().abs_diff(pruned) >= PRUNING {
                pruned = now();
                failure = prune(context).err().or(failure);
            }
            if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
                tracing::error!("{error}");
            }
            reported = failure;
            let _ = sd_notify::notify(&[NotifyState::Watchdog]);
        }
    }

    async fn watch_relay(self: Arc<Self>) {
        let (link, mut reported) = (&self.control.link, LinkState::Connecting);
        let mut states = link.state();
        loop {
            let state = states.borrow_and_update().clone();
            match &state {
                _ if state == reported => {}
                LinkState::Down(error) => tracing::warn!("{error}"),
                _ => {
                    tracing::info!("connected to {}", link.url());
                    self.relay_name.send_replace(
                        relay::describe(link.url()).await.ok().map(|relay| relay.name),
                    );
                }
            }
            reported = state;
            if states.changed().await.is_err() {
                return;
            }
        }
    }

    /// Loads every contract ahead of need, and reports those that cannot be used.
    async fn watch_plugins(self: Arc<Self>) {
        let (mut catalogs, mut reported) = (self.control.context.catalog.changes(), Vec::new());
        loop {
            let registry = catalogs.borrow_and_update().registry.clone();
            let skipped: Vec<_> =
                registry.skipped().await.into_iter().map(|skipped| skipped.error).collect();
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
}

pub fn host_of(settings: &Settings) -> Result<HostIdentity> {
    settings.host.clone().ok_or_else(|| {
        Error::not_found(
            "this computer is not a host",
            "run `beehive init`, or name a host with `--host`",
        )
    })
}

fn prune(context: &HostContext) -> Result<()> {
    let log = context.layout.service_log();
    if log.metadata().is_ok_and(|found| found.len() > LOG_LIMIT) {
        // The service appends, so its open file follows.
        std::fs::copy(&log, log.with_extension("log.1"))
            .and_then(|_| std::fs::write(&log, ""))
            .context("cannot trim the log")?;
    }
    context.store.prune(now())
}

/// Each agent has a socket, and the usual soft limit is 1,024.
pub fn raise_file_limit() {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(65_536).max(soft), hard);
    }
}
