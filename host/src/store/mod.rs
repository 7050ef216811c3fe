//! The state folder and its SQLite database.
//!
//! The service and any number of commands share the database; SQLite's locks
//! order their writes. Nothing stored here is a secret.

mod async_store;
mod batches;
mod catalog;
mod conversations;
pub mod files;
mod inbox;
mod intents;
mod layout;
mod logs;
mod metrics;
mod network;
mod owner_notices;
mod progress;
mod pruning;
mod pulls;
mod pushes;
mod record;
mod relay_change;
mod rotation;
mod schedules;
mod seen;
mod slots;
mod usage;
mod writer;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, TransactionBehavior};
use serde::{Serialize, de::DeserializeOwned};

pub use async_store::{AsyncStore, PendingWrite};
pub use inbox::AgentRecords;
pub use intents::Intent;
pub use layout::Layout;
pub use logs::AgentLogs;
pub use record::{RecordWriter, Recorder};
pub use relay_change::RelaySwitch;
pub use seen::SeenMark;
pub use slots::OutboxEntry;
pub use usage::Usage;

use crate::model::{Context, Error, Result, Seconds, Settings};
use crate::task::lock;

/// Applied in order; `user_version` counts those that a database has had.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];

/// A connection to the database. Its calls block, so the service makes them through [`AsyncStore`].
#[derive(Clone)]
pub struct Store {
    connection: Arc<Mutex<Connection>>,
    /// What another connection to the same database opens.
    path: Arc<Path>,
    role: ConnectionRole,
}

/// How a connection's writes are committed.
#[derive(Clone, Copy, PartialEq)]
enum ConnectionRole {
    /// Each is a transaction of its own.
    Standalone,
    /// Each joins the transaction that the service's writer has begun.
    GroupWriter,
    /// They fail.
    Reader,
}

/// Whether a write must outlast a power cut before it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// It survives a crash. A power cut can undo it, until the next synced write.
    Lazy,
    Synced,
}

impl Store {
    /// Opens the database at `path`, which must be there and whole.
    pub fn open(path: &Path) -> Result<Self> {
        let connection = open_existing(path)?;
        if version(&connection)? == 0 {
            return Err(damaged("it is empty"));
        }
        Self::prepare(connection, path)
    }

    /// Makes a new database. It appears at `path` with its settings, or not at all.
    pub fn create(path: &Path, settings: &Settings) -> Result<Self> {
        let folder = path.parent().unwrap_or(path);
        let staged =
            tempfile::NamedTempFile::new_in(folder).context("cannot create the database")?;
        Self::prepare(Connection::open(staged.path())?, staged.path())?.save_settings(settings)?;
        staged.persist_noclobber(path).context("cannot create the database")?;
        files::sync(folder)?;
        Self::open(path)
    }

    /// An empty database that is never saved.
    pub fn in_memory() -> Result<Self> {
        // Unlike `:memory:`, it has a name by which further connections find it.
        let name = format!("file:/{}?vfs=memdb", uuid::Uuid::new_v4());
        Self::prepare(Connection::open(&name)?, name.as_ref())
    }

    /// Another connection to the same database.
    fn connect(&self, role: ConnectionRole) -> Result<Self> {
        let connection = open_existing(&self.path)?;
        connection.pragma_update(None, "query_only", role == ConnectionRole::Reader)?;
        // SQLite opens the rest of its files at the first read, when descriptors may have run out.
        version(&connection)?;
        Ok(Self::new(connection, &self.path, role))
    }

    fn new(connection: Connection, path: &Path, role: ConnectionRole) -> Self {
        connection.set_prepared_statement_cache_capacity(64);
        Self { connection: Arc::new(Mutex::new(connection)), path: path.into(), role }
    }

    fn prepare(connection: Connection, path: &Path) -> Result<Self> {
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
        let store = Self::new(connection, path, ConnectionRole::Standalone);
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

    fn lock(&self) -> MutexGuard<'_, Connection> {
        lock(&self.connection)
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        query(&self.lock())
    }

    /// Stores `change` whole or not at all. It is on disk when this returns, unless this is
    /// part of an [`AsyncStore::write`], whose transaction and durability it then shares.
    fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.transact(Durability::Synced, change)
    }

    /// As [`write`](Self::write), but [lazy](Durability::Lazy).
    fn write_lazily<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.transact(Durability::Lazy, change)
    }

    fn transact<T>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.lock();
        if self.role != ConnectionRole::GroupWriter {
            set_durability(&connection, durability)?;
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = change(&transaction)?;
            transaction.commit()?;
            return Ok(value);
        }
        // Outside a transaction, a savepoint would commit by itself.
        if connection.is_autocommit() {
            return Err(abandoned());
        }
        let savepoint = connection.savepoint()?;
        let value = change(&savepoint)?;
        savepoint.commit()?;
        Ok(value)
    }

    /// Begins a transaction that the caller ends with [`execute`](Self::execute).
    fn begin(&self, durability: Durability) -> Result<()> {
        set_durability(&self.lock(), durability)?;
        self.execute("BEGIN IMMEDIATE")
    }

    fn execute(&self, sql: &str) -> Result<()> {
        run(&self.lock(), sql, []).map(drop)
    }

    fn is_in_transaction(&self) -> bool {
        !self.lock().is_autocommit()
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

    /// Rebuilds the database and empties its journal, so that nothing deleted is left in either.
    pub fn erase_unused_space(&self) -> Result<()> {
        let is_busy: bool = self.read(|db| {
            db.execute_batch("VACUUM")?;
            Ok(db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?)
        })?;
        if is_busy {
            let hint = "run `beehive service stop`, then `beehive doctor`";
            return Err(Error::unavailable(
                "another program is using the database's journal",
                hint,
            ));
        }
        Ok(())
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

fn open_existing(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_CREATE);
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(Duration::from_secs(30))?;
    Ok(connection)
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

fn set_durability(db: &Connection, durability: Durability) -> Result<()> {
    let synchronous = match durability {
        Durability::Lazy => "NORMAL",
        Durability::Synced => "FULL",
    };
    Ok(db.pragma_update(None, "synchronous", synchronous)?)
}

/// SQLite rolls a transaction back by itself after some faults, such as a full disk.
fn abandoned() -> Error {
    Error::system("the database abandoned a transaction")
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
