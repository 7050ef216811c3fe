//! A small relay for one computer. It keeps the rules of Buzz that Beehive
//! relies on, in Buzz's words, so that what passes here passes there.

mod archive;
mod hub;
mod rooms;
mod rules;
mod socket;

use std::net::SocketAddr;
use std::path::Path;

use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use self::archive::Archive;
use self::hub::{Hub, Input};
use crate::model::{Context, Error, Key, RelayUrl, Result};

/// Frames that wait for the hub. Beyond it, sockets are read no further.
const INPUT_QUEUE: usize = 256;
/// Frames that wait for one client. It is dropped when more come.
const OUTPUT_QUEUE: usize = 1000;
/// The stored events that Buzz sends for one filter, whatever it advertises.
const HISTORY_LIMIT: usize = 1000;

/// Stops when it is dropped.
pub struct Server {
    address: SocketAddr,
    url: RelayUrl,
    running: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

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
        let hub = Hub::new(Archive::open(database)?, url.clone(), options.admin);
        let (inputs, queue) = mpsc::channel(INPUT_QUEUE);
        let app = socket::app(inputs.clone(), &url, hub.key(), options.admin.is_some());

        // A thread of its own, since every write waits for the disk.
        let (alive, ended) = oneshot::channel::<()>();
        let serve = move || {
            hub.serve(queue);
            drop(alive);
        };
        std::thread::Builder::new()
            .name("relay".into())
            .spawn(serve)
            .context("cannot start the embedded relay")?;
        let (running, stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
            tokio::select! {
                _ = axum::serve(listener, app) => {}
                _ = stopped => {}
            }
            let _ = inputs.send(Input::Stop).await;
            let _ = ended.await;
        });
        Ok(Self { address, url, running, task })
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
        drop(self.running);
        let _ = self.task.await;
    }
}

/// The text of an OK or CLOSED that says no.
struct Refused(String);

type Verdict<T = ()> = Result<T, Refused>;

fn require(holds: bool, otherwise: &str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

impl From<&str> for Refused {
    fn from(reason: &str) -> Self {
        Self(reason.into())
    }
}

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        tracing::error!("the embedded relay failed: {}", error.message);
        "error: internal server error".into()
    }
}

impl From<rusqlite::Error> for Refused {
    fn from(error: rusqlite::Error) -> Self {
        Error::from(error).into()
    }
}
