//! The things that a link can be asked to do, and the frame for each.

use nostr::{Event, EventId, Filter, JsonUtil};
use tokio::sync::{mpsc, oneshot};

use super::pace::Traffic;
use super::{AWAITED_LIMIT, Fence, Heard, Refusal};
use crate::model::Result;

/// Unanswered requests of one sort on the wire.
const AT_ONCE: usize = 32;

pub enum Work {
    Publish { event: EventId, frame: String, verdict: oneshot::Sender<Result<String, Refusal>> },
    Query { filter: Filter, page: Page, done: oneshot::Sender<Result<Page>> },
    Fence(Fence),
    Subscribe { filter: Filter, reader: mpsc::Sender<Delivery> },
}

#[derive(Default)]
pub struct Page {
    pub events: Vec<Event>,
    /// How many the relay sent, with those that failed a check.
    pub sent: usize,
}

pub enum Delivery {
    Heard(Heard),
    /// The last delivery until the reader asks to resume.
    Overrun,
}

impl Work {
    pub fn traffic(&self) -> Traffic {
        if matches!(self, Self::Publish { .. }) { Traffic::Write } else { Traffic::Read }
    }

    /// Its share of what may be unanswered at once, which is [`AWAITED_LIMIT`] frames.
    pub fn load(&self) -> usize {
        match self {
            Self::Publish { .. } => AWAITED_LIMIT / AT_ONCE,
            Self::Query { filter, .. }
            | Self::Subscribe { filter, .. }
            | Self::Fence(Fence { filter, .. }) => {
                filter.limit.unwrap_or(AWAITED_LIMIT).clamp(AWAITED_LIMIT / AT_ONCE, AWAITED_LIMIT)
            }
        }
    }

    pub fn abandoned(&self) -> bool {
        match self {
            Self::Publish { verdict, .. } => verdict.is_closed(),
            Self::Query { done, .. } => done.is_closed(),
            Self::Subscribe { reader, .. } => reader.is_closed(),
            Self::Fence(_) => false,
        }
    }

    /// The frame that asks for it from the start.
    pub fn begin(&mut self, id: u64) -> String {
        if let Self::Query { page, .. } = self {
            *page = Page::default();
        }
        match self {
            Self::Publish { frame, .. } => frame.clone(),
            Self::Query { filter, .. }
            | Self::Subscribe { filter, .. }
            | Self::Fence(Fence { filter, .. }) => {
                format!(r#"["REQ","{id}",{}]"#, filter.as_json())
            }
        }
    }

    pub fn refuse(self, refusal: Refusal) {
        match (self, refusal) {
            (Self::Publish { verdict, .. }, refusal) => _ = verdict.send(Err(refusal)),
            (Self::Query { done, .. }, refusal) => _ = done.send(Err(refusal.into())),
            (Self::Subscribe { reader, .. }, Refusal::Rejected(reason)) => {
                let _ = reader.try_send(Delivery::Heard(Heard::Closed(reason)));
            }
            _ => {}
        }
    }
}
