//! Where the operator wants the metrics served.

use super::Store;
use crate::model::Result;
use crate::model::metrics_address::MetricsAddress;

const FACT: &str = "metrics";

impl Store {
    /// None: they are not served.
    pub fn metrics_address(&self) -> Result<Option<MetricsAddress>> {
        Ok(self.fact(FACT)?.flatten())
    }

    /// A running service adopts it.
    pub fn set_metrics_address(&self, address: Option<MetricsAddress>) -> Result<()> {
        self.set_fact(FACT, &address)?;
        self.touch_catalog()
    }
}
