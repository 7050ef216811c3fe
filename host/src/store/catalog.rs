//! The operator's catalog: named records, and a revision that counts their changes.

use rusqlite::Connection;

use super::{Store, all, encode, one, run};
use crate::model::{CatalogEntry, Error, Name, Result};

/// Records of one kind.
const LIMIT: u32 = 10_000;

impl Store {
    pub fn catalog_revision(&self) -> Result<u64> {
        let sql = "SELECT revision FROM catalog_revision";
        self.read(
            |db| Ok(db.prepare_cached(sql)?.query_row([], |row| row.get::<_, i64>(0))? as u64),
        )
    }

    /// Tells the service that something changed which the catalog does not hold.
    pub fn touch_catalog(&self) -> Result<()> {
        self.write(|db| {
            run(db, "UPDATE catalog_revision SET revision = revision + 1", []).map(drop)
        })
    }

    pub fn get<E: CatalogEntry>(&self, name: &Name) -> Result<Option<E>> {
        self.read(|db| get(db, name))
    }

    pub fn require<E: CatalogEntry>(&self, name: &Name) -> Result<E> {
        self.get(name)?.ok_or_else(|| missing::<E>(name))
    }

    /// In order of name.
    pub fn list<E: CatalogEntry>(&self) -> Result<Vec<E>> {
        self.read(|db| all(db, "SELECT body FROM catalog WHERE kind = ? ORDER BY name", [E::KIND]))
    }

    /// Adds a record whose name is free.
    pub fn insert<E: CatalogEntry>(&self, entry: &E) -> Result<()> {
        self.write(|db| match get::<E>(db, entry.name())? {
            Some(taken) => Err(Error::conflict(
                format!("the {} `{}` exists already", E::KIND, taken.name()),
                format!("choose another name, or run `beehive {} list`", E::KIND),
            )),
            None => put(db, entry),
        })
    }

    /// Adds a record, or replaces the one of that name.
    pub fn put<E: CatalogEntry>(&self, entry: &E) -> Result<()> {
        self.write(|db| put(db, entry))
    }

    /// Changes a record with no other writer in between.
    pub fn update<E: CatalogEntry>(
        &self,
        name: &Name,
        change: impl FnOnce(&mut E) -> Result<()>,
    ) -> Result<E> {
        self.write(|db| {
            let mut entry = get(db, name)?.ok_or_else(|| missing::<E>(name))?;
            change(&mut entry)?;
            put(db, &entry).map(|()| entry)
        })
    }

    pub fn remove<E: CatalogEntry>(&self, name: &Name) -> Result<()> {
        let sql = "DELETE FROM catalog WHERE kind = ? AND name = ?";
        let removed = self.write(|db| run(db, sql, (E::KIND, name.as_str())))?;
        if removed == 0 { Err(missing::<E>(name)) } else { Ok(()) }
    }
}

pub(super) fn get<E: CatalogEntry>(db: &Connection, name: &Name) -> Result<Option<E>> {
    one(db, "SELECT body FROM catalog WHERE kind = ? AND name = ?", (E::KIND, name.as_str()))
}

pub(super) fn put<E: CatalogEntry>(db: &Connection, entry: &E) -> Result<()> {
    run(
        db,
        "REPLACE INTO catalog VALUES (?, ?, ?)",
        (E::KIND, entry.name().as_str(), encode(entry)?),
    )?;
    let count: u32 =
        db.query_row("SELECT count(*) FROM catalog WHERE kind = ?", [E::KIND], |row| row.get(0))?;
    if count > LIMIT {
        let hint = format!("run `beehive {} list` and use one of them", E::KIND);
        return Err(Error::invalid(format!("the catalog holds at most {LIMIT} of a kind"), hint));
    }
    Ok(())
}

fn missing<E: CatalogEntry>(name: &Name) -> Error {
    Error::not_found(
        format!("there is no {} `{name}`", E::KIND),
        format!("run `beehive {} list`", E::KIND),
    )
}
