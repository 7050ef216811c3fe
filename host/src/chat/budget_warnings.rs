//! Tells the owner, in the agent's DM with them, that a budget is nearly spent.

use std::convert::Infallible;
use std::time::Duration;

use nostr::EventId;
use tokio::sync::broadcast::error::RecvError;

use super::Chat;
use crate::model::Result;
use crate::model::agent::budget::{BudgetUse, Cap, Period, Spender};
use crate::model::buzz::message::Thread;
use crate::model::buzz::post::{Draft, Purpose};
use crate::relay::{Link, channels};
use crate::store::Durability;

const TRIES: u32 = 10;
const PAUSE: Duration = Duration::from_secs(30);

impl Chat {
    /// It listens from its first poll on.
    pub(super) async fn warn_of_budgets(&self, link: Link) -> Infallible {
        let mut warnings = self.context.gateway.budget_warnings();
        loop {
            let warning = match warnings.recv().await {
                Ok((agent, warning)) if agent == self.agent => warning,
                Ok(_) | Err(RecvError::Lagged(_)) => continue,
                Err(RecvError::Closed) => return std::future::pending().await,
            };
            for _ in 0..TRIES {
                let Err(error) = Box::pin(self.warn_once(&link, warning)).await else { break };
                self.log(format!("cannot warn the owner of a budget: {}", error.message));
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    /// A budget gets one warning in each period, and another if its amount is changed.
    async fn warn_once(&self, link: &Link, warning: BudgetUse) -> Result<()> {
        let (db, owner) = (&self.context.db, self.context.settings.owner);
        let (key, occasion) =
            (fact_of(warning.cap), (warning.cap.period.next(), warning.cap.limit));
        let read = key.clone();
        if db.read(move |store| store.fact(&read)).await? == Some(occasion) {
            return Ok(());
        }
        let words = warning.warning().about(self.name());
        let channel = channels::open_dm(link, owner).await?;
        let draft = Draft {
            mentions: vec![owner],
            orphaned: true,
            ..Draft::new(
                Thread { channel, root: EventId::all_zeros() },
                Purpose::Info,
                format!("Warning: {}.{}", words.message, words.next()),
            )
        };
        link.publish(&link.sign(draft.builder())?).await?;
        db.write(Durability::Lazy, move |store| store.set_fact(&key, &occasion)).await?;
        self.log(format!("warned the owner: {}", words.message));
        Ok(())
    }
}

/// Where the last warning of this budget is noted.
fn fact_of(Cap { spender, period, measure, .. }: Cap) -> String {
    let spender = match spender {
        Spender::Host => "host".into(),
        Spender::Agent(agent) => agent.to_string(),
        Spender::Asker { agent, asker } => format!("{agent}/{asker}"),
    };
    let period = if let Period::Day(_) = period { "day" } else { "month" };
    format!("budget-warned/{spender}/{period}/{measure:?}")
}
