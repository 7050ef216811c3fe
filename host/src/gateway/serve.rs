//! The routes that a harness may use, and a model request's way to its provider.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, UPGRADE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::Admission;
use super::answer::{ANSWER_LIMIT, AnswerStream};
use super::failure::{Failure, error_response};
use super::fault::Fault;
use super::meter::Meter;
use super::state::GatewayState;
use super::token::{OpenRequest, TokenState};
use super::validate::{ValidRequest, validate_request};
use crate::model::catalog::provider::{Dialect, ProviderKind};
use crate::model::text;
use crate::provider::{self, AccountError, PAUSES, ProviderResponse, http};
use crate::store::{Store, now};

/// Anthropic takes 32 MB.
const REQUEST_LIMIT: usize = 64 << 20;
/// Any other header could pick an account, a route or a model.
const FORWARDED: [&str; 6] =
    ["accept", "anthropic-beta", "openai-beta", "user-agent", "session-id", "session_id"];

pub(super) async fn serve(State(gateway): State<Arc<GatewayState>>, request: Request) -> Response {
    let Some(token_state) = find_token(&gateway, request.headers()) else {
        return error_response(
            StatusCode::UNAUTHORIZED,
            "this token is not that of a running worker",
        );
    };
    let revoked = token_state.revoked.clone();
    let answered = revoked.run_until_cancelled(route(gateway, token_state, request)).await;
    answered.unwrap_or_else(|| error_response(StatusCode::UNAUTHORIZED, "the worker was stopped"))
}

fn find_token(gateway: &GatewayState, headers: &HeaderMap) -> Option<Arc<TokenState>> {
    let sent = [AUTHORIZATION.as_str(), "x-api-key"]
        .into_iter()
        .filter_map(|name| headers.get(name)?.to_str().ok());

    sent.filter_map(|value| value.split(' ').next_back())
        .find_map(|token| gateway.tokens.find(token))
}

async fn route(
    gateway: Arc<GatewayState>,
    token_state: Arc<TokenState>,
    request: Request,
) -> Response {
    let model = &token_state.admission.model;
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
            error_response(StatusCode::UPGRADE_REQUIRED, "the gateway has no WebSockets")
        }
        (&Method::GET, _) if path == "/models" => {
            Json(json!({ "object": "list", "data": [listed()], "has_more": false, "first_id": model, "last_id": model })).into_response()
        }
        (&Method::GET, _) if path.strip_prefix("/models/") == Some(model.as_str()) => Json(listed()).into_response(),
        (&Method::POST, _) if path == "/messages/count_tokens" => {
            let counted = count_tokens(&gateway, &token_state, request).await;
            counted.unwrap_or_else(|failure| failure.respond(&token_state.admission))
        }
        (&Method::POST, Some(dialect)) => model_request(gateway, OpenRequest::begin(token_state), dialect, request).await,
        _ => error_response(StatusCode::NOT_FOUND, "the gateway has no such route"),
    }
}

async fn model_request(
    gateway: Arc<GatewayState>,
    mut open: OpenRequest,
    dialect: Dialect,
    request: Request,
) -> Response {
    let token_state = open.token.clone();
    let admission = &token_state.admission;
    let forwarded = async {
        let outgoing = OutgoingRequest::read(admission, dialect, request).await?;
        open.record.effort.clone_from(&outgoing.valid.effort);
        open.record.conversation = Some(outgoing.valid.conversation);
        open.record.offers_tools = outgoing.valid.offers_tools;
        let day = Store::day_of(now());
        let budget_left = gateway.usage.has_budget_left(admission, day).await;
        if !budget_left.map_err(AccountError::Unavailable)? {
            return Err(Fault::BudgetSpent.into());
        }
        let url = provider::route(&admission.provider, dialect);
        let send = async |body| outgoing.send(&gateway, &token_state, &url, body).await;
        let (answer, hide_usage) = match outgoing.valid.asking_usage.clone() {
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
        Ok::<_, Failure>((answer.response, meter, day, outgoing.valid.streamed))
    };
    match forwarded.await {
        Ok((response, meter, day, streamed)) => {
            let answer = AnswerStream { gateway, request: open, meter, uncounted: Some(day) };
            answer.pass_on(response, streamed)
        }
        Err(failure) => failure.record(open),
    }
}

/// It costs nothing, so it is neither counted nor reported.
async fn count_tokens(
    gateway: &GatewayState,
    token_state: &TokenState,
    request: Request,
) -> Result<Response, Failure> {
    let admission = &token_state.admission;
    let outgoing = OutgoingRequest::read(admission, Dialect::AnthropicMessages, request).await?;
    let url = provider::route(&admission.provider, outgoing.dialect) + "/count_tokens";
    let ProviderResponse { response, credential } =
        outgoing.send(gateway, token_state, &url, outgoing.body.clone()).await?;
    let body = http::read(response, ANSWER_LIMIT)
        .await
        .map_err(|what| AccountError::unavailable(&admission.provider, what))?;
    Ok(([(CONTENT_TYPE, "application/json")], credential.redact(&body)).into_response())
}

/// A request that may go to the provider.
struct OutgoingRequest {
    dialect: Dialect,
    headers: HeaderMap,
    /// The one query that is passed on.
    beta: bool,
    body: Bytes,
    valid: ValidRequest,
}

impl OutgoingRequest {
    async fn read(
        admission: &Admission,
        dialect: Dialect,
        request: Request,
    ) -> Result<Self, Fault> {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, REQUEST_LIMIT).await.map_err(|_| {
            Fault::of_request(413, format!("is over {REQUEST_LIMIT} bytes, or broke off"))
        })?;
        if head.headers.get_all(CONTENT_ENCODING).iter().any(|encoding| encoding != "identity") {
            return Err(Fault::of_request(415, "is compressed, which hides its model"));
        }
        let mut valid = validate_request(&body, dialect, &admission.model)?;
        let body = valid.repaired.take().map_or(body, Bytes::from);
        let served = provider::dialects(&admission.provider, &admission.model);
        if !served.contains(&dialect) {
            return Err(Fault::of_request(
                400,
                format!(
                    "is in {dialect}, and `{}` serves this model in {}",
                    admission.provider.name,
                    text::list(served)
                ),
            ));
        }
        let kept = head.headers.iter().filter(|(name, _)| FORWARDED.contains(&name.as_str()));
        let headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        Ok(Self { dialect, headers, beta: head.uri.query() == Some("beta=true"), body, valid })
    }

    /// The provider's answer, if it is a success.
    async fn send(
        &self,
        gateway: &GatewayState,
        token_state: &TokenState,
        url: &str,
        body: Bytes,
    ) -> Result<ProviderResponse, Failure> {
        let admission = &token_state.admission;
        // Retries on top of those of a harness would multiply.
        let pauses = if token_state.is_retrying() { &[][..] } else { &PAUSES };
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
        let answer =
            gateway.account(&admission.provider).await?.send(messages, pauses, request).await?;
        if answer.response.status().is_success() {
            Ok(answer)
        } else {
            Err(Failure::of(admission, answer).await)
        }
    }
}
