//! The owner's command to remove a conversation.

use super::{CommandSource, Control};
use crate::model::agent::conversation::ConversationId;
use crate::model::authority::command::{Command, Done, Receipt};
use crate::model::slot::SlotEffect;
use crate::model::{Error, Result};
use crate::store::{Durability, now};

impl Control {
    /// Carries out a command whose signature has been checked, unless it has a receipt.
    /// Fails only if no receipt could be recorded.
    pub(super) async fn obey_removal(
        &self,
        command: &Command,
        source: CommandSource,
        id: ConversationId,
        force: bool,
    ) -> Result<()> {
        let _alone = self.removing.lock().await;
        if self.receipt(command.id).await?.is_some() {
            return Ok(());
        }
        let done = Done { revision: command.revision, grant: None };
        let result = self.remove_conversation(command, id, force).await.map(|()| done);
        let receipt = Receipt { operation: command.id, agent: command.agent, result };
        let owner = (source == CommandSource::Relay).then_some(self.context.settings.owner);
        let stored = self.context.db.write(Durability::Synced, move |store| {
            store.commit_step(None, &[SlotEffect::Receipt(receipt, None)], |_| owner)
        });
        stored.await?;
        self.receipts.send_replace(());
        Ok(())
    }

    async fn remove_conversation(
        &self,
        command: &Command,
        id: ConversationId,
        force: bool,
    ) -> Result<()> {
        command.check_time(now())?;
        // A host that crashed before it stored the receipt has done this already.
        if self.context.db.read(move |store| store.conversation(id)).await?.is_none() {
            return Ok(());
        }
        let held = self.context.hold_conversation(id).await?;
        // First, so that nothing can write between the check for work and the removal.
        held.stop_worker().await?;
        if held.record.agent != command.agent || held.record.used != command.revision {
            return Err(Error::conflict(
                format!("the conversation {id} was used meanwhile"),
                format!("run `beehive conversation show {id}`, then try again"),
            ));
        }
        let hint = format!(
            "run `beehive conversation show {id}` to see it, `beehive conversation fetch {id}` to keep its commits, or `beehive conversation remove {id} --force` to delete it"
        );
        let unchecked = |error: Error| {
            error.within(format_args!("the work of {id} cannot be checked")).with_hint(&hint)
        };
        if !force && held.has_unpublished_work().await.map_err(unchecked)? {
            return Err(Error::refused(
                format!("the conversation {id} has unpublished work"),
                hint,
            ));
        }
        held.remove().await?;
        self.context.log(command.agent, format!("the owner's signed command removed {id}"));
        Ok(())
    }
}
