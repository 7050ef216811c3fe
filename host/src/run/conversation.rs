//! A stored conversation, as the owner and upkeep use it.

use super::HostContext;
use super::access::FilesGuard;
use crate::checkout::CheckoutState;
use crate::model::agent::conversation::{Conversation, ConversationId, Place};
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
        let files = self.access.locks(id).files().await;
        let record = self.db.read(move |store| store.conversation(id)).await?.ok_or_else(|| {
            let message = format!("there is no conversation {id}");
            Error::not_found(message, "run `beehive conversation list`")
        })?;
        Ok(HeldConversation { record, context: self, files })
    }

    pub fn is_in_turn(&self, id: ConversationId) -> bool {
        self.access.is_in_turn(id)
    }
}

impl HeldConversation<'_> {
    pub fn is_in_turn(&self) -> bool {
        self.files.locks.is_in_turn()
    }

    /// Whether removing it would delete work that is nowhere else: changes or commits in its
    /// checkout, or any file in a folder of its own.
    pub async fn has_unpublished_work(&self) -> Result<bool> {
        let folder = self.context.layout.place(&self.record);
        match self.record.place {
            Place::Shared(_) | Place::InPlace(_) => Ok(false),
            Place::Checkout(_) => {
                let checkout = self.context.checkouts.at(&folder);
                Ok(checkout.state().await? != CheckoutState::Absent
                    && checkout.summary().await?.has_work())
            }
            Place::Own => blocking("reading a folder", move || Ok(files::has_any(&folder))).await,
        }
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
