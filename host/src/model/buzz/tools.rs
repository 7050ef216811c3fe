//! The tools that an agent has through the host.
//!
//! The doc comments of the calls and of their arguments are what the model is told.

use nostr::EventId;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// What the host's own MCP server is called in a harness.
pub const SERVER: &str = "buzz";

const CHANNEL: &str = "A channel's name or id. Default: this one.";
const MESSAGE: &str = "A message's id, in hex.";

/// A call of a built-in tool. A `channel` is a name or an id, and by default the turn's.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub enum BuzzCall {
    /// Read a Buzz thread: this one, or the one that a message is in.
    #[schemars(extend("readOnly" = true))]
    ReadThread {
        #[schemars(description = CHANNEL)]
        channel: Option<String>,
        #[schemars(description = MESSAGE, with = "Option<String>")]
        message: Option<EventId>,
    },
    /// Read a Buzz channel's latest messages, oldest first.
    #[schemars(extend("readOnly" = true))]
    ReadChannel {
        #[schemars(description = CHANNEL)]
        channel: Option<String>,
        /// How many messages: 50 by default, 200 at most.
        limit: Option<usize>,
        /// Only messages up to this Unix time.
        before: Option<u64>,
    },
    /// Find those of a Buzz channel's last 2,000 messages that have every word of the query.
    #[schemars(extend("readOnly" = true))]
    Search {
        #[schemars(description = CHANNEL)]
        channel: Option<String>,
        query: String,
    },
    /// List the Buzz channels that you can use in this turn.
    #[schemars(extend("readOnly" = true))]
    ListChannels {},
    /// List the members of a Buzz channel.
    #[schemars(extend("readOnly" = true))]
    ListMembers {
        #[schemars(description = CHANNEL)]
        channel: Option<String>,
    },
    /// Keep a short note that you are given in this channel's other threads. The same name replaces it, and an empty text forgets it.
    Remember {
        name: String,
        text: String,
        /// In every channel. Your owner is asked first.
        everywhere: Option<bool>,
    },
    /// Read a note of yours, or list their names.
    #[schemars(extend("readOnly" = true))]
    Recall { name: Option<String> },
    /// Be woken in this thread later, with your note. It replaces your last call; 0 minutes cancels.
    WakeLater { minutes: u64, note: Option<String> },
    /// Begin a new thread in a Buzz channel.
    Post {
        #[schemars(description = CHANNEL)]
        channel: Option<String>,
        text: String,
    },
    /// Post in a Buzz thread now. Your final message is posted in this thread anyway.
    Reply {
        #[schemars(description = CHANNEL)]
        channel: Option<String>,
        #[schemars(description = MESSAGE, with = "Option<String>")]
        message: Option<EventId>,
        text: String,
    },
    /// Post files, images or your changes in this Buzz thread now. Nobody can open a path that you only name.
    Attach {
        /// Up to 10 files in your working folder or in $TMPDIR.
        #[serde(default)]
        paths: Vec<String>,
        /// Attach a diff of all that you have changed in your clone.
        diff: Option<bool>,
        /// Words to go with them.
        text: Option<String>,
    },
    /// React to a Buzz message.
    React {
        #[schemars(description = CHANNEL)]
        channel: Option<String>,
        #[schemars(description = MESSAGE, with = "String")]
        message: EventId,
        emoji: String,
    },
    /// Replace the text of a Buzz message of your own.
    Edit {
        #[schemars(description = CHANNEL)]
        channel: Option<String>,
        #[schemars(description = MESSAGE, with = "String")]
        message: EventId,
        text: String,
    },
    /// Delete a Buzz message of your own.
    Delete {
        #[schemars(description = CHANNEL)]
        channel: Option<String>,
        #[schemars(description = MESSAGE, with = "String")]
        message: EventId,
    },
}

/// A call of the one tool that an agent has under `buzz-acp`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub enum BridgedCall {
    /// Run the `buzz` CLI as yourself. Your shell has no `buzz`: use this for every such command.
    Buzz {
        /// The arguments after `buzz`.
        argv: Vec<String>,
        stdin: Option<String>,
    },
}

/// A tool as an MCP server lists it.
#[derive(Clone, Debug)]
pub struct ToolDescription {
    pub name: String,
    pub description: String,
    pub only_reads: bool,
    /// The JSON Schema of its arguments.
    pub schema: Map<String, Value>,
}

impl BuzzCall {
    pub fn channel(&self) -> Option<&str> {
        match self {
            Self::ListChannels {}
            | Self::Remember { .. }
            | Self::Recall { .. }
            | Self::WakeLater { .. }
            | Self::Attach { .. } => None,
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

impl ToolDescription {
    /// One for each case of `Calls`, which is [`BuzzCall`] or [`BridgedCall`].
    pub fn all_of<Calls: JsonSchema>() -> Vec<Self> {
        let calls = SchemaSettings::default().into_generator().into_root_schema_for::<Calls>();
        calls.as_value()["oneOf"].as_array().into_iter().flatten().map(Self::of_case).collect()
    }

    fn of_case(case: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let arguments = &case["properties"]["arguments"];
        let properties = arguments["properties"].as_object().into_iter().flatten();
        let schema = [
            ("type", "object".into()),
            ("properties", properties.map(|(name, schema)| (name, brief(schema))).collect()),
            ("required", arguments.get("required").cloned().unwrap_or(json!([]))),
        ];
        Self {
            name: text(&case["properties"]["name"]["const"]),
            description: text(&case["description"]),
            only_reads: case["readOnly"] == true,
            schema: schema.into_iter().map(|(key, value)| (key.into(), value)).collect(),
        }
    }
}

/// An argument's schema without `null`, formats and bounds. Every model request repeats
/// it, and some providers refuse a list of types.
fn brief(schema: &Value) -> Value {
    let kept = ["type", "items", "description"].into_iter().filter_map(|key| {
        let value = schema.get(key)?;
        Some((key, value.get(0).unwrap_or(value).clone()))
    });
    kept.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_schema_describes_its_call() {
        let tools = ToolDescription::all_of::<BuzzCall>();
        assert_eq!(tools.len(), 14);
        for ToolDescription { name, schema, .. } in tools {
            let example = |(name, schema): (&String, &Value)| {
                let value = match schema["type"].as_str() {
                    Some("integer") => json!(1),
                    Some("boolean") => json!(true),
                    Some("array") => json!([]),
                    _ => json!("0".repeat(64)),
                };
                (name.clone(), value)
            };
            let all: Map<_, _> =
                schema["properties"].as_object().unwrap().iter().map(example).collect();
            let mut least = all.clone();
            least.retain(|name, _| schema["required"].as_array().unwrap().contains(&json!(name)));
            for arguments in [all, least] {
                serde_json::from_value::<BuzzCall>(json!({ "name": name, "arguments": arguments }))
                    .unwrap();
            }
        }
    }

    #[test]
    fn a_schema_has_only_what_a_model_needs() {
        let tools = ToolDescription::all_of::<BuzzCall>();
        let readers = tools.iter().filter(|tool| tool.only_reads).map(|tool| &tool.name);
        assert!(readers.eq([
            "read_thread",
            "read_channel",
            "search",
            "list_channels",
            "list_members",
            "recall"
        ]));
        assert_eq!(
            tools[1].schema["properties"]["before"],
            json!({ "type": "integer", "description": "Only messages up to this Unix time." })
        );
        let [cli] = &ToolDescription::all_of::<BridgedCall>()[..] else { panic!() };
        assert!(cli.name == "buzz" && cli.description.starts_with("Run the `buzz` CLI"));
        let argv = json!({ "type": "array", "items": { "type": "string" }, "description": "The arguments after `buzz`." });
        let properties = json!({ "argv": argv, "stdin": { "type": "string" } });
        assert_eq!(
            Value::from(cli.schema.clone()),
            json!({ "type": "object", "properties": properties, "required": ["argv"] })
        );
    }
}
