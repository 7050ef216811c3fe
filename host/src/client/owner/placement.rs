//! Giving an agent a host, or another host.

use secrecy::SecretString;
use uuid::Uuid;

use super::Owner;
use super::operations::sign;
use super::selection::SelectionChanges;
use crate::client::target::{Agent, Host};
use crate::model::agent::channel_workspace::ChannelWorkspaces;
use crate::model::agent::selection::Selection;
use crate::model::agent::status::{Detail, Inventory, Query};
use crate::model::authority::assignment::{Assignment, AssignmentGrant};
use crate::model::authority::command::{Action, Card, Command, Placement};
use crate::model::authority::directory::{KeptKey, seal};
use crate::model::authority::signed::Signed;
use crate::model::schedule::Schedules;
use crate::model::{Attestation, Error, Key, Name, Result};
use crate::relay::departure;
use crate::store::now;

/// What a host is given with an agent, besides its key and its grant.
struct PlacementParts {
    selection: (Selection, Option<String>),
    card: Card,
    channel_workspaces: ChannelWorkspaces,
    schedules: Schedules,
    leave: Option<Signed<Command>>,
}

impl Owner {
    /// With `registered`, a key that the host has already; else a new one, which the owner keeps too.
    pub async fn add_agent(
        &self,
        host: Host,
        name: Name,
        registered: Option<Key>,
        changes: SelectionChanges,
    ) -> Result<(Agent, Detail)> {
        let parts = PlacementParts::chosen(changes)?;
        self.add_unless_taken(host, name, registered, parts, &self.assignments().await?).await
    }

    /// The same for a caller that has found the name and the key free, and may add many.
    pub(in crate::client) async fn add_checked_agent(
        &self,
        host: Host,
        name: Name,
        registered: Option<Key>,
        selection: (Selection, Option<String>),
    ) -> Result<(Agent, Detail)> {
        let runtime = Some(selection.0.runtime.clone());
        let blank = PlacementParts::chosen(SelectionChanges { runtime, ..Default::default() })?;
        self.add_unless_taken(host, name, registered, PlacementParts { selection, ..blank }, &[])
            .await
    }

    async fn add_unless_taken(
        &self,
        host: Host,
        name: Name,
        registered: Option<Key>,
        parts: PlacementParts,
        taken: &[Assignment],
    ) -> Result<(Agent, Detail)> {
        if let Some(other) = taken
            .iter()
            .map(|other| &other.deed)
            .find(|other| other.name == name || Some(other.agent) == registered)
        {
            let place = self.host_by_key(other.host.unwrap_or(host.key)).await?.name;
            let hint = format!(
                "choose another name, or run `beehive agent save|move {}` to change that one",
                other.name
            );
            return Err(Error::conflict(
                format!("the agent {} exists already, on the host `{place}`", other.name),
                hint,
            ));
        }
        let key = match registered {
            Some(key) => key,
            None => self.keep_new_key().await?,
        };
        let removed = self.assignment(key).await?;
        if removed.is_some() {
            departure::let_back_in(&self.owner_link().await?, key).await?;
        }
        let epoch = removed.map_or(1, |removed| removed.deed.epoch + 1);
        let grant = AssignmentGrant {
            id: Uuid::new_v4(),
            epoch,
            agent: key,
            name,
            renames: 0,
            born: now(),
            host: Some(host.key),
            from: None,
        };
        self.publish_local_host(&host).await?;
        self.place(host, grant, parts).await
    }

    /// Unless `changes` names a workspace, it keeps its own if the target has one of that name.
    /// Its channels keep their workspaces by name, so the target must have each name.
    pub async fn move_agent(
        &self,
        agent: &Agent,
        to: Host,
        changes: SelectionChanges,
    ) -> Result<(Agent, Detail)> {
        let owner = self.computer.owner_keys().await?;
        let source = self.detail(agent).await?;
        let held = source.assignment.filter(|assignment| {
            assignment.deed.host == Some(agent.host.key) && agent.host.key != to.key
        });
        let Some(held) = held else {
            let message = format!("{} is not on a host other than `{}`", agent.name, to.name);
            return Err(Error::conflict(message, "run `beehive agent list`"));
        };
        let offered: Inventory = self.query(&to, Query::Inventory).await?;
        let mut selection = source.next;
        selection.workspace.take_if(|name| !offered.workspaces.contains(name));
        let (selection, mut profile) = changes.apply(selection);
        if let Some(digest) = selection.profile.clone().filter(|_| profile.is_none()) {
            profile = Some(self.agent_profile(agent, &digest).await?);
        }
        let grant = held.deed.moved(Uuid::new_v4(), to.key);
        let leave =
            sign(&owner, agent, source.revision, Action::Leave(Signed::new(grant.clone(), &owner)));
        self.publish_local_host(&to).await?;
        self.place(
            to,
            grant,
            PlacementParts {
                selection: (selection, profile),
                card: source.card,
                channel_workspaces: source.channel_workspaces,
                schedules: source.schedules,
                leave: Some(leave),
            },
        )
        .await
    }

    /// For an agent whose host is lost. That host stays silent if it ever returns.
    pub async fn reassign(
        &self,
        agent: &Agent,
        to: Host,
        changes: SelectionChanges,
    ) -> Result<(Agent, Detail)> {
        let parts = PlacementParts::chosen(changes)?;
        let unknown = || {
            Error::not_found(
                format!("the relay has no assignment of {}", agent.name),
                "run `beehive agent add`",
            )
        };
        let grant = self
            .assignment(agent.key)
            .await?
            .ok_or_else(unknown)?
            .deed
            .overruled(Uuid::new_v4(), Some(to.key));
        self.publish_local_host(&to).await?;
        self.place(to, grant, parts).await
    }

    /// The owner's copy of a key that `agent add` made.
    pub async fn export_agent_key(&self, agent: &Agent) -> Result<SecretString> {
        let kept = self.record::<KeptKey>(&agent.key.hex()).await?;
        let message =
            format!("the key of {} was registered, and never leaves its hosts", agent.name);
        kept.map(|kept| kept.secret.into())
            .ok_or_else(|| Error::refused(message, "use the copy that it was registered from"))
    }

    async fn place(
        &self,
        host: Host,
        grant: AssignmentGrant,
        parts: PlacementParts,
    ) -> Result<(Agent, Detail)> {
        let owner = self.computer.owner_keys().await?;
        let agent = Agent { name: grant.name.clone(), key: grant.agent, host };
        let there: Option<Detail> = self.query(&agent.host, Query::Agent(agent.key)).await?;
        let kept = self.record::<KeptKey>(&agent.key.hex()).await?;
        let PlacementParts {
            selection: (selection, profile),
            card,
            channel_workspaces,
            schedules,
            leave,
        } = parts;
        let placement = Placement {
            attestation: Attestation::new(&owner, agent.key),
            sealed_key: kept.map(|kept| seal(&owner, agent.host.key, &kept.secret)).transpose()?,
            deed: Signed::new(grant, &owner),
            selection,
            profile,
            card,
            channel_workspaces,
            schedules,
            leave,
        };
        self.send_command(
            &agent,
            there.map_or(0, |there| there.revision),
            Action::Place(Box::new(placement)),
        )
        .await
        .map_err(|error| Error::from(error).within(format_args!("on `{}`", agent.host.name)))?;
        self.detail(&agent).await.map(|detail| (agent, detail))
    }
}

impl PlacementParts {
    fn chosen(changes: SelectionChanges) -> Result<Self> {
        let runtime = changes.runtime.clone().ok_or_else(|| {
            Error::invalid(
                "no runtime is chosen",
                "run `beehive runtime list`, and name one with `--runtime`",
            )
        })?;
        Ok(Self {
            selection: changes.apply(Selection::new(runtime)),
            card: Card::default(),
            channel_workspaces: ChannelWorkspaces::new(),
            schedules: Schedules::default(),
            leave: None,
        })
    }
}
