//! One MCP tool call through `beehive pipe`, as a harness makes it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

/// The result's text, after `error: ` if it is one; or `unreachable`.
/// `$cut` in the arguments is sent as half a surrogate pair.
pub fn call(beehive: &str, socket: &str, tool: &str, arguments: Value) -> String {
    let mut pipe = Command::new(beehive)
        .args(["pipe", socket])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut output) =
        (pipe.stdin.take().unwrap(), BufReader::new(pipe.stdout.take().unwrap()).lines());
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    let frames = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": { "name": tool, "arguments": arguments } }),
    ];
    let mut answer = None;
    for frame in frames {
        if writeln!(input, "{}", frame.to_string().replace("$cut", r"\ud83d")).is_ok()
            && frame["id"].is_number()
        {
            answer =
                output.next().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        }
    }
    drop(input);
    pipe.wait().unwrap();
    let Some(Value::Object(mut answer)) = answer else { return "unreachable".into() };
    let result = answer.remove("result").unwrap_or_else(|| panic!("{answer:?}"));
    format!(
        "{}{}",
        if result["isError"] == true { "error: " } else { "" },
        result["content"][0]["text"].as_str().unwrap()
    )
}
