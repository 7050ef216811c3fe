//! Commands that leave an agent on its host: start, stop, and changes of its selection or profile.

use super::Owner;
use super::operations::CommandError;
use super::selection::SelectionChanges;
use crate::client::target::Agent;
use crate::model::Result;
use crate::model::agent::status::{Detail, State};
use crate::model::authority::command::{Action, Card, Configure};

impl Owner {
    pub async fn start(&self, agent: &Agent) -> Result<Detail> {
        online(self.command(agent, |_| Action::Start).await?)
    }

    /// The old run goes on unless the new selection is proven, and its running turns end on it.
    pub async fn restart(&self, agent: &Agent) -> Result<Detail> {
        online(self.command(agent, |_| Action::Restart).await?)
    }

    /// The owner means a Stop whatever changed meanwhile, so a conflict is tried again.
    pub async fn stop(&self, agent: &Agent) -> Result<Detail> {
        let mut tries = 3;
        loop {
            tries -= 1;
            match self.command(agent, |_| Action::Stop).await {
                Err(CommandError::Conflict(_)) if tries > 0 => {}
                stopped => return Ok(stopped?),
            }
        }
    }

    /// Changes only the next run.
    pub async fn save_selection(&self, agent: &Agent, changes: SelectionChanges) -> Result<Detail> {
        Ok(self
            .command(agent, |detail| {
                let (selection, profile) = changes.apply(detail.next);
                Action::Save { selection: selection.into(), profile }
            })
            .await?)
    }

    pub async fn configure(&self, agent: &Agent, change: Configure) -> Result<Detail> {
        Ok(self.command(agent, |_| Action::Configure(change)).await?)
    }

    pub async fn describe(&self, agent: &Agent, changes: Card) -> Result<Detail> {
        changes.check()?;
        Ok(self
            .command(agent, |Detail { card, .. }| {
                Action::Describe(Card {
                    display_name: changes.display_name.or(card.display_name),
                    about: changes.about.or(card.about),
                    picture: changes.picture.or(card.picture),
                })
            })
            .await?)
    }

    /// Acts on the slot as it is now, and returns it as it is afterwards.
    pub(super) async fn command(
        &self,
        agent: &Agent,
        action: impl FnOnce(Detail) -> Action,
    ) -> Result<Detail, CommandError> {
        self.computer.owner_keys().await?;
        let detail = self.detail(agent).await?;
        let revision = detail.revision;
        let action = action(detail);
        let is_seen_in_buzz =
            matches!(action, Action::Start | Action::Restart | Action::Describe(_));
        self.send_command(agent, revision, action).await?;
        let mut detail = self.detail(agent).await?;
        if is_seen_in_buzz {
            detail.listing_fault = self.update_desktop_record(agent, Some(&detail)).await;
        }
        Ok(detail)
    }
}

/// A run that is up but does not hear the relay is an error for whoever started it.
fn online(detail: Detail) -> Result<Detail> {
    let summary = &detail.summary;
    match summary.reason.clone().filter(|_| summary.state == State::Offline) {
        Some(why) => Err(why
            .within(format_args!("{} is started and keeps trying, but is offline", summary.name))),
        None => Ok(detail),
    }
}
