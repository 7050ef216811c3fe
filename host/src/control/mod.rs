//! The one path of authority: the owner's signed commands, whichever way they came.

mod active_run;
mod admission;
mod announcements;
mod carried;
mod conversation_removal;
mod conversation_reports;
mod drain;
mod driver;
mod handover;
mod identity;
pub mod messages;
mod model_switch;
mod outbox;
mod owner_notices;
mod queries;
mod relay_inbox;
mod status;
mod status_cache;
mod supervisor;
mod work;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::{mpsc, oneshot, watch};
use uuid::Uuid;

use self::driver::{DriverRequest, SlotDriver};
use self::status_cache::StatusCache;
use self::supervisor::AgentSupervisor;
use crate::chat::Chat;
use crate::model::authority::command::{Action, Command, Receipt};
use crate::model::authority::signed::Signed;
use crate::model::{Error, HostIdentity, Key, Result};
use crate::relay::Link;
use crate::run::HostContext;
use crate::task::{Panicked, TaskGroup, lock};

/// Takes a host's commands and queries, and has a driver for each of its slots.
pub struct Control {
    pub context: Arc<HostContext>,
    pub host: HostIdentity,
    /// The link that is signed in with the host's own key.
    pub link: Link,
    drivers: Mutex<HashMap<Key, mpsc::UnboundedSender<DriverRequest>>>,
    status_cache: StatusCache,
    /// Changes whenever a receipt has been stored.
    receipts: watch::Sender<()>,
    /// Held during the removal of a conversation, so that a repeated command waits for its receipt.
    removing: tokio::sync::Mutex<()>,
    /// Held while an assignment is published, so that an older one never takes its place.
    announcing: tokio::sync::Mutex<()>,
    tasks: TaskGroup,
}

/// How a command came, and so how its receipt goes back.
#[derive(Clone, Copy, PartialEq)]
enum CommandSource {
    Socket,
    Relay,
}

/// Why a command is not known to be under way, and has no receipt.
#[derive(Debug, thiserror::Error)]
enum AcceptError {
    #[error("the command is not the owner's, or is for another host")]
    Unauthorized,
    #[error("the service is stopping")]
    Stopping,
    /// The database failed, so it is as if the command never came.
    #[error(transparent)]
    NotRecorded(Error),
    /// The driver panicked, before or after it recorded the command.
    #[error(transparent)]
    Interrupted(Panicked),
}

impl Control {
    /// Brings every slot back to what the owner last asked for, and starts to listen.
    pub async fn start(context: Arc<HostContext>, host: HostIdentity) -> Result<Arc<Self>> {
        let keys = context.vault.keys(host.key).await?;
        let slots = context.db.read(|store| store.slots()).await?;
        let control = Arc::new(Self {
            link: Link::open(context.settings.relay.clone(), keys, host.attestation.clone()),
            context,
            host,
            drivers: Mutex::default(),
            status_cache: StatusCache::new(),
            receipts: watch::Sender::default(),
            removing: tokio::sync::Mutex::default(),
            announcing: tokio::sync::Mutex::default(),
            tasks: TaskGroup::default(),
        });
        for slot in slots {
            let agent = slot.agent;
            if slot.is_holder() && slot.run.is_none() {
                let chat = Chat::new(control.context.clone(), &slot, mpsc::unbounded_channel().0);
                control.tasks.spawn("taking back reactions", chat.take_back_seen_marks());
            }
            control.drivers().insert(agent, SlotDriver::spawn(control.clone(), agent, Some(slot)));
        }
        control.tasks.supervise("the announcements", control.clone(), announcements::keep_up);
        control.tasks.supervise("the relay inbox", control.clone(), relay_inbox::receive);
        control.tasks.supervise("the receipts' outbox", control.clone(), outbox::send_all);
        control.tasks.supervise("the owner's notices", control.clone(), owner_notices::send_all);
        Ok(control)
    }

    /// Carries out a command from the local socket, or repeats its receipt.
    pub async fn submit(self: &Arc<Self>, command: Signed<Command>) -> Result<Receipt> {
        let id = command.id;
        self.accept(command, CommandSource::Socket).await?;
        self.wait_for_receipt(id).await
    }

    async fn wait_for_receipt(&self, id: Uuid) -> Result<Receipt> {
        let mut receipts = self.receipts.subscribe();
        loop {
            if let Some(receipt) = self.receipt(id).await? {
                return Ok(receipt);
            }
            let stored = self.tasks.closing().run_until_cancelled(receipts.changed()).await;
            stored.and_then(Result::ok).ok_or(AcceptError::Stopping)?;
        }
    }

    /// The panics of the tasks that belong to no one agent.
    pub fn faults(&self) -> Vec<Error> {
        self.tasks.faults()
    }

    /// Returns when no process of any run is left. The slots stay as the owner left them.
    pub async fn close(&self) {
        self.tasks.close().await;
    }

    /// Returns once the command is under way or has its receipt.
    async fn accept(
        self: &Arc<Self>,
        command: Signed<Command>,
        source: CommandSource,
    ) -> Result<(), AcceptError> {
        if !command.is_by(self.context.settings.owner) || command.host != self.host.key {
            return Err(AcceptError::Unauthorized);
        }
        let (reply, recorded) = oneshot::channel();
        if let Action::RemoveConversation { id, force } = command.action {
            let control = self.clone();
            self.tasks.spawn("the removal of a conversation", async move {
                let _ = reply.send(control.obey_removal(&command, source, id, force).await);
            });
        } else {
            let request = DriverRequest::Command(Box::new(Command::clone(&command)), source, reply);
            let spawn = || SlotDriver::spawn(self.clone(), command.agent, None);
            let _ = self.drivers().entry(command.agent).or_insert_with(spawn).send(request);
        }
        recorded.await.map_err(|_| self.unanswered())?.map_err(AcceptError::NotRecorded)
    }

    /// Why a driver dropped a request.
    fn unanswered(&self) -> AcceptError {
        match self.tasks.closing().is_cancelled() {
            true => AcceptError::Stopping,
            false => AcceptError::Interrupted(Panicked),
        }
    }

    async fn receipt(&self, operation: Uuid) -> Result<Option<Receipt>> {
        self.context.db.read(move |store| store.receipt(operation)).await
    }

    /// Sends a request to the agent's driver, and says whether it has one. It makes none,
    /// so that a stranger's message costs no task.
    fn tell(&self, agent: Key, request: DriverRequest) -> bool {
        self.drivers().get(&agent).is_some_and(|driver| driver.send(request).is_ok())
    }

    /// Forgets a driver that has no slot, unless a request waits for it, and says whether it
    /// may end. Requests are sent under the same lock, so none is lost.
    fn retire(&self, agent: Key, requests: &mpsc::UnboundedReceiver<DriverRequest>) -> bool {
        let mut drivers = self.drivers();
        requests.is_empty() && drivers.remove(&agent).is_some()
    }

    fn drivers(&self) -> MutexGuard<'_, HashMap<Key, mpsc::UnboundedSender<DriverRequest>>> {
        lock(&self.drivers)
    }

    fn supervisor(&self, agent: Key, task: &'static str) -> AgentSupervisor {
        AgentSupervisor::new(agent, task, self.context.logs.clone(), self.status_cache.clone())
    }
}

impl From<AcceptError> for Error {
    fn from(failure: AcceptError) -> Self {
        let message = failure.to_string();
        match failure {
            AcceptError::Unauthorized => {
                Error::refused(message, "run `beehive login` with the owner's key")
            }
            AcceptError::Stopping => Error::unavailable(
                message,
                "run `beehive service start`, then `beehive operation list`",
            ),
            AcceptError::NotRecorded(error) => error,
            AcceptError::Interrupted(panic) => panic.in_task(driver::TASK),
        }
    }
}
