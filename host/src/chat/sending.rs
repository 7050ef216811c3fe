//! Signs an agent's posts, and gets each onto the relay.

use std::sync::Arc;
use std::time::Duration;

use nostr::{Event, EventId, Filter, Kind};
use tokio::time::sleep;

use super::Chat;
use crate::model::Seconds;
use crate::model::buzz::post::Draft;
use crate::model::inbox::{Delivery, Signer};
use crate::relay::{Link, Missing, RequestError};

/// Rejections of a patient post until it is given up, over about half a minute.
const REJECTIONS: u32 = 6;
const PAUSE: Duration = Duration::from_millis(500);

/// Signs with the key and the attestation of the agent's link.
pub(super) struct LinkSigner(pub(super) Link);

impl Signer for LinkSigner {
    type Event = Event;

    fn sign(&self, draft: &Draft, at: Seconds) -> Event {
        self.0
            .sign(draft.builder().custom_created_at(at.into()))
            .expect("a key in memory always signs")
    }

    fn id(event: &Event) -> EventId {
        event.id
    }
}

/// Sends the same signed event until the relay's verdict is known.
pub(super) async fn send(chat: Arc<Chat>, link: Link, event: Event, is_patient: bool) -> Delivery {
    // An earlier try may have been stored, so a post is signed anew only once it is known to be absent.
    let unless_there = async |absent: Delivery| {
        // Keeps a wrong clock from making this a busy loop.
        sleep(PAUSE).await;
        let found = link.query(Filter::new().id(event.id).kind(event.kind)).await.ok()?;
        Some(if found.is_empty() { absent } else { Delivery::Accepted })
    };
    let mut rejections = 0;
    loop {
        let error = match link.publish(&event).await {
            // The reaction that is there may be this one, or an earlier host's with other tags.
            Ok(verdict) if verdict.starts_with("duplicate:") && event.kind == Kind::Reaction => {
                match unless_there(Delivery::Rejected(verdict)).await {
                    Some(delivery) => return delivery,
                    None => continue,
                }
            }
            Ok(_) => return Delivery::Accepted,
            Err(error) => error,
        };
        let delivery = match (error.missing(), error) {
            (_, RequestError::TooOld) => unless_there(Delivery::Expired).await,
            (Some(Missing::Parent), _) => unless_there(Delivery::Orphaned).await,
            (Some(Missing::File), RequestError::Rejected(reason)) => {
                Some(Delivery::FileRefused(reason))
            }
            (missing, RequestError::Rejected(reason))
                if missing.is_some() || !is_patient || rejections == REJECTIONS =>
            {
                Some(Delivery::Rejected(reason))
            }
            (_, error) => {
                if let (RequestError::Rejected(reason), 0) = (&error, rejections) {
                    chat.log(format!("the relay refused a post, which is tried again: {reason}"));
                }
                sleep(PAUSE * (1 << rejections)).await;
                rejections += u32::from(matches!(error, RequestError::Rejected(_)));
                None
            }
        };
        if let Some(delivery) = delivery {
            return delivery;
        }
    }
}
