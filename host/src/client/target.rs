//! What a command is aimed at: a host, or an agent on one.

use serde::Serialize;

use crate::model::{HostIdentity, Key, Name};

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
