//! Signs an agent's posts, and gets each onto the relay.

use std::sync::Arc;
use std::time::Duration;

use nostr::{Event, Filter};
use tokio::time::sleep;

use super::Chat;
use crate::model::Seconds;
use crate::model::buzz::post::Draft;
use crate::model::queue::{Input, Signer};
use crate::relay::{Link, Refusal};

/// Refusals of one post until it is given up, over about half a minute.
const REFUSALS: u32 = 6;
const PAUSE: Duration = Duration::from_millis(500);

pub struct Pen(pub Link);

impl Signer for Pen {
    type Event = Event;

    fn sign(&self, draft: &Draft, at: Seconds) -> Event {
        self.0
            .sign(draft.builder().custom_created_at(at.into()))
            .expect("a key in memory always signs")
    }
}

/// Sends the same signed event until the relay's verdict is known.
pub async fn send(chat: Arc<Chat>, link: Link, number: u64, event: Event) -> Input {
    let mut refusals = 0;
    loop {
        // An earlier try may have been stored, so the post is signed anew only once it is known to be absent.
        let unless_there = async |absent: Input| {
            // Keeps a wrong clock from making this a busy loop.
            sleep(PAUSE).await;
            let found = link.query(Filter::new().id(event.id).kind(event.kind)).await.ok()?;
            Some(if found.is_empty() { absent } else { Input::Accepted(number) })
        };
        let verdict = match link.publish(&event).await {
            Ok(_) => Some(Input::Accepted(number)),
            Err(Refusal::TooOld) => unless_there(Input::Expired(number)).await,
            Err(Refusal::Rejected(reason)) if reason.contains("parent not found") => {
                unless_there(Input::Orphaned(number)).await
            }
            Err(Refusal::Rejected(reason)) if refusals == REFUSALS => {
                Some(Input::Rejected(number, reason))
            }
            Err(refusal) => {
                if let (Refusal::Rejected(reason), 0) = (&refusal, refusals) {
                    chat.log(format!("the relay refused a post, which is tried again: {reason}"));
                }
                sleep(PAUSE * (1 << refusals)).await;
                refusals += u32::from(matches!(refusal, Refusal::Rejected(_)));
                None
            }
        };
        if let Some(verdict) = verdict {
            return verdict;
        }
    }
}
