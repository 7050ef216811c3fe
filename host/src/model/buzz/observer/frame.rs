//! One thing that has happened in a turn, as Buzz's clients read it.

use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

/// Bytes in a frame's payload, as JSON.
pub const PAYLOAD_LIMIT: usize = 32 << 10;
/// The lengths to which a payload's strings are cut, one after another until it fits.
const STRING_LIMITS: [usize; 3] = [16_000, 2_000, 200];
/// Items that are kept of a list or an object.
const ITEM_LIMIT: usize = 100;

/// A frame before it has its number.
#[derive(Clone)]
pub struct Frame {
    pub(super) at: Timestamp,
    pub(super) kind: FrameKind,
    pub(super) scope: FrameScope,
    payload: Value,
    /// The bytes of `payload`.
    pub(super) size: usize,
}

/// What a frame is about.
#[derive(Clone)]
pub(super) struct FrameScope {
    pub channel: Uuid,
    pub turn: Option<Uuid>,
    pub session: Option<String>,
}

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum FrameKind {
    TurnStarted,
    TurnLiveness,
    TurnCompleted,
    TurnError,
    SessionResolved,
    SessionConfigCaptured,
    /// A message to the harness.
    AcpWrite,
    /// A message from it.
    AcpRead,
    ControlResult,
    Batch,
}

impl FrameKind {
    /// Whether clients show an agent as working by it.
    pub(super) fn is_milestone(self) -> bool {
        matches!(self, Self::TurnStarted | Self::TurnLiveness) || self.ends_turn()
    }

    pub(super) fn ends_turn(self) -> bool {
        matches!(self, Self::TurnCompleted | Self::TurnError)
    }
}

impl Frame {
    /// Shortens `payload` to fit, so its secrets must be gone already.
    pub(super) fn new(at: Timestamp, kind: FrameKind, scope: FrameScope, payload: Value) -> Self {
        let versions = STRING_LIMITS.iter().map(|limit| shortened(&payload, *limit));
        let mut sized = versions.map(|payload| (payload.to_string().len(), payload));
        let (size, payload) = sized.find(|(size, _)| *size <= PAYLOAD_LIMIT).unwrap_or_else(|| {
            let notice = json!({ "elided": "too large" });
            (notice.to_string().len(), notice)
        });
        Self { at, kind, scope, payload, size }
    }

    pub(super) fn numbered(&self, seq: u64) -> Value {
        json!({
            "seq": seq,
            "timestamp": format!("{:.3}", self.at),
            "kind": <&str>::from(self.kind),
            "agentIndex": 0,
            "channelId": self.scope.channel,
            "sessionId": self.scope.session,
            "turnId": self.scope.turn,
            "payload": self.payload,
        })
    }

    /// Takes in `next`, the next frame of its turn, if that is more of the same message or tool
    /// call and both fit.
    pub(super) fn absorb(&mut self, next: &Self) -> bool {
        let new = &next.payload["params"]["update"];
        let Some(old) = self.payload.pointer_mut("/params/update") else { return false };
        let is_same = |field: &str| old[field] == new[field];
        if let (Some(_), Some(more)) = (streamed_text(old), streamed_text(new)) {
            let size = self.size + new["content"]["text"].to_string().len() - "\"\"".len();
            let fits = is_same("sessionUpdate") && is_same("messageId") && size <= PAYLOAD_LIMIT;
            if let (true, Value::String(text)) = (fits, &mut old["content"]["text"]) {
                text.push_str(more);
                self.size = size;
            }
            return fits;
        }
        let is_more = new["sessionUpdate"] == "tool_call_update" && is_same("toolCallId");
        let (true, Some(fields), Some(news)) = (is_more, old.as_object(), new.as_object()) else {
            return false;
        };
        // In ACP, an update replaces the fields that it has.
        let mut merged = fields.clone();
        let news = news.iter().filter(|(name, value)| *name != "sessionUpdate" && !value.is_null());
        merged.extend(news.map(|(name, value)| (name.clone(), value.clone())));
        let merged = Value::Object(merged);
        let size = self.size + merged.to_string().len() - old.to_string().len();
        if size <= PAYLOAD_LIMIT {
            (*old, self.size) = (merged, size);
        }
        size <= PAYLOAD_LIMIT
    }
}

/// The text of an update that is a piece of a message or a thought.
pub(super) fn streamed_text(update: &Value) -> Option<&str> {
    let is_chunk = update["sessionUpdate"].as_str().is_some_and(|kind| kind.ends_with("_chunk"));
    update["content"]["text"].as_str().filter(|_| is_chunk)
}

/// `value` with `change` applied to each of its strings and names, and without the ends of long lists.
pub(super) fn map_strings(value: &Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => {
            items.iter().take(ITEM_LIMIT).map(|item| map_strings(item, change)).collect()
        }
        Value::Object(fields) => {
            let fields = fields.iter().take(ITEM_LIMIT);
            fields.map(|(name, field)| (change(name), map_strings(field, change))).collect()
        }
        other => other.clone(),
    }
}

/// Clients know a shortened text by this mark.
fn shortened(value: &Value, limit: usize) -> Value {
    map_strings(value, &|text: &str| {
        if text.len() <= limit {
            return text.into();
        }
        let head = text.floor_char_boundary(limit / 2);
        let tail = text.ceil_char_boundary(text.len() - limit / 2);
        format!("{}…[elided {} bytes]…{}", &text[..head], tail - head, &text[tail..])
    })
}
