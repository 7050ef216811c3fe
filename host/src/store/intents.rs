//! The commands that the owner has given from this computer.

use serde::{Deserialize, Serialize};

use super::pruning::{DAY, ages_are_reliable};
use super::{Store, all, clock, encode, run};
use crate::model::authority::command::{Command, Receipt};
use crate::model::authority::signed::Signed;
use crate::model::{Name, Result, Seconds};

/// A bound for a computer that is used too seldom for its records to be pruned by age.
const KEPT: u32 = 10_000;

/// A command as the owner's computer recorded it, before sending it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intent {
    pub at: Seconds,
    pub agent: Name,
    pub host: Name,
    pub command: Signed<Command>,
    pub receipt: Option<Receipt>,
}

impl Store {
    /// It also prunes old ones, since an owner's computer may have no service to do so.
    pub fn put_intent(&self, intent: &Intent) -> Result<()> {
        let sql =
            "INSERT INTO intents VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body";
        self.write(|db| {
            prune(db, clock())?;
            run(db, sql, (intent.command.id.to_string(), intent.at as i64, encode(intent)?))
                .map(drop)
        })
    }

    /// The latest `count`, oldest first.
    pub fn intents(&self, count: u32) -> Result<Vec<Intent>> {
        let sql = "SELECT body FROM (SELECT rowid, body FROM intents ORDER BY rowid DESC LIMIT ?) ORDER BY rowid";
        self.read(|db| all(db, sql, [count]))
    }
}

fn prune(db: &rusqlite::Connection, now: i64) -> Result<()> {
    if ages_are_reliable(db, now)? {
        run(db, "DELETE FROM intents WHERE at < ?", [now - 7 * DAY])?;
    }
    run(db, "DELETE FROM intents WHERE rowid <= (SELECT max(rowid) FROM intents) - ?", [KEPT])
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intents_outlast_a_jump_of_the_clock_but_not_a_week() {
        let store = Store::in_memory().unwrap();
        store.execute("INSERT INTO intents VALUES ('id', 0, '1')").unwrap();
        let left_on = |day: i64| {
            store.write(|db| prune(db, day * DAY)).unwrap();
            store.read(|db| all::<u8>(db, "SELECT body FROM intents", [])).unwrap().len()
        };
        assert_eq!([0, 8, 0, 2, 4, 6, 8].map(left_on), [1, 1, 1, 1, 1, 1, 0]);
    }
}
