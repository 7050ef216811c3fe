//! Changes to an agent's selection.

use crate::model::agent::budget::{Budgets, DollarBudget};
use crate::model::agent::selection::{Audience, Driver, Reach, Selection};
use crate::model::{Digest, Name, Permissions};

/// Changes to a selection. What is `None` stays.
#[derive(Clone, Default, PartialEq)]
pub struct SelectionChanges {
    pub runtime: Option<Name>,
    pub workspace: Option<Option<Name>>,
    /// The text; an empty one is no profile.
    pub profile: Option<String>,
    pub permissions: Option<Permissions>,
    /// 0 is no budget, here and in the next two. It replaces the budget for unpriced tokens.
    pub daily_tokens: Option<u64>,
    pub dollars: DollarBudget,
    pub asker_dollars: DollarBudget,
    pub audience: Option<Audience>,
    pub reach: Option<Reach>,
    pub tools: Option<Vec<Name>>,
    pub skills: Option<Vec<Name>>,
    pub driver: Option<Driver>,
}

impl SelectionChanges {
    /// The changed selection, and the text of its profile if that is new.
    pub(in crate::client) fn apply(self, old: Selection) -> (Selection, Option<String>) {
        let text =
            self.profile.map(|text| Some(text.trim().to_owned()).filter(|text| !text.is_empty()));
        let selection = Selection {
            runtime: self.runtime.unwrap_or(old.runtime),
            workspace: self.workspace.unwrap_or(old.workspace),
            profile: text.as_ref().map_or(old.profile, |text| text.as_ref().map(Digest::of)),
            permissions: self.permissions.or(old.permissions),
            daily_tokens: self
                .daily_tokens
                .map_or(old.daily_tokens, |tokens| (tokens > 0).then_some(tokens)),
            budgets: Budgets {
                agent: old.budgets.agent.changed(self.dollars),
                asker: old.budgets.asker.changed(self.asker_dollars),
                unpriced_tokens: old
                    .budgets
                    .unpriced_tokens
                    .filter(|_| self.daily_tokens.is_none()),
            },
            audience: self.audience.unwrap_or(old.audience),
            reach: self.reach.unwrap_or(old.reach),
            tools: self.tools.unwrap_or(old.tools),
            skills: self.skills.unwrap_or(old.skills),
            driver: self.driver.unwrap_or(old.driver),
        };
        (selection, text.flatten())
    }
}
