//! Answers the requests that come over the local socket.

use std::ffi::OsString;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::chores::Chores;
use super::ending::{self, DrainRequest, Drained};
use super::socket::ServiceRequest;
use crate::control::Control;
use crate::model::agent::drain::DrainProgress;
use crate::model::metrics_address::MetricsAddress;
use crate::model::{Context, Error, Key, Name, RelayUrl, Result, Seconds};
use crate::relay::LinkState;
use crate::store::now;

/// For this long after the start, a status waits for the first connection and the relay's name.
const SETTLING: Duration = Duration::from_secs(3);

/// What a running service says of itself.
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
    /// Where it serves metrics, or why it cannot.
    pub metrics: Option<MetricsAddress>,
    pub metrics_error: Option<Error>,
    /// Set while it waits for its turns to end, before it stops or restarts.
    #[serde(default)]
    pub drain: Option<DrainProgress>,
    /// The host's own tasks that have panicked since the start. An agent's show in its status.
    #[serde(default)]
    pub faults: Vec<Error>,
}

/// Answers the socket's requests for one life of the service.
pub(super) struct RequestHandler {
    /// Cancelled by a request to stop.
    pub stop: CancellationToken,
    /// Cancelled by the service once no process is left.
    pub stopped: CancellationToken,
    /// Set by the first request that ends the service: whether a restart is to follow.
    is_restart: OnceLock<bool>,
    /// See [`Process::program`](super::Process::program).
    program: Option<OsString>,
    control: Arc<Control>,
    chores: Chores,
    started: Seconds,
    settled: Instant,
}

impl RequestHandler {
    pub(super) fn new(control: Arc<Control>, chores: Chores, program: Option<OsString>) -> Self {
        Self {
            stop: CancellationToken::new(),
            stopped: CancellationToken::new(),
            is_restart: OnceLock::new(),
            program,
            control,
            chores,
            started: now(),
            settled: Instant::now() + SETTLING,
        }
    }

    pub(super) async fn handle(self: Arc<Self>, request: ServiceRequest) -> Result<Value> {
        let encode = |answer: serde_json::Result<Value>| answer.context("cannot encode the answer");
        match request {
            ServiceRequest::Status => encode(serde_json::to_value(self.status().await?)),
            ServiceRequest::Command(command) => {
                encode(serde_json::to_value(self.control.submit(command).await?))
            }
            ServiceRequest::Query(query) => {
                let answer = self.stopped.run_until_cancelled(self.control.answer(query)).await;
                answer.ok_or_else(|| {
                    Error::unavailable("the service has stopped", "run `beehive service start`")
                })?
            }
            ServiceRequest::Stop => {
                self.end(false).await;
                Ok(Value::Null)
            }
            ServiceRequest::Drain(request) => {
                encode(serde_json::to_value(self.drain(request).await?))
            }
        }
    }

    /// The program that this process is to become, once the service has stopped.
    pub(super) fn successor(&self) -> Option<OsString> {
        self.program.clone().filter(|_| self.is_restart.get() == Some(&true))
    }

    /// Returns when no process is left, with whether a restart is to follow.
    async fn end(&self, is_restart: bool) -> bool {
        let is_restart = *self.is_restart.get_or_init(|| is_restart && !self.stop.is_cancelled());
        self.stop.cancel();
        self.stopped.cancelled().await;
        is_restart
    }

    async fn drain(&self, request: DrainRequest) -> Result<Drained> {
        if let Some(program) = self.program.as_ref().filter(|_| request.is_restart) {
            ending::try_out(program).await?;
        }
        let draining = ending::drain(&self.control, request.timeout);
        let (_guard, interrupted) = self.stop.run_until_cancelled(draining).await.unzip();
        if !self.end(request.is_restart).await && request.is_restart {
            return Err(Error::conflict(
                "the service was stopped meanwhile, and stays so",
                "run `beehive service start`",
            ));
        }
        let interrupted = interrupted.unwrap_or_default();
        Ok(Drained { interrupted, restarts: self.successor().is_some() })
    }

    async fn status(&self) -> Result<Status> {
        let Control { context, host, link, .. } = &*self.control;
        let catalog_error = context.catalog.refresh().await.err();
        let mut relay_name = self.chores.relay_name.subscribe();
        let connected = async {
            link.ready().await.is_ok() && relay_name.wait_for(Option::is_some).await.is_ok()
        };
        let _ = timeout_at(self.settled, connected).await;
        let agents = self.control.inventory().await.agents;
        let saved_revision = context.db.read(|store| store.catalog_revision()).await?;
        let metrics = self.chores.metrics.converge(&self.control).await;
        let drain = ending::progress(&self.control).await;
        Ok(Status {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            started: self.started,
            name: host.name.clone(),
            key: host.key,
            relay: link.url().clone(),
            relay_name: relay_name.borrow().clone(),
            connection: link.state().borrow().clone(),
            saved_revision,
            loaded_revision: context.catalog.current().revision,
            catalog_error,
            agents,
            metrics: metrics.clone().ok().flatten(),
            metrics_error: metrics.err(),
            drain,
            faults: [self.control.faults(), self.chores.tasks.faults()].concat(),
        })
    }
}
