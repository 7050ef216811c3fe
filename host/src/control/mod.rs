//! The one path of authority: the owner's signed commands, whichever way they came.

mod admission;
mod driver;
pub mod messages;
mod queries;
mod relay_inbox;
mod status;
mod status_cache;
mod work;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::driver::{Call, SlotDriver};
use self::status_cache::StatusCache;
use crate::model::authority::command::{Command, Receipt};
use crate::model::authority::signed::Signed;
use crate::model::{Error, HostIdentity, Key, Result};
use crate::relay::Link;
use crate::run::HostContext;

pub struct Control {
    pub context: Arc<HostContext>,
    pub host: HostIdentity,
    /// The host's own.
    pub link: Link,
    drivers: Mutex<HashMap<Key, mpsc::UnboundedSender<Call>>>,
    status_cache: StatusCache,
    /// Changes whenever a receipt has been stored.
    receipts: watch::Sender<()>,
    tracker: TaskTracker,
    closing: CancellationToken,
}

/// How a command came, and so how its receipt goes back.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    Socket,
    Relay,
}

impl Control {
    /// Brings every slot back to what the owner last asked for, and starts to listen.
    pub async fn start(context: Arc<HostContext>, host: HostIdentity) -> Result<Arc<Self>> {
        let keys = context.vault.keys(host.key).await?;
        let link = Link::open(context.settings.relay.clone(), keys, host.attestation.clone());
        let (drivers, receipts, tracker, closing) = Default::default();
        let control = Arc::new(Self {
            context,
            host,
            link,
            drivers,
            status_cache: StatusCache::new(),
            receipts,
            tracker,
            closing,
        });
        for slot in control.context.store.slots()? {
            let agent = slot.agent;
            control.drivers().insert(agent, SlotDriver::spawn(control.clone(), agent, Some(slot)));
        }
        control.spawn(relay_inbox::receive(control.clone()));
        control.spawn(relay_inbox::send_receipts(control.clone()));
        Ok(control)
    }

    /// Carries out a command from the local socket, or repeats its receipt.
    pub async fn submit(self: &Arc<Self>, command: Signed<Command>) -> Result<Receipt> {
        let (id, mut receipts) = (command.id, self.receipts.subscribe());
        self.accept(command, Route::Socket).await?;
        loop {
            if let Some(receipt) = self.context.store.receipt(id)? {
                return Ok(receipt);
            }
            self.closing
                .run_until_cancelled(receipts.changed())
                .await
                .ok_or_else(stopping)?
                .map_err(|_| stopping())?;
        }
    }

    /// Returns when no process of any run is left. The slots stay as the owner left them.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }

    /// Returns once the command is under way or has its receipt.
    async fn accept(self: &Arc<Self>, command: Signed<Command>, route: Route) -> Result<()> {
        if !command.is_by(self.context.settings.owner) || command.host != self.host.key {
            let message = "the command is not the owner's, or is for another host";
            return Err(Error::refused(message, "run `beehive login` with the owner's key"));
        }
        let (done, taken) = oneshot::channel();
        let call = Call::Command(Box::new(Command::clone(&command)), route, done);
        let spawn = || SlotDriver::spawn(self.clone(), command.agent, None);
        let _ = self.drivers().entry(command.agent).or_insert_with(spawn).send(call);
        taken.await.map_err(|_| stopping())?
    }

    /// Whether there is a slot to tell. Nothing that a stranger sends makes a driver.
    fn tell(&self, agent: Key, call: Call) -> bool {
        self.drivers().get(&agent).is_some_and(|driver| driver.send(call).is_ok())
    }

    /// Whether a driver with no slot may end. Calls are sent under the same lock, so none is lost.
    fn retire(&self, agent: Key, calls: &mpsc::UnboundedReceiver<Call>) -> bool {
        let mut drivers = self.drivers();
        calls.is_empty() && drivers.remove(&agent).is_some()
    }

    fn drivers(&self) -> MutexGuard<'_, HashMap<Key, mpsc::UnboundedSender<Call>>> {
        self.drivers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.closing.clone().run_until_cancelled_owned(task));
    }
}

fn stopping() -> Error {
    Error::unavailable(
        "the service is stopping",
        "run `beehive service start`, then `beehive operation list`",
    )
}
