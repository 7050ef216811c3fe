//! The roles that a key has in its channels, and giving a key the same ones.

use std::collections::BTreeMap;

use nostr::{Event, Tag};
use uuid::Uuid;

use super::Link;
use super::channels::{self, order};
use crate::model::buzz::message::{kind, tag};
use crate::model::{Key, Result};

/// By channel, a role in Buzz's words, such as `bot` or `guest`.
pub type Roles = BTreeMap<Uuid, String>;

/// Those of `member` in the channels that the link can see, without DMs and archived channels.
pub async fn roles_of(link: &Link, member: Key) -> Result<Roles> {
    let rosters = channels::rosters(link, member).await?;
    let described = channels::described(link, &rosters).await?;
    let role = |id: Uuid| Some((id, role_in(rosters.get(&id)?, member)?.to_owned()));
    Ok(described.iter().filter(|channel| !channel.dm).filter_map(|it| role(it.id)).collect())
}

/// None if the channel's member list lacks the key.
pub fn role_in(roster: &Event, member: Key) -> Option<&str> {
    let hex = member.hex();
    roster.tags.iter().find_map(|tag| match tag.as_slice() {
        [name, key, rest @ ..] if name == "p" && *key == hex => {
            Some(rest.get(1).map_or("member", String::as_str))
        }
        _ => None,
    })
}

/// Adds `key` to a channel. Buzz lets any member do so, in a role that is not above its own.
pub async fn invite(link: &Link, channel: Uuid, key: Key, role: &str) -> Result<()> {
    let tags = [tag("h", [channel]), Tag::public_key(key.0), tag("role", [role])];
    order(link, kind::ADD_TO_CHANNEL, tags).await.map(drop)
}
