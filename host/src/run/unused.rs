//! The folders of spares whose worker has stopped. Each has a checkout that no message has reached,
//! in which the next new conversation of the same run starts.
//!
//! A harness has run there, so no other run is given it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::sleep;

use super::HostContext;
use super::destination::Destination;
use super::factory::{ReadyWorker, WorkerFactory};
use super::new_folder::NewFolder;
use super::setup::{self, Prepared};
use crate::checkout::{Checkout, CheckoutAge};
use crate::model::Result;
use crate::model::catalog::limits::Limit;
use crate::store::files::remove_tree;
use crate::task::{self, blocking, lock};

/// An outdated checkout is deleted this much later, so as not to slow its replacement's start.
const DELETION_DELAY: Duration = Duration::from_secs(5);

/// Those of one host, the oldest first. There are at most as many as `workers` says.
#[derive(Default)]
pub(super) struct UnusedCheckouts(Mutex<VecDeque<Arc<UnusedCheckout>>>);

/// Dropping it deletes the folder, unless a worker or a conversation has it.
pub(super) struct UnusedCheckout {
    factory: Arc<WorkerFactory>,
    destination: Destination,
    folder: Arc<NewFolder>,
    bytes: OnceCell<u64>,
}

/// What a new conversation starts from: an unused checkout of its run, or else its workspace's
/// prepared folder. It takes that folder's id.
pub(super) async fn claim(
    factory: &Arc<WorkerFactory>,
    destination: &mut Destination,
) -> Result<Prepared> {
    if let Some(unused) = factory.context.unused.take(factory, destination) {
        match Box::pin(unused.update()).await {
            Ok(true) => {
                *destination = destination.clone().with_id(unused.folder.id());
                return Ok(Prepared { folder: Some(unused.folder.clone()), warning: None });
            }
            Ok(false) => {
                task::spawn("deleting an outdated checkout", async move {
                    sleep(DELETION_DELAY).await;
                    drop(unused);
                });
            }
            Err(error) => factory.log(format!("an unused checkout is replaced: {}", error.message)),
        }
    }
    setup::claim(&factory.context, destination).await
}

impl UnusedCheckouts {
    /// Deletes those of a run that has been retired.
    pub(super) fn discard(&self, factory: &Arc<WorkerFactory>) {
        lock(&self.0).retain(|it| !Arc::ptr_eq(&it.factory, factory));
    }

    /// Deletes those whose workspace has changed, and the oldest until the rest fit in `room` bytes.
    pub(super) async fn fit(&self, context: &HostContext, mut room: Option<u64>) {
        let all = lock(&self.0).clone();
        for unused in all.iter().rev() {
            let workspace = &unused.destination.run.workspace;
            let listed = context.catalog.current().workspace(&workspace.name);
            let is_current = listed.is_ok_and(|listed| listed == *workspace);
            if is_current {
                let checkout = unused.checkout();
                let bytes = unused.bytes.get_or_try_init(|| checkout.size()).await;
                room = room.and_then(|room| room.checked_sub(*bytes.ok()?));
            }
            if !is_current || room.is_none() {
                lock(&self.0).retain(|it| !Arc::ptr_eq(it, unused));
            }
        }
    }

    fn take(
        &self,
        factory: &Arc<WorkerFactory>,
        wanted: &Destination,
    ) -> Option<Arc<UnusedCheckout>> {
        let mut all = lock(&self.0);
        let at = all.iter().rposition(|it| {
            Arc::ptr_eq(&it.factory, factory) && it.destination.has_workspace_of(wanted)
        })?;
        all.remove(at)
    }
}

impl UnusedCheckout {
    /// The folder of a spare. None if it has no checkout, or lacks the result of its set-up.
    pub(super) fn of(
        factory: &Arc<WorkerFactory>,
        destination: &Destination,
        spare: &ReadyWorker,
    ) -> Option<Self> {
        let folder = spare.new_folder.clone()?;
        (destination.source.is_some() && spare.warning.is_none()).then(|| Self {
            factory: factory.clone(),
            destination: destination.clone(),
            folder,
            bytes: OnceCell::new(),
        })
    }

    /// Keeps it for [`claim`]. Its worker must be stopping.
    pub(super) fn keep(self) {
        let context = self.factory.context.clone();
        let mut all = lock(&context.unused.0);
        if !self.factory.is_retired() {
            all.push_back(Arc::new(self));
            let surplus = all.len().saturating_sub(context.limits().count(Limit::Workers));
            all.drain(..surplus);
        }
    }

    /// Makes it as a new checkout would be now. False if it cannot be.
    async fn update(&self) -> Result<bool> {
        let (context, id) = (&self.factory.context, self.folder.id());
        self.factory.refresh_mirror(&self.destination).await;
        let checkout = self.checkout();
        let has_setup = self.destination.run.workspace.project.setup.is_some();
        let base = match checkout.age().await? {
            CheckoutAge::Current => return Ok(true),
            CheckoutAge::Behind(base) if !has_setup => base,
            CheckoutAge::Behind(_) | CheckoutAge::Outdated => return Ok(false),
        };
        let _no_worker = context.access.locks(id).worker().await;
        // A contract may have copied files of the earlier commit there.
        let home = context.layout.conversation_home(id);
        blocking("emptying a home", move || remove_tree(&home)).await?;
        checkout.bring_forward(base).await.map(|()| true)
    }

    fn checkout(&self) -> Checkout {
        let context = &self.factory.context;
        context.checkouts.at(&context.layout.place(&self.destination.conversation))
    }
}
