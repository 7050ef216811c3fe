//! What passes only between an agent and its owner: observer frames, usage, and the request to
//! archive the agent's identity.

use std::ops::RangeInclusive;

use nostr::{Event, Filter, Tag};

use super::archive::PlacedEvent;
use super::rules::{ADMIN_WINDOW, ClientUpdate, EventWrite};
use super::{RefusalReason, RelayResult, require};
use crate::model::buzz::message::{draft, keys, kind, tag, values};
use crate::model::{Attestation, Key};
use crate::store::now;

/// How far an observer frame's stamp may be from the relay's clock.
const FRAME_WINDOW: u64 = 300;
/// The lengths that a NIP-44 text can have.
const ENCRYPTED: RangeInclusive<usize> = 132..=87_472;

impl PlacedEvent {
    /// Knowing its id opens a gift wrap's envelope to anyone, but never a usage event.
    pub(super) fn is_readable_by(&self, reader: Key) -> bool {
        self.event.kind.as_u16() != kind::TURN_USAGE || keys(&self.event).eq([reader])
    }
}

impl EventWrite<'_> {
    /// The owner whose attestation let the agent in.
    pub(super) fn owner_of(&self, agent: Key) -> RelayResult<Option<Key>> {
        let owner: Option<String> =
            self.archive.value("SELECT owner FROM owners WHERE agent = ?", [agent.hex()])?;
        Ok(owner.and_then(|owner| owner.parse().ok()))
    }

    /// False for a frame whose type does not suit its direction, which Buzz accepts and drops.
    pub(super) fn is_known_frame(&self, frame: &Event) -> RelayResult<bool> {
        require(
            frame.created_at.as_secs().abs_diff(now()) <= FRAME_WINDOW,
            "invalid: observer frame timestamp outside ±5 minute freshness window",
        )?;
        require(
            ENCRYPTED.contains(&frame.content.len()),
            "invalid: observer content must be NIP-44 encrypted",
        )?;
        let recipient = sole_key(frame, "p")?;
        let agent = sole_key(frame, "agent")?;
        let (owner, expected) = match (self.actor == agent, recipient == agent) {
            (true, false) => (recipient, "telemetry"),
            (false, true) => (self.actor, "control"),
            _ => {
                return Err("invalid: observer frame must be agent-to-owner telemetry or \
                            owner-to-agent control"
                    .into());
            }
        };
        if sole(frame, "frame")? != expected {
            return Ok(false);
        }
        require(
            self.owner_of(agent)? == Some(owner),
            "restricted: observer frame is not authorized for this agent owner",
        )
        .map(|()| true)
    }

    pub(super) fn may_report_usage(&self, usage: &Event) -> RelayResult {
        require(
            values(usage, "h").next().is_none(),
            "invalid: agent-turn-metric event must not have an `h` tag",
        )?;
        let owner = sole_key(usage, "p")?;
        require(
            sole_key(usage, "agent")? == self.actor,
            "invalid: agent-turn-metric `agent` tag must equal event pubkey",
        )?;
        require(
            ENCRYPTED.contains(&usage.content.len()),
            "invalid: agent-turn-metric content must be NIP-44 encrypted",
        )?;
        require(
            self.owner_of(self.actor)? == Some(owner),
            "restricted: agent-turn-metric `p` tag must be the registered owner of this agent",
        )
    }

    /// Adds a key to the list of those that clients no longer offer (NIP-IA), or takes it off. A
    /// listed key can still sign in.
    pub(super) fn archive_identity(&mut self, admin: Option<Key>, request: Event) -> RelayResult {
        let timely = request.created_at.as_secs().abs_diff(now()) <= ADMIN_WINDOW;
        require(timely, "invalid: event timestamp out of range")?;
        require(
            request.tags.iter().filter(|tag| tag.as_slice()[0] == "-").count() == 1,
            "invalid: request must include exactly one NIP-70 protected event tag",
        )?;
        let subject = sole_key(&request, "p")?;
        let consent = if subject == self.actor {
            "self"
        } else if admin == Some(self.actor) {
            "admin"
        } else {
            self.may_archive_as_owner(&request, subject).map(|()| "owner")?
        };
        let list = self.record_of(Key::of(&self.archive.keys), kind::ARCHIVED_LIST)?;
        let archived: Vec<_> = list.iter().flat_map(keys).collect();
        let archives = request.kind.as_u16() == kind::ARCHIVE;
        if archives != archived.contains(&subject) {
            let change = if archives { kind::ARCHIVED } else { kind::UNARCHIVED };
            let notice = draft(change, &request.content).tags([
                Tag::protected(),
                Tag::public_key(subject.0),
                tag("consent", [consent, &self.actor.hex()]),
                tag("e", [request.id]),
            ]);
            let details = ["reason", "replaced-by"]
                .map(|name| values(&request, name).next().map(|value| tag(name, [value])));
            self.issue(notice.tags(details.into_iter().flatten()), None)?;
            let others = archived.into_iter().filter(|key| *key != subject);
            let listed = others.chain(archives.then_some(subject)).map(|it| Tag::public_key(it.0));
            let list = draft(kind::ARCHIVED_LIST, "").tag(Tag::protected()).tags(listed);
            self.issue(list.custom_created_at(self.next_stamp(kind::ARCHIVED_LIST, "")?), None)?;
        }
        let placed = PlacedEvent { event: request, channel: None, depth: 0 };
        if self.archive.insert(&placed)? {
            self.effects.push(ClientUpdate::Deliver(Box::new(placed)));
        }
        Ok(())
    }

    /// Both the request and the agent's present profile must carry the signer's attestation of it.
    fn may_archive_as_owner(&self, request: &Event, agent: Key) -> RelayResult {
        sole(request, "auth")?;
        let claim = request.tags.iter().find_map(|tag| Attestation::from_tag(tag.as_slice()));
        require(
            claim.is_some_and(|claim| claim.owner == self.actor && claim.holds_for(agent)),
            "invalid: request auth owner must equal request signer",
        )?;
        let profile = self.record_of(agent, kind::PROFILE)?;
        let profile = profile.ok_or("invalid: target has no live kind:0 profile")?;
        require(
            Attestation::on(&profile).is_some_and(|live| live.owner == self.actor),
            "invalid: live kind:0 no longer attests to request signer",
        )
    }

    fn record_of(&self, author: Key, kind: u16) -> RelayResult<Option<Event>> {
        let filter = Filter::new().author(author.0).kind(kind.into());
        Ok(self.archive.find(&filter)?.pop().map(|placed| placed.event))
    }
}

/// The value of a tag that the event must have exactly once.
fn sole<'a>(event: &'a Event, name: &'a str) -> RelayResult<&'a str> {
    let mut all = values(event, name);
    match (all.next(), all.next()) {
        (Some(value), None) => Ok(value),
        _ => Err(RefusalReason(format!("invalid: the event must have exactly one `{name}` tag"))),
    }
}

fn sole_key(event: &Event, name: &str) -> RelayResult<Key> {
    let key = Some(sole(event, name)?).filter(|hex| hex.len() == 64);
    key.and_then(|hex| hex.parse().ok())
        .ok_or_else(|| RefusalReason(format!("invalid: the `{name}` tag must be a hex pubkey")))
}
