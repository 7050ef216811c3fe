//! Agents' schedules, on any host.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use serde::Serialize;

use super::Owner;
use crate::client::target::{Agent, Host};
use crate::model::agent::outcome::Outcome;
use crate::model::agent::status::Query;
use crate::model::authority::command::Action;
use crate::model::buzz::post::Purpose;
use crate::model::schedule::{
    Cron, Schedule, ScheduleChange, ScheduleReport, ScheduleState, Zone, unknown,
};
use crate::model::text::{ago, line, list, quoted};
use crate::model::{Error, Key, Name, Result};
use crate::relay::channels::{self, NAME_LIMIT};
use crate::store::now;

/// A schedule as the owner writes it.
#[derive(Clone, Debug)]
pub struct NewSchedule {
    /// A name or an id.
    pub channel: String,
    pub cron: Cron,
    pub zone: Zone,
    pub text: String,
}

/// A schedule, and whose it is.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScheduleRow {
    pub agent: Agent,
    #[serde(flatten)]
    pub report: ScheduleReport,
}

/// The schedules of all the owner's agents, by agent and name.
#[derive(Clone, Debug, PartialEq)]
pub struct ScheduleList {
    pub schedules: Vec<ScheduleRow>,
    /// The hosts that did not answer, and whose schedules are missing.
    pub unanswered: Vec<Name>,
}

/// This computer's time zone, or UTC if that has no IANA name.
pub fn local_zone() -> Zone {
    let system = jiff::tz::TimeZone::try_system().ok();
    system.and_then(|zone| zone.iana_name()?.parse().ok()).unwrap_or_else(Zone::utc)
}

impl Owner {
    pub async fn schedules(&self) -> Result<ScheduleList> {
        let (hosts, _) = self.hosts_to_list(None).await?;
        let mut all = ScheduleList { schedules: vec![], unanswered: vec![] };
        let answers = join_all(hosts.iter().map(|host| self.schedules_on(host))).await;
        for (host, answer) in hosts.into_iter().zip(answers) {
            let agents = match answer {
                Ok(agents) => agents,
                Err(error) if host.is_local => return Err(error),
                Err(_) => {
                    all.unanswered.push(host.name);
                    continue;
                }
            };
            for (key, (name, reports)) in agents {
                let agent = Agent { name, key, host: host.clone() };
                let row = |report| ScheduleRow { agent: agent.clone(), report };
                all.schedules.extend(reports.into_iter().map(row));
            }
        }
        all.schedules.sort_by_key(|row| (row.agent.name.clone(), row.report.name.clone()));
        Ok(all)
    }

    pub async fn schedules_of(&self, agent: &Agent) -> Result<Vec<ScheduleReport>> {
        let found = self.schedules_on(&agent.host).await?.remove(&agent.key);
        Ok(found.map(|(_, reports)| reports).unwrap_or_default())
    }

    /// Without `agent`, only one agent may have a schedule of that name.
    pub async fn find_schedule(&self, name: &Name, agent: Option<&str>) -> Result<ScheduleRow> {
        if let Some(agent) = agent {
            return self.schedule(&self.find_agent(agent).await?, name).await;
        }
        let ScheduleList { schedules: mut found, unanswered } = self.schedules().await?;
        found.retain(|row| row.report.name == *name);
        if found.len() > 1 {
            let agents = list(found.iter().map(|row| &row.agent.name));
            let message = format!("several agents have a schedule `{name}`: {agents}");
            return Err(Error::invalid(message, "run the command again with `--agent AGENT`"));
        }
        found.pop().ok_or_else(|| match unanswered.is_empty() {
            true => unknown(name),
            false => Error::unavailable(
                format!(
                    "no host that answers has a schedule `{name}` (silent: {})",
                    list(&unanswered)
                ),
                "run `beehive host list`",
            ),
        })
    }

    /// As [`set_schedule`](Self::set_schedule), but it replaces none.
    pub async fn add_schedule(
        &self,
        agent: &Agent,
        name: &Name,
        new: NewSchedule,
    ) -> Result<ScheduleRow> {
        self.put_schedule(agent, name, new, false).await
    }

    /// Adds or replaces a schedule. One that is so already is left alone.
    pub async fn set_schedule(
        &self,
        agent: &Agent,
        name: &Name,
        new: NewSchedule,
    ) -> Result<ScheduleRow> {
        self.put_schedule(agent, name, new, true).await
    }

    pub async fn change_schedule(
        &self,
        agent: &Agent,
        name: &Name,
        change: ScheduleChange,
    ) -> Result<()> {
        self.command(agent, |_| Action::Schedule { name: name.clone(), change }).await?;
        Ok(())
    }

    async fn put_schedule(
        &self,
        agent: &Agent,
        name: &Name,
        NewSchedule { channel, cron, zone, text }: NewSchedule,
        may_replace: bool,
    ) -> Result<ScheduleRow> {
        let text = Schedule::clean_text(&text)?;
        let channel = channels::find(&self.owner_link().await?, &channel).await?;
        if channel.dm {
            let hint = "run `beehive channel create NAME --private`";
            return Err(Error::refused("a schedule cannot run in a DM", hint));
        }
        if !channel.members.contains(&agent.key) {
            return Err(Error::refused(
                format!("{} is not in {}", agent.name, quoted(&channel.name)),
                format!("run `beehive channel add {} {}` first", channel.id, agent.name),
            ));
        }
        let channel_name = line(&channel.name, NAME_LIMIT);
        let schedule = Schedule { channel: channel.id, channel_name, cron, zone, text };
        match self.schedules_of(agent).await?.into_iter().find(|known| known.name == *name) {
            Some(report) if report.schedule == schedule => {
                return Ok(ScheduleRow { agent: agent.clone(), report });
            }
            Some(_) if !may_replace => {
                return Err(Error::conflict(
                    format!("{} has another schedule `{name}` already", agent.name),
                    "choose another name, or run the command again with `--replace`",
                ));
            }
            _ => {}
        }
        self.change_schedule(agent, name, ScheduleChange::Set(Box::new(schedule))).await?;
        self.schedule(agent, name).await
    }

    pub async fn schedule(&self, agent: &Agent, name: &Name) -> Result<ScheduleRow> {
        let report = self.schedules_of(agent).await?.into_iter().find(|it| it.name == *name);
        report
            .map(|report| ScheduleRow { agent: agent.clone(), report })
            .ok_or_else(|| unknown(name))
    }

    async fn schedules_on(
        &self,
        host: &Host,
    ) -> Result<BTreeMap<Key, (Name, Vec<ScheduleReport>)>> {
        match host.is_local {
            // From the store, since asking would start the service.
            true => self.computer.store.schedules(),
            false => self.query(host, Query::Schedules).await,
        }
    }
}

impl ScheduleRow {
    /// What becomes of it from here on.
    pub fn outlook(&self) -> String {
        let Self { agent, report } = self;
        let (name, agent, schedule) = (&report.name, &agent.name, &report.schedule);
        let Some(next) = report.next else {
            return format!(
                "`{name}` is paused. `beehive schedule resume {name}` lets it run again."
            );
        };
        let hint = match report.state {
            ScheduleState::Stopped => {
                format!(" It is stopped, so run `beehive agent start {agent}`.")
            }
            _ => String::new(),
        };
        let (channel, zone) = (schedule.channel(), &schedule.zone);
        format!("{agent} next runs `{name}` in {channel} on {} ({zone}).{hint}", zone.show(next))
    }

    /// When it last ran, and how that ended.
    pub fn last_run(&self) -> Option<String> {
        let run = self.report.last.as_ref()?;
        let outcome = match &run.outcome {
            None => "under way".into(),
            Some(Outcome::Posted(Purpose::Answer | Purpose::Silence)) => "done".into(),
            Some(Outcome::Posted(purpose)) => purpose.to_string(),
            Some(Outcome::Undeliverable(why) | Outcome::Ignored(why)) => line(why, 60),
            Some(Outcome::Withdrawn | Outcome::Obeyed(_) | Outcome::Noted) => "deleted".into(),
        };
        Some(format!("{}: {outcome}", ago(run.at, now())))
    }
}
