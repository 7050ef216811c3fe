//! `beehive schedule`.

use serde_json::json;

use super::Terminal;
use crate::client::{NewSchedule, Owner, ScheduleRow, local_zone};
use crate::model::schedule::{Cron, Schedule, ScheduleChange, Zone};
use crate::model::text::list;
use crate::model::{Name, Result};
use crate::store::{Layout, now};

/// The verbs of `beehive schedule`.
#[derive(clap::Subcommand)]
pub(super) enum ScheduleCommand {
    /// Have an agent do something at set times, each time in a new thread
    Add {
        /// What to call the schedule
        name: Name,
        /// The agent's name or key
        #[arg(long)]
        agent: String,
        /// Where its threads begin: the name or id of a channel that the agent is in
        #[arg(long)]
        channel: String,
        /// Minute, hour, day, month and weekday, such as '0 9 * * MON-FRI'; or @hourly, @daily, @weekly
        #[arg(long, value_name = "EXPR")]
        cron: Cron,
        /// The time zone, such as Europe/Berlin; by default this computer's
        #[arg(long, value_name = "ZONE")]
        tz: Option<Zone>,
        /// Replace the agent's schedule of that name, if it has one
        #[arg(long)]
        replace: bool,
        /// What the agent is asked, or `-` to read it from standard input
        text: String,
    },
    /// List the schedules, with their next and last runs
    List {
        /// Only this agent's
        #[arg(long)]
        agent: Option<String>,
    },
    /// Run a schedule once now, even if it is paused
    Run(ChosenSchedule),
    /// Keep a schedule from running, until it is resumed
    Pause(ChosenSchedule),
    /// Let a schedule run again from its next time, after a pause or its failures
    Resume(ChosenSchedule),
    /// Remove a schedule; a run that is under way goes on
    Remove(ChosenSchedule),
}

/// Names one schedule.
#[derive(clap::Args)]
pub(super) struct ChosenSchedule {
    /// The schedule's name
    name: Name,
    /// Its agent, if several have a schedule of that name
    #[arg(long)]
    agent: Option<String>,
}

impl ScheduleCommand {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let owner = Owner::open(layout)?;
        let (chosen, change) = match self {
            Self::Add { name, agent, channel, cron, tz, replace, text } => {
                let text = match text.as_str() {
                    "-" => terminal.text("the schedule's text", Schedule::TEXT_LIMIT)?,
                    _ => text,
                };
                let new = NewSchedule { channel, cron, zone: tz.unwrap_or_else(local_zone), text };
                let agent = owner.find_agent(&agent).await?;
                let row = match replace {
                    true => owner.set_schedule(&agent, &name, new).await?,
                    false => owner.add_schedule(&agent, &name, new).await?,
                };
                return terminal.show(&row, || row.outlook());
            }
            Self::List { agent } => return show_list(&owner, agent, terminal).await,
            Self::Run(chosen) => (chosen, ScheduleChange::Run),
            Self::Pause(chosen) => (chosen, ScheduleChange::Pause),
            Self::Resume(chosen) => (chosen, ScheduleChange::Resume),
            Self::Remove(chosen) => (chosen, ScheduleChange::Remove),
        };
        let ScheduleRow { agent, report } =
            owner.find_schedule(&chosen.name, chosen.agent.as_deref()).await?;
        let name = &report.name;
        owner.change_schedule(&agent, name, change.clone()).await?;
        if change == ScheduleChange::Remove {
            let removed = json!({ "agent": agent, "removed": name });
            return terminal.show(&removed, || format!("Removed `{name}` from {}.", agent.name));
        }
        let row = owner.schedule(&agent, name).await?;
        terminal.show(&row, || match change {
            ScheduleChange::Run => format!(
                "{} runs `{name}` in a new thread of {}, once no earlier run is under way.",
                agent.name,
                report.schedule.channel()
            ),
            _ => row.outlook(),
        })
    }
}

async fn show_list(owner: &Owner, agent: Option<String>, terminal: &Terminal) -> Result<()> {
    let rows = match agent {
        Some(agent) => {
            let agent = owner.find_agent(&agent).await?;
            let reports = owner.schedules_of(&agent).await?.into_iter();
            reports.map(|report| ScheduleRow { agent: agent.clone(), report }).collect()
        }
        None => {
            let all = owner.schedules().await?;
            if !all.unanswered.is_empty() {
                let hosts = list(&all.unanswered);
                terminal
                    .note(format!("warning: the schedules of silent hosts are missing: {hosts}"));
            }
            all.schedules
        }
    };
    terminal.table(
        &rows,
        "No schedules. Run `beehive schedule add NAME --agent A --channel C --cron EXPR TEXT`.",
        ["SCHEDULE", "AGENT", "CHANNEL", "WHEN", "STATE", "NEXT", "LAST"],
        |row| {
            let ScheduleRow { agent, report } = row;
            let Schedule { cron, zone, .. } = &report.schedule;
            [
                report.name.to_string(),
                agent.name.to_string(),
                report.schedule.channel(),
                format!("{cron} ({zone})"),
                report.state.to_string(),
                match report.next {
                    Some(time) if time <= now() => "due".into(),
                    next => next.map_or("-".into(), |time| zone.show(time)),
                },
                row.last_run().unwrap_or("-".into()),
            ]
        },
    )
}
