//! What a command is aimed at: a host, or an agent on one.

use serde::Serialize;

use crate::model::agent::status::Detail;
use crate::model::authority::assignment::AssignmentGrant;
use crate::model::{Error, HostIdentity, Key, Name, Result};

/// A computer that runs agents: this one, or one that the owner has paired.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Host {
    pub name: Name,
    pub key: Key,
    /// It is this computer.
    pub is_local: bool,
}

impl Host {
    /// This computer, by the identity in its settings.
    pub fn local(identity: &HostIdentity) -> Self {
        Self { name: identity.name.clone(), key: identity.key, is_local: true }
    }
}

/// An agent, and the host that commands for it go to.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Agent {
    pub name: Name,
    pub key: Key,
    pub host: Host,
}

impl Agent {
    /// The deed by which its host, whose `detail` this is, holds it.
    pub(super) fn held_deed<'a>(&self, detail: &'a Detail) -> Result<&'a AssignmentGrant> {
        let deed = detail.assignment.as_ref().map(|assignment| &*assignment.deed);
        deed.filter(|deed| deed.host == Some(self.host.key)).ok_or_else(|| {
            let message = format!("{} is not assigned to `{}`", self.name, self.host.name);
            Error::conflict(message, "run `beehive agent list`")
        })
    }
}
