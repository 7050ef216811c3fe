//! Wakes an agent when someone types where they last talked with it, so that its spare is ready
//! by the time that they have written.
//!
//! Each subscription names one author and one channel, so an idle agent hears nobody else's typing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::Chat;
use crate::model::Key;
use crate::model::agent::status::State;
use crate::model::buzz::message::{self, kind};
use crate::relay::{Link, Priority, SubscriptionItem};
use crate::run::Pool;
use crate::task;

/// The people who are followed: those who asked most recently.
pub(super) const ASKERS: usize = 4;
/// The least time between two wakings by one person. Buzz repeats typing every three seconds.
const PAUSE: Duration = Duration::from_secs(10);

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
                match typing.next().await {
                    Some(SubscriptionItem::Event(_)) => {}
                    Some(SubscriptionItem::Live) => continue,
                    Some(SubscriptionItem::Closed(_)) | None => return,
                }
                let can_answer = chat.health.borrow().state == State::Running;
                if can_answer && next <= Instant::now() {
                    next = Instant::now() + PAUSE;
                    // The turn that follows meets the same error, and reports it.
                    let _ = pool.wake(channel).await;
                }
            }
        }))
    }
}
