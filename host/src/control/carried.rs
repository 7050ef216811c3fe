//! The pushed branches that go with an agent in a Move.
//!
//! The source leaves them on the relay, sealed for the target, before it signs its release. The
//! target gives each its conversation again, under the same id and so with the same branch.

use serde::{Deserialize, Serialize};

use super::Control;
use crate::checkout;
use crate::model::agent::conversation::{Conversation, Place};
use crate::model::agent::push::PushedBranch;
use crate::model::authority::assignment::AssignmentGrant;
use crate::model::catalog::forge::Upstream;
use crate::model::catalog::git_url::GitUrl;
use crate::model::slot::Slot;
use crate::model::{Key, Result};
use crate::store::Durability;

const BRANCHES: &str = "branches";

#[derive(Serialize, Deserialize)]
struct CarriedConversation {
    record: Conversation,
    upstream: GitUrl,
    branches: Vec<PushedBranch>,
}

impl Control {
    /// On the source. It can be repeated.
    pub(super) async fn hand_branches_over(&self, deed: &AssignmentGrant) -> Result<()> {
        self.leave_for_target(deed, BRANCHES, self.pushed_conversations(deed.agent).await?).await
    }

    /// Those of the agent's conversations that have a branch on a server, the most recently used first.
    async fn pushed_conversations(&self, agent: Key) -> Result<Vec<CarriedConversation>> {
        let stored = self.context.db.read(move |store| {
            let with_branches =
                |record: Conversation| Ok((store.pushed_branches(record.id)?, record));
            store.conversations(Some(agent))?.into_iter().map(with_branches).collect()
        });
        let stored: Vec<(Vec<PushedBranch>, Conversation)> = stored.await?;
        let carried = stored.into_iter().filter_map(|(branches, record)| {
            let upstream = self.context.upstream(&record)?.url()?.clone();
            let goes = record.thread.is_some() && !branches.is_empty();
            goes.then_some(CarriedConversation { record, upstream, branches })
        });
        Ok(carried.collect())
    }

    /// On the target, before the agent's first turn there. It can be repeated.
    pub(super) async fn take_branches_over(
        &self,
        slot: &Slot,
        deed: &AssignmentGrant,
    ) -> Result<()> {
        for carried in self.left_by_source(deed, BRANCHES).await? {
            self.adopt(slot, carried).await?;
        }
        Ok(())
    }

    /// Only where the thread's workspace here publishes to the same repository.
    async fn adopt(&self, slot: &Slot, carried: CarriedConversation) -> Result<()> {
        let CarriedConversation { mut record, upstream, mut branches } = carried;
        let chosen = record.thread.and_then(|thread| slot.channel_workspaces.get(&thread.channel));
        let name = chosen.map(|it| &it.workspace).or(slot.selection().workspace.as_ref());
        let catalog = self.context.catalog.latest().await;
        let workspace = catalog.workspaces.iter().find(|it| Some(&it.name) == name);
        record.place =
            workspace.map_or(Place::Own, |it| checkout::place(&it.clone().into()).recorded());
        record.branch = record.first_branch();
        (record.agent, record.workspace) = (slot.agent, name.cloned());
        let here = self.context.upstream(&record);
        if !here
            .as_ref()
            .and_then(Upstream::url)
            .is_some_and(|url| url.is_same_repository(&upstream))
        {
            let why = format!(
                "the branch of {} is in {upstream}, which is not its workspace here",
                record.id
            );
            self.context.log(slot.agent, why);
            return Ok(());
        }
        for pushed in &mut branches {
            (pushed.conversation, pushed.is_carried) = (record.id, true);
        }
        let storing = self.context.db.write(Durability::Synced, move |store| {
            match store.conversation(record.id)? {
                None => store.put_conversation(&record)?,
                // It has been here before, and its files are still here.
                Some(known) if known.agent == record.agent && known.thread == record.thread => {
                    store.put_conversation(&Conversation { used: record.used, ..known })?;
                }
                Some(_) => return Ok(()),
            }
            store.set_pushed_branches(record.id, &branches)
        });
        storing.await
    }
}
