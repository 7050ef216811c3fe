//! The host process: wiring and teardown.

mod alerts;
mod chores;
mod ending;
mod endpoint;
mod handler;
mod metrics;
mod metrics_server;
mod socket;

use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio_util::task::TaskTracker;

pub use self::ending::{DrainRequest, Drained, Process, Successor};
pub use self::endpoint::Endpoint;
use self::endpoint::ServiceLock;
use self::handler::RequestHandler;
pub use self::handler::Status;
pub use self::metrics_server::listen_for_metrics;
pub use self::socket::ServiceRequest;
use crate::control::Control;
use crate::keeper::{self, Launcher, Mark};
use crate::model::{Context, Error, HostIdentity, Result, Settings};
use crate::relay::embedded;
use crate::run::HostContext;
use crate::store::{Layout, Store, files};
use crate::task::blocking;

/// How long a stopping service gives its last answers to reach their clients.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

/// A state folder's one service, which has started and is yet to [`run`](Self::run).
pub struct Service {
    control: Arc<Control>,
    lock: ServiceLock,
    relay: Option<embedded::Server>,
}

impl Service {
    /// Needs no repair of what an earlier service left, however that one ended.
    pub async fn start(layout: Layout, store: Store, launcher: Launcher) -> Result<Self> {
        let host = host_of(&starting(&store, Store::settings).await?)?;
        let lock = Endpoint::of(&layout).occupy().await?;
        if let Some(mark) = starting(&store, |store| store.check().and(store.fact("mark"))).await? {
            keeper::sweep(mark).await?;
        }
        let settings = starting(&store, Store::switch_relay_if_due).await?;
        let mark = Mark::random();
        let worker_folders = layout.worker_folders();
        starting(&store, move |store| {
            files::remove_tree(&worker_folders).unwrap_or_else(|error| tracing::warn!("{error}"));
            store.set_fact("mark", &mark)
        })
        .await?;
        raise_file_limit();
        let mut relay = None;
        if settings.embedded {
            let addresses = settings.relay.url().socket_addrs(|| None);
            let address = addresses.context("cannot read the relay's address")?[0];
            relay = Some(embedded::Server::start(address, &layout.relay_database()).await?);
        }
        let context = HostContext::new(layout, store, launcher, mark).await?;
        chores::reserve_journals(&context).await;
        Ok(Self { control: Control::start(context, host).await?, lock, relay })
    }

    /// Serves until the process or a request asks it to stop, and returns when no process is left.
    /// If the embedded relay dies, the service stops too, and that is the error.
    pub async fn run(self, process: Process) -> Result<Option<Successor>> {
        let Self { control, lock, relay } = self;
        let chores = chores::start(&control);
        let _ends_chores = chores.tasks.closing().clone().drop_guard();
        let handler =
            Arc::new(RequestHandler::new(control.clone(), chores.clone(), process.program.clone()));
        let clients = TaskTracker::new();
        let listening = lock.serve(&clients, {
            let handler = handler.clone();
            move |request| handler.clone().handle(request)
        });
        let serving = async {
            let _ = sd_notify::notify(&[NotifyState::Ready]);
            let mut _last_drain = None;
            let drained = async {
                process.drain.cancelled().await;
                _last_drain = Some(ending::drain(&control, None).await);
            };
            let outcome = tokio::select! {
                () = handler.stop.cancelled() => Ok(()),
                () = process.stop.cancelled() => Ok(()),
                () = drained => Ok(()),
                Some(error) = async { Some(relay.as_ref()?.failure().await) } => Err(error),
            };
            handler.stop.cancel();
            // systemd would kill a service that had said this, and then went on.
            if handler.successor().is_none() {
                let _ = sd_notify::notify(&[NotifyState::Stopping]);
            }
            control.close().await;
            chores.tasks.close().await;
            control.context.preparations.close().await;
            control.context.logs.flush().await;
            control.context.db.flush().await;
            if let Some(relay) = relay {
                relay.stop().await;
            }
            handler.stopped.cancel();
            outcome
        };
        let outcome = tokio::select! {
            never = listening => match never {},
            outcome = serving => outcome,
        };
        clients.close();
        let _ = tokio::time::timeout(LAST_ANSWERS, clients.wait()).await;
        let is_to_end = process.stop.is_cancelled() || process.drain.is_cancelled();
        let program = handler.successor().filter(|_| !is_to_end);
        outcome.map(|()| program.map(|program| Successor { program, lock: lock.file }))
    }
}

/// Makes a call of the service's start, before it has an `AsyncStore`.
async fn starting<T: Send + 'static>(
    store: &Store,
    call: impl FnOnce(&Store) -> Result<T> + Send + 'static,
) -> Result<T> {
    let store = store.clone();
    blocking("the service's start", move || call(&store)).await
}

pub fn host_of(settings: &Settings) -> Result<HostIdentity> {
    settings.host.clone().ok_or_else(|| {
        Error::not_found(
            "this computer is not a host",
            "run `beehive init`, or name a host with `--host`",
        )
    })
}

/// Each agent has a socket, and the usual soft limit is 1,024.
pub fn raise_file_limit() {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(65_536).max(soft), hard);
    }
}
