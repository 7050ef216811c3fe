//! Deletes the records that can no longer matter.
//!
//! Some of them stop a mention from being answered, or a command from being obeyed, twice.
//! A clock that jumps ahead makes those look old, so after a jump nothing is deleted for its
//! age until the clock has run steadily for a while. By then they are old in any case.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::{Store, encode, one, run};
use crate::model::{Result, Seconds};

pub(super) const DAY: i64 = 24 * 3600;
/// A longer step of the clock between two passes is a jump, and suspends pruning by age for
/// this long. Both this and what it leaves of a week exceed the longest catch-up, of a day.
const JUMP: i64 = 3 * DAY;
/// The lines that are kept of each agent's log.
const LOG_KEPT: u32 = 2000;
/// The ignored messages that are kept for each agent, so that strangers cannot fill the disk.
const IGNORED_KEPT: u32 = 1000;

/// What pruning remembers of the clock.
#[derive(Serialize, Deserialize)]
struct ClockMark {
    last_pass: i64,
    steady_since: i64,
}

impl Store {
    /// A command of a week ago has expired, and a mention that was settled then is outside
    /// every catch-up.
    pub fn prune(&self, now: Seconds) -> Result<()> {
        let aged = [
            ("operations WHERE", 7),
            ("outbox WHERE", 7),
            ("heard WHERE outcome IS NOT NULL AND", 7),
            ("record WHERE conversation NOT IN (SELECT id FROM conversations) AND", 1),
            ("progress WHERE", 90),
            ("owner_notices WHERE", 30),
            ("turn_usage WHERE", 400),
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
            if ages_are_reliable(db, now as i64)? {
                for (rows, days) in aged {
                    run(db, &format!("DELETE FROM {rows} at < ?"), [now as i64 - days * DAY])?;
                }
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

/// Records a pass at `now`, and says whether the clock has run long enough without a jump.
pub(super) fn ages_are_reliable(db: &Connection, now: i64) -> Result<bool> {
    let mark: Option<ClockMark> = one(db, "SELECT body FROM facts WHERE key = 'pruned'", [])?;
    let steady_since = mark.map_or(now, |mark| match mark.last_pass - mark.steady_since {
        _ if (now - mark.last_pass).abs() <= JUMP => mark.steady_since.min(now),
        // A computer that is on only at weekends jumps every week, so its days add up.
        steady if steady < JUMP => now - steady,
        _ => now,
    });
    let mark = encode(&ClockMark { last_pass: now, steady_since })?;
    run(db, "REPLACE INTO facts VALUES ('pruned', ?)", [mark])?;
    Ok(now - steady_since >= JUMP)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3600;
    const TODAY: i64 = 20_000 * DAY;

    /// A host that has run for a week, and has a receipt and a settled mention of today.
    fn host() -> Store {
        let store = Store::in_memory().unwrap();
        left_after(&store, (-7..=0).map(|day| TODAY + day * DAY));
        store.execute(&format!("INSERT INTO operations VALUES ('id', {TODAY}, '')")).unwrap();
        let settled = format!("INSERT INTO heard VALUES ('agent', 'id', {TODAY}, '', NULL, '')");
        store.execute(&settled).unwrap();
        store
    }

    /// How many of the two are left after a pass at each of `times`.
    fn left_after(store: &Store, times: impl IntoIterator<Item = i64>) -> u8 {
        times.into_iter().for_each(|time| store.prune(time as Seconds).unwrap());
        let sql = "SELECT ((SELECT count(*) FROM operations) + (SELECT count(*) FROM heard)) || ''";
        store.read(|db| one(db, sql, [])).unwrap().unwrap()
    }

    #[test]
    fn a_day_at_a_time_records_go_after_a_week() {
        let store = host();
        assert_eq!(left_after(&store, (1..=7).map(|day| TODAY + day * DAY)), 2);
        assert_eq!(left_after(&store, [TODAY + 8 * DAY]), 0);
    }

    #[test]
    fn a_jump_deletes_nothing_however_many_passes_come_before_the_clock_is_back() {
        for jump in [8 * DAY, 4000 * DAY] {
            let ahead = (0..48).map(|hour| TODAY + jump + hour * HOUR);
            let times = [TODAY - HOUR].into_iter().chain(ahead).chain([TODAY + 2 * DAY]);
            assert_eq!(left_after(&host(), times), 2);
        }
    }

    #[test]
    fn a_computer_that_is_on_only_at_weekends_prunes_too() {
        let days = [7, 8, 14, 15, 21, 22].map(|day| TODAY + day * DAY);
        assert_eq!(left_after(&host(), days), 0);
    }

    #[test]
    fn pruning_resumes_three_days_after_any_jump() {
        for before in [0, TODAY, TODAY + 4000 * DAY] {
            let store = host();
            let later = |days: i64| TODAY + (30 + days) * DAY;
            assert_eq!(left_after(&store, [before, later(0), later(1), later(2)]), 2);
            assert_eq!(left_after(&store, [later(3)]), 0);
        }
    }
}
