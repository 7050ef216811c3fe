//! The records of conversations.

use std::collections::BTreeSet;

use super::{Store, all, encode, one, run};
use crate::model::agent::conversation::{Conversation, ConversationId};
use crate::model::agent::conversation_report::{ConversationFilter, LIST_LIMIT};
use crate::model::buzz::message::Thread;
use crate::model::{Key, Result};

const LATEST_FIRST: &str = "ORDER BY used DESC, rowid DESC";

impl Store {
    pub fn conversation(&self, id: ConversationId) -> Result<Option<Conversation>> {
        self.read(|db| one(db, "SELECT body FROM conversations WHERE id = ?", [id.to_string()]))
    }

    /// Those of one agent, or of all. The most recently used comes first.
    pub fn conversations(&self, agent: Option<Key>) -> Result<Vec<Conversation>> {
        let wanted = if agent.is_some() { "agent = ?" } else { "? ISNULL" };
        let sql = format!("SELECT body FROM conversations WHERE {wanted} {LATEST_FIRST}");
        self.read(|db| all(db, &sql, [agent.map(|agent| agent.to_string())]))
    }

    pub fn conversation_ids(&self) -> Result<BTreeSet<ConversationId>> {
        let ids = self.read(|db| all(db, "SELECT json_quote(id) FROM conversations", []))?;
        Ok(ids.into_iter().collect())
    }

    /// The most recently used of those that `filter` takes, up to its limit, and how many it takes.
    pub fn find_conversations(
        &self,
        filter: &ConversationFilter,
    ) -> Result<(Vec<Conversation>, usize)> {
        let taken = "conversations
            WHERE (?1 ISNULL OR id GLOB ?1 || '*') AND (?2 ISNULL OR thread = ?2)
              AND (?3 ISNULL OR agent = ?4 OR (body ->> 'agent_name') = ?3 COLLATE NOCASE)";
        let agent = filter.agent.as_deref().map(str::trim);
        let key = agent.and_then(|agent| agent.parse::<Key>().ok()).map(|key| key.to_string());
        let id = filter.id.as_ref().map(ToString::to_string);
        let wanted = (id, filter.thread.map(thread_key), agent, key);
        let limit = filter.limit.min(LIST_LIMIT);
        let latest = format!("SELECT body FROM {taken} {LATEST_FIRST} LIMIT {limit}");
        let count = format!("SELECT count(*) || '' FROM {taken}");
        self.read(|db| {
            Ok((all(db, &latest, wanted.clone())?, one(db, &count, wanted)?.unwrap_or(0)))
        })
    }

    /// One for each place in which the thread has had a turn. The most recently used comes first.
    pub fn conversations_of(&self, agent: Key, thread: Thread) -> Result<Vec<Conversation>> {
        let sql =
            format!("SELECT body FROM conversations WHERE agent = ? AND thread = ? {LATEST_FIRST}");
        self.read(|db| all(db, &sql, (agent.to_string(), thread_key(thread))))
    }

    pub fn put_conversation(&self, conversation: &Conversation) -> Result<()> {
        let Conversation { id, agent, thread, used, .. } = conversation;
        let body = encode(conversation)?;
        let row = (id.to_string(), agent.to_string(), thread.map(thread_key), *used as i64, body);
        self.write(|db| run(db, "REPLACE INTO conversations VALUES (?, ?, ?, ?, ?)", row).map(drop))
    }

    /// Only its rows. The service removes a conversation with its files.
    pub fn forget_conversation(&self, id: ConversationId) -> Result<()> {
        self.write(|db| {
            run(db, "DELETE FROM pulls WHERE conversation = ?", [id.to_string()])?;
            run(db, "DELETE FROM pushes WHERE conversation = ?", [id.to_string()])?;
            run(db, "DELETE FROM record WHERE conversation = ?", [id.to_string()])?;
            run(db, "DELETE FROM conversations WHERE id = ?", [id.to_string()]).map(drop)
        })
    }
}

fn thread_key(Thread { channel, root }: Thread) -> String {
    format!("{channel}/{}", root.to_hex())
}

#[cfg(test)]
mod tests {
    use nostr::{EventId, Keys};

    use super::*;
    use crate::model::agent::conversation::Place;

    #[test]
    fn a_filter_takes_by_name_key_id_and_thread_and_counts_past_its_limit() {
        let store = Store::in_memory().unwrap();
        let agents = ["Bee", "ant"].map(|name| (name, Key::of(&Keys::generate())));
        let thread = |number| Thread {
            channel: uuid::Uuid::nil(),
            root: EventId::from_byte_array([number; 32]),
        };
        for number in 0..6 {
            let (name, agent) = agents[usize::from(number % 2)];
            let conversation = Conversation {
                id: [number / 3, number, 0, 0, 0].into(),
                agent,
                agent_name: name.parse().unwrap(),
                thread: Some(thread(number)),
                is_dm: false,
                channel_name: None,
                topic: String::new(),
                workspace: None,
                place: Place::Own,
                branch: None,
                reached_all: false,
                began: 0,
                used: number.into(),
            };
            store.put_conversation(&conversation).unwrap();
        }
        let found = |agent: Option<&str>, id: Option<&str>, thread| {
            let (agent, id) = (agent.map(String::from), id.map(|id| id.parse().unwrap()));
            let filter = ConversationFilter { agent, id, thread, limit: 2, checks_work: false };
            let (latest, total) = store.find_conversations(&filter).unwrap();
            (latest.iter().map(|it| it.used).collect::<Vec<_>>(), total)
        };
        assert_eq!(found(None, None, None), (vec![5, 4], 6));
        assert_eq!(found(Some(" bEE"), None, None), (vec![4, 2], 3));
        assert_eq!(found(Some(&agents[1].1.hex()), None, None), (vec![5, 3], 3));
        assert_eq!(found(Some("wasp"), None, None), (vec![], 0));
        assert_eq!(found(None, Some("00"), None), (vec![2, 1], 3));
        assert_eq!(found(Some("ant"), Some("00"), None), (vec![1], 1));
        assert_eq!(found(Some("ant"), None, Some(thread(3))), (vec![3], 1));
        assert_eq!(found(Some("bee"), None, Some(thread(3))), (vec![], 0));
    }
}
