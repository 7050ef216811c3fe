//! Gives a confined process a workspace's toolchains and variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};

use super::confined::ConfinedProcess;
use super::{HostContext, folders};
use crate::discovery::{SYSTEM_FOLDERS, distinct, without_credentials};
use crate::model::Result;
use crate::model::agent::selection::RunWorkspace;
use crate::model::redaction::Redactor;
use crate::task::blocking;

/// Some harnesses run each command in a login shell, whose system-wide settings replace `PATH`.
/// These files of the home put it back.
const LOGIN_FILES: [&str; 2] = [".profile", ".zprofile"];
const LOGIN_TEXT: &str = "export PATH=\"${BEEHIVE_PATH:-$PATH}\"\n";
/// A shorter secret is too likely to be a part of ordinary output.
const SHORTEST_SECRET: usize = 6;

/// What the operator gives every program that works on one workspace's project.
#[derive(Clone, Default)]
pub struct Tooling {
    /// Its toolchains' folders of programs.
    path: Vec<String>,
    variables: BTreeMap<String, String>,
    secrets: BTreeMap<String, SecretString>,
    /// Without the credentials that were there when this was made.
    pub(super) readable: Vec<PathBuf>,
}

impl Tooling {
    pub(super) async fn of(context: &HostContext, workspace: &RunWorkspace) -> Result<Self> {
        let project = &workspace.project;
        let toolchains = || project.toolchains.iter();
        let mut readable = workspace.readable.clone();
        readable.extend(toolchains().flat_map(|it| it.readable.clone()));
        if !readable.is_empty() {
            let look = move || Ok(distinct(readable.iter().flat_map(|it| without_credentials(it))));
            readable = blocking("looking at toolchains", look).await?;
        }
        let folders = toolchains().flat_map(|it| &it.path).filter_map(|it| it.to_str());
        // These have many programs, which must not come before those of another toolchain.
        let (system, mut path): (Vec<_>, Vec<_>) =
            folders.partition(|it| SYSTEM_FOLDERS.contains(it));
        path.extend(SYSTEM_FOLDERS.into_iter().filter(|_| !system.is_empty()));
        let mut variables: BTreeMap<_, _> =
            toolchains().rev().flat_map(|it| it.variables.clone()).collect();
        variables.extend(project.env.clone());
        let secrets =
            context.vault.variables(project.secret_env.as_ref()).await.map_err(|error| {
                let hint = format!(
                    "run `beehive workspace set {} --no-env`, and give them again",
                    workspace.name
                );
                error.within("cannot read the workspace's secret variables").with_hint(hint)
            })?;
        Ok(Self { path: path.into_iter().map(Into::into).collect(), variables, secrets, readable })
    }

    /// Whether it may put another program before one of the harness's own.
    pub(super) fn changes_path(&self) -> bool {
        !self.path.is_empty()
    }

    /// Sets the variables. `further_path` follows the toolchains on `PATH`. Variables that are set later count instead.
    pub(super) fn give(
        &self,
        process: ConfinedProcess,
        home: &Path,
        further_path: &str,
    ) -> Result<ConfinedProcess> {
        let absent = LOGIN_FILES.iter().filter(|name| home.join(name).symlink_metadata().is_err());
        let files: Vec<_> = absent.map(|name| (name.to_string(), LOGIN_TEXT)).collect();
        folders::write_files(home, &files)?;
        let folders = self.path.iter().map(String::as_str).chain(further_path.split(':'));
        let path = distinct(folders).join(":");
        let mut variables = self.variables.clone();
        if variables.contains_key("JAVA_HOME") {
            // Java takes its home from the user's account, which is the operator's.
            let options = variables.entry("JAVA_TOOL_OPTIONS".into()).or_default();
            *options = format!("\"-Duser.home={}\" {options}", home.display());
        }
        Ok(process
            .variables([("LANG", "C.UTF-8"), ("USER", "beehive")])
            .variables([("SHELL", shell().display().to_string())])
            .variables(variables)
            .variables(self.secrets.clone())
            .variables([("PATH", path.as_str()), ("BEEHIVE_PATH", path.as_str())]))
    }

    /// `text` without the values of the secret variables.
    pub(super) fn redact(&self, text: &str) -> String {
        self.redactor().redact(text)
    }

    pub(super) fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        let values = self.secrets.iter().map(|(name, value)| (name, value.expose_secret()));
        let telling = values.filter(|(_, value)| value.len() >= SHORTEST_SECRET);
        telling.for_each(|(name, value)| redactor.add(name, value));
        redactor
    }
}

/// The shell in which commands run.
fn shell() -> PathBuf {
    which::which_in("bash", Some("/bin:/usr/bin"), "/").unwrap_or_else(|_| "/bin/sh".into())
}
