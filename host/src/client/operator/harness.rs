//! The harnesses of this computer: finding, installing and defining them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::Operator;
use crate::contract::{HarnessState, Registry, ResolvedHarness, Skipped, check_variable};
use crate::discovery::{self, Discovery, InstallProgress, Survey};
use crate::keeper::Launcher;
use crate::model::catalog::definition::Definition;
use crate::model::catalog::provider::Dialect;
use crate::model::catalog::runtime::Runtime;
use crate::model::text::list;
use crate::model::{Error, Name, Permissions, Result};

/// Harnesses probed at a time.
const AT_ONCE: usize = 4;

/// A harness and its state. It holds none of a definition's arguments or values.
#[derive(Clone, Debug, Serialize)]
pub struct HarnessReport {
    pub id: String,
    pub label: String,
    pub state: HarnessState,
    pub version: Option<String>,
    pub detail: String,
    /// None when it is available.
    pub fix: Option<String>,
    pub notes: Vec<String>,
    /// Those that were found, which are the ones that a run starts.
    pub programs: Vec<ProgramReport>,
    /// `harness install` has installed it.
    pub managed: bool,
    /// What `harness install` installs.
    pub packages: BTreeMap<String, String>,
    pub plugin: Name,
    /// The template of a custom harness.
    pub contract: Option<String>,
    pub dialects: Vec<Dialect>,
    pub efforts: Vec<String>,
    pub permissions: Vec<Permissions>,
    /// It can run without a provider, on the vendor's sign-in.
    pub own_login: bool,
    /// Where it keeps that sign-in, in an agent's home.
    pub sign_in_files: Vec<String>,
    /// The hosts that it reaches on that sign-in.
    pub sign_in_hosts: Vec<String>,
    pub install_hint: String,
    pub install_url: String,
}

/// One program of a harness, as it was found on this computer.
#[derive(Clone, Debug, Serialize)]
pub struct ProgramReport {
    pub name: String,
    pub path: PathBuf,
    pub interpreter: Option<PathBuf>,
    /// The start of what its version probe printed.
    pub reported: Option<String>,
}

impl Operator {
    /// Every harness, and the plugins and definitions that cannot be used.
    pub async fn harnesses(&self) -> Result<(Vec<HarnessReport>, Vec<Skipped>)> {
        let registry = self.contracts().await?;
        let launcher = self.prober();
        let discovery = Discovery::new(&self.computer.layout, &self.computer.store, &launcher);
        let harnesses = registry.resolve_all().await;
        let reports: Vec<_> =
            harnesses.iter().map(|resolved| HarnessReport::survey(&discovery, resolved)).collect();
        Ok((stream::iter(reports).buffered(AT_ONCE).try_collect().await?, registry.skipped().await))
    }

    pub async fn harness(&self, id: &Name) -> Result<HarnessReport> {
        self.survey(&self.contracts().await?.resolve(id).await?).await
    }

    /// Also says whether it had to be installed.
    pub async fn install_harness(
        &self,
        id: &Name,
        again: bool,
        progress: &(dyn Fn(InstallProgress) + Sync),
    ) -> Result<(HarnessReport, bool)> {
        let resolved = self.contracts().await?.resolve(id).await?;
        let launcher = self.prober();
        let discovery = Discovery::new(&self.computer.layout, &self.computer.store, &launcher);
        let (survey, installed) = discovery.install(&resolved, again, progress).await?;
        Ok((HarnessReport::new(&resolved, survey), installed))
    }

    /// Adds a custom harness whose id is free.
    pub async fn add_definition(&self, definition: Definition) -> Result<HarnessReport> {
        let resolved = self.define(&definition).await?;
        let taken = "choose another `id`, or run `beehive harness add FILE --replace`";
        self.computer.store_definition(&definition, |record| self.insert(record, taken)).await?;
        self.survey(&resolved).await
    }

    /// Adds a custom harness, or replaces the one of that id from its next run on.
    pub async fn replace_definition(&self, definition: Definition) -> Result<HarnessReport> {
        let resolved = self.define(&definition).await?;
        for runtime in self.runtimes_of(&definition.id)? {
            self.check_pairing(&runtime, &resolved).map_err(|error| {
                let name = &runtime.name;
                error
                    .within(format_args!("the runtime `{name}` would stop working"))
                    .with_hint(retire(&runtime))
            })?;
        }
        self.put_definition(&definition).await?;
        self.survey(&resolved).await
    }

    /// Stores one that has been checked, in place of any other of its id.
    pub(in crate::client) async fn put_definition(&self, definition: &Definition) -> Result<()> {
        let computer = &self.computer;
        let replaced = computer.store.get::<Definition>(&definition.id)?;
        computer.store_definition(definition, |record| computer.store.put(record)).await?;
        match replaced {
            Some(replaced) => computer.remove_values(&replaced).await,
            None => Ok(()),
        }
    }

    /// Removes a custom harness that no runtime uses, or what `harness install` installed.
    pub async fn remove_harness(&self, id: &Name) -> Result<()> {
        let launcher = self.prober();
        let discovery = Discovery::new(&self.computer.layout, &self.computer.store, &launcher);
        if let Some(record) = self.computer.store.get::<Definition>(id)? {
            if let users @ [first, ..] = self.runtimes_of(id)?.as_slice() {
                let names = list(users.iter().map(|runtime| &runtime.name));
                return Err(Error::conflict(
                    format!("runtimes use the harness `{id}`: {names}"),
                    retire(first),
                ));
            }
            // The secret goes first: a record without one can be seen, and removed again.
            self.computer.remove_values(&record).await?;
            self.computer.store.remove::<Definition>(id)?;
            return discovery.forget(id.as_str());
        }
        if discovery.uninstall(id.as_str()).await? {
            return Ok(());
        }
        let message = format!(
            "`{id}` is neither a custom harness nor one that `beehive harness install` installed"
        );
        Err(Error::not_found(message, "run `beehive harness list`"))
    }

    /// Fails as adding would, and stores nothing.
    pub(in crate::client) async fn define(
        &self,
        definition: &Definition,
    ) -> Result<ResolvedHarness> {
        definition.check()?;
        let registry = self.contracts().await?;
        let id = &definition.id;
        let resolved = define_with(&registry, definition.clone()).await?;
        if self.computer.store.get::<Definition>(id)?.is_none()
            && let Ok(taken) = registry.resolve(id).await
        {
            let message = format!("the plugin `{}` has a harness `{id}` already", taken.plugin());
            return Err(Error::conflict(
                message,
                "choose another `id`, then run `beehive harness add FILE` again",
            ));
        }
        Ok(resolved)
    }

    fn runtimes_of(&self, harness: &Name) -> Result<Vec<Runtime>> {
        let runtimes = self.computer.store.list::<Runtime>()?.into_iter();
        Ok(runtimes.filter(|runtime| runtime.harness == *harness && !runtime.retired).collect())
    }

    pub(super) async fn survey(&self, resolved: &ResolvedHarness) -> Result<HarnessReport> {
        HarnessReport::survey(
            &Discovery::new(&self.computer.layout, &self.computer.store, &self.prober()),
            resolved,
        )
        .await
    }

    pub(in crate::client) async fn contracts(&self) -> Result<Registry> {
        Registry::load(&self.computer.layout, &self.computer.store)
    }

    fn prober(&self) -> Launcher {
        Launcher::current().hiding(&self.computer.layout)
    }
}

/// A contract refuses one variable at a time, so each that it names is left out for another try,
/// and one error has them all.
async fn define_with(registry: &Registry, mut trial: Definition) -> Result<ResolvedHarness> {
    let reserved = |name: &String| {
        let hint = "remove it from `env`, then run the command again";
        Error::invalid(format!("the variable `{name}` is reserved"), hint)
    };
    let refused = trial.env.extract_if(.., |name, _| check_variable(name).is_err());
    let mut refusals: Vec<_> = refused.map(|(name, _)| reserved(&name)).collect();
    loop {
        let refusal = match registry.define(&trial).await {
            Ok(resolved) if refusals.is_empty() => return Ok(resolved),
            Ok(_) => break,
            Err(refusal) => refusal,
        };
        let mut words = refusal.message.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let names_a_variable = words.any(|word| trial.env.remove(word).is_some());
        refusals.push(refusal);
        if !names_a_variable {
            break;
        }
    }
    let messages: Vec<_> = refusals.iter().map(|refusal| refusal.message.as_str()).collect();
    Err(Error { message: messages.join("; "), ..refusals[0].clone() })
}

fn retire(runtime: &Runtime) -> String {
    format!("run `beehive runtime retire {}` first", runtime.name)
}

impl HarnessReport {
    async fn survey(discovery: &Discovery<'_>, resolved: &ResolvedHarness) -> Result<Self> {
        Ok(Self::new(resolved, discovery.survey(resolved).await?))
    }

    fn new(resolved: &ResolvedHarness, survey: Survey) -> Self {
        let harness = resolved.harness.clone();
        let program = |program: &discovery::InstalledProgram| ProgramReport {
            name: program.name.clone(),
            path: program.file.entry.clone(),
            interpreter: program
                .interpreter
                .as_ref()
                .map(|interpreter| interpreter.file.entry.clone()),
            reported: program
                .probe_output
                .as_deref()
                .map(|output| crate::model::text::line(output, 120)),
        };
        let packages = discovery::packages(&resolved.harness).unwrap_or_default();
        Self {
            programs: survey.installation.programs().iter().map(program).collect(),
            version: survey.installation.version(),
            managed: survey.is_managed(),
            state: survey.state,
            detail: survey.detail,
            fix: survey.fix,
            notes: survey.notes,
            packages: packages
                .into_iter()
                .map(|(name, version)| (name.into(), version.into()))
                .collect(),
            plugin: resolved.plugin().clone(),
            contract: resolved.definition.as_ref().map(|definition| definition.contract.clone()),
            id: harness.id,
            label: harness.label,
            dialects: harness.dialects,
            efforts: harness.efforts,
            permissions: harness.permissions,
            own_login: harness.login.is_some(),
            sign_in_files: harness.sign_in_files,
            sign_in_hosts: harness.sign_in_hosts,
            install_hint: harness.install_hint,
            install_url: harness.install_url,
        }
    }
}
