//! What an agent has heard and said.

use nostr::{Event, EventId};
use rusqlite::Connection;
use uuid::Uuid;

use super::{Store, all, clock, encode, network, one, owner_notices, run, schedules};
use crate::model::agent::status::HeardMessage;
use crate::model::authority::assignment::Cursor;
use crate::model::buzz::message::{Message, Thread};
use crate::model::buzz::post::Chain;
use crate::model::inbox::{
    Ask, ChannelCursor, InboxChange, Mention, Outcome, Records, StoredInbox, ThreadState,
};
use crate::model::text::line;
use crate::model::{Error, Key, Result};

/// Messages that `agent why` lists.
const WHY_LIMIT: u32 = 50;
/// Characters that are kept of a message that gets no turn.
const EXCERPT: usize = 200;
/// A row's mention, with the two fields that are stored only in its request.
const MENTION: &str = "json_set(mention, '$.author', request ->> '$.message.author', '$.chain', request -> '$.chain')";

/// One agent's [`Records`].
pub struct AgentRecords<'a> {
    store: &'a Store,
    agent: String,
}

impl Store {
    /// None until the agent's first Start.
    pub fn cursor(&self, agent: Key) -> Result<Option<Cursor>> {
        Ok(self.fact(&cursor_key(agent))?.flatten())
    }

    /// Has the agent read every channel from `cursor`.
    pub fn begin_cursor(&self, agent: Key, cursor: Cursor) -> Result<()> {
        self.write(|db| reset_cursors(db, agent, Some(cursor)))
    }

    /// None until the agent's first Start.
    pub fn inbox(&self, agent: Key) -> Result<Option<StoredInbox<Event>>> {
        let Some(cursor) = self.cursor(agent)? else { return Ok(None) };
        let channels: Vec<(Uuid, ChannelCursor)> = self.facts(&channel_key(agent, None))?;
        let mentions = format!(
            "SELECT {MENTION} FROM heard WHERE agent = ? AND outcome IS NULL ORDER BY rowid"
        );
        let posts = "SELECT body FROM posts WHERE agent = ? ORDER BY number";
        let agenda = self.agenda(agent)?;
        self.read(|db| {
            Ok(Some(StoredInbox {
                agenda,
                cursor,
                channels: channels.into_iter().collect(),
                mentions: all(db, &mentions, [agent.to_string()])?,
                posts: all(db, posts, [agent.to_string()])?,
            }))
        })
    }

    pub fn records(&self, agent: Key) -> AgentRecords<'_> {
        AgentRecords { store: self, agent: agent.to_string() }
    }

    /// Stores one step of the agent's inbox.
    pub fn commit_inbox(&self, agent: Key, changes: &[InboxChange<Event>]) -> Result<()> {
        let key = agent.to_string();
        self.write(|db| changes.iter().try_for_each(|change| apply(db, agent, &key, change)))
    }

    pub fn ask(&self, agent: Key, id: EventId) -> Result<Option<Ask>> {
        let sql = "SELECT request FROM heard WHERE agent = ? AND id = ?";
        self.read(|db| one(db, sql, (agent.to_string(), id.to_hex())))
    }

    /// The latest messages that were meant for the agent, oldest first.
    pub fn why(&self, agent: Key) -> Result<Vec<HeardMessage>> {
        let sql = format!(
            "SELECT json_array(json(request), {MENTION}, json(outcome)) FROM heard
             WHERE agent = ? AND outcome IS NOT ? ORDER BY rowid DESC LIMIT ?"
        );
        let params = (agent.to_string(), encode(&Outcome::Noted)?, WHY_LIMIT);
        let rows: Vec<(Ask, Option<Mention>, Option<Outcome>)> =
            self.read(|db| all(db, &sql, params))?;
        let heard =
            rows.into_iter().rev().map(|(Ask { message, .. }, mention, outcome)| HeardMessage {
                id: message.id,
                at: message.at,
                author: message.author,
                excerpt: line(&message.text, 80),
                stage: mention.map(|mention| mention.stage),
                outcome,
            });
        Ok(heard.collect())
    }

    /// The people whom the agent has answered most recently, the latest first, each with the
    /// channel in which that was.
    pub fn last_askers(&self, agent: Key, limit: usize) -> Result<Vec<(Key, Uuid)>> {
        let sql = "SELECT json_array(request ->> '$.message.author', request ->> '$.message.channel'),
                          max(number) AS latest
                   FROM (SELECT request, rowid AS number FROM heard
                         WHERE agent = ? AND outcome LIKE '{\"posted\"%' ORDER BY rowid DESC LIMIT ?)
                   WHERE request ->> '$.chain.depth' = 0 AND request ->> '$.message.author' != ?1
                   GROUP BY request ->> '$.message.author' ORDER BY latest DESC LIMIT ?";
        self.read(|db| all(db, sql, (agent.to_string(), WHY_LIMIT, limit as i64)))
    }

    pub fn thread_state(&self, agent: Key, thread: Thread) -> Result<ThreadState> {
        self.read(|db| thread_state(db, &agent.to_string(), thread))
    }
}

impl Records for AgentRecords<'_> {
    type Error = Error;

    fn outcome(&self, id: EventId) -> Result<Option<Outcome>> {
        let sql = "SELECT outcome FROM heard WHERE agent = ? AND id = ? AND outcome IS NOT NULL";
        self.store.read(|db| one(db, sql, (&self.agent, id.to_hex())))
    }

    fn has_said(&self, id: EventId) -> Result<bool> {
        let sql = "SELECT '1' FROM said WHERE agent = ? AND id = ?";
        Ok(self.store.read(|db| one::<u8>(db, sql, (&self.agent, id.to_hex())))?.is_some())
    }

    fn streak(&self, thread: Thread) -> Result<u64> {
        Ok(self.store.read(|db| thread_state(db, &self.agent, thread))?.streak)
    }
}

/// Forgets how far each channel has been read. With no `cursor` the agent is as if never started.
pub(super) fn reset_cursors(db: &Connection, agent: Key, cursor: Option<Cursor>) -> Result<()> {
    let sql = "DELETE FROM facts WHERE key >= ?1 AND key < ?1 || char(1114111)";
    run(db, sql, [channel_key(agent, None)])?;
    run(db, "REPLACE INTO facts VALUES (?, ?)", (cursor_key(agent), encode(&cursor)?)).map(drop)
}

/// `key` is `agent` as the tables have it.
fn apply(db: &Connection, agent: Key, key: &str, change: &InboxChange<Event>) -> Result<()> {
    let put_heard = |ask: &Ask, mention: Option<String>, outcome: Option<String>| {
        let row = (key, ask.message.id.to_hex(), clock(), encode(ask)?, mention, outcome);
        run(db, "REPLACE INTO heard VALUES (?, ?, ?, ?, ?, ?)", row)
    };
    let put_said = |id: EventId| {
        run(db, "INSERT OR IGNORE INTO said VALUES (?, ?, ?)", (key, id.to_hex(), clock()))
    };
    let put_fact = |key: String, body| run(db, "REPLACE INTO facts VALUES (?, ?)", (key, body));
    match change {
        InboxChange::Asked(ask, mention) => put_heard(ask, Some(encode(mention)?), None),
        InboxChange::Mention(mention) => {
            let sql = "UPDATE heard SET mention = ? WHERE agent = ? AND id = ?";
            run(db, sql, (encode(mention)?, key, mention.id.to_hex()))
        }
        InboxChange::Edited(id, text) => {
            let sql = "UPDATE heard SET request = json_set(request, '$.message.text', json(?))
                       WHERE agent = ? AND id = ?";
            run(db, sql, (encode(text)?, key, id.to_hex()))
        }
        InboxChange::Settled(id, outcome) => {
            let sql =
                "UPDATE heard SET mention = NULL, outcome = ?, at = ? WHERE agent = ? AND id = ?";
            run(db, sql, (encode(outcome)?, clock(), key, id.to_hex()))
        }
        InboxChange::Judged(message, outcome) => {
            let text = line(&message.text, EXCERPT);
            let message = Message { text, tags: vec![], mentions: vec![], ..**message };
            let ask = Ask { chain: Chain { origin: message.author, depth: 0 }, message };
            put_heard(&ask, None, Some(encode(outcome)?))
        }
        InboxChange::Said(id) => put_said(*id),
        InboxChange::Post(post) => {
            put_said(post.event.id)?;
            run(db, "REPLACE INTO posts VALUES (?, ?, ?)", (key, post.number as i64, encode(post)?))
        }
        InboxChange::Unpost(number) => {
            run(db, "DELETE FROM posts WHERE agent = ? AND number = ?", (key, *number as i64))
        }
        InboxChange::Thread(thread, change) => {
            let mut state = thread_state(db, key, *thread)?;
            state.apply(*thread, change.clone());
            let row =
                (key, thread.channel.to_string(), thread.root.to_hex(), clock(), encode(&state)?);
            run(db, "REPLACE INTO threads VALUES (?, ?, ?, ?, ?)", row)
        }
        InboxChange::Rotate { channel, root } => {
            let sql =
                "DELETE FROM threads WHERE agent = ? AND channel = ? AND root = coalesce(?, root)";
            run(db, sql, (key, channel.to_string(), root.map(|root| root.to_hex())))
        }
        InboxChange::Allowed(rule) => network::change_settings(db, |settings| {
            settings.allow_for(agent, rule.clone());
            Ok(1)
        }),
        InboxChange::Agenda(agenda) => schedules::put_agenda(db, agent, agenda),
        InboxChange::OwnerNotice { occasion, text } => owner_notices::add(db, occasion, text),
        InboxChange::Cursor(cursor) => put_fact(cursor_key(agent), encode(cursor)?),
        InboxChange::ChannelCursor(channel, Some(cursor)) => {
            put_fact(channel_key(agent, Some(*channel)), encode(&(channel, cursor))?)
        }
        InboxChange::ChannelCursor(channel, None) => {
            run(db, "DELETE FROM facts WHERE key = ?", [channel_key(agent, Some(*channel))])
        }
    }
    .map(drop)
}

fn cursor_key(agent: Key) -> String {
    format!("agent/{agent}/cursor")
}

/// With no channel, what the keys of all have in front.
fn channel_key(agent: Key, channel: Option<Uuid>) -> String {
    format!("agent/{agent}/channel/{}", channel.map(String::from).unwrap_or_default())
}

fn thread_state(db: &Connection, agent: &str, thread: Thread) -> Result<ThreadState> {
    let sql = "SELECT body FROM threads WHERE agent = ? AND channel = ? AND root = ?";
    Ok(one(db, sql, (agent, thread.channel.to_string(), thread.root.to_hex()))?.unwrap_or_default())
}
