//! Stopping and restarting this computer's service with no turn cut off.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::ThisComputer;
use crate::model::agent::drain::DrainProgress;
use crate::model::{Error, Result, Seconds};
use crate::service::{DrainRequest, Drained, Endpoint, ServiceRequest};
use crate::store::Layout;

/// The time between two looks at a drain.
const LOOK: Duration = Duration::from_millis(250);
/// How long a service that restarts itself may be silent. It may have a database to upgrade.
const COMEBACK: Duration = Duration::from_secs(120);

// No call here opens the database while the service runs, since a newer program would upgrade it.
impl ThisComputer {
    /// Drains the service if it `waits`, and otherwise stops it at once. None if it was not running.
    pub async fn end_service(
        layout: &Layout,
        waits: bool,
        timeout: Option<Seconds>,
        on_progress: impl FnMut(&DrainProgress),
    ) -> Result<Option<Drained>> {
        match waits {
            true => Self::drain_service(layout, timeout, on_progress).await,
            false => Ok(Self::stop_service(layout).await?.then(Drained::default)),
        }
    }

    /// Stops the service once its turns have ended, or after `timeout`, which by default is the
    /// setting `drain`. None if it was not running. Dropping the future calls the drain off.
    pub async fn drain_service(
        layout: &Layout,
        timeout: Option<Seconds>,
        on_progress: impl FnMut(&DrainProgress),
    ) -> Result<Option<Drained>> {
        drain(layout, DrainRequest { timeout, is_restart: false }, on_progress).await
    }

    /// The same, and then returns when the service is ready again. One that a manager or a
    /// container runs keeps its process, and any other is started from this program.
    pub async fn restart_service(
        layout: &Layout,
        timeout: Option<Seconds>,
        on_progress: impl FnMut(&DrainProgress),
    ) -> Result<Option<Drained>> {
        let drained =
            drain(layout, DrainRequest { timeout, is_restart: true }, on_progress).await?;
        if drained.as_ref().is_some_and(|drained| drained.restarts) {
            until_back(layout).await?;
        } else {
            Self::open(layout.clone())?.ensure_service().await?;
        }
        Ok(drained)
    }
}

async fn drain(
    layout: &Layout,
    request: DrainRequest,
    mut on_progress: impl FnMut(&DrainProgress),
) -> Result<Option<Drained>> {
    let endpoint = Endpoint::of(layout);
    let request = ServiceRequest::Drain(request);
    let looking = async {
        loop {
            sleep(LOOK).await;
            // The drain's own answer reports any failure.
            let status = ThisComputer::service_status(layout).await.ok().flatten();
            let progress = status.and_then(|status| status.drain);
            progress.iter().filter(|it| !it.agents.is_empty()).for_each(&mut on_progress);
        }
    };
    let drained: Option<Drained> = tokio::select! {
        drained = endpoint.call(&request) => drained?,
        never = looking => never,
    };
    if drained.as_ref().is_some_and(|drained| !drained.restarts) {
        endpoint.vacated().await?;
    }
    Ok(drained)
}

async fn until_back(layout: &Layout) -> Result<()> {
    let give_up = Instant::now() + COMEBACK;
    loop {
        match ThisComputer::service_status(layout).await {
            Ok(Some(_)) => return Ok(()),
            Ok(None) => {
                return Err(Error::unavailable(
                    "the service has stopped, and did not start again",
                    "read its log, or run `beehive service run` to see why",
                ));
            }
            Err(_) if Instant::now() < give_up => sleep(LOOK).await,
            Err(error) => return Err(error),
        }
    }
}
