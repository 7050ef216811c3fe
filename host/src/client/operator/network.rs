//! What agents may reach on the network, and what they have reached.

use serde::Serialize;

use super::Operator;
use crate::contract::Registry;
use crate::egress::{self, OperatorEnvironment, Registries};
use crate::model::catalog::network::{
    AllowedHost, HostRule, ListEntry, NetworkContact, NetworkMode,
};
use crate::model::catalog::runtime::Runtime;
use crate::model::{Error, Name, Result, Workspace};

/// The mode of the host or of one workspace, and each host that is listed there.
#[derive(Serialize)]
pub struct NetworkList {
    pub mode: NetworkMode,
    /// The workspaces that have a mode of their own.
    pub workspace_modes: Vec<(Name, NetworkMode)>,
    pub hosts: Vec<ListedHost>,
}

/// An entry of the list, and whom it is for. With none of the three it is for all.
#[derive(Serialize)]
pub struct ListedHost {
    #[serde(flatten)]
    pub entry: ListEntry,
    pub workspace: Option<Name>,
    /// Its name, or its key once it has left this host.
    pub agent: Option<String>,
    pub harness: Option<Name>,
}

/// A row of the network's log.
#[derive(Serialize)]
pub struct LoggedContact {
    #[serde(flatten)]
    pub contact: NetworkContact,
    /// None once the agent has left this host.
    pub name: Option<Name>,
}

impl Operator {
    /// For one workspace, or with none for the host. With no `mode` it has none of its own.
    pub fn set_network_mode(
        &self,
        workspace: Option<&Name>,
        mode: Option<NetworkMode>,
    ) -> Result<()> {
        let workspace = self.workspace_name(workspace)?;
        self.computer.store.change_network(|settings| {
            settings.rules_mut(workspace.as_ref()).mode = mode;
            Ok(())
        })
    }

    /// Also returns the mode that counts there, under which the host may have no effect.
    pub async fn allow_host(
        &self,
        workspace: Option<&Name>,
        rule: HostRule,
    ) -> Result<(AllowedHost, NetworkMode)> {
        let workspace = self.workspace_name(workspace)?;
        // A name that does not resolve just now is taken to be a public one.
        let addresses = egress::resolve(&rule.host).await.unwrap_or_default();
        let allowed = AllowedHost::new(rule, &addresses, &egress::own_addresses()?)?;
        self.computer.store.change_network(|settings| {
            settings.rules_mut(workspace.as_ref()).allow(allowed.clone())?;
            Ok((allowed, settings.mode(workspace.as_ref())))
        })
    }

    /// Returns the entries that were taken back.
    pub async fn remove_host(
        &self,
        workspace: Option<&Name>,
        rule: &HostRule,
    ) -> Result<Vec<HostRule>> {
        let workspace = self.workspace_name(workspace)?;
        let listed = self.network_list(None).await?.hosts;
        let elsewhere = listed.iter().find(|listed| listed.entry.rule.host == rule.host);
        self.computer.store.change_network(|settings| {
            let removed = settings.remove(workspace.as_ref(), rule);
            if !removed.is_empty() {
                return Ok(removed);
            }
            let place = workspace.as_ref().map_or("this host".into(), |name| format!("`{name}`"));
            let mut message = format!("nobody has allowed `{rule}` for {place}");
            if let Some(ListedHost { entry, workspace, .. }) = elsewhere {
                message += &format!(": `{}` comes from {}", entry.rule, entry.source);
                message.extend(workspace.iter().map(|name| format!(" of the workspace `{name}`")));
            }
            Err(Error::not_found(message, "run `beehive network list`"))
        })
    }

    /// Takes back this very rule. Those for the host's other ports and those of agents stay.
    pub(in crate::client) fn remove_rule(
        &self,
        workspace: Option<&Name>,
        rule: &HostRule,
    ) -> Result<()> {
        self.computer.store.change_network(|settings| {
            settings.rules_mut(workspace).allowed.retain(|it| it.rule != *rule);
            Ok(())
        })
    }

    /// What counts in one workspace, or with none everything. Registries are learnt from this
    /// command's own environment.
    pub async fn network_list(&self, workspace: Option<&Name>) -> Result<NetworkList> {
        let store = &self.computer.store;
        let workspaces: Vec<Workspace> = match workspace {
            Some(name) => vec![store.require(name)?],
            None => store.list()?,
        };
        let settings = store.network()?;
        let for_all = |entry| ListedHost { entry, workspace: None, agent: None, harness: None };
        let registries =
            Registries::learn(&OperatorEnvironment::of_this_process(), &store.list()?).entries;
        let mut hosts: Vec<_> =
            registries.into_iter().chain(settings.host.entries()).map(for_all).collect();
        let mut workspace_modes = Vec::new();
        for workspace in &workspaces {
            let name = &workspace.name;
            let rules = settings.workspaces.get(name).cloned().unwrap_or_default();
            let entries = workspace.remote_entry().into_iter().chain(rules.entries());
            hosts.extend(
                entries.map(|it| ListedHost { workspace: Some(name.clone()), ..for_all(it) }),
            );
            workspace_modes.extend(rules.mode.map(|mode| (name.clone(), mode)));
        }
        let names = store.agent_names()?;
        for key in settings.agents.keys() {
            let agent = Some(names.get(key).map_or(key.to_string(), Name::to_string));
            let entries = settings.entries_of(*key);
            hosts.extend(entries.map(|it| ListedHost { agent: agent.clone(), ..for_all(it) }));
        }
        for (harness, entry) in self.sign_in_entries().await? {
            hosts.push(ListedHost { harness: Some(harness), ..for_all(entry) });
        }
        Ok(NetworkList { mode: settings.mode(workspace), workspace_modes, hosts })
    }

    /// The latest rows, oldest first. A workspace that was removed still has its rows.
    pub fn network_log(&self, workspace: Option<&Name>, rows: u32) -> Result<Vec<LoggedContact>> {
        let contacts = self.computer.store.network_log(workspace, rows)?;
        if contacts.is_empty() {
            self.workspace_name(workspace)?;
        }
        let names = self.computer.store.agent_names()?;
        let named = |contact: NetworkContact| LoggedContact {
            name: names.get(&contact.agent).cloned(),
            contact,
        };
        Ok(contacts.into_iter().map(named).collect())
    }

    /// Those of each harness that a runtime uses without a provider.
    async fn sign_in_entries(&self) -> Result<Vec<(Name, ListEntry)>> {
        let runtimes = self.list::<Runtime>()?.into_iter().filter(|it| it.provider.is_none());
        let harnesses: std::collections::BTreeSet<_> = runtimes.map(|it| it.harness).collect();
        let registry = Registry::load(&self.computer.layout, &self.computer.store)?;
        let mut entries = Vec::new();
        for id in harnesses {
            // One that cannot be resolved cannot run either.
            if let Ok(resolved) = registry.resolve(&id).await {
                entries.extend(
                    resolved.harness.sign_in_entries().into_iter().map(|it| (id.clone(), it)),
                );
            }
        }
        Ok(entries)
    }

    /// The name as the catalog spells it. The workspace must exist.
    fn workspace_name(&self, name: Option<&Name>) -> Result<Option<Name>> {
        name.map(|name| Ok(self.entry::<Workspace>(name)?.name)).transpose()
    }
}
