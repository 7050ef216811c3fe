//! What a harness gets when its request fails: an error with no key in it.

use axum::Json;
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::Admission;
use super::fault::Fault;
use super::record::RequestOutcome;
use super::token::OpenRequest;
use crate::provider::{AccountError, ProviderResponse, http};
use crate::store::now;

const PASSED_ON: [&str; 5] =
    ["content-type", "retry-after", "retry-after-ms", "request-id", "x-request-id"];

/// A request that got no good answer.
pub(super) struct Failure {
    fault: Fault,
    /// The provider's status, headers and redacted body.
    answer: Option<Box<(StatusCode, HeaderMap, String)>>,
}

impl Failure {
    pub(super) async fn of(admission: &Admission, answer: ProviderResponse) -> Self {
        let ProviderResponse { response, credential } = answer;
        let status = response.status();
        if !status.is_client_error() && !status.is_server_error() {
            let message = format!(
                "the provider `{}` answered {status}, and no redirect is followed",
                admission.provider.name
            );
            return Fault::Provider { status: 502, message }.into();
        }
        let headers = passed_on(&response);
        let body = http::read(response, http::ERROR_LIMIT).await.unwrap_or_default();
        let body = credential.redact(&body);
        let message = if body.is_empty() { status.to_string() } else { http::message(&body) };
        let fault = Fault::of_error(status.as_u16(), &body, message, retry_after(&headers));
        Self { fault, answer: Some(Box::new((status, headers, body))) }
    }

    /// Whether the provider refused the request for a `field`.
    pub(super) fn mentions(&self, field: &str) -> bool {
        self.answer.as_deref().is_some_and(|(status, _, body)| {
            matches!(status.as_u16(), 400 | 422) && body.contains(field)
        })
    }

    /// Responds, after noting the failure for the request's turn.
    pub(super) fn record(self, mut request: OpenRequest) -> Response {
        request.record.status = self.answer.as_ref().map(|answer| answer.0.as_u16());
        request.note(RequestOutcome::Failed(self.fault.clone()));
        self.respond(&request.token.admission)
    }

    pub(super) fn respond(self, admission: &Admission) -> Response {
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
            Fault::OutOfQuota { message, .. } => (429, message),
            // Not 429, which a harness would keep trying.
            Fault::BudgetSpent => (402, "this agent's token budget for today is spent".into()),
            Fault::Provider { status, message } => (status, message),
        };
        error_response(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), &message)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { fault, answer: None }
    }
}

impl From<AccountError> for Failure {
    fn from(error: AccountError) -> Self {
        Self::from(match error {
            AccountError::NeedsSignIn(error) | AccountError::Unusable(error) => {
                Fault::NeedsSignIn(error)
            }
            AccountError::Unavailable(error) => {
                Fault::Provider { status: 502, message: error.message }
            }
        })
    }
}

/// In a shape that the clients of all three dialects read.
pub(super) fn error_response(status: StatusCode, message: &str) -> Response {
    let kind = match status.as_u16() {
        401 => "authentication_error",
        402 => "billing_error",
        404 => "not_found_error",
        429 => "rate_limit_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    let error = json!({ "type": kind, "message": format!("Beehive: {message}") });
    (status, Json(json!({ "type": "error", "error": error }))).into_response()
}

/// Those of a provider's headers that a harness sees.
pub(super) fn passed_on(response: &reqwest::Response) -> HeaderMap {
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
