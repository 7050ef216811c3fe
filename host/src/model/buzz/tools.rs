//! The tools that an agent has through the host.

use nostr::EventId;
use serde::Deserialize;
use serde_json::{Value, json};

/// What the host's own MCP server is called in a harness.
pub const SERVER: &str = "buzz";

/// A call of a built-in tool. A `channel` is a name or an id, and by default the turn's.
#[derive(Debug, Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub enum BuzzCall {
    ReadThread { channel: Option<String>, message: Option<EventId> },
    ReadChannel { channel: Option<String>, limit: Option<usize>, before: Option<u64> },
    Search { channel: Option<String>, query: String },
    ListChannels {},
    ListMembers { channel: Option<String> },
    Post { channel: Option<String>, text: String },
    Reply { channel: Option<String>, message: Option<EventId>, text: String },
    React { channel: Option<String>, message: EventId, emoji: String },
    Edit { channel: Option<String>, message: EventId, text: String },
    Delete { channel: Option<String>, message: EventId },
}

impl BuzzCall {
    pub fn channel(&self) -> Option<&str> {
        match self {
            Self::ListChannels {} => None,
            Self::ReadThread { channel, .. }
            | Self::ReadChannel { channel, .. }
            | Self::Search { channel, .. }
            | Self::ListMembers { channel }
            | Self::Post { channel, .. }
            | Self::Reply { channel, .. }
            | Self::React { channel, .. }
            | Self::Edit { channel, .. }
            | Self::Delete { channel, .. } => channel.as_deref(),
        }
    }
}

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub only_reads: bool,
    /// A name that ends in `?` is optional.
    arguments: &'static [&'static str],
}

const fn tool(
    name: &'static str,
    only_reads: bool,
    arguments: &'static [&'static str],
    description: &'static str,
) -> Tool {
    Tool { name, description, only_reads, arguments }
}

pub const BUILT_IN: &[Tool] = &[
    tool(
        "read_thread",
        true,
        &["channel?", "message?"],
        "Read a Buzz thread: this one, or the one that a message is in.",
    ),
    tool(
        "read_channel",
        true,
        &["channel?", "limit?", "before?"],
        "Read a Buzz channel's latest messages, oldest first.",
    ),
    tool(
        "search",
        true,
        &["query", "channel?"],
        "Find those of a Buzz channel's last 2,000 messages that have every word of the query.",
    ),
    tool("list_channels", true, &[], "List the Buzz channels that you can use in this turn."),
    tool("list_members", true, &["channel?"], "List the members of a Buzz channel."),
    tool("post", false, &["text", "channel?"], "Begin a new thread in a Buzz channel."),
    tool(
        "reply",
        false,
        &["text", "message?", "channel?"],
        "Post in a Buzz thread now. Your final message is posted in this thread anyway.",
    ),
    tool("react", false, &["message", "emoji", "channel?"], "React to a Buzz message."),
    tool(
        "edit",
        false,
        &["message", "text", "channel?"],
        "Replace the text of a Buzz message of your own.",
    ),
    tool("delete", false, &["message", "channel?"], "Delete a Buzz message of your own."),
];

pub const BRIDGED: &[Tool] = &[tool(
    "buzz",
    false,
    &["argv", "stdin?"],
    "Run the `buzz` CLI as yourself. Your shell has no `buzz`: use this for every such command.",
)];

impl Tool {
    pub fn schema(&self) -> Value {
        let describe = |name: &str| match name {
            "channel" => {
                json!({ "type": "string", "description": "A channel's name or id. Default: this one." })
            }
            "message" => json!({ "type": "string", "description": "A message's id, in hex." }),
            "limit" => {
                json!({ "type": "integer", "description": "How many messages: 50 by default, 200 at most." })
            }
            "before" => {
                json!({ "type": "integer", "description": "Only messages up to this Unix time." })
            }
            "argv" => {
                json!({ "type": "array", "items": { "type": "string" }, "description": "The arguments after `buzz`." })
            }
            _ => json!({ "type": "string" }),
        };
        let names = self.arguments.iter().map(|name| name.trim_end_matches('?'));
        let properties: serde_json::Map<_, _> =
            names.map(|name| (name.into(), describe(name))).collect();
        let required: Vec<_> = self.arguments.iter().filter(|name| !name.ends_with('?')).collect();
        json!({ "type": "object", "properties": properties, "required": required })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_schema_describes_its_call() {
        for tool in BUILT_IN {
            let example = |(name, schema): (&String, &Value)| {
                (
                    name.clone(),
                    if schema["type"] == "integer" { json!(1) } else { json!("0".repeat(64)) },
                )
            };
            let schema = tool.schema();
            let all: serde_json::Map<_, _> =
                schema["properties"].as_object().unwrap().iter().map(example).collect();
            let mut least = all.clone();
            least.retain(|name, _| schema["required"].as_array().unwrap().contains(&json!(name)));
            for arguments in [all, least] {
                serde_json::from_value::<BuzzCall>(
                    json!({ "name": tool.name, "arguments": arguments }),
                )
                .unwrap();
            }
        }
    }
}
