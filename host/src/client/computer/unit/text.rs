//! The text of a systemd unit and of a launchd property list.

use std::path::Path;

use super::LAUNCHD;
use crate::model::text::quoted;
use crate::model::{Error, Result, Seconds};
use crate::vault::CREDENTIAL;

/// What a unit says. No text has a control character.
pub(super) struct UnitSettings {
    /// What launchd calls it.
    pub label: String,
    /// How long launchd lets it take to stop. From systemd the service asks for time as it drains.
    pub stop_seconds: Seconds,
    pub binary: String,
    pub state: String,
    /// Where launchd writes the service's errors. systemd has its journal.
    pub log: String,
    /// The operator's PATH, so that the service finds the harnesses that they do.
    pub search: String,
    /// The file whose key opens an encrypted file store.
    pub credential: Option<String>,
    /// Only in a system unit.
    pub user: Option<String>,
}

impl UnitSettings {
    pub(super) fn text(&self) -> Result<String> {
        if LAUNCHD { Ok(self.plist()) } else { self.systemd() }
    }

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
  <key>Label</key>{label}
  <key>ProgramArguments</key><array>{binary}<string>service</string><string>run</string></array>
  <key>EnvironmentVariables</key><dict><key>BEEHIVE_HOME</key>{state}<key>PATH</key>{search}</dict>
  <key>StandardErrorPath</key>{log}
{user}  <key>RunAtLoad</key><true/>
  <key>ExitTimeOut</key><integer>{stop_seconds}</integer>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
</dict>
</plist>
"#,
            label = string(&self.label),
            stop_seconds = self.stop_seconds,
            binary = string(&self.binary),
            state = string(&self.state),
            log = string(&self.log),
            search = string(&self.search),
            user = user.unwrap_or_default(),
        )
    }
}

/// Whether a unit runs the state folder `state`.
pub(super) fn runs(unit: &str, state: &str) -> bool {
    unit.contains(&if LAUNCHD { string(state) } else { variable("BEEHIVE_HOME", state) })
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

pub(super) fn is_plain(text: &str) -> bool {
    !text.contains(char::is_control)
}

pub(super) fn plain_path(path: &Path) -> Result<String> {
    path.to_str().filter(|text| is_plain(text)).map(String::from).ok_or_else(|| {
        let message = format!(
            "the path {} is not plain text, as a unit needs",
            quoted(&path.to_string_lossy())
        );
        Error::invalid(message, "rename that folder and try again")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_text_in_a_plist() {
        let binary = "/a & b/beehive".into();
        let state = "/</string><x>".into();
        let plist = UnitSettings {
            label: "beehive.host".into(),
            stop_seconds: 630,
            binary,
            state,
            log: "/s/logs/service.log".into(),
            search: "/bin".into(),
            credential: None,
            user: Some("bee".into()),
        }
        .plist();
        assert!(plist.contains("<array><string>/a &amp; b/beehive</string>"), "{plist}");
        assert!(plist.contains("<string>/&lt;/string&gt;&lt;x&gt;</string>"), "{plist}");
        assert!(
            plist.contains("<key>StandardErrorPath</key><string>/s/logs/service.log<"),
            "{plist}"
        );
        assert!(plist.contains("<key>UserName</key><string>bee</string>"), "{plist}");
    }
}
