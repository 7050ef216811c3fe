//! The least that an ACP program can do, so that only its host is measured.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const ARGUMENT: &str = "serve-acp";
pub const MODEL: &str = "the-model";
/// A prompt that has this is answered with the [`StreamTimes`] of its model request.
pub const TIME_IT: &str = "Time the tokens.";
/// The rest of a line that has this is run by a shell, whose output is the answer.
pub const RUN: &str = "Run this: ";
/// The rest of a line that has this is a tool of the host's and its arguments. The answer is
/// [`CALLED`], or the tool's error.
pub const CALL: &str = "Call this: ";
pub const CALLED: &str = "Called.";

/// When a stream's tokens reached the harness, from the sending of its request.
#[derive(Default, Serialize, Deserialize)]
pub struct StreamTimes {
    pub tokens: usize,
    pub first: Duration,
    pub last: Duration,
    pub longest_gap: Duration,
    /// When the gateway ended the response.
    pub end: Duration,
}

/// With a gateway in its environment, it makes one model request in each turn.
pub fn serve() {
    let mut folder = String::new();
    let mut tools = Value::Null;
    for line in std::io::stdin().lines() {
        let request = serde_json::from_str::<Value>(&line.unwrap()).unwrap();
        let model = json!({ "id": "model", "category": "model", "type": "select", "currentValue": MODEL, "options": [{ "value": MODEL }] });
        if let Some(named) = request["params"]["cwd"].as_str() {
            folder = named.into();
            tools = request["params"]["mcpServers"][0].clone();
        }
        let result = match request["method"].as_str().unwrap_or_default() {
            _ if request["id"].is_null() => continue,
            "initialize" => json!({
                "protocolVersion": 1, "agentInfo": { "name": "bench", "version": "1.0.0" },
                "agentCapabilities": { "loadSession": true },
            }),
            "session/new" => json!({ "sessionId": uuid::Uuid::new_v4(), "configOptions": [model] }),
            "session/load" => json!({ "configOptions": [model] }),
            "session/prompt" => {
                let gateway = std::env::var("GATEWAY_URL").ok();
                let text = gateway
                    .map(|url| ask_model(&url))
                    .filter(|_| request["params"].to_string().contains(TIME_IT))
                    .map(|times| json!(times).to_string());
                let prompt = request["params"]["prompt"][0]["text"].as_str().unwrap();
                let text = text.or_else(|| call(prompt, &tools));
                let text = text.or_else(|| run(prompt, &folder)).unwrap_or("Done.".into());
                let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
                let params =
                    json!({ "sessionId": request["params"]["sessionId"], "update": update });
                send(json!({ "method": "session/update", "params": params }));
                json!({ "stopReason": "end_turn" })
            }
            _ => json!({}),
        };
        send(json!({ "id": request["id"], "result": result }));
    }
}

pub fn send(mut frame: Value) {
    frame["jsonrpc"] = "2.0".into();
    // Its host may have been ended in mid-turn.
    let _ = writeln!(std::io::stdout(), "{frame}");
}

fn run(prompt: &str, folder: &str) -> Option<String> {
    let script = prompt.rsplit_once(RUN)?.1.lines().next()?;
    let ran = Command::new("sh").args(["-c", script]).current_dir(folder).output().unwrap();
    Some(String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap())
}

fn call(prompt: &str, server: &Value) -> Option<String> {
    let (tool, arguments) = prompt.rsplit_once(CALL)?.1.lines().next()?.split_once(' ')?;
    let (pipe, socket) = (server["command"].as_str()?, server["args"][1].as_str()?);
    let result = crate::support::mcp::call(pipe, socket, tool, arguments.parse().ok()?);
    let has_failed = result.starts_with("error: ") || result == "unreachable";
    Some(if has_failed { result } else { CALLED.into() })
}

fn ask_model(gateway: &str) -> StreamTimes {
    let body = json!({ "model": MODEL, "stream": true, "messages": [] });
    request_model(gateway, &std::env::var("GATEWAY_TOKEN").unwrap(), &body)
}

pub fn request_model(gateway: &str, token: &str, body: &Value) -> StreamTimes {
    let (address, body) = (gateway.trim_start_matches("http://"), body.to_string());
    let request = format!(
        "POST /v1/chat/completions HTTP/1.0\r\nAuthorization: Bearer {token}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut stream = TcpStream::connect(address).unwrap();
    let began = Instant::now();
    stream.write_all(request.as_bytes()).unwrap();
    let mut times = StreamTimes::default();
    let mut response = String::new();
    for line in BufReader::new(stream).lines().map(Result::unwrap) {
        if line.contains("bzz") {
            let now = began.elapsed();
            match times.tokens {
                0 => times.first = now,
                _ => times.longest_gap = times.longest_gap.max(now - times.last),
            }
            times.tokens += 1;
            times.last = now;
        }
        response += &line;
    }
    assert!(response.contains("[DONE]"), "{response}");
    StreamTimes { end: began.elapsed(), ..times }
}
