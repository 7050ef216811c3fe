//! What a relay says of itself before anyone signs in (NIP-11).

use std::error::Error as _;

use reqwest::header::ACCEPT;
use serde::{Deserialize, Serialize};

use super::{deadline, dial};
use crate::model::text::line;
use crate::model::{Context, Key, RelayUrl, Result};
use crate::outgoing;

const DOCUMENT_LIMIT: usize = 256 * 1024;

/// The NIP that a members-only relay lists.
pub(super) const MEMBERSHIP_NIP: u32 = 43;

/// What Beehive uses of a relay's description.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Description {
    pub name: String,
    pub version: String,
    pub members_only: bool,
    /// What it signs its own events with.
    #[serde(skip)]
    pub key: Option<Key>,
    /// The relay's clock minus this computer's; 0 when the relay does not tell its time.
    pub clock_offset_seconds: i64,
}

#[derive(Deserialize)]
struct Document {
    name: Option<String>,
    version: Option<String>,
    #[serde(rename = "self")]
    key: Option<String>,
    supported_nips: Vec<serde_json::Value>,
}

pub(super) fn http(url: &RelayUrl) -> Result<reqwest::Client> {
    outgoing::client(url.url())?.timeout(deadline::ANSWER).build().context("cannot ask the relay")
}

pub async fn describe(url: &RelayUrl) -> Result<Description> {
    let client = http(url)?;
    let unreachable = |error: reqwest::Error| {
        let cause =
            std::iter::successors(error.source(), |&cause| cause.source()).last().unwrap_or(&error);
        dial::unavailable(url, format_args!("cannot be reached: {cause}"))
    };
    let request = client
        .get(url.url().as_str().replacen("ws", "http", 1))
        .header(ACCEPT, "application/nostr+json");
    let mut response = request.send().await.map_err(unreachable)?;
    let (status, clock_offset_seconds) =
        (response.status(), dial::clock_offset(response.headers()).unwrap_or(0));
    let mut body = Vec::new();
    while body.len() <= DOCUMENT_LIMIT
        && let Some(chunk) = response.chunk().await.map_err(unreachable)?
    {
        body.extend(chunk);
    }
    let document: Document = serde_json::from_slice(&body).map_err(|_| {
        dial::unavailable(
            url,
            format_args!("answers {status}, with no description of a Nostr relay"),
        )
        .with_hint("check the URL with the workspace's admin")
    })?;
    Ok(Description {
        name: line(&document.name.unwrap_or_default(), 80),
        version: line(&document.version.unwrap_or_default(), 80),
        members_only: document.supported_nips.contains(&MEMBERSHIP_NIP.into()),
        key: document.key.and_then(|hex| hex.parse().ok()),
        clock_offset_seconds,
    })
}
