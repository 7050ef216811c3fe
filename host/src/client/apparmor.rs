//! The AppArmor profile without which a stock Ubuntu lets no program use user namespaces.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::model::text::{line, shell_word};
use crate::model::{Context, Error, Result};
use crate::store::files;

const RESTRICTION: &str = "proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const PROFILE: &str = "etc/apparmor.d/beehive";
const PARSER: &str = "usr/sbin/apparmor_parser";
/// A profile that begins otherwise is the operator's own.
const FIRST_LINE: &str = "# Written by `beehive doctor --fix`.\n";

/// A system's AppArmor, as it bears on one Beehive binary.
pub struct AppArmor {
    root: PathBuf,
    /// Free of links, since AppArmor knows a program by its real path.
    binary: PathBuf,
}

/// A profile that was written and loaded.
#[derive(Debug, Serialize)]
pub struct InstalledProfile {
    pub path: PathBuf,
    pub binary: PathBuf,
}

impl AppArmor {
    /// For the running binary.
    pub fn of_this_computer() -> Result<Self> {
        Self::at("/".as_ref(), &std::env::current_exe().context("cannot find the beehive binary")?)
    }

    /// Of the system whose root folder is `root`.
    pub fn at(root: &Path, binary: &Path) -> Result<Self> {
        let binary = binary.canonicalize().context("cannot find the beehive binary")?;
        Ok(Self { root: root.into(), binary })
    }

    /// Whether a program needs a profile to use namespaces.
    pub(super) fn restricts_namespaces(&self) -> bool {
        std::fs::read_to_string(self.root.join(RESTRICTION)).is_ok_and(|value| value.trim() == "1")
    }

    /// What the operator has to do. The path is whole, since `sudo` has a PATH of its own.
    pub(super) fn hint(&self) -> String {
        let binary = shell_word(&self.binary.to_string_lossy());
        format!("run `sudo {binary} doctor --fix`")
    }

    /// The profile's text. It forbids nothing, and allows user namespaces.
    pub fn profile(&self) -> String {
        // The path is a pattern, in which only a byte's number always stands for itself.
        let literal = |byte: &u8| match byte.is_ascii_alphanumeric() || b"/._-".contains(byte) {
            true => char::from(*byte).to_string(),
            false => format!("\\x{byte:02x}"),
        };
        let path: String = self.binary.as_os_str().as_bytes().iter().map(literal).collect();
        format!(
            "{FIRST_LINE}abi <abi/4.0>,\n\nprofile beehive \"{path}\" flags=(unconfined) {{\n  userns,\n}}\n"
        )
    }

    /// Writes the profile and loads it, or else changes nothing. None: the system needs none.
    pub async fn install_profile(&self) -> Result<Option<InstalledProfile>> {
        if !self.restricts_namespaces() {
            return Ok(None);
        }
        let path = self.root.join(PROFILE);
        let before = match std::fs::read_to_string(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => None,
            read => Some(read.context(format_args!("cannot read {}", path.display()))?),
        };
        if before.as_ref().is_some_and(|text| !text.starts_with(FIRST_LINE)) {
            return Err(Error::conflict(
                format!("{} exists, and Beehive did not write it", path.display()),
                format!("remove it, then {}", self.hint()),
            ));
        }
        self.write(&path, &self.profile())?;
        if let Err(error) = self.load(&path).await {
            // Left there, it would fail again at every boot.
            match before {
                Some(text) => self.write(&path, &text)?,
                None => std::fs::remove_file(&path).context("cannot remove the profile")?,
            }
            return Err(error);
        }
        Ok(Some(InstalledProfile { path, binary: self.binary.clone() }))
    }

    fn write(&self, path: &Path, text: &str) -> Result<()> {
        files::write_private(path, text.as_bytes())
            .map_err(|error| error.with_hint(self.hint()))?;
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o644))
            .context("cannot make the profile readable")
    }

    async fn load(&self, path: &Path) -> Result<()> {
        let mut parser = tokio::process::Command::new(self.root.join(PARSER));
        let why = match parser.arg("--replace").arg(path).output().await {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => line(&String::from_utf8_lossy(&output.stderr), 400),
            Err(cause) => cause.to_string(),
        };
        Err(Error::unavailable(
            format!("`apparmor_parser` did not load the profile: {why}"),
            format!(
                "install AppArmor 4 or later, then {}; in a container, only its host can load a profile",
                self.hint()
            ),
        ))
    }
}
