//! Plans the agents. The catalog has been planned.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::plan::{AgentStep, ChangeVerb, Step};
use super::planner::{AtKey, Checked, Planner, invalid};
use crate::client::owner::SelectionChanges;
use crate::client::target::Agent;
use crate::model::agent::budget::DollarBudget;
use crate::model::agent::selection::{Audience, Driver, PROFILE_LIMIT, Reach, Run, Selection};
use crate::model::catalog::runtime::Runtime;
use crate::model::catalog::skills::SkillFolder;
use crate::model::catalog::tool_server::{Bridge, ToolServer};
use crate::model::slot::Slot;
use crate::model::team::{AgentEntry, Amount};
use crate::model::text::list;
use crate::model::{CatalogEntry, Error, Key, Name, Permissions, Result, Workspace};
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
