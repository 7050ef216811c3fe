//! Checks a state folder and all that it depends on. It repairs no fault.

mod agents;
mod finding;

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use futures_util::future::join_all;

use self::agents::examine_agents;
pub use self::finding::{Finding, Severity};
use super::apparmor::AppArmor;
use super::computer::ThisComputer;
use super::operator::Operator;
use crate::checkout::{self, Checkouts, Place};
use crate::contract::HarnessState;
use crate::keeper::{
    Confinement, Launcher, Mark, Sandbox, Spec, confinement, disk_space, lacks_namespaces,
};
use crate::model::catalog::definition::Definition;
use crate::model::catalog::forge::Forge;
use crate::model::catalog::provider::Provider;
use crate::model::catalog::runtime::Runtime;
use crate::model::catalog::workspace::WorkspaceKind;
use crate::model::disk_space::DiskSpace;
use crate::model::text::{line, list};
use crate::model::{Attestation, Context, Error, Key, Result, Settings, Workspace};
use crate::relay::{self, AUTH_WINDOW, Link};
use crate::service::Status;
use crate::store::Layout;
use crate::vault::{SecretId, VaultError};

const TRIAL_LIMIT: Duration = Duration::from_secs(30);
const RESTORE: &str = "move the state folder aside, then run `beehive restore FILE` with a backup";

/// A fault in one check hides none of the others, unless they need the database.
pub async fn examine(layout: Layout) -> Vec<Finding> {
    let open = || {
        let computer = ThisComputer::open(layout.clone())?;
        computer.store.check()?;
        Ok((computer.settings()?, Doctor { operator: Operator::new(computer.clone()), computer }))
    };
    let (settings, doctor) = match open() {
        Ok(opened) => opened,
        Err(error) => return vec![Finding::of("state", Err(error)), sandbox(&layout).await],
    };
    let mut findings = vec![state(&layout)];
    let mut add = |subject, found: Result<Vec<Finding>>| {
        findings.extend(found.unwrap_or_else(|error| vec![Finding::of(subject, Err(error))]));
    };
    add("secrets", doctor.examine_secrets(&settings).await);
    let status = ThisComputer::service_status(&layout).await;
    let relay_is_off = settings.embedded && matches!(status, Ok(None));
    if settings.host.is_some() {
        add("service", status.map(|status| vec![service(status)]));
    }
    if relay_is_off {
        add(
            "relay",
            Ok(vec![Finding::of("relay", Ok("embedded; it starts with the service".into()))]),
        );
    } else {
        add("relay", doctor.examine_relay(&settings).await);
    }
    if settings.host.is_some() {
        let (harnesses, providers, forges) = tokio::join!(
            doctor.examine_harnesses(),
            doctor.examine_providers(),
            doctor.examine_forges()
        );
        add("harnesses", harnesses);
        add("providers", providers);
        add("forges", forges);
        add("workspaces", doctor.examine_workspaces().await);
        add("tools", doctor.examine_tools().await);
        add("skills", doctor.examine_skills());
        add("agents", examine_agents(&doctor.computer).await);
        findings.push(sandbox(&layout).await);
    }
    findings
}

/// The checks that need an open database.
struct Doctor {
    computer: ThisComputer,
    operator: Operator,
}

impl Doctor {
    async fn examine_secrets(&self, settings: &Settings) -> Result<Vec<Finding>> {
        let vault = self.computer.vault()?;
        vault.health().await?;
        let own = settings
            .host
            .as_ref()
            .map_or(("the owner", settings.owner), |host| ("the host", host.key));
        let agents = self
            .computer
            .store
            .slots()?
            .into_iter()
            .map(|slot| (format!("agent {}", slot.name), slot.agent));
        let mut findings = Vec::new();
        for (name, key) in [(own.0.to_owned(), own.1)].into_iter().chain(agents) {
            if let Err(error) = vault.keys(key).await {
                let is_lost = matches!(error, VaultError::Missing(_) | VaultError::Damaged(_));
                let error = Error::from(error);
                let error = if is_lost { error.with_hint(RESTORE) } else { error };
                findings.push(Finding::of(format!("key of {name}"), Err(error)));
            }
        }
        for Definition { id, credential, .. } in self.computer.store.list()? {
            if let Some(credential) = credential
                && let Err(error) = vault.read(SecretId::Harness(credential)).await
            {
                let error =
                    Error::from(error).with_hint("run `beehive harness add FILE --replace`");
                findings.push(Finding::of(format!("`env` of harness {id}"), Err(error)));
            }
        }
        if let Err(error) = self.computer.move_definition_values().await {
            findings.push(Finding::warning("`env` of harnesses", error.message, error.hint));
        }
        if findings.is_empty() {
            let detail = format!("{} in the {} store", vault.list()?.len(), settings.secrets);
            findings.push(Finding::of("secrets", Ok(detail)));
        }
        findings.extend(self.computer.unrecorded_secrets()?.into_iter().map(unrecorded_secret));
        Ok(findings)
    }

    async fn examine_relay(&self, settings: &Settings) -> Result<Vec<Finding>> {
        let url = &settings.relay;
        let vault = self.computer.vault()?;
        let description = relay::describe(url).await?;
        let mut findings = vec![Finding::of("relay", Ok(format!("{url} is {}", description.name)))];
        findings.push(clock(description.clock_offset_seconds));
        let mut callers: Vec<(String, Key, Option<Attestation>)> =
            vec![("the owner".into(), settings.owner, None)];
        callers.extend(
            settings.host.clone().map(|host| ("the host".into(), host.key, host.attestation)),
        );
        // One agent is enough to try, since the relay admits agents by their owner.
        let agent = self.computer.store.slots()?.into_iter().next();
        callers.extend(
            agent.map(|slot| (format!("agent {}", slot.name), slot.agent, Some(slot.attestation))),
        );
        for (name, key, attestation) in callers {
            // The owner's key may be elsewhere, and any other has its own finding.
            if let Ok(keys) = vault.keys(key).await {
                let admitted = Link::open(url.clone(), keys, attestation).ready().await;
                findings.push(Finding::of(
                    format!("admission of {name}"),
                    admitted.map(|()| "signed in".into()),
                ));
            }
        }
        Ok(findings)
    }

    /// Those that a runtime uses must be available; the rest may be absent.
    async fn examine_harnesses(&self) -> Result<Vec<Finding>> {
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

    async fn examine_providers(&self) -> Result<Vec<Finding>> {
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

    async fn examine_forges(&self) -> Result<Vec<Finding>> {
        let examine = async |forge: Forge| {
            Finding::of(format!("forge {}", forge.name), self.operator.check_forge(&forge).await)
        };
        Ok(join_all(self.computer.store.list()?.into_iter().map(examine)).await)
    }

    async fn examine_tools(&self) -> Result<Vec<Finding>> {
        let finding = |(name, tried): (_, Result<usize>)| {
            Finding::of(
                format!("tool {name}"),
                tried.map(|count| format!("tools offered: {count}")),
            )
        };
        Ok(self.operator.try_tools().await?.into_iter().map(finding).collect())
    }

    fn examine_skills(&self) -> Result<Vec<Finding>> {
        let findings = self.operator.skills()?.into_iter().map(|folder| {
            let subject = format!("skills {}", folder.name);
            match folder.problem {
                None => Finding::of(subject, Ok(line(&list(&folder.skills), 200))),
                Some(error) => Finding::warning(subject, error.message, error.hint),
            }
        });
        Ok(findings.collect())
    }

    async fn examine_workspaces(&self) -> Result<Vec<Finding>> {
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

fn state(layout: &Layout) -> Finding {
    let root = layout.root().display();
    let measure = || {
        let mode =
            layout.root().metadata().context("cannot read the state folder")?.permissions().mode();
        if mode & 0o077 != 0 {
            return Err(Error::refused(
                format!("other users have access to {root}"),
                "run `chmod 700` on that folder",
            ));
        }
        Ok(disk_space(layout.root()).and_then(DiskSpace::shortage))
    };
    match measure() {
        Ok(Some(shortage)) => Finding::warning("state", shortage.message, shortage.hint),
        measured => {
            Finding::of("state", measured.map(|_| format!("{root}, with a whole database")))
        }
    }
}

fn unrecorded_secret(id: SecretId) -> Finding {
    let fix = match id {
        SecretId::Identity(key) => {
            format!(
                "run that command again, or delete the key with `beehive agent unregister {key}`"
            )
        }
        SecretId::Provider(_) => {
            "run `beehive provider add` or `set-key` again, which deletes it".into()
        }
        SecretId::Forge(_) => "run `beehive forge add` or `set-key` again, which deletes it".into(),
        SecretId::Registry(_) => "run `beehive registry add` again, which deletes it".into(),
        SecretId::Tool(_) => "run `beehive tool add` again, which deletes it".into(),
        SecretId::Workspace(_) => {
            "run that `beehive workspace` command again, which deletes it".into()
        }
        SecretId::Harness(_) => "run `beehive harness add` again, which deletes it".into(),
    };
    let detail = "the command that stored it was interrupted, so nothing uses it";
    Finding::warning(format!("secret of {id}"), detail, fix)
}

fn service(status: Option<Status>) -> Finding {
    match status {
        None => Finding::warning(
            "service",
            "it is stopped",
            "run `beehive service start`, or `beehive service install`",
        ),
        Some(Status { catalog_error: Some(error), .. }) => Finding::of("service", Err(error)),
        Some(Status { metrics_error: Some(error), .. }) => Finding::of("service", Err(error)),
        Some(Status { faults, .. }) if !faults.is_empty() => Finding::warning(
            "service",
            list(faults.iter().map(|fault| &fault.message)),
            "report the panic in the service's log",
        ),
        Some(Status { version, .. }) if version != env!("CARGO_PKG_VERSION") => Finding::warning(
            "service",
            format!("it runs version {version}, not this one"),
            "run `beehive service stop`, then `beehive service start`",
        ),
        Some(Status { connection: relay::LinkState::Down(error), .. }) => {
            Finding::of("service", Err(error))
        }
        Some(_) => Finding::of("service", Ok("it is running".into())),
    }
}

fn clock(offset: i64) -> Finding {
    let seconds = offset.unsigned_abs();
    let side = if offset > 0 { "behind" } else { "ahead of" };
    let detail = format!("{seconds} s {side} the relay's, which allows {AUTH_WINDOW} s");
    let fix = "set the clock (on Linux, run `timedatectl set-ntp true`)";
    match seconds {
        AUTH_WINDOW.. => Finding::of("clock", Err(Error::refused(detail, fix))),
        _ if seconds >= AUTH_WINDOW / 2 => Finding::warning("clock", detail, fix),
        _ => Finding::of("clock", Ok("it agrees with the relay's".into())),
    }
}

/// Has a confined shell try to open the database, rather than take the kernel's word.
async fn sandbox(layout: &Layout) -> Finding {
    let spec = Spec {
        program: "/bin/sh".into(),
        args: vec!["-c".into(), r#"! (: < "$0")"#.into(), layout.database().into()],
        env: Vec::new(),
        cwd: "/".into(),
        mark: Mark::random(),
        sandbox: Some(Sandbox::default()),
    };
    let trial = Launcher::current().hiding(layout).output(spec, TRIAL_LIMIT, 4096).await;
    let elsewhere = "run the host on Linux 6.12 or later with Landlock and user namespaces (docs/sandbox.md says how)";
    let fail = |why| Finding::of("sandbox", Err(Error::refused(why, elsewhere)));
    match (trial, confinement()) {
        (Err(error), _) => fail(error.message),
        (Ok(trial), held) if held.is_on() && !trial.success => {
            fail(format!("it does not hide the state folder {}", line(&trial.stderr, 200)))
        }
        (_, Confinement::Full) => {
            Finding::of("sandbox", Ok("full, so tools run without asking by default".into()))
        }
        (_, held) => Finding::warning(
            "sandbox",
            format!("{held}; the owner is asked about tools by default"),
            (AppArmor::of_this_computer().ok())
                .filter(|apparmor| apparmor.restricts_namespaces() && lacks_namespaces())
                .map_or(elsewhere.into(), |apparmor| apparmor.hint()),
        ),
    }
}
