//! The workspaces that an agent has for single channels, in place of its selection's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::Name;
use crate::model::text::line;

/// The channels in which one agent can have a workspace.
pub const CHANNEL_WORKSPACE_LIMIT: usize = 256;

/// An agent's workspaces by channel id. They are no part of a run: a change applies to the next
/// conversation that begins.
pub type ChannelWorkspaces = BTreeMap<Uuid, ChannelWorkspace>;

/// Where an agent's conversations in one channel work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChannelWorkspace {
    /// What the channel was called when this was set. It is only ever shown.
    pub channel_name: String,
    /// A name in the catalog of the agent's host.
    pub workspace: Name,
}

impl ChannelWorkspace {
    /// The channel as Buzz writes it, in one harmless line.
    pub fn channel(&self) -> String {
        format!("#{}", line(&self.channel_name, 80))
    }
}
