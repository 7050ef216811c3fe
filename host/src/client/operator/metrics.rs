//! Whether and where this host serves Prometheus metrics and its health check.

use serde::Serialize;

use super::Operator;
use crate::client::computer::ThisComputer;
use crate::model::Result;
use crate::model::metrics_address::MetricsAddress;
use crate::service::listen_for_metrics;

/// The setting, and what has come of it.
#[derive(Debug, Serialize)]
pub struct MetricsReport {
    /// None while they are turned off.
    pub listen: Option<MetricsAddress>,
    /// Where they are served now. None also while the service is stopped.
    pub url: Option<String>,
}

impl Operator {
    /// Fails if the running service cannot listen where it should.
    pub async fn metrics(&self) -> Result<MetricsReport> {
        let status = ThisComputer::service_status(&self.computer.layout).await?;
        let (bound, error) = status.map(|it| (it.metrics, it.metrics_error)).unwrap_or_default();
        let listen = self.computer.store.metrics_address()?;
        error.map_or(Ok(MetricsReport { listen, url: bound.map(MetricsAddress::url) }), Err)
    }

    /// None turns them off. An address that cannot be had changes nothing.
    pub async fn set_metrics(&self, listen: Option<MetricsAddress>) -> Result<MetricsReport> {
        self.computer.host_identity()?;
        let store = &self.computer.store;
        let before = store.metrics_address()?;
        if ThisComputer::service_status(&self.computer.layout).await?.is_none()
            && let Some(address) = listen
        {
            listen_for_metrics(address).await?;
        }
        if listen != before {
            store.set_metrics_address(listen)?;
        }
        // A running service is the judge, since it may have the port itself.
        let report = self.metrics().await;
        if report.is_err() && listen != before {
            store.set_metrics_address(before)?;
        }
        report
    }
}

impl MetricsReport {
    pub fn in_words(&self) -> String {
        let place = match (&self.url, self.listen) {
            (Some(url), _) => {
                format!("Metrics are served at {url}, and the health check at /healthz.")
            }
            (None, Some(address)) => {
                format!("Metrics are served on {address} once the service runs.")
            }
            (None, None) => "Metrics are off. `beehive metrics enable` serves them.".into(),
        };
        match self.listen.is_some_and(|address| !address.0.ip().is_loopback()) {
            true => place + " Whoever reaches that port can read agents' names, states and costs.",
            false => place,
        }
    }
}
