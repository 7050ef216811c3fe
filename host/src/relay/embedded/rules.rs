//! Which events Buzz accepts, and what follows from each.

use nostr::{Event, EventId, Kind, Tag};
use uuid::Uuid;

use super::archive::{Archive, PlacedEvent};
use super::{RefusalReason, RelayResult, require};
use crate::model::Key;
use crate::model::buzz::message::{Message, channel_of, draft, keys, kind, marked, values};
use crate::relay::EVENT_WINDOW;
use crate::store::now;

const DEPTH_LIMIT: u32 = 100;
const EMOJI_LIMIT: usize = 64;
const ADDRESS_LIMIT: usize = 1024;
/// How far the stamp of an admin's order may be from the relay's clock.
pub(super) const ADMIN_WINDOW: u64 = 120;

const NOT_A_MEMBER: &str = "restricted: not a channel member";

/// One event's transaction.
pub(super) struct EventWrite<'a> {
    pub archive: &'a Archive,
    /// The key that signed in.
    pub actor: Key,
    pub effects: Vec<ClientUpdate>,
}

/// What clients are told once the change is on disk.
pub(super) enum ClientUpdate {
    Deliver(Box<PlacedEvent>),
    /// End this key's subscriptions to the channel.
    Evict(Uuid, Key),
}

impl<'a> EventWrite<'a> {
    /// The text of the OK, and the effects. A refused event changes nothing.
    pub(super) fn make(
        archive: &'a Archive,
        admin: Option<Key>,
        actor: Key,
        event: Event,
    ) -> RelayResult<(String, Vec<ClientUpdate>)> {
        let own = Key(event.pubkey) == actor || event.kind == Kind::GiftWrap;
        require(own, "invalid: event pubkey does not match authenticated identity")?;
        require(
            event.kind != Kind::Authentication,
            "invalid: AUTH events cannot be submitted via EVENT",
        )?;
        event.verify().map_err(|cause| RefusalReason(format!("invalid: {cause}")))?;
        let mut change = Self { archive, actor, effects: Vec::new() };
        if event.kind.as_u16() == kind::OBSERVER && !change.is_known_frame(&event)? {
            return Ok((String::new(), vec![]));
        }
        if event.kind.is_ephemeral() {
            let is_global = [kind::PRESENCE, kind::OBSERVER].contains(&event.kind.as_u16());
            let channel = channel_of(&event).filter(|_| !is_global);
            change.may_enter(channel)?;
            return Ok((
                String::new(),
                vec![ClientUpdate::Deliver(Box::new(PlacedEvent { event, channel, depth: 0 }))],
            ));
        }
        let timely = event.created_at.as_secs().abs_diff(now()) <= EVENT_WINDOW;
        require(timely, "invalid: event timestamp too far from server time")?;
        let transaction = archive.db.unchecked_transaction()?;
        let answer = match event.kind.as_u16() {
            kind::ADMIT | kind::EXPEL => change.administer(admin, &event).map(|()| String::new()),
            kind::OPEN_DM => change.open_dm(event),
            kind::ARCHIVE | kind::UNARCHIVE => {
                change.archive_identity(admin, event).map(|()| String::new())
            }
            _ => change.store(event),
        }?;
        transaction.commit()?;
        Ok((answer, change.effects))
    }

    fn store(&mut self, event: Event) -> RelayResult<String> {
        let placed = self.place(event)?;
        if !self.archive.insert(&placed)? {
            return Ok("duplicate:".into());
        }
        self.archive.attach_files(&placed.event)?;
        match (placed.event.kind.as_u16(), placed.channel) {
            (kind::CREATE_CHANNEL, Some(channel)) => self.create_channel(channel, &placed.event)?,
            (kind::ADD_TO_CHANNEL, Some(channel)) => self.add_member(channel, &placed.event)?,
            (kind::REMOVE_FROM_CHANNEL, Some(channel)) => {
                self.remove_member(channel, &placed.event)?
            }
            (kind::DELETION | kind::DELETE_MESSAGE, _) => {
                self.archive.run(
                    "UPDATE events SET deleted = 1 WHERE id = ?",
                    [target(&placed.event)?.to_hex()],
                )?;
            }
            _ => {}
        }
        self.effects.push(ClientUpdate::Deliver(Box::new(placed)));
        Ok(String::new())
    }

    /// Checks an event by the rules of its kind, and finds its channel.
    fn place(&self, event: Event) -> RelayResult<PlacedEvent> {
        let named = || {
            let channel =
                channel_of(&event).ok_or("invalid: channel-scoped events must include an h tag")?;
            self.may_enter(Some(channel)).map(|()| channel)
        };
        let mut depth = 0;
        let channel = match event.kind.as_u16() {
            kind::WRAP | kind::AGENT_PROFILE => None,
            kind::PROFILE => {
                let json = serde_json::from_str::<serde::de::IgnoredAny>(&event.content).is_ok();
                require(json, "invalid: kind:0 content must be valid JSON").map(|()| None)?
            }
            kind::SHARED_RECORD | kind::APP_DATA | kind::MEMORY | kind::MANAGED_AGENT => {
                let short = values(&event, "d").all(|address| address.len() <= ADDRESS_LIMIT);
                require(short, "invalid: d tag too long").map(|()| None)?
            }
            kind::TURN_USAGE => self.may_report_usage(&event).map(|()| None)?,
            kind::MESSAGE | kind::RICH_MESSAGE | kind::FORUM_POST | kind::FORUM_COMMENT => {
                let channel = named()?;
                require(
                    !self.is_guest(channel)?,
                    "restricted: only members can post in this channel",
                )?;
                depth = self.depth(channel, &event)?;
                Some(channel)
            }
            kind::EDIT => {
                let channel = named()?;
                let author =
                    self.author_in(channel, &event, "invalid: edit target event not found")?;
                require(author == self.actor, "invalid: must be event author to edit")
                    .map(|()| Some(channel))?
            }
            kind::DELETE_MESSAGE => {
                let channel = named()?;
                let author = self.author_in(channel, &event, "invalid: target event not found")?;
                let allowed = author == self.actor || self.manages(channel)?;
                require(allowed, "invalid: must be event author or channel owner/admin")
                    .map(|()| Some(channel))?
            }
            kind::DELETION => {
                let (target, _) =
                    self.archive.get(target(&event)?)?.ok_or("invalid: target event not found")?;
                self.may_enter(target.channel)?;
                require(target.event.pubkey == event.pubkey, "invalid: must be event author")
                    .map(|()| target.channel)?
            }
            kind::REACTION => self.reaction(&event)?,
            kind::CREATE_CHANNEL => Some(self.new_channel(&event)?),
            kind::ADD_TO_CHANNEL | kind::REMOVE_FROM_CHANNEL => {
                let channel = named()?;
                self.may_change_members(channel, &event).map(|()| Some(channel))?
            }
            kind::ADDED | kind::REMOVED => {
                return Err("invalid: membership notifications are relay-signed only".into());
            }
            _ => return Err("restricted: unknown event kind".into()),
        };
        Ok(PlacedEvent { event, channel, depth })
    }

    /// A message is threaded only by a `reply` marker, and must then name its parent's root.
    fn depth(&self, channel: Uuid, event: &Event) -> RelayResult<u32> {
        let Some(parent) = marked(event, "reply") else { return Ok(0) };
        let root = marked(event, "root").unwrap_or(parent);
        let parent = self.present(parent, "invalid: reply parent not found")?;
        require(
            parent.channel == Some(channel),
            "invalid: parent event belongs to a different channel",
        )?;
        let true_root = Message::read(&parent.event).map_or(parent.event.id, |it| it.root);
        require(root == true_root, "invalid: root tag does not match thread ancestry")?;
        require(parent.depth < DEPTH_LIMIT, "invalid: thread depth limit exceeded")
            .map(|()| parent.depth + 1)
    }

    /// The channel of a reaction's target.
    fn reaction(&self, event: &Event) -> RelayResult<Option<Uuid>> {
        let id = values(event, "e").filter_map(|id| EventId::from_hex(id).ok()).last();
        let id = id.ok_or("invalid: reaction must reference a target event via e tag")?;
        let missing = "invalid: reaction target event not found";
        let channel = self.present(id, missing)?.channel;
        self.may_enter(channel)?;
        require(!channel.map_or(Ok(false), |channel| self.is_guest(channel))?, missing)?;
        require(
            event.content.chars().count() <= EMOJI_LIMIT,
            "invalid: reaction emoji exceeds 64 characters",
        )?;
        let sql = "SELECT 1 FROM tags CROSS JOIN events ON number = event
                   WHERE name = 'e' AND value = ? AND tags.kind = 7
                   AND author = ? AND NOT deleted AND body ->> 'content' = ?";
        let repeated = self.archive.exists(sql, (id.to_hex(), self.actor.hex(), &event.content))?;
        require(!repeated, "duplicate: reaction already exists").map(|()| channel)
    }

    /// Who wrote the event in `channel` that `event` edits or deletes.
    fn author_in(&self, channel: Uuid, event: &Event, missing: &str) -> RelayResult<Key> {
        let target = self.present(target(event)?, missing)?;
        require(
            target.channel == Some(channel),
            "invalid: target event belongs to a different channel",
        )?;
        Ok(Key(target.event.pubkey))
    }

    fn administer(&mut self, admin: Option<Key>, order: &Event) -> RelayResult {
        let timely = order.created_at.as_secs().abs_diff(now()) <= ADMIN_WINDOW;
        require(timely, "invalid: event timestamp out of range")?;
        let key = keys(order).next().ok_or("invalid: missing or invalid p tag")?;
        require(
            admin == Some(self.actor),
            "invalid: actor not authorized: must be admin or owner",
        )?;
        let notice = |kind| draft(kind, "").tags([Tag::protected(), Tag::public_key(key.0)]);
        if order.kind.as_u16() == kind::EXPEL {
            let known = self.archive.run("DELETE FROM admitted WHERE key = ?", [key.hex()])?;
            require(known, "invalid: member not found")?;
            return self.issue(notice(kind::EXPELLED), None);
        }
        require(values(order, "role").all(|role| role == "member"), "invalid: invalid role")?;
        let new = self.archive.run("INSERT OR IGNORE INTO admitted VALUES (?)", [key.hex()])?;
        if new { self.issue(notice(kind::ADMITTED), None) } else { Ok(()) }
    }

    fn may_enter(&self, channel: Option<Uuid>) -> RelayResult {
        require(
            channel.map_or(Ok(true), |channel| self.archive.can_enter(channel, self.actor))?,
            NOT_A_MEMBER,
        )
    }

    fn present(&self, id: EventId, otherwise: &str) -> RelayResult<PlacedEvent> {
        Ok(self.archive.get(id)?.filter(|(_, deleted)| !deleted).ok_or(otherwise)?.0)
    }
}

fn target(event: &Event) -> RelayResult<EventId> {
    let mut ids = values(event, "e").map(EventId::from_hex);
    match (ids.next(), ids.next()) {
        (Some(Ok(id)), None) => Ok(id),
        _ => Err("invalid: the event must reference exactly one target".into()),
    }
}
