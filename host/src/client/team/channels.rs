//! Plans the channels, and which agents are in them. Agents have been planned.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::plan::{ChangeVerb, Step};
use super::planner::{Checked, Planner, invalid};
use crate::client::owner::check_channel_name;
use crate::model::slot::Slot;
use crate::model::team::ChannelEntry;
use crate::model::text::list;
use crate::model::{Error, Name, Workspace};
use crate::relay::channels::{Channel, bare, comparable};

impl Planner<'_> {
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
