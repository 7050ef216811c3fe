//! Finds out which messages that claim to be a workflow's the relay has really signed.

use std::sync::{Arc, Mutex};

use nostr::Event;

use crate::model::buzz::message::{Message, kind};
use crate::model::buzz::workflow::claimed_asker;
use crate::model::inbox::{ChannelEvent, HeardEvents};
use crate::model::{Key, Result, Seconds};
use crate::relay::{self, Link};
use crate::store::now;
use crate::task::lock;

/// How long an answer of the relay's is used, a failure too.
const FRESH: Seconds = 30;

/// The relay's own key (NIP-11 `self`), which is asked for only when a message needs it.
#[derive(Clone, Default)]
pub(super) struct RelayKey(Arc<Mutex<Option<LastAnswer>>>);

#[derive(Clone)]
struct LastAnswer {
    at: Seconds,
    /// None if the relay names no key.
    key: Result<Option<Key>>,
}

impl RelayKey {
    /// Notes in `heard` those of `events` by which a workflow asks the link's agent. If the relay
    /// will not name its key, it takes them out for a later catch-up to bring again, and fails.
    pub(super) async fn verify(
        &self,
        link: &Link,
        events: &[Event],
        heard: &mut HeardEvents,
    ) -> Result<()> {
        let asks = |message: &Message| claimed_asker(message, link.key()).is_some();
        if !heard.messages().any(asks) {
            return Ok(());
        }
        let key = self.read(link).await.inspect_err(|_| {
            heard.events.retain(|event| !matches!(event, ChannelEvent::Message(it) if asks(it)))
        })?;
        let is_the_relays =
            |event: &&Event| event.kind.as_u16() == kind::MESSAGE && Some(Key(event.pubkey)) == key;
        heard.relay_signed.extend(events.iter().filter(is_the_relays).map(|event| event.id));
        Ok(())
    }

    /// The person whose workflow asks `agent` by this message, as far as is known without asking.
    pub(super) fn asker(&self, message: &Message, agent: Key) -> Option<Key> {
        let key = lock(&self.0).clone()?.key.ok()??;
        claimed_asker(message, agent).filter(|_| message.author == key)
    }

    /// When the relay does not answer, its last answer stands.
    async fn read(&self, link: &Link) -> Result<Option<Key>> {
        let last = lock(&self.0).clone();
        if let Some(last) = last.as_ref().filter(|last| last.at.abs_diff(now()) < FRESH) {
            return last.key.clone();
        }
        let key = match Box::pin(relay::describe(link.url())).await {
            Ok(description) => Ok(description.key),
            Err(error) => last.and_then(|last| last.key.ok()).ok_or(error),
        };
        *lock(&self.0) = Some(LastAnswer { at: now(), key: key.clone() });
        key
    }
}
