//! What the host is to tell its owner. A notice stays after it is sent, so that its occasion is
//! told once.

use super::{Store, clock, one, run};
use crate::model::buzz::owner_notice::OwnerNotice;
use crate::model::{Result, Seconds};

/// As [`Store::add_owner_notice`], within a transaction.
pub(super) fn add(db: &rusqlite::Connection, occasion: &str, text: &str) -> Result<usize> {
    run(
        db,
        "INSERT OR IGNORE INTO owner_notices VALUES (?, ?, ?, false)",
        (occasion, clock(), text),
    )
}

impl Store {
    /// It does nothing if there has been a notice of this occasion.
    pub fn add_owner_notice(&self, occasion: &str, text: &str) -> Result<()> {
        self.write(|db| add(db, occasion, text).map(drop))
    }

    /// The oldest that the relay is not known to have.
    pub fn next_owner_notice(&self) -> Result<Option<OwnerNotice>> {
        let sql = "SELECT json_object('occasion', occasion, 'at', at, 'text', text)
                   FROM owner_notices WHERE NOT is_sent ORDER BY rowid LIMIT 1";
        self.read(|db| one(db, sql, []))
    }

    pub fn unsent_owner_notices(&self) -> Result<u64> {
        let sql = "SELECT count(*) || '' FROM owner_notices WHERE NOT is_sent";
        Ok(self.read(|db| one(db, sql, []))?.unwrap_or_default())
    }

    pub fn restamp_owner_notice(&self, occasion: &str, at: Seconds) -> Result<()> {
        let sql = "UPDATE owner_notices SET at = ? WHERE occasion = ?";
        self.write(|db| run(db, sql, (at as i64, occasion)).map(drop))
    }

    pub fn note_owner_notice_sent(&self, occasion: &str) -> Result<()> {
        let sql = "UPDATE owner_notices SET is_sent = true WHERE occasion = ?";
        self.write_lazily(|db| run(db, sql, [occasion]).map(drop))
    }
}
