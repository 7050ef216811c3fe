//! An agent's memory, which its owner reads and changes on the relay, whether or not it runs.

use std::collections::BTreeMap;

use nostr::Keys;
use serde::Serialize;
use uuid::Uuid;

use super::Owner;
use crate::client::target::Agent;
use crate::model::buzz::memory::{Memory, Note, Slug};
use crate::model::{Attestation, Error, Result};
use crate::relay::channels;
use crate::store::now;

/// One agent's notes, as they were read.
pub struct AgentMemory {
    owner: Owner,
    agent: Agent,
    memory: Memory,
    /// What the channels that the owner can see are called. A DM is `dm`.
    places: BTreeMap<Uuid, String>,
}

/// A note, with where it applies in words.
#[derive(Serialize)]
pub struct ListedNote<'a> {
    #[serde(flatten)]
    pub note: &'a Note,
    pub name: &'a str,
    pub channel: Option<Uuid>,
    pub place: String,
}

impl Owner {
    pub async fn memory(&self, agent: Agent) -> Result<AgentMemory> {
        let link = self.owner_link().await?;
        let mut memory = Memory::new(agent.key, link.key());
        link.query_all(memory.filter())
            .await?
            .iter()
            .for_each(|it| _ = memory.add(it, link.keys()));
        let called = |it: channels::Channel| {
            (it.id, if it.dm { "dm".into() } else { format!("#{}", channels::bare(&it.name)) })
        };
        let places = channels::of(&link, agent.key).await?.into_iter().map(called).collect();
        Ok(AgentMemory { owner: self.clone(), agent, memory, places })
    }
}

impl AgentMemory {
    pub fn notes(&self) -> Vec<ListedNote<'_>> {
        self.memory.notes().map(|note| self.listed(note)).collect()
    }

    /// The note called `name` in a channel, in the owner's own DM for `dm`, or with none everywhere.
    pub async fn slug(&self, channel: Option<&str>, name: &str) -> Result<Slug> {
        let link = self.owner.owner_link().await?;
        let channel = match channel.map(str::trim) {
            None => None,
            Some(dm) if dm.eq_ignore_ascii_case("dm") => {
                Some(channels::open_dm(&link, self.agent.key).await?)
            }
            // The owner need not be in it.
            Some(id) if Uuid::try_parse(id).is_ok() => id.parse().ok(),
            Some(name) => Some(channels::find(&link, name).await?.id),
        };
        Slug::of(channel, name)
    }

    pub fn get(&self, slug: &Slug) -> Result<ListedNote<'_>> {
        self.memory.get(slug).map(|note| self.listed(note)).ok_or_else(|| {
            let agent = &self.agent.name;
            Error::not_found(
                format!("{agent} has no note `{}` {}", slug.name(), self.applies(slug)),
                format!(
                    "run `beehive agent memory {agent}`, and give a channel's note with `--channel`"
                ),
            )
        })
    }

    /// Such as "in #general", to end a sentence.
    pub fn applies(&self, slug: &Slug) -> String {
        match slug.channel().map(|id| self.places.get(&id)) {
            None => "that applies everywhere".into(),
            Some(Some(place)) if place != "dm" => format!("in {place}"),
            Some(_) => "in that channel or DM".into(),
        }
    }

    /// An empty text forgets the note. A running agent is told at its next turn.
    pub async fn write(&self, slug: &Slug, text: &str) -> Result<()> {
        let keys = self.agent_keys().await?;
        let draft = self.memory.write(slug, text.trim(), &keys, now())?;
        // Buzz takes a note only from the agent itself.
        let attestation =
            Attestation::new(&self.owner.computer.owner_keys().await?, self.agent.key);
        let link = self.owner.computer.open_link(keys, Some(attestation)).await?;
        link.publish(&link.sign(draft)?).await?;
        Ok(())
    }

    async fn agent_keys(&self) -> Result<Keys> {
        let Agent { name, key, host } = &self.agent;
        match self.owner.kept_keys(*key).await? {
            Some(keys) => Ok(keys),
            None => self.owner.computer.vault()?.keys(*key).await.map_err(|_| {
                Error::refused(
                    format!(
                        "the key of {name} was registered, and only that key can write its notes"
                    ),
                    format!("run the command on its host, `{}`", host.name),
                )
            }),
        }
    }

    fn listed<'a>(&self, note: &'a Note) -> ListedNote<'a> {
        let slug = &note.slug;
        ListedNote { note, name: slug.name(), channel: slug.channel(), place: self.place(slug) }
    }

    fn place(&self, slug: &Slug) -> String {
        let called = |id| self.places.get(&id).cloned().unwrap_or_else(|| Uuid::to_string(&id));
        slug.channel().map_or("everywhere".into(), called)
    }
}
