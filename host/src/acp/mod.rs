//! The Agent Client Protocol, version 1, as JSON-RPC lines over a harness's stdio.
//!
//! Contracts read and write the protocol's objects themselves. The host needs a
//! handful of fields and must pass over all it does not know, so frames stay JSON.

pub mod practice;
mod transcript;

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::task::AbortOnDropHandle;

pub use self::transcript::{ANSWER_LIMIT, TurnTranscript, is_content};
use crate::model::json::{VALUE_LIMIT, is_crowded};
use crate::model::{Error, Result};

pub const VERSION: u64 = 1;
/// Bytes in one frame from a harness.
const FRAME_LIMIT: usize = 32 << 20;
/// Frames that wait for a harness that is not reading.
const BACKLOG: usize = 256;

/// Gets a copy of every frame, for a transcript.
pub type Tap = mpsc::UnboundedSender<(Direction, Value)>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Sent,
    Received,
}

pub struct Connection {
    frames: FramedRead<Box<dyn AsyncRead + Send + Sync + Unpin>, AnyDelimiterCodec>,
    outgoing: mpsc::Sender<String>,
    _writer: AbortOnDropHandle<()>,
    last_id: u64,
    tap: Option<Tap>,
}

#[derive(Debug)]
pub enum Incoming {
    /// The `result` or `error` of the call with this id.
    Answer(u64, Result<Value, Value>),
    Update {
        session: String,
        update: Value,
    },
    Permission(Permission),
}

/// A harness waits for leave to use a tool.
#[derive(Debug)]
pub struct Permission {
    id: Value,
    params: Value,
}

impl Connection {
    pub fn new(
        mut stdin: impl AsyncWrite + Send + Unpin + 'static,
        stdout: impl AsyncRead + Send + Sync + Unpin + 'static,
        tap: Option<Tap>,
    ) -> Self {
        let (outgoing, mut lines) = mpsc::channel::<String>(BACKLOG);
        // A closed pipe shows on the reading side.
        let writer = tokio::spawn(async move {
            while let Some(line) = lines.recv().await
                && stdin.write_all(line.as_bytes()).await.is_ok()
            {}
        });
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), vec![], FRAME_LIMIT);
        let frames = FramedRead::new(Box::new(stdout) as Box<_>, codec);
        Self { frames, outgoing, _writer: AbortOnDropHandle::new(writer), last_id: 0, tap }
    }

    pub fn initialize_params() -> Value {
        let info = json!({ "name": "beehive", "version": env!("CARGO_PKG_VERSION") });
        json!({ "protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": info })
    }

    /// Returns the id that the answer will have.
    pub fn call(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    pub fn cancel(&self, session: &str) {
        self.send(json!({ "method": "session/cancel", "params": { "sessionId": session } }));
    }

    /// Allows or rejects this one use, never all to come. With no verdict the request is cancelled.
    pub fn decide(&self, permission: Permission, allow: Option<bool>) {
        let kind = allow.map(|allow| if allow { "allow_once" } else { "reject_once" });
        let mut options = permission.params["options"].as_array().into_iter().flatten();
        let outcome = match options.find(|option| kind.is_some_and(|kind| option["kind"] == kind)) {
            Some(option) => json!({ "outcome": "selected", "optionId": option["optionId"] }),
            None => json!({ "outcome": "cancelled" }),
        };
        self.send(json!({ "id": permission.id, "result": { "outcome": outcome } }));
    }

    /// Cancel-safe. None when the harness has closed its output.
    pub async fn next(&mut self) -> Result<Option<Incoming>> {
        let too_long = |_| Error::invalid(format!("it sent a line over {FRAME_LIMIT} bytes"), "");
        while let Some(line) = self.frames.next().await.transpose().map_err(too_long)? {
            if is_crowded(&line) {
                return Err(Error::invalid(
                    format!("it sent a line of over {VALUE_LIMIT} values"),
                    "",
                ));
            }
            // Harnesses and the libraries in them print banners between frames.
            let Ok(mut frame @ Value::Object(_)) = serde_json::from_slice(&line) else { continue };
            self.copy(Direction::Received, &frame);
            let (id, mut params) = (frame["id"].take(), frame["params"].take());
            match (frame["method"].as_str(), id) {
                (Some("session/update"), Value::Null) if params.is_object() => {
                    let session = params["sessionId"].as_str().unwrap_or_default().into();
                    return Ok(Some(Incoming::Update { session, update: params["update"].take() }));
                }
                (Some(_), Value::Null) => {}
                (Some("session/request_permission"), id) => {
                    return Ok(Some(Incoming::Permission(Permission { id, params })));
                }
                (Some(_), id) => self.send(
                    json!({ "id": id, "error": { "code": -32601, "message": "Method not found" } }),
                ),
                (None, id) => {
                    let Some(id) = id.as_u64() else { continue };
                    let error = frame["error"].take();
                    let answer =
                        if error.is_null() { Ok(frame["result"].take()) } else { Err(error) };
                    return Ok(Some(Incoming::Answer(id, answer)));
                }
            }
        }
        Ok(None)
    }

    /// A harness that has stopped reading loses frames, and so runs into a deadline.
    fn send(&self, mut frame: Value) {
        frame["jsonrpc"] = "2.0".into();
        self.copy(Direction::Sent, &frame);
        let _ = self.outgoing.try_send(format!("{frame}\n"));
    }

    fn copy(&self, direction: Direction, frame: &Value) {
        if let Some(tap) = &self.tap {
            let _ = tap.send((direction, frame.clone()));
        }
    }
}

impl Permission {
    pub fn session(&self) -> &str {
        self.params["sessionId"].as_str().unwrap_or_default()
    }

    pub fn tool_call(&self) -> &Value {
        &self.params["toolCall"]
    }
}
