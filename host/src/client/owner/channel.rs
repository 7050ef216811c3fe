//! The owner's channels, and the agents in them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Owner;
use crate::model::text::{is_secret_key, line, quoted};
use crate::model::{Error, Key, Name, Result};
use crate::relay::channels::{self, Channel, NAME_LIMIT};

/// One of the owner's channels.
#[derive(Serialize)]
pub struct ChannelReport {
    #[serde(flatten)]
    pub channel: Channel,
    /// The members that are this owner's agents.
    pub agents: Vec<Name>,
}

/// The outcome of adding or removing an agent.
#[derive(Serialize)]
pub struct Membership {
    pub channel: Channel,
    pub agent: Key,
    /// False when it was so already.
    pub changed: bool,
}

impl Owner {
    /// The channels that the owner is in, without DMs.
    pub async fn channels(&self) -> Result<Vec<ChannelReport>> {
        let link = self.owner_link().await?;
        let mut channels = channels::of(&link, link.key()).await?;
        channels.retain(|channel| !channel.dm);
        let grants = self.assignments().await?.into_iter().map(|assignment| assignment.deed);
        let names: BTreeMap<_, _> = grants.map(|grant| (grant.agent, grant.name.clone())).collect();
        let listed = |channel: Channel| {
            let agents = channel.members.iter().filter_map(|key| names.get(key).cloned()).collect();
            ChannelReport { channel, agents }
        };
        Ok(channels.into_iter().map(listed).collect())
    }

    pub async fn create_channel(&self, name: &str, private: bool) -> Result<Channel> {
        let name = channels::bare(name);
        // A name that would change on its way to a terminal could not be typed again.
        if name.is_empty() || line(name, NAME_LIMIT) != name || is_secret_key(name) {
            return Err(Error::invalid(
                format!("{} cannot be a channel's name", quoted(name)),
                format!("use 1 to {NAME_LIMIT} characters, with single spaces between words"),
            ));
        }
        let link = self.owner_link().await?;
        if channels::of(&link, link.key()).await?.iter().any(|channel| channel.is_called(name)) {
            return Err(Error::conflict(
                format!("you are in a channel called {} already", quoted(name)),
                "run `beehive channel list`, or choose another name",
            ));
        }
        let id = match private {
            true => channels::create_private(&link, name).await?,
            false => channels::create(&link, name).await?,
        };
        Ok(Channel { id, name: name.into(), dm: false, private, members: vec![link.key()] })
    }

    pub async fn add_to_channel(&self, channel: &str, agent: &str) -> Result<Membership> {
        let link = self.owner_link().await?;
        let agent = self.find_agent(agent).await?.key;
        let mut channel = channels::find(&link, channel).await?;
        if channel.dm {
            return Err(Error::refused(
                "nobody can be added to a DM",
                "run `beehive channel create NAME --private`",
            ));
        }
        let changed = !channel.members.contains(&agent);
        if changed {
            channels::add(&link, channel.id, agent).await?;
            channel.members.push(agent);
        }
        Ok(Membership { channel, agent, changed })
    }

    /// Takes a key too, since an agent that no longer exists is still in its channels.
    pub async fn remove_from_channel(&self, channel: &str, agent: &str) -> Result<Membership> {
        let link = self.owner_link().await?;
        let agent = match agent.parse() {
            Ok(key) => key,
            Err(_) => self.find_agent(agent).await?.key,
        };
        let mut channel = channels::find(&link, channel).await?;
        let changed = channel.members.contains(&agent);
        if changed {
            channels::remove(&link, channel.id, agent).await?;
            channel.members.retain(|member| *member != agent);
        }
        Ok(Membership { channel, agent, changed })
    }
}
