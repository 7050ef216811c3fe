//! Starting, stopping and asking this computer's service.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;

use nostr::Keys;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::ThisComputer;
use crate::keeper::{Launcher, withhold_descriptors};
use crate::model::agent::status::Query;
use crate::model::{Attestation, Context, Error, ErrorKind, Result};
use crate::relay::{Link, LinkState};
use crate::service::{Endpoint, Service, ServiceRequest, Status, host_of};
use crate::store::Layout;
use crate::store::files::private_folder;

impl ThisComputer {
    /// None if it is stopped. It needs no database, which may be what is broken.
    pub async fn service_status(layout: &Layout) -> Result<Option<Status>> {
        Endpoint::of(layout).call(&ServiceRequest::Status).await
    }

    /// Whether it was running. It returns after teardown.
    pub async fn stop_service(layout: &Layout) -> Result<bool> {
        let endpoint = Endpoint::of(layout);
        let was_running = endpoint.call::<()>(&ServiceRequest::Stop).await?.is_some();
        endpoint.vacated().await.map(|()| was_running)
    }

    /// Returns when it is ready, with whether this call started it.
    pub async fn ensure_service(&self) -> Result<bool> {
        if Endpoint::of(&self.layout)
            .call::<serde_json::Value>(&ServiceRequest::Query(Query::Inventory))
            .await?
            .is_some()
        {
            return Ok(false);
        }
        host_of(&self.store.settings()?)?;
        if !self.starts_service {
            return Err(Error::unavailable(
                "the service is stopped",
                "run `beehive service start`",
            ));
        }
        let log = self.layout.service_log();
        log.parent().map(private_folder).transpose()?;
        let stderr = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&log)
            .context("cannot open the service's log")?;
        // Or the service would hold a script's pipes and locks for as long as it runs.
        withhold_descriptors().context("cannot list this program's open files")?;
        let mut service =
            Command::new(std::env::current_exe().context("cannot find this program")?);
        service
            .args(["service", "run", "--detached"])
            .env("BEEHIVE_HOME", self.layout.root())
            .current_dir("/");
        let mut child = service
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(stderr)
            .spawn()
            .context("cannot start the service")?;
        let mut verdict = String::new();
        if let Some(stdout) = child.stdout.take() {
            BufReader::new(stdout)
                .read_line(&mut verdict)
                .await
                .context("cannot start the service")?;
        }
        let died = || {
            Error::unavailable("the service ended as it started", format!("read {}", log.display()))
        };
        match serde_json::from_str::<Result<()>>(&verdict).unwrap_or_else(|_| Err(died())) {
            // The child sends its error as JSON, where this kind means that another command
            // started a service meanwhile.
            Err(error) if error.kind == ErrorKind::Conflict => Ok(false),
            started => started.map(|()| true),
        }
    }

    /// Restarts a service that is not connected to the relay, so that it takes the saved settings.
    /// It has nothing in flight to lose.
    pub async fn restart_service_if_shut_out(&self) -> Result<()> {
        let status = Self::service_status(&self.layout).await?;
        if status.is_some_and(|status| status.connection != LinkState::Connected) {
            Self::stop_service(&self.layout).await?;
            self.ensure_service().await?;
        }
        Ok(())
    }

    /// Starts the service inside this process. It serves once it is [run](Service::run).
    pub async fn start_service_here(&self) -> Result<Service> {
        Service::start(self.layout.clone(), self.store.clone(), Launcher::current()).await
    }

    /// A link to this folder's relay. An embedded relay is started if need be.
    pub(in crate::client) async fn open_link(
        &self,
        keys: Keys,
        attestation: Option<Attestation>,
    ) -> Result<Link> {
        let settings = self.store.settings()?;
        if settings.embedded {
            self.ensure_service().await?;
        }
        Ok(Link::open(settings.relay, keys, attestation))
    }

    /// A request to this computer's service, which is started if need be.
    pub(in crate::client) async fn call_service<T: DeserializeOwned>(
        &self,
        request: &ServiceRequest,
    ) -> Result<T> {
        let endpoint = Endpoint::of(&self.layout);
        if let Some(answer) = endpoint.call(request).await? {
            return Ok(answer);
        }
        self.ensure_service().await?;
        endpoint.call(request).await?.ok_or_else(|| {
            Error::unavailable("the service has stopped", "run `beehive service start`")
        })
    }
}
