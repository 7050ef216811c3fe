//! `beehive metrics`.

use super::Terminal;
use crate::client::Operator;
use crate::model::Result;
use crate::model::metrics_address::MetricsAddress;
use crate::store::Layout;

/// The verbs of `beehive metrics`.
#[derive(clap::Subcommand)]
pub(super) enum MetricsCommand {
    /// Serve `/metrics` and `/healthz`, now and whenever the service runs
    Enable {
        /// A port on loopback, or an IP address and a port, such as 0.0.0.0:9743
        #[arg(long, value_name = "ADDRESS", default_value_t)]
        listen: MetricsAddress,
    },
    /// Stop serving them
    Disable,
    /// Show where they are served
    Show,
}

impl MetricsCommand {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let operator = Operator::open(layout)?;
        let report = match self {
            Self::Enable { listen } => operator.set_metrics(Some(listen)).await,
            Self::Disable => operator.set_metrics(None).await,
            Self::Show => operator.metrics().await,
        }?;
        terminal.show(&report, || report.in_words())
    }
}
