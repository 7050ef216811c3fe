//! The signs of life that Buzz shows: a seen reaction, typing and presence.
//! None is stored or retried, and none ever holds up an answer.

use std::collections::HashMap;
use std::time::Duration;

use nostr::{EventBuilder, EventId};
use tokio::time::Instant;

use super::on_the_beat;
use crate::model::message::{self, Thread};
use crate::relay::Link;

const TYPING: Duration = Duration::from_secs(3);
/// Buzz forgets presence after 90 s.
const PRESENCE: Duration = Duration::from_secs(60);

pub struct Feedback {
    link: Link,
    /// The reaction on each unsettled mention.
    reactions: HashMap<EventId, EventId>,
    next_typing: Option<Instant>,
    /// Set while the agent shows as online.
    next_presence: Option<Instant>,
}

impl Feedback {
    pub fn new(link: Link) -> Self {
        Self { link, reactions: HashMap::new(), next_typing: None, next_presence: None }
    }

    pub fn seen(&mut self, mention: EventId) {
        self.reactions.extend(
            self.offer(message::reaction(mention, "👀")).map(|reaction| (mention, reaction)),
        );
    }

    pub fn settled(&mut self, mention: EventId) {
        if let Some(reaction) = self.reactions.remove(&mention) {
            self.offer(message::deletion(reaction));
        }
    }

    /// Sends what is due, and returns when to call again.
    pub fn show(&mut self, can_answer: bool, typing_in: &[Thread]) -> Option<Instant> {
        let now = Instant::now();
        let is_due = |next: Option<Instant>| next.is_none_or(|next| next <= now);
        if can_answer != self.next_presence.is_some() || (can_answer && is_due(self.next_presence))
        {
            self.offer(message::presence(can_answer));
            self.next_presence = can_answer.then(|| on_the_beat(PRESENCE));
        }
        if typing_in.is_empty() {
            self.next_typing = None;
        } else if is_due(self.next_typing) {
            typing_in.iter().for_each(|thread| _ = self.offer(message::typing(*thread)));
            self.next_typing = Some(now + TYPING);
        }
        self.next_typing.into_iter().chain(self.next_presence).min()
    }

    /// Waits for the relay's word, since the link is about to close.
    pub async fn leave(&mut self) {
        if let Some(Ok(offline)) =
            self.next_presence.take().map(|_| self.link.sign(message::presence(false)))
        {
            let _ = self.link.publish(&offline).await;
        }
    }

    fn offer(&self, draft: EventBuilder) -> Option<EventId> {
        let event = self.link.sign(draft).ok()?;
        let id = event.id;
        self.link.offer(event);
        Some(id)
    }
}
