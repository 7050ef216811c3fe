//! JSON-RPC 2.0, one frame to a line.

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::AsyncRead;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};

use super::drops::DropLog;
use crate::model::json::{self, JsonError};

/// Bytes in an id. It is kept for as long as its request waits.
pub(super) const ID_LIMIT: usize = 1024;

/// One JSON-RPC message.
#[derive(Clone, Debug, PartialEq)]
pub enum Frame {
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// The `result` or `error` of the request with this id.
    Response {
        id: Value,
        answer: Result<Value, Value>,
    },
}

/// Why a stream of frames cannot be read any further.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("it sent a line over {0} bytes")]
    TooLong(usize),
    #[error("it sent a line that {0}")]
    Json(#[source] JsonError),
    #[error("it cannot be read: {0}")]
    Io(#[source] std::io::Error),
}

/// Reads frames, and passes over the other lines that programs print between them.
pub struct FrameReader {
    lines: FramedRead<Box<dyn AsyncRead + Send + Sync + Unpin>, AnyDelimiterCodec>,
    drops: DropLog,
}

impl Frame {
    /// None for a line that is no frame.
    pub(super) fn parse(line: &[u8]) -> Result<Option<Self>, FrameError> {
        let mut fields = match json::parse(line) {
            Ok(Value::Object(fields)) => fields,
            Ok(_) | Err(JsonError::Malformed(_)) => return Ok(None),
            Err(crowded @ JsonError::Crowded) => return Err(FrameError::Json(crowded)),
        };
        let mut take = |name| fields.remove(name).unwrap_or_default();
        let id = take("id");
        let has_id = id.is_number() || id.as_str().is_some_and(|id| id.len() <= ID_LIMIT);
        Ok(match take("method") {
            Value::String(method) if has_id => {
                Some(Self::Request { id, method, params: take("params") })
            }
            Value::String(method) if id.is_null() => {
                Some(Self::Notification { method, params: take("params") })
            }
            Value::Null if has_id => {
                let error = take("error");
                let answer = if error.is_null() { Ok(take("result")) } else { Err(error) };
                Some(Self::Response { id, answer })
            }
            _ => None,
        })
    }

    /// The answer to a request for a method that is not served.
    pub fn method_not_found(id: Value) -> Self {
        Self::Response { id, answer: Err(json!({ "code": -32601, "message": "Method not found" })) }
    }

    pub(super) fn to_json(&self) -> Value {
        let mut json = match self {
            Self::Request { id, method, params } => {
                json!({ "id": id, "method": method, "params": params })
            }
            Self::Notification { method, params } => json!({ "method": method, "params": params }),
            Self::Response { id, answer: Ok(result) } => json!({ "id": id, "result": result }),
            Self::Response { id, answer: Err(error) } => json!({ "id": id, "error": error }),
        };
        json["jsonrpc"] = "2.0".into();
        json
    }

    /// As it is sent, with its line break.
    pub fn to_line(&self) -> String {
        self.to_json().to_string() + "\n"
    }

    /// What it is, for a log, with nothing of what it holds.
    pub fn describe(&self) -> String {
        match self {
            Self::Request { method, .. } => format!("the request `{method}`"),
            Self::Notification { method, .. } => format!("the notification `{method}`"),
            Self::Response { id, .. } => format!("the answer to request {id}"),
        }
    }
}

impl FrameReader {
    /// `limit` is the bytes in one line.
    pub fn new(
        input: impl AsyncRead + Send + Sync + Unpin + 'static,
        limit: usize,
        drops: DropLog,
    ) -> Self {
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), vec![], limit);
        Self { lines: FramedRead::new(Box::new(input), codec), drops }
    }

    /// Cancel-safe. None at the end of the input.
    pub async fn next(&mut self) -> Result<Option<Frame>, FrameError> {
        while let Some(line) = self.lines.next().await {
            let line = line.map_err(|error| match error {
                AnyDelimiterCodecError::MaxChunkLengthExceeded => {
                    FrameError::TooLong(self.lines.decoder().max_length())
                }
                AnyDelimiterCodecError::Io(error) => FrameError::Io(error),
            })?;
            match Frame::parse(&line)? {
                Some(frame) => return Ok(Some(frame)),
                None if line.trim_ascii().is_empty() => {}
                None => self.drops.note_line("a line that is no JSON-RPC frame", &line),
            }
        }
        Ok(None)
    }
}
