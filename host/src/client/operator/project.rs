//! A workspace's toolchains, variables and commands, and the test of them.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use uuid::Uuid;

use super::Operator;
use crate::checkout::{self, Base, Checkouts, Place};
use crate::discovery::{ProjectFiles, ToolchainFinder};
use crate::egress::OperatorEnvironment;
use crate::keeper::{Launcher, Mark};
use crate::model::catalog::lockfiles::proposed_setup;
use crate::model::catalog::network::HostRule;
use crate::model::catalog::project::{
    SecretVariables, VARIABLES_LIMIT, check_project_variable, looks_secret, shell_command,
};
use crate::model::catalog::workspace::WorkspaceKind;
use crate::model::text::quoted;
use crate::model::{Context, Error, Name, Result, Seconds, Workspace};
use crate::run::{HostContext, SetupRecord, Trial, try_workspace};
use crate::task::blocking;
use crate::vault::SecretId;

/// What to set in a workspace's project. What is None stays as it is.
#[derive(Clone, Debug, Default)]
pub struct ProjectChanges {
    /// True: look for them again. False: have none but those of `--read`.
    pub toolchains: Option<bool>,
    /// All the variables that it has are removed first.
    pub clears_env: bool,
    pub unset_env: Vec<String>,
    pub env: Vec<NewVariable>,
    pub setup: Option<Option<String>>,
    pub check: Option<Option<String>>,
    pub trust: Option<bool>,
}

/// A variable to set.
#[derive(Clone, Debug)]
pub struct NewVariable {
    pub name: String,
    pub value: SecretString,
    /// It goes to the secret store even if it does not look secret.
    pub is_secret: bool,
}

/// A workspace, and how its set-up stands.
#[derive(Debug, Serialize)]
pub struct WorkspaceReport {
    #[serde(flatten)]
    pub workspace: Workspace,
    /// When a set-up last passed with new inputs, and the hosts that it reached.
    pub prepared: Option<Seconds>,
    pub setup_hosts: Vec<HostRule>,
    /// Why the latest set-up failed, and the end of its output.
    pub setup_error: Option<Error>,
    pub setup_output: Option<String>,
}

/// The values of the secret variables, if they have changed and are yet to be stored.
pub(in crate::client) type UnsavedSecrets = Option<BTreeMap<String, SecretString>>;

impl Operator {
    pub fn workspace_report(&self, name: &Name) -> Result<WorkspaceReport> {
        let stored: Workspace = self.entry(name)?;
        let workspace = Workspace { kind: Some(checkout::kind(&stored)), ..stored };
        let SetupRecord { good, failure } = match workspace.project.setup {
            Some(_) => SetupRecord::read(&self.computer.layout, name),
            None => SetupRecord::default(),
        };
        let (setup_error, setup_output) = failure.map(|it| (it.error, it.output)).unzip();
        let (prepared, hosts) = good.map(|good| (good.at, good.hosts)).unzip();
        let setup_hosts = hosts.unwrap_or_default();
        Ok(WorkspaceReport { workspace, prepared, setup_hosts, setup_error, setup_output })
    }

    /// Runs the set-up and the check as an agent would. It needs no service.
    pub async fn test_workspace(&self, name: &Name, begins: impl Fn(&str)) -> Result<Trial> {
        let project = self.entry::<Workspace>(name)?.project;
        if project.setup.is_none() && project.check.is_none() {
            return Err(Error::not_found(
                format!("the workspace `{name}` has no set-up and no check"),
                format!("run `beehive workspace set {name} --setup COMMAND --check COMMAND`"),
            ));
        }
        let (layout, store) = (self.computer.layout.clone(), self.computer.store.clone());
        let context = HostContext::new(layout, store, Launcher::current(), Mark::random()).await?;
        let trial = try_workspace(&context, name, begins).await;
        context.db.flush().await;
        trial
    }

    /// Applies all but `toolchains`.
    pub(in crate::client) async fn change_project(
        &self,
        workspace: &mut Workspace,
        changes: ProjectChanges,
    ) -> Result<UnsavedSecrets> {
        let ProjectChanges { clears_env, unset_env, env, setup, check, trust, .. } = changes;
        let project = &mut workspace.project;
        for (stored, typed) in [(&mut project.setup, setup), (&mut project.check, check)] {
            if let Some(typed) = typed {
                *stored = typed.as_deref().map(shell_command).transpose()?;
            }
        }
        project.trust = trust.unwrap_or(project.trust);
        if project.setup.is_some() && workspace.kind != Some(WorkspaceKind::Checkout) {
            return Err(Error::invalid(
                "a set-up prepares checkouts, and in this workspace agents work in the folder itself",
                "run that command in the folder yourself, and this one without `--setup`, or with `--no-setup`",
            ));
        }
        if clears_env {
            project.env.clear();
            project.secret_env = None;
        }
        let mut kept = project.secret_env.as_ref().map(|it| it.names.clone()).unwrap_or_default();
        let mut is_changed = false;
        for name in unset_env.iter().map(|name| name.trim()) {
            let was_secret = kept.remove(name);
            is_changed |= was_secret;
            if project.env.remove(name).is_none() && !was_secret {
                return Err(Error::not_found(
                    format!(
                        "the workspace has no variable {}",
                        quoted(name.split('=').next().unwrap_or(name))
                    ),
                    format!("run `beehive workspace show {}`", workspace.name),
                ));
            }
        }
        let mut secrets = BTreeMap::new();
        for NewVariable { name, value, is_secret } in env {
            check_project_variable(&name, value.expose_secret())?;
            is_changed |= kept.remove(&name);
            project.env.remove(&name);
            secrets.remove(&name);
            if is_secret || looks_secret(&name, value.expose_secret()) {
                secrets.insert(name, value);
            } else {
                project.env.insert(name, value.expose_secret().into());
            }
        }
        if project.env.len() + kept.len() + secrets.len() > VARIABLES_LIMIT {
            return Err(Error::invalid(
                format!("a workspace has at most {VARIABLES_LIMIT} variables"),
                "put the rest in a file that its commands read",
            ));
        }
        if !is_changed && secrets.is_empty() {
            return Ok(None);
        }
        if !kept.is_empty() {
            let stored = self.computer.vault()?.variables(project.secret_env.as_ref()).await?;
            secrets.extend(stored.into_iter().filter(|(name, _)| kept.contains(name)));
        }
        let names = secrets.keys().cloned().collect();
        project.secret_env =
            (!secrets.is_empty()).then(|| SecretVariables { names, credential: Uuid::new_v4() });
        Ok(Some(secrets))
    }

    /// Stores the secret values, and then lets `commit` write the record, which has none.
    pub(super) async fn store_workspace(
        &self,
        workspace: &Workspace,
        secrets: UnsavedSecrets,
        commit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some((record, secrets)) = workspace.project.secret_env.as_ref().zip(secrets) else {
            return commit();
        };
        let values: BTreeMap<_, _> =
            secrets.iter().map(|(name, it)| (name, it.expose_secret())).collect();
        let values = serde_json::to_string(&values).context("cannot encode the variables")?;
        let id = SecretId::Workspace(record.credential);
        self.computer.add_credential(id, &values.into(), commit).await
    }

    /// Deletes what `before` had and `after` has no more use for.
    pub(super) async fn release_project(
        &self,
        before: &Workspace,
        after: Option<&Workspace>,
    ) -> Result<()> {
        let after = after.map(|workspace| &workspace.project);
        if let Some(old) = &before.project.secret_env
            && after.and_then(|project| project.secret_env.as_ref()) != Some(old)
        {
            self.computer.vault()?.remove(SecretId::Workspace(old.credential)).await?;
        }
        match after.and_then(|project| project.setup.as_ref()) {
            Some(_) => Ok(()),
            None => SetupRecord::remove(&self.computer.layout, &before.name),
        }
    }

    /// Gives `workspace` the toolchains of its readable paths, and as `wanted` says those that its
    /// project uses. After a look at the project, returns what is missing and a set-up to propose.
    pub(super) async fn find_toolchains(
        &self,
        workspace: &mut Workspace,
        base: &Base,
        wanted: Option<bool>,
    ) -> Result<(Vec<Error>, Option<String>)> {
        let mut files = None;
        if wanted == Some(true) {
            files = Some(self.project_files(workspace, base).await?);
        }
        let can_have_setup = workspace.kind == Some(WorkspaceKind::Checkout);
        let proposal = files.as_ref().and_then(|files| proposed_setup(&files.paths));
        let proposal = proposal.filter(|_| can_have_setup && workspace.project.setup.is_none());
        let finder =
            ToolchainFinder::new(OperatorEnvironment::of_this_process(), &self.computer.layout);
        let (readable, folder) = (workspace.readable.clone(), workspace.path.clone());
        let looking = blocking("looking for toolchains", move || {
            let given: Vec<_> = readable.iter().filter_map(|path| finder.of_given(path)).collect();
            Ok((
                given,
                files.map(|files| finder.of_project(&files, folder.as_deref())).unwrap_or_default(),
            ))
        });
        let (given, found) = looking.await?;
        workspace.project.no_toolchains = wanted.map_or(workspace.project.no_toolchains, |it| !it);
        let toolchains = &mut workspace.project.toolchains;
        toolchains.retain(|toolchain| !toolchain.is_given && wanted.is_none());
        toolchains.splice(..0, given);
        toolchains.extend(found.toolchains);
        let name_it = |gap: Error| {
            let hint = gap.hint.replace("NAME", workspace.name.as_str());
            gap.with_hint(hint)
        };
        Ok((found.gaps.into_iter().map(name_it).collect(), proposal))
    }

    /// Of a repository, what is committed, with the versions that the operator's own folder names.
    async fn project_files(&self, workspace: &Workspace, base: &Base) -> Result<ProjectFiles> {
        let folder = workspace.path.clone();
        let place = checkout::place(&workspace.clone().into());
        let read = match place {
            Place::Checkout(_) => ProjectFiles::pins_in,
            _ => ProjectFiles::of_folder,
        };
        let reading = move || Ok(folder.map(|folder| read(&folder)).unwrap_or_default());
        let mut files = blocking("reading a project", reading).await?;
        if let Place::Checkout(source) = place {
            let checkouts = Checkouts::for_command(&self.computer.layout);
            let pins = ProjectFiles::pin_files();
            for file in checkouts.tracked_files(&source, base).await? {
                if pins.contains(&file.path.as_str()) && !files.texts.contains_key(&file.path) {
                    let text = checkouts.text_of(&source, &file).await.unwrap_or_default();
                    files
                        .texts
                        .insert(file.path.clone(), text.trim_start_matches('\u{feff}').into());
                }
                files.paths.push(file.path);
            }
        }
        Ok(files)
    }
}
