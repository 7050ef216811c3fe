//! What applying a team file needs of the owner: whole lists read once, and selections set whole.

use std::collections::BTreeMap;

use super::Owner;
use crate::client::target::Agent;
use crate::model::agent::selection::Selection;
use crate::model::authority::command::Action;
use crate::model::{Key, Name, Result};
use crate::relay::channels::{self, Channel};

impl Owner {
    /// The owner's agents on every host.
    pub(in crate::client) async fn agent_keys(&self) -> Result<BTreeMap<Name, Key>> {
        let assignments = self.assignments().await?;
        Ok(assignments.iter().map(|it| (it.deed.name.clone(), it.deed.agent)).collect())
    }

    /// The channels that the owner is in, without DMs. No host is asked.
    pub(in crate::client) async fn own_channels(&self) -> Result<Vec<Channel>> {
        let link = self.owner_link().await?;
        let mut channels = channels::of(&link, link.key()).await?;
        channels.retain(|channel| !channel.dm);
        Ok(channels)
    }

    /// Changes only the next run. `profile` is the text of the selection's.
    pub(in crate::client) async fn replace_selection(
        &self,
        agent: &Agent,
        selection: Selection,
        profile: Option<String>,
    ) -> Result<()> {
        self.command(agent, |_| Action::Save { selection: selection.into(), profile }).await?;
        Ok(())
    }
}
