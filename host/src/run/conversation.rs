//! A stored conversation, as the owner and upkeep use it.

use super::HostContext;
use super::access::FilesGuard;
use crate::model::agent::conversation::{Conversation, ConversationId};
use crate::model::{Error, Result};
use crate::store::{Durability, files};
use crate::task::blocking;

/// A conversation that is not packed, restored or removed by anyone else while this lasts, and
/// in which no turn begins. A turn that had begun goes on.
pub struct HeldConversation<'a> {
    pub record: Conversation,
    context: &'a HostContext,
    files: FilesGuard,
}

impl HostContext {
    /// Waits for whoever holds the conversation now, but not for its turn.
    pub async fn hold_conversation(&self, id: ConversationId) -> Result<HeldConversation<'_>> {
        let files = self.conversations.files(id).await;
        let record = self.db.read(move |store| store.conversation(id)).await?.ok_or_else(|| {
            let message = format!("there is no conversation {id}");
            Error::not_found(message, "run `beehive conversation list`")
        })?;
        Ok(HeldConversation { record, context: self, files })
    }
}

impl HeldConversation<'_> {
    pub fn is_in_turn(&self) -> bool {
        self.files.is_in_turn()
    }

    /// Stops its idle worker, so that nothing changes its files any more. Refused during a turn.
    pub async fn stop_worker(&self) -> Result<()> {
        if self.is_in_turn() {
            return Err(Error::conflict(
                format!("the conversation {} is in a turn", self.record.id),
                "wait for its answer, or write `!cancel` in its thread",
            ));
        }
        self.files.stop_worker().await;
        Ok(())
    }

    /// Deletes its home and its own place of work, whatever they hold. Refused during a turn.
    pub async fn remove(self) -> Result<()> {
        self.stop_worker().await?;
        let id = self.record.id;
        let folder = self.context.layout.conversation(id);
        blocking("removing a conversation", move || files::remove_tree(&folder)).await?;
        self.context.db.write(Durability::Synced, move |store| store.forget_conversation(id)).await
    }
}
