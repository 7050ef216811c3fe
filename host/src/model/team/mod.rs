//! The team file: a host's catalog, agents, channels and schedules, as TOML.
//!
//! Keys are named as the commands' flags are. The doc comments of its types are the descriptions
//! in its JSON Schema.

mod agents;
mod catalog;
mod lines;
mod values;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::{Deserialize, Serialize};

pub use self::agents::{AgentEntry, ChannelEntry, ScheduleEntry};
pub use self::catalog::{
    BudgetEntry, DriverEntry, ForgeEntry, HarnessEntry, NetworkEntry, PluginEntry, ProviderEntry,
    RegistryEntry, RuntimeEntry, SkillEntry, ToolEntry, WorkspaceEntry,
};
pub use self::lines::Lines;
use self::values::is_default;
pub use self::values::{Amount, Choice, Count, SECRET, WithSecrets};
use crate::model::catalog::limits::Limit;
use crate::model::text::{is_secret_key, line};
use crate::model::{Context, Error, Name, Result};

/// A host's catalog, agents, channels and schedules, for `beehive apply`. It holds no secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(title = "Beehive team file")]
pub struct TeamFile {
    /// Plugins, which add harnesses.
    #[serde(skip_serializing_if = "is_default")]
    pub plugins: BTreeMap<Name, PluginEntry>,
    /// Custom harnesses. One that Beehive or a plugin knows needs no table.
    #[serde(skip_serializing_if = "is_default")]
    pub harnesses: BTreeMap<Name, HarnessEntry>,
    /// Model services. `apply` asks for their keys.
    #[serde(skip_serializing_if = "is_default")]
    pub providers: BTreeMap<Name, ProviderEntry>,
    /// Choices of harness, provider, model and effort.
    #[serde(skip_serializing_if = "is_default")]
    pub runtimes: BTreeMap<Name, RuntimeEntry>,
    /// Git servers. `apply` asks for their tokens.
    #[serde(skip_serializing_if = "is_default")]
    pub forges: BTreeMap<Name, ForgeEntry>,
    /// Private package registries. `apply` asks for their tokens.
    #[serde(skip_serializing_if = "is_default")]
    pub registries: BTreeMap<Name, RegistryEntry>,
    /// Repositories and folders for agents to work in.
    #[serde(skip_serializing_if = "is_default")]
    pub workspaces: BTreeMap<Name, WorkspaceEntry>,
    /// MCP servers.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: BTreeMap<Name, ToolEntry>,
    /// Folders of skills.
    #[serde(skip_serializing_if = "is_default")]
    pub skills: BTreeMap<Name, SkillEntry>,
    /// Buzz's own programs, for agents with `driver = "buzz-acp"`.
    #[serde(skip_serializing_if = "is_default")]
    pub driver: Option<DriverEntry>,
    /// What all agents may reach.
    #[serde(skip_serializing_if = "is_default")]
    pub network: Option<NetworkEntry>,
    /// What all agents together may spend.
    #[serde(skip_serializing_if = "is_default")]
    pub budget: Option<BudgetEntry>,
    /// Those of `beehive limit list`.
    #[serde(skip_serializing_if = "is_default")]
    pub limits: BTreeMap<Choice<Limit>, Count>,
    /// What each agent has unless its own table says otherwise.
    #[serde(skip_serializing_if = "is_default")]
    pub defaults: AgentEntry,
    /// The agents of this host.
    #[serde(skip_serializing_if = "is_default")]
    pub agents: BTreeMap<Name, AgentEntry>,
    /// Channels, by name or id. One that you are not in is made.
    #[serde(skip_serializing_if = "is_default")]
    pub channels: BTreeMap<String, ChannelEntry>,
    /// What agents are asked at set times.
    #[serde(skip_serializing_if = "is_default")]
    pub schedules: BTreeMap<String, ScheduleEntry>,
}

impl TeamFile {
    pub const LIMIT: usize = 16 << 20;

    /// The file, and the line of each of its keys. An error begins with its line.
    pub fn parse(text: &str) -> Result<(Self, Lines)> {
        let breaks_before = |cause: &toml::de::Error| {
            let start = cause.span().map_or(0, |span| span.start);
            text.bytes().take(start).filter(|byte| *byte == b'\n').count()
        };
        let malformed = |cause: toml::de::Error| {
            refusal(cause.message()).within(format_args!("line {}", 1 + breaks_before(&cause)))
        };
        let table = toml::de::DeTable::parse(text).map_err(|cause| {
            let pasted = text.split('\n').nth(breaks_before(&cause)).and_then(trace_of_pasting);
            let mut error = malformed(cause);
            error.message.extend(pasted.map(|trace| format!("; the line has {trace}")));
            error
        })?;
        let lines = Lines::of(text, table.get_ref())?;
        let file = Self::deserialize(toml::de::Deserializer::from(table)).map_err(malformed)?;
        Ok((file, lines))
    }

    pub fn to_toml(&self) -> Result<String> {
        toml::to_string(self).context("cannot write the file")
    }

    /// In draft 7, which editors' TOML support reads.
    pub fn schema() -> serde_json::Value {
        SchemaSettings::draft07().into_generator().into_root_schema_for::<Self>().into()
    }
}

fn refusal(message: &str) -> Error {
    let is_credential = |key: &&str| message.starts_with(&format!("unknown field `{key}`"));
    if is_secret_key(message) || ["api-key", "api_key", "key", "token"].iter().any(is_credential) {
        let hint = "take it out: `beehive apply FILE` asks for each credential that it lacks";
        return Error::invalid("a credential does not belong in this file", hint);
    }
    Error::invalid(
        line(&message.replace("field `", "key `"), 600),
        "correct the file; `beehive export --schema` describes every key",
    )
}

/// What a web page or a word processor leaves in a line, and is hard to see as a fault.
fn trace_of_pasting(line: &str) -> Option<&'static str> {
    let traces = [
        ("\u{a0}", "a no-break space"),
        ("“", "curly quotes"),
        ("‘", "curly quotes"),
        ("```", "a Markdown fence"),
    ];
    traces.into_iter().find(|(mark, _)| line.contains(mark)).map(|(_, name)| name)
}
