//! Has systemd or launchd keep the service running.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, User};
use serde::Serialize;

use super::Client;
use crate::model::text::{line, quoted};
use crate::model::{Context, Error, Result, Secrets};
use crate::store::files;
use crate::vault::CREDENTIAL;

const UNIT: &str = "beehive.service";
const LABEL: &str = "beehive.host";
const LAUNCHD: bool = cfg!(target_os = "macos");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    User,
    /// Starts at boot, as the user who owns the state folder.
    System,
}

#[derive(Debug, Serialize)]
pub struct Unit {
    pub path: PathBuf,
    pub text: String,
}

#[derive(Debug, Serialize)]
pub struct Installed {
    pub path: PathBuf,
    /// What the operator still has to do or know.
    pub notes: Vec<String>,
}

/// What a unit says. No text has a control character.
struct Service {
    binary: String,
    state: String,
    /// The operator's PATH, so that the service finds the harnesses that they do.
    search: String,
    /// The file whose key opens an encrypted file store.
    credential: Option<String>,
    /// Only in a system unit.
    user: Option<String>,
}

impl Client {
    /// The unit that `install_service` would write.
    pub fn service_unit(&self, scope: Scope) -> Result<Unit> {
        if scope == Scope::System && self.store.settings()?.secrets == Secrets::Keyring {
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
        let service = Service {
            credential: credential.as_deref().map(plain_path).transpose()?,
            binary: plain_path(&binary)?,
            state: plain_path(self.layout.root())?,
            search: if folders.is_empty() { "/usr/bin:/bin".into() } else { folders.join(":") },
            user: (scope == Scope::System).then(|| owner(self.layout.root())).transpose()?,
        };
        Ok(Unit {
            path: unit_path(scope)?,
            text: if LAUNCHD { service.plist() } else { service.systemd()? },
        })
    }

    /// Writes the unit, and has the service started now and at every boot.
    pub async fn install_service(&self, scope: Scope) -> Result<Installed> {
        let Unit { path, text } = self.service_unit(scope)?;
        let before = self.installed_unit(&path)?;
        write_unit(&path, &text)?;
        if let Err(error) = activate(scope, &path).await {
            match before {
                Some(text) => write_unit(&path, &text)?,
                None => {
                    // It may have failed before there was anything to undo.
                    let _ = deactivate(scope, &path).await;
                    remove_unit(&path)?;
                }
            }
            return Err(error);
        }
        let mut notes = Vec::new();
        if scope == Scope::User && LAUNCHD {
            notes.push(
                "The service runs while you are logged in; `--system` needs no login.".into(),
            );
        } else if scope == Scope::User
            && manage("loginctl", &["--no-ask-password", "enable-linger"]).await.is_err()
        {
            notes.push("The service ends when you log out, until you run `sudo loginctl enable-linger $USER`.".into());
        }
        if self.store.settings()?.secrets == Secrets::Keyring {
            notes.push(
                "After a boot, agents wait until you have logged in and unlocked the keyring."
                    .into(),
            );
        }
        Ok(Installed { path, notes })
    }

    /// Stops the service and removes its unit, whose path it returns.
    pub async fn uninstall_service(&self, scope: Scope) -> Result<PathBuf> {
        let path = unit_path(scope)?;
        if self.installed_unit(&path)?.is_none() {
            let other = if scope == Scope::User { " --system" } else { "" };
            let hint = format!(
                "run `beehive service install --remove{other}` if it was installed that way"
            );
            return Err(Error::not_found(format!("there is no {}", path.display()), hint));
        }
        deactivate(scope, &path).await?;
        remove_unit(&path)?;
        if !LAUNCHD {
            systemctl(scope, &["daemon-reload"]).await?;
        }
        Ok(path)
    }

    /// The text at `path`, which must be this state folder's unit if it is there.
    fn installed_unit(&self, path: &Path) -> Result<Option<String>> {
        let text = match std::fs::read_to_string(path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.context(format_args!("cannot read {}", path.display()))?,
        };
        let state = plain_path(self.layout.root())?;
        if text.contains(&if LAUNCHD { string(&state) } else { variable("BEEHIVE_HOME", &state) }) {
            return Ok(Some(text));
        }
        Err(Error::conflict(
            format!("{} runs another state folder", path.display()),
            "run `beehive service install --print`, and save the unit under another name",
        ))
    }
}

impl Service {
    fn systemd(&self) -> Result<String> {
        if self.binary.contains(['"', '\'', '\\']) {
            let message = format!(
                "systemd runs no program with a quote or backslash in its path: {}",
                self.binary
            );
            return Err(Error::invalid(message, "move beehive to another folder and try again"));
        }
        let (network, user, target) = match &self.user {
            Some(user) => (
                "Wants=network-online.target\nAfter=network-online.target\n",
                format!("User={user}\n"),
                "multi-user.target",
            ),
            None => ("", String::new(), "default.target"),
        };
        let load =
            |file: &String| format!("LoadCredential={CREDENTIAL}:{}\n", file.replace('%', "%%"));
        Ok(format!(
            "[Unit]\n\
             Description=Beehive host\n\
             StartLimitIntervalSec=0\n\
             {network}\n\
             [Service]\n\
             Type=notify\n\
             ExecStart={binary} service run\n\
             {state}\n\
             {search}\n\
             {user}\
             {credential}\
             Restart=on-failure\n\
             RestartSec=5\n\
             WatchdogSec=60\n\
             # The host ends its agents itself, and gives each a cgroup with limits.\n\
             KillMode=mixed\n\
             Delegate=memory pids\n\
             OOMPolicy=continue\n\
             LimitNOFILE=65536\n\
             \n\
             [Install]\n\
             WantedBy={target}\n",
            credential = self.credential.as_ref().map(load).unwrap_or_default(),
            binary = word(&self.binary),
            state = variable("BEEHIVE_HOME", &self.state),
            search = variable("PATH", &self.search),
        ))
    }

    fn plist(&self) -> String {
        let user =
            self.user.as_ref().map(|user| format!("  <key>UserName</key>{}\n", string(user)));
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key><array>{binary}<string>service</string><string>run</string></array>
  <key>EnvironmentVariables</key><dict><key>BEEHIVE_HOME</key>{state}<key>PATH</key>{search}</dict>
{user}  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
</dict>
</plist>
"#,
            binary = string(&self.binary),
            state = string(&self.state),
            search = string(&self.search),
            user = user.unwrap_or_default(),
        )
    }
}

/// One word of a systemd setting, with no specifier in it.
fn word(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}

fn variable(name: &str, value: &str) -> String {
    format!("Environment={}", word(&format!("{name}={value}")))
}

fn string(text: &str) -> String {
    format!(
        "<string>{}</string>",
        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
    )
}

fn is_plain(text: &str) -> bool {
    !text.contains(char::is_control)
}

fn plain_path(path: &Path) -> Result<String> {
    path.to_str().filter(|text| is_plain(text)).map(String::from).ok_or_else(|| {
        let message = format!(
            "the path {} is not plain text, as a unit needs",
            quoted(&path.to_string_lossy())
        );
        Error::invalid(message, "rename that folder and try again")
    })
}

fn owner(folder: &Path) -> Result<String> {
    let uid = Uid::from_raw(folder.metadata().context("cannot read the state folder")?.uid());
    let user = User::from_uid(uid).context("cannot look up the state folder's owner")?;
    Ok(user.map_or_else(|| uid.to_string(), |user| user.name))
}

fn unit_path(scope: Scope) -> Result<PathBuf> {
    let path = match (scope, LAUNCHD) {
        (Scope::System, false) => Some(Path::new("/etc/systemd/system").join(UNIT)),
        (Scope::User, false) => {
            dirs::config_dir().map(|folder| folder.join("systemd/user").join(UNIT))
        }
        (Scope::System, true) => Some(format!("/Library/LaunchDaemons/{LABEL}.plist").into()),
        (Scope::User, true) => {
            dirs::home_dir().map(|home| home.join(format!("Library/LaunchAgents/{LABEL}.plist")))
        }
    };
    path.ok_or_else(|| {
        Error::invalid("this user has no home folder", "run `beehive service install --system`")
    })
}

const NEEDS_ROOT: &str =
    "for `--system`, run the command with `sudo`, and with BEEHIVE_HOME set to the state folder";

fn write_unit(path: &Path, text: &str) -> Result<()> {
    files::write_private(path, text.as_bytes()).map_err(|error| error.with_hint(NEEDS_ROOT))?;
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o644))
        .context("cannot make the unit readable")
}

fn remove_unit(path: &Path) -> Result<()> {
    let removed =
        std::fs::remove_file(path).context(format_args!("cannot remove {}", path.display()));
    removed.map_err(|error| error.with_hint(NEEDS_ROOT))
}

async fn activate(scope: Scope, path: &Path) -> Result<()> {
    if LAUNCHD {
        // It fails when no earlier version is loaded.
        let _ = deactivate(scope, path).await;
        return launchctl("bootstrap", scope, path).await;
    }
    systemctl(scope, &["daemon-reload"]).await?;
    systemctl(scope, &["enable", UNIT]).await?;
    let started = systemctl(scope, &["restart", UNIT]).await;
    started.map_err(|error| error.with_hint("run `beehive service run` to see why"))
}

async fn deactivate(scope: Scope, path: &Path) -> Result<()> {
    if LAUNCHD {
        launchctl("bootout", scope, path).await
    } else {
        systemctl(scope, &["disable", "--now", UNIT]).await
    }
}

async fn systemctl(scope: Scope, args: &[&str]) -> Result<()> {
    manage(
        "systemctl",
        &[&[if scope == Scope::User { "--user" } else { "--system" }], args].concat(),
    )
    .await
}

async fn launchctl(verb: &str, scope: Scope, path: &Path) -> Result<()> {
    let domain =
        if scope == Scope::User { format!("gui/{}", Uid::current()) } else { "system".into() };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_text_in_a_plist() {
        let (binary, state) = ("/a & b/beehive".into(), "/</string><x>".into());
        let plist = Service {
            binary,
            state,
            search: "/bin".into(),
            credential: None,
            user: Some("bee".into()),
        }
        .plist();
        assert!(plist.contains("<array><string>/a &amp; b/beehive</string>"), "{plist}");
        assert!(plist.contains("<string>/&lt;/string&gt;&lt;x&gt;</string>"), "{plist}");
        assert!(plist.contains("<key>UserName</key><string>bee</string>"), "{plist}");
    }
}
