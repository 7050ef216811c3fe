//! Wakes an agent when someone types where they last talked with it, so that a worker is ready
//! by the time that they have written: that of the thread's conversation, or else a spare.
//!
//! Each subscription names one author and one channel, so an idle agent hears nobody else's typing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use nostr::EventId;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::Chat;
use crate::model::agent::status::State;
use crate::model::buzz::message::{self, Thread, kind};
use crate::model::{Key, Result};
use crate::relay::{Link, Priority, SubscriptionItem};
use crate::run::Pool;
use crate::task;

/// The people who are followed: those who asked most recently.
pub(super) const ASKERS: usize = 4;
/// The least time between two wakings by one person. It is less than the three seconds after which
/// Buzz repeats typing, so that someone who moves to another thread is followed at once.
const PAUSE: Duration = Duration::from_secs(2);

/// The subscriptions to the typing of an agent's latest askers. Dropping it ends them.
pub(super) struct TypingWatch {
    chat: Arc<Chat>,
    link: Link,
    pool: Arc<Pool>,
    /// The most recent first.
    followed: VecDeque<(Key, Uuid, AbortOnDropHandle<Option<()>>)>,
}

impl TypingWatch {
    pub(super) fn new(chat: Arc<Chat>, link: &Link, pool: Arc<Pool>) -> Self {
        Self { chat, link: link.with_priority(Priority::Lowest), pool, followed: VecDeque::new() }
    }

    /// `person` may ask, and has just done so in `channel`.
    pub(super) fn follow(&mut self, person: Key, channel: Uuid) {
        let at = self.followed.iter().position(|(known, ..)| *known == person);
        let task = match at.and_then(|at| self.followed.remove(at)) {
            Some((_, known, task)) if known == channel && !task.is_finished() => task,
            _ => self.subscribe(person, channel),
        };
        self.followed.push_front((person, channel, task));
        self.followed.truncate(ASKERS);
    }

    fn subscribe(&self, person: Key, channel: Uuid) -> AbortOnDropHandle<Option<()>> {
        let filter = message::of_kinds(channel, [kind::TYPING]).author(person.0).limit(0);
        let mut typing = self.link.subscribe(filter);
        let (chat, pool) = (self.chat.clone(), self.pool.clone());
        AbortOnDropHandle::new(task::spawn("following someone's typing", async move {
            let mut next = Instant::now();
            loop {
                let root = match typing.next().await {
                    Some(SubscriptionItem::Event(event)) => message::typed_under(&event),
                    Some(SubscriptionItem::Live) => continue,
                    Some(SubscriptionItem::Closed(_)) | None => return,
                };
                let can_answer = chat.health.borrow().state == State::Running;
                if can_answer && next <= Instant::now() {
                    next = Instant::now() + PAUSE;
                    // The turn that follows meets the same error, and reports it.
                    let _ = Box::pin(wake(&chat, &pool, channel, root)).await;
                }
            }
        }))
    }
}

async fn wake(chat: &Chat, pool: &Pool, channel: Uuid, root: Option<EventId>) -> Result<()> {
    let agent = chat.agent;
    // Only a DM has a session for its top level, and its threads share that.
    let threads = root.map(|root| Thread { channel, root }).into_iter();
    for thread in threads.chain([Thread::top_level(channel)]) {
        if pool.has_idle_worker(thread) {
            return Ok(());
        }
        let state = chat.context.db.read(move |store| store.thread_state(agent, thread)).await?;
        let Some(session) = state.session else { continue };
        let destination = pool.of_thread(thread).await?;
        let conversation = &destination.conversation;
        if session.binding == pool.binding(conversation, conversation.reached_all) {
            return pool.wake_conversation(destination, session.id).await;
        }
    }
    pool.wake(channel).await
}
