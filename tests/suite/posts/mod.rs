//! What an agent's thread and its record show of a turn: answers, progress and files.

mod activity;
mod answers;
mod files;
mod markdown;
mod progress;
mod record;
mod relay_files;

use serde_json::{Value, json};

use crate::support::Computer;

/// The step with which the fake harness sends these updates. `name` is their cue.
fn sending(computer: &Computer, name: &str, updates: &[Value]) -> String {
    let frame = |update: &Value| {
        let params = json!({ "sessionId": "$session", "update": update });
        let frame = json!({ "jsonrpc": "2.0", "method": "session/update", "params": params });
        frame.to_string().replace("\"$session\"", "$session") + "\n"
    };
    computer.cue(name, updates.iter().map(frame).collect::<String>());
    format!("dump {name} 1")
}

fn command(id: &str, command: &str, status: &str) -> Value {
    json!({
        "sessionUpdate": "tool_call", "toolCallId": id, "kind": "execute", "title": "Shell",
        "status": status, "rawInput": { "command": command },
    })
}

fn saying(text: &str) -> Value {
    json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } })
}
