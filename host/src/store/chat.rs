//! What an agent has heard and said.

use nostr::{Event, EventId};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Store, all, clock, encode, one, run};
use crate::model::agent::status::HeardMessage;
use crate::model::authority::assignment::Cursor;
use crate::model::buzz::message::{Message, Thread};
use crate::model::buzz::post::Chain;
use crate::model::queue::{Change, Mention, Outcome, Post};
use crate::model::text::line;
use crate::model::{Digest, Key, Result};

/// Messages that `agent why` lists.
const WHY_LIMIT: u32 = 50;

/// A message that is to be answered, or that was dealt with at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub message: Message,
    pub chain: Chain,
}

/// What an agent keeps of a thread between turns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub session: Option<Session>,
    /// Turns in a row that agents asked for.
    pub streak: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    /// Of all that the session was opened under. Under anything else it is not resumed.
    pub binding: Digest,
    /// The thread's latest messages that it has been given.
    pub seen: Vec<EventId>,
    pub failures: u32,
}

impl Store {
    pub fn cursor(&self, agent: Key) -> Result<Option<Cursor>> {
        Ok(self.fact(&cursor_key(agent))?.flatten())
    }

    /// A lost write only makes the next catch-up longer.
    pub fn advance_cursor(&self, agent: Key, cursor: Cursor) -> Result<()> {
        self.write_lazily(|db| {
            run(db, "REPLACE INTO facts VALUES (?, ?)", (cursor_key(agent), encode(&cursor)?))
                .map(drop)
        })
    }

    pub fn begin_cursor(&self, agent: Key, cursor: Cursor) -> Result<()> {
        self.set_fact(&cursor_key(agent), &cursor)
    }

    pub fn has_heard(&self, agent: Key, id: EventId) -> Result<bool> {
        let sql = "SELECT '1' FROM heard WHERE agent = ? AND id = ?";
        Ok(self.read(|db| one::<u8>(db, sql, (agent.to_string(), id.to_hex())))?.is_some())
    }

    pub fn has_said(&self, agent: Key, id: EventId) -> Result<bool> {
        let sql = "SELECT '1' FROM said WHERE agent = ? AND id = ?";
        Ok(self.read(|db| one::<u8>(db, sql, (agent.to_string(), id.to_hex())))?.is_some())
    }

    pub fn note_said(&self, agent: Key, id: EventId) -> Result<()> {
        self.write_lazily(|db| note_said(db, agent, id))
    }

    /// Records a message that never enters the queue. Only an order must not be met twice.
    pub fn dispose(&self, agent: Key, message: &Message, outcome: &Outcome) -> Result<()> {
        let message = Message {
            text: line(&message.text, 200),
            tags: vec![],
            mentions: vec![],
            ..message.clone()
        };
        let request = Request { chain: Chain { origin: message.author, depth: 0 }, message };
        let insert =
            |db: &rusqlite::Connection| insert(db, agent, &request, Some(encode(outcome)?));
        if matches!(outcome, Outcome::Obeyed(_)) {
            self.write(insert)
        } else {
            self.write_lazily(insert)
        }
    }

    /// The unsettled mentions and the unsent posts, each in order.
    pub fn queue(&self, agent: Key) -> Result<(Vec<Mention>, Vec<Post<Event>>)> {
        let agent = [agent.to_string()];
        let mentions =
            "SELECT mention FROM heard WHERE agent = ? AND outcome IS NULL ORDER BY rowid";
        let posts = "SELECT body FROM posts WHERE agent = ? ORDER BY number";
        self.read(|db| Ok((all(db, mentions, agent.clone())?, all(db, posts, agent)?)))
    }

    /// Stores a step of the queue, with the message that it heard.
    pub fn commit_queue(
        &self,
        agent: Key,
        heard: Option<&Request>,
        changes: &[Change<Event>],
    ) -> Result<()> {
        let key = agent.to_string();
        // A verdict of the relay's that is lost is asked for again, with the same signed event.
        let is_verdict =
            |change: &Change<_>| matches!(change, Change::Settled(..) | Change::Unpost(_));
        let commit = |db: &rusqlite::Connection| {
            heard.map(|request| insert(db, agent, request, None)).transpose()?;
            for change in changes {
                match change {
                    Change::Mention(mention) => {
                        let sql = "UPDATE heard SET mention = ? WHERE agent = ? AND id = ?";
                        run(db, sql, (encode(mention)?, &key, mention.id.to_hex()))?
                    }
                    Change::Settled(id, outcome) => {
                        let sql = "UPDATE heard SET mention = NULL, outcome = ?, at = ? WHERE agent = ? AND id = ?";
                        run(db, sql, (encode(outcome)?, clock(), &key, id.to_hex()))?
                    }
                    Change::Post(post) => {
                        note_said(db, agent, post.event.id)?;
                        run(
                            db,
                            "REPLACE INTO posts VALUES (?, ?, ?)",
                            (&key, post.number as i64, encode(post)?),
                        )?
                    }
                    Change::Unpost(number) => run(
                        db,
                        "DELETE FROM posts WHERE agent = ? AND number = ?",
                        (&key, *number as i64),
                    )?,
                };
            }
            Ok(())
        };
        if changes.iter().all(is_verdict) { self.write_lazily(commit) } else { self.write(commit) }
    }

    pub fn request(&self, agent: Key, id: EventId) -> Result<Option<Request>> {
        self.read(|db| {
            one(
                db,
                "SELECT request FROM heard WHERE agent = ? AND id = ?",
                (agent.to_string(), id.to_hex()),
            )
        })
    }

    /// The latest messages that were meant for the agent, oldest first.
    pub fn why(&self, agent: Key) -> Result<Vec<HeardMessage>> {
        let sql = "SELECT json_array(json(request), json(mention), json(outcome)) FROM heard
                   WHERE agent = ? ORDER BY rowid DESC LIMIT ?";
        let rows: Vec<(Request, Option<Mention>, Option<Outcome>)> =
            self.read(|db| all(db, sql, (agent.to_string(), WHY_LIMIT)))?;
        let heard = rows.into_iter().rev().map(|(Request { message, .. }, mention, outcome)| {
            HeardMessage {
                id: message.id,
                at: message.at,
                author: message.author,
                excerpt: line(&message.text, 80),
                stage: mention.map(|mention| mention.stage),
                outcome,
            }
        });
        Ok(heard.collect())
    }

    pub fn conversation(&self, agent: Key, thread: Thread) -> Result<Conversation> {
        self.read(|db| conversation(db, agent, thread))
    }

    /// A lost write costs the thread its session, and no more.
    pub fn change_conversation(
        &self,
        agent: Key,
        thread: Thread,
        change: impl FnOnce(&mut Conversation),
    ) -> Result<()> {
        self.write_lazily(|db| {
            let mut conversation = conversation(db, agent, thread)?;
            change(&mut conversation);
            let row = (
                agent.to_string(),
                thread.channel.to_string(),
                thread.root.to_hex(),
                clock(),
                encode(&conversation)?,
            );
            run(db, "REPLACE INTO threads VALUES (?, ?, ?, ?, ?)", row).map(drop)
        })
    }

    /// Forgets the sessions of one thread, or with no root of a whole channel.
    pub fn rotate(&self, agent: Key, channel: Uuid, root: Option<EventId>) -> Result<()> {
        let sql =
            "DELETE FROM threads WHERE agent = ? AND channel = ? AND root = coalesce(?, root)";
        let params = (agent.to_string(), channel.to_string(), root.map(|root| root.to_hex()));
        self.write(|db| run(db, sql, params).map(drop))
    }
}

pub(super) fn cursor_key(agent: Key) -> String {
    format!("agent/{agent}/cursor")
}

fn conversation(db: &rusqlite::Connection, agent: Key, thread: Thread) -> Result<Conversation> {
    let sql = "SELECT body FROM threads WHERE agent = ? AND channel = ? AND root = ?";
    Ok(one(db, sql, (agent.to_string(), thread.channel.to_string(), thread.root.to_hex()))?
        .unwrap_or_default())
}

fn insert(
    db: &rusqlite::Connection,
    agent: Key,
    request: &Request,
    outcome: Option<String>,
) -> Result<()> {
    let row = (agent.to_string(), request.message.id.to_hex(), clock(), encode(request)?, outcome);
    run(db, "INSERT INTO heard VALUES (?, ?, ?, ?, NULL, ?)", row).map(drop)
}

fn note_said(db: &rusqlite::Connection, agent: Key, id: EventId) -> Result<()> {
    run(
        db,
        "INSERT OR IGNORE INTO said VALUES (?, ?, ?)",
        (agent.to_string(), id.to_hex(), clock()),
    )
    .map(drop)
}
