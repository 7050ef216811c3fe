//! Tokens per agent, model and day.

use jiff::civil::{Date, date};
use serde::Serialize;

use super::ThisComputer;
use crate::model::catalog::provider::{Day, Tokens};
use crate::model::{Error, Key, ModelId, Name, Result, text};
use crate::store::{Store, now};

/// What an agent used of a model.
#[derive(Debug, Serialize)]
pub struct ModelUsage {
    pub agent: Key,
    /// None once the agent has left this host.
    pub name: Option<Name>,
    pub model: ModelId,
    pub requests: u64,
    #[serde(flatten)]
    pub used: Tokens,
    /// Every day of the period, with today last.
    pub days: Vec<DailyUsage>,
}

/// What an agent used of a model on one day.
#[derive(Debug, Serialize)]
pub struct DailyUsage {
    /// In UTC.
    pub date: String,
    #[serde(flatten)]
    pub used: Tokens,
}

impl ThisComputer {
    /// Over the last `days`, the largest first. `agent` is a name or a key.
    pub fn usage(&self, days: u16, agent: Option<&str>) -> Result<Vec<ModelUsage>> {
        let names = self.store.agent_names()?;
        let find = |agent: &str| {
            let named = names.iter().find(|(_, name)| agent.parse().as_ref() == Ok(*name));
            named.map(|(key, _)| *key).or_else(|| agent.parse().ok()).ok_or_else(|| {
                let message = format!("this host has no agent {}", text::quoted(agent));
                Error::not_found(message, "run `beehive agent list`")
            })
        };
        let wanted = agent.map(find).transpose()?;
        let today = Store::day_of(now());
        let first = (today + 1).saturating_sub(days.into());
        let mut records = self.store.usage_since(first)?;
        records.retain(|record| wanted.is_none_or(|agent| agent == record.agent));

        let groups = records.chunk_by(|a, b| (a.agent, &a.model) == (b.agent, &b.model));
        let spending = groups.map(|records| {
            let on = |day| {
                records
                    .iter()
                    .filter(move |record| record.day == day)
                    .map(|record| record.used)
                    .sum()
            };
            ModelUsage {
                agent: records[0].agent,
                name: names.get(&records[0].agent).cloned(),
                model: records[0].model.clone(),
                requests: records.iter().map(|record| record.requests).sum(),
                used: records.iter().map(|record| record.used).sum(),
                days: (first..=today)
                    .map(|day| DailyUsage { date: date_of(day).to_string(), used: on(day) })
                    .collect(),
            }
        });
        let mut spending: Vec<_> = spending.collect();
        spending.sort_by_key(|each| std::cmp::Reverse(each.used.total()));
        Ok(spending)
    }
}

fn date_of(day: Day) -> Date {
    date(1970, 1, 1).saturating_add(jiff::SignedDuration::from_hours(24 * i64::from(day)))
}
