//! Who may ask an agent, as its own listing (kind 10100) and its owner's (kind 30177) say it.

use nostr::Event;
use serde_json::{Map, Value, json};

use super::message::{kind, values};
use crate::model::agent::selection::Audience;
use crate::model::{Attestation, Key};

const POLICY: &str = "respond_to";
const ALLOWLIST: &str = "respond_to_allowlist";
/// Bytes of JSON-escaped content in a listing. With its tags it stays inside Buzz's frame.
const CONTENT_LIMIT: usize = 64_000;
/// What one key adds to that: its hex, two escaped quotes and a comma.
const KEY_BYTES: usize = 69;

/// Writes the audience into a listing that has all its other fields. Buzz's clients offer the
/// agent only to those who are listed, so it returns how many found no room.
pub fn set_audience(listing: &mut Map<String, Value>, audience: &Audience) -> usize {
    listing.insert(POLICY.into(), audience.in_buzz().into());
    listing.insert(ALLOWLIST.into(), json!([]));
    let Audience::Listed(people) = audience else { return 0 };
    let escaped = json!(json!(listing).to_string()).to_string();
    let room = CONTENT_LIMIT.saturating_sub(escaped.len()) / KEY_BYTES;
    listing.insert(ALLOWLIST.into(), people.iter().take(room).map(Key::hex).collect());
    people.len().saturating_sub(room)
}

/// Whether a listing says that everyone may ask.
pub fn is_for_anyone(listing: &Map<String, Value>) -> bool {
    listing.get(POLICY).is_some_and(|policy| policy == Audience::Anyone.in_buzz())
}

/// Whether an agent's own listing shows that this person, who is not its owner, may not ask.
pub fn shuts_out(listing: &Event, person: Key) -> bool {
    let is_full = json!(listing.content).to_string().len() + 2 * KEY_BYTES > CONTENT_LIMIT;
    !is_full && admits(listing, person) == Some(false)
}

/// A member of a channel, with its profile, its listing and the owner's listing of it.
pub struct Member<'a> {
    pub key: Key,
    /// It has that role in the channel.
    pub is_bot: bool,
    pub records: Vec<&'a Event>,
}

impl Member<'_> {
    /// Whether it may be one of the owner's agents, and is not known to answer `asker`. Buzz's own
    /// agents obey every key that their owner has attested, whoever is behind its words.
    pub fn is_closed_to(&self, asker: Key, owner: Key) -> bool {
        let of_kind = |kind: u16| self.records.iter().filter(move |it| it.kind.as_u16() == kind);
        let profile = of_kind(kind::PROFILE).next();
        let claims_owner = profile.is_some_and(|profile| {
            values(profile, "auth").any(|claimed| claimed.eq_ignore_ascii_case(&owner.hex()))
        });
        // An agent can be told who its owner is without showing it.
        let is_of_unknown_owner = (self.is_bot || of_kind(kind::AGENT_PROFILE).next().is_some())
            && profile.is_none_or(|profile| Attestation::on(profile).is_none());
        let may_be_the_owners =
            claims_owner || is_of_unknown_owner || of_kind(kind::MANAGED_AGENT).next().is_some();
        let listings = of_kind(kind::AGENT_PROFILE).chain(of_kind(kind::MANAGED_AGENT));
        let verdicts: Vec<_> = listings.filter_map(|listing| admits(listing, asker)).collect();
        let is_open = !verdicts.is_empty() && !verdicts.contains(&false);
        may_be_the_owners && !is_open && asker != owner && ![asker, owner].contains(&self.key)
    }
}

/// None if the listing does not say who may ask.
fn admits(listing: &Event, person: Key) -> Option<bool> {
    let listing: Map<String, Value> = serde_json::from_str(&listing.content).ok()?;
    let is_listed = listing.get(POLICY)? == "allowlist"
        && (listing.get(ALLOWLIST).and_then(Value::as_array))
            .is_some_and(|people| people.contains(&person.hex().into()));
    Some(is_listed || is_for_anyone(&listing))
}

#[cfg(test)]
mod tests {
    use nostr::{JsonUtil, Keys, Tag};

    use super::*;
    use crate::model::buzz::message::draft;

    #[test]
    fn a_long_allowlist_fills_the_frame_and_no_more() {
        let (keys, owner) = (Keys::generate(), Keys::generate());
        let people: Vec<_> = (0..Audience::LIMIT).map(|_| Key::of(&Keys::generate())).collect();
        for (other, count, expected) in [(0, 900, 0..1), (0, 1000, 1..100), (9000, 900, 1..900)] {
            let mut listing = Map::from_iter([("about".into(), "\"".repeat(other).into())]);
            let audience = Audience::Listed(people[..count].iter().copied().collect());
            let left_out = set_audience(&mut listing, &audience);
            assert!(expected.contains(&left_out), "{left_out}");
            assert_eq!(listing[ALLOWLIST].as_array().unwrap().len() + left_out, count);
            let tags =
                [Attestation::new(&owner, people[0]).tag(), Tag::identifier(people[0].hex())];
            let event = draft(kind::MANAGED_AGENT, &json!(listing).to_string()).tags(tags);
            assert!(event.sign_with_keys(&keys).unwrap().as_json().len() + 16 < 65_536);
        }
    }
}
