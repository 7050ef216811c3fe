//! `beehive usage`.

use indicatif::HumanCount;

use super::Terminal;
use crate::client::{ModelUsage, ThisComputer};
use crate::model::Result;
use crate::store::Layout;

const DAYS_LIMIT: i64 = 3660;
/// A longer period gets several days to a bar.
const BARS: usize = 31;

/// The arguments of `beehive usage`.
#[derive(clap::Args)]
pub(super) struct UsageArgs {
    /// Only this agent, by name or key
    agent: Option<String>,
    /// How many days to show, ending today (UTC)
    #[arg(long, default_value_t = 14, value_parser = clap::value_parser!(u16).range(1..=DAYS_LIMIT))]
    days: u16,
}

impl UsageArgs {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let spending = ThisComputer::browse(layout)?.usage(self.days, self.agent.as_deref())?;
        let period = if self.days == 1 { "1 DAY".into() } else { format!("{} DAYS", self.days) };
        let header = ["AGENT", "MODEL", "TODAY", &period, "REQUESTS", "INPUT", "CACHED", "OUTPUT"];
        terminal.table(&spending, "No tokens passed this host's gateway in that time.", header, row)
    }
}

fn row(each: &ModelUsage) -> [String; 8] {
    let daily: Vec<_> = each.days.iter().map(|day| day.used.total()).collect();
    let count = |count: u64| HumanCount(count).to_string();
    [
        each.name.as_ref().map_or_else(|| each.agent.short(), ToString::to_string),
        each.model.to_string(),
        count(daily.last().copied().unwrap_or_default()),
        sparkline(&daily),
        count(each.requests),
        count(each.used.input),
        count(each.used.cached),
        count(each.used.output),
    ]
}

/// Any use at all gets a bar, so that a dot means none.
fn sparkline(daily: &[u64]) -> String {
    const HEIGHTS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let days_per_bar = daily.len().div_ceil(BARS).max(1);
    let bars: Vec<u64> = daily.rchunks(days_per_bar).rev().map(|days| days.iter().sum()).collect();
    let tallest = bars.iter().copied().fold(1, u64::max);
    bars.iter().map(|bar| HEIGHTS[(bar * 8).div_ceil(tallest) as usize]).collect()
}
