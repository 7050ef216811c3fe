//! This computer's state folder and service: set-up, keys, the service's life and backups.

mod agent_keys;
mod agents;
mod backup;
mod conversations;
mod definition_values;
mod drain;
mod harness_sign_in;
mod network_variables;
mod owner_key;
mod service;
mod setup;
mod unit;
mod unrecorded_secrets;
mod usage;

pub use self::agent_keys::{PublishedProfile, Registration};
pub use self::backup::BackupSummary;
pub use self::conversations::{FetchTarget, FetchedWork};
pub(super) use self::owner_key::{nsec, parse_secret_key};
pub use self::setup::{InitOptions, KeyringState};
pub use self::unit::{InstalledUnit, UnitFile, UnitScope};
pub use self::usage::{DailyUsage, GroupUsage, ModelUsage, USAGE_ROWS, UsageGrouping};
use super::target::Host;
use crate::model::{HostIdentity, Result, Settings};
use crate::service::host_of;
use crate::store::{Layout, Store};
use crate::vault::Vault;

/// An open state folder. The other roles are built on it, and only the client sees its store.
#[derive(Clone)]
pub struct ThisComputer {
    pub(super) layout: Layout,
    pub(super) store: Store,
    /// Whether a call that needs the service may start it.
    starts_service: bool,
}

impl ThisComputer {
    fn new(layout: Layout, store: Store) -> Self {
        Self { layout, store, starts_service: true }
    }

    /// Whether `init`, `login` or `restore` has been run for this state folder.
    pub fn is_set_up(layout: &Layout) -> bool {
        layout.database().exists()
    }

    /// Opens a state folder that has been set up.
    pub fn open(layout: Layout) -> Result<Self> {
        if !Self::is_set_up(&layout) {
            return Err(Layout::not_set_up());
        }
        Store::open(&layout.database()).map(|store| Self::new(layout, store))
    }

    /// For commands that only look: before set-up they see an empty catalog.
    pub fn browse(layout: Layout) -> Result<Self> {
        if Self::is_set_up(&layout) {
            Self::open(layout)
        } else {
            Ok(Self::new(layout, Store::in_memory()?))
        }
    }

    /// Makes each call that needs a stopped service fail, in place of starting it.
    pub fn never_starting_service(self) -> Self {
        Self { starts_service: false, ..self }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn settings(&self) -> Result<Settings> {
        self.store.settings()
    }

    /// Fails on a computer where the owner has only logged in.
    pub fn host_identity(&self) -> Result<HostIdentity> {
        host_of(&self.settings()?)
    }

    /// This computer as the target of a command. It fails as [`host_identity`](Self::host_identity) does.
    pub fn local_host(&self) -> Result<Host> {
        self.host_identity().map(|identity| Host::local(&identity))
    }

    pub(super) fn vault(&self) -> Result<Vault> {
        Ok(Vault::open(&self.layout, &self.settings()?))
    }
}
