//! Buzz's channels and DMs (NIP-29). The relay itself signs the records of both.

use std::collections::BTreeMap;
use std::time::Duration;

use nostr::{Event, Filter, Kind, Tag};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use uuid::Uuid;

use super::{Link, RequestError};
use crate::model::buzz::message::{draft, keys, kind, tag, values};
use crate::model::text::{list, quoted};
use crate::model::{Error, Key, Result};

/// The characters in a channel's name.
pub const NAME_LIMIT: usize = 255;

/// A channel or DM, with its members.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Channel {
    pub id: Uuid,
    /// As its creator typed it, and not unique.
    pub name: String,
    pub dm: bool,
    #[serde(default)]
    pub forum: bool,
    /// Only members can read or post.
    pub private: bool,
    pub members: Vec<Key>,
    /// The members that the relay lets read but not reply: guests, as a rule.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub muted: Vec<Key>,
}

impl Channel {
    pub fn is_called(&self, name: &str) -> bool {
        !self.dm && comparable(&self.name) == comparable(name)
    }
}

/// Equal for two spellings of one channel's name.
pub fn comparable(name: &str) -> String {
    bare(name).to_lowercase().nfc().collect()
}

/// A channel's name without the `#` that Buzz shows before it.
pub fn bare(name: &str) -> &str {
    name.trim().trim_start_matches('#').trim_start()
}

/// The channels that `member` is in and the link's key can see, by name, without archived ones.
pub async fn of(link: &Link, member: Key) -> Result<Vec<Channel>> {
    described(link, &rosters(link, member).await?).await
}

/// The member list of each channel.
pub type Rosters = BTreeMap<Uuid, Event>;

pub async fn rosters(link: &Link, member: Key) -> Result<Rosters> {
    Ok(by_channel(link.query_all(records(kind::CHANNEL_MEMBERS).pubkey(member.0)).await?))
}

/// None if the link's key cannot see the channel.
pub async fn members(link: &Link, channel: Uuid) -> Result<Option<Vec<Key>>, RequestError> {
    let roster = record(link, kind::CHANNEL_MEMBERS, channel).await?;
    Ok(roster.map(|roster| keys(&roster).collect()))
}

/// The members that were added as agents.
pub async fn bots(link: &Link, channel: Uuid) -> Result<Vec<Key>, RequestError> {
    let roster = record(link, kind::CHANNEL_MEMBERS, channel).await?;
    Ok(roster.map(|roster| with_role(&roster, "bot")).unwrap_or_default())
}

pub async fn is_forum(link: &Link, channel: Uuid) -> Result<bool, RequestError> {
    Ok(record(link, kind::CHANNEL, channel).await?.is_some_and(|it| is_of_type(&it, "forum")))
}

pub async fn described(link: &Link, rosters: &Rosters) -> Result<Vec<Channel>> {
    let ids: Vec<_> = rosters.keys().collect();
    let mut found = Vec::new();
    for ids in ids.chunks(Link::PAGE) {
        found.extend(
            link.query(records(kind::CHANNEL).identifiers(ids.iter().map(|id| id.to_string())))
                .await?,
        );
    }
    let read = |(id, record): (Uuid, Event)| {
        let roster = rosters.get(&id)?;
        let channel = Channel {
            id,
            name: values(&record, "name").next().unwrap_or_default().into(),
            dm: is_of_type(&record, "dm"),
            forum: is_of_type(&record, "forum"),
            private: record.tags.iter().any(|tag| tag.as_slice() == ["private"]),
            members: keys(roster).collect(),
            muted: if mutes_guests(&record) { with_role(roster, "guest") } else { vec![] },
        };
        values(&record, "archived").all(|archived| archived != "true").then_some(channel)
    };
    let mut channels: Vec<_> = by_channel(found).into_iter().filter_map(read).collect();
    channels.sort_by_cached_key(|channel| channel.name.to_lowercase());
    Ok(channels)
}

/// The channel of the link's key that a user means by a name or an id. A DM has only its id.
pub async fn find(link: &Link, text: &str) -> Result<Channel> {
    find_of(link, link.key(), text).await?.ok_or_else(|| {
        let hint = "run `beehive channel list`; join the channel in Buzz, or run `beehive channel create NAME`";
        Error::not_found(format!("you are in no channel called {}", quoted(text)), hint)
    })
}

/// The same among the channels of `member`.
pub async fn find_of(link: &Link, member: Key, text: &str) -> Result<Option<Channel>> {
    let id = text.trim().parse().ok();
    let mut channels = of(link, member).await?;
    channels.retain(|channel| Some(channel.id) == id || channel.is_called(text));
    if channels.len() > 1 {
        let ids = list(channels.iter().map(|channel| channel.id));
        let message = format!("{} channels are called {}", channels.len(), quoted(text));
        return Err(Error::conflict(message, format!("give one of their ids instead: {ids}")));
    }
    Ok(channels.pop())
}

/// The notices that `me` was added to a channel or removed from one. The relay can lose them.
pub fn changes(me: Key) -> Filter {
    Filter::new().kinds([kind::ADDED, kind::REMOVED].map(Kind::from)).pubkey(me.0)
}

/// A channel that everyone in the workspace can read and post to.
pub async fn create(link: &Link, name: &str) -> Result<Uuid> {
    create_like(link, name, &Channel { id: Uuid::new_v4(), ..Channel::default() }).await
}

pub async fn create_private(link: &Link, name: &str) -> Result<Uuid> {
    create_like(link, name, &Channel { id: Uuid::new_v4(), private: true, ..Channel::default() })
        .await
}

/// A channel with the id, the visibility and the type of `model`.
pub async fn create_like(link: &Link, name: &str, model: &Channel) -> Result<Uuid> {
    let Channel { id, private, forum, .. } = *model;
    let visibility = if private { "private" } else { "open" };
    let tags = [
        tag("h", [id]),
        tag("name", [name]),
        tag("visibility", [visibility]),
        tag("channel_type", [if forum { "forum" } else { "stream" }]),
    ];
    order(link, kind::CREATE_CHANNEL, tags).await.map(|_| id)
}

pub async fn add(link: &Link, channel: Uuid, agent: Key) -> Result<()> {
    let tags = [tag("h", [channel]), Tag::public_key(agent.0), tag("role", ["bot"])];
    order(link, kind::ADD_TO_CHANNEL, tags).await.map(drop).map_err(|error| {
        if !error.message.contains("agent has no owner set") {
            return error;
        }
        // Buzz learns an agent's owner only when the attestation is what admits it.
        error.with_hint(format!(
            "ask the relay's admin to set BUZZ_ALLOW_NIP_OA_AUTH=true and remove {agent} as a member; \
             then run `beehive agent restart NAME`"
        ))
    })
}

pub async fn remove(link: &Link, channel: Uuid, agent: Key) -> Result<()> {
    order(link, kind::REMOVE_FROM_CHANNEL, [tag("h", [channel]), Tag::public_key(agent.0)]).await?;
    // Buzz's notices differ only by their second. Were the agent added again
    // within the second of its last adding, it would not be told.
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok(())
}

/// The DM between the link's key and `peer`, which is made if there is none.
pub async fn open_dm(link: &Link, peer: Key) -> Result<Uuid> {
    open_group_dm(link, &[peer]).await
}

pub async fn open_group_dm(link: &Link, peers: &[Key]) -> Result<Uuid> {
    #[derive(Deserialize)]
    struct Opened {
        channel_id: Uuid,
    }
    let tags: Vec<_> = peers.iter().map(|peer| Tag::public_key(peer.0)).collect();
    let open = || order(link, kind::OPEN_DM, tags.clone());
    let mut answer = open().await?;
    // The relay names the channel only the first time that it sees an order, and that answer can be lost.
    if answer.starts_with("duplicate:") {
        answer = open().await?;
    }
    let opened =
        answer.strip_prefix("response:").and_then(|json| serde_json::from_str::<Opened>(json).ok());
    let unnamed = || {
        Error::unavailable("the relay did not name the DM that it opened", "run the command again")
    };
    opened.map(|opened| opened.channel_id).ok_or_else(unnamed)
}

/// Lets `key` into a members-only relay. The link's key must be its admin.
pub async fn admit(link: &Link, key: Key) -> Result<()> {
    order(link, kind::ADMIT, [Tag::public_key(key.0), tag("role", ["member"])]).await.map(drop)
}

/// The nonce keeps the relay from taking a repeated order for a resent one.
pub(super) async fn order(
    link: &Link,
    kind: u16,
    tags: impl IntoIterator<Item = Tag>,
) -> Result<String> {
    let draft =
        draft(kind, "").tags(tags).tag(tag("nonce", [rand::random::<u64>()])).allow_self_tagging();
    Ok(link.publish(&link.sign(draft)?).await?)
}

fn records(kind: u16) -> Filter {
    Filter::new().kind(kind.into())
}

async fn record(link: &Link, kind: u16, channel: Uuid) -> Result<Option<Event>, RequestError> {
    Ok(link.query(records(kind).identifier(channel)).await?.pop())
}

/// A channel's type is its first `t` tag. Later ones are topics.
fn is_of_type(record: &Event, name: &str) -> bool {
    values(record, "t").next() == Some(name)
}

/// A Buzz whose records say nothing of guests lets them post like anyone else.
fn mutes_guests(record: &Event) -> bool {
    match values(record, "guest_replies").next() {
        Some(allowed) => allowed != "true",
        None => values(record, "join_role").next().is_some(),
    }
}

fn with_role(roster: &Event, wanted: &str) -> Vec<Key> {
    let member = |tag: &Tag| match tag.as_slice() {
        [name, key, _, role, ..] if name == "p" && role == wanted => key.parse().ok(),
        _ => None,
    };
    roster.tags.iter().filter_map(member).collect()
}

/// Of records that come oldest first, the newest for each channel.
fn by_channel(records: Vec<Event>) -> BTreeMap<Uuid, Event> {
    records
        .into_iter()
        .filter_map(|record| Some((record.tags.identifier()?.parse().ok()?, record)))
        .collect()
}
