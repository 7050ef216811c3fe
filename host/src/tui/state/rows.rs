//! The screens, and the list that each has on its left.

use super::field::TextField;
use super::known::{KnownData, ListedAgent};
use crate::client::{ConversationRow, Operation, PluginInfo};
use crate::model::Key;
use crate::model::agent::conversation::Conversation;
use crate::model::agent::status::{State, Summary};
use crate::model::catalog::provider::Provider;
use crate::model::catalog::runtime::Runtime;

/// One of the tabs at the top.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Screen {
    Host,
    Agents,
    Operations,
    Plugins,
    Conversations,
}

impl Screen {
    pub const ALL: [Self; 5] =
        [Self::Host, Self::Agents, Self::Operations, Self::Plugins, Self::Conversations];

    pub fn title(self) -> &'static str {
        ["This host", "Agents", "Operations", "Plugins", "Conversations"][self as usize]
    }

    /// For a narrow terminal.
    pub fn short_title(self) -> &'static str {
        ["Host", "Agents", "Ops", "Plugins", "Convs"][self as usize]
    }

    /// The screen so many to the right, going round.
    pub fn after(self, steps: usize) -> Self {
        Self::ALL[(self as usize + steps) % Self::ALL.len()]
    }

    /// Those that have every word of `filter`.
    pub fn rows<'a>(self, known: &'a KnownData, filter: &str) -> Vec<ListRow<'a>> {
        let mut rows = Vec::new();
        match (self, known.catalog()) {
            (Self::Host, Some(catalog)) => {
                let local = || known.members.iter().filter(|member| member.agent.host.is_local);
                let is_unused = |key: &&Key| local().all(|member| member.agent.key != **key);
                rows.extend(local().map(ListRow::Agent));
                rows.extend(catalog.registered.iter().filter(is_unused).map(ListRow::Key));
                rows.extend(catalog.providers.iter().map(ListRow::Provider));
                rows.extend(catalog.runtimes.iter().map(ListRow::Runtime));
            }
            (Self::Agents, _) if known.is_signed_in() => {
                rows.extend(known.members.iter().map(ListRow::Agent));
            }
            (Self::Operations, _) => {
                rows.extend(
                    known.operations.iter().flatten().flatten().rev().map(ListRow::Operation),
                );
            }
            (Self::Plugins, _) => {
                rows.extend(known.plugins.iter().flatten().flatten().map(ListRow::Plugin));
            }
            (Self::Conversations, _) => {
                let listed = known.conversations.iter().flatten();
                rows.extend(listed.flat_map(|it| &it.conversations).map(ListRow::Conversation));
            }
            (Self::Host | Self::Agents, _) => {}
        }
        if !filter.is_empty() {
            rows.retain(|row| has_words(&row.words(), filter));
        }
        rows
    }
}

/// The selection, scrolling and filter of a screen's list.
#[derive(Default)]
pub struct ListState {
    /// The selected row, and the first line that is shown.
    pub at: usize,
    pub top: usize,
    pub filter: TextField,
}

/// One line of a screen's list that can be selected.
#[derive(Clone, Copy)]
pub enum ListRow<'a> {
    Agent(&'a ListedAgent),
    /// Registered, and with no slot.
    Key(&'a Key),
    Provider(&'a Provider),
    Runtime(&'a Runtime),
    Operation(&'a Operation),
    Plugin(&'a PluginInfo),
    Conversation(&'a ConversationRow),
}

/// What stays the same of a row while the list changes around it.
#[derive(PartialEq)]
pub enum RowId {
    Keys(Key, Option<Key>),
    Named(&'static str, String),
}

impl ListRow<'_> {
    pub fn identity(self) -> RowId {
        match self {
            Self::Agent(ListedAgent { agent, .. }) => RowId::Keys(agent.key, Some(agent.host.key)),
            Self::Key(key) => RowId::Keys(*key, None),
            Self::Provider(provider) => RowId::Named("provider", provider.name.to_string()),
            Self::Runtime(runtime) => RowId::Named("runtime", runtime.name.to_string()),
            Self::Operation(operation) => RowId::Named("operation", operation.id.to_string()),
            Self::Plugin(it) => RowId::Named("plugin", format!("{} {:?}", it.name, it.source)),
            Self::Conversation(ConversationRow { report, host }) => {
                RowId::Named("conversation", format!("{} {}", report.record.id, host.key))
            }
        }
    }

    fn words(self) -> String {
        match self {
            Self::Agent(ListedAgent { agent, summary }) => {
                let runtime = summary.runtime.as_ref().map_or("", |runtime| runtime.as_str());
                [agent.name.as_str(), agent.host.name.as_str(), condition(summary), runtime]
                    .join(" ")
            }
            Self::Key(key) => key.to_string(),
            Self::Provider(it) => format!("{} {}", it.name, it.kind),
            Self::Runtime(it) => format!("{} {} {}", it.name, it.harness, it.model),
            Self::Operation(it) => format!("{} {} {} {}", it.verb, it.agent, it.host, it.state),
            Self::Plugin(it) => format!("{} {}", it.name, it.state()),
            Self::Conversation(ConversationRow { report, host }) => {
                let Conversation { id, agent_name, topic, .. } = &report.record;
                let work = if report.unpublished == Some(true) { "unpublished" } else { "" };
                let channel = report.channel();
                format!("{id} {agent_name} {} {channel} {topic} {} {work}", host.name, report.state)
            }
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
