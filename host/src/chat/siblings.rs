//! Keeps an agent that others may ask from waking its owner's other agents for them.

use futures_util::future::try_join_all;
use nostr::{Event, Filter, Kind};
use uuid::Uuid;

use crate::model::Key;
use crate::model::buzz::listing::Member;
use crate::model::buzz::message::kind;
use crate::relay::{Link, RequestError, channels};

/// The keys in one query.
const KEYS: usize = 100;

/// Those of a channel's `members` that a post must not tag when `asker` is behind it. It reads
/// their listings anew, so an agent that was just closed is closed here too.
pub(super) async fn closed_to(
    link: &Link,
    channel: Uuid,
    members: &[Key],
    asker: Key,
) -> Result<Vec<Key>, RequestError> {
    let owner = link.attestation().map(|attestation| attestation.owner);
    let Some(owner) = owner.filter(|owner| *owner != asker && !members.is_empty()) else {
        return Ok(vec![]);
    };
    let reading = members.chunks(KEYS).map(|keys| async move {
        let theirs = Filter::new().kinds([kind::PROFILE, kind::AGENT_PROFILE].map(Kind::from));
        let owners = Filter::new().kind(Kind::from(kind::MANAGED_AGENT)).author(owner.0);
        tokio::try_join!(
            link.query(theirs.authors(keys.iter().map(|key| key.0))),
            link.query(owners.identifiers(keys.iter().map(Key::hex)))
        )
    });
    let (bots, found) = tokio::try_join!(channels::bots(link, channel), try_join_all(reading))?;
    let mut closed = Vec::new();
    for (keys, (theirs, owners)) in members.chunks(KEYS).zip(found) {
        closed.extend(keys.iter().copied().filter(|key| {
            let hex = key.hex();
            let is_about = |record: &&Event| record.tags.identifier() == Some(hex.as_str());
            let own = theirs.iter().filter(|record| record.pubkey == key.0);
            let records = own.chain(owners.iter().filter(is_about)).collect();
            Member { key: *key, is_bot: bots.contains(key), records }.is_closed_to(asker, owner)
        }));
    }
    Ok(closed)
}
