//! Reading what the relay has stored, a page at a time.

use std::collections::BTreeMap;

use nostr::{Event, Filter};

use super::link::Link;
use super::matches;
use super::types::{GATHER_LIMIT, RequestError};
use super::work::{PAGE, Page, Work, one_page, page_after};
use crate::model::buzz::message::weight;

/// The stored matches of one filter, newest page first.
pub struct Pages<'a> {
    link: &'a Link,
    asked: Filter,
    /// What the relay is sent for the next page. None after the last.
    next: Option<Filter>,
}

impl Link {
    /// The newest matching events, at most [`Self::PAGE`], oldest first.
    pub async fn query(&self, filter: Filter) -> Result<Vec<Event>, RequestError> {
        let mut events = self.page(one_page(filter)).await?.events;
        events.sort_by_key(|event| (event.created_at, event.id));
        events.dedup_by_key(|event| event.id);
        Ok(events)
    }

    /// Every matching event, or the newest `limit`, oldest first.
    pub async fn query_all(&self, filter: Filter) -> Result<Vec<Event>, RequestError> {
        let wanted = filter.limit.unwrap_or(usize::MAX);
        let mut pages = self.pages(filter, PAGE.min(wanted));
        let mut found = BTreeMap::new();
        let mut bytes = 0;
        while found.len() < wanted && pages.has_more() {
            for event in pages.next().await? {
                let values = event.tags.iter().flat_map(|tag| tag.as_slice());
                let weight = weight::<Event>(&event.content, values);
                bytes += found.insert((event.created_at, event.id), event).map_or(weight, |_| 0);
            }
            if bytes > GATHER_LIMIT {
                return Err(RequestError::TooMuch);
            }
        }
        let surplus = found.len().saturating_sub(wanted);
        Ok(found.into_values().skip(surplus).collect())
    }

    /// For a reader that keeps little of what it reads. The first page has at most `first` events.
    pub fn pages(&self, filter: Filter, first: usize) -> Pages<'_> {
        let mut sent = filter.clone().limit(first);
        // Buzz applies other tags after the limit, so that a short page would prove nothing.
        sent.generic_tags.retain(|name, _| "dehp".contains(name.as_char()));
        Pages { link: self, asked: filter, next: Some(sent) }
    }

    async fn page(&self, filter: Filter) -> Result<Page, RequestError> {
        let query = |done| Work::Query { filter, page: Page::default(), done };
        self.ask(query).await.map_err(RequestError::Offline)?
    }
}

impl Pages<'_> {
    pub fn has_more(&self) -> bool {
        self.next.is_some()
    }

    /// Pages overlap, so an event can come twice. Of events that share one second, Buzz gives no
    /// way to be sure of over 900.
    pub async fn next(&mut self) -> Result<Vec<Event>, RequestError> {
        let Some(filter) = self.next.take() else { return Ok(vec![]) };
        let mut page = self.link.page(filter.clone()).await?;
        let stamps = page.events.iter().map(|event| event.created_at).collect();
        self.next = page_after(filter, stamps, page.sent);
        page.events.retain(|event| matches(&self.asked, event, |_| true));
        Ok(page.events)
    }
}
