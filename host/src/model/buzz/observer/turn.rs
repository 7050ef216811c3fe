//! Makes one turn's frames. Every text loses its secrets before it is shortened or queued.

use jiff::Timestamp;
use nostr::EventId;
use serde_json::{Value, json};
use uuid::Uuid;

use super::frame::{Frame, FrameKind, FrameScope, map_strings, streamed_text};
use super::usage;
use crate::model::agent::turn::{Hold, TurnEnd};
use crate::model::buzz::message::Thread;
use crate::model::catalog::runtime::Runtime;
use crate::model::money::Spend;
use crate::model::redaction::Redactor;
use crate::model::text::line;

/// The updates that clients show.
const SHOWN: [&str; 6] = [
    "agent_message_chunk",
    "agent_thought_chunk",
    "tool_call",
    "tool_call_update",
    "plan",
    "usage_update",
];
/// Characters that are shown of a session's id.
const SESSION_LIMIT: usize = 200;

/// What passes between the host and a harness in a turn.
#[derive(Clone, Copy)]
pub enum SessionTraffic<'a> {
    Prompt(&'a str),
    /// A further message for the running turn.
    Steering(&'a str),
    /// The `update` of a `session/update`.
    Update(&'a Value),
}

/// Follows one turn.
pub struct TurnFrames {
    scope: FrameScope,
    runtime: Runtime,
    mentions: Vec<EventId>,
    redactor: Redactor,
    /// The message that is being streamed, as an update with no text.
    message: Value,
    /// Its end so far, while that may be the start of a secret.
    held: String,
    was_prompted: bool,
    has_ended: bool,
}

impl TurnFrames {
    pub fn start(
        id: Uuid,
        thread: Thread,
        mentions: Vec<EventId>,
        runtime: Runtime,
        now: Timestamp,
    ) -> (Self, Frame) {
        let root = (!thread.is_top_level()).then_some(thread.root);
        let payload = json!({
            "source": "channel", "triggeringEventIds": mentions, "threadRootEventId": root,
        });
        let turn = Self {
            scope: FrameScope { channel: thread.channel, turn: Some(id), session: None },
            runtime,
            mentions,
            redactor: Redactor::default(),
            message: Value::Null,
            held: String::new(),
            was_prompted: false,
            has_ended: false,
        };
        let started = turn.frame(FrameKind::TurnStarted, payload, now);
        (turn, started)
    }

    /// The turn has its worker, whose secrets `redactor` knows.
    pub fn open(
        &mut self,
        session: &str,
        is_new: bool,
        redactor: Redactor,
        now: Timestamp,
    ) -> Vec<Frame> {
        self.scope.session = Some(line(&redactor.redact(session), SESSION_LIMIT));
        self.redactor = redactor;
        let option = |id: &str, name: &str, category: &str, value: String| {
            json!({
                "id": id, "name": name, "category": category, "type": "select",
                "currentValue": value, "options": [{ "value": value, "name": value }],
            })
        };
        let mut options = vec![option("model", "Model", "model", self.runtime.model.to_string())];
        let effort = self.runtime.effort.map(|effort| effort.to_string());
        options.extend(effort.map(|effort| option("effort", "Effort", "thought_level", effort)));
        let resolved = json!({ "sessionId": self.scope.session, "isNewSession": is_new });
        vec![
            self.frame(FrameKind::SessionResolved, resolved, now),
            self.frame(FrameKind::SessionConfigCaptured, json!({ "configOptions": options }), now),
        ]
    }

    pub fn note(&mut self, traffic: SessionTraffic, now: Timestamp) -> Vec<Frame> {
        let (method, text) = match traffic {
            SessionTraffic::Update(update) => return self.note_update(update, now),
            SessionTraffic::Prompt(text) => ("session/prompt", text),
            SessionTraffic::Steering(text) => ("_session/steering", text),
        };
        self.was_prompted = true;
        let prompt = json!([{ "type": "text", "text": self.redactor.redact(text) }]);
        let params = json!({ "sessionId": self.scope.session, "prompt": prompt });
        let call =
            json!({ "jsonrpc": "2.0", "id": self.scope.turn, "method": method, "params": params });
        vec![self.frame(FrameKind::AcpWrite, call, now)]
    }

    /// Its last frames. None if it has ended already.
    pub fn end(&mut self, end: &TurnEnd, now: Timestamp) -> Option<Vec<Frame>> {
        if std::mem::replace(&mut self.has_ended, true) {
            return None;
        }
        let mut frames = Vec::from_iter(self.end_message(now));
        if self.was_prompted && *end == TurnEnd::Cancelled {
            let result = json!({ "stopReason": "cancelled" });
            let answer = json!({ "jsonrpc": "2.0", "id": self.scope.turn, "result": result });
            frames.push(self.frame(FrameKind::AcpRead, answer, now));
        }
        let failure = match end {
            TurnEnd::Reply { .. } | TurnEnd::Empty | TurnEnd::Cancelled => None,
            TurnEnd::Overdue { error, .. } => Some(("timeout", error)),
            TurnEnd::Crashed(error) => Some(("exited", error)),
            TurnEnd::Faulted(error)
            | TurnEnd::Failed(error)
            | TurnEnd::SessionRefused(error)
            | TurnEnd::Drifted(error)
            | TurnEnd::Held(Hold { error, .. }) => Some(("error", error)),
        };
        frames.push(match failure {
            Some((outcome, error)) => {
                let error = self.redactor.redact(&error.message);
                self.frame(FrameKind::TurnError, json!({ "outcome": outcome, "error": error }), now)
            }
            None => self.frame(FrameKind::TurnCompleted, json!({}), now),
        });
        Some(frames)
    }

    /// The plaintext of its usage event. None if the harness was never prompted.
    pub fn usage(&self, end: &TurnEnd, spend: Option<Spend>, now: Timestamp) -> Option<String> {
        let report = || usage::report(&self.scope, &self.runtime, &self.mentions, end, spend, now);
        self.was_prompted.then(|| report().to_string())
    }

    fn note_update(&mut self, update: &Value, now: Timestamp) -> Vec<Frame> {
        let kind = update["sessionUpdate"].as_str().unwrap_or_default();
        if !self.was_prompted || !SHOWN.contains(&kind) {
            return vec![];
        }
        let clean = |value: &Value| map_strings(value, &|text: &str| self.redactor.redact(text));
        let mut frames = vec![];
        if let Some(text) = streamed_text(update) {
            let mut message = json!({ "sessionUpdate": kind });
            if let id @ Value::String(_) = &update["messageId"] {
                message["messageId"] = clean(id);
            }
            if message != self.message {
                frames.extend(self.end_message(now));
                self.message = message;
            }
            self.held += text;
            let safe = self.redactor.take_safe(&mut self.held);
            frames.extend(self.text_frame(safe, now));
        } else if !kind.ends_with("_chunk") {
            // A harness's own additions are not shown, and some repeat a tool's whole output.
            let fields = update.as_object().into_iter().flatten().filter(|(it, _)| *it != "_meta");
            let fields = fields.map(|(name, field)| (self.redactor.redact(name), clean(field)));
            let update: Value = fields.collect();
            // News of a tool that is running already can come in the middle of a word.
            if kind == "tool_call" {
                frames.extend(self.end_message(now));
            }
            frames.push(self.update_frame(update, now));
        }
        frames
    }

    fn end_message(&mut self, now: Timestamp) -> Option<Frame> {
        let rest = self.redactor.redact(&std::mem::take(&mut self.held));
        self.text_frame(rest, now)
    }

    fn text_frame(&self, text: String, now: Timestamp) -> Option<Frame> {
        let text = Some(text).filter(|text| !text.is_empty())?;
        let mut update = self.message.clone();
        update["content"] = json!({ "type": "text", "text": text });
        Some(self.update_frame(update, now))
    }

    fn update_frame(&self, update: Value, now: Timestamp) -> Frame {
        let params = json!({ "sessionId": self.scope.session, "update": update });
        let message = json!({ "jsonrpc": "2.0", "method": "session/update", "params": params });
        self.frame(FrameKind::AcpRead, message, now)
    }

    fn frame(&self, kind: FrameKind, payload: Value, now: Timestamp) -> Frame {
        Frame::new(now, kind, self.scope.clone(), payload)
    }
}
