//! Carries a plan out. Each step leaves a state from which a new plan can go on.

use std::cell::RefCell;
use std::collections::BTreeMap;

use futures_util::{StreamExt, future, stream};
use uuid::Uuid;

use super::Team;
use super::agents::STALE_RUNS_FACT;
use super::plan::{AgentStep, Change, Plan, ScheduleStep, Stage, Step};
use super::provider_answers::PlannedAnswers;
use super::runtimes::PLUGIN_CONSENT;
use super::secrets::{MARKS_FACT, Marks, PlanSecrets, secret_id};
use super::stored::definition_of;
use super::tools::tool_of;
use super::workspaces::workspace_changes;
use crate::client::operator::ProviderQuestions;
use crate::client::target::Agent;
use crate::contract::HarnessState;
use crate::model::agent::channel_workspace::ChannelWorkspace;
use crate::model::catalog::provider::Provider;
use crate::model::schedule::{Schedule, ScheduleChange, Zone};
use crate::model::text::line;
use crate::model::{Error, Name, Result, Workspace};
use crate::relay::channels::{self, NAME_LIMIT, bare, comparable};

/// Agents that are commanded at a time.
const AT_ONCE: usize = 4;
/// After so many agents have failed, the rest are not tried.
const FAILURE_LIMIT: usize = 10;

/// A plan that is being carried out.
struct Application<'a> {
    team: &'a Team,
    secrets: &'a PlanSecrets,
    channels: RefCell<BTreeMap<String, Uuid>>,
    warnings: RefCell<Vec<String>>,
}

impl Team {
    /// Returns what the operator should know of the result.
    ///
    /// It changes nothing unless every needed secret has been given and, if the plan has grants,
    /// the operator `has_agreed` to them. `questions` is asked only for a sign-in in the browser.
    /// `begins` is told of each change. A failure leaves the earlier changes made.
    pub async fn apply<Q: ProviderQuestions>(
        &self,
        plan: &Plan,
        has_agreed: bool,
        questions: &mut Q,
        begins: impl Fn(&Change),
    ) -> Result<Vec<String>, Q::Halt> {
        if plan.has_grants() && !has_agreed {
            let hint = "read what it grants, then run the command again with `--yes`";
            return Err(
                Error::refused("nothing was changed, for lack of your agreement", hint).into()
            );
        }
        plan.secrets.check_given()?;
        if plan.changes.is_empty() {
            return Ok(Vec::new());
        }
        let store = &self.computer.store;
        let mut marks: Marks = store.fact(MARKS_FACT)?.unwrap_or_default();
        marks.extend(plan.secrets.marks.clone());
        store.set_fact(MARKS_FACT, &marks)?;
        store.set_fact(STALE_RUNS_FACT, &plan.stale_runs)?;
        let application = Application {
            team: self,
            secrets: &plan.secrets,
            channels: plan.channels.clone().into(),
            warnings: RefCell::default(),
        };
        for changes in plan.changes.chunk_by(|a, b| a.step.stage() == b.step.stage()) {
            match changes[0].step.stage() {
                Stage::SetProvider | Stage::ChangeProvider => {
                    for change in changes {
                        begins(change);
                        application.save_provider(change, questions).await?;
                    }
                }
                stage => application.take_stage(stage, changes, &begins).await?,
            }
        }
        store.forget_fact(STALE_RUNS_FACT)?;
        Ok(application.warnings.into_inner())
    }
}

impl Application<'_> {
    /// One agent's failure keeps no other from its step.
    async fn take_stage(
        &self,
        stage: Stage,
        changes: &[Change],
        begins: &impl Fn(&Change),
    ) -> Result<()> {
        let (at_once, limit) = if stage.is_per_agent() { (AT_ONCE, FAILURE_LIMIT) } else { (1, 1) };
        let take = async |change: &Change| {
            begins(change);
            Box::pin(self.take(change)).await.err().map(|error| failure(change, error))
        };
        let outcomes = stream::iter(changes).map(&take).buffer_unordered(at_once);
        let failures: Vec<Error> = outcomes.filter_map(future::ready).take(limit).collect().await;
        let messages: Vec<_> = failures.iter().map(|error| error.message.as_str()).collect();
        let message = messages.join("\n");
        failures.into_iter().next().map_or(Ok(()), |first| Err(Error { message, ..first }))
    }

    async fn save_provider<Q: ProviderQuestions>(
        &self,
        change: &Change,
        face: &mut Q,
    ) -> Result<(), Q::Halt> {
        let operator = &self.team.operator;
        let name: Name = change.name.parse()?;
        let is_there = self.team.computer.store.get::<Provider>(&name)?.is_some();
        let mut answers = PlannedAnswers { provider: &name, secrets: self.secrets, face };
        let saved = match &change.step {
            Step::SetProvider(new, method) if is_there => {
                operator.readdress_provider((**new).clone(), *method, &mut answers).await
            }
            Step::SetProvider(new, method) => {
                operator.add_provider((**new).clone(), *method, &mut answers).await
            }
            Step::ChangeProvider(new) => operator.change_provider(&name, new, &mut answers).await,
            _ => return Ok(()),
        };
        let saved = saved.map_err(|halt| halt.for_face(|error| failure(change, error)))?;
        self.warn(change, saved.unchecked.map(|why| format!("its credential is unchecked: {why}")));
        self.warn(change, saved.warning);
        Ok(())
    }

    async fn take(&self, change: &Change) -> Result<()> {
        let Team { computer, operator, owner } = self.team;
        let store = &computer.store;
        match &change.step {
            // These may have questions for the face.
            Step::SetProvider(..) | Step::ChangeProvider(..) => {}
            Step::InstallPlugin(candidate) => operator.install_plugin(candidate, PLUGIN_CONSENT)?,
            Step::SetHarness(name, entry) => {
                let definition =
                    definition_of(name, self.secrets.filled("harnesses", name, &**entry));
                operator.define(&definition).await?;
                operator.put_definition(&definition).await?;
            }
            Step::InstallHarness(id) => {
                let report = operator.harness(id).await?;
                if report.state != HarnessState::Available && !report.packages.is_empty() {
                    self.warn(change, operator.install_harness(id, false, &|_| ()).await?.0.fix);
                }
            }
            Step::SetRuntime { runtime, unlisted } => {
                operator.put_runtime((**runtime).clone(), *unlisted).await?
            }
            Step::SetForge(forge) => {
                let token = self.secrets.get(&secret_id("forges", &forge.name, "token"));
                operator.put_forge(forge, token).await?;
            }
            Step::SetRegistry(registry) => {
                let token = self.secrets.get(&secret_id("registries", &registry.name, "token"));
                operator.put_registry(registry, &token).await?;
            }
            Step::SetLimit(limit, Some(value)) => operator.set_limit(*limit, *value)?,
            Step::SetLimit(limit, None) => operator.reset_limit(*limit)?,
            Step::SetWorkspace(name, entry) => {
                let changes =
                    workspace_changes(entry, self.secrets.filled("workspaces", name, &**entry));
                let saved = match store.get::<Workspace>(name)? {
                    Some(_) => operator.set_workspace(name, changes).await?,
                    None => operator.add_workspace(name.clone(), changes).await?,
                };
                self.warn(change, saved.gaps);
            }
            Step::SetTool(name, entry) => {
                let server = tool_of(name, self.secrets.filled("tools", name, &**entry));
                operator.put_tool(server, &entry.read).await?;
            }
            Step::SetSkills(name, path) => _ = operator.put_skills(name.clone(), path)?,
            Step::SetDriver(Some([acp, cli])) => _ = operator.set_bridge(acp, cli)?,
            Step::SetDriver(None) => operator.remove_bridge()?,
            Step::SetNetwork { workspace, mode, allow } => {
                operator.set_network_mode(workspace.as_ref(), *mode)?;
                for rule in allow {
                    operator.allow_host(workspace.as_ref(), rule.clone()).await?;
                }
            }
            Step::SetBudget(budget) => operator.put_budget(*budget)?,
            Step::CreateChannel { name, private } => {
                let link = owner.owner_link().await?;
                let id = match private {
                    true => channels::create_private(&link, bare(name)).await?,
                    false => channels::create(&link, bare(name)).await?,
                };
                self.channels.borrow_mut().insert(comparable(name), id);
            }
            Step::StopAgent(name) => _ = owner.stop(&self.agent(name)?).await?,
            Step::SetAgent(step) => self.set_agent(step).await?,
            Step::Join { channel, agents, workspaces } => {
                let id = self.channels.borrow()[&comparable(channel)];
                // Workspaces come first, so that no mention finds an agent there without its own.
                for (agent, workspace) in workspaces.iter().cloned() {
                    let channel_name = line(bare(channel), NAME_LIMIT);
                    let chosen =
                        workspace.map(|workspace| ChannelWorkspace { channel_name, workspace });
                    owner.set_workspace(&self.agent(&agent)?, id, chosen).await?;
                }
                for agent in agents {
                    channels::add(&owner.owner_link().await?, id, self.agent(agent)?.key).await?;
                }
            }
            Step::StartAgent(name) => _ = owner.start(&self.agent(name)?).await?,
            Step::RestartAgent(name) => _ = owner.restart(&self.agent(name)?).await?,
            Step::SetSchedule(step) => self.set_schedule(step).await?,
            Step::RemoveSchedule { agent, name } => {
                owner.change_schedule(&self.agent(agent)?, name, ScheduleChange::Remove).await?
            }
            Step::Leave { channel, agent, is_member } => {
                let agent = self.agent(agent)?;
                if *is_member {
                    channels::remove(&owner.owner_link().await?, *channel, agent.key).await?;
                }
                if store.channel_workspace(agent.key, *channel)?.is_some() {
                    owner.set_workspace(&agent, *channel, None).await?;
                }
            }
            Step::RemoveAgent(agent) => self.warn(change, owner.remove_agent(agent).await?),
            Step::RemoveHost { workspace, rule } => {
                operator.remove_rule(workspace.as_ref(), rule)?
            }
            Step::RemoveSkills(name) => operator.remove_skills(name)?,
            Step::RemoveTool(name) => operator.remove_tool(name).await?,
            Step::RemoveWorkspace(name) => operator.remove_workspace(name).await?,
            Step::RemoveRegistry(name) => operator.remove_registry(name).await?,
            Step::RemoveForge(name) => operator.remove_forge(name).await?,
            Step::RetireRuntime(name) => _ = operator.retire_runtime(name)?,
            Step::RemoveHarness(name) => operator.remove_harness(name).await?,
            Step::RemovePlugin(name) => _ = operator.remove_plugin(name)?,
            Step::RemoveProvider(name) => _ = operator.remove_provider(name).await?,
        }
        Ok(())
    }

    async fn set_agent(&self, step: &AgentStep) -> Result<()> {
        let owner = &self.team.owner;
        match step.selection.clone() {
            Some(selection) if step.is_new => {
                let host = owner.local_host()?;
                owner
                    .add_checked_agent(host, step.name.clone(), step.registered, selection)
                    .await?;
            }
            Some((selection, profile)) => {
                owner.replace_selection(&self.agent(&step.name)?, selection, profile).await?;
            }
            None => {}
        }
        if let Some(card) = step.card.clone() {
            owner.describe(&self.agent(&step.name)?, card).await?;
        }
        Ok(())
    }

    async fn set_schedule(&self, step: &ScheduleStep) -> Result<()> {
        let ScheduleStep { name, entry, .. } = step;
        let owner = &self.team.owner;
        let agent = self.agent(&entry.agent)?;
        if !step.is_set_already {
            let made = || self.channels.borrow()[&comparable(&entry.channel)];
            let schedule = Schedule {
                channel: step.channel.unwrap_or_else(made),
                channel_name: line(bare(&entry.channel), NAME_LIMIT),
                cron: entry.cron.clone(),
                zone: entry.tz.clone().unwrap_or_else(Zone::utc),
                text: entry.text.clone(),
            };
            owner.change_schedule(&agent, name, ScheduleChange::Set(schedule.into())).await?;
        }
        match (step.was_paused, entry.paused) {
            (false, true) => owner.change_schedule(&agent, name, ScheduleChange::Pause).await,
            (true, false) => owner.change_schedule(&agent, name, ScheduleChange::Resume).await,
            _ => Ok(()),
        }
    }

    fn agent(&self, name: &Name) -> Result<Agent> {
        let computer = &self.team.computer;
        let slot = computer.store.slot_named(name)?.ok_or_else(|| {
            Error::conflict(
                format!("{name} has left this host meanwhile"),
                "run `beehive agent list`",
            )
        })?;
        Ok(Agent { name: slot.name, key: slot.agent, host: computer.local_host()? })
    }

    fn warn(&self, change: &Change, warnings: impl IntoIterator<Item = impl std::fmt::Display>) {
        let named = warnings.into_iter().map(|warning| format!("{}: {warning}", change.subject()));
        self.warnings.borrow_mut().extend(named);
    }
}

fn failure(change: &Change, error: Error) -> Error {
    let hint = format!("{}; applying the file again goes on from here", error.hint);
    error.within(format_args!("cannot {change}")).with_hint(hint)
}
