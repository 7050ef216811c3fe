//! Tokens per agent, model and day.

use super::{Store, run};
use crate::model::catalog::provider::{Day, Tokens, Usage};
use crate::model::{Key, ModelId, Result, Seconds};

impl Store {
    pub fn day_of(time: Seconds) -> Day {
        (time / (24 * 60 * 60)) as Day
    }

    /// Counts one request.
    pub fn add_usage(&self, agent: Key, day: Day, model: &ModelId, used: Tokens) -> Result<()> {
        let sql = "INSERT INTO usage VALUES (?1, ?2, ?3, 1, ?4, ?5, ?6) ON CONFLICT DO UPDATE
                   SET requests = requests + 1, input = input + ?4, cached = cached + ?5, output = output + ?6";
        let [input, cached, output] =
            [used.input, used.cached, used.output].map(|count| count as i64);
        self.write(|db| {
            run(db, sql, (agent.to_string(), day, model.as_str(), input, cached, output)).map(drop)
        })
    }

    /// An agent's tokens on a day, over all models.
    pub fn tokens_used(&self, agent: Key, day: Day) -> Result<u64> {
        let sql = "SELECT coalesce(sum(input + output), 0) FROM usage WHERE agent = ? AND day = ?";
        self.read(|db| {
            Ok(db
                .prepare_cached(sql)?
                .query_row((agent.to_string(), day), |row| row.get::<_, i64>(0))?
                as u64)
        })
    }

    /// In order of agent, model and day.
    pub fn usage_since(&self, first: Day) -> Result<Vec<Usage>> {
        let sql = "SELECT agent, model, day, requests, input, cached, output FROM usage
                   WHERE day >= ? ORDER BY agent, model, day";
        self.read(|db| {
            let mut statement = db.prepare_cached(sql)?;
            let records = statement.query_and_then([first], |row| {
                let text = |column| row.get::<_, String>(column);
                let count = |column| row.get::<_, i64>(column).map(|count| count as u64);
                let used = Tokens { input: count(4)?, cached: count(5)?, output: count(6)? };
                let agent = text(0)?.parse()?;
                let model = text(1)?.parse()?;
                Ok(Usage { agent, model, day: row.get(2)?, requests: count(3)?, used })
            });
            records?.collect()
        })
    }
}
