//! Types and state machines. Nothing here does I/O or reads a clock.

pub mod assignment;
pub mod command;
mod comparison;
pub mod definition;
pub mod directory;
pub mod effort;
mod error;
pub mod hearing;
pub mod json;
mod key;
pub mod limits;
pub mod message;
mod name;
pub mod plugin;
pub mod post;
pub mod prompt;
pub mod provider;
pub mod queue;
pub mod runtime;
pub mod selection;
mod settings;
pub mod signed;
pub mod slot;
pub mod status;
pub mod text;
pub mod tools;
pub mod wire;
mod workspace;

pub use error::{Context, Error, ErrorKind, Result};
pub use key::{Attestation, Key};
pub use name::{Digest, ModelId, Name};
pub use settings::{HostIdentity, RelayUrl, Secrets, Settings};
pub use workspace::Workspace;

/// Unix time in seconds.
pub type Seconds = u64;

/// A record of the local operator's catalog.
pub trait Entry: serde::Serialize + serde::de::DeserializeOwned {
    /// The stored kind, and the noun of the command that lists such records.
    const KIND: &'static str;

    fn name(&self) -> &Name;
}

/// What happens when a harness wants to use a tool.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Permissions {
    /// Tools run without asking.
    Allow,
    /// The owner approves each use in the thread.
    Ask,
    /// Tools that need permission never run.
    Deny,
}

display_as_value!(Permissions);

/// Displays a `clap::ValueEnum` as users type it.
macro_rules! display_as_value {
    ($($kind:ty),+) => {$(
        impl std::fmt::Display for $kind {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                clap::ValueEnum::to_possible_value(self).map_or(Ok(()), |value| f.pad(value.get_name()))
            }
        }
    )+};
}
pub(crate) use display_as_value;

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
