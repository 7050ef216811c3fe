//! Types and state machines. Nothing here does I/O or reads a clock.

pub mod agent;
pub mod authority;
pub mod buzz;
pub mod catalog;
pub mod disk_space;
mod error;
pub mod git;
pub mod inbox;
pub mod incidents;
pub mod json;
mod key;
pub mod metrics_address;
pub mod money;
mod name;
pub mod pull;
pub mod redaction;
pub mod schedule;
mod settings;
pub mod slot;
pub mod team;
pub mod text;

pub use catalog::workspace::Workspace;
pub use error::{Context, Error, ErrorKind, Result, with_sources};
pub use key::{Attestation, Key};
pub use name::{Digest, ModelId, Name};
pub use settings::{HostIdentity, RelayUrl, Secrets, Settings};

/// Unix time in seconds.
pub type Seconds = u64;

/// A record of the local operator's catalog.
pub trait CatalogEntry: serde::Serialize + serde::de::DeserializeOwned {
    /// The stored kind, and the noun of the command that lists such records.
    const KIND: &'static str;

    fn name(&self) -> &Name;
}

/// What happens when a harness wants to use a tool.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::EnumMessage,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Permissions {
    /// Tools run without asking.
    Allow,
    /// The owner approves each use in the thread.
    Ask,
    /// Tools that need permission never run.
    Deny,
}

/// Stores a type as the text that it displays and parses.
macro_rules! serde_as_text {
    ($($kind:ty),+) => {$(
        impl serde::Serialize for $kind {
            fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $kind {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(from)?;
                text.parse().map_err(|error: $crate::model::Error| serde::de::Error::custom(error.message))
            }
        }
    )+};
}
pub(crate) use serde_as_text;
