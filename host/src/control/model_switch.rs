//! Carries out the owner's choice of a model in Buzz, as the commands Save and Restart.
//!
//! The owner's signature is that of the control frame. The commands take their ids and their
//! expiry from it, and the slot judges them like any others.

use std::sync::Arc;

use tokio::sync::{Mutex, oneshot};
use uuid::Uuid;

use super::driver::DriverRequest;
use super::{CommandSource, Control};
use crate::chat::ModelSwitch;
use crate::model::agent::selection::Selection;
use crate::model::authority::command::{Action, Command};
use crate::model::buzz::observer::{ControlFrame, ControlStatus};
use crate::model::slot::Slot;
use crate::model::text::quoted;
use crate::model::{Error, Key, Result};
use crate::store::now;

impl Control {
    /// What takes the switches that one agent's chat hears. Each outlasts the run that it ends.
    pub(super) fn model_switcher(self: Arc<Self>) -> impl Fn(ModelSwitch) + Send + Sync {
        // A client sends one frame for each channel in which the agent is working.
        let one_at_a_time = Arc::new(Mutex::new(()));
        move |switch| {
            let (control, one_at_a_time) = (self.clone(), one_at_a_time.clone());
            self.tasks.spawn("a switch of model", async move {
                let _alone = match one_at_a_time.try_lock() {
                    Ok(alone) => alone,
                    Err(_) => {
                        switch.answer(ControlStatus::Sent).await;
                        one_at_a_time.lock().await
                    }
                };
                let status = control.switch_model(&switch).await;
                let status = status.unwrap_or_else(ControlStatus::Failure);
                let model = quoted(&switch.model);
                let words = match status.error() {
                    Some(error) => format!("did not switch to the model {model}: {error}"),
                    None => format!("runs on the model {model}, as its owner chose in Buzz"),
                };
                control.context.log(switch.agent, words);
                switch.answer(status).await;
            });
        }
    }

    async fn switch_model(&self, switch: &ModelSwitch) -> Result<ControlStatus> {
        let before = self.stored_slot(switch.agent).await?;
        let catalog = self.context.catalog.latest().await;
        let wanted = match before.selection_with_model(&switch.model, switch.run, &catalog.runtimes)
        {
            Ok(wanted) => wanted,
            Err(status) => return Ok(status),
        };
        let bytes = switch.frame.id.as_bytes().first_chunk().copied().unwrap_or_default();
        let command = |step: u128, revision: u64, action: Action| Command {
            id: Uuid::from_u128(u128::from_be_bytes(bytes) ^ step),
            host: self.host.key,
            agent: switch.agent,
            revision,
            expires: switch.frame.at + ControlFrame::FRESHNESS,
            action,
        };
        let save = |it: &Selection| Action::Save { selection: it.clone().into(), profile: None };
        let revision = self.give(command(0, before.revision, save(&wanted))).await?;
        let restart = self.give(command(1, revision, Action::Restart));
        let (restarted, ()) = tokio::join!(restart, switch.answer(ControlStatus::Sent));
        let Err(error) = restarted else { return Ok(ControlStatus::Switched) };
        // The old run goes on, and its next Start must not fail on a choice that was refused.
        let after = self.stored_slot(switch.agent).await?;
        if after.run == before.run && *after.selection() == wanted {
            let undo = command(2, after.revision, save(before.selection()));
            self.give(Command { expires: now() + Command::LIFETIME, ..undo }).await?;
        }
        Err(error)
    }

    /// Returns the slot's revision once the command is done.
    async fn give(&self, command: Command) -> Result<u64> {
        let (id, agent) = (command.id, command.agent);
        let (reply, recorded) = oneshot::channel();
        // As with a command from the socket, its receipt need not cross the relay.
        self.tell(agent, DriverRequest::Command(Box::new(command), CommandSource::Socket, reply));
        recorded.await.map_err(|_| self.unanswered())??;
        Ok(self.wait_for_receipt(id).await?.result?.revision)
    }

    async fn stored_slot(&self, agent: Key) -> Result<Slot> {
        let slot = self.context.db.read(move |store| store.slot(agent)).await?;
        slot.ok_or_else(|| Error::not_found("the agent was removed", "run `beehive agent list`"))
    }
}
