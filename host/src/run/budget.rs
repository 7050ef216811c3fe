//! Whether a turn may begin for those who ask, and which of them it is charged to.

use crate::gateway::Admission;
use crate::model::agent::budget::{BudgetUse, Spender};
use crate::model::agent::selection::Run;
use crate::model::agent::turn::{Hold, HoldCause, TurnEnd};
use crate::model::catalog::provider::ProviderKind;
use crate::model::{Error, Key, Result};

use super::HostContext;
use super::destination::Destination;
use super::launch_spec::admission;

impl HostContext {
    /// The budget that would hold the agent at its next turn, if one would.
    pub async fn spent_budget(&self, agent: Key, run: &Run) -> Result<Option<BudgetUse>> {
        let Some(admission) = admission(agent, run) else { return Ok(None) };
        self.gateway.spent_budget(&admission, None).await
    }

    /// The first of the turn's askers whose budgets are not spent. With no askers it is nobody.
    pub(super) async fn payer(
        &self,
        admission: &Admission,
        turn: &Destination,
    ) -> Result<Option<Key>, TurnEnd> {
        let askers = &turn.askers;
        if admission.provider.kind == ProviderKind::Chatgpt && !turn.is_owners_own {
            return Err(TurnEnd::Failed(Error::refused(
                "this agent runs on its owner's ChatGPT plan, which is only for messages that they write themselves",
                "have its owner ask, or give it a runtime with an API key",
            )));
        }
        let mut refusal = None;
        for asker in askers.iter().copied().map(Some).chain(askers.is_empty().then_some(None)) {
            match self.gateway.spent_budget(admission, asker).await.map_err(TurnEnd::Crashed)? {
                None => return Ok(asker),
                Some(spent) => refusal = refusal.or(Some(spent)),
            }
        }
        refusal.map_or(Ok(None), |spent| Err(end_by_budget(spent)))
    }
}

/// An asker's budget fails their turn. Any other holds the agent until it is whole again.
pub(super) fn end_by_budget(spent: BudgetUse) -> TurnEnd {
    let error = spent.refusal();
    match spent.cap.spender {
        Spender::Asker { .. } => TurnEnd::Failed(error),
        _ => TurnEnd::Held(Hold { cause: HoldCause::Budget, error, until: Some(spent.renewed()) }),
    }
}
