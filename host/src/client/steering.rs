//! Commands for an agent where it is.

use super::Client;
use super::agents::Agent;
use crate::model::agent::selection::{Audience, Driver, Reach, Selection};
use crate::model::agent::status::{Detail, State};
use crate::model::authority::command::{Action, Card, Configure};
use crate::model::{Digest, ErrorKind, Name, Permissions, Result};

/// Changes to a selection. What is `None` stays.
#[derive(Clone, Default, PartialEq)]
pub struct Changes {
    pub runtime: Option<Name>,
    pub workspace: Option<Option<Name>>,
    /// The text; an empty one is no profile.
    pub profile: Option<String>,
    pub permissions: Option<Permissions>,
    /// 0 is no budget.
    pub daily_tokens: Option<u64>,
    pub audience: Option<Audience>,
    pub reach: Option<Reach>,
    pub tools: Option<Vec<Name>>,
    pub driver: Option<Driver>,
}

impl Changes {
    /// The changed selection, and the text of its profile if that is new.
    pub(super) fn apply(self, old: Selection) -> (Selection, Option<String>) {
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
            audience: self.audience.unwrap_or(old.audience),
            reach: self.reach.unwrap_or(old.reach),
            tools: self.tools.unwrap_or(old.tools),
            driver: self.driver.unwrap_or(old.driver),
        };
        (selection, text.flatten())
    }
}

impl Client {
    pub async fn start(&self, agent: &Agent) -> Result<Detail> {
        self.steer(agent, |_| Action::Start).await.and_then(online)
    }

    /// The old run goes on unless the new selection is proven.
    pub async fn restart(&self, agent: &Agent) -> Result<Detail> {
        self.steer(agent, |_| Action::Restart).await.and_then(online)
    }

    /// The owner means a Stop whatever changed meanwhile, so a conflict is tried again.
    pub async fn stop(&self, agent: &Agent) -> Result<Detail> {
        let mut tries = 3;
        loop {
            tries -= 1;
            match self.steer(agent, |_| Action::Stop).await {
                Err(error) if error.kind == ErrorKind::Conflict && tries > 0 => {}
                stopped => return stopped,
            }
        }
    }

    /// Changes only the next run.
    pub async fn save_selection(&self, agent: &Agent, changes: Changes) -> Result<Detail> {
        self.steer(agent, |detail| {
            let (selection, profile) = changes.apply(detail.next);
            Action::Save { selection, profile }
        })
        .await
    }

    pub async fn configure(&self, agent: &Agent, change: Configure) -> Result<Detail> {
        self.steer(agent, |_| Action::Configure(change)).await
    }

    pub async fn describe(&self, agent: &Agent, changes: Card) -> Result<Detail> {
        changes.check()?;
        self.steer(agent, |Detail { card, .. }| {
            Action::Describe(Card {
                display_name: changes.display_name.or(card.display_name),
                about: changes.about.or(card.about),
                picture: changes.picture.or(card.picture),
            })
        })
        .await
    }

    /// Acts on the slot as it is now, and returns it as it is afterwards.
    async fn steer(&self, agent: &Agent, action: impl FnOnce(Detail) -> Action) -> Result<Detail> {
        self.owner_keys().await?;
        let detail = self.detail(agent).await?;
        let (revision, action) = (detail.revision, action(detail));
        let is_seen_in_buzz =
            matches!(action, Action::Start | Action::Restart | Action::Describe(_));
        self.operate(agent, revision, action).await?;
        let detail = self.detail(agent).await?;
        if is_seen_in_buzz {
            self.advertise(agent, Some(&detail)).await;
        }
        Ok(detail)
    }
}

/// A run that is up but does not hear the relay is no success to whoever started it.
fn online(detail: Detail) -> Result<Detail> {
    let summary = &detail.summary;
    match summary.reason.clone().filter(|_| summary.state == State::Offline) {
        Some(why) => Err(why
            .within(format_args!("{} is started and keeps trying, but is offline", summary.name))),
        None => Ok(detail),
    }
}
