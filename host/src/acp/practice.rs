//! The practice agent of `beehive demo`: an ACP program with no model.

use std::io::{BufRead, Write};

use serde_json::{Value, json};

use crate::model::buzz::prompt::last_message;
use crate::model::text::line;

/// What it reports in place of a model.
pub const MODEL: &str = "none";

/// Serves standard input and output until either closes.
pub fn serve() -> std::io::Result<()> {
    let mut output = std::io::stdout().lock();
    let mut send = |mut frame: Value| {
        frame["jsonrpc"] = "2.0".into();
        writeln!(output, "{frame}")
    };
    for request in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&request?)?;
        let (id, params) = (&request["id"], &request["params"]);
        let result = match request["method"].as_str() {
            _ if id.is_null() => continue,
            Some("initialize") => {
                let info =
                    json!({ "name": "beehive-practice", "version": env!("CARGO_PKG_VERSION") });
                json!({ "protocolVersion": super::VERSION, "agentInfo": info, "agentCapabilities": {} })
            }
            Some("session/new") => {
                let model = json!({
                    "id": "model", "name": "Model", "category": "model", "type": "select",
                    "currentValue": MODEL, "options": [{ "value": MODEL, "name": "No model" }],
                });
                json!({ "sessionId": uuid::Uuid::new_v4(), "configOptions": [model] })
            }
            Some("session/prompt") => {
                let said = last_message(params["prompt"][0]["text"].as_str().unwrap_or_default());
                let text = format!(
                    "You said “{}”. I am the practice agent and have no model, so that is all I can say.",
                    line(&said, 200),
                );
                let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
                send(
                    json!({ "method": "session/update", "params": { "sessionId": params["sessionId"], "update": update } }),
                )?;
                json!({ "stopReason": "end_turn" })
            }
            _ => {
                send(
                    json!({ "id": id, "error": { "code": -32601, "message": "Method not found" } }),
                )?;
                continue;
            }
        };
        send(json!({ "id": id, "result": result }))?;
    }
    Ok(())
}
