//! What an owner keeps on the relay, so that any of the owner's computers can
//! steer: the hosts, a copy of each agent's key, and the published profiles.
//! Each record is encrypted to the owner, since every member can read it.

use nostr::nips::nip44;
use nostr::{Event, EventBuilder, Filter, Keys, Kind, Tag};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::{Context, Digest, Key, Name, Result, Seconds};

/// Something that the owner keeps on the relay, encrypted to the owner.
pub trait OwnerRecord: Serialize + DeserializeOwned {
    const TOPIC: &'static str;

    /// A later record with the same id takes this one's place.
    fn id(&self) -> String;

    fn all(owner: Key) -> Filter {
        Filter::new()
            .kind(Kind::ApplicationSpecificData)
            .author(owner.0)
            .hashtag(format!("beehive-{}", Self::TOPIC))
    }

    fn one(owner: Key, id: &str) -> Filter {
        Filter::new()
            .kind(Kind::ApplicationSpecificData)
            .author(owner.0)
            .identifier(address::<Self>(id))
    }

    fn write(&self, owner: &Keys) -> Result<EventBuilder> {
        let text = serde_json::to_string(self).context("cannot encode a record")?;
        let tags = [
            Tag::identifier(address::<Self>(&self.id())),
            Tag::hashtag(format!("beehive-{}", Self::TOPIC)),
        ];
        Ok(EventBuilder::new(Kind::ApplicationSpecificData, seal(owner, Key::of(owner), &text)?)
            .tags(tags))
    }

    fn read(event: &Event, owner: &Keys) -> Option<Self> {
        serde_json::from_str(&unseal(owner, Key::of(owner), &event.content).ok()?).ok()
    }
}

fn address<R: OwnerRecord>(id: &str) -> String {
    format!("beehive/{}/{id}", R::TOPIC)
}

/// A host that the owner has added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairedHost {
    pub name: Name,
    pub key: Key,
    /// A record cannot be deleted from every relay, but it can be replaced.
    pub removed: bool,
}

impl OwnerRecord for PairedHost {
    const TOPIC: &'static str = "host";

    fn id(&self) -> String {
        self.key.hex()
    }
}

/// A key that `agent add` made, so that a lost host loses no identity.
#[derive(Serialize, Deserialize)]
pub struct KeptKey {
    pub agent: Key,
    pub secret: String,
}

impl OwnerRecord for KeptKey {
    const TOPIC: &'static str = "key";

    fn id(&self) -> String {
        self.agent.hex()
    }
}

/// A piece of one revision of a profile.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProfilePart {
    pub name: Name,
    /// Counts the revisions of that name, from 1.
    pub number: u64,
    /// Of the whole text.
    pub digest: Digest,
    pub at: Seconds,
    pub part: usize,
    pub text: String,
}

impl ProfilePart {
    /// Escaped bytes of text, which fit a frame when encrypted.
    pub const LIMIT: usize = 30_000;
}

impl OwnerRecord for ProfilePart {
    const TOPIC: &'static str = "profile";

    /// A hash, since an id is public and a profile's name is not.
    fn id(&self) -> String {
        Digest::of(format!("{}/{}/{}/{}", self.name, self.number, self.digest, self.part))
            .to_string()
    }
}

/// Encrypts `text` by NIP-44.
pub fn seal(from: &Keys, to: Key, text: &str) -> Result<String> {
    nip44::encrypt(from.secret_key(), &to.0, text, nip44::Version::V2).context("cannot encrypt")
}

pub fn unseal(me: &Keys, from: Key, sealed: &str) -> Result<String> {
    nip44::decrypt(me.secret_key(), &from.0, sealed).context("cannot decrypt")
}

/// Stamps a replaceable event later than the one that it replaces: within one
/// second a relay would keep whichever has the lower id.
pub fn superseding(new: EventBuilder, old: Option<&Event>, now: Seconds) -> EventBuilder {
    new.custom_created_at(old.map_or(now, |old| now.max(old.created_at.as_secs() + 1)).into())
}
