//! The budget of all of this host's agents together.

use serde::Serialize;

use super::Operator;
use crate::model::Result;
use crate::model::agent::budget::{DollarBudget, HostBudget};
use crate::model::catalog::calendar::first_of_month;
use crate::model::money::Spend;
use crate::store::{Store, now};

/// The host's budget, and what its agents have used.
#[derive(Debug, Serialize)]
pub struct BudgetReport {
    #[serde(flatten)]
    pub budget: DollarBudget,
    pub today: Spend,
    pub this_month: Spend,
}

impl Operator {
    pub fn budget(&self) -> Result<BudgetReport> {
        let (store, today) = (&self.computer.store, Store::day_of(now()));
        Ok(BudgetReport {
            budget: store.host_budget()?,
            today: store.host_spend(today)?,
            this_month: store.host_spend(first_of_month(today))?,
        })
    }

    /// It holds from the next request on. A zero in `changes` is no limit.
    pub fn set_budget(&self, changes: DollarBudget) -> Result<BudgetReport> {
        self.put_budget(self.computer.store.host_budget()?.changed(changes))?;
        self.budget()
    }

    pub(in crate::client) fn put_budget(&self, budget: DollarBudget) -> Result<()> {
        self.computer.store.put(&HostBudget { name: HostBudget::only_name()?, budget })
    }
}
