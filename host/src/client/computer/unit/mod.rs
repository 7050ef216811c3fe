//! Has systemd or launchd keep the service running.

mod manager;
mod text;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, User};
use serde::Serialize;

use self::manager::{activate, deactivate, remove_unit, unit_folder, write_unit};
use self::text::{UnitSettings, is_plain, plain_path};
use super::{ThisComputer, network_variables};
use crate::model::agent::drain::DrainProgress;
use crate::model::catalog::limits::{Limit, Limits};
use crate::model::text::list;
use crate::model::{Context, Error, Result, Seconds, Secrets};
use crate::store::files::private_folder;
use crate::vault::CREDENTIAL;

const LAUNCHD: bool = cfg!(target_os = "macos");
/// How the name of a unit's file begins and ends.
const STEM: &str = if LAUNCHD { "beehive.host" } else { "beehive" };
const EXTENSION: &str = if LAUNCHD { ".plist" } else { ".service" };
/// The time that a service needs after its drain, to end what is left.
const TEARDOWN: Seconds = 30;

/// Whether the service belongs to this user's service manager or to the system's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitScope {
    User,
    /// Starts at boot, as the user who owns the state folder.
    System,
}

/// A systemd unit or a launchd property list, and where it goes.
#[derive(Debug, Serialize)]
pub struct UnitFile {
    pub path: PathBuf,
    pub text: String,
}

/// A unit that was written and started.
#[derive(Debug, Serialize)]
pub struct InstalledUnit {
    pub path: PathBuf,
    /// What the operator still has to do or know.
    pub notes: Vec<String>,
}

impl ThisComputer {
    /// The unit that `install_service` would write.
    pub fn service_unit(&self, scope: UnitScope) -> Result<UnitFile> {
        if scope == UnitScope::System && self.store.settings()?.secrets == Secrets::Keyring {
            return Err(Error::refused(
                "this host's secrets are in the keyring, which a system service cannot open",
                "run `beehive service install` without `--system`",
            ));
        }
        let binary = std::env::current_exe().context("cannot find the beehive binary")?;
        let search = std::env::var("PATH").unwrap_or_default();
        let folders: Vec<_> =
            search.split(':').filter(|one| one.starts_with('/') && is_plain(one)).collect();
        let credential = std::env::var_os("CREDENTIALS_DIRECTORY")
            .map(|folder| Path::new(&folder).join(CREDENTIAL));
        let credential = credential.and_then(|file| file.canonicalize().ok());
        let path = self.unit_path(scope)?;
        let service = UnitSettings {
            label: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            stop_seconds: Limits::new(self.store.list()?).get(Limit::Drain) + TEARDOWN,
            credential: credential.as_deref().map(plain_path).transpose()?,
            binary: plain_path(&binary)?,
            state: plain_path(self.layout.root())?,
            log: plain_path(&self.layout.service_log())?,
            search: if folders.is_empty() { "/usr/bin:/bin".into() } else { folders.join(":") },
            user: (scope == UnitScope::System).then(|| owner(self.layout.root())).transpose()?,
        };
        Ok(UnitFile { path, text: service.text()? })
    }

    /// Writes the unit, and has the service started now and at every boot.
    /// A service that runs already is drained only once the unit is in place.
    pub async fn install_service(
        &self,
        scope: UnitScope,
        on_progress: impl FnMut(&DrainProgress),
    ) -> Result<InstalledUnit> {
        let UnitFile { path, text } = self.service_unit(scope)?;
        let before = self.installed_unit(scope)?.map(|unit| unit.text);
        let kept_before = network_variables::read(&self.layout).unwrap_or_default();
        let variables = network_variables::of_this_process();
        write_unit(&path, &text)?;
        let mut was_running = false;
        let handing_over = async {
            network_variables::keep(&self.layout, &variables)?;
            // launchd makes the log, but not its folder.
            if let Some(logs) = self.layout.service_log().parent().filter(|_| LAUNCHD) {
                private_folder(logs)?;
                network_variables::give_to_owner(&self.layout, logs)?;
            }
            // A detached service holds the lock that the manager's needs.
            was_running = Self::drain_service(&self.layout, None, on_progress).await?.is_some();
            activate(scope, &path).await
        };
        if let Err(error) = handing_over.await {
            network_variables::keep(&self.layout, &kept_before)?;
            match before {
                Some(text) => write_unit(&path, &text)?,
                None => {
                    // It may have failed before there was anything to undo.
                    let _ = deactivate(scope, &path).await;
                    remove_unit(&path)?;
                }
            }
            if was_running {
                self.ensure_service().await?;
            }
            return Err(error);
        }
        let mut notes = Vec::new();
        if !variables.is_empty() {
            let (names, file) = (list(variables.keys()), self.layout.network_variables());
            notes.push(format!("The service keeps your {names}, in {}.", file.display()));
        } else if !kept_before.is_empty() {
            notes.push("The service no longer has a proxy or private authorities, since this shell names none.".into());
        }
        if scope == UnitScope::User && LAUNCHD {
            notes.push(
                "The service runs while you are logged in; `--system` needs no login.".into(),
            );
        } else if scope == UnitScope::User && manager::linger().await.is_err() {
            notes.push("The service ends when you log out, until you run `sudo loginctl enable-linger $USER`.".into());
        }
        if self.store.settings()?.secrets == Secrets::Keyring {
            notes.push(
                "After a boot, agents wait until you have logged in and unlocked the keyring."
                    .into(),
            );
        }
        Ok(InstalledUnit { path, notes })
    }

    /// Stops the service and removes its unit, whose path it returns.
    pub async fn uninstall_service(&self, scope: UnitScope) -> Result<PathBuf> {
        let Some(UnitFile { path, .. }) = self.installed_unit(scope)? else {
            let other = if scope == UnitScope::User { " --system" } else { "" };
            let hint = format!(
                "run `beehive service install --remove{other}` if it was installed that way"
            );
            let folder = unit_folder(scope)?;
            let message = format!("there is no unit for this state folder in {}", folder.display());
            return Err(Error::not_found(message, hint));
        };
        deactivate(scope, &path).await?;
        remove_unit(&path)?;
        network_variables::keep(&self.layout, &Default::default())?;
        manager::reload(scope).await.map(|()| path)
    }

    /// The unit that runs this state folder, under whichever name it has.
    fn installed_unit(&self, scope: UnitScope) -> Result<Option<UnitFile>> {
        let state = plain_path(self.layout.root())?;
        let folder = unit_folder(scope)?;
        let entries = match folder.read_dir() {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.context(format_args!("cannot read {}", folder.display()))?,
        };
        let read = |entry: std::fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            name.strip_prefix(STEM)?.strip_suffix(EXTENSION)?;
            let text = std::fs::read_to_string(entry.path()).ok()?;
            text::runs(&text, &state).then(|| UnitFile { path: entry.path(), text })
        };
        Ok(entries.flatten().filter_map(read).min_by_key(|unit| unit.path.clone()))
    }

    /// The first host that is installed has the plain name. Later ones add their own, and if
    /// that is taken too, a number.
    fn unit_path(&self, scope: UnitScope) -> Result<PathBuf> {
        if let Some(installed) = self.installed_unit(scope)? {
            return Ok(installed.path);
        }
        let folder = unit_folder(scope)?;
        let host = self.host_identity()?.name;
        let numbered = (2_u64..).map(|number| format!("-{host}-{number}"));
        let suffixes = [String::new(), format!("-{host}")].into_iter().chain(numbered);
        let mut paths = suffixes.map(|suffix| folder.join(format!("{STEM}{suffix}{EXTENSION}")));
        Ok(paths.find(|path| path.symlink_metadata().is_err()).expect("the numbers do not end"))
    }
}

fn owner(folder: &Path) -> Result<String> {
    let uid = Uid::from_raw(folder.metadata().context("cannot read the state folder")?.uid());
    let user = User::from_uid(uid).context("cannot look up the state folder's owner")?;
    Ok(user.map_or_else(|| uid.to_string(), |user| user.name))
}
