//! Plans the schedules. Agents and channels have been planned.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::plan::{ScheduleStep, Step};
use super::planner::{AtKey, Checked, Planner, invalid};
use crate::model::Name;
use crate::model::agent::selection::Driver;
use crate::model::schedule::{SCHEDULE_LIMIT, Schedule};
use crate::model::slot::Slot;
use crate::model::team::ScheduleEntry;
use crate::model::text::quoted;
use crate::relay::channels::{Channel, comparable};

/// A channel that a schedule can name.
#[derive(Clone, Copy)]
struct Venue<'a> {
    /// None for one that is yet to be made.
    present: Option<&'a Channel>,
    /// Its name in the file, if it has a table there.
    table: Option<&'a String>,
}

impl Planner<'_> {
    /// `present` are the channels that the owner is in.
    pub(super) fn schedules(&mut self, slots: &BTreeMap<Name, Slot>, present: &[Channel]) {
        let file = self.file;
        let tables: BTreeMap<_, _> = file
            .channels
            .keys()
            .filter_map(|name| Some((*self.plan.channels.get(&comparable(name))?, name)))
            .collect();
        let mut venues = BTreeMap::<String, Vec<Venue>>::new();
        for channel in present {
            let venue = Venue { present: Some(channel), table: tables.get(&channel.id).copied() };
            venues.entry(comparable(&channel.name)).or_default().push(venue);
            venues.entry(channel.id.to_string()).or_default().push(venue);
        }
        for name in file.channels.keys() {
            venues
                .entry(comparable(name))
                .or_insert(vec![Venue { present: None, table: Some(name) }]);
        }
        let mut wanted = BTreeMap::<&Name, BTreeSet<Name>>::new();
        for (table, entry) in &file.schedules {
            let found = venues.get(&comparable(&entry.channel)).map_or(&[][..], Vec::as_slice);
            let names = wanted.entry(&entry.agent).or_default();
            let outcome = self.schedule(table, entry, slots.get(&entry.agent), found, names);
            self.check(&["schedules", table], outcome);
        }
        // An agent that is removed takes its schedules with it.
        for (agent, slot) in slots.iter().filter(|(agent, _)| file.agents.contains_key(*agent)) {
            for (name, _) in slot.schedules.iter() {
                if !wanted.get(agent).is_some_and(|names| names.contains(name)) {
                    let step = Step::RemoveSchedule { agent: agent.clone(), name: name.clone() };
                    self.leave_or_prune("schedule", format!("{name} of {agent}"), step);
                }
            }
        }
    }

    /// `names` are those of its agent's schedules in the file so far.
    fn schedule(
        &mut self,
        table: &str,
        entry: &ScheduleEntry,
        slot: Option<&Slot>,
        found: &[Venue<'_>],
        names: &mut BTreeSet<Name>,
    ) -> Checked {
        let file = self.file;
        let agent = &entry.agent;
        let name = entry.name.clone().map_or_else(|| table.parse::<Name>(), Ok)?;
        let driver = match (file.agents.get(agent), slot) {
            (Some(own), _) => own.driver.or(file.defaults.driver).map(|it| it.0),
            (None, Some(slot)) if !self.prunes => Some(slot.selection().driver),
            _ => return invalid("agent", format!("there is no agent `{agent}`")),
        };
        if !names.insert(name.clone()) {
            return invalid("name", format!("{agent} has a schedule `{name}` already"));
        }
        if names.len() > SCHEDULE_LIMIT {
            return invalid("agent", format!("an agent has at most {SCHEDULE_LIMIT} schedules"));
        }
        let text = Schedule::clean_text(&entry.text).at("text")?;
        let old = slot.and_then(|slot| slot.schedules.get(&name));
        let id = match found {
            [venue] => venue.present.map(|channel| channel.id),
            _ => entry.channel.trim().parse::<Uuid>().ok(),
        };
        let is_same_channel = old.is_some_and(|old| id == Some(old.schedule.channel));
        let before = old.map(|old| {
            let channel =
                if is_same_channel { entry.channel.clone() } else { old.schedule.channel() };
            ScheduleEntry::of(agent, old, channel)
        });
        let after =
            ScheduleEntry { name: None, text, tz: entry.zone_unless_utc(), ..entry.clone() };
        let is_same = is_same_channel && before.as_ref() == Some(&after);
        let channel = quoted(&entry.channel);
        let venue = match found {
            [venue] => venue,
            [] if is_same => return Ok(()),
            [] => return invalid("channel", format!("there is no channel {channel}")),
            _ => {
                return invalid(
                    "channel",
                    format!("several channels are called {channel}: write its id"),
                );
            }
        };
        let is_member =
            slot.zip(venue.present).is_some_and(|(slot, it)| it.members.contains(&slot.agent));
        let is_listed =
            venue.table.is_some_and(|table| file.channels[table].agents.contains(agent));
        let stays_or_joins = is_listed || (is_member && !self.prunes);
        // One that a file leaves as it is may have lost its channel before.
        if !stays_or_joins && (is_member || !is_same) {
            return invalid("channel", format!("{agent} is not among the `agents` of {channel}"));
        }
        if is_same {
            return Ok(());
        }
        if driver == Some(Driver::BuzzAcp) {
            return invalid("agent", "no schedule runs under the driver `buzz-acp`");
        }
        let grant = format!("asks it in your name, at `{}`: {:?}", after.cron, after.text);
        let step = ScheduleStep {
            name: name.clone(),
            channel: id,
            is_set_already: is_same_channel
                && before
                    .clone()
                    .is_some_and(|it| ScheduleEntry { paused: after.paused, ..it } == after),
            was_paused: old.is_some_and(|old| old.is_paused),
            entry: after.clone(),
        };
        let shown = format!("{name} of {agent}");
        let change =
            self.set("schedule", shown, (before.as_ref(), &after), Step::SetSchedule(step.into()));
        change.grants.extend((!after.paused).then_some(grant));
        Ok(())
    }
}
