//! A small relay for one computer. It keeps the rules of Buzz that Beehive
//! relies on, in Buzz's words, so that what passes here passes there.

mod archive;
mod blossom;
mod channels;
mod files;
mod hub;
mod owners;
mod rules;
mod socket;
mod strictness;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::archive::Archive;
use self::hub::{Hub, HubInput};
pub use self::strictness::Strictness;
use crate::model::{Context, Error, Key, RelayUrl, Result};
use crate::task;

/// What logs and errors call it.
const NAME: &str = "the embedded relay";
/// Frames that wait for the hub. Beyond it, sockets are read no further.
const INPUT_QUEUE: usize = 256;
/// Frames that wait for one client. It is dropped when more come.
const OUTPUT_QUEUE: usize = 1000;
/// The stored events that Buzz sends for one filter, whatever it advertises.
const HISTORY_LIMIT: usize = 1000;

/// A running embedded relay. It stops when it is dropped.
pub struct Server {
    address: SocketAddr,
    url: RelayUrl,
    inputs: mpsc::Sender<HubInput>,
    /// New connections are not told that there are no rate limits.
    is_metered: Arc<AtomicBool>,
    stopping: CancellationToken,
    _stop_on_drop: DropGuard,
    task: JoinHandle<()>,
}

/// How an embedded relay is reached, and whom it admits.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What clients call the relay, when a TLS proxy is in front of it.
    pub url: Option<RelayUrl>,
    /// Admits only this key, those that it admits, and the agents that any of them attest.
    pub admin: Option<Key>,
}

impl Server {
    /// A relay that admits every key.
    pub async fn start(address: SocketAddr, database: &Path) -> Result<Self> {
        Self::start_with(address, database, Options::default()).await
    }

    pub async fn start_with(
        address: SocketAddr,
        database: &Path,
        options: Options,
    ) -> Result<Self> {
        if !address.ip().is_loopback() {
            return Err(Error::invalid(
                format!("the embedded relay listens only on loopback, and {address} is not"),
                "run `beehive relay --listen 127.0.0.1:PORT --url wss://HOST` behind a TLS proxy",
            ));
        }
        let listener = TcpListener::bind(address).await.map_err(|cause| {
            let hint =
                "stop the program that has this port, or run `beehive relay --listen` with another";
            Error::unavailable(
                format!("the embedded relay cannot listen on {address}: {cause}"),
                hint,
            )
        })?;
        let address = listener.local_addr().context("the embedded relay has no address")?;
        let url = options.url.map_or_else(|| format!("ws://{address}").parse(), Ok)?;
        let database = database.to_owned();
        let archive = task::blocking("opening the relay", move || Archive::open(&database)).await?;
        let hub = Hub::new(archive, url.clone(), options.admin);
        let (inputs, queue) = mpsc::channel(INPUT_QUEUE);
        let is_metered = Arc::<AtomicBool>::default();
        let app = socket::app(
            inputs.clone(),
            &url,
            hub.key(),
            options.admin.is_some(),
            is_metered.clone(),
        );
        let app = app.merge(blossom::routes(inputs.clone(), &url, options.admin));

        // A thread of its own, since every write waits for the disk.
        let hub_ended = CancellationToken::new();
        let on_hub_end = hub_ended.clone().drop_guard();
        let serve = move || {
            let _on_end = on_hub_end;
            hub.serve(queue);
        };
        let thread = std::thread::Builder::new().name("relay".into());
        thread.spawn(serve).context("cannot start the embedded relay")?;

        let stop = CancellationToken::new();
        let stopping = stop.clone();
        let to_hub = inputs.clone();
        let task = tokio::spawn(async move {
            let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
            tokio::select! {
                _ = task::logged(NAME, axum::serve(listener, app).into_future()) => {}
                () = hub_ended.cancelled() => {}
                () = stopping.cancelled() => {}
            }
            stopping.cancel();
            let _ = to_hub.send(HubInput::Stop).await;
            hub_ended.cancelled().await;
        });
        Ok(Self {
            address,
            url,
            inputs,
            is_metered,
            stopping: stop.clone(),
            _stop_on_drop: stop.drop_guard(),
            task,
        })
    }

    /// For tests. It ends every connection, as a relay does that is upgraded.
    pub async fn imitate(&self, strictness: Strictness) {
        self.is_metered.store(strictness.rate_limits, Ordering::Relaxed);
        let (done, applied) = oneshot::channel();
        let _ = self.inputs.send(HubInput::Imitate(strictness, done)).await;
        let _ = applied.await;
    }

    /// Resolves only if the relay has stopped by itself, which takes a bug.
    pub async fn failure(&self) -> Error {
        self.stopping.cancelled().await;
        task::Panicked.in_task(NAME)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL that clients must use.
    pub fn url(&self) -> &RelayUrl {
        &self.url
    }

    /// Ends every connection. When this returns, the port and the database are free.
    pub async fn stop(self) {
        self.stopping.cancel();
        let _ = self.task.await;
    }
}

/// The text of an OK or CLOSED that says no.
struct RefusalReason(String);

type RelayResult<T = ()> = Result<T, RefusalReason>;

fn require(holds: bool, otherwise: &str) -> RelayResult {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

impl From<&str> for RefusalReason {
    fn from(reason: &str) -> Self {
        Self(reason.into())
    }
}

impl From<Error> for RefusalReason {
    fn from(error: Error) -> Self {
        tracing::error!("the embedded relay failed: {}", error.message);
        "error: internal server error".into()
    }
}

impl From<rusqlite::Error> for RefusalReason {
    fn from(error: rusqlite::Error) -> Self {
        Error::from(error).into()
    }
}
