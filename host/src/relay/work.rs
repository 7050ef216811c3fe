//! The things that a link can be asked to do, and the frame for each.

use nostr::{Event, EventId, Filter, JsonUtil};
use tokio::sync::{mpsc, oneshot};

use super::pace::Traffic;
use super::{AWAITED_LIMIT, Fence, RequestError, SubscriptionItem};
use crate::model::Result;

/// Unanswered requests of one sort on the wire.
const AT_ONCE: usize = 32;

/// Two pages at once fit the 1,000 frames that Buzz queues for a client before it drops some.
pub(super) const PAGE: usize = 400;

/// One request to the relay, with the way back to whoever made it.
pub(super) enum Work {
    Publish {
        event: EventId,
        frame: String,
        verdict: oneshot::Sender<Result<String, RequestError>>,
    },
    Query {
        filter: Filter,
        page: Page,
        done: oneshot::Sender<Result<Page, RequestError>>,
    },
    Fence(Fence),
    Subscribe {
        filter: Filter,
        reader: mpsc::Sender<ReaderMessage>,
    },
}

/// The relay's answer to one query.
#[derive(Default)]
pub(super) struct Page {
    pub events: Vec<Event>,
    /// How many the relay sent, with those that failed a check.
    pub sent: usize,
}

/// What a subscription's reader is sent.
pub(super) enum ReaderMessage {
    SubscriptionItem(SubscriptionItem),
    /// The last delivery until the reader asks to resume.
    Overrun,
}

pub(super) fn one_page(filter: Filter) -> Filter {
    let limit = filter.limit.map_or(PAGE, |limit| limit.min(PAGE));
    filter.limit(limit)
}

impl Work {
    pub(super) fn traffic(&self) -> Traffic {
        if matches!(self, Self::Publish { .. }) { Traffic::Write } else { Traffic::Read }
    }

    /// Its share of what may be unanswered at once, which is [`AWAITED_LIMIT`] frames.
    pub(super) fn load(&self) -> usize {
        match self {
            Self::Publish { .. } => AWAITED_LIMIT / AT_ONCE,
            Self::Query { filter, .. }
            | Self::Subscribe { filter, .. }
            | Self::Fence(Fence { filter, .. }) => {
                filter.limit.unwrap_or(AWAITED_LIMIT).clamp(AWAITED_LIMIT / AT_ONCE, AWAITED_LIMIT)
            }
        }
    }

    pub(super) fn abandoned(&self) -> bool {
        match self {
            Self::Publish { verdict, .. } => verdict.is_closed(),
            Self::Query { done, .. } => done.is_closed(),
            Self::Subscribe { reader, .. } => reader.is_closed(),
            Self::Fence(_) => false,
        }
    }

    /// The frame that asks for it from the start.
    pub(super) fn begin(&mut self, id: u64) -> String {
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

    pub(super) fn refuse(self, error: RequestError) {
        match (self, error) {
            (Self::Publish { verdict, .. }, error) => _ = verdict.send(Err(error)),
            (Self::Query { done, .. }, error) => _ = done.send(Err(error)),
            (Self::Subscribe { reader, .. }, RequestError::Rejected(reason)) => {
                let _ = reader
                    .try_send(ReaderMessage::SubscriptionItem(SubscriptionItem::Closed(reason)));
            }
            _ => {}
        }
    }
}
