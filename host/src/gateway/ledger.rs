//! What the host, each agent and each asker have used in the present day and month.

use std::collections::{HashMap, HashSet};

use crate::model::agent::budget::{BudgetUse, Cap, Period, Spender};
use crate::model::catalog::calendar::{Day, first_of_month};
use crate::model::money::Spend;
use crate::model::{Key, Result};
use crate::store::Store;

/// The sums that budgets are held against.
#[derive(Default)]
pub(super) struct Ledger {
    sums: HashMap<(Spender, Period), Spend>,
    /// Those that this process has reported as nearly spent.
    reported: HashSet<Cap>,
    /// The latest day that was counted for.
    latest: Day,
}

impl Ledger {
    /// All that is stored of the month of `today`.
    pub(super) fn load(store: &Store, today: Day) -> Result<Self> {
        let (mut ledger, first) = (Self::default(), first_of_month(today));
        for usage in store.usage_since(first)? {
            ledger.add_to([Spender::Host, Spender::Agent(usage.agent)], usage.day, usage.spend);
        }
        for (agent, asker, day, spend) in store.askers_days_since(first)? {
            ledger.add_to([Spender::Asker { agent, asker }], day, spend);
        }
        Ok(ledger)
    }

    pub(super) fn add(&mut self, agent: Key, asker: Option<Key>, day: Day, spend: Spend) {
        if day > self.latest {
            self.latest = day;
            // A month is kept past its end, for a clock that is set back.
            let is_recent = |period: &Period| period.next() + 31 > day;
            self.sums.retain(|(_, period), _| is_recent(period));
            self.reported.retain(|cap| is_recent(&cap.period));
        }
        let asker = asker.map(|asker| Spender::Asker { agent, asker });
        self.add_to([Spender::Host, Spender::Agent(agent)].into_iter().chain(asker), day, spend);
    }

    /// Counts what an agent has spent under its old key towards its new one.
    pub(super) fn change_key(&mut self, old: Key, new: Key) {
        let is_old = |(spender, _): &(Spender, Period), _: &mut Spend| matches!(spender, Spender::Agent(agent) | Spender::Asker { agent, .. } if *agent == old);
        for ((mut spender, period), spend) in self.sums.extract_if(is_old).collect::<Vec<_>>() {
            if let Spender::Agent(agent) | Spender::Asker { agent, .. } = &mut spender {
                *agent = new;
            }
            self.sums.insert((spender, period), spend);
        }
    }

    pub(super) fn use_of(&self, cap: Cap) -> BudgetUse {
        BudgetUse::new(cap, self.sums.get(&(cap.spender, cap.period)).copied().unwrap_or_default())
    }

    /// The use of `cap`, the first time that it is found nearly spent.
    pub(super) fn report_once(&mut self, cap: Cap) -> Option<BudgetUse> {
        Some(self.use_of(cap)).filter(|used| used.is_nearly_spent() && self.reported.insert(cap))
    }

    fn add_to(&mut self, spenders: impl IntoIterator<Item = Spender>, day: Day, spend: Spend) {
        for spender in spenders {
            for period in [Period::Day(day), Period::month_of(day)] {
                let sum = self.sums.entry((spender, period)).or_default();
                *sum = *sum + spend;
            }
        }
    }
}
