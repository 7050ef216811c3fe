//! An agent's schedules.

use crate::client::{Agent, NewSchedule, Owner, ScheduleRow, local_zone};
use crate::model::schedule::{Schedule, ScheduleChange};
use crate::model::{Error, Name};
use crate::tui::state::form::{AnswerKind, FormChoice, FormQuestion};
use crate::tui::work::asker::{FlowResult, FormAsker, question};

pub(super) async fn manage(
    owner: &Owner,
    agent: &Agent,
    asker: &mut FormAsker,
) -> FlowResult<String> {
    asker.busy(format!("Asking {}", agent.host.name));
    let known = owner.schedules_of(agent).await?.into_iter().map(|report| {
        let choice =
            FormChoice::new(&report.name, format!("{}, {}", report.schedule.cron, report.state));
        (choice, Some(ScheduleRow { agent: agent.clone(), report }))
    });
    let options = known.chain([(FormChoice::new("a new one", ""), None)]);
    let help = "What it does at set times, each time in a new thread.";
    let Some(row) = asker.choose("Schedule", help, options).await? else {
        let name: Name = asker.text("Name", "What to call the schedule.", "").await?;
        let new = edit(owner, agent, None, asker).await?;
        return Ok(owner.add_schedule(agent, &name, new).await?.outlook());
    };
    let (name, schedule) = (&row.report.name, &row.report.schedule);
    let last = row.last_run().map(|run| format!(" It last ran {run}.")).unwrap_or_default();
    let pause = match row.report.next {
        Some(_) => ("pause", Some(ScheduleChange::Pause)),
        None => ("resume", Some(ScheduleChange::Resume)),
    };
    let changes = [
        ("edit", None),
        ("run", Some(ScheduleChange::Run)),
        pause,
        ("remove", Some(ScheduleChange::Remove)),
    ];
    let options = changes.map(|(word, change)| (FormChoice::new(word, ""), change));
    let help = format!("{}{last}\n\n{}", row.outlook(), schedule.text);
    let Some(change) = asker.choose("Change", &help, options).await? else {
        let new = edit(owner, agent, Some(schedule), asker).await?;
        return Ok(owner.set_schedule(agent, name, new).await?.outlook());
    };
    if change == ScheduleChange::Remove {
        asker.confirm("Remove it?", "A run that is under way goes on.").await?;
    }
    asker.detach(format!("Telling {}", agent.name));
    owner.change_schedule(agent, name, change.clone()).await?;
    Ok(match change {
        ScheduleChange::Remove => format!("Removed `{name}`."),
        ScheduleChange::Run => format!("`{name}` runs in a new thread of {}.", schedule.channel()),
        _ => owner.schedule(agent, name).await?.outlook(),
    })
}

/// Each question starts on what `old` has.
async fn edit(
    owner: &Owner,
    agent: &Agent,
    old: Option<&Schedule>,
    asker: &mut FormAsker,
) -> FlowResult<NewSchedule> {
    asker.busy("Looking for channels");
    let mut channels = owner.channels().await?;
    channels.retain(|it| !it.channel.dm && it.agents.contains(&agent.name));
    if channels.is_empty() {
        let hint = format!("run `beehive channel add CHANNEL {}`", agent.name);
        return Err(Error::not_found(format!("{} is in no channel", agent.name), hint).into());
    }
    channels.sort_by_key(|it| old.is_none_or(|old| old.channel != it.channel.id));
    let options = channels
        .iter()
        .map(|it| (FormChoice::new(&it.channel.name, ""), it.channel.id.to_string()));
    let channel = asker.choose("Channel", "Where its threads begin.", options).await?;
    let help = "Minute, hour, day, month and weekday, such as 0 9 * * MON-FRI; or @hourly, @daily, @weekly.";
    let cron =
        asker.text("When", help, &old.map(|it| it.cron.to_string()).unwrap_or_default()).await?;
    let zone = old.map_or_else(local_zone, |it| it.zone.clone()).to_string();
    let zone = asker.text("Time zone", "Such as Europe/Berlin.", &zone).await?;
    let initial = old.map(|it| it.text.clone()).unwrap_or_default();
    let editor =
        FormQuestion { initial, ..question("Text", "What the agent is asked.", AnswerKind::Lines) };
    let text = asker.ask(editor, Schedule::clean_text).await?;
    asker.busy("Saving");
    Ok(NewSchedule { channel, cron, zone, text })
}
