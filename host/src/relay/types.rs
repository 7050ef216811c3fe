//! What a link tells its callers.

use std::sync::Arc;

use nostr::{Event, Filter};
use serde::{Deserialize, Serialize};

use crate::model::Error;

/// Whether a link has a connection on which it is signed in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkState {
    /// The first attempt is under way.
    Connecting,
    Connected,
    /// Why the last attempt or connection failed. The link keeps trying, unless a fence closed it.
    Down(Error),
}

/// How a refusal for a spent quota begins.
pub(super) const RATE_LIMITED: &str = "rate-limited:";

/// The bytes of events that one query gathers.
pub(super) const GATHER_LIMIT: usize = 128 << 20;

/// Why an event is not known to be on the relay, or a query has no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    /// The event's stamp is outside the relay's window. An earlier try may have been stored.
    #[error("the relay refused an event stamped too far from its own time")]
    TooOld,
    /// With the relay's reason. Asking again will not help.
    #[error("the relay refused: {0}")]
    Rejected(String),
    #[error("the relay has over {} MiB of such events", GATHER_LIMIT >> 20)]
    TooMuch,
    /// There was no verdict, so an event may have been stored. Send the same one again.
    #[error(transparent)]
    Offline(Error),
}

/// What a subscription gives its reader.
#[derive(Debug, PartialEq, Eq)]
pub enum SubscriptionItem {
    Event(Box<Event>),
    /// New events flow from here on. Before this there may be a gap, which a query fills.
    Live,
    /// The relay ended the subscription for good, with this reason.
    Closed(String),
}

/// What a link must read, on every connection, before it asks or says anything else.
#[derive(Clone)]
pub struct Fence {
    pub filter: Filter,
    /// Is given each match, stored or live.
    pub judge: Arc<dyn Fn(&Event) -> FenceRecord + Send + Sync>,
    /// Is called when the stored matches have no [`FenceRecord::Own`].
    pub on_missing: Arc<dyn Fn() + Send + Sync>,
}

/// What a record means for a fenced link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FenceRecord {
    /// The one that it speaks under. It waits for this, since a relay that hides it would also
    /// hide a newer one.
    Own,
    /// It closes for good.
    Newer,
    Other,
}

impl RequestError {
    /// An optional event was not sent or not taken, to leave the quota to others.
    pub fn is_rate_limited(&self) -> bool {
        matches!(self, Self::Rejected(reason) if reason.starts_with(RATE_LIMITED))
    }

    /// What the relay no longer has, if that is why it rejected an event. Buzz says so only in words.
    pub fn missing(&self) -> Option<Missing> {
        const WORDS: [(&str, Missing); 5] = [
            ("parent not found", Missing::Parent),
            // An older Buzz lets no thread begin at a message with a lone `root` marker.
            ("does not match thread ancestry", Missing::Parent),
            ("target event not found", Missing::Target),
            ("target not found", Missing::Target),
            ("attachment is not accessible", Missing::File),
        ];
        match self {
            Self::Rejected(reason) => {
                WORDS.iter().find(|(words, _)| reason.contains(words)).map(|it| it.1)
            }
            _ => None,
        }
    }
}

/// What a rejected event refers to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Missing {
    /// The message that it replies to.
    Parent,
    /// The message that it edits, deletes or reacts to.
    Target,
    /// A file, which is gone or is not its author's to read.
    File,
}

impl From<RequestError> for Error {
    fn from(error: RequestError) -> Self {
        let message = error.to_string();
        match error {
            RequestError::TooOld => {
                Error::refused(message, "run `beehive doctor` to check this computer's clock")
            }
            RequestError::Rejected(_) => {
                Error::refused(message, "run `beehive channel list` to see what it allows")
            }
            RequestError::TooMuch => Error::invalid(message, "ask for a shorter time"),
            RequestError::Offline(error) => error,
        }
    }
}
