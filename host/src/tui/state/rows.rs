//! The screens, and the list that each has on its left.

use super::field::Field;
use super::world::{Member, World};
use crate::client::{Operation, PluginInfo};
use crate::model::Key;
use crate::model::agent::status::{State, Summary};
use crate::model::catalog::provider::Provider;
use crate::model::catalog::runtime::Runtime;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Screen {
    Host,
    Agents,
    Operations,
    Plugins,
}

impl Screen {
    pub const ALL: [Self; 4] = [Self::Host, Self::Agents, Self::Operations, Self::Plugins];

    pub fn title(self) -> &'static str {
        ["This host", "Agents", "Operations", "Plugins"][self as usize]
    }

    /// The screen so many to the right, going round.
    pub fn after(self, steps: usize) -> Self {
        Self::ALL[(self as usize + steps) % Self::ALL.len()]
    }

    /// Those that have every word of `filter`.
    pub fn rows<'a>(self, world: &'a World, filter: &str) -> Vec<Row<'a>> {
        let mut rows = Vec::new();
        match (self, world.catalog()) {
            (Self::Host, Some(catalog)) => {
                let local = || world.members.iter().filter(|member| member.agent.host.is_local);
                let is_unused = |key: &&Key| local().all(|member| member.agent.key != **key);
                rows.extend(local().map(Row::Agent));
                rows.extend(catalog.registered.iter().filter(is_unused).map(Row::Key));
                rows.extend(catalog.providers.iter().map(Row::Provider));
                rows.extend(catalog.runtimes.iter().map(Row::Runtime));
            }
            (Self::Agents, _) if world.is_signed_in() => {
                rows.extend(world.members.iter().map(Row::Agent));
            }
            (Self::Operations, _) => {
                rows.extend(world.operations.iter().flatten().flatten().rev().map(Row::Operation));
            }
            (Self::Plugins, _) => {
                rows.extend(world.plugins.iter().flatten().flatten().map(Row::Plugin));
            }
            (Self::Host | Self::Agents, _) => {}
        }
        if !filter.is_empty() {
            rows.retain(|row| has_words(&row.words(), filter));
        }
        rows
    }
}

#[derive(Default)]
pub struct List {
    /// The selected row, and the first line that is shown.
    pub at: usize,
    pub top: usize,
    pub filter: Field,
}

#[derive(Clone, Copy)]
pub enum Row<'a> {
    Agent(&'a Member),
    /// Registered, and with no slot.
    Key(&'a Key),
    Provider(&'a Provider),
    Runtime(&'a Runtime),
    Operation(&'a Operation),
    Plugin(&'a PluginInfo),
}

/// What stays the same of a row while the list changes around it.
#[derive(PartialEq)]
pub enum Identity {
    Keys(Key, Option<Key>),
    Named(&'static str, String),
}

impl Row<'_> {
    pub fn identity(self) -> Identity {
        match self {
            Self::Agent(Member { agent, .. }) => Identity::Keys(agent.key, Some(agent.host.key)),
            Self::Key(key) => Identity::Keys(*key, None),
            Self::Provider(provider) => Identity::Named("provider", provider.name.to_string()),
            Self::Runtime(runtime) => Identity::Named("runtime", runtime.name.to_string()),
            Self::Operation(operation) => Identity::Named("operation", operation.id.to_string()),
            Self::Plugin(it) => Identity::Named("plugin", format!("{} {:?}", it.name, it.source)),
        }
    }

    fn words(self) -> String {
        match self {
            Self::Agent(Member { agent, summary }) => {
                let runtime = summary.runtime.as_ref().map_or("", |runtime| runtime.as_str());
                [agent.name.as_str(), agent.host.name.as_str(), condition(summary), runtime]
                    .join(" ")
            }
            Self::Key(key) => key.to_string(),
            Self::Provider(it) => format!("{} {}", it.name, it.kind),
            Self::Runtime(it) => format!("{} {} {}", it.name, it.harness, it.model),
            Self::Operation(it) => format!("{} {} {} {}", it.verb, it.agent, it.host, it.state),
            Self::Plugin(it) => format!("{} {}", it.name, it.state()),
        }
    }
}

/// An agent's state in one word.
pub fn condition(summary: &Summary) -> &'static str {
    match summary.state {
        _ if summary.approvals > 0 && summary.state != State::Unknown => "asking",
        State::Running if summary.workers == 0 => "asleep",
        State::Running => "running",
        State::Stopped => "stopped",
        State::Starting => "starting",
        State::Held => "held",
        State::Offline => "offline",
        State::Moving => "moving",
        State::Standby => "standby",
        State::Unknown => "unknown",
    }
}

pub fn has_words(text: &str, words: &str) -> bool {
    let text = text.to_lowercase();
    words.to_lowercase().split_whitespace().all(|word| text.contains(word))
}
