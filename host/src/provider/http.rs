//! HTTP as every call to a provider needs it: no redirects, and bounded answers.

use std::time::Duration;

use reqwest::{Client, Response, redirect};
use serde_json::Value;

use crate::model::catalog::provider::Provider;
use crate::model::json::{VALUE_LIMIT, is_crowded};
use crate::model::{Context, Result, text};

/// For each call that is not a model request.
pub const DEADLINE: Duration = Duration::from_secs(20);
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const MESSAGE_LIMIT: usize = 400;

pub fn client(provider: &Provider) -> Result<Client> {
    let builder = Client::builder()
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_DEADLINE)
        .user_agent(concat!("beehive/", env!("CARGO_PKG_VERSION")));
    // A proxy would see the key in a plain request, which needs no certificates either.
    let builder = if provider.url.scheme() == "http" {
        builder.no_proxy().tls_certs_only([])
    } else {
        builder
    };
    builder.build().context("cannot set up HTTPS")
}

/// A whole body of at most `limit` bytes, or why not.
pub async fn read(mut response: Response, limit: usize) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| format!("broke off its answer: {}", cause(&error)))?
    {
        if body.len() + chunk.len() > limit {
            return Err(format!("sent an answer of over {limit} bytes"));
        }
        body.extend(chunk);
    }
    if is_crowded(&body) {
        return Err(format!("sent an answer of over {VALUE_LIMIT} values"));
    }
    Ok(body)
}

/// The innermost cause, which is the one that says what to mend.
pub fn cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}

/// The provider's own words in an error's body, as one short line.
pub fn message(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let places = ["/error/message", "/response/error/message", "/message", "/detail", "/error"];
    let words = places.iter().find_map(|place| json.pointer(place)?.as_str());
    text::line(words.unwrap_or(body), MESSAGE_LIMIT)
}
