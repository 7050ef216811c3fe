//! `beehive doctor`.

use super::Terminal;
use crate::client::{AppArmor, Finding, InstalledProfile, Severity, examine};
use crate::model::Result;
use crate::store::Layout;

#[derive(clap::Args)]
pub(super) struct DoctorArgs {
    /// In place of checking, install the AppArmor profile that the sandbox needs on Ubuntu; needs sudo
    #[arg(long)]
    fix: bool,
}

impl DoctorArgs {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        if self.fix { fix(terminal).await } else { check(layout, terminal).await }
    }
}

/// Under `sudo` the state folder would be root's, so nothing is checked.
async fn fix(terminal: &Terminal) -> Result<()> {
    let installed = AppArmor::of_this_computer()?.install_profile().await?;
    terminal.show(&serde_json::json!({ "profile": installed }), || match &installed {
        Some(InstalledProfile { path, binary }) => format!(
            "{} now lets {} use namespaces.\nWithout sudo, run `beehive service stop`, `beehive service start` and `beehive doctor`.\n",
            path.display(),
            binary.display()
        ),
        None => "This computer needs no AppArmor profile. Run `beehive doctor` for its checks.\n".into(),
    })
}

async fn check(layout: Layout, terminal: &Terminal) -> Result<()> {
    if terminal.is_interactive() {
        crate::vault::allow_keychain_prompts();
    }
    let progress = terminal.progress("Checking");
    let findings = examine(layout).await;
    progress.finish_and_clear();
    terminal.show(&findings, || findings.iter().map(Finding::lines).collect())?;
    if findings.iter().any(|finding| finding.verdict == Severity::Fault) {
        // The findings are the whole result; an error would add a second one under `--json`.
        std::process::exit(1);
    }
    Ok(())
}
