//! The things that a link can be asked to do, and the frame for each.

use nostr::{Event, EventId, Filter, JsonUtil, Timestamp};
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
        traffic: Traffic,
        /// It is given up where it would have to wait for a quota.
        is_optional: bool,
        verdict: oneshot::Sender<Result<String, RequestError>>,
    },
    Query {
        filter: Filter,
        page: Page,
        done: oneshot::Sender<Result<Page, RequestError>>,
    },
    Fence {
        fence: Fence,
        reading: FenceReading,
    },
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

/// What has come since a fence was last asked for from the start.
#[derive(Default)]
pub(super) struct FenceReading {
    pub has_own: bool,
    /// The last page has ended.
    pub has_history: bool,
    /// The page that is being read, unless that is the first.
    pub older: Option<Box<Filter>>,
    /// Those of that page's records.
    pub stamps: Vec<Timestamp>,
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

/// What to ask for after `filter` has brought `sent` events, with these stamps. None after the last page.
pub(super) fn page_after(
    filter: Filter,
    mut stamps: Vec<Timestamp>,
    sent: usize,
) -> Option<Filter> {
    let size = filter.limit.unwrap_or(PAGE);
    // A backdated event that came live must not pass for the page's end.
    stamps.sort();
    let oldest = *stamps.get(stamps.len().saturating_sub(size)).filter(|_| sent >= size)?;
    if filter.until != Some(oldest) {
        // `until` includes its second, since the page may have ended within it.
        Some(filter.until(oldest).limit(PAGE))
    } else if size < AWAITED_LIMIT {
        Some(filter.limit(AWAITED_LIMIT))
    } else if oldest.is_zero() {
        None
    } else {
        tracing::warn!(
            "over {AWAITED_LIMIT} events are stamped {oldest}; the relay shows no more of them"
        );
        Some(filter.until(oldest - 1).limit(PAGE))
    }
}

impl Work {
    pub(super) fn traffic(&self) -> Traffic {
        if let Self::Publish { traffic, .. } = self { *traffic } else { Traffic::Read }
    }

    pub(super) fn is_write(&self) -> bool {
        matches!(self, Self::Publish { .. })
    }

    pub(super) fn is_optional(&self) -> bool {
        matches!(self, Self::Publish { is_optional: true, .. })
    }

    /// Its share of what may be unanswered at once, which is [`AWAITED_LIMIT`] frames.
    pub(super) fn load(&self) -> usize {
        match self {
            Self::Publish { .. } => AWAITED_LIMIT / AT_ONCE,
            Self::Query { filter, .. }
            | Self::Subscribe { filter, .. }
            | Self::Fence { fence: Fence { filter, .. }, .. } => {
                filter.limit.unwrap_or(AWAITED_LIMIT).clamp(AWAITED_LIMIT / AT_ONCE, AWAITED_LIMIT)
            }
        }
    }

    pub(super) fn abandoned(&self) -> bool {
        match self {
            Self::Publish { verdict, .. } => verdict.is_closed(),
            Self::Query { done, .. } => done.is_closed(),
            Self::Subscribe { reader, .. } => reader.is_closed(),
            Self::Fence { .. } => false,
        }
    }

    /// The frame that asks for it from the start.
    pub(super) fn begin(&mut self, id: u64) -> String {
        match self {
            Self::Query { page, .. } => *page = Page::default(),
            Self::Fence { reading, .. } => *reading = FenceReading::default(),
            Self::Publish { .. } | Self::Subscribe { .. } => {}
        }
        match self {
            Self::Publish { frame, .. } => frame.clone(),
            Self::Query { filter, .. }
            | Self::Subscribe { filter, .. }
            | Self::Fence { fence: Fence { filter, .. }, .. } => {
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
