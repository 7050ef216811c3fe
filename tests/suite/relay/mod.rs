//! The relay link, and the embedded relay.
//!
//! The tests in `buzz` hold for a real members-only Buzz relay too: set
//! `BUZZ_TEST_RELAY` to its URL and `BUZZ_TEST_ADMIN` to its owner's secret key.

mod buzz;
mod commands;
mod embedded;
mod faults;
mod newer_kinds;
mod quotas;
mod wire;
mod wraps;

use beehive::relay::{Subscription, SubscriptionItem};
use nostr::Event;

async fn soon<T>(future: impl Future<Output = T>) -> T {
    crate::support::soon("the next step on the socket", future).await
}

async fn next_event(subscription: &mut Subscription) -> Event {
    match soon(subscription.next()).await {
        Some(SubscriptionItem::Event(event)) => *event,
        other => panic!("expected an event, not {other:?}"),
    }
}

async fn goes_live(subscription: &mut Subscription) {
    assert_eq!(soon(subscription.next()).await, Some(SubscriptionItem::Live));
}
