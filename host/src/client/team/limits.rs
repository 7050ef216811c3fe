//! Plans the budget, and the settings of `beehive limit`.

use strum::VariantArray;

use super::plan::{ChangeVerb, Step};
use super::planner::Planner;
use crate::model::agent::budget::DollarBudget;
use crate::model::catalog::limits::{Limit, LimitSetting, Limits};
use crate::model::team::{BudgetEntry, Choice};
use crate::model::{CatalogEntry, Result};

impl Planner<'_> {
    pub(super) fn limits(&mut self) -> Result<()> {
        let file = self.file;
        let budget = self.team.computer.store.host_budget()?;
        match file.budget.as_ref().map(BudgetEntry::budget) {
            Some(wanted) if wanted != budget => {
                let tables = [budget, wanted].map(BudgetEntry::from);
                self.set("budget", "", (Some(&tables[0]), &tables[1]), Step::SetBudget(wanted));
            }
            None if budget != DollarBudget::default() => {
                self.leave_or_prune("budget", String::new(), Step::SetBudget(Default::default()))
            }
            _ => {}
        }
        let limits = Limits::new(self.team.computer.store.list()?);
        for &limit in Limit::VARIANTS {
            let value = limits.get(limit);
            match file.limits.get(&Choice(limit)).map(|count| count.0) {
                Some(wanted) if wanted != value => {
                    let outcome = LimitSetting::new(limit, wanted).map(drop);
                    self.check(&["limits", limit.into()], outcome.map_err(Into::into));
                    let step = Step::SetLimit(limit, Some(wanted));
                    let change = self.push(ChangeVerb::Change, LimitSetting::KIND, limit, step);
                    change.details.push(format!("{value} -> {wanted}"));
                }
                None if value != limit.default_value() => {
                    let step = Step::SetLimit(limit, None);
                    self.leave_or_prune(LimitSetting::KIND, limit.to_string(), step);
                }
                _ => {}
            }
        }
        Ok(())
    }
}
