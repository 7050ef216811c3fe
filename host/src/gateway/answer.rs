//! What a harness gets back: the provider's answer as it arrives, or an error with no key in it.

use std::io;
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde_json::json;
use tokio::sync::mpsc;

use super::meter::Meter;
use super::pass::Entry;
use super::{Admission, Fault, Shared};
use crate::model::{Context, Error, ErrorKind};
use crate::provider::{Answer, http, unavailable};
use crate::store::{Store, now};

/// Of an answer that is not streamed, and of one line of a stream.
const ANSWER_LIMIT: usize = 64 << 20;
const ERROR_LIMIT: usize = 64 << 10;
const PASSED_ON: [&str; 5] =
    ["content-type", "retry-after", "retry-after-ms", "request-id", "x-request-id"];

/// A request that got no good answer.
pub struct Failure {
    fault: Fault,
    /// The provider's status, headers and redacted body.
    answer: Option<Box<(StatusCode, HeaderMap, String)>>,
}

impl Failure {
    pub async fn of(admission: &Admission, Answer { response, credential }: Answer) -> Self {
        let (status, headers) = (response.status(), passed_on(&response));
        if !status.is_client_error() && !status.is_server_error() {
            let message = format!(
                "the provider `{}` answered {status}, and no redirect is followed",
                admission.provider.name
            );
            return Fault::Provider { status: 502, message }.into();
        }
        let body = credential.redact(&http::read(response, ERROR_LIMIT).await.unwrap_or_default());
        let message = if body.is_empty() { status.to_string() } else { http::message(&body) };
        // Anthropic reports an empty balance and a spend limit as bad requests.
        let spent = ["Your credit balance is too low", "You have reached your specified"]
            .iter()
            .any(|start| message.starts_with(start));
        let fault = Fault::of_status(
            if spent { 402 } else { status.as_u16() },
            message,
            retry_after(&headers),
        );
        Self { fault, answer: Some(Box::new((status, headers, body))) }
    }

    /// Whether the provider refused the request for a `field`.
    pub fn mentions(&self, field: &str) -> bool {
        self.answer.as_deref().is_some_and(|(status, _, body)| {
            matches!(status.as_u16(), 400 | 422) && body.contains(field)
        })
    }

    pub fn record(self, entry: &mut Entry) -> Response {
        entry.status = self.answer.as_ref().map(|answer| answer.0.as_u16()).or(entry.status);
        entry.record(Some(self.fault.clone()));
        self.respond(&entry.seat.admission)
    }

    pub fn respond(self, admission: &Admission) -> Response {
        if let Some(answer) = self.answer {
            return (*answer).into_response();
        }
        let (status, message) = match self.fault {
            Fault::WrongModel { requested } => {
                let message = format!(
                    "this run's model is `{}`, and the request asked for `{requested}`",
                    admission.model
                );
                tracing::warn!(agent = %admission.agent, "refused a request: {message}");
                (400, message)
            }
            Fault::NeedsSignIn(error) => (401, error.to_string()),
            Fault::OutOfQuota { .. } => (429, "the provider's quota is spent".into()),
            // Not 429, which a harness would keep trying.
            Fault::BudgetSpent => (402, "this agent's token budget for today is spent".into()),
            Fault::Provider { status, message } => (status, message),
        };
        error(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), &message)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { fault, answer: None }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::Unavailable | ErrorKind::System => {
                Fault::Provider { status: 502, message: error.message }.into()
            }
            _ => Fault::NeedsSignIn(error).into(),
        }
    }
}

/// In a shape that the clients of all three dialects read.
pub fn error(status: StatusCode, message: &str) -> Response {
    let kind = match status.as_u16() {
        401 => "authentication_error",
        402 => "billing_error",
        404 => "not_found_error",
        429 => "rate_limit_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    (status, Json(json!({ "type": "error", "error": { "type": kind, "message": format!("Beehive: {message}") } }))).into_response()
}

pub async fn read(admission: &Admission, response: reqwest::Response) -> Result<Vec<u8>, Error> {
    http::read(response, ANSWER_LIMIT).await.map_err(|what| unavailable(&admission.provider, what))
}

/// Passes a successful answer on, and counts it.
pub async fn pass_on(
    shared: Arc<Shared>,
    mut entry: Entry,
    response: reqwest::Response,
    meter: Meter,
    streamed: bool,
) -> Response {
    let (status, headers) = (response.status(), passed_on(&response));
    entry.status = Some(status.as_u16());
    let is_stream = headers
        .get(CONTENT_TYPE)
        .map_or(streamed, |kind| kind.as_bytes().starts_with(b"text/event-stream"));
    entry.record(None);
    let (to_harness, mut pieces) = mpsc::channel(1);
    // A task of its own, so that it still counts, and leaves the provider, when the harness stops reading.
    tokio::spawn(
        Passage { shared, entry, meter, to_harness, counted: false }.run(response, is_stream),
    );
    (status, headers, Body::from_stream(stream::poll_fn(move |context| pieces.poll_recv(context))))
        .into_response()
}

struct Passage {
    shared: Arc<Shared>,
    entry: Entry,
    meter: Meter,
    to_harness: mpsc::Sender<io::Result<Bytes>>,
    counted: bool,
}

impl Passage {
    async fn run(mut self, response: reqwest::Response, is_stream: bool) {
        let (seat, to_harness) = (self.entry.seat.clone(), self.to_harness.clone());
        let ended = tokio::select! {
            () = seat.revoked.cancelled() => Err(None),
            () = to_harness.closed() => Err(None),
            ended = self.copy(response, is_stream) => ended.map_err(Some),
        };
        if let Err(Some(what)) = &ended
            && !self.meter.is_over()
        {
            let message = unavailable(&seat.admission.provider, what).message;
            self.entry.record(Some(Fault::Provider { status: 502, message }));
        }
        self.count().await;
        if ended.is_err() && !self.meter.is_over() {
            let broken = to_harness.send(Err(io::ErrorKind::ConnectionAborted.into()));
            seat.revoked.run_until_cancelled(broken).await;
        }
    }

    /// Sends each line of a stream on as soon as it is whole. Any other answer is one piece.
    async fn copy(
        &mut self,
        mut response: reqwest::Response,
        is_stream: bool,
    ) -> Result<(), String> {
        let mut pending = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| format!("broke off its answer: {}", http::cause(&error)))?
        {
            self.entry.seat.activity.send_replace(());
            let whole =
                chunk.iter().rposition(|byte| is_stream && *byte == b'\n').map_or(0, |end| end + 1);
            if whole > 0 {
                pending.extend_from_slice(&chunk[..whole]);
                let lines = self.meter.lines(&std::mem::take(&mut pending));
                self.send(lines).await;
            }
            pending.extend_from_slice(&chunk[whole..]);
            if pending.len() > ANSWER_LIMIT {
                return Err(format!("sent over {ANSWER_LIMIT} bytes in one piece"));
            }
        }
        let rest = if is_stream { self.meter.lines(&pending) } else { self.meter.whole(pending) };
        self.meter.end();
        if !self.meter.is_over() {
            return Err(if is_stream {
                "ended its stream before the answer was complete"
            } else {
                "sent an answer that is not JSON"
            }
            .into());
        }
        self.send(rest).await;
        Ok(())
    }

    /// The last piece waits until it is counted, so the harness's next request meets the budget.
    async fn send(&mut self, piece: Vec<u8>) {
        if self.meter.is_over() && !self.counted {
            self.entry.record(self.meter.fault.clone());
            self.count().await;
        }
        // If the harness has left, `run` sees it.
        let _ = self.to_harness.send(Ok(piece.into())).await;
    }

    async fn count(&mut self) {
        if std::mem::replace(&mut self.counted, true) {
            return;
        }
        let (shared, seat, used) =
            (self.shared.clone(), self.entry.seat.clone(), self.meter.used());
        let add = move || {
            shared.store.add_usage(
                seat.admission.agent,
                Store::day_of(now()),
                &seat.admission.model,
                used,
            )
        };
        if let Err(error) =
            tokio::task::spawn_blocking(add).await.context("the count ended early").flatten()
        {
            tracing::error!("cannot count {} tokens: {error}", used.total());
        }
    }
}

fn passed_on(response: &reqwest::Response) -> HeaderMap {
    let kept = response.headers().iter().filter(|(name, _)| PASSED_ON.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// The header holds seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<u64> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || {
        Some(jiff::fmt::rfc2822::parse(text).ok()?.timestamp().as_second() as f64 - now() as f64)
    };
    text.parse().ok().or_else(until).map(|seconds: f64| seconds.ceil() as u64)
}
