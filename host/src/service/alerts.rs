//! Drives the host's incidents: looks at every agent and the disk, and stores what the owner is to
//! be told. It has one timer for the whole host, and wakes no agent.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use uuid::Uuid;

use crate::control::Control;
use crate::keeper::disk_space;
use crate::model::Result;
use crate::model::catalog::limits::Limit;
use crate::model::disk_space::DiskSpace;
use crate::model::incidents::Incidents;
use crate::run::HostContext;
use crate::store::{Durability, now};
use crate::task::blocking;

/// The longest time between two looks.
const PAUSE: Duration = Duration::from_secs(10);
const FACT: &str = "incidents";

/// Never returns.
pub(super) async fn watch_for_trouble(control: Arc<Control>) {
    let mut catalog = control.context.catalog.changes();
    let mut reported = None;
    loop {
        let failure = look(&control).await.err();
        if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
            tracing::error!("cannot record the host's trouble: {error}");
        }
        reported = failure;
        tokio::select! {
            () = sleep(PAUSE.min(control.context.limits().time(Limit::Alert))) => {}
            Ok(()) = catalog.changed() => {}
        }
    }
}

/// If a step cannot be stored, the next look takes it again.
async fn look(control: &Control) -> Result<()> {
    let context = &control.context;
    let stored: Incidents = context.db.read(|store| store.fact(FACT)).await?.unwrap_or_default();
    let disk = state_disk(context).await;
    let mut incidents = stored.clone();
    let text = incidents.step(&control.summaries().await, disk, &context.limits(), now());
    if incidents == stored {
        return Ok(());
    }
    let commit = context.db.write(Durability::Synced, move |store| {
        store.set_fact(FACT, &incidents)?;
        let occasion = format!("trouble/{}", Uuid::new_v4());
        text.map_or(Ok(()), |text| store.add_owner_notice(&occasion, &text))
    });
    commit.await.map(|()| context.owner_notices.notify_one())
}

/// The disk that holds the state folder. None if it cannot be measured.
pub(super) async fn state_disk(context: &HostContext) -> Option<DiskSpace> {
    let root = context.layout.root().to_owned();
    blocking("measuring the disk", move || Ok(disk_space(&root))).await.ok()?
}
