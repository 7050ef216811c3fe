//! The routes that a harness may use, and a model request's way to its provider.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, UPGRADE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::answer::{self, Failure};
use super::meter::Meter;
use super::pass::{Entry, Seat};
use super::vet::{Vetted, malformed, vet};
use super::{Admission, Fault, Shared, locked};
use crate::model::catalog::provider::{Dialect, ProviderKind};
use crate::model::{Digest, text};
use crate::provider::{self, Answer, PAUSES};

/// Anthropic takes 32 MB.
const REQUEST_LIMIT: usize = 64 << 20;
/// Any other header could pick an account, a route or a model.
const FORWARDED: [&str; 6] =
    ["accept", "anthropic-beta", "openai-beta", "user-agent", "session-id", "session_id"];

pub async fn serve(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let Some(seat) = seat(&shared, request.headers()) else {
        return answer::error(
            StatusCode::UNAUTHORIZED,
            "this token is not that of a running worker",
        );
    };
    let revoked = seat.revoked.clone();
    let answered = revoked.run_until_cancelled(route(shared, seat, request)).await;
    answered.unwrap_or_else(|| answer::error(StatusCode::UNAUTHORIZED, "the worker was stopped"))
}

fn seat(shared: &Shared, headers: &HeaderMap) -> Option<Arc<Seat>> {
    let sent = [AUTHORIZATION.as_str(), "x-api-key"]
        .into_iter()
        .filter_map(|name| headers.get(name)?.to_str().ok());
    let seats = locked(&shared.seats);
    sent.filter_map(|value| value.split(' ').next_back())
        .find_map(|token| seats.get(&Digest::of(token)).cloned())
}

async fn route(shared: Arc<Shared>, seat: Arc<Seat>, request: Request) -> Response {
    let model = &seat.admission.model;
    let path = request.uri().path().strip_prefix("/v1").unwrap_or_default();
    let dialect = Dialect::ALL.into_iter().find(|dialect| dialect.path() == path);
    // With the fields of both vendors' lists.
    let listed = || {
        json!({
            "id": model, "object": "model", "created": 0, "owned_by": "beehive",
            "type": "model", "display_name": model, "created_at": "1970-01-01T00:00:00Z",
        })
    };
    match (request.method(), dialect) {
        // On this status a client that tried a WebSocket turns to HTTP at once.
        (&Method::GET, _) if request.headers().get(UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) => {
            answer::error(StatusCode::UPGRADE_REQUIRED, "the gateway has no WebSockets")
        }
        (&Method::GET, _) if path == "/models" => {
            Json(json!({ "object": "list", "data": [listed()], "has_more": false, "first_id": model, "last_id": model })).into_response()
        }
        (&Method::GET, _) if path.strip_prefix("/models/") == Some(model.as_str()) => Json(listed()).into_response(),
        (&Method::POST, _) if path == "/messages/count_tokens" => {
            let counted = count_tokens(&shared, &seat, request).await;
            counted.unwrap_or_else(|failure| failure.respond(&seat.admission))
        }
        (&Method::POST, Some(dialect)) => model_request(shared, Entry::begin(seat), dialect, request).await,
        _ => answer::error(StatusCode::NOT_FOUND, "the gateway has no such route"),
    }
}

async fn model_request(
    shared: Arc<Shared>,
    mut entry: Entry,
    dialect: Dialect,
    request: Request,
) -> Response {
    let seat = entry.seat.clone();
    let admission = &seat.admission;
    let forwarded = async {
        let outgoing = Outgoing::read(admission, dialect, request).await?;
        entry.effort.clone_from(&outgoing.vetted.effort);
        if !shared.budget_left(admission)? {
            return Err(Fault::BudgetSpent.into());
        }
        let url = provider::route(&admission.provider, dialect);
        let send = async |body| outgoing.send(&shared, &seat, &url, body).await;
        let (answer, hide_usage) = match outgoing.vetted.asking_usage.clone() {
            None => (send(outgoing.body.clone()).await?, false),
            Some(asking) => match send(asking.into()).await {
                // Strict servers refuse the field that the gateway added.
                Err(failure) if failure.mentions("stream_options") => {
                    (send(outgoing.body.clone()).await?, false)
                }
                answer => (answer?, true),
            },
        };
        let meter = Meter::new(dialect, answer.credential, outgoing.body.len(), hide_usage);
        Ok::<_, Failure>((answer.response, meter, outgoing.vetted.streamed))
    };
    match forwarded.await {
        Ok((response, meter, streamed)) => {
            answer::pass_on(shared, entry, response, meter, streamed).await
        }
        Err(failure) => failure.record(&mut entry),
    }
}

/// It costs nothing, so it is neither counted nor reported.
async fn count_tokens(shared: &Shared, seat: &Seat, request: Request) -> Result<Response, Failure> {
    let admission = &seat.admission;
    let outgoing = Outgoing::read(admission, Dialect::AnthropicMessages, request).await?;
    let url = provider::route(&admission.provider, outgoing.dialect) + "/count_tokens";
    let Answer { response, credential } =
        outgoing.send(shared, seat, &url, outgoing.body.clone()).await?;
    let body = answer::read(admission, response).await?;
    Ok(([(CONTENT_TYPE, "application/json")], credential.redact(&body)).into_response())
}

/// A request that may go to the provider.
struct Outgoing {
    dialect: Dialect,
    headers: HeaderMap,
    /// The one query that is passed on.
    beta: bool,
    body: Bytes,
    vetted: Vetted,
}

impl Outgoing {
    async fn read(
        admission: &Admission,
        dialect: Dialect,
        request: Request,
    ) -> Result<Self, Fault> {
        let (head, body) = request.into_parts();
        let body =
            axum::body::to_bytes(body, REQUEST_LIMIT).await.map_err(|_| Fault::Provider {
                status: 413,
                message: format!(
                    "the harness's request is over {REQUEST_LIMIT} bytes, or broke off"
                ),
            })?;
        if head.headers.get_all(CONTENT_ENCODING).iter().any(|encoding| encoding != "identity") {
            return Err(Fault::Provider {
                status: 415,
                message: "the harness's request is compressed, which hides its model".into(),
            });
        }
        let vetted = vet(&body, dialect, &admission.model)?;
        let served = provider::dialects(&admission.provider, &admission.model);
        if !served.contains(&dialect) {
            return Err(malformed(&format!(
                "is in {dialect}, and `{}` serves this model in {}",
                admission.provider.name,
                text::list(served)
            )));
        }
        let kept = head.headers.iter().filter(|(name, _)| FORWARDED.contains(&name.as_str()));
        let headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        Ok(Self { dialect, headers, beta: head.uri.query() == Some("beta=true"), body, vetted })
    }

    /// The provider's answer, if it is a success.
    async fn send(
        &self,
        shared: &Shared,
        seat: &Seat,
        url: &str,
        body: Bytes,
    ) -> Result<Answer, Failure> {
        let admission = &seat.admission;
        // Retries on top of those of a harness would multiply.
        let pauses = if seat.is_retrying() { &[][..] } else { &PAUSES };
        let messages = self.dialect == Dialect::AnthropicMessages;
        let url = if self.beta { format!("{url}?beta=true") } else { url.into() };
        let request = |http: &reqwest::Client| {
            let request = http
                .post(&url)
                .headers(self.headers.clone())
                .header(CONTENT_TYPE, "application/json")
                .body(body.clone());
            match admission.provider.kind {
                // Databricks' own set-up for coding agents sends this on Anthropic's route.
                ProviderKind::Databricks if messages => {
                    request.header("x-databricks-use-coding-agent-mode", "true")
                }
                _ => request,
            }
        };
        let answer = shared.account(&admission.provider)?.send(messages, pauses, request).await?;
        if answer.response.status().is_success() {
            Ok(answer)
        } else {
            Err(Failure::of(admission, answer).await)
        }
    }
}
