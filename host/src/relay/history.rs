//! Reading what the relay has stored, a page at a time.

use std::collections::BTreeMap;

use nostr::{Event, Filter};

use super::work::{Page, Work};
use super::{AWAITED_LIMIT, Link, matches};
use crate::model::{Error, Result};

impl Link {
    /// The stored events that one query or subscription brings. Two at once fit
    /// the 1,000 frames that Buzz queues for a client before it drops some.
    pub const PAGE: usize = 400;
    /// The bytes of events that [`Self::query_all`] gathers.
    pub const GATHER_LIMIT: usize = 128 << 20;

    /// The newest matching events, at most [`Self::PAGE`], oldest first.
    pub async fn query(&self, filter: Filter) -> Result<Vec<Event>> {
        let mut events = self.page(one_page(filter)).await?.events;
        events.sort_by_key(|event| (event.created_at, event.id));
        events.dedup_by_key(|event| event.id);
        Ok(events)
    }

    /// Every matching event, or the newest `limit`, oldest first. Of events that
    /// share one second, Buzz gives no way to be sure of over 900.
    pub async fn query_all(&self, mut filter: Filter) -> Result<Vec<Event>> {
        let wanted = filter.limit.unwrap_or(usize::MAX);
        // Buzz applies other tags after the limit, so that a short page would prove nothing.
        let asked = filter.clone();
        filter.generic_tags.retain(|name, _| "dehp".contains(name.as_char()));
        let (mut found, mut bytes) = (BTreeMap::new(), 0);
        let mut size = Self::PAGE.min(wanted);
        while found.len() < wanted {
            let page = self.page(filter.clone().limit(size)).await?;
            // A backdated event that came live must not pass for the page's end.
            let mut stamps: Vec<_> = page.events.iter().map(|event| event.created_at).collect();
            stamps.sort();
            let oldest = stamps.get(stamps.len().saturating_sub(size)).copied();
            for event in page.events.into_iter().filter(|event| matches(&asked, event, |_| true)) {
                let weight = weight(&event);
                bytes += found.insert((event.created_at, event.id), event).map_or(weight, |_| 0);
            }
            if bytes > Self::GATHER_LIMIT {
                let message =
                    format!("the relay has over {} MiB of such events", Self::GATHER_LIMIT >> 20);
                return Err(Error::invalid(message, "ask for a shorter time"));
            }
            let Some(oldest) = oldest.filter(|_| page.sent >= size) else { break };
            // `until` includes its second, since the page may have ended within it.
            if filter.until != Some(oldest) {
                (filter.until, size) = (Some(oldest), Self::PAGE);
            } else if size < AWAITED_LIMIT {
                size = AWAITED_LIMIT;
            } else if oldest.is_zero() {
                break;
            } else {
                tracing::warn!(
                    "over {AWAITED_LIMIT} events are stamped {oldest}; the relay shows no more of them"
                );
                (filter.until, size) = (Some(oldest - 1), Self::PAGE);
            }
        }
        let surplus = found.len().saturating_sub(wanted);
        Ok(found.into_values().skip(surplus).collect())
    }

    async fn page(&self, filter: Filter) -> Result<Page> {
        self.ask(|done| Work::Query { filter, page: Page::default(), done }).await?
    }
}

pub fn one_page(filter: Filter) -> Filter {
    let limit = filter.limit.map_or(Link::PAGE, |limit| limit.min(Link::PAGE));
    filter.limit(limit)
}

/// About what an event takes in memory.
fn weight(event: &Event) -> usize {
    let tags = event
        .tags
        .iter()
        .flat_map(|tag| tag.as_slice())
        .map(|value| size_of::<String>() + value.len());
    size_of::<Event>() + event.content.len() + tags.sum::<usize>()
}
