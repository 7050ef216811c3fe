//! Slots, the receipts of their commands, and the profiles that they name.

use std::collections::BTreeMap;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Store, all, clock, encode, one, run};
use crate::model::agent::channel_workspace::ChannelWorkspaces;
use crate::model::authority::assignment::Cursor;
use crate::model::authority::command::Receipt;
use crate::model::slot::{Slot, SlotEffect};
use crate::model::{Digest, Error, Key, Name, Result};

/// The slots that one host can have.
const SLOT_LIMIT: u32 = 10_000;

/// A receipt on its way over the relay.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutboxEntry {
    pub to: Key,
    pub receipt: Receipt,
}

impl Store {
    /// In order of name.
    pub fn slots(&self) -> Result<Vec<Slot>> {
        self.read(|db| all(db, "SELECT body FROM slots ORDER BY name", []))
    }

    pub fn slot(&self, agent: Key) -> Result<Option<Slot>> {
        self.read(|db| one(db, "SELECT body FROM slots WHERE agent = ?", [agent.to_string()]))
    }

    pub fn slot_named(&self, name: &Name) -> Result<Option<Slot>> {
        self.read(|db| one(db, "SELECT body FROM slots WHERE name = ?", [name.as_str()]))
    }

    pub fn agent_names(&self) -> Result<BTreeMap<Key, Name>> {
        let sql = "SELECT json_array(agent, name) FROM slots";
        Ok(self.read(|db| all::<(Key, Name)>(db, sql, []))?.into_iter().collect())
    }

    /// The workspace that the owner has given an agent for one channel.
    pub fn channel_workspace(&self, agent: Key, channel: Uuid) -> Result<Option<Name>> {
        let chosen =
            self.slot(agent)?.and_then(|mut slot| slot.channel_workspaces.remove(&channel));
        Ok(chosen.map(|chosen| chosen.workspace))
    }

    /// By agent, of those that are assigned to this host and have any.
    pub fn channel_workspaces(&self) -> Result<BTreeMap<Key, ChannelWorkspaces>> {
        let has_any = |slot: &Slot| slot.is_holder() && !slot.channel_workspaces.is_empty();
        let slots = self.slots()?.into_iter().filter(has_any);
        Ok(slots.map(|slot| (slot.agent, slot.channel_workspaces)).collect())
    }

    /// Stores a step of the slot machine, whole or not at all. Each receipt is
    /// queued for its target, and for the owner if `mail_owner` names one for it.
    pub fn commit_step(
        &self,
        slot: Option<&Slot>,
        effects: &[SlotEffect],
        owner_to_tell: impl Fn(Uuid) -> Option<Key>,
    ) -> Result<()> {
        self.write(|db| {
            slot.map(|slot| put_slot(db, slot)).transpose()?;
            for effect in effects {
                match (effect, slot) {
                    (SlotEffect::Receipt(receipt, target), _) => {
                        let row = (receipt.operation.to_string(), clock(), encode(receipt)?);
                        run(db, "REPLACE INTO operations VALUES (?, ?, ?)", row)?;
                        for to in owner_to_tell(receipt.operation).into_iter().chain(*target) {
                            add_to_outbox(db, &OutboxEntry { to, receipt: receipt.clone() })?;
                        }
                    }
                    (SlotEffect::Inherit(cursor), Some(slot)) => {
                        forget_conversations(db, slot.agent, *cursor)?
                    }
                    (SlotEffect::Succeed(successor), Some(slot)) => {
                        super::rotation::change_key(db, slot.agent, successor.agent)?;
                        put_slot(db, successor)?
                    }
                    (SlotEffect::Erase, Some(slot)) => erase(db, slot.agent)?,
                    _ => {}
                }
            }
            Ok(())
        })
    }

    /// For a restored backup, whose agents may be running elsewhere by now.
    pub fn stop_every_slot(&self) -> Result<()> {
        let slots = self.slots()?;
        self.write(|db| {
            // Commands that are still on the relay expect the old revisions, and so conflict.
            let stopped = |slot: Slot| Slot {
                run: None,
                task: None,
                revision: slot.revision + 1_000_000,
                ..slot
            };
            slots.into_iter().try_for_each(|slot| put_slot(db, &stopped(slot)))
        })
    }

    /// The agents that this host had when its database was migrated from format 1.
    pub fn agents_of_format_1(&self) -> Result<Vec<Key>> {
        self.facts("format-1/")
    }

    /// The keys that `agent register` brought, which stay until they are unregistered.
    pub fn registered(&self) -> Result<Vec<Key>> {
        self.facts("registered/")
    }

    pub fn set_registered(&self, key: Key, registered: bool) -> Result<()> {
        let fact = format!("registered/{key}");
        if registered { self.set_fact(&fact, &key) } else { self.forget_fact(&fact) }
    }

    pub fn receipt(&self, operation: Uuid) -> Result<Option<Receipt>> {
        self.read(|db| one(db, "SELECT body FROM operations WHERE id = ?", [operation.to_string()]))
    }

    /// The next receipts that wait for the relay, with their numbers, which start at 1.
    pub fn outbox_after(&self, number: i64) -> Result<Vec<(i64, OutboxEntry)>> {
        let sql = "SELECT json_array(number, json(body)) FROM outbox
                   WHERE number > ? ORDER BY number LIMIT 64";
        self.read(|db| all(db, sql, [number]))
    }

    pub fn is_in_outbox(&self, number: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM outbox WHERE number = ?";
        self.read(|db| Ok(db.prepare_cached(sql)?.exists([number])?))
    }

    pub fn remove_from_outbox(&self, number: i64) -> Result<()> {
        self.write_lazily(|db| run(db, "DELETE FROM outbox WHERE number = ?", [number]).map(drop))
    }

    pub fn profile(&self, digest: &Digest) -> Result<Option<String>> {
        self.read(|db| one(db, "SELECT body FROM profiles WHERE digest = ?", [digest.as_str()]))
    }

    pub fn put_profile(&self, text: &str) -> Result<()> {
        let row = (Digest::of(text).to_string(), clock(), encode(&text)?);
        self.write(|db| run(db, "REPLACE INTO profiles VALUES (?, ?, ?)", row).map(drop))
    }
}

fn put_slot(db: &Connection, slot: &Slot) -> Result<()> {
    let agent = slot.agent.to_string();
    let name = slot.name.as_str();
    if one::<Key>(
        db,
        "SELECT json_quote(agent) FROM slots WHERE name = ? AND agent != ?",
        (name, &agent),
    )?
    .is_some()
    {
        let hint = format!("choose another name, or run `beehive agent remove {name} --host HOST`");
        return Err(Error::conflict(format!("this host has another agent `{name}` already"), hint));
    }
    let row = (&agent, name, encode(slot)?);
    if run(db, "UPDATE slots SET name = ?2, body = ?3 WHERE agent = ?1", row.clone())? == 0 {
        if db.query_row("SELECT count(*) FROM slots", [], |row| row.get::<_, u32>(0))? >= SLOT_LIMIT
        {
            let message = format!("a host has at most {SLOT_LIMIT} agents");
            return Err(Error::refused(message, "run the command again with `--host OTHER`"));
        }
        run(db, "INSERT INTO slots VALUES (?, ?, ?)", row)?;
    }
    Ok(())
}

fn add_to_outbox(db: &Connection, entry: &OutboxEntry) -> Result<()> {
    run(db, "INSERT INTO outbox (at, body) VALUES (?, ?)", (clock(), encode(entry)?)).map(drop)
}

/// Drops all that is unfinished. The relay's record says what is still to be answered.
pub(super) fn forget_conversations(
    db: &Connection,
    agent: Key,
    cursor: Option<Cursor>,
) -> Result<()> {
    // With its marks left behind, a wake-up that is heard again would pass for a second copy.
    let marks = "DELETE FROM heard WHERE agent = ?1 AND id IN (
                     SELECT tag.value ->> 1 FROM heard, json_each(request, '$.message.tags') AS tag
                     WHERE agent = ?1 AND outcome IS NULL AND request ->> '$.message.author' = ?1
                         AND tag.value ->> 0 = 'news')";
    run(db, marks, [agent.to_string()])?;
    super::schedules::put_agenda(db, agent, &Default::default())?;
    for rows in ["heard WHERE outcome IS NULL AND", "posts WHERE", "threads WHERE"] {
        run(db, &format!("DELETE FROM {rows} agent = ?"), [agent.to_string()])?;
    }
    super::inbox::reset_cursors(db, agent, cursor)
}

fn erase(db: &Connection, agent: Key) -> Result<()> {
    for table in ["slots", "heard", "posts", "said", "threads", "log"] {
        run(db, &format!("DELETE FROM {table} WHERE agent = ?"), [agent.to_string()])?;
    }
    let prefix = format!("agent/{agent}/");
    run(db, "DELETE FROM facts WHERE key >= ?1 AND key < ?1 || char(1114111)", [prefix]).map(drop)
}
