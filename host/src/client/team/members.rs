//! Plans what takes the owner's signature: agents and their channels. The catalog has been planned.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::plan::{AgentStep, ChangeVerb, Step};
use super::planner::{AtKey, Checked, Planner, invalid};
use crate::client::owner::{SelectionChanges, check_channel_name};
use crate::client::target::Agent;
use crate::model::agent::budget::DollarBudget;
use crate::model::agent::selection::{Audience, Driver, PROFILE_LIMIT, Reach, Run, Selection};
use crate::model::catalog::runtime::Runtime;
use crate::model::catalog::skills::SkillFolder;
use crate::model::catalog::tool_server::{Bridge, ToolServer};
use crate::model::slot::Slot;
use crate::model::team::{AgentEntry, Amount, ChannelEntry};
use crate::model::text::list;
use crate::model::{CatalogEntry, Error, Key, Name, Permissions, Result, Workspace};
use crate::relay::channels::{Channel, bare, comparable};
use crate::run::Catalog;
use crate::store::files::read_text;

/// The fact that has the runs which an `apply` meant to replace. Once the catalog has changed,
/// nothing else would show that after a kill.
pub(super) const STALE_RUNS_FACT: &str = "team-file/stale-runs";

/// What is read once for all agents.
struct Roster {
    /// The names and keys of the owner's agents on every host. It is read only if one is to be added.
    taken: BTreeMap<Name, Key>,
    /// The registered keys that no agent has, or is to have.
    unused_keys: BTreeSet<Key>,
    stale_runs: BTreeSet<Uuid>,
    /// None if the file's catalog has faults.
    catalog: Option<Catalog>,
    /// The selections that have passed, as JSON and without their profiles.
    passed: BTreeSet<String>,
    /// The harness of each agent that is to start, and one such agent.
    harnesses: BTreeMap<Name, Name>,
}

impl Planner<'_> {
    /// Also plans the installation of the harnesses that agents and new runtimes lack.
    pub(super) async fn agents(&mut self, slots: &BTreeMap<Name, Slot>) -> Result<()> {
        let file = self.file;
        let computer = &self.team.computer;
        let has_new = file.agents.keys().any(|name| !slots.contains_key(name));
        let catalog =
            self.is_sound().then(|| Catalog::load(&computer.layout, &self.rehearsal.store));
        let mut roster = Roster {
            taken: if has_new { self.team.owner.agent_keys().await? } else { BTreeMap::new() },
            unused_keys: computer.unused_keys()?.into_iter().collect(),
            stale_runs: computer.store.fact(STALE_RUNS_FACT)?.unwrap_or_default(),
            catalog: catalog.transpose()?,
            passed: BTreeSet::new(),
            harnesses: BTreeMap::new(),
        };
        for (name, entry) in &file.agents {
            let entry = entry.clone().or(file.defaults.clone());
            let outcome = self.agent(name, &entry, slots.get(name), &mut roster).await;
            self.check(&["agents", name.as_str()], outcome);
        }
        for agent in self.team.owner.half_removed()? {
            if slots.get(&agent.name).is_none_or(|slot| slot.agent != agent.key) {
                self.leave_or_prune("agent", agent.name.to_string(), Step::RemoveAgent(agent));
            }
        }
        let can_restart = computer.is_logged_in().await?;
        for (name, slot) in slots.iter().filter(|(name, _)| !file.agents.contains_key(*name)) {
            let agent = Agent { name: name.clone(), key: slot.agent, host: computer.local_host()? };
            self.leave_or_prune("agent", name.to_string(), Step::RemoveAgent(agent));
            // One for which something else was saved is left to its owner.
            if let Some(run) = slot.run.as_ref().filter(|run| run.selection == *slot.selection())
                && can_restart
                && !self.prunes
            {
                self.restart_if_stale(name, run, slot.selection(), &roster);
            }
        }
        if !self.is_sound() {
            return Ok(());
        }
        let new = file.runtimes.iter().filter(|(name, _)| self.has_changed(Runtime::KIND, name));
        let new: BTreeMap<_, _> = new.map(|(name, entry)| (&entry.harness, name)).collect();
        for (harness, runtime) in new.into_iter().filter(|it| !roster.harnesses.contains_key(it.0))
        {
            let outcome = self.provide_harness(harness, false).await;
            self.check(&["runtimes", runtime.as_str()], outcome.at("harness"));
        }
        for (harness, agent) in &roster.harnesses {
            let outcome = self.provide_harness(harness, true).await;
            self.check(&["agents", agent.as_str()], outcome.at("runtime"));
        }
        Ok(())
    }

    async fn agent(
        &mut self,
        name: &Name,
        entry: &AgentEntry,
        slot: Option<&Slot>,
        roster: &mut Roster,
    ) -> Checked {
        let mut grants = Vec::new();
        let (selection, profile) = self.selection(entry, &mut grants)?;
        let published = slot.map(|slot| slot.card.clone()).unwrap_or_default();
        let own_name = slot.map_or(name, |slot| &slot.name);
        let card = entry.card(own_name, &published);
        card.check()?;
        check_identity(name, entry.key, slot, roster)?;
        let is_stopped = entry.stopped == Some(true);
        let old = slot.map(Slot::selection);
        let mut is_starting = false;
        match (slot.and_then(|slot| slot.run.as_ref()), is_stopped) {
            (None, true) => {}
            (None, false) => {
                self.push(ChangeVerb::Start, "agent", name, Step::StartAgent(name.clone()));
                is_starting = true;
            }
            (Some(_), true) => {
                self.push(ChangeVerb::Stop, "agent", name, Step::StopAgent(name.clone()));
            }
            (Some(run), false) => {
                is_starting = self.restart_if_stale(name, run, &selection, roster)
            }
        }
        if is_starting || old != Some(&selection) {
            self.try_selection(name, &selection, is_starting, roster).await?;
        }
        let before = slot.map(|slot| self.stored.agent(slot)).transpose()?;
        let after = AgentEntry::of(own_name, &selection, profile.clone(), &card);
        if before.as_ref() == Some(&after) && old == Some(&selection) {
            return Ok(());
        }
        grants.retain(|_| old.is_none_or(|old| old.profile != selection.profile));
        let granted = old.map(selection_grants).unwrap_or_default();
        grants.extend(selection_grants(&selection).into_iter().filter(|it| !granted.contains(it)));
        let step = AgentStep {
            name: name.clone(),
            is_new: slot.is_none(),
            registered: entry.key,
            card: (card != published).then_some(card),
            selection: (old != Some(&selection)).then_some((selection, profile)),
        };
        self.set("agent", name, (before.as_ref(), &after), Step::SetAgent(step.into())).grants =
            grants;
        Ok(())
    }

    /// The selection, and the text of its profile.
    fn selection(
        &self,
        entry: &AgentEntry,
        grants: &mut Vec<String>,
    ) -> Checked<(Selection, Option<String>)> {
        let file = self.file;
        let Some(runtime) = &entry.runtime else {
            return invalid("runtime", "it has no `runtime`, and `defaults` has none either");
        };
        self.check_named::<Runtime, _>("runtime", runtime, &file.runtimes)?;
        if let Some(workspace) = &entry.workspace {
            if entry.own_workspace {
                return invalid("own-workspace", "it has both `workspace` and `own-workspace`");
            }
            self.check_named::<Workspace, _>("workspace", workspace, &file.workspaces)?;
        }
        for tool in entry.tools.iter().flatten() {
            self.check_named::<ToolServer, _>("tools", tool, &file.tools)?;
        }
        for skill in entry.skills.iter().flatten() {
            self.check_named::<SkillFolder, _>("skills", skill, &file.skills)?;
        }
        let profile = match (&entry.profile, &entry.instructions) {
            (Some(_), Some(_)) => {
                return invalid("profile", "it has both `profile` and `instructions`");
            }
            (Some(typed), None) => {
                let path = self.real_path(typed);
                if !path.is_file() {
                    let message =
                        format!("{path:?} is no file; a text itself goes in `instructions`");
                    return invalid("profile", message);
                }
                if !path.starts_with(&self.folder) {
                    grants.push(format!("sends {path:?} to its model, as its instructions"));
                }
                Some(read_text(&path, PROFILE_LIMIT).at("profile")?)
            }
            (None, Some(text)) if text.len() > PROFILE_LIMIT => {
                return invalid("instructions", format!("they are over {PROFILE_LIMIT} bytes"));
            }
            (None, text) => text.clone(),
        };
        let budget = |daily: Option<Amount>, monthly: Option<Amount>| DollarBudget {
            daily: daily.map(|it| it.0),
            monthly: monthly.map(|it| it.0),
        };
        let changes = SelectionChanges {
            runtime: None,
            workspace: Some(entry.workspace.clone()),
            profile,
            permissions: entry.permissions.map(|it| it.0),
            daily_tokens: entry.daily_tokens.map(|it| it.0),
            dollars: budget(entry.daily_dollars, entry.monthly_dollars),
            asker_dollars: budget(entry.asker_daily_dollars, entry.asker_monthly_dollars),
            audience: entry.respond_to.clone().map(|it| it.0),
            reach: entry.reach.map(|it| it.0),
            tools: entry.tools.clone().map(Vec::from_iter),
            skills: entry.skills.clone().map(Vec::from_iter),
            driver: entry.driver.map(|it| it.0),
        };
        Ok(changes.apply(Selection::new(runtime.clone())))
    }

    /// Fails as the host would refuse the selection.
    async fn try_selection(
        &self,
        name: &Name,
        selection: &Selection,
        is_starting: bool,
        roster: &mut Roster,
    ) -> Result<()> {
        let Some(catalog) = &roster.catalog else { return Ok(()) };
        let Runtime { harness, .. } = self.rehearsal.store.require(&selection.runtime)?;
        let alike = serde_json::json!(Selection { profile: None, ..selection.clone() }).to_string();
        if !self.untried.contains(&harness) && !roster.passed.contains(&alike) {
            catalog.resolve(name, selection).await?;
            roster.passed.insert(alike);
        }
        if is_starting {
            roster.harnesses.entry(harness).or_insert_with(|| name.clone());
        }
        Ok(())
    }

    /// Says whether it is to be restarted.
    fn restart_if_stale(
        &mut self,
        name: &Name,
        run: &Run,
        next: &Selection,
        roster: &Roster,
    ) -> bool {
        let any_changed = |kind, names: &[Name]| names.iter().any(|it| self.has_changed(kind, it));
        let is_bridged = next.driver == Driver::BuzzAcp;
        let causes = [
            ("its selection", run.selection != *next),
            ("its runtime", self.has_changed(Runtime::KIND, &next.runtime)),
            ("its harness or provider", self.has_changed_parts(&run.runtime)),
            ("its tools", any_changed(ToolServer::KIND, &next.tools)),
            ("its skills", any_changed(SkillFolder::KIND, &next.skills)),
            ("its driver", is_bridged && self.has_changed(Bridge::KIND, &Bridge::only_name())),
            ("what an earlier `apply` changed", roster.stale_runs.contains(&run.id)),
        ];
        let causes: Vec<_> = causes.iter().filter(|it| it.1).map(|it| it.0).collect();
        if !causes.is_empty() {
            self.plan.stale_runs.insert(run.id);
            let change =
                self.push(ChangeVerb::Restart, "agent", name, Step::RestartAgent(name.clone()));
            change.details.push(format!("for {}", list(&causes)));
        }
        !causes.is_empty()
    }

    /// `present` are the channels that the owner is in.
    pub(super) fn channels(&mut self, slots: &BTreeMap<Name, Slot>, present: &[Channel]) {
        let file = self.file;
        let mut by_name = BTreeMap::<String, Vec<&Channel>>::new();
        for channel in present {
            by_name.entry(comparable(&channel.name)).or_default().push(channel);
            by_name.entry(channel.id.to_string()).or_default().push(channel);
        }
        let mut seen = BTreeSet::new();
        for (name, entry) in &file.channels {
            let found = by_name.get(&comparable(name)).map_or(&[][..], Vec::as_slice);
            let identity = found.first().map_or(comparable(name), |it| it.id.to_string());
            let outcome = match seen.insert(identity) {
                true => self.channel(name, entry, found, slots),
                false => invalid("agents", "the file has this channel twice"),
            };
            self.check(&["channels", name], outcome);
        }
        let listed = file.channels.iter().filter_map(|(name, entry)| {
            Some((*self.plan.channels.get(&comparable(name))?, &entry.agents))
        });
        let listed: BTreeMap<_, _> = listed.collect();
        let by_key: BTreeMap<_, _> = slots.values().map(|slot| (slot.agent, slot)).collect();
        // An agent can have a workspace in a channel that it or the owner has left.
        let mut places = BTreeMap::new();
        for slot in slots.values() {
            let chosen = slot.channel_workspaces.iter();
            places.extend(chosen.map(|(id, it)| ((*id, &slot.name), (&it.channel_name, false))));
        }
        for channel in present {
            let members = channel.members.iter().filter_map(|key| by_key.get(key));
            places.extend(members.map(|slot| ((channel.id, &slot.name), (&channel.name, true))));
        }
        for ((channel, agent), (shown, is_member)) in places {
            // An agent that is removed leaves all its channels.
            if file.agents.contains_key(agent)
                && !listed.get(&channel).is_some_and(|agents| agents.contains(agent))
            {
                let step = Step::Leave { channel, agent: agent.clone(), is_member };
                self.leave_or_prune("member", format!("{agent} of {shown:?}"), step);
            }
        }
    }

    fn channel(
        &mut self,
        name: &str,
        entry: &ChannelEntry,
        found: &[&Channel],
        slots: &BTreeMap<Name, Slot>,
    ) -> Checked {
        let file = self.file;
        let is_known =
            |it: &Name| file.agents.contains_key(it) || (!self.prunes && slots.contains_key(it));
        if let Some(unknown) = entry.agents.iter().find(|agent| !is_known(agent)) {
            return invalid("agents", format!("there is no agent `{unknown}`"));
        }
        for (agent, workspace) in &entry.workspaces {
            if !entry.agents.contains(agent) {
                return invalid("workspaces", format!("`{agent}` is not among its `agents`"));
            }
            self.check_named::<Workspace, _>("workspaces", workspace, &file.workspaces)?;
        }
        let channel = self.find_or_create(name, entry.private, found)?;
        let members: BTreeSet<_> = channel.iter().flat_map(|channel| &channel.members).collect();
        let mut agents = Vec::new();
        let mut workspaces = Vec::new();
        let mut details = Vec::new();
        let mut grants = Vec::new();
        for agent in &entry.agents {
            let slot = slots.get(agent);
            if !slot.is_some_and(|slot| members.contains(&slot.agent)) {
                agents.push(agent.clone());
            }
            let old = slot.zip(channel).and_then(|(slot, it)| slot.channel_workspaces.get(&it.id));
            let new = entry.workspaces.get(agent);
            if old.map(|chosen| &chosen.workspace) != new {
                let place = new.map_or("its usual workspace", Name::as_str);
                details.push(format!("{agent} works in {place}"));
                grants.extend(new.map(|workspace| format!("lets {agent} work in `{workspace}`")));
                workspaces.push((agent.clone(), new.cloned()));
            }
        }
        if !agents.is_empty() {
            details.insert(0, format!("joined by {}", list(&agents)));
        }
        if !details.is_empty() {
            // People wrote there who did not expect these agents.
            let is_opened = !agents.is_empty() && channel.is_some_and(|it| it.private);
            let grant = is_opened.then(|| format!("lets {} read a private channel", list(&agents)));
            let step = Step::Join { channel: name.into(), agents, workspaces };
            let change = self.push(ChangeVerb::Change, "channel", bare(name), step);
            change.details = details;
            change.grants.extend(grants.into_iter().chain(grant));
        }
        Ok(())
    }

    /// None for a channel that is to be made.
    fn find_or_create<'c>(
        &mut self,
        name: &str,
        private: Option<bool>,
        found: &[&'c Channel],
    ) -> Checked<Option<&'c Channel>> {
        match found {
            [] if name.trim().parse::<Uuid>().is_ok() => {
                let hint = "run `beehive channel list`; join it in Buzz, or write a name";
                Err(Error::not_found("you are in no channel of that id", hint).into())
            }
            [] => {
                check_channel_name(bare(name))?;
                let private = private == Some(true);
                let step = Step::CreateChannel { name: name.into(), private };
                let change = self.push(ChangeVerb::Add, "channel", bare(name), step);
                change.details.push(format!("private = {private}"));
                Ok(None)
            }
            [channel] if private.is_some_and(|private| private != channel.private) => {
                let access = if channel.private { "private" } else { "open" };
                invalid("private", format!("the channel is {access}, which a file cannot change"))
            }
            [channel] => {
                self.plan.channels.insert(comparable(name), channel.id);
                Ok(Some(channel))
            }
            _ => {
                let message = format!("{} channels have this name", found.len());
                let ids = list(found.iter().map(|channel| channel.id));
                Err(Error::conflict(message, format!("write one of their ids: {ids}")).into())
            }
        }
    }
}

/// Fails for an agent that is elsewhere, or cannot have the `key` that the file gives it.
fn check_identity(
    name: &Name,
    key: Option<Key>,
    slot: Option<&Slot>,
    roster: &mut Roster,
) -> Checked {
    if slot.is_none() && roster.taken.contains_key(name) {
        let hint = format!("choose another name, or run `beehive agent move {name} --to HOST`");
        return Err(Error::conflict("another host has an agent of this name", hint).into());
    }
    let Some(key) = key else { return Ok(()) };
    match slot {
        Some(slot) if slot.agent == key => Ok(()),
        Some(slot) => invalid("key", format!("its key is {}", slot.agent)),
        None if roster.unused_keys.remove(&key) && !roster.taken.values().any(|it| *it == key) => {
            Ok(())
        }
        None => {
            let message = "that key is not registered on this host, or is another agent's";
            Err(Error::not_found(message, "run `beehive agent register`")).at("key")
        }
    }
}

/// All that a selection allows beyond a new agent's.
fn selection_grants(selection: &Selection) -> Vec<String> {
    let mut grants = Vec::new();
    match &selection.audience {
        Audience::Owner => {}
        Audience::Anyone => grants.push("works for anyone in its channels".into()),
        Audience::Listed(keys) => grants.extend(keys.iter().map(|key| format!("works for {key}"))),
    }
    if selection.permissions == Some(Permissions::Allow) {
        grants.push("runs its tools unasked, however little the sandbox holds".into());
    }
    if selection.reach == Reach::All {
        grants.push("reads and writes all its channels in your turns".into());
    }
    if selection.driver == Driver::BuzzAcp {
        grants.push("gives its key to buzz-acp".into());
    }
    if selection.budgets.agent == DollarBudget::default() {
        grants.push("spends with no budget".into());
    }
    grants.extend(selection.workspace.iter().map(|name| format!("works in `{name}`")));
    grants.extend(selection.tools.iter().map(|name| format!("uses the tool `{name}`")));
    grants
}
