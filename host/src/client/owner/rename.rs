//! Giving an agent another name.

use super::Owner;
use crate::client::target::Agent;
use crate::model::agent::status::Detail;
use crate::model::authority::command::Action;
use crate::model::authority::signed::Signed;
use crate::model::{Error, ErrorKind, Name, Result};
use crate::store::Intent;

/// The latest operations, among which an earlier try is looked for.
const RECENT: u32 = 100;

impl Owner {
    /// Its key, and so all else, stays. After an interruption the same arguments finish it.
    pub async fn rename_agent(&self, wanted: &str, new: Name) -> Result<(Agent, Detail)> {
        let (agent, is_done) = match self.find_agent(wanted).await {
            Err(error) if error.kind == ErrorKind::NotFound => {
                self.renamed_already(wanted, &new).await?.ok_or(error)?
            }
            found => (found?, false),
        };
        if !is_done {
            self.send_rename(&agent, &new).await?;
        }
        let agent = Agent { name: new, ..agent };
        let mut detail = self.detail(&agent).await?;
        detail.listing_fault = self.update_desktop_record(&agent, Some(&detail)).await;
        Ok((agent, detail))
    }

    async fn send_rename(&self, agent: &Agent, new: &Name) -> Result<()> {
        let owner = self.computer.owner_keys().await?;
        let taken = self.assignments().await?;
        if taken.iter().any(|other| other.deed.name == *new && other.deed.agent != agent.key) {
            return Err(Error::conflict(
                format!("the agent {new} exists already"),
                "choose another name; `beehive agent list` shows those taken",
            ));
        }
        let detail = self.detail(agent).await?;
        let deed = Signed::new(agent.held_deed(&detail)?.renamed(new.clone()), &owner);
        self.send_command(agent, detail.revision, Action::Rename(deed)).await?;
        Ok(())
    }

    /// The agent that this computer has just renamed so, and whether its host has done all of it.
    async fn renamed_already(&self, old: &str, new: &Name) -> Result<Option<(Agent, bool)>> {
        let is_it = |intent: &Intent| {
            matches!(&intent.command.action, Action::Rename(deed) if deed.name == *new)
                && old.parse().as_ref() == Ok(&intent.agent)
        };
        let earlier = self.computer.store.intents(RECENT)?.into_iter().rfind(is_it);
        let Some(Intent { command, .. }) = earlier else { return Ok(None) };
        let is_done = self.retry(&command.id.to_string()).await.is_ok();
        let agent = self.find_agent(&command.agent.hex()).await.ok();
        Ok(agent.filter(|agent| agent.name == *new).map(|agent| (agent, is_done)))
    }
}
