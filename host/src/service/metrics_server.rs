//! Serves `/metrics` and `/healthz` where the operator has asked for them. It changes nothing, and
//! asks for no credential.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::prometheus_text;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::metrics;
use crate::control::Control;
use crate::gateway::LimitedListener;
use crate::model::metrics_address::MetricsAddress;
use crate::model::{Context, Error, Result, Seconds};
use crate::store::{Store, now};
use crate::task;

/// Connections at once. Each has one request, and is closed after its time at the latest.
const CONNECTIONS: usize = 64;
const CONNECTION_TIME: Duration = Duration::from_secs(10);
/// Bytes in a request's head.
const HEAD_LIMIT: usize = 16 << 10;
/// The pause before an address that could not be had is tried again.
const RETRY: Duration = Duration::from_secs(10);

/// The listener, if there is one. Its clones share it.
#[derive(Clone)]
pub(super) struct MetricsServer {
    started: Seconds,
    listening: Arc<Mutex<Option<Listening>>>,
}

struct Listening {
    wanted: MetricsAddress,
    /// With the port that was chosen for port 0.
    bound: MetricsAddress,
    task: AbortOnDropHandle<Option<()>>,
}

impl Default for MetricsServer {
    fn default() -> Self {
        Self { started: now(), listening: Arc::default() }
    }
}

impl MetricsServer {
    /// Never returns. A fault here is no reason for agents to stop.
    pub(super) async fn follow_setting(self, control: Arc<Control>) {
        let mut catalog = control.context.catalog.changes();
        let mut reported = None;
        loop {
            let failure = self.converge(&control).await.err();
            if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
                tracing::error!("{error}");
            }
            reported = failure;
            tokio::select! {
                _ = catalog.changed() => {}
                () = sleep(RETRY), if reported.is_some() => {}
            }
        }
    }

    /// Listens as the stored setting says, and returns where.
    pub(super) async fn converge(&self, control: &Arc<Control>) -> Result<Option<MetricsAddress>> {
        let mut listening = self.listening.lock().await;
        let wanted = control.context.db.read(Store::metrics_address).await?;
        let is_outdated = |it: &mut Listening| Some(it.wanted) != wanted || it.task.is_finished();
        if let Some(Listening { task, .. }) = listening.take_if(is_outdated) {
            // The new address may need the same port.
            task.abort();
            let _ = task.await;
        }
        if let (Some(wanted), None) = (wanted, &*listening) {
            let listener = listen_for_metrics(wanted).await?;
            let bound = MetricsAddress(listener.local_addr().context("cannot serve metrics")?);
            let serving = serve(listener, control.clone(), self.started);
            let task = AbortOnDropHandle::new(task::spawn("the metrics' server", serving));
            *listening = Some(Listening { wanted, bound, task });
        }
        Ok(listening.as_ref().map(|it| it.bound))
    }
}

pub async fn listen_for_metrics(address: MetricsAddress) -> Result<TcpListener> {
    TcpListener::bind(address.0).await.map_err(|cause| {
        Error::unavailable(
            format!("the metrics cannot be served on {address}: {cause}"),
            "run `beehive metrics enable --listen PORT` with a free port, or `beehive metrics disable`",
        )
    })
}

async fn serve(listener: TcpListener, control: Arc<Control>, started: Seconds) {
    let mut listener = LimitedListener::new(listener, CONNECTIONS);
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await;
        while connections.try_join_next().is_some() {}
        let control = control.clone();
        let service = service_fn(move |request: hyper::Request<hyper::body::Incoming>| {
            let control = control.clone();
            let (head, _) = request.into_parts();
            async move {
                Ok::<_, Infallible>(answer(&control, started, &head.method, head.uri.path()).await)
            }
        });
        let mut http = http1::Builder::new();
        let serving = http.keep_alive(false).max_buf_size(HEAD_LIMIT);
        let serving = serving.serve_connection(TokioIo::new(stream), service);
        connections.spawn(task::logged("a request for metrics", timeout(CONNECTION_TIME, serving)));
    }
}

async fn answer(control: &Control, started: Seconds, method: &Method, path: &str) -> Response {
    let text = match path {
        _ if method != Method::GET && method != Method::HEAD => {
            return StatusCode::METHOD_NOT_ALLOWED.into_response();
        }
        "/metrics" => metrics::gather(control, started).await,
        // Only what a restart could mend counts: not the relay, the disk or any one agent.
        "/healthz" => control.context.db.read(Store::catalog_revision).await.map(|_| "ok\n".into()),
        _ => return (StatusCode::NOT_FOUND, "There are /metrics and /healthz.\n").into_response(),
    };
    match text {
        Ok(text) => ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response(),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")).into_response(),
    }
}
