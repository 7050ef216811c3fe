//! The Buzz relay: each identity's link to it, what travels over a link, and a
//! small relay of our own that keeps the same rules.

pub mod assignments;
pub mod channels;
pub mod copying;
pub mod deadline;
pub mod departure;
mod describe;
mod dial;
mod driver;
pub mod embedded;
mod history;
mod link;
pub mod media;
mod pace;
mod quota;
mod requests;
pub mod roles;
mod signatures;
mod types;
mod work;
pub mod wrap;

use std::collections::BTreeSet;

use nostr::filter::MatchEventOptions;
use nostr::{Event, Filter};

pub use describe::{Description, describe};
pub use history::Pages;
pub use link::{Link, Subscription};
pub use pace::Priority;
pub use types::{Fence, FenceRecord, LinkState, Missing, RequestError, SubscriptionItem};

use crate::model::Seconds;
use crate::model::buzz::message::{CHANNEL_TAG, values};

/// The bytes in one frame to the relay. Buzz drops the socket at a larger one.
pub const FRAME_LIMIT: usize = 65_536;

/// How far a stored event's stamp may be from the relay's clock.
pub const EVENT_WINDOW: Seconds = 900;

/// The same for signing in.
pub const AUTH_WINDOW: Seconds = 60;

/// The frames that a link awaits at once. Buzz queues 1,000 for a client and drops
/// the rest, even the EOSE after its own fullest answer.
const AWAITED_LIMIT: usize = 900;

/// In the handshake of a relay that has no rate limits.
const UNMETERED_HEADER: &str = "x-beehive-unmetered";

/// Whether `filter` asks for `event`, by Buzz's rules: an empty list matches
/// nothing, and `implied` says whether an event with no `h` tag, such as a
/// reaction, is in one of the filter's channels. Search is the relay's to judge.
fn matches(filter: &Filter, event: &Event, implied: impl Fn(&BTreeSet<String>) -> bool) -> bool {
    let tagged = filter.generic_tags.iter().all(|(name, wanted)| {
        let mut present = values(event, name.as_str()).peekable();
        if *name == CHANNEL_TAG && present.peek().is_none() {
            return implied(wanted);
        }
        present.any(|value| wanted.contains(value))
    });
    tagged
        && filter.ids.as_ref().is_none_or(|ids| ids.contains(&event.id))
        && filter.authors.as_ref().is_none_or(|authors| authors.contains(&event.pubkey))
        && filter.kinds.as_ref().is_none_or(|kinds| kinds.contains(&event.kind))
        && filter.match_event(event, MatchEventOptions::unmatch().since(true).until(true))
}
