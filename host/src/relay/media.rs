//! Files that are attached to messages (NIP-92), from the relay's own Blossom store.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nostr::JsonUtil;
use url::Url;

use super::{Link, describe};
use crate::model::buzz::message::{Message, draft, tag};
use crate::model::{Context, Digest, Error, Result};
use crate::store::now;

/// Bytes in one file.
pub const SIZE_LIMIT: usize = 25 << 20;
/// For one file: the largest takes as long at under 2 Mbit/s.
const DEADLINE: Duration = Duration::from_secs(120);
const BLOSSOM_AUTH: u16 = 24242;

pub struct Attachment {
    pub url: String,
    pub mime: String,
    digest: Option<Digest>,
}

pub fn attachments(message: &Message) -> impl Iterator<Item = Attachment> {
    message.tags.iter().filter(|tag| tag[0] == "imeta").filter_map(|tag| {
        let field =
            |name: &str| tag.iter().find_map(|field| field.strip_prefix(name)?.strip_prefix(' '));
        let (mime, digest) = (
            field("m").unwrap_or("application/octet-stream"),
            field("x").and_then(|hash| hash.parse().ok()),
        );
        Some(Attachment {
            url: field("url")?.into(),
            mime: mime.trim().to_ascii_lowercase(),
            digest,
        })
    })
}

/// Only from the relay's own origin, since any member can write a URL, and only what has the stated hash.
pub async fn fetch(link: &Link, attachment: &Attachment) -> Result<Vec<u8>> {
    let refused = |why: &str| {
        Error::refused(format!("it {why}"), "ask its author to attach it again in Buzz")
    };
    let relay = Url::parse(&link.url().http()).context("the relay has no origin")?;
    let url = Url::parse(&attachment.url)
        .ok()
        .filter(|url| url.origin() == relay.origin() && url.path().starts_with("/media/"));
    let url = url.ok_or_else(|| refused("is not in the relay's own store"))?;
    let digest = attachment.digest.as_ref().ok_or_else(|| refused("has no hash"))?;
    let scope = [
        ("t", "get".into()),
        ("x", digest.to_string()),
        ("server", relay.authority().into()),
        ("expiration", (now() + 60).to_string()),
    ];
    let proof = link.sign(
        draft(BLOSSOM_AUTH, "Get media")
            .tags(scope.map(|(name, value): (_, String)| tag(name, [value]))),
    )?;
    let mut request = describe::http(link.url())?.get(url).timeout(DEADLINE).header(
        "authorization",
        format!("Nostr {}", BASE64_URL_SAFE_NO_PAD.encode(proof.as_json())),
    );
    if let Some(attestation) = link.attestation() {
        request = request
            .header("x-auth-tag", serde_json::json!(attestation.tag().as_slice()).to_string());
    }
    let failed =
        |error: reqwest::Error| refused(&format!("cannot be fetched: {}", error.without_url()));
    let (mut response, mut bytes) = (
        request.send().await.and_then(|response| response.error_for_status()).map_err(failed)?,
        Vec::new(),
    );
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        bytes.extend(chunk);
        if bytes.len() > SIZE_LIMIT {
            return Err(refused(&format!("is over {SIZE_LIMIT} bytes")));
        }
    }
    if Digest::of(&bytes) == *digest {
        Ok(bytes)
    } else {
        Err(refused("does not have its stated hash"))
    }
}
