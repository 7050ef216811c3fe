//! The practice agent of `beehive demo`: an ACP program with no model.

use std::io::{BufRead, Write};

use serde_json::json;

use super::frame::Frame;
use crate::model::buzz::prompt::last_message;
use crate::model::text::line;

/// What it reports in place of a model.
pub const MODEL: &str = "none";

/// Serves standard input and output until either closes.
pub fn serve() -> std::io::Result<()> {
    let mut output = std::io::stdout().lock();
    let mut send = |frame: Frame| output.write_all(frame.to_line().as_bytes());
    for input in std::io::stdin().lock().split(b'\n') {
        let frame = Frame::parse(&input?).map_err(std::io::Error::other)?;
        let Some(Frame::Request { id, method, params }) = frame else { continue };
        let result = match method.as_str() {
            "initialize" => {
                let info =
                    json!({ "name": "beehive-practice", "version": env!("CARGO_PKG_VERSION") });
                json!({ "protocolVersion": super::VERSION, "agentInfo": info, "agentCapabilities": {} })
            }
            "session/new" => {
                let model = json!({
                    "id": "model", "name": "Model", "category": "model", "type": "select",
                    "currentValue": MODEL, "options": [{ "value": MODEL, "name": "No model" }],
                });
                json!({ "sessionId": uuid::Uuid::new_v4(), "configOptions": [model] })
            }
            "session/prompt" => {
                let said = last_message(params["prompt"][0]["text"].as_str().unwrap_or_default());
                let text = format!(
                    "You said “{}”. I am the practice agent and have no model, so that is all I can say.",
                    line(&said, 200),
                );
                let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
                let params = json!({ "sessionId": params["sessionId"], "update": update });
                send(Frame::Notification { method: "session/update".into(), params })?;
                json!({ "stopReason": "end_turn" })
            }
            _ => {
                send(Frame::method_not_found(id))?;
                continue;
            }
        };
        send(Frame::Response { id, answer: Ok(result) })?;
    }
    Ok(())
}
