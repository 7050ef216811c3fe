//! An agent's frames that wait to be sent, and what goes into each event.
//!
//! Older desktops pass over a `batch`. So frames go one to an event for as long as that keeps up,
//! which it does unless tools are called in a rush: pieces of one message, or of one tool call,
//! become one frame while they wait.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::control::{ControlFrame, ControlStatus};
use super::frame::{Frame, FrameKind, FrameScope};

/// Bytes of plaintext in one event. NIP-44 pads any more to a size that Buzz's frame cannot hold.
pub const PLAINTEXT_LIMIT: usize = 40_960;
/// Bytes of frames that wait.
pub const QUEUE_LIMIT: usize = 1 << 20;
/// About the bytes that a frame takes besides its payload.
const FRAME_OVERHEAD: usize = 256;
/// With more frames waiting, batches are sent.
const BACKLOG: usize = 12;
/// Clients take a turn for dead after 25 s without a frame.
const LIVENESS: SignedDuration = SignedDuration::from_secs(10);

/// One agent's.
#[derive(Default)]
pub struct FrameQueue {
    waiting: VecDeque<Frame>,
    bytes: usize,
    /// The running turns, each with the time of its latest milestone.
    running: Vec<(FrameScope, Timestamp)>,
    /// The frames that have been numbered.
    seq: u64,
}

impl FrameQueue {
    /// Whether nothing waits, and no turn runs.
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub fn push(&mut self, frame: Frame) {
        let turn = frame.scope.turn;
        if frame.kind == FrameKind::TurnStarted {
            self.running.push((frame.scope.clone(), frame.at));
        } else if frame.kind.ends_turn() {
            self.running.retain(|(scope, _)| scope.turn != turn);
        }
        let last = self.waiting.iter_mut().rfind(|last| last.scope.turn == turn);
        let grown = last.and_then(|last| {
            let before = last.size;
            last.absorb(&frame).then_some((before, last.size))
        });
        match grown {
            Some((before, after)) => self.bytes = self.bytes + after - before,
            None => {
                self.bytes += frame.size + FRAME_OVERHEAD;
                self.waiting.push_back(frame);
            }
        }
        while self.bytes > QUEUE_LIMIT {
            let detail = self.waiting.iter().position(|frame| !frame.kind.is_milestone());
            self.remove(detail.unwrap_or(0));
        }
    }

    /// Adds the signs of life that are due.
    pub fn keep_alive(&mut self, now: Timestamp) {
        let due =
            self.running.iter_mut().filter(|(_, at)| now.duration_since(*at).abs() >= LIVENESS);
        let signs = due.map(|(scope, at)| {
            *at = now;
            Frame::new(now, FrameKind::TurnLiveness, scope.clone(), json!({}))
        });
        signs.collect::<Vec<_>>().into_iter().for_each(|sign| self.push(sign));
    }

    /// Forgets the frames that wait.
    pub fn clear(&mut self) {
        self.waiting.clear();
        self.bytes = 0;
    }

    /// The plaintext of the next event.
    pub fn take(&mut self) -> Option<String> {
        let milestones = self.waiting.iter().filter(|frame| frame.kind.is_milestone()).count();
        // Clients pass over a milestone that is older than a frame which they have had.
        let goes_alone = |frame: &Frame| frame.kind.is_milestone() && milestones <= BACKLOG;
        let is_behind = self.waiting.len() > BACKLOG;
        let first = self.remove(0)?;
        self.seq += 1;
        let mut events = vec![first.numbered(self.seq)];
        // The batch repeats the outer fields of its last frame.
        let room = PLAINTEXT_LIMIT - 8 * FRAME_OVERHEAD;
        let (mut bytes, mut at) = (events[0].to_string().len(), 0);
        while let Some(next) = self.waiting.get(at).filter(|_| is_behind && !goes_alone(&first)) {
            if goes_alone(next) {
                break;
            }
            // A client drops a whole batch if it may not show one channel of it.
            if next.scope.channel != first.scope.channel {
                at += 1;
                continue;
            }
            let event = next.numbered(self.seq + 1);
            bytes += event.to_string().len() + ",".len();
            if bytes > room {
                break;
            }
            self.seq += 1;
            events.push(event);
            self.remove(at);
        }
        let mut outer = events.last()?.clone();
        if events.len() > 1 {
            outer["kind"] = <&str>::from(FrameKind::Batch).into();
            outer["payload"] = json!({ "events": events });
        }
        Some(outer.to_string())
    }

    /// The plaintext of the answer to an order, which waits behind nothing.
    pub fn answer(&mut self, to: &ControlFrame, status: &ControlStatus, now: Timestamp) -> String {
        // It must not seem newer than the frames that it overtakes.
        let at = self.waiting.front().map_or(now, |oldest| oldest.at);
        let scope = FrameScope { channel: to.channel, turn: None, session: None };
        self.seq += 1;
        let frame = Frame::new(at, FrameKind::ControlResult, scope, to.result(status));
        frame.numbered(self.seq).to_string()
    }

    fn remove(&mut self, at: usize) -> Option<Frame> {
        self.waiting.remove(at).inspect(|frame| self.bytes -= frame.size + FRAME_OVERHEAD)
    }
}
