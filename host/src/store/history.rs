//! Agents' logs, the owner's journal, and the pruning of all that ages.

use serde::{Deserialize, Serialize};

use super::{Store, all, clock, encode, run};
use crate::model::agent::status::LogLine;
use crate::model::authority::command::{Command, Receipt};
use crate::model::authority::signed::Signed;
use crate::model::text::plain;
use crate::model::{Key, Name, Result, Seconds};

const DAY: i64 = 24 * 3600;
/// Lines that are kept for each agent, lines that are read at once, and characters in one.
const LOG_KEPT: u32 = 2000;
const LOG_PAGE: u32 = 200;
const LINE_LIMIT: usize = 4000;
/// Ignored messages that are kept for each agent, so that strangers cannot fill the disk.
const IGNORED_KEPT: u32 = 1000;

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
    pub fn log(&self, agent: Key, text: &str) -> Result<()> {
        let row =
            (agent.to_string(), clock(), plain(text).chars().take(LINE_LIMIT).collect::<String>());
        self.write_lazily(|db| {
            run(db, "INSERT INTO log (agent, at, text) VALUES (?, ?, ?)", row).map(drop)
        })
    }

    /// The lines after `after`, or the last ones.
    pub fn log_lines(&self, agent: Key, after: Option<u64>) -> Result<Vec<LogLine>> {
        let sql = format!(
            "SELECT json_object('number', number, 'at', at, 'text', text) FROM log
             WHERE agent = ? AND number > ? ORDER BY number {} LIMIT {LOG_PAGE}",
            if after.is_some() { "ASC" } else { "DESC" },
        );
        let mut lines: Vec<LogLine> =
            self.read(|db| all(db, &sql, (agent.to_string(), after.unwrap_or(0) as i64)))?;
        lines.sort_by_key(|line| line.number);
        Ok(lines)
    }

    pub fn put_intent(&self, intent: &Intent) -> Result<()> {
        let sql =
            "INSERT INTO intents VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body";
        self.write(|db| {
            run(db, "DELETE FROM intents WHERE at < ?", [clock() - 7 * DAY])?;
            run(db, sql, (intent.command.id.to_string(), intent.at as i64, encode(intent)?))
                .map(drop)
        })
    }

    /// The latest `count`, oldest first.
    pub fn intents(&self, count: u32) -> Result<Vec<Intent>> {
        let sql = "SELECT body FROM (SELECT rowid, body FROM intents ORDER BY rowid DESC LIMIT ?) ORDER BY rowid";
        self.read(|db| all(db, sql, [count]))
    }

    /// Deletes what can no longer matter. A command that old has expired, and a
    /// settled mention that old is outside every catch-up.
    pub fn prune(&self, now: Seconds) -> Result<()> {
        let aged = [
            ("operations WHERE", 7),
            ("outbox WHERE", 7),
            ("heard WHERE outcome IS NOT NULL AND", 7),
            ("said WHERE", 90),
            ("threads WHERE", 90),
            (
                "profiles WHERE NOT EXISTS (SELECT 1 FROM slots WHERE instr(slots.body, digest)) AND",
                90,
            ),
        ];
        let surplus =
            [("log", "true", LOG_KEPT), ("heard", "outcome LIKE '{\"ignored\"%'", IGNORED_KEPT)];
        self.write_lazily(|db| {
            for (rows, days) in aged {
                run(db, &format!("DELETE FROM {rows} at < ?"), [now as i64 - days * DAY])?;
            }
            for (table, condition, kept) in surplus {
                let ranked = format!(
                    "SELECT rowid AS row, row_number() OVER (PARTITION BY agent ORDER BY rowid DESC) AS place
                     FROM {table} WHERE {condition}"
                );
                run(db, &format!("DELETE FROM {table} WHERE rowid IN (SELECT row FROM ({ranked}) WHERE place > ?)"), [kept])?;
            }
            Ok(())
        })
    }
}
