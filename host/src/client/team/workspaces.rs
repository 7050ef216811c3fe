//! Plans the workspaces, and the network rules of each and of the host.

use std::path::PathBuf;

use super::plan::Step;
use super::planner::{AtKey, Checked, Planner};
use crate::client::operator::{NewVariable, ProjectChanges, WorkspaceChanges};
use crate::model::catalog::git_url::GitUrl;
use crate::model::catalog::network::{AllowedHost, NetworkMode, NetworkRules};
use crate::model::catalog::project::shell_command;
use crate::model::catalog::workspace::WorkspaceKind;
use crate::model::team::{Choice, NetworkEntry, SECRET, WorkspaceEntry};
use crate::model::{CatalogEntry, Name, Result, Workspace};

impl Planner<'_> {
    pub(super) async fn workspaces(&mut self) -> Result<()> {
        let file = self.file;
        let removal = |it: &Workspace| Some(Step::RemoveWorkspace(it.name.clone()));
        self.section("workspaces", &file.workspaces, removal, Self::workspace).await?;
        let mut network = self.team.computer.store.network()?;
        for (name, entry) in &file.workspaces {
            let rules = network.workspaces.remove(name).unwrap_or_default();
            let outcome =
                self.network(Some(name), &entry.network.clone().unwrap_or_default(), rules);
            self.check(&["workspaces", name.as_str(), "network"], outcome);
        }
        let mode = network.host.mode.filter(|mode| *mode != NetworkMode::default());
        if file.network.is_none() && mode.is_some() {
            let step = Step::SetNetwork { workspace: None, mode: None, allow: vec![] };
            self.leave_or_prune("network", "mode".into(), step);
        }
        let unchanged = NetworkEntry { mode: mode.map(Choice), ..NetworkEntry::default() };
        let outcome = self.network(None, file.network.as_ref().unwrap_or(&unchanged), network.host);
        self.check(&["network"], outcome);
        Ok(())
    }

    async fn workspace(
        &mut self,
        name: &Name,
        entry: &WorkspaceEntry,
        old: Option<&Workspace>,
    ) -> Checked {
        let text = entry.location.to_string_lossy();
        let folder = self.real_path(&entry.location);
        let is_url = !folder.exists() && GitUrl::is_meant(&text);
        let wanted = WorkspaceEntry {
            location: if is_url { PathBuf::from(text.trim()) } else { folder },
            read: entry.read.iter().map(|path| self.real_path(path)).collect(),
            network: None,
            ..entry.clone()
        };
        let stored = match old {
            Some(old) => Some(self.stored.workspace(old).await?),
            None => None,
        };
        let before = stored.as_ref().map(|stored| stored.veiled(Some(&wanted)));
        if before.as_ref() == Some(&wanted) {
            return Ok(());
        }
        let operator = &self.team.operator;
        for path in &wanted.read {
            operator.shareable(path).at("read")?;
        }
        for (key, command) in [("setup", &wanted.setup), ("check", &wanted.check)] {
            command.as_deref().map(shell_command).transpose().at(key)?;
        }
        let changes = workspace_changes(&wanted, wanted.clone());
        let project = changes.project.clone();
        let blank = Workspace::shared(name.clone(), PathBuf::new());
        let mut new = operator.changed(blank, changes).await.at("location")?;
        operator.change_project(&mut new, project).await?;
        new.project.no_toolchains = wanted.no_toolchains;
        let wanted = WorkspaceEntry { env: wanted.env, ..self.stored.workspace_entry(&new).await };
        if before.as_ref() == Some(&wanted) {
            return Ok(());
        }
        let is_moved = before.as_ref().is_none_or(|old| old.location != wanted.location);
        let kept = stored.filter(|_| !is_moved);
        self.need_values(("workspaces", name), &wanted, kept.as_ref(), &new.location());
        self.rehearsal.store.put(&new)?;
        // Whatever was allowed for one project has to be allowed again for another.
        let granted = old.zip(before.as_ref()).filter(|_| !is_moved);
        let granted = granted.map(|(old, entry)| grants(old, entry)).unwrap_or_default();
        let step = Step::SetWorkspace(name.clone(), wanted.clone().into());
        let change = self.set(Workspace::KIND, name, (before.as_ref(), &wanted), step);
        change.grants = grants(&new, &wanted);
        change.grants.retain(|grant| !granted.contains(grant));
        Ok(())
    }

    fn network(
        &mut self,
        workspace: Option<&Name>,
        wanted: &NetworkEntry,
        mut rules: NetworkRules,
    ) -> Checked {
        let before = NetworkEntry::from(&rules);
        let place = workspace.map_or(String::new(), |name| format!(" of {name}"));
        // A set-up adds the hosts that it reaches, and would only add them again.
        let report = workspace.and_then(|name| self.team.operator.workspace_report(name).ok());
        let learnt = report.map(|report| report.setup_hosts).unwrap_or_default();
        for rule in before.allow.difference(&wanted.allow).filter(|rule| !learnt.contains(rule)) {
            let step = Step::RemoveHost { workspace: workspace.cloned(), rule: rule.clone() };
            self.leave_or_prune("network", format!("host {rule}{place}"), step);
        }
        let allow: Vec<_> = wanted.allow.difference(&before.allow).cloned().collect();
        for rule in &allow {
            rules.allow(AllowedHost::new(rule.clone(), &[], &[])?)?;
        }
        let mode = wanted.mode.map(|mode| mode.0);
        let in_effect =
            |mode: Option<NetworkMode>| mode.or(workspace.is_none().then(Default::default));
        let is_other_mode = in_effect(mode) != in_effect(rules.mode);
        if !is_other_mode && allow.is_empty() {
            return Ok(());
        }
        let mut grants: Vec<_> = allow.iter().map(|it| format!("lets agents reach {it}")).collect();
        match mode {
            _ if !is_other_mode => {}
            Some(NetworkMode::None) => {}
            Some(NetworkMode::Public) => grants.push("lets agents reach the whole internet".into()),
            Some(_) if rules.mode == Some(NetworkMode::Public) => {}
            Some(_) => grants.push("lets agents reach the listed hosts".into()),
            None => grants.push("gives agents the usual network".into()),
        }
        let after = NetworkEntry { mode: wanted.mode, allow: &before.allow | &wanted.allow };
        let step = Step::SetNetwork { workspace: workspace.cloned(), mode, allow };
        self.set("network", place.trim_start(), (Some(&before), &after), step).grants = grants;
        Ok(())
    }
}

/// What makes any workspace `entry`. `filled` is the same with its secret values.
pub(super) fn workspace_changes(
    entry: &WorkspaceEntry,
    filled: WorkspaceEntry,
) -> WorkspaceChanges {
    let variable = |(name, value): (String, String)| NewVariable {
        is_secret: entry.env.get(&name).is_some_and(|typed| typed == SECRET),
        value: value.into(),
        name,
    };
    WorkspaceChanges {
        location: Some(filled.location),
        in_place: Some(entry.in_place),
        no_remote: entry.no_remote,
        readable: Some(filled.read),
        project: ProjectChanges {
            toolchains: Some(!entry.no_toolchains),
            clears_env: true,
            unset_env: Vec::new(),
            env: filled.env.into_iter().map(variable).collect(),
            setup: Some(filled.setup),
            check: Some(filled.check),
            trust: Some(entry.trust),
        },
    }
}

/// All that a workspace allows.
fn grants(workspace: &Workspace, entry: &WorkspaceEntry) -> Vec<String> {
    let place = workspace.location();
    let mut grants = vec![match workspace.kind {
        Some(WorkspaceKind::InPlace) => {
            format!("lets agents change {place:?} itself; what they write there can run as you")
        }
        Some(WorkspaceKind::Shared) => format!("lets agents read and change all of {place:?}"),
        _ => format!("lets agents read the repository {place:?}, and push their branches"),
    }];
    grants.extend(workspace.origin.iter().map(|url| format!("lets agents push branches to {url}")));
    grants.extend(entry.read.iter().map(|path| format!("lets agents read and run {path:?}")));
    grants.extend(entry.setup.iter().map(|it| format!("runs {it:?}, with the whole internet")));
    grants.extend(entry.check.iter().map(|it| format!("runs {it:?} on agents' work")));
    grants.extend(entry.env.iter().map(|(name, it)| format!("gives agents {name}={it:?}")));
    if entry.trust {
        grants.push("trusts the repository's own settings, which can run programs".into());
    }
    if !entry.no_toolchains {
        grants.push("lets agents run those of your toolchains that the project uses".into());
    }
    grants
}
