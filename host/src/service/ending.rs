//! How a service ends: at once or after a drain, and for good or to start again in the same process.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use sd_notify::NotifyState;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::control::Control;
use crate::model::agent::drain::{AgentAtWork, DrainProgress};
use crate::model::catalog::limits::Limit;
use crate::model::text::list;
use crate::model::{Error, Seconds};
use crate::run::DrainGuard;

/// How often a drain is reported to systemd, and the time that it is asked for at each report.
const REPORT: Duration = Duration::from_secs(1);
const EXTENSION_MICROSECONDS: u32 = 60_000_000;
/// How long the program that is to take over has to print its version.
const TRIAL: Duration = Duration::from_secs(30);

/// What the process that a service runs in can ask of it, and do for it.
#[derive(Clone, Default)]
pub struct Process {
    /// Stops it at once.
    pub stop: CancellationToken,
    /// Stops it after a drain.
    pub drain: CancellationToken,
    /// The program that the process was started as. It is set if something else watches over the
    /// process, such as systemd or a container's runtime, so that a restart must keep it alive.
    pub program: Option<OsString>,
}

/// A request to stop once the running turns have ended. It lapses if its sender hangs up.
#[derive(Debug, Serialize, Deserialize)]
pub struct DrainRequest {
    /// None: the setting `drain`.
    pub timeout: Option<Seconds>,
    pub is_restart: bool,
}

/// How a drain has ended, once no process of an agent is left.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Drained {
    /// The work that was still in hand at the deadline.
    pub interrupted: Vec<AgentAtWork>,
    /// The service starts again by itself, in the same process.
    pub restarts: bool,
}

/// A stopped service whose process is to become the next one. It keeps the lock meanwhile, so that
/// no command starts another service in its place.
pub struct Successor {
    pub(super) program: OsString,
    pub(super) lock: File,
}

impl Successor {
    /// Returns only on a failure.
    pub fn execute(self) -> Error {
        crate::keeper::release_cgroup();
        let mut command = std::process::Command::new(&self.program);
        // A lock lasts as long as any descriptor of it. `Endpoint::occupy` looks for it here.
        let failure = command.args(std::env::args_os().skip(1)).stdin(self.lock).exec();
        cannot_run(&self.program, failure)
    }
}

/// Fails unless `program` is there and runs on this computer.
pub(super) async fn try_out(program: &OsString) -> Result<(), Error> {
    let mut command = tokio::process::Command::new(program);
    command.arg("--version").stdin(Stdio::null()).kill_on_drop(true);
    let why = match timeout(TRIAL, command.output()).await {
        Ok(Ok(output)) if output.status.success() => return Ok(()),
        Ok(Ok(output)) => format!("`--version` ended with {}", output.status),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => "`--version` did not end".into(),
    };
    Err(cannot_run(program, why).within("the service goes on as it is"))
}

fn cannot_run(program: &OsString, why: impl std::fmt::Display) -> Error {
    Error::refused(
        format!("cannot run {}: {why}", program.display()),
        "put a working beehive there, or run `beehive service install` with the one that you want",
    )
}

/// Lets no turn begin, and waits for those that run. It returns the work that outlasted the deadline.
pub(super) async fn drain(
    control: &Control,
    seconds: Option<Seconds>,
) -> (DrainGuard<'_>, Vec<AgentAtWork>) {
    let context = &control.context;
    let setting = context.catalog.latest().await.limits.get(Limit::Drain);
    let deadline =
        Instant::now() + Duration::from_secs(seconds.unwrap_or(setting).min(Limit::MOST));
    let guard = context.drains.begin(deadline);
    tokio::select! {
        _ = timeout_at(deadline, control.until_idle()) => {}
        never = report(control) => match never {},
    }
    let interrupted = control.at_work().await;
    if !interrupted.is_empty() {
        let names = list(interrupted.iter().map(|agent| &agent.name));
        tracing::warn!("the drain's time is up, which interrupts {names}");
    }
    (guard, interrupted)
}

/// None unless the host is draining.
pub(super) async fn progress(control: &Control) -> Option<DrainProgress> {
    let seconds_left = control.context.drains.watch().time_left()?;
    Some(DrainProgress { seconds_left, agents: control.at_work().await })
}

/// Logs what the drain waits for, and keeps systemd from killing a service that it has asked to stop.
async fn report(control: &Control) -> std::convert::Infallible {
    let mut logged = Vec::new();
    loop {
        let _ = sd_notify::notify(&[NotifyState::ExtendTimeoutUsec(EXTENSION_MICROSECONDS)]);
        if let Some(progress) = progress(control).await
            && progress.lines() != logged
        {
            logged = progress.lines();
            tracing::info!("{}: {}", progress.headline(), logged.join("; "));
        }
        sleep(REPORT).await;
    }
}
