//! Prices each request, and holds it against the budgets. The sums are kept in memory, so that no
//! answer waits for the disk.

use std::sync::Mutex;

use tokio::sync::{OnceCell, broadcast};

use super::admission::Admission;
use super::ledger::Ledger;
use super::token::TokenState;
use crate::model::agent::budget::{BudgetUse, DollarBudget};
use crate::model::catalog::calendar::Day;
use crate::model::catalog::token_counts::TokenCounts;
use crate::model::money::{Cost, Spend};
use crate::model::{Key, Result};
use crate::store::{AsyncStore, Durability, Store, Usage};
use crate::task::lock;

/// Warnings that an agent's chat may be behind by.
const WARNINGS: usize = 256;

pub(super) struct UsageCounter {
    db: AsyncStore,
    /// The one person who has no asker's budget.
    owner: Key,
    /// Read from the database before the first request, and ahead of it since.
    ledger: OnceCell<Mutex<Ledger>>,
    /// As it was at the latest request.
    host_budget: Mutex<DollarBudget>,
    /// Each budget that is nearly spent, with the agent whose request showed that.
    pub warnings: broadcast::Sender<(Key, BudgetUse)>,
}

impl UsageCounter {
    pub(super) fn new(db: AsyncStore, owner: Key) -> Self {
        let warnings = broadcast::Sender::new(WARNINGS);
        Self { db, owner, ledger: OnceCell::new(), host_budget: Mutex::default(), warnings }
    }

    /// The budget that refuses a request on `day`, if one does. Must be asked before each request.
    pub(super) async fn spent_budget(
        &self,
        admission: &Admission,
        asker: Option<Key>,
        day: Day,
    ) -> Result<Option<BudgetUse>> {
        let ledger = self.ledger(day).await?;
        let host = self.db.read(Store::host_budget).await?;
        *lock(&self.host_budget) = host;
        let caps = admission.caps(host, asker.filter(|asker| *asker != self.owner), day);
        let ledger = lock(ledger);
        Ok(caps.into_iter().map(|cap| ledger.use_of(cap)).find(BudgetUse::is_spent))
    }

    pub(super) async fn ledger(&self, today: Day) -> Result<&Mutex<Ledger>> {
        let load = || self.db.read(move |store| Ledger::load(store, today).map(Mutex::new));
        self.ledger.get_or_try_init(load).await
    }

    /// Counts a request that began on `day`. The write is queued ahead of whatever the
    /// turn stores later, and reaches the disk with that.
    pub(super) fn add(&self, token: &TokenState, day: Day, counts: TokenCounts) {
        let (admission, tokens) = (&token.admission, counts.tokens());
        let dollars = admission.price.of(counts);
        let unpriced_tokens = if dollars.is_none() { tokens.total() } else { 0 };
        let spend = Spend { requests: 1, tokens, cost: Cost { dollars, unpriced_tokens } };
        let (agent, turn) = (admission.agent, token.charge(spend));
        let asker = turn.and_then(|turn| turn.asker);
        let usage = Usage { agent, model: admission.model.clone(), day, spend };
        self.db.write(Durability::Lazy, move |store| store.add_usage(&usage, turn));

        let Some(mut ledger) = self.ledger.get().map(lock) else { return };
        ledger.add(agent, asker, day, spend);
        let host = *lock(&self.host_budget);
        for cap in admission.caps(host, asker.filter(|asker| *asker != self.owner), day) {
            if let Some(warning) = ledger.report_once(cap) {
                // With no chat running, there is nobody to tell.
                let _ = self.warnings.send((agent, warning));
            }
        }
    }
}
