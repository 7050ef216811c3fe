//! A harness that answers as Goose does, since a custom harness cannot be steered.
//!
//! It obeys the prompt's last [`ORDER`], which is also what it sends to the model.

use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{MODEL, request_model, send};
use crate::support::Computer;

pub const ORDER: &str = "Do this: ";
/// An order that begins so makes a commit with the order as its subject, and pushes it.
pub const PUSH: &str = "push";
/// An order that begins so keeps the turn open until it is steered.
pub const WAIT: &str = "wait";
pub const VERSION: &str = "1.52.0";
/// The answer of a turn in which nothing failed.
pub const DONE: &str = "Done.";
/// After a fault, a message may have to wait for the next turn.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

pub fn installed_on(mut computer: Computer) -> Computer {
    let folder = computer.path("bin");
    std::fs::create_dir(&folder).unwrap();
    std::os::unix::fs::symlink(std::env::current_exe().unwrap(), folder.join("goose")).unwrap();
    let path = format!("{}:/usr/bin:/bin", folder.display());
    computer.env.push(("BEEHIVE_SEARCH_PATH", path.into()));
    computer
}

pub fn serve() {
    let (sender, requests) = channel::<Value>();
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            sender.send(serde_json::from_str(&line).unwrap()).unwrap();
        }
    });
    let mut folder = String::new();
    for request in requests.iter().filter(|request| !request["id"].is_null()) {
        let params = &request["params"];
        let options = json!([{ "id": "model", "category": "model", "currentValue": MODEL }]);
        let result = match request["method"].as_str().unwrap_or_default() {
            "initialize" => json!({
                "protocolVersion": 1, "agentInfo": { "name": "goose", "version": VERSION },
                "agentCapabilities": { "loadSession": true },
            }),
            "session/new" => json!({ "sessionId": uuid::Uuid::new_v4(), "configOptions": options }),
            "session/prompt" => take_turn(params, &folder, &requests),
            _ if is_steering(&request) => {
                let error = json!({ "code": -32602, "message": "that run is over" });
                send(json!({ "id": request["id"], "error": error }));
                continue;
            }
            _ => json!({ "configOptions": options }),
        };
        if let Some(named) = params["workingDir"].as_str() {
            folder = named.into();
        }
        send(json!({ "id": request["id"], "result": result }));
    }
}

fn take_turn(params: &Value, folder: &str, requests: &Receiver<Value>) -> Value {
    let tell = |update: Value| {
        let params = json!({ "sessionId": params["sessionId"], "update": update });
        send(json!({ "method": "session/update", "params": params }));
    };
    let run = json!({ "goose": { "activeRunId": "run" } });
    tell(json!({ "sessionUpdate": "session_info_update", "_meta": run }));
    let order = order_in(params);
    ask_model(order);
    let mut text = DONE.to_owned();
    if order.starts_with(PUSH) {
        let script = r#"echo "$0" >>log; git add log; git commit -qm "$0"; git push -q"#;
        let ran = Command::new("sh").args(["-ec", script, order]).current_dir(folder).output();
        let ran = ran.unwrap();
        if !ran.status.success() {
            text = format!("It failed: {}", String::from_utf8_lossy(&ran.stderr));
        }
    } else if order.starts_with(WAIT)
        && let Some(request) = requests.recv_timeout(LONGEST_WAIT).ok().filter(is_steering)
    {
        send(json!({ "id": request["id"], "result": {} }));
        ask_model(order_in(&request["params"]));
    }
    let content = json!({ "type": "text", "text": text });
    tell(json!({ "sessionUpdate": "agent_message_chunk", "content": content }));
    json!({ "stopReason": "end_turn" })
}

fn is_steering(request: &Value) -> bool {
    request["method"] == "_goose/unstable/session/steer"
}

/// Earlier messages come before those that are to be answered.
fn order_in(params: &Value) -> &str {
    let blocks = params["prompt"].as_array().unwrap().iter();
    let mut orders = blocks.filter_map(|block| block["text"].as_str()?.rsplit_once(ORDER));
    orders.next_back().unwrap().1.lines().next().unwrap()
}

/// A push follows a tool call of the model's, which is how the host knows not to repeat its turn.
fn ask_model(order: &str) {
    let messages = json!([{ "role": "user", "content": order }]);
    let mut body = json!({ "model": MODEL, "stream": true, "messages": messages });
    if order.starts_with(PUSH) {
        body["tools"] = json!([{ "type": "function", "function": { "name": "shell" } }]);
    }
    let variable = |name| std::env::var(name).unwrap();
    request_model(&variable("OPENAI_HOST"), &variable("OPENAI_API_KEY"), &body);
}
