//! Plans the sections that name code to run: plugins, harnesses, runtimes, tools, skills and the driver.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use secrecy::ExposeSecret;

use super::plan::{ChangeVerb, Step};
use super::planner::{AtKey, Checked, Planner, invalid};
use super::stored::{definition_of, harness_entry};
use crate::client::operator::{PluginConsent, PluginRequest, find_program};
use crate::contract::HarnessState;
use crate::kit::signature::read_public_key;
use crate::model::catalog::definition::Definition;
use crate::model::catalog::plugin::Plugin;
use crate::model::catalog::provider::Provider;
use crate::model::catalog::runtime::Runtime;
use crate::model::catalog::skills::SkillFolder;
use crate::model::catalog::tool_server::{
    Bridge, NewToolServer, ServerAddress, ToolServer, Transport,
};
use crate::model::team::{
    DriverEntry, HarnessEntry, PluginEntry, RuntimeEntry, SECRET, SkillEntry, ToolEntry,
    WithSecrets,
};
use crate::model::text::list;
use crate::model::{CatalogEntry, Error, Name, Result};

/// The plan says that a bundled contract is replaced. Another publisher takes a command of its own.
pub(super) const PLUGIN_CONSENT: PluginConsent =
    PluginConsent { replace_bundled: true, new_publisher: false };

impl Planner<'_> {
    /// Plugins, custom harnesses and runtimes. Providers have been planned.
    pub(super) async fn runtimes(&mut self) -> Result<()> {
        let file = self.file;
        let removal = |it: &Plugin| Some(Step::RemovePlugin(it.name.clone()));
        let plugins = self.present(&file.plugins, removal)?;
        for (name, entry) in &file.plugins {
            let outcome = self.plugin(name, entry, plugins.get(name)).await;
            self.check(&["plugins", name.as_str()], outcome);
        }
        let removal = |it: &Definition| Some(Step::RemoveHarness(it.id.clone()));
        let harnesses = self.present(&file.harnesses, removal)?;
        for (name, entry) in &file.harnesses {
            let outcome = self.harness(name, entry, harnesses.get(name)).await;
            self.check(&["harnesses", name.as_str()], outcome);
        }
        let removal = |it: &Runtime| (!it.retired).then(|| Step::RetireRuntime(it.name.clone()));
        let runtimes = self.present(&file.runtimes, removal)?;
        let can_try = self.is_sound();
        for (name, entry) in &file.runtimes {
            let outcome = self.runtime(name, entry, runtimes.get(name), can_try).await;
            self.check(&["runtimes", name.as_str()], outcome);
        }
        for runtime in runtimes.values().filter(|it| !file.runtimes.contains_key(&it.name)) {
            if can_try && !self.prunes && self.has_changed_parts(runtime) {
                let outcome = self.try_runtime(runtime).await.map_err(|error| {
                    error.within(format_args!("the runtime `{}` would stop working", runtime.name))
                });
                let path = match &runtime.provider {
                    Some(provider) if !self.has_changed(Definition::KIND, &runtime.harness) => {
                        ["providers", provider.as_str()]
                    }
                    _ => ["harnesses", runtime.harness.as_str()],
                };
                self.check(&path, outcome.map_err(Into::into));
            }
        }
        Ok(())
    }

    /// Tools, skills and the driver.
    pub(super) async fn tools(&mut self) -> Result<()> {
        let file = self.file;
        let removal = |it: &ToolServer| Some(Step::RemoveTool(it.name.clone()));
        let tools = self.present(&file.tools, removal)?;
        for (name, entry) in &file.tools {
            let outcome = self.tool(name, entry, tools.get(name)).await;
            self.check(&["tools", name.as_str()], outcome);
        }
        let removal = |it: &SkillFolder| Some(Step::RemoveSkills(it.name.clone()));
        let skills = self.present(&file.skills, removal)?;
        for (name, entry) in &file.skills {
            let outcome = self.skill(name, entry, skills.get(name));
            self.check(&["skills", name.as_str()], outcome);
        }
        let wanted = file.driver.iter().map(|entry| (Bridge::only_name(), entry)).collect();
        let bridges = self.present(&wanted, |_: &Bridge| Some(Step::SetDriver(None)))?;
        if let Some(entry) = &file.driver {
            let outcome = self.driver(entry, bridges.values().next());
            self.check(&["driver"], outcome);
        }
        Ok(())
    }

    /// Plans the installation of a harness that is missing. Fails if that cannot be done and it `is_needed`.
    pub(super) async fn provide_harness(&mut self, id: &Name, is_needed: bool) -> Result<()> {
        let step = Step::InstallHarness(id.clone());
        let what = if self.rehearsal.store.get::<Definition>(id)?.is_some() {
            return Ok(());
        } else if self.untried.contains(id) {
            "the packages that its plugin names, unless it is found".into()
        } else {
            let report = self.team.operator.harness(id).await?;
            match (report.state, report.packages.is_empty()) {
                (HarnessState::Available, _) => return Ok(()),
                (_, false) => list(report.packages.iter().map(|(name, it)| format!("{name}@{it}"))),
                _ if !is_needed => return Ok(()),
                (state, true) => {
                    let message = format!("the harness `{id}` is {state}: {}", report.detail);
                    return Err(Error::not_found(
                        message,
                        report.fix.unwrap_or(report.install_hint),
                    ));
                }
            }
        };
        let change = self.push(ChangeVerb::Install, Definition::KIND, id, step);
        change.grants.push(format!("downloads and runs {what}"));
        Ok(())
    }

    pub(super) fn has_changed(&self, kind: &'static str, name: &Name) -> bool {
        self.changed.contains(&(kind, name.clone()))
    }

    pub(super) fn has_changed_parts(&self, runtime: &Runtime) -> bool {
        self.has_changed(Definition::KIND, &runtime.harness)
            || runtime.provider.iter().any(|provider| self.has_changed(Provider::KIND, provider))
    }

    async fn plugin(&mut self, name: &Name, entry: &PluginEntry, old: Option<&Plugin>) -> Checked {
        let public_key = entry.public_key.as_deref().map(read_public_key);
        let public_key = public_key.transpose().at("public-key")?;
        let is_pinned = |old: &Plugin| {
            entry.sha256.as_ref() == Some(&old.digest)
                && (public_key.is_none() || public_key == old.signer)
        };
        if old.is_some_and(is_pinned) {
            return Ok(());
        }
        let source = match entry.source.contains("://") {
            true => entry.source.trim().into(),
            false => self.real_path(entry.source.as_ref()).display().to_string(),
        };
        let request = PluginRequest { sha256: entry.sha256.clone(), public_key, login: None };
        let fetched = self.team.operator.fetch_plugin_to_install(&source, &request).await;
        let candidate = fetched.at("source")?;
        let plugin = &candidate.plugin;
        if plugin.name != *name {
            return invalid(
                "source",
                format!("that is the plugin `{}`, not `{name}`", plugin.name),
            );
        }
        if candidate.is_granted() {
            return Ok(());
        }
        candidate.check(PLUGIN_CONSENT).at("source")?;
        let offered = plugin.grant.harnesses();
        let mut custom = self.team.computer.store.list::<Definition>()?;
        custom.retain(|it| it.contract.parse::<Name>().is_ok_and(|id| offered.contains(&id)));
        for id in offered.iter().copied().chain(custom.iter().map(|it| &it.id)) {
            self.untried.insert(id.clone());
            self.changed.insert((Definition::KIND, id.clone()));
        }
        let mut grants = vec![format!("may do this:\n{}", candidate.terms().trim_end())];
        if !candidate.replaces.is_empty() {
            grants
                .push(format!("replaces Beehive's own contract for {}", list(&candidate.replaces)));
        }
        let after = PluginEntry::from(plugin);
        let step = Step::InstallPlugin(candidate.into());
        self.set(Plugin::KIND, name, (old.map(PluginEntry::from).as_ref(), &after), step).grants =
            grants;
        Ok(())
    }

    async fn harness(
        &mut self,
        name: &Name,
        entry: &HarnessEntry,
        old: Option<&Definition>,
    ) -> Checked {
        let mut wanted = harness_entry(definition_of(name, entry.clone()));
        wanted.executable = self.program_path(&wanted.executable);
        if !wanted.executable.is_absolute() {
            wanted.executable = find_program(&wanted.executable).at("executable")?;
        }
        wanted.args.iter_mut().for_each(|argument| self.complete_argument(argument));
        let stored = match old {
            Some(old) => Some(self.stored.harness(old).await?),
            None => None,
        };
        let before = stored.as_ref().map(|stored| stored.veiled(Some(&wanted)));
        if before.as_ref() == Some(&wanted) {
            return Ok(());
        }
        let is_same_program = |old: &HarnessEntry| {
            old.executable == wanted.executable
                && old.args == wanted.args
                && addresses(&old.env) == addresses(&wanted.env)
        };
        let kept = stored.filter(|_| before.as_ref().is_some_and(is_same_program));
        let program = wanted.executable.display().to_string();
        self.need_values(("harnesses", name), &wanted, kept.as_ref(), &program);
        let known = self.plan.secrets.filled("harnesses", name, &wanted);
        // A value that is yet to be given may hold the placeholders that its contract looks for.
        let is_whole = known.values().values().all(|value| value != SECRET);
        let definition = definition_of(name, known);
        definition.check().map_err(|error| error.with_hint("correct the file"))?;
        let is_from_new_plugin =
            definition.contract.parse::<Name>().is_ok_and(|id| self.untried.contains(&id));
        match self.rehearsing().define(&definition).await {
            Ok(_) if !is_from_new_plugin => {}
            Err(error) if is_whole && !is_from_new_plugin => return Err(error.into()),
            _ => _ = self.untried.insert(name.clone()),
        }
        self.rehearsal.store.put(&definition)?;
        self.changed.insert((Definition::KIND, name.clone()));
        let grant = runs([&program].into_iter().chain(&wanted.args), &wanted.env);
        let step = Step::SetHarness(name.clone(), wanted.clone().into());
        self.set(Definition::KIND, name, (before.as_ref(), &wanted), step).grants.push(grant);
        Ok(())
    }

    async fn runtime(
        &mut self,
        name: &Name,
        entry: &RuntimeEntry,
        old: Option<&Runtime>,
        can_try: bool,
    ) -> Checked {
        let new = entry.runtime(name.clone());
        if let Some(provider) = &new.provider {
            self.check_named::<Provider, _>("provider", provider, &self.file.providers)?;
        }
        let is_same = old == Some(&new);
        let is_pruned_from = self.prunes && self.plan.has_removals();
        if can_try && (!is_same || is_pruned_from || self.has_changed_parts(&new)) {
            if !self.untried.contains(&new.harness) {
                self.rehearsing().contracts().await?.resolve(&new.harness).await.at("harness")?;
            }
            self.try_runtime(&new).await?;
        }
        if is_same {
            return Ok(());
        }
        let is_same_model =
            old.is_some_and(|old| old.provider == new.provider && old.model == new.model);
        let mut unlisted = entry.unlisted || is_same_model;
        // A provider that is yet to get its key is asked when the runtime is added.
        let ready = new.provider.iter().find(|it| !self.has_changed(Provider::KIND, it));
        if let Some(provider) = ready.filter(|_| can_try && !unlisted) {
            self.team.operator.check_listed(provider, &new.model).await.at("model")?;
            unlisted = true;
        }
        self.rehearsal.store.put(&new)?;
        self.changed.insert((Runtime::KIND, name.clone()));
        let after = RuntimeEntry::from(&new);
        let step = Step::SetRuntime { runtime: new.into(), unlisted };
        self.set(Runtime::KIND, name, (old.map(RuntimeEntry::from).as_ref(), &after), step);
        Ok(())
    }

    async fn try_runtime(&self, runtime: &Runtime) -> Result<()> {
        let provider = runtime.provider.as_ref().map(|name| self.rehearsal.store.require(name));
        runtime.overrides.check(provider.transpose()?.as_ref(), &runtime.model)?;
        if self.untried.contains(&runtime.harness) {
            return Ok(());
        }
        let operator = self.rehearsing();
        let resolved = operator.contracts().await?.resolve(&runtime.harness).await?;
        operator.check_pairing(runtime, &resolved).map(drop)
    }

    async fn tool(&mut self, name: &Name, entry: &ToolEntry, old: Option<&ToolServer>) -> Checked {
        let stored = match old {
            Some(old) => Some(self.stored.tool(old).await?),
            None => None,
        };
        if stored.as_ref().is_some_and(|stored| stored.veiled(Some(entry)) == *entry) {
            return Ok(());
        }
        let (server, wanted) = self.checked_tool(name, entry)?;
        let before = stored.as_ref().map(|stored| stored.veiled(Some(&wanted)));
        if before.as_ref() == Some(&wanted) {
            return Ok(());
        }
        let is_same_server = |old: &ToolEntry| {
            old.command == wanted.command
                && old.url == wanted.url
                && addresses(&old.env) == addresses(&wanted.env)
        };
        let kept = stored.filter(|_| before.as_ref().is_some_and(is_same_server));
        let mut grants = Vec::new();
        let recipient = match (&server.transport, wanted.url.as_deref()) {
            (Transport::Program(program), _) => {
                grants.push(runs(&wanted.command, &wanted.env));
                grants.extend(wanted.read.iter().map(|path| format!("reads and runs {path:?}")));
                program.program.display().to_string()
            }
            (_, url) => {
                let url = url.filter(|url| *url != SECRET).unwrap_or("its secret address");
                grants.push(format!("sends its headers and agents' calls to {url}"));
                url.into()
            }
        };
        self.need_values(("tools", name), &wanted, kept.as_ref(), &recipient);
        self.rehearsal.store.put(&server)?;
        self.changed.insert((ToolServer::KIND, name.clone()));
        let step = Step::SetTool(name.clone(), wanted.clone().into());
        self.set(ToolServer::KIND, name, (before.as_ref(), &wanted), step).grants = grants;
        Ok(())
    }

    /// The record that `entry` would become, and `entry` as that record spells it.
    fn checked_tool(&self, name: &Name, entry: &ToolEntry) -> Checked<(ToolServer, ToolEntry)> {
        let mut entry = entry.clone();
        match (&entry.url, entry.command.split_first_mut()) {
            (None, Some((program, arguments))) if entry.headers.is_empty() => {
                *program = self.program_path(program.as_ref()).display().to_string();
                arguments.iter_mut().for_each(|argument| self.complete_argument(argument));
            }
            (Some(_), None) if entry.env.is_empty() && entry.read.is_empty() => {}
            _ => {
                let message = "a tool has `command` with `env` and `read`, or `url` with `headers`";
                return invalid("url", message);
            }
        }
        let read: Vec<_> = entry.read.iter().map(|path| self.real_path(path)).collect();
        let secret_places = entry.values();
        entry.url = entry.url.map(|url| url.replace(SECRET, "https://secret.invalid"));
        let (server, values) = self.team.operator.checked(tool_of(name, entry), &read)?;
        let mut checked = self.stored.tool_entry(&server, values.expose_secret());
        for (place, value) in checked.values_mut() {
            if secret_places.get(&place).is_some_and(|typed| typed == SECRET) {
                *value = SECRET.into();
            }
        }
        Ok((server, checked))
    }

    fn skill(&mut self, name: &Name, entry: &SkillEntry, old: Option<&SkillFolder>) -> Checked {
        let path = self.real_path(&entry.path);
        if old.is_some_and(|old| old.path == path) {
            return Ok(());
        }
        old.map(|_| self.rehearsal.store.remove::<SkillFolder>(name)).transpose()?;
        let path = self.rehearsing().add_skills(name.clone(), &path).at("path")?.path;
        let before = old.map(|old| SkillEntry { path: old.path.clone() });
        let after = SkillEntry { path: path.clone() };
        if before.as_ref() != Some(&after) {
            self.changed.insert((SkillFolder::KIND, name.clone()));
            let grant = format!("lets agents read and run the skills in {path:?}");
            let step = Step::SetSkills(name.clone(), path);
            self.set(SkillFolder::KIND, name, (before.as_ref(), &after), step).grants.push(grant);
        }
        Ok(())
    }

    fn driver(&mut self, entry: &DriverEntry, old: Option<&Bridge>) -> Checked {
        let table =
            |it: &Bridge| DriverEntry { acp: Some(it.acp.clone()), cli: Some(it.cli.clone()) };
        let before = old.map(table);
        if before.as_ref() == Some(entry) {
            return Ok(());
        }
        let program = |typed: &Option<PathBuf>, usual| {
            self.program_path(typed.as_deref().unwrap_or(Path::new(usual)))
        };
        let operator = self.rehearsing();
        let new =
            operator.set_bridge(&program(&entry.acp, "buzz-acp"), &program(&entry.cli, "buzz"))?;
        let after = table(&new);
        if before.as_ref() != Some(&after) {
            let Bridge { name, acp, cli } = new;
            let grant =
                format!("runs {acp:?} and {cli:?} with the keys of the agents that it drives");
            self.changed.insert((Bridge::KIND, name.clone()));
            let step = Step::SetDriver(Some([acp, cli]));
            self.set(Bridge::KIND, name, (before.as_ref(), &after), step).grants.push(grant);
        }
        Ok(())
    }

    /// An argument such as `server.py` may name a file beside the team file, and programs start elsewhere.
    fn complete_argument(&self, argument: &mut String) {
        let path = self.folder.join(&*argument);
        if Path::new(argument).is_relative() && argument.contains(['.', '/']) && path.is_file() {
            *argument = PathBuf::from_iter(path.components()).display().to_string();
        }
    }
}

pub(super) fn tool_of(name: &Name, entry: ToolEntry) -> NewToolServer {
    let address = match entry.url {
        Some(url) => ServerAddress::Url(url.into()),
        None => ServerAddress::Command(entry.command),
    };
    let values = entry.env.into_iter().chain(entry.headers);
    let values = values.map(|(name, value)| (name, value.into())).collect();
    NewToolServer { name: name.clone(), address, values }
}

/// The variables that say which server a program talks to, and so where its secrets go.
fn addresses(env: &BTreeMap<String, String>) -> Vec<(&String, &String)> {
    let words = ["URL", "URI", "HOST", "ENDPOINT", "SERVER", "ADDR", "DOMAIN", "BASE", "PROXY"];
    let is_named_so =
        |name: &str| words.iter().any(|word| name.to_ascii_uppercase().contains(word));
    env.iter().filter(|(name, value)| is_named_so(name) || value.contains("://")).collect()
}

/// A grant to run a command. It is whole and escaped, so that nothing can hide in it.
fn runs<'a>(
    command: impl IntoIterator<Item = &'a String>,
    env: &BTreeMap<String, String>,
) -> String {
    let words: Vec<_> = command.into_iter().map(|word| format!("{word:?}")).collect();
    let variables: String = env.iter().map(|(name, value)| format!(", {name}={value:?}")).collect();
    format!("runs {}{variables}", words.join(" "))
}
