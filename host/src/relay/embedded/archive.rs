//! The embedded relay's own SQLite file.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::{Flock, FlockArg};
use nostr::{Event, EventId, Filter, JsonUtil, Keys, Timestamp};
use rusqlite::types::{FromSql, Value};
use rusqlite::{Connection, OptionalExtension, Params, Row, params_from_iter};
use serde_json::json;
use uuid::Uuid;

use super::{HISTORY_LIMIT, RelayResult};
use crate::model::buzz::message::values;
use crate::model::{Context, Error, Key, Result};
use crate::store::files;

const FORMAT: u32 = 2;
/// The words of a search that count.
const SEARCH_WORDS: usize = 32;

/// The embedded relay's events, channels and members.
pub(super) struct Archive {
    pub db: Connection,
    pub keys: Keys,
    /// Two relays on one file would not deliver each other's events.
    _lock: Flock<File>,
}

/// An event, and where the relay put it.
pub(super) struct PlacedEvent {
    pub event: Event,
    pub channel: Option<Uuid>,
    pub depth: u32,
}

impl Archive {
    pub(super) fn open(path: &Path) -> Result<Self> {
        files::private_folder(path.parent().unwrap_or(path))?;
        let create = |path: &Path| {
            let file = File::options().create(true).append(true).mode(0o600).open(path);
            file.context(format_args!("cannot open {}", path.display()))
        };
        let lock = Flock::lock(create(&path.with_extension("lock"))?, FlockArg::LockExclusiveNonblock).map_err(|_| {
            let hint = "stop it (for a host's own, run `beehive service stop`), or set BEEHIVE_HOME to another folder";
            Error::conflict(format!("another relay is using {}", path.display()), hint)
        })?;
        create(path)?;
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::system(format!("the embedded relay cannot use {}: {cause}", path.display()))
                .with_hint(
                    "check the disk; to start with no channels or messages, move that file aside",
                )
        };
        let (db, format, secret) = prepare(path).map_err(|cause| unusable(&cause))?;
        if format > FORMAT {
            return Err(
                unusable(&"a newer Beehive wrote it").with_hint("install the newer Beehive again")
            );
        }
        Ok(Self { db, keys: Keys::parse(&secret).map_err(|cause| unusable(&cause))?, _lock: lock })
    }

    /// Runs a statement, and says whether it changed a row.
    pub(super) fn run(&self, sql: &str, params: impl Params) -> RelayResult<bool> {
        Ok(self.db.prepare_cached(sql)?.execute(params)? > 0)
    }

    /// The first column of the first row.
    pub(super) fn value<T: FromSql>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> RelayResult<Option<T>> {
        Ok(self.db.prepare_cached(sql)?.query_row(params, |row| row.get(0)).optional()?)
    }

    pub(super) fn exists(&self, sql: &str, params: impl Params) -> RelayResult<bool> {
        Ok(self.db.prepare_cached(sql)?.exists(params)?)
    }

    pub(super) fn is_admitted(&self, key: Key) -> RelayResult<bool> {
        self.exists("SELECT 1 FROM admitted WHERE key = ?", [key.hex()])
    }

    /// The first owner stays.
    pub(super) fn record_owner(&self, agent: Key, owner: Key) -> RelayResult {
        self.run("INSERT OR IGNORE INTO owners VALUES (?, ?)", [agent.hex(), owner.hex()]).map(drop)
    }

    pub(super) fn can_enter(&self, channel: Uuid, key: Key) -> RelayResult<bool> {
        let sql = "SELECT 1 FROM channels WHERE id = ?1
                   AND (NOT private OR EXISTS (SELECT 1 FROM members WHERE channel = ?1 AND key = ?2))";
        self.exists(sql, [channel.to_string(), key.hex()])
    }

    /// False when the event is known, or a newer one has its place.
    pub(super) fn insert(
        &self,
        PlacedEvent { event, channel, depth }: &PlacedEvent,
    ) -> RelayResult<bool> {
        let id = event.id.to_hex();
        let author = event.pubkey.to_hex();
        let kind = event.kind.as_u16();
        let at = seconds(event.created_at);
        let address = match event.kind {
            kind if kind.is_addressable() => Some(values(event, "d").next().unwrap_or_default()),
            kind => kind.is_replaceable().then_some(""),
        };
        if address.is_some() {
            // Within one second, the lower id wins.
            let newer = "SELECT 1 FROM events WHERE author = ?1 AND kind = ?2 AND address = ?3
                         AND (id = ?5 OR NOT deleted AND (at > ?4 OR at = ?4 AND id < ?5))";
            if self.exists(newer, (&author, kind, address, at, &id))? {
                return Ok(false);
            }
            self.run(
                "DELETE FROM events WHERE author = ? AND kind = ? AND address = ?",
                (&author, kind, address),
            )?;
        }
        let sql =
            "INSERT OR IGNORE INTO events (id, author, kind, at, channel, address, depth, body)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        if !self.run(
            sql,
            (&id, &author, kind, at, channel.map(String::from), address, depth, event.as_json()),
        )? {
            return Ok(false);
        }
        let number = self.db.last_insert_rowid();
        for name in ["d", "e", "p"] {
            for value in values(event, name) {
                self.run(
                    "INSERT OR IGNORE INTO tags VALUES (?, ?, ?, ?, ?)",
                    (name, value, kind, at, number),
                )?;
            }
        }
        Ok(true)
    }

    /// An event, and whether it is deleted.
    pub(super) fn get(&self, id: EventId) -> RelayResult<Option<(PlacedEvent, bool)>> {
        let mut statement = self
            .db
            .prepare_cached("SELECT body, channel, depth, deleted FROM events WHERE id = ?")?;
        statement
            .query_and_then([id.to_hex()], |row| Ok((placed(row)?, row.get(3)?)))?
            .next()
            .transpose()
    }

    /// The newest candidates for `filter`. As in Buzz, the limit counts them before the
    /// reader's access, a list of `#h` or `#p` values, or any rarer tag is checked.
    pub(super) fn find(&self, filter: &Filter) -> RelayResult<Vec<PlacedEvent>> {
        let since = filter.since.map_or(0, seconds);
        let until = filter.until.map_or(i64::MAX, seconds);
        let mut params = vec![Value::from(since), until.into()];
        let mut bind = |value: String| {
            params.push(value.into());
            format!("?{}", params.len())
        };
        let tagged = |letter| {
            filter
                .generic_tags
                .iter()
                .find(|(name, _)| name.as_char() == letter)
                .map(|(_, set)| set)
        };
        let sole = |letter| tagged(letter).filter(|values| values.len() == 1);
        let mut any = |list: serde_json::Value| {
            format!("IN (SELECT value FROM json_each({}))", bind(list.to_string()))
        };

        let kinds = filter.kinds.as_ref().map(|kinds| any(json!(kinds)));
        let by_tag = [("e", tagged('e')), ("d", tagged('d')), ("p", sole('p'))];
        // A `+` keeps SQLite off an index, here those that narrow least: a thread is not read by scanning its channel.
        let pointed = filter.ids.is_some() || by_tag.iter().any(|(_, values)| values.is_some());
        let narrow = pointed || sole('h').is_some();
        // Nor is a profile or a record read by scanning all that its author has written.
        let by_author = !narrow && filter.authors.is_some();
        let mut sql = format!(
            "SELECT body, channel, depth FROM events {} WHERE NOT deleted AND at BETWEEN ?1 AND ?2",
            if by_author { "INDEXED BY events_by_author" } else { "" }
        );
        let mut terms: Vec<_> = kinds
            .iter()
            .map(|kinds| format!("{}kind {kinds}", if narrow { "+" } else { "" }))
            .collect();
        terms.extend(filter.ids.iter().map(|ids| format!("id {}", any(json!(ids)))));
        terms
            .extend(filter.authors.iter().map(|authors| format!("author {}", any(json!(authors)))));
        let kinds = kinds.map_or(String::new(), |kinds| format!("AND kind {kinds}"));
        for (name, values) in
            by_tag.into_iter().filter_map(|(name, values)| Some((name, any(json!(values?)))))
        {
            terms.push(format!(
                "number IN (SELECT event FROM tags WHERE name = '{name}' AND value {values} {kinds} AND at BETWEEN ?1 AND ?2)"
            ));
        }
        terms.extend(sole('h').into_iter().flatten().map(|channel| {
            format!("{}channel = {}", if pointed { "+" } else { "" }, bind(channel.clone()))
        }));
        let words =
            filter.search.iter().flat_map(|search| search.split_whitespace()).take(SEARCH_WORDS);
        terms.extend(
            words.map(|word| {
                format!("instr(lower(body ->> 'content'), lower({}))", bind(word.into()))
            }),
        );

        terms.iter().for_each(|term| sql += &format!(" AND {term}"));
        params.push((filter.limit.unwrap_or(HISTORY_LIMIT).min(HISTORY_LIMIT) as i64).into());
        sql += &format!(" ORDER BY at DESC, id LIMIT ?{}", params.len());
        self.db.prepare_cached(&sql)?.query_and_then(params_from_iter(params), placed)?.collect()
    }
}

/// The database, its format and the relay's secret key.
fn prepare(path: &Path) -> rusqlite::Result<(Connection, u32, String)> {
    let mut db = Connection::open(path)?;
    db.set_prepared_statement_cache_capacity(64);
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON",
    )?;
    let format = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if format == 0 {
        let setup = db.transaction()?;
        setup.execute_batch(include_str!("schema.sql"))?;
        setup.execute(
            "INSERT INTO relay VALUES (?)",
            [Keys::generate().secret_key().to_secret_hex()],
        )?;
        setup.commit()?;
    }
    if format < 2 {
        let upgrade = db.transaction()?;
        upgrade.execute_batch(include_str!("files.sql"))?;
        upgrade.commit()?;
    }
    let secret = db.query_row("SELECT secret FROM relay", [], |row| row.get(0))?;
    Ok((db, format, secret))
}

fn placed(row: &Row) -> RelayResult<PlacedEvent> {
    let event =
        Event::from_json(row.get::<_, String>(0)?).context("a stored event is unreadable")?;
    let channel = row.get::<_, Option<String>>(1)?.and_then(|id| id.parse().ok());
    Ok(PlacedEvent { event, channel, depth: row.get(2)? })
}

fn seconds(time: Timestamp) -> i64 {
    time.as_secs().try_into().unwrap_or(i64::MAX)
}
