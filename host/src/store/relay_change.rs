//! What changes in the database when a state folder goes to another relay.

use super::slots::forget_conversations;
use super::{Store, encode, run};
use crate::model::authority::assignment::Cursor;
use crate::model::{RelayUrl, Result, Settings};

impl Store {
    /// Sets the relay, and drops all that is unfinished in the old one's threads. The service must
    /// be stopped. Each agent then reads its channels as one that was reassigned does.
    pub fn change_relay(&self, relay: RelayUrl) -> Result<()> {
        let settings = Settings { relay, embedded: false, ..self.settings()? };
        let mut cursors = Vec::new();
        for agent in self.agent_names()?.into_keys() {
            cursors.push((agent, self.cursor(agent)?.map(|cursor| Cursor::starting(cursor.since))));
        }
        self.write(|db| {
            for (agent, cursor) in cursors {
                forget_conversations(db, agent, cursor)?;
            }
            run(db, "DELETE FROM progress", [])?;
            run(db, "REPLACE INTO facts VALUES ('settings', ?)", [encode(&settings)?]).map(drop)
        })
    }
}
