//! Puts an agent's key out of a workspace, and lets it back in.
//!
//! No relay can take an attestation back, so the key can still sign in. It is then a stranger to
//! every private channel and DM, and no client offers it.

use std::time::Duration;

use nostr::{Filter, Kind, Tag};

use super::Link;
use super::channels::{self, order};
use super::roles::invite;
use crate::model::buzz::message::{self, kind, tag};
use crate::model::{Attestation, Error, ErrorKind, Key, Result};
use crate::store::now;

/// Takes `key` out of every channel and DM that the link sees it in, and out of the lists of agents
/// and members. The link is the key's own, which reaches further, or its owner's.
///
/// It can be repeated. It fails only if the relay is away, and returns what the relay refused.
pub async fn put_out(link: &Link, key: Key, successor: Option<Key>) -> Result<Vec<Error>> {
    let mut refusals = Vec::new();
    for channel in channels::rosters(link, key).await?.into_keys() {
        let tags = [tag("h", [channel]), Tag::public_key(key.0)];
        let refused = refusal(order(link, kind::REMOVE_FROM_CHANNEL, tags).await)?;
        refusals.extend(refused.map(|error| {
            let hint = format!("ask an admin of that channel to remove {key}");
            error.within(format_args!("the key stays in the channel {channel}")).with_hint(hint)
        }));
    }
    let published = |kind: u16| link.query(Filter::new().kind(Kind::from(kind)).author(key.0));
    // Buzz lets an owner archive only a key that has a profile, and offers no other.
    if !published(kind::PROFILE).await?.is_empty() {
        let reason = tag("reason", [if successor.is_some() { "rotated" } else { "retired" }]);
        let details = successor.map(|key| tag("replaced-by", [key.hex()]));
        let details = [reason].into_iter().chain(details).collect();
        refusals.extend(refusal(set_archived(link, key, true, details).await)?.map(|error| {
            let hint = format!("ask the relay's admin to archive {key}");
            error.within("clients still offer the key").with_hint(hint)
        }));
    }
    if link.key() == key {
        for listing in published(kind::AGENT_PROFILE).await? {
            let deleted = link.publish(&link.sign(message::deletion(listing.id))?).await;
            refusals.extend(refusal(deleted.map_err(Error::from))?);
        }
    } else {
        // Few agents are members, and few owners are admins, so a refusal is the usual answer.
        refusal(order(link, kind::EXPEL, [Tag::public_key(key.0)]).await)?;
    }
    Ok(refusals)
}

/// Has clients offer a key again that was put out, and gives it back its DM with the owner, whose
/// link this is. A relay that does not allow either is passed over.
pub async fn let_back_in(link: &Link, key: Key) -> Result<()> {
    refusal(set_archived(link, key, false, vec![]).await)?;
    // Two keys have one DM for ever, and opening it again does not bring back one that has left.
    let rejoining = async {
        let dm = channels::open_dm(link, key).await?;
        match channels::members(link, dm).await?.is_some_and(|all| all.contains(&key)) {
            true => Ok(()),
            false => invite(link, dm, key, "member").await,
        }
    };
    refusal(rejoining.await).map(drop)
}

/// Sets what the relay refused apart from a failure to reach it.
pub fn refusal<T>(outcome: Result<T>) -> Result<Option<Error>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::Unavailable => Err(error),
        outcome => Ok(outcome.err()),
    }
}

/// Puts `key` on the relay's list of archived identities, or takes it off (NIP-IA).
async fn set_archived(link: &Link, key: Key, wanted: bool, details: Vec<Tag>) -> Result<()> {
    let list = link.query(Filter::new().kind(Kind::from(kind::ARCHIVED_LIST))).await?.pop();
    if wanted && list.as_ref().is_some_and(|list| message::keys(list).any(|it| it == key)) {
        return Ok(());
    }
    // Of two lists that Buzz writes within one second, it keeps either.
    if list.is_some_and(|list| list.created_at.as_secs() >= now()) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let proof = (link.key() != key).then(|| Attestation::new(link.keys(), key).tag());
    let tags = [Tag::protected(), Tag::public_key(key.0)].into_iter().chain(proof).chain(details);
    order(link, if wanted { kind::ARCHIVE } else { kind::UNARCHIVE }, tags).await.map(drop)
}
