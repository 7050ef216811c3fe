//! Tokens and their cost: for each agent, model and day, and for each turn and day.

use rusqlite::{Params, Row};

use super::{Store, run};
use crate::model::agent::budget::{DollarBudget, HostBudget};
use crate::model::agent::conversation::ConversationId;
use crate::model::agent::spending::{AgentSpending, ChargedTurn, TurnSpend};
use crate::model::catalog::calendar::{Day, first_of_month};
use crate::model::catalog::provider::Tokens;
use crate::model::money::{Cost, Dollars, Spend};
use crate::model::{Context, Key, ModelId, Name, Result, Seconds};

/// The columns that both tables begin a selection with, as [`spend`] reads them.
const SUMS: &str = "coalesce(sum(requests), 0), coalesce(sum(input), 0), coalesce(sum(cached), 0),
                    coalesce(sum(output), 0), sum(cost), coalesce(sum(unpriced), 0)";
/// Adds the numbers of an insertion to the row that is there.
const OR_ADD: &str = "ON CONFLICT DO UPDATE SET requests = requests + excluded.requests,
    input = input + excluded.input, cached = cached + excluded.cached, output = output + excluded.output,
    cost = coalesce(cost + excluded.cost, cost, excluded.cost), unpriced = unpriced + excluded.unpriced";
/// The turns that cost most come first, and of equals those with most tokens.
const DEAREST_FIRST: &str = "ORDER BY sum(cost) DESC, sum(input + output) DESC";

/// What an agent used of a model on a day.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Usage {
    pub agent: Key,
    pub model: ModelId,
    pub day: Day,
    pub spend: Spend,
}

impl Store {
    pub fn day_of(time: Seconds) -> Day {
        (time / (24 * 60 * 60)) as Day
    }

    pub fn host_budget(&self) -> Result<DollarBudget> {
        Ok(self
            .get::<HostBudget>(&HostBudget::only_name()?)?
            .map(|it| it.budget)
            .unwrap_or_default())
    }

    /// Counts requests, and charges them to `turn` too.
    pub fn add_usage(&self, usage: &Usage, turn: Option<ChargedTurn>) -> Result<()> {
        let Usage { agent, model, day, spend: Spend { requests, tokens, cost } } = usage;
        let signed = |count: u64| i64::try_from(count).unwrap_or(i64::MAX);
        let [requests, input, cached, output, unpriced] =
            [*requests, tokens.input, tokens.cached, tokens.output, cost.unpriced_tokens]
                .map(signed);
        let (agent, cost) = (agent.to_string(), cost.dollars.map(|it| signed(it.billionths())));
        self.write(|db| {
            let sql = format!("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) {OR_ADD}");
            run(
                db,
                &sql,
                (&agent, day, model.as_str(), requests, input, cached, output, cost, unpriced),
            )?;
            let Some(ChargedTurn { turn, began, conversation, asker }) = turn else {
                return Ok(());
            };
            let sql = format!(
                "INSERT INTO turn_usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) {OR_ADD}"
            );
            let (turn, conversation) = (turn.to_string(), conversation.to_string());
            let (asker, at) = (asker.map(|key| key.to_string()), signed(began));
            let row = (
                turn,
                day,
                at,
                &agent,
                conversation,
                asker,
                requests,
                input,
                cached,
                output,
                cost,
                unpriced,
            );
            run(db, &sql, row).map(drop)
        })
    }

    /// An agent's tokens on a day, over all models.
    pub fn tokens_used(&self, agent: Key, day: Day) -> Result<u64> {
        Ok(self
            .total("usage WHERE agent = ? AND day = ?", (agent.to_string(), day))?
            .tokens
            .total())
    }

    /// In order of agent, model and day.
    pub fn usage_since(&self, first: Day) -> Result<Vec<Usage>> {
        let rest = "agent, model, day FROM usage WHERE day >= ? GROUP BY 7, 8, 9 ORDER BY 7, 8, 9";
        self.sums(rest, [first], |row, spend| {
            Ok(Usage {
                agent: text(row, 6)?.parse()?,
                model: text(row, 7)?.parse()?,
                day: row.get(8)?,
                spend,
            })
        })
    }

    /// All that each agent which is still here has ever used of each model.
    pub fn spend_by_model(&self) -> Result<Vec<(Name, ModelId, Spend)>> {
        let names = self.agent_names()?;
        let sums = self.sums("agent, model FROM usage GROUP BY 7, 8", [], |row, spend| {
            let name = names.get(&text(row, 6)?.parse::<Key>()?).cloned();
            let model: ModelId = text(row, 7)?.parse()?;
            Ok(name.map(|name| (name, model, spend)))
        })?;
        Ok(sums.into_iter().flatten().collect())
    }

    /// What each asker used of each agent on each day: agent, asker, day and sum.
    pub fn askers_days_since(&self, first: Day) -> Result<Vec<(Key, Key, Day, Spend)>> {
        let rest =
            "agent, asker, day FROM turn_usage WHERE day >= ? AND asker NOTNULL GROUP BY 7, 8, 9";
        self.sums(rest, [first], |row, spend| {
            Ok((text(row, 6)?.parse()?, text(row, 7)?.parse()?, row.get(8)?, spend))
        })
    }

    /// Agent, asker and sum, the dearest first.
    pub fn spend_by_asker(
        &self,
        first: Day,
        agent: Option<Key>,
        limit: usize,
    ) -> Result<Vec<(Key, Key, Spend)>> {
        let rest = format!(
            "agent, asker FROM {} AND asker NOTNULL GROUP BY 7, 8 {DEAREST_FIRST} LIMIT ?3",
            turns_of(agent)
        );
        self.sums(&rest, (first, agent.map(|key| key.to_string()), limit as i64), |row, spend| {
            Ok((text(row, 6)?.parse()?, text(row, 7)?.parse()?, spend))
        })
    }

    /// Agent, conversation and sum, the dearest first.
    pub fn spend_by_conversation(
        &self,
        first: Day,
        agent: Option<Key>,
        limit: usize,
    ) -> Result<Vec<(Key, ConversationId, Spend)>> {
        let rest = format!(
            "agent, conversation FROM {} GROUP BY 7, 8 {DEAREST_FIRST} LIMIT ?3",
            turns_of(agent)
        );
        self.sums(&rest, (first, agent.map(|key| key.to_string()), limit as i64), |row, spend| {
            Ok((text(row, 6)?.parse()?, text(row, 7)?.parse()?, spend))
        })
    }

    /// The latest first.
    pub fn spend_by_turn(
        &self,
        first: Day,
        agent: Option<Key>,
        limit: usize,
    ) -> Result<Vec<TurnSpend>> {
        let rest = format!(
            "agent, turn, at, conversation, asker FROM {} GROUP BY turn ORDER BY min(rowid) DESC LIMIT ?3",
            turns_of(agent)
        );
        self.sums(&rest, (first, agent.map(|key| key.to_string()), limit as i64), |row, spend| {
            let turn = ChargedTurn {
                turn: text(row, 7)?.parse().context("a turn's stored id is damaged")?,
                began: row.get::<_, i64>(8)? as Seconds,
                conversation: text(row, 9)?.parse()?,
                asker: row.get::<_, Option<String>>(10)?.map(|key| key.parse()).transpose()?,
            };
            Ok(TurnSpend { agent: text(row, 6)?.parse()?, turn, spend })
        })
    }

    pub fn conversation_spend(&self, id: ConversationId) -> Result<Spend> {
        self.total("turn_usage WHERE conversation = ?", [id.to_string()])
    }

    /// Of all agents, from `first` on.
    pub fn host_spend(&self, first: Day) -> Result<Spend> {
        self.total("usage WHERE day >= ?", [first])
    }

    pub fn agent_spending(&self, agent: Key, today: Day) -> Result<AgentSpending> {
        let since =
            |day: Day| self.total("usage WHERE agent = ? AND day >= ?", (agent.to_string(), day));
        let month = first_of_month(today);
        let askers = self.spend_by_asker(month, Some(agent), AgentSpending::ASKERS)?;
        Ok(AgentSpending {
            today: since(today)?,
            this_month: since(month)?,
            askers: askers.into_iter().map(|(_, asker, spend)| (asker, spend)).collect(),
            last_turn: self.spend_by_turn(month, Some(agent), 1)?.pop().map(|turn| turn.spend),
        })
    }

    /// The sum of `rows`, which is a table and a condition.
    fn total(&self, rows: &str, values: impl Params) -> Result<Spend> {
        let sums = self.sums(&format!("0 FROM {rows}"), values, |_, spend| Ok(spend))?;
        Ok(sums.into_iter().sum())
    }

    /// Selects [`SUMS`] and then `rest`.
    fn sums<T>(
        &self,
        rest: &str,
        values: impl Params,
        read: impl Fn(&Row, Spend) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.read(|db| {
            let mut statement = db.prepare_cached(&format!("SELECT {SUMS}, {rest}"))?;
            statement.query_and_then(values, |row| read(row, spend(row)?))?.collect()
        })
    }
}

/// The turns since the day `?1`, of the agent `?2` or of all. One condition for both cases would
/// keep SQLite off the agent's index.
fn turns_of(agent: Option<Key>) -> &'static str {
    match agent {
        Some(_) => "turn_usage WHERE day >= ?1 AND agent = ?2",
        None => "turn_usage WHERE day >= ?1 AND ?2 ISNULL",
    }
}

fn text(row: &Row, column: usize) -> Result<String> {
    Ok(row.get(column)?)
}

fn spend(row: &Row) -> Result<Spend> {
    let count = |column| row.get::<_, i64>(column).map(|count| count as u64);
    let dollars = row.get::<_, Option<i64>>(4)?.map(|it| Dollars::from_billionths(it as u64));
    Ok(Spend {
        requests: count(0)?,
        tokens: Tokens { input: count(1)?, cached: count(2)?, output: count(3)? },
        cost: Cost { dollars, unpriced_tokens: count(5)? },
    })
}
