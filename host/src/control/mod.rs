//! The one path of authority: the owner's signed commands, whichever way they came.

mod admission;
mod board;
mod driver;
pub mod mail;
mod office;
mod queries;
mod status;
mod work;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::board::Board;
use self::driver::{Call, Driver};
use crate::model::command::{Command, Receipt};
use crate::model::signed::Signed;
use crate::model::slot::Slot;
use crate::model::{Error, HostIdentity, Key, Result};
use crate::relay::Link;
use crate::run::Site;

pub struct Control {
    pub site: Arc<Site>,
    pub host: HostIdentity,
    /// The host's own.
    pub link: Link,
    drivers: Mutex<HashMap<Key, mpsc::UnboundedSender<Call>>>,
    board: Board,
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
    pub async fn start(site: Arc<Site>, host: HostIdentity) -> Result<Arc<Self>> {
        let keys = site.vault.keys(host.key).await?;
        let link = Link::open(site.settings.relay.clone(), keys, host.attestation.clone());
        let (drivers, receipts, tracker, closing) = Default::default();
        let control = Arc::new(Self {
            site,
            host,
            link,
            drivers,
            board: Board::new(),
            receipts,
            tracker,
            closing,
        });
        for slot in control.site.store.slots()? {
            control.driver(slot.agent, Some(slot));
        }
        control.spawn(office::receive(control.clone()));
        control.spawn(office::send_receipts(control.clone()));
        Ok(control)
    }

    /// Carries out a command from the local socket, or repeats its receipt.
    pub async fn submit(self: &Arc<Self>, command: Signed<Command>) -> Result<Receipt> {
        let (id, mut receipts) = (command.id, self.receipts.subscribe());
        self.accept(command, Route::Socket).await?;
        loop {
            if let Some(receipt) = self.site.store.receipt(id)? {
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
        if !command.is_by(self.site.settings.owner) || command.host != self.host.key {
            let message = "the command is not the owner's, or is for another host";
            return Err(Error::refused(message, "run `beehive login` with the owner's key"));
        }
        let (done, taken) = oneshot::channel();
        let _ = self.driver(command.agent, None).send(Call::Command(
            Box::new(Command::clone(&command)),
            route,
            done,
        ));
        taken.await.map_err(|_| stopping())?
    }

    /// The agent's driver, started with `slot` if it has none yet.
    fn driver(self: &Arc<Self>, agent: Key, slot: Option<Slot>) -> mpsc::UnboundedSender<Call> {
        let mut drivers = self.drivers.lock().unwrap_or_else(PoisonError::into_inner);
        drivers.entry(agent).or_insert_with(|| Driver::spawn(self.clone(), agent, slot)).clone()
    }

    /// Whether there is a slot to tell. Nothing that a stranger sends makes a driver.
    fn tell(&self, agent: Key, call: Call) -> bool {
        let drivers = self.drivers.lock().unwrap_or_else(PoisonError::into_inner);
        drivers.get(&agent).is_some_and(|driver| driver.send(call).is_ok())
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
