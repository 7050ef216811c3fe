//! Plans the plugins, custom harnesses and runtimes, and the installation of harnesses.

use super::plan::{ChangeVerb, Step};
use super::planner::{AtKey, Checked, Planner, invalid};
use super::programs::{addresses, runs};
use super::stored::{definition_of, harness_entry};
use crate::client::operator::{PluginConsent, PluginRequest, find_program};
use crate::contract::HarnessState;
use crate::kit::signature::read_public_key;
use crate::model::catalog::definition::Definition;
use crate::model::catalog::plugin::Plugin;
use crate::model::catalog::provider::Provider;
use crate::model::catalog::runtime::Runtime;
use crate::model::team::{HarnessEntry, PluginEntry, RuntimeEntry, SECRET, WithSecrets};
use crate::model::text::list;
use crate::model::{CatalogEntry, Error, Name, Result};

/// The plan says that a bundled contract is replaced. Another publisher takes a command of its own.
pub(super) const PLUGIN_CONSENT: PluginConsent =
    PluginConsent { replace_bundled: true, new_publisher: false };

impl Planner<'_> {
    /// Providers have been planned.
    pub(super) async fn runtimes(&mut self) -> Result<()> {
        let file = self.file;
        let removal = |it: &Plugin| Some(Step::RemovePlugin(it.name.clone()));
        self.section("plugins", &file.plugins, removal, Self::plugin).await?;
        let removal = |it: &Definition| Some(Step::RemoveHarness(it.id.clone()));
        self.section("harnesses", &file.harnesses, removal, Self::harness).await?;
        let removal = |it: &Runtime| (!it.retired).then(|| Step::RetireRuntime(it.name.clone()));
        let can_try = self.is_sound();
        let plan =
            async |planner: &mut Self, name: &Name, entry: &RuntimeEntry, old: Option<&Runtime>| {
                planner.runtime(name, entry, old, can_try).await
            };
        let runtimes = self.section("runtimes", &file.runtimes, removal, plan).await?;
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
}
