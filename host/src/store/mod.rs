//! The state folder and its SQLite database.
//!
//! The service and any number of commands share the database; SQLite's locks
//! order their writes. Nothing stored here is a secret.

mod async_store;
mod catalog;
mod chat;
pub mod files;
mod history;
mod layout;
mod slots;
mod usage;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, TransactionBehavior};
use serde::{Serialize, de::DeserializeOwned};

pub use async_store::{AsyncStore, Durability};
pub use chat::{Conversation, Request, Session};
pub use history::Intent;
pub use layout::Layout;
pub use slots::Outgoing;

use crate::model::{Context, Error, Result, Seconds, Settings};

/// Applied in order; `user_version` counts those that a database has had.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];

#[derive(Clone)]
pub struct Store(Arc<Mutex<Connection>>);

impl Store {
    /// Opens the database at `path`, which must be there and whole.
    pub fn open(path: &Path) -> Result<Self> {
        let flags = OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_CREATE);
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(Duration::from_secs(30))?;
        if version(&connection)? == 0 {
            return Err(damaged("it is empty"));
        }
        Self::prepare(connection)
    }

    /// Makes a new database. It appears at `path` with its settings, or not at all.
    pub fn create(path: &Path, settings: &Settings) -> Result<Self> {
        let folder = path.parent().unwrap_or(path);
        let staged =
            tempfile::NamedTempFile::new_in(folder).context("cannot create the database")?;
        Self::prepare(Connection::open(staged.path())?)?.save_settings(settings)?;
        staged.persist_noclobber(path).context("cannot create the database")?;
        files::sync(folder)?;
        Self::open(path)
    }

    /// An empty database that is never saved.
    pub fn in_memory() -> Result<Self> {
        Self::prepare(Connection::open_in_memory()?)
    }

    /// Another connection to the same database, whose reads never wait for this one's writes.
    pub fn reader(&self) -> Result<Self> {
        match self.read(|db| Ok(db.path().filter(|path| !path.is_empty()).map(String::from)))? {
            Some(path) => Self::open(path.as_ref()),
            None => Ok(self.clone()),
        }
    }

    fn prepare(connection: Connection) -> Result<Self> {
        let found = version(&connection)?;
        if found > MIGRATIONS.len() {
            return Err(Error::refused(
                format!(
                    "the database has format {found}, and this Beehive reads up to {}",
                    MIGRATIONS.len()
                ),
                "install the newer Beehive again",
            ));
        }
        connection.execute_batch("PRAGMA journal_mode = WAL")?;
        connection.set_prepared_statement_cache_capacity(64);
        let store = Self(Arc::new(Mutex::new(connection)));
        if found < MIGRATIONS.len() {
            store.write(|db| {
                for migration in MIGRATIONS.iter().skip(version(db)?) {
                    db.execute_batch(migration)?;
                }
                Ok(db.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?)
            })?;
        }
        Ok(store)
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        query(&self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Runs `change` as one transaction, which is on disk when this returns.
    fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.transact("FULL", change)
    }

    /// Survives a crash. Power loss can undo it, until the next [`write`](Self::write).
    fn write_lazily<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.transact("NORMAL", change)
    }

    fn transact<T>(
        &self,
        synchronous: &str,
        change: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        connection.pragma_update(None, "synchronous", synchronous)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = change(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }

    pub fn settings(&self) -> Result<Settings> {
        self.fact("settings")?.ok_or_else(Layout::not_set_up)
    }

    pub fn save_settings(&self, settings: &Settings) -> Result<()> {
        self.set_fact("settings", settings)
    }

    /// A single value that is no part of the catalog, such as a cursor or a cached hash.
    pub fn fact<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.read(|db| one(db, "SELECT body FROM facts WHERE key = ?", [key]))
    }

    pub fn set_fact(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.write(|db| {
            run(db, "REPLACE INTO facts VALUES (?, ?)", (key, encode(value)?)).map(drop)
        })
    }

    pub fn forget_fact(&self, key: &str) -> Result<()> {
        self.write(|db| run(db, "DELETE FROM facts WHERE key = ?", [key]).map(drop))
    }

    /// Every fact whose key starts with `prefix`.
    pub fn facts<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<T>> {
        let sql =
            "SELECT body FROM facts WHERE key >= ?1 AND key < ?1 || char(1114111) ORDER BY key";
        self.read(|db| all(db, sql, [prefix]))
    }

    /// Writes a consistent copy of the database to the new file `to`.
    pub fn copy_to(&self, to: &Path) -> Result<()> {
        self.read(|db| run(db, "VACUUM INTO ?", [to.to_string_lossy()]).map(drop))
    }

    /// Reads every page, and fails if one is damaged.
    pub fn check(&self) -> Result<()> {
        let verdict: String =
            self.read(|db| Ok(db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?))?;
        if verdict == "ok" { Ok(()) } else { Err(damaged(verdict)) }
    }
}

/// The wall clock.
pub fn now() -> Seconds {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// The wall clock, as SQLite takes it.
fn clock() -> i64 {
    now() as i64
}

fn version(db: &Connection) -> Result<usize> {
    Ok(db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
}

/// Runs a statement, and counts the rows that it changed.
fn run(db: &Connection, sql: &str, params: impl rusqlite::Params) -> Result<usize> {
    Ok(db.prepare_cached(sql)?.execute(params)?)
}

/// The JSON in the first column of the first row.
fn one<T: DeserializeOwned>(
    db: &Connection,
    sql: &str,
    params: impl rusqlite::Params,
) -> Result<Option<T>> {
    let body: Option<String> =
        db.prepare_cached(sql)?.query_row(params, |row| row.get(0)).optional()?;
    body.as_deref().map(decode).transpose()
}

/// The JSON in the first column of every row.
fn all<T: DeserializeOwned>(
    db: &Connection,
    sql: &str,
    params: impl rusqlite::Params,
) -> Result<Vec<T>> {
    let mut statement = db.prepare_cached(sql)?;
    statement.query_map(params, |row| row.get::<_, String>(0))?.map(|body| decode(&body?)).collect()
}

fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).context("cannot encode a record")
}

fn decode<T: DeserializeOwned>(body: &str) -> Result<T> {
    // Serde's own message may quote the record.
    serde_json::from_str(body)
        .map_err(|_| damaged(format!("a {} is unreadable", std::any::type_name::<T>())))
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::system(format!("the database is damaged: {cause}"))
        .with_hint("move the state folder aside, then run `beehive restore FILE` with a backup")
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(error),
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                Error::system(format!("the state folder's disk is full or failing: {error}"))
                    .with_hint("free some space on it, then run `beehive doctor`")
            }
            _ => Error::system(format!("the database failed: {error}")),
        }
    }
}
