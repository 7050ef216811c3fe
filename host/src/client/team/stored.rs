//! The host's records as tables of a team file, where that takes more than the record.

use std::collections::BTreeMap;
use std::path::Path;

use secrecy::ExposeSecret;

use super::secrets::{MARKS_FACT, Marks, Unveiled, secret_id};
use crate::checkout::{self, Checkouts};
use crate::client::computer::ThisComputer;
use crate::contract::{only_placeholders, pieces};
use crate::discovery::needs_of_command;
use crate::model::catalog::definition::Definition;
use crate::model::catalog::project::looks_secret;
use crate::model::catalog::tool_server::{ToolServer, Transport};
use crate::model::catalog::workspace::WorkspaceKind;
use crate::model::slot::Slot;
use crate::model::team::{
    AgentEntry, HarnessEntry, SECRET, ToolEntry, WithSecrets, WorkspaceEntry,
};
use crate::model::{Digest, Name, Result, Workspace};
use crate::vault::{SecretId, VaultError};

/// Reads tables from this computer's store and vault.
pub(super) struct StoredEntries<'a> {
    computer: &'a ThisComputer,
    marks: Marks,
}

impl<'a> StoredEntries<'a> {
    pub(super) fn of(computer: &'a ThisComputer) -> Result<Self> {
        Ok(Self { computer, marks: computer.store.fact(MARKS_FACT)?.unwrap_or_default() })
    }

    /// The agents that are assigned to this host.
    pub(super) fn slots(&self) -> Result<BTreeMap<Name, Slot>> {
        let held = self.computer.store.slots()?.into_iter().filter(Slot::is_holder);
        Ok(held.map(|slot| (slot.name.clone(), slot)).collect())
    }

    pub(super) fn agent(&self, slot: &Slot) -> Result<AgentEntry> {
        let digest = slot.selection().profile.as_ref();
        let profile = digest.map(|digest| self.computer.store.profile(digest)).transpose()?;
        Ok(AgentEntry::of(&slot.name, slot.selection(), profile.flatten(), &slot.card))
    }

    pub(super) async fn harness(&self, record: &Definition) -> Result<Unveiled<HarnessEntry>> {
        let mut definition = record.clone();
        if let Some(credential) = record.credential {
            let lost = || record.env.keys().map(|name| (name.clone(), SECRET.into())).collect();
            let values = self.secret(SecretId::Harness(credential)).await?;
            definition.env = serde_json::from_str(&values).unwrap_or_else(|_| lost());
        }
        let placeholders = only_placeholders(&definition.env);
        let mut doubtful = doubtful_arguments("args", &definition.args);
        let own_values = definition.env.iter().filter(|(name, it)| placeholders[*name] != **it);
        doubtful.extend(own_values.map(|(name, _)| format!("env.{name}")));
        Ok(self.unveiled("harnesses", &record.id, harness_entry(definition), doubtful))
    }

    pub(super) async fn tool(&self, server: &ToolServer) -> Result<Unveiled<ToolEntry>> {
        let values = match server.has_secret() {
            true => self.secret(SecretId::Tool(server.credential)).await?,
            false => String::new(),
        };
        let entry = self.tool_entry(server, &values);
        let mut doubtful = doubtful_arguments("command", &entry.command);
        doubtful.extend(entry.env.keys().map(|name| format!("env.{name}")));
        doubtful.extend(entry.headers.keys().map(|name| format!("headers.{name}")));
        if let (Transport::Http { origin }, Some(url)) = (&server.transport, &entry.url)
            && !matches!(url.strip_prefix(origin.as_str()), Some("/" | "/mcp" | "/mcp/"))
        {
            doubtful.push("url".into());
        }
        Ok(self.unveiled("tools", &server.name, entry, doubtful))
    }

    /// `values` is what the vault has, or is to have, for the server.
    pub(super) fn tool_entry(&self, server: &ToolServer, values: &str) -> ToolEntry {
        let mut values = values.split('\n').chain(std::iter::repeat(SECRET)).map(String::from);
        let named = server.variables.iter().cloned().zip(values.by_ref()).collect();
        let Transport::Program(program) = &server.transport else {
            return ToolEntry { url: values.next(), headers: named, ..ToolEntry::default() };
        };
        let found = needs_of_command(&self.computer.layout, &program.program, &program.args);
        ToolEntry {
            command: [vec![program.program.display().to_string()], program.args.clone()].concat(),
            read: program.readable.iter().filter(|path| !found.contains(path)).cloned().collect(),
            env: named,
            ..ToolEntry::default()
        }
    }

    /// Without its network.
    pub(super) async fn workspace(&self, stored: &Workspace) -> Result<Unveiled<WorkspaceEntry>> {
        let mut entry = self.workspace_entry(stored).await;
        let Some(secret) = &stored.project.secret_env else {
            return Ok(Unveiled { entry, hidden: Default::default() });
        };
        let values = self.secret(SecretId::Workspace(secret.credential)).await?;
        let mut values: BTreeMap<String, String> =
            serde_json::from_str(&values).unwrap_or_default();
        let value = |name: &String| (name.clone(), values.remove(name).unwrap_or(SECRET.into()));
        entry.env.extend(secret.names.iter().map(value));
        let hidden = secret.names.iter().map(|name| format!("env.{name}")).collect();
        Ok(Unveiled { entry, hidden })
    }

    /// Without its network and its secret variables.
    pub(super) async fn workspace_entry(&self, workspace: &Workspace) -> WorkspaceEntry {
        let checkouts = Checkouts::for_command(&self.computer.layout);
        let no_remote = match (&workspace.path, &workspace.origin) {
            (Some(folder), None) => checkouts.origin_of(folder).await.is_some(),
            _ => false,
        };
        let project = &workspace.project;
        WorkspaceEntry {
            location: workspace.location().into(),
            in_place: checkout::kind(workspace) == WorkspaceKind::InPlace,
            no_remote,
            read: workspace.readable.clone(),
            setup: project.setup.clone(),
            check: project.check.clone(),
            trust: project.trust,
            no_toolchains: project.no_toolchains,
            env: project.env.clone(),
            network: None,
        }
    }

    /// One that is lost reads as [`SECRET`], so that it is never taken for a value.
    async fn secret(&self, id: SecretId) -> Result<String> {
        match self.computer.vault()?.read(id).await {
            Err(VaultError::Missing(_)) => Ok(SECRET.into()),
            read => Ok(read?.expose_secret().into()),
        }
    }

    /// Hides what a file called secret, and the `doubtful` places unless a file had their values in the open.
    fn unveiled<E: WithSecrets>(
        &self,
        section: &str,
        name: &Name,
        entry: E,
        doubtful: Vec<String>,
    ) -> Unveiled<E> {
        let is_hidden = |(place, value): &(String, String)| match self
            .marks
            .get(&secret_id(section, name, place))
        {
            Some(None) => true,
            Some(Some(digest)) if *digest == Digest::of(value) => {
                let name = place.split_once('.').map_or("", |(_, name)| name);
                doubtful.contains(place) && is_like_a_secret(name, value)
            }
            _ => doubtful.contains(place),
        };
        let hidden = entry.values().into_iter().filter(is_hidden).map(|(place, _)| place).collect();
        Unveiled { entry, hidden }
    }
}

pub(super) fn harness_entry(definition: Definition) -> HarnessEntry {
    let Definition { id, label, executable, args, env, contract, mut options, .. } = definition;
    // TOML has no null, and a contract takes it for an absent key.
    options.retain(|_, value| !value.is_null());
    HarnessEntry {
        executable,
        args,
        label: Some(label).filter(|label| !label.eq_ignore_ascii_case(id.as_str())),
        contract: Some(contract).filter(|contract| contract != Definition::USUAL_CONTRACT),
        install_hint: definition.install_hint,
        install_url: definition.install_url,
        env,
        options,
    }
}

pub(super) fn definition_of(id: &Name, entry: HarnessEntry) -> Definition {
    let contract = entry.contract.as_deref().unwrap_or(Definition::USUAL_CONTRACT);
    Definition {
        id: id.clone(),
        label: entry.label.as_deref().unwrap_or(id.as_str()).trim().into(),
        contract: contract.trim().to_ascii_lowercase(),
        executable: entry.executable,
        args: entry.args,
        env: entry.env,
        credential: None,
        install_hint: entry.install_hint.trim().into(),
        install_url: entry.install_url.trim().into(),
        options: entry.options,
    }
}

/// The places of the arguments that could be a credential, which need not look like one: all but
/// a flag's bare name, a path that exists, and placeholders.
fn doubtful_arguments(key: &str, arguments: &[String]) -> Vec<String> {
    let is_harmless = |argument: &str| {
        let is_flag = match argument.strip_prefix("--") {
            Some(name) => name.chars().all(|c| c.is_ascii_lowercase() || c == '-'),
            None => argument.starts_with('-') && argument.len() <= 2,
        };
        let is_path = argument.starts_with('/') && Path::new(argument).exists();
        is_flag || is_path || pieces(argument).all(|(_, placeholder)| placeholder.is_some())
    };
    let doubtful = arguments.iter().zip(1..).filter(|(argument, _)| !is_harmless(argument));
    doubtful.map(|(_, number)| format!("{key}.{number}")).collect()
}

fn is_like_a_secret(name: &str, value: &str) -> bool {
    let is_authorization = format!("{name} {value}").to_lowercase().contains("authorization");
    is_authorization || looks_secret(&name.replace('-', "_"), value)
}
