//! The checks that need no database: the state folder, the service and the sandbox.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use super::finding::Finding;
use crate::client::apparmor::AppArmor;
use crate::keeper::{
    Confinement, Launcher, Mark, Sandbox, Spec, confinement, disk_space, lacks_namespaces,
};
use crate::model::disk_space::DiskSpace;
use crate::model::text::{line, list};
use crate::model::{Context, Error};
use crate::relay;
use crate::service::Status;
use crate::store::Layout;

const TRIAL_LIMIT: Duration = Duration::from_secs(30);

pub(super) fn state(layout: &Layout) -> Finding {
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

pub(super) fn service(status: Option<Status>) -> Finding {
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

/// Has a confined shell try to open the database, rather than take the kernel's word.
pub(super) async fn sandbox(layout: &Layout) -> Finding {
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
