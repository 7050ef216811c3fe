//! Brings an agent every message of its channels at least once.
//!
//! Subscriptions are only the fast path. What counts is the round: a query of
//! each channel from the cursor, after every reconnection and every few minutes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use nostr::{Event, EventId, Filter, Kind};
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::people::People;
use super::{Chat, card, on_the_beat};
use crate::model::authority::assignment::Cursor;
use crate::model::authority::command::Card;
use crate::model::buzz::message::{self, kind};
use crate::model::catalog::limits::Limit;
use crate::model::{Error, ErrorKind, Key, Result, Seconds};
use crate::relay::channels::{self, Channel};
use crate::relay::{Heard, Link};
use crate::store::now;

const RETRY: Duration = Duration::from_secs(5);
/// Rounds in a row that may leave channels' names and people's profiles unread.
const BRIEF_ROUNDS: u32 = 4;

pub enum Sound {
    Channels(Vec<Channel>),
    Live(Box<Event>),
    /// Live messages may have been missed. A round follows.
    Gap,
    /// One channel's stored events. Those before `from` matter only for what they settle.
    Stored {
        events: Vec<Event>,
        from: Seconds,
    },
    /// A round is complete: all that the relay had by this cursor has been passed on.
    Round(Cursor),
    Deaf(Error),
}

#[derive(Clone)]
pub struct Ears {
    pub chat: Arc<Chat>,
    pub link: Link,
    pub people: People,
    pub sounds: mpsc::Sender<Sound>,
    pub again: Arc<Notify>,
}

/// What one round leaves to the next.
#[derive(Default)]
struct Known {
    joined: Vec<Channel>,
    followed: HashMap<Uuid, AbortOnDropHandle<()>>,
    /// The member lists and the card that `joined` and the profiles were read under.
    basis: (Vec<EventId>, Option<Card>),
    rounds_left: u32,
}

impl Ears {
    pub async fn listen(self, mut cursor: Cursor) {
        let _memberships = self.follow(channels::changes(self.chat.agent), false);
        let (mut known, mut is_first) = (Known::default(), true);
        self.again.notified().await;
        loop {
            // Boxed, so that an idle agent does not hold a round's memory.
            let pause = match Box::pin(self.round(cursor, is_first, &mut known)).await {
                Ok(next) => {
                    (cursor, is_first) = (next, false);
                    let recheck = self.chat.context.limits().time(Limit::Recheck);
                    recheck.mul_f64(rand::random_range(0.8..1.0))
                }
                Err(error) => {
                    let _ = self.sounds.send(Sound::Deaf(error)).await;
                    RETRY
                }
            };
            if timeout_at(on_the_beat(pause), self.again.notified()).await.is_ok() {
                known.rounds_left = 0;
            }
        }
    }

    /// Learns the agent's channels, and the rest only when there is cause or it is time.
    async fn look_around(&self, is_first: bool, known: &mut Known) -> Result<()> {
        let (store, agent) = (&self.chat.context.store, self.chat.agent);
        let (rosters, slot) = (channels::rosters(&self.link, agent).await?, store.slot(agent)?);
        let basis = (
            rosters.values().map(|roster| roster.id).collect(),
            slot.as_ref().map(|slot| slot.card.clone()),
        );
        if known.rounds_left > 0 && known.basis == basis {
            known.rounds_left -= 1;
            return Ok(());
        }
        let (joined, mut rounds_left) =
            (channels::described(&self.link, &rosters).await?, BRIEF_ROUNDS);
        if let Some(slot) = slot
            && let Err(error) = card::publish(store, &self.link, &slot, Some(&joined)).await
        {
            rounds_left = 0;
            if is_first {
                self.chat.log(format!("cannot publish the agent's profile: {error}"));
            }
        }
        // The owner can rename the agent at any time.
        let closest = [agent, self.chat.context.settings.owner];
        closest.iter().for_each(|key| self.people.forget(*key));
        self.people.meet(&self.link, closest).await?;
        let _ = self.sounds.send(Sound::Channels(joined.clone())).await;
        (known.joined, known.basis, known.rounds_left) = (joined, basis, rounds_left);
        Ok(())
    }

    async fn round(&self, cursor: Cursor, is_first: bool, known: &mut Known) -> Result<Cursor> {
        let (began, agent) = (now(), self.chat.agent);
        self.look_around(is_first, known).await?;
        let Known { joined, followed, .. } = known;
        followed.retain(|id, task| {
            !task.is_finished() && joined.iter().any(|channel| channel.id == *id)
        });
        let from = cursor.window(began);
        // An answer can bear an earlier time than the mention that it settles.
        let since = if is_first { from.saturating_sub(Cursor::DRIFT) } else { from };
        for channel in joined {
            followed
                .entry(channel.id)
                .or_insert_with(|| self.follow(message::in_channel(channel.id), true));
            let filter = message::in_channel(channel.id).since(since.into());
            let mut events = match self.link.query_all(filter.clone()).await {
                // The agent was removed from it a moment ago.
                Err(error) if error.kind == ErrorKind::Refused => continue,
                // A flood in one channel must not deafen the agent in all.
                Err(error) if error.kind == ErrorKind::Invalid => {
                    self.chat.log(format!(
                        "only the owner's messages in `{}` are caught up on: {}",
                        channel.name, error.message
                    ));
                    self.link
                        .query_all(
                            filter.clone().authors([agent.0, self.chat.context.settings.owner.0]),
                        )
                        .await?
                }
                events => events?,
            };
            if is_first {
                let silences = Filter { kinds: None, ..filter }
                    .kind(Kind::from(kind::REACTION))
                    .author(agent.0);
                events.extend(self.link.query_all(silences).await?);
            }
            self.meet_askers(&events).await?;
            let _ = self.sounds.send(Sound::Stored { events, from }).await;
        }
        let cursor = Cursor { heard: began, owed: None, ..cursor };
        let _ = self.sounds.send(Sound::Round(cursor)).await;
        Ok(cursor)
    }

    /// Passes on live messages, or for other events asks for a round.
    fn follow(&self, filter: Filter, are_messages: bool) -> AbortOnDropHandle<()> {
        let ears = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                let mut subscription = ears.link.subscribe(filter.clone().limit(0));
                while let Some(heard) = subscription.next().await {
                    match heard {
                        Heard::Event(event)
                            if are_messages && ears.meet_askers([&*event]).await.is_ok() =>
                        {
                            let _ = ears.sounds.send(Sound::Live(event)).await;
                        }
                        Heard::Closed(_) => break,
                        Heard::Event(_) | Heard::Live => {
                            if are_messages {
                                let _ = ears.sounds.send(Sound::Gap).await;
                            }
                            ears.again.notify_one();
                        }
                    }
                }
                if are_messages {
                    return;
                }
                ears.again.notify_one();
                sleep(ears.chat.context.limits().time(Limit::Recheck)).await;
            }
        }))
    }

    /// A message need not carry its author's attestation, so the profile is read too.
    async fn meet_askers(&self, events: impl IntoIterator<Item = &Event>) -> Result<()> {
        let asks = |event: &&Event| message::keys(event).any(|key| key == self.chat.agent);
        let askers: Vec<_> =
            events.into_iter().filter(asks).map(|event| Key(event.pubkey)).collect();
        self.people.meet(&self.link, askers).await
    }
}
