//! This host as a team file.

use std::collections::{BTreeMap, BTreeSet};

use strum::VariantArray;
use uuid::Uuid;

use super::Team;
use super::stored::StoredEntries;
use crate::model::catalog::definition::Definition;
use crate::model::catalog::forge::Forge;
use crate::model::catalog::limits::{Limit, Limits};
use crate::model::catalog::network::NetworkRules;
use crate::model::catalog::package_registry::PackageRegistry;
use crate::model::catalog::plugin::Plugin;
use crate::model::catalog::provider::Provider;
use crate::model::catalog::runtime::Runtime;
use crate::model::catalog::skills::SkillFolder;
use crate::model::catalog::tool_server::{Bridge, ToolServer};
use crate::model::slot::Slot;
use crate::model::team::{
    BudgetEntry, ChannelEntry, Choice, Count, DriverEntry, NetworkEntry, ScheduleEntry, SkillEntry,
    TeamFile,
};
use crate::model::{CatalogEntry, Error, Name, Result, Workspace};
use crate::relay::channels::{Channel, comparable};

impl Team {
    /// With it comes what is left out, and why. Applying it here changes nothing, unless an agent
    /// has yet to be restarted with what was saved for it.
    pub async fn export(&self) -> Result<(TeamFile, Option<Error>)> {
        let stored = StoredEntries::of(&self.computer)?;
        let mut file = self.export_catalog(&stored).await?;
        let slots = stored.slots()?;
        let registered = self.computer.store.registered()?;
        for (name, slot) in &slots {
            let mut entry = stored.agent(slot)?;
            entry.key = registered.contains(&slot.agent).then_some(slot.agent);
            entry.stopped = slot.run.is_none().then_some(true);
            file.agents.insert(name.clone(), entry);
        }
        if !self.computer.is_logged_in().await? {
            let gap = Error::needs_sign_in(
                "channels and schedules are left out, since the owner's key is not here",
                "run `beehive login` to have them",
            );
            return Ok((file, Some(gap).filter(|_| !slots.is_empty())));
        }
        let channels = self.owner.own_channels().await?;
        let names = names_in_file(&channels);
        let is_embedded = self.computer.settings()?.embedded;
        for (channel, name) in channels.iter().zip(&names) {
            let entry = channel_entry(channel, &slots);
            // In a workspace, the owner's other channels are no part of this host's team.
            if is_embedded || !entry.agents.is_empty() {
                file.channels.insert(name.clone(), entry);
            }
        }
        let names = channels.iter().map(|channel| channel.id).zip(names).collect();
        file.schedules = schedule_entries(&slots, &names);
        Ok((file, None))
    }

    async fn export_catalog(&self, stored: &StoredEntries<'_>) -> Result<TeamFile> {
        let store = &self.computer.store;
        let network = store.network()?;
        let rules = |rules: &NetworkRules| {
            Some(NetworkEntry::from(rules)).filter(|entry| *entry != NetworkEntry::default())
        };
        let limits = Limits::new(store.list()?);
        let changed = Limit::VARIANTS.iter().filter(|it| limits.get(**it) != it.default_value());
        let driver = |it: Bridge| DriverEntry { acp: Some(it.acp), cli: Some(it.cli) };
        let mut file = TeamFile {
            plugins: self.tables(|it: &Plugin| Some(it.into()))?,
            providers: self.tables(|it: &Provider| Some(it.into()))?,
            runtimes: self.tables(|it: &Runtime| (!it.retired).then(|| it.into()))?,
            forges: self.tables(|it: &Forge| Some(it.into()))?,
            registries: self.tables(|it: &PackageRegistry| Some(it.into()))?,
            skills: self.tables(|it: &SkillFolder| Some(SkillEntry { path: it.path.clone() }))?,
            driver: store.get(&Bridge::only_name())?.map(driver),
            network: rules(&network.host),
            budget: Some(store.host_budget()?.into()).filter(|it| *it != BudgetEntry::default()),
            limits: changed.map(|it| (Choice(*it), Count(limits.get(*it)))).collect(),
            ..TeamFile::default()
        };
        for record in store.list::<Definition>()? {
            file.harnesses.insert(record.id.clone(), stored.harness(&record).await?.veiled(None));
        }
        for server in store.list::<ToolServer>()? {
            file.tools.insert(server.name.clone(), stored.tool(&server).await?.veiled(None));
        }
        for workspace in store.list::<Workspace>()? {
            let mut entry = stored.workspace(&workspace).await?.veiled(None);
            entry.network = network.workspaces.get(&workspace.name).and_then(rules);
            file.workspaces.insert(workspace.name, entry);
        }
        Ok(file)
    }

    fn tables<R: CatalogEntry, E>(
        &self,
        table: impl Fn(&R) -> Option<E>,
    ) -> Result<BTreeMap<Name, E>> {
        let records = self.computer.store.list::<R>()?;
        Ok(records.iter().filter_map(|it| Some((it.name().clone(), table(it)?))).collect())
    }
}

/// Each channel's name, or its id where that is not its alone.
fn names_in_file(channels: &[Channel]) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    channels.iter().for_each(|it| *counts.entry(comparable(&it.name)).or_default() += 1);
    let name = |channel: &Channel| match counts[&comparable(&channel.name)] {
        1 => channel.name.clone(),
        _ => channel.id.to_string(),
    };
    channels.iter().map(name).collect()
}

/// Where two agents have schedules of one name, each table is named after its agent too.
fn schedule_entries(
    slots: &BTreeMap<Name, Slot>,
    channels: &BTreeMap<Uuid, String>,
) -> BTreeMap<String, ScheduleEntry> {
    let mut by_name = BTreeMap::<&Name, Vec<ScheduleEntry>>::new();
    for (agent, slot) in slots {
        for (name, stored) in slot.schedules.iter() {
            let id = stored.schedule.channel;
            let channel = channels.get(&id).cloned().unwrap_or(id.to_string());
            by_name.entry(name).or_default().push(ScheduleEntry::of(agent, stored, channel));
        }
    }
    let mut tables = BTreeMap::new();
    for (name, entries) in by_name {
        let is_shared = entries.len() > 1;
        for entry in entries {
            let table =
                if is_shared { format!("{}/{name}", entry.agent) } else { name.to_string() };
            tables.insert(table, ScheduleEntry { name: is_shared.then(|| name.clone()), ..entry });
        }
    }
    tables
}

fn channel_entry(channel: &Channel, slots: &BTreeMap<Name, Slot>) -> ChannelEntry {
    let members: BTreeSet<_> = channel.members.iter().collect();
    let mut entry = ChannelEntry { private: channel.private.then_some(true), ..Default::default() };
    for (name, slot) in slots.iter().filter(|(_, slot)| members.contains(&slot.agent)) {
        entry.agents.insert(name.clone());
        let chosen = slot.channel_workspaces.get(&channel.id);
        entry.workspaces.extend(chosen.map(|chosen| (name.clone(), chosen.workspace.clone())));
    }
    entry
}
