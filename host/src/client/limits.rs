//! The limits that the operator can change.

use clap::ValueEnum;
use serde::Serialize;

use super::Client;
use crate::model::Result;
use crate::model::limits::{Limit, Limits, Setting};

#[derive(Serialize)]
pub struct LimitReport {
    pub name: Limit,
    pub value: u64,
    pub default: u64,
    pub meaning: String,
}

impl Client {
    pub fn limits(&self) -> Result<Vec<LimitReport>> {
        let limits = Limits::new(self.store.list()?);
        let report = |&name: &Limit| {
            let meaning = name
                .to_possible_value()
                .and_then(|value| value.get_help().map(ToString::to_string));
            LimitReport {
                name,
                value: limits.get(name),
                default: name.default_value(),
                meaning: meaning.unwrap_or_default(),
            }
        };
        Ok(Limit::value_variants().iter().map(report).collect())
    }

    pub fn set_limit(&self, limit: Limit, value: u64) -> Result<()> {
        self.store.put(&Setting::new(limit, value)?)
    }
}
