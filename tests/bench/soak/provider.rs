//! A provider that answers at once, and tells which turns have reached it.

use std::collections::HashSet;

use axum::body::Bytes;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::harness::MODEL;
use crate::support::soon;

pub struct Provider {
    pub url: String,
    /// The first message of each request.
    asked: watch::Sender<HashSet<String>>,
}

impl Provider {
    /// A request that offers a tool is answered with a call of it.
    pub async fn start() -> Self {
        let asked = watch::Sender::<HashSet<String>>::default();
        let noted = asked.clone();
        let answer = move |body: Bytes| {
            let request: Value = serde_json::from_slice(&body).unwrap();
            let words = request["messages"][0]["content"].as_str().unwrap();
            noted.send_modify(|asked| _ = asked.insert(words.into()));
            let events = events(request["tools"].is_array());
            std::future::ready(([("content-type", "text/event-stream")], events))
        };
        let router = axum::Router::new()
            .route("/v1/chat/completions", axum::routing::post(answer))
            .fallback(async || axum::Json(json!({ "data": [] })));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, asked }
    }

    pub async fn until_asked(&self, words: &str) {
        let mut asked = self.asked.subscribe();
        soon(words, asked.wait_for(|asked| asked.contains(words))).await.unwrap();
    }
}

fn events(calls_a_tool: bool) -> String {
    let function = json!({ "name": "shell", "arguments": "{}" });
    let call = json!({ "index": 0, "id": "1", "type": "function", "function": function });
    let (delta, reason) = match calls_a_tool {
        true => (json!({ "tool_calls": [call] }), "tool_calls"),
        false => (json!({ "content": "bzz" }), "stop"),
    };
    let choice = json!({ "index": 0, "delta": delta, "finish_reason": reason });
    let usage = json!({ "prompt_tokens": 10, "completion_tokens": 1 });
    let chunk = json!({ "model": MODEL, "choices": [choice], "usage": usage });
    format!("data: {chunk}\n\ndata: [DONE]\n\n")
}
