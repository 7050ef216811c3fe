//! The owner's channels, and the agents in them.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use serde::Serialize;
use uuid::Uuid;

use super::{OPTIONAL_WAIT, Owner};
use crate::client::target::{Agent, Host};
use crate::model::agent::channel_workspace::{ChannelWorkspace, ChannelWorkspaces};
use crate::model::agent::status::Query;
use crate::model::authority::command::Action;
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
    /// By agent, the workspace that it was given for this channel.
    pub workspaces: BTreeMap<Name, Name>,
    /// The agents whose host did not answer in time.
    pub workspace_unknown: Vec<Name>,
}

/// The outcome of adding or removing an agent.
#[derive(Serialize)]
pub struct Membership {
    pub channel: Channel,
    pub agent: Key,
    /// False when it was so already.
    pub changed: bool,
    /// What could not be done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<Error>,
}

/// A name that would change on its way to a terminal could not be typed again.
pub(in crate::client) fn check_channel_name(name: &str) -> Result<()> {
    if name.is_empty() || line(name, NAME_LIMIT) != name || is_secret_key(name) {
        return Err(Error::invalid(
            format!("{} cannot be a channel's name", quoted(name)),
            format!("use 1 to {NAME_LIMIT} characters, with single spaces between words"),
        ));
    }
    Ok(())
}

impl Owner {
    /// The channels that the owner is in, without DMs.
    pub async fn channels(&self) -> Result<Vec<ChannelReport>> {
        let channels = self.own_channels().await?;
        let grants = self.assignments().await?.into_iter().map(|assignment| assignment.deed);
        let grants: BTreeMap<_, _> = grants.map(|grant| (grant.agent, grant)).collect();
        let members = channels.iter().flat_map(|channel| &channel.members);
        let hosts: BTreeSet<_> = members.filter_map(|key| grants.get(key)?.host).collect();
        let ask = async |key: Key| {
            let asking = async { self.channel_workspaces(&self.host_by_key(key).await?).await };
            Some((key, tokio::time::timeout(OPTIONAL_WAIT, asking).await.ok()?.ok()?))
        };
        let answers = join_all(hosts.into_iter().map(ask)).await;
        let answers: BTreeMap<_, _> = answers.into_iter().flatten().collect();
        let listed = |channel: Channel| {
            let mut agents = Vec::new();
            let mut workspaces = BTreeMap::new();
            let mut unknown = Vec::new();
            for grant in channel.members.iter().filter_map(|key| grants.get(key)) {
                agents.push(grant.name.clone());
                let Some(answer) = grant.host.and_then(|host| answers.get(&host)) else {
                    unknown.push(grant.name.clone());
                    continue;
                };
                if let Some(chosen) = answer.get(&grant.agent).and_then(|all| all.get(&channel.id))
                {
                    workspaces.insert(grant.name.clone(), chosen.workspace.clone());
                }
            }
            ChannelReport { channel, agents, workspaces, workspace_unknown: unknown }
        };
        Ok(channels.into_iter().map(listed).collect())
    }

    pub async fn create_channel(&self, name: &str, private: bool) -> Result<Channel> {
        let name = channels::bare(name);
        check_channel_name(name)?;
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
        Ok(Channel {
            id,
            name: name.into(),
            private,
            members: vec![link.key()],
            ..Channel::default()
        })
    }

    /// `workspace` is a name on the agent's host, or `Some(None)` for its selection's.
    /// With `None` it stays as it is.
    pub async fn add_to_channel(
        &self,
        channel: &str,
        agent: &str,
        workspace: Option<Option<Name>>,
    ) -> Result<Membership> {
        let link = self.owner_link().await?;
        let agent = self.find_agent(agent).await?;
        let mut channel = channels::find(&link, channel).await?;
        if channel.dm {
            return Err(Error::refused(
                "nobody can be added to a DM",
                "run `beehive channel create NAME --private`",
            ));
        }
        // The workspace comes first, so that no mention finds the agent there without it.
        if let Some(workspace) = workspace.clone() {
            let channel_name = line(&channel.name, NAME_LIMIT);
            let chosen = workspace.map(|workspace| ChannelWorkspace { channel_name, workspace });
            self.set_workspace(&agent, channel.id, chosen).await?;
        }
        // A guest is added anew, in a role that may post.
        channel.members.retain(|key| *key != agent.key || !channel.muted.contains(key));
        channel.muted.retain(|key| *key != agent.key);
        let changed = !channel.members.contains(&agent.key);
        if changed {
            let added = channels::add(&link, channel.id, agent.key).await;
            added.map_err(|error| match workspace {
                Some(_) => error.within("its workspace there is set, but it was not added"),
                None => error,
            })?;
            channel.members.push(agent.key);
        }
        Ok(Membership { channel, agent: agent.key, changed, warning: None })
    }

    /// Takes a key too, since an agent that no longer exists is still in its channels.
    pub async fn remove_from_channel(&self, channel: &str, agent: &str) -> Result<Membership> {
        let link = self.owner_link().await?;
        let (key, found) = match agent.parse() {
            Ok(key) => (key, self.find_agent(agent).await.ok()),
            Err(_) => self.find_agent(agent).await.map(|found| (found.key, Some(found)))?,
        };
        let mut channel = match (
            channels::find(&link, channel).await,
            channel.trim().parse(),
            &found,
        ) {
            (Ok(channel), ..) => channel,
            // The owner has left the channel or deleted it, and only the workspace can be left.
            (Err(error), Ok(id), Some(agent)) => {
                let name = self.end_workspace(agent, id).await?.ok_or(error)?.channel_name;
                let channel = Channel { id, name, ..Channel::default() };
                let warning = Some(Error::not_found(
                    "you are not in that channel, so only the agent's workspace there was ended",
                    "run `beehive channel list`",
                ));
                return Ok(Membership { channel, agent: key, changed: false, warning });
            }
            (Err(error), ..) => return Err(error),
        };
        let changed = channel.members.contains(&key);
        if changed {
            channels::remove(&link, channel.id, key).await?;
            channel.members.retain(|member| *member != key);
        }
        // A silent host must not keep an agent in a channel, so this comes last.
        let ended = match &found {
            Some(agent) => self.end_workspace(agent, channel.id).await,
            None => Ok(None),
        };
        let warning = ended.err().map(|error| {
            let hint = "run the command again once its host answers";
            error.within("a workspace that it has there stays").with_hint(hint)
        });
        Ok(Membership { channel, agent: key, changed, warning })
    }

    /// Ends an agent's workspace in a channel, and returns it, if it has one.
    async fn end_workspace(
        &self,
        agent: &Agent,
        channel: Uuid,
    ) -> Result<Option<ChannelWorkspace>> {
        let mut known = self.channel_workspaces(&agent.host).await?;
        let chosen = known.get_mut(&agent.key).and_then(|chosen| chosen.remove(&channel));
        if chosen.is_some() {
            self.set_workspace(agent, channel, None).await?;
        }
        Ok(chosen)
    }

    pub(in crate::client) async fn set_workspace(
        &self,
        agent: &Agent,
        channel: Uuid,
        workspace: Option<ChannelWorkspace>,
    ) -> Result<()> {
        self.command(agent, |_| Action::SetWorkspace { channel, workspace }).await?;
        Ok(())
    }

    async fn channel_workspaces(&self, host: &Host) -> Result<BTreeMap<Key, ChannelWorkspaces>> {
        match host.is_local {
            // From the store, since asking would start the service.
            true => self.computer.store.channel_workspaces(),
            false => self.query(host, Query::ChannelWorkspaces).await,
        }
    }
}
