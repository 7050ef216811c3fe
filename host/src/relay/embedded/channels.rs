//! Channels and DMs: who may change them, and the records that the relay signs for them.

use std::collections::BTreeSet;

use nostr::{Event, EventBuilder, Tag, Timestamp};
use serde_json::json;
use uuid::Uuid;

use super::archive::PlacedEvent;
use super::rules::{ClientUpdate, EventWrite};
use super::{RelayResult, require};
use crate::model::buzz::message::{channel_of, draft, keys, kind, tag, values};
use crate::model::{Context, Key};
use crate::relay::channels::NAME_LIMIT;
use crate::store::now;

/// The others in one DM.
const PEER_LIMIT: usize = 8;
const MANAGERS: [&str; 2] = ["owner", "admin"];
const OTHER_ROLES: [&str; 3] = ["member", "guest", "bot"];

impl EventWrite<'_> {
    /// The id of the channel that `order` would create.
    pub(super) fn new_channel(&self, order: &Event) -> RelayResult<Uuid> {
        let name = first(order, "name", "");
        require(!name.trim().is_empty(), "invalid: channel name is required")?;
        // Buzz leaves this to its database.
        require(name.chars().count() <= NAME_LIMIT, "error: internal server error")?;
        require(
            ["open", "private"].contains(&first(order, "visibility", "open")),
            "invalid visibility",
        )?;
        require(
            ["stream", "forum"].contains(&first(order, "channel_type", "stream")),
            "invalid channel_type",
        )?;
        let id = channel_of(order).unwrap_or_else(Uuid::new_v4);
        let taken = self.archive.exists("SELECT 1 FROM channels WHERE id = ?", [id.to_string()])?;
        require(!taken, "duplicate: channel already exists").map(|()| id)
    }

    pub(super) fn create_channel(&mut self, id: Uuid, order: &Event) -> RelayResult {
        let private = first(order, "visibility", "open") == "private";
        let row = (
            id.to_string(),
            first(order, "name", ""),
            first(order, "channel_type", "stream"),
            private,
        );
        self.archive.run("INSERT INTO channels VALUES (?, ?, ?, ?, NULL)", row)?;
        self.join(id, &[self.actor], "owner")
    }

    pub(super) fn open_dm(&mut self, order: Event) -> RelayResult<String> {
        let peers = keys(&order).count();
        require(peers > 0, "invalid: pubkeys must contain at least 1 other participant")?;
        require(
            peers <= PEER_LIMIT,
            "invalid: pubkeys may contain at most 8 other participants (9 total)",
        )?;
        let party = Vec::from_iter(keys(&order).chain([self.actor]).collect::<BTreeSet<_>>());
        if !self.archive.insert(&PlacedEvent { event: order, channel: None, depth: 0 })? {
            return Ok("duplicate: already processed".into());
        }
        let listed: String = party.iter().map(Key::hex).collect();
        let known: Option<String> =
            self.archive.value("SELECT id FROM channels WHERE party = ?", [&listed])?;
        let id = Uuid::new_v4();
        if known.is_none() {
            let name =
                if party.len() == 2 { "DM".into() } else { format!("Group DM ({})", party.len()) };
            self.archive.run(
                "INSERT INTO channels VALUES (?, ?, 'dm', 1, ?)",
                (id.to_string(), name, listed),
            )?;
            self.join(id, &party, "member")?;
        }
        let response = json!({ "channel_id": known.as_ref().unwrap_or(&id.to_string()), "created": known.is_none() });
        Ok(format!("response:{response}"))
    }

    pub(super) fn may_change_members(&self, channel: Uuid, order: &Event) -> RelayResult {
        let subject = subject(order)?;
        let owner = self.owner_of(subject)?;
        let owns = owner == Some(self.actor);
        if order.kind.as_u16() == kind::REMOVE_FROM_CHANNEL {
            let role = self.role(channel, self.actor)?;
            if subject != self.actor {
                return require(
                    self.manages(channel)? || (owns && role.is_some()),
                    "invalid: actor not authorized",
                );
            }
            let role = role.ok_or("invalid: actor is not an active member")?;
            let others = "SELECT 1 FROM members WHERE channel = ? AND role = 'owner' AND key != ?";
            let spare = role != "owner"
                || self.archive.exists(others, [channel.to_string(), subject.hex()])?;
            return require(spare, "invalid: cannot remove the last owner");
        }
        let role = first(order, "role", "member");
        if !OTHER_ROLES.contains(&role) {
            require(MANAGERS.contains(&role), "invalid: invalid role")?;
            require(
                self.manages(channel)?,
                "invalid: only owners/admins may grant elevated roles",
            )?;
        }
        let sql =
            "SELECT body ->> 'content' FROM events WHERE author = ? AND kind = ? AND address = ''";
        let profile: Option<String> =
            self.archive.value(sql, (subject.hex(), kind::AGENT_PROFILE))?;
        let profile: serde_json::Value =
            profile.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        match profile["channel_add_policy"].as_str().filter(|_| subject != self.actor) {
            Some("owner_only") if owner.is_none() => {
                Err("invalid: policy:owner_only — agent has no owner set".into())
            }
            Some("owner_only") => require(
                owns,
                "invalid: policy:owner_only — only the agent owner can add this agent",
            ),
            Some("nobody") => {
                Err("invalid: policy:nobody — this agent has disabled external channel additions"
                    .into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn add_member(&mut self, channel: Uuid, order: &Event) -> RelayResult {
        self.join(channel, &[subject(order)?], first(order, "role", "member"))
    }

    pub(super) fn remove_member(&mut self, channel: Uuid, order: &Event) -> RelayResult {
        let key = subject(order)?;
        if self.archive.run(
            "DELETE FROM members WHERE channel = ? AND key = ?",
            [channel.to_string(), key.hex()],
        )? {
            self.effects.push(ClientUpdate::Evict(channel, key));
            self.write_records(channel)?;
            self.notify(channel, key, kind::REMOVED, "member_removed")?;
        }
        Ok(())
    }

    pub(super) fn manages(&self, channel: Uuid) -> RelayResult<bool> {
        Ok(self.role(channel, self.actor)?.is_some_and(|role| MANAGERS.contains(&role.as_str())))
    }

    pub(super) fn is_guest(&self, channel: Uuid) -> RelayResult<bool> {
        Ok(self.role(channel, self.actor)?.is_some_and(|role| role == "guest"))
    }

    fn role(&self, channel: Uuid, key: Key) -> RelayResult<Option<String>> {
        self.archive.value(
            "SELECT role FROM members WHERE channel = ? AND key = ?",
            [channel.to_string(), key.hex()],
        )
    }

    fn join(&mut self, channel: Uuid, keys: &[Key], role: &str) -> RelayResult {
        for key in keys {
            self.archive.run(
                "REPLACE INTO members VALUES (?, ?, ?)",
                (channel.to_string(), key.hex(), role),
            )?;
        }
        self.write_records(channel)?;
        keys.iter().try_for_each(|key| self.notify(channel, *key, kind::ADDED, "member_added"))
    }

    fn write_records(&mut self, channel: Uuid) -> RelayResult {
        let db = &self.archive.db;
        let id = channel.to_string();
        let sql = "SELECT name, type, private FROM channels WHERE id = ?";
        let (name, sort, private): (String, String, bool) =
            db.query_row(sql, [&id], |row| row.try_into())?;
        let mut roster =
            db.prepare_cached("SELECT key, role FROM members WHERE channel = ? ORDER BY rowid")?;
        let members: Vec<(String, String)> =
            roster.query_map([&id], |row| row.try_into())?.collect::<Result<_, _>>()?;

        let flag = |name| tag(name, [""; 0]);
        let mut about = vec![tag("name", [name]), flag(if private { "private" } else { "public" })];
        if sort == "dm" {
            about.push(flag("hidden"));
            about.extend(members.iter().map(|(key, _)| tag("p", [key])));
        }
        about.extend([flag("closed"), tag("t", [sort]), tag("guest_replies", [false])]);
        let members = members.iter().map(|(key, role)| tag("p", [key, "", role])).collect();
        for (kind, tags) in [(kind::CHANNEL, about), (kind::CHANNEL_MEMBERS, members)] {
            let at = self.next_stamp(kind, &id)?;
            self.issue(
                draft(kind, "").tag(Tag::identifier(&id)).tags(tags).custom_created_at(at),
                Some(channel),
            )?;
        }
        Ok(())
    }

    /// Each of the relay's records must be newer than the last to replace it, even within a second.
    pub(super) fn next_stamp(&self, kind: u16, address: &str) -> RelayResult<Timestamp> {
        let sql = "SELECT at FROM events WHERE author = ? AND kind = ? AND address = ?";
        let last: Option<i64> =
            self.archive.value(sql, (self.archive.keys.public_key().to_hex(), kind, address))?;
        Ok(Timestamp::from(last.map_or(0, |last| last.unsigned_abs() + 1).max(now())))
    }

    fn notify(&mut self, channel: Uuid, key: Key, kind: u16, what: &str) -> RelayResult {
        let content = json!({ "type": what, "channel_id": channel, "actor": self.actor.hex() });
        self.issue(
            draft(kind, &content.to_string()).tags([Tag::public_key(key.0), tag("h", [channel])]),
            None,
        )
    }

    /// Signs, stores and delivers an event of the relay's own.
    pub(super) fn issue(&mut self, draft: EventBuilder, channel: Option<Uuid>) -> RelayResult {
        let placed = PlacedEvent {
            event: draft.sign_with_keys(&self.archive.keys).context("cannot sign")?,
            channel,
            depth: 0,
        };
        if self.archive.insert(&placed)? {
            self.effects.push(ClientUpdate::Deliver(Box::new(placed)));
        }
        Ok(())
    }
}

fn first<'a>(event: &'a Event, name: &'a str, default: &'a str) -> &'a str {
    values(event, name).next().unwrap_or(default)
}

fn subject(order: &Event) -> RelayResult<Key> {
    Ok(keys(order).next().ok_or("invalid: missing p tag")?)
}
