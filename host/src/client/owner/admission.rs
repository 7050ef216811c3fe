//! Finds out whether a relay lets a key in, before anything depends on it.

use nostr::Keys;

use crate::model::{Attestation, ErrorKind, Key, RelayUrl, Result};
use crate::relay::{Link, channels};

/// A connected link.
pub(super) async fn sign_in(
    url: &RelayUrl,
    keys: &Keys,
    proof: Option<&Attestation>,
) -> Result<Link> {
    let link = Link::open(url.clone(), keys.clone(), proof.cloned());
    link.ready().await.map(|()| link)
}

/// Where the relay takes no attestations, an owner who is its admin makes the key a member.
pub(super) async fn get_in(
    url: &RelayUrl,
    keys: &Keys,
    proof: Option<&Attestation>,
    owner: Option<&Link>,
) -> Result<()> {
    match (sign_in(url, keys, proof).await, owner) {
        (Err(refusal), Some(owner)) if refusal.kind == ErrorKind::Refused => {
            channels::admit(owner, Key::of(keys)).await.map_err(|_| refusal)?;
            sign_in(url, keys, proof).await.map(drop)
        }
        (outcome, _) => outcome.map(drop),
    }
}
