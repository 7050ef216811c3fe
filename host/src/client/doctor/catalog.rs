//! Tries what the catalog names: harnesses, providers, forges, tools, skills and workspaces.

use futures_util::future::join_all;

use super::Doctor;
use super::finding::Finding;
use crate::checkout::{self, Checkouts, Place};
use crate::contract::HarnessState;
use crate::model::catalog::forge::Forge;
use crate::model::catalog::provider::Provider;
use crate::model::catalog::runtime::Runtime;
use crate::model::catalog::workspace::WorkspaceKind;
use crate::model::text::{line, list};
use crate::model::{Error, Result, Workspace};

impl Doctor {
    /// Those that a runtime uses must be available; the rest may be absent.
    pub(super) async fn examine_harnesses(&self) -> Result<Vec<Finding>> {
        let (reports, skipped) = self.operator.harnesses().await?;
        let skipped = skipped
            .into_iter()
            .map(|one| Finding::warning(one.name, one.error.message, one.error.hint));
        let mut findings: Vec<_> = skipped.collect();
        let runtimes =
            self.computer.store.list::<Runtime>()?.into_iter().filter(|runtime| !runtime.retired);
        let used: std::collections::BTreeSet<_> = runtimes.map(|runtime| runtime.harness).collect();
        for id in &used {
            let outcome = match reports
                .iter()
                .find(|report| report.id.eq_ignore_ascii_case(id.as_str()))
            {
                Some(report) if report.state == HarnessState::Available => Ok(report
                    .version
                    .as_ref()
                    .map_or("available".into(), |version| format!("version {version}"))),
                Some(report) => {
                    Err(Error::not_found(&report.detail, report.fix.clone().unwrap_or_default()))
                }
                None => Err(Error::not_found("no contract knows it", "run `beehive plugin list`")),
            };
            findings.push(Finding::of(format!("harness {id}"), outcome));
        }
        if used.is_empty() {
            let available = reports.iter().filter(|report| report.state == HarnessState::Available);
            let detail = format!(
                "no runtime uses one yet; available: {}",
                list(available.map(|report| &report.id))
            );
            findings.push(Finding::warning(
                "harnesses",
                detail,
                "run `beehive harness list`, then `beehive runtime add`",
            ));
        }
        Ok(findings)
    }

    pub(super) async fn examine_providers(&self) -> Result<Vec<Finding>> {
        let examine = async |Provider { name, .. }| {
            let subject = format!("provider {name}");
            match self.operator.check_provider(&name).await {
                Ok(None) => Finding::of(subject, Ok("it accepts the credential".into())),
                Ok(Some(why)) => {
                    let fix = format!(
                        "check that it is up and that its URL is right, then run `beehive provider models {name}`"
                    );
                    Finding::warning(subject, why, fix)
                }
                Err(error) => Finding::of(subject, Err(error)),
            }
        };
        Ok(join_all(self.computer.store.list()?.into_iter().map(examine)).await)
    }

    pub(super) async fn examine_forges(&self) -> Result<Vec<Finding>> {
        let examine = async |forge: Forge| {
            Finding::of(format!("forge {}", forge.name), self.operator.check_forge(&forge).await)
        };
        Ok(join_all(self.computer.store.list()?.into_iter().map(examine)).await)
    }

    pub(super) async fn examine_tools(&self) -> Result<Vec<Finding>> {
        let finding = |(name, tried): (_, Result<usize>)| {
            Finding::of(
                format!("tool {name}"),
                tried.map(|count| format!("tools offered: {count}")),
            )
        };
        Ok(self.operator.try_tools().await?.into_iter().map(finding).collect())
    }

    pub(super) fn examine_skills(&self) -> Result<Vec<Finding>> {
        let findings = self.operator.skills()?.into_iter().map(|folder| {
            let subject = format!("skills {}", folder.name);
            match folder.problem {
                None => Finding::of(subject, Ok(line(&list(&folder.skills), 200))),
                Some(error) => Finding::warning(subject, error.message, error.hint),
            }
        });
        Ok(findings.collect())
    }

    pub(super) async fn examine_workspaces(&self) -> Result<Vec<Finding>> {
        let checkouts = Checkouts::for_command(&self.computer.layout);
        let workspaces = self.operator.workspaces()?;
        let mut findings = Vec::new();
        if workspaces.iter().any(|workspace| workspace.kind == Some(WorkspaceKind::Checkout)) {
            let version = checkouts.git_version().await;
            findings.push(Finding::of("git", version.map(|version| format!("version {version}"))));
        }
        for Workspace { name, project, .. } in &workspaces {
            let subject = format!("workspace {name}");
            let mut folders = project.toolchains.iter().flat_map(|toolchain| &toolchain.path);
            let gone = folders.find(|folder| !folder.is_dir()).map(|folder| {
                let hint = format!("run `beehive workspace set {name} --toolchains`");
                Error::not_found(format!("its toolchain in {} is gone", folder.display()), hint)
            });
            let faults = gone.into_iter().chain(self.operator.workspace_report(name)?.setup_error);
            findings.extend(faults.map(|fault| Finding::of(&subject, Err(fault))));
        }
        let examined = workspaces.into_iter().map(|it| examine_workspace(&checkouts, it));
        findings.extend(join_all(examined).await.into_iter().flatten());
        Ok(findings)
    }
}

/// A repository is fetched, which is the only way to know that it can be.
async fn examine_workspace(checkouts: &Checkouts, workspace: Workspace) -> Vec<Finding> {
    let subject = format!("workspace {}", workspace.name);
    let location = workspace.location();
    if let Some(path) = &workspace.path
        && !(path.is_dir() && path.canonicalize().is_ok_and(|real| real == *path))
    {
        let hint = format!("put it back, or run `beehive workspace remove {}`", workspace.name);
        let gone = Error::not_found(format!("{location} is gone, or has become a link"), hint);
        return vec![Finding::of(subject, Err(gone))];
    }
    let origin_fault = checkouts.origin_fault(&workspace).await;
    let (detail, gaps) = match checkout::place(&workspace.into()) {
        Place::Checkout(source) => match checkouts.refresh_now(&source).await {
            Ok(base) => ("a checkout for each conversation", base.gaps),
            Err(error) => return vec![Finding::of(subject, Err(error))],
        },
        Place::InPlace { .. } => ("in place, so what agents write there can run as you", vec![]),
        Place::Shared(_) | Place::Own => ("shared by all conversations", vec![]),
    };
    let gaps = gaps.into_iter().chain(origin_fault);
    let gaps = gaps.map(|gap| Finding::warning(&subject, gap.message, gap.hint));
    [Finding::of(&subject, Ok(format!("{location}: {detail}")))].into_iter().chain(gaps).collect()
}
