//! An agent's memory, in Buzz's own format (NIP-AE): notes on the relay that the agent signs,
//! and that only it and its owner can read.
//!
//! A note under `mem/channel/ID/` belongs to that channel or DM. Every other applies everywhere.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use hmac::{Hmac, Mac};
use nostr::nips::nip44::v2::ConversationKey;
use nostr::{Event, EventBuilder, EventId, Filter, Keys, Kind};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::Sha256;
use uuid::Uuid;

use super::message::{draft, kind, tag, values};
use crate::model::authority::directory::{seal, unseal};
use crate::model::text::{fits_escaped, quoted};
use crate::model::{Context, Error, Key, Result, Seconds};

/// Escaped bytes in a note, which fit a frame when encrypted.
pub const NOTE_LIMIT: usize = 30_000;
/// Notes of one channel, and notes that apply everywhere.
const SCOPE_LIMIT: usize = 200;
/// Notes that are read of one agent, forgotten ones included. The newest count.
const READ_LIMIT: usize = 5000;
/// Names that are ever used in one channel, forgotten ones included, and in all channels. They
/// keep channels' notes from crowding out the owner's.
const NAME_LIMITS: [usize; 2] = [1000, 4000];
const CORE: &str = "core";
const CHANNEL_PREFIX: &str = "mem/channel/";

/// A note's whole name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Slug(String);

/// The latest version of a note.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Note {
    pub slug: Slug,
    /// Empty once it is forgotten.
    pub text: String,
    pub at: Seconds,
    #[serde(skip)]
    pub id: EventId,
}

/// The notes of one agent, as the agent or its owner reads them.
#[derive(Debug)]
pub struct Memory {
    agent: Key,
    owner: Key,
    notes: BTreeMap<Slug, Note>,
}

impl Slug {
    /// The note that people call `name`, in a channel or with none everywhere.
    pub fn of(channel: Option<Uuid>, name: &str) -> Result<Self> {
        let name = name.to_lowercase().split_whitespace().collect::<Vec<_>>().join("-");
        let slug = match channel {
            Some(channel) => format!("{CHANNEL_PREFIX}{channel}/{name}").parse(),
            None if name == CORE || name.starts_with("mem/") => name.parse(),
            None => format!("mem/{name}").parse(),
        };
        slug.map_err(|_: Error| no_name(&name))
    }

    /// None if it applies everywhere.
    pub fn channel(&self) -> Option<Uuid> {
        self.0.strip_prefix(CHANNEL_PREFIX)?.split('/').next()?.parse().ok()
    }

    /// What it is called within its channel, or everywhere.
    pub fn name(&self) -> &str {
        let skipped = if self.channel().is_some() { 4 } else { 2 };
        self.0.splitn(skipped, '/').last().unwrap_or(CORE)
    }

    /// Its `d` tag, which tells nothing to anyone but the agent and its owner.
    fn address(&self, me: &Keys, other: Key) -> Result<String> {
        let key = ConversationKey::derive(me.secret_key(), &other.0).context("cannot encrypt")?;
        let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).context("cannot encrypt")?;
        let mac = mac.chain_update("agent-memory/v1/d-tag\0").chain_update(&self.0);
        Ok(hex::encode(mac.finalize().into_bytes()))
    }
}

impl FromStr for Slug {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_part = |part: &str| {
            part.len() <= 64
                && part.starts_with(is_plain)
                && part.chars().all(|c| is_plain(c) || "_-".contains(c))
        };
        let is_note = text.strip_prefix("mem/").is_some_and(|rest| rest.split('/').all(is_part));
        if text.len() <= 255 && (text == CORE || is_note) {
            return Ok(Self(text.into()));
        }
        Err(no_name(text))
    }
}

fn no_name(text: &str) -> Error {
    let message = format!("{} cannot name a note", quoted(text));
    Error::invalid(message, "use up to 64 of a-z, 0-9, `_` and `-`")
}

impl Display for Slug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What an event decrypts to. A key that comes twice is an error, as the format asks.
#[derive(Deserialize)]
struct Body {
    slug: String,
    profile: Option<String>,
    #[serde(default, deserialize_with = "present")]
    value: Option<Option<String>>,
}

/// Tells a `null` from a missing key.
fn present<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(json).map(Some)
}

impl Memory {
    pub fn new(agent: Key, owner: Key) -> Self {
        Self { agent, owner, notes: BTreeMap::new() }
    }

    pub fn filter(&self) -> Filter {
        let filter = Filter::new().kind(Kind::from(kind::MEMORY)).author(self.agent.0);
        filter.pubkey(self.owner.0).limit(READ_LIMIT)
    }

    /// Takes in an event, and returns whether it changed a note. `me` is the agent or its owner.
    pub fn add(&mut self, event: &Event, me: &Keys) -> bool {
        let Some(note) = self.read(event, me) else { return false };
        let rank = |note: &Note| (note.at, std::cmp::Reverse(note.id));
        let is_newer = self.notes.get(&note.slug).is_none_or(|known| rank(&note) > rank(known));
        if is_newer {
            self.notes.insert(note.slug.clone(), note);
        }
        is_newer
    }

    fn read(&self, event: &Event, me: &Keys) -> Option<Note> {
        let is_ours = event.kind.as_u16() == kind::MEMORY
            && Key(event.pubkey) == self.agent
            && values(event, "p").eq([self.owner.hex().as_str()]);
        let other = if Key::of(me) == self.agent { self.owner } else { self.agent };
        let plain = is_ours.then(|| unseal(me, other, &event.content))?.ok()?;
        let body: Body = serde_json::from_str(&plain).ok()?;
        let slug: Slug = body.slug.parse().ok()?;
        let text = if slug.0 == CORE { body.profile? } else { body.value?.unwrap_or_default() };
        let is_at_its_address = values(event, "d").eq([slug.address(me, other).ok()?.as_str()]);
        is_at_its_address.then(|| Note { slug, text, at: event.created_at.as_secs(), id: event.id })
    }

    /// In order of name, forgotten ones too.
    pub fn versions(&self) -> impl Iterator<Item = &Note> {
        self.notes.values()
    }

    /// In order of name.
    pub fn notes(&self) -> impl Iterator<Item = &Note> {
        self.versions().filter(|note| !note.text.is_empty())
    }

    /// A forgotten one too.
    pub fn version(&self, slug: &Slug) -> Option<&Note> {
        self.notes.get(slug)
    }

    pub fn get(&self, slug: &Slug) -> Option<&Note> {
        self.notes.get(slug).filter(|note| !note.text.is_empty())
    }

    /// Whether a note can be given this text.
    pub fn check(&self, slug: &Slug, text: &str) -> Result<()> {
        if !fits_escaped(text, NOTE_LIMIT) {
            let message = format!("a note has at most {NOTE_LIMIT} bytes");
            return Err(Error::invalid(message, "shorten it, or make two notes of it"));
        }
        let beside =
            self.notes().filter(|it| it.slug.channel() == slug.channel() && it.slug != *slug);
        if !text.is_empty() && beside.count() >= SCOPE_LIMIT {
            let message = format!("there are {SCOPE_LIMIT} notes in that place already");
            return Err(Error::invalid(message, "forget one first"));
        }
        let channels: Vec<_> = self.notes.keys().filter_map(Slug::channel).collect();
        let here = channels.iter().filter(|it| Some(**it) == slug.channel()).count();
        let is_new_name = slug.channel().is_some() && !self.notes.contains_key(slug);
        if is_new_name && (here >= NAME_LIMITS[0] || channels.len() >= NAME_LIMITS[1]) {
            let message = "too many names have been used for notes";
            return Err(Error::invalid(message, "use the name of a note that is or was there"));
        }
        Ok(())
    }

    /// The event that gives a note this text, for the agent to sign. An empty text forgets it.
    pub fn write(
        &self,
        slug: &Slug,
        text: &str,
        agent: &Keys,
        now: Seconds,
    ) -> Result<EventBuilder> {
        self.check(slug, text)?;
        self.write_unchecked(slug, text, agent, now)
    }

    /// For a copy of a note, which another program may have written beyond Beehive's limits.
    pub fn write_unchecked(
        &self,
        slug: &Slug,
        text: &str,
        agent: &Keys,
        now: Seconds,
    ) -> Result<EventBuilder> {
        let body = match slug.0.as_str() {
            CORE => json!({ "slug": slug, "profile": text }),
            _ => json!({ "slug": slug, "value": Some(text).filter(|text| !text.is_empty()) }),
        };
        let tags = [tag("d", [slug.address(agent, self.owner)?]), tag("p", [self.owner.hex()])];
        // Within one second, a relay would keep whichever version has the lower id.
        let at = self.notes.get(slug).map_or(now, |last| now.max(last.at + 1));
        let sealed = seal(agent, self.owner, &body.to_string())?;
        Ok(draft(kind::MEMORY, &sealed).tags(tags).custom_created_at(at.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(number: u8) -> Keys {
        Keys::parse(&format!("{number:064x}")).unwrap()
    }

    #[test]
    fn the_address_is_that_of_buzzs_example() {
        assert_eq!(
            Slug::of(None, "Core").unwrap().address(&keys(1), Key::of(&keys(2))).unwrap(),
            "bdc233238ffe52e272b44cc233c8f33a2bc510b08be04495b225964283be4a90"
        );
    }

    #[test]
    fn the_newest_valid_version_counts() {
        let (agent, owner) = (keys(1), keys(2));
        let mut memory = Memory::new(Key::of(&agent), Key::of(&owner));
        let slug = Slug::of(Some(Uuid::nil()), " Deploy Day ").unwrap();
        assert_eq!((slug.name(), slug.channel()), ("deploy-day", Some(Uuid::nil())));
        let mut written = Vec::new();
        for text in ["Monday", "", "Friday"] {
            let event =
                memory.write(&slug, text, &agent, 5).unwrap().sign_with_keys(&agent).unwrap();
            assert!(memory.add(&event, &owner));
            assert_eq!(memory.get(&slug).map_or("", |note| &note.text), text);
            written.push(event);
        }
        assert!(!memory.add(&written[0], &agent));
        for body in [
            format!(r#"{{"slug":"{slug}","value":"a","value":"b"}}"#),
            format!(r#"{{"slug":"{slug}"}}"#),
            r#"{"slug":"mem/other","value":"a"}"#.into(),
        ] {
            let sealed = seal(&agent, Key::of(&owner), &body).unwrap();
            let event = draft(kind::MEMORY, &sealed).tags(written[0].tags.clone());
            let event = event.custom_created_at(99.into()).sign_with_keys(&agent).unwrap();
            assert!(!memory.add(&event, &owner), "{body}");
        }
    }
}
