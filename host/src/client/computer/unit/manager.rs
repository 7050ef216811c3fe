//! Where each service manager keeps a unit, and the commands that it takes.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::unistd::Uid;

use super::{LAUNCHD, UnitScope};
use crate::model::text::line;
use crate::model::{Context, Error, Result};
use crate::store::files;

const NEEDS_ROOT: &str =
    "for `--system`, run the command with `sudo`, and with BEEHIVE_HOME set to the state folder";

pub(super) fn unit_folder(scope: UnitScope) -> Result<PathBuf> {
    let path = match (scope, LAUNCHD) {
        (UnitScope::System, false) => Some("/etc/systemd/system".into()),
        (UnitScope::User, false) => dirs::config_dir().map(|folder| folder.join("systemd/user")),
        (UnitScope::System, true) => Some("/Library/LaunchDaemons".into()),
        (UnitScope::User, true) => dirs::home_dir().map(|home| home.join("Library/LaunchAgents")),
    };
    path.ok_or_else(|| {
        Error::invalid("this user has no home folder", "run `beehive service install --system`")
    })
}

/// What `systemctl` calls the unit at `path`.
fn unit_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

pub(super) fn write_unit(path: &Path, text: &str) -> Result<()> {
    files::write_private(path, text.as_bytes()).map_err(|error| error.with_hint(NEEDS_ROOT))?;
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o644))
        .context("cannot make the unit readable")
}

pub(super) fn remove_unit(path: &Path) -> Result<()> {
    let removed =
        std::fs::remove_file(path).context(format_args!("cannot remove {}", path.display()));
    removed.map_err(|error| error.with_hint(NEEDS_ROOT))
}

pub(super) async fn activate(scope: UnitScope, path: &Path) -> Result<()> {
    if LAUNCHD {
        // It fails when no earlier version is loaded.
        let _ = deactivate(scope, path).await;
        return launchctl("bootstrap", scope, path).await;
    }
    systemctl(scope, &["daemon-reload"]).await?;
    let unit = &unit_name(path);
    systemctl(scope, &["enable", unit]).await?;
    let started = systemctl(scope, &["restart", unit]).await;
    match started {
        Err(error) if could_not_execute(scope, unit).await => Err(Error::refused(
            format!(
                "systemd may not run this binary (203/EXEC), as under SELinux one in a home folder: {}",
                error.message
            ),
            "run `sudo install \"$(command -v beehive)\" /usr/local/bin/`, then this command with /usr/local/bin/beehive",
        )),
        started => started.map_err(|error| error.with_hint("run `beehive service run` to see why")),
    }
}

/// Whether the service failed before any code of its own ran, so that running it by hand shows nothing.
async fn could_not_execute(scope: UnitScope, unit: &str) -> bool {
    let mut systemctl = tokio::process::Command::new("systemctl");
    systemctl.args([scope_flag(scope), "show", "--property=ExecMainStatus", "--value", unit]);
    systemctl.output().await.is_ok_and(|output| output.stdout.trim_ascii() == b"203")
}

fn scope_flag(scope: UnitScope) -> &'static str {
    if scope == UnitScope::User { "--user" } else { "--system" }
}

pub(super) async fn deactivate(scope: UnitScope, path: &Path) -> Result<()> {
    if LAUNCHD {
        launchctl("bootout", scope, path).await
    } else {
        systemctl(scope, &["disable", "--now", &unit_name(path)]).await
    }
}

/// Has the manager forget a unit whose file is gone.
pub(super) async fn reload(scope: UnitScope) -> Result<()> {
    if LAUNCHD { Ok(()) } else { systemctl(scope, &["daemon-reload"]).await }
}

/// Keeps this user's services running after a logout.
pub(super) async fn linger() -> Result<()> {
    manage("loginctl", &["--no-ask-password", "enable-linger"]).await
}

async fn systemctl(scope: UnitScope, args: &[&str]) -> Result<()> {
    manage("systemctl", &[&[scope_flag(scope)], args].concat()).await
}

async fn launchctl(verb: &str, scope: UnitScope, path: &Path) -> Result<()> {
    let domain =
        if scope == UnitScope::User { format!("gui/{}", Uid::current()) } else { "system".into() };
    manage("launchctl", &[verb, &domain, &path.to_string_lossy()]).await
}

async fn manage(program: &str, args: &[&str]) -> Result<()> {
    let why = match tokio::process::Command::new(program).args(args).output().await {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => line(&String::from_utf8_lossy(&output.stderr), 400),
        Err(cause) => cause.to_string(),
    };
    Err(Error::unavailable(
        format!("`{program} {}` failed: {why}", args.join(" ")),
        "where no service manager runs, use `beehive service start`, or `beehive service run` in a container",
    ))
}
