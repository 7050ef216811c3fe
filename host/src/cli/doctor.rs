//! `beehive doctor`.

use super::Terminal;
use crate::client::{Finding, Severity, examine};
use crate::model::Result;
use crate::store::Layout;

pub(super) async fn run(layout: Layout, terminal: &Terminal) -> Result<()> {
    let progress = terminal.progress("Checking");
    let findings = examine(layout).await;
    progress.finish_and_clear();
    terminal.show(&findings, || findings.iter().map(lines).collect())?;
    if findings.iter().any(|finding| finding.verdict == Severity::Fault) {
        // The findings are the whole result; an error would add a second one under `--json`.
        std::process::exit(1);
    }
    Ok(())
}

fn lines(Finding { subject, verdict, detail, fix }: &Finding) -> String {
    let fix = fix.as_ref().map(|fix| format!("{:8} fix: {fix}\n", "")).unwrap_or_default();
    format!("{verdict:8} {subject}: {detail}\n{fix}")
}
