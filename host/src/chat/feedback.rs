//! The signs of life that Buzz shows: a seen reaction, typing and presence.
//! None ever holds up an answer.

use std::time::Duration;

use nostr::{EventBuilder, EventId};
use tokio::time::Instant;

use super::seen::{AFTER_THE_PROMPT, SeenMarks};
use super::shared_wake_time;
use crate::model::buzz::message::{self, Thread};
use crate::relay::Link;

const TYPING: Duration = Duration::from_secs(3);
/// Buzz forgets presence after 90 s.
const PRESENCE: Duration = Duration::from_secs(60);

/// What one agent is showing, and when each sign is next due.
pub(super) struct Feedback {
    link: Link,
    marks: SeenMarks,
    next_typing: Option<Instant>,
    /// Set while the agent shows as online.
    next_presence: Option<Instant>,
}

impl Feedback {
    pub(super) fn new(link: Link, marks: SeenMarks) -> Self {
        Self { link, marks, next_typing: None, next_presence: None }
    }

    pub(super) fn seen(&mut self, mention: EventId) {
        self.marks.show(mention);
    }

    pub(super) fn settled(&mut self, mention: EventId) {
        self.marks.take_back(mention);
    }

    /// Sends what is due, and returns when to call again.
    pub(super) fn show(&mut self, can_answer: bool, typing_in: &[Thread]) -> Option<Instant> {
        let now = Instant::now();
        if can_answer != self.next_presence.is_some()
            || self.next_presence.is_some_and(|next| next <= now)
        {
            self.offer(message::presence(can_answer));
            self.next_presence = can_answer.then(|| shared_wake_time(PRESENCE));
        }
        if typing_in.is_empty() {
            self.next_typing = None;
        } else if *self.next_typing.get_or_insert(now + AFTER_THE_PROMPT) <= now {
            typing_in.iter().for_each(|thread| self.offer(message::typing(*thread)));
            self.next_typing = Some(now + TYPING);
        }
        self.next_typing.into_iter().chain(self.next_presence).min()
    }

    /// Waits for the relay's word, since the link is about to close.
    pub(super) async fn leave(&mut self) {
        let offline = self.next_presence.take().map(|_| self.link.sign(message::presence(false)));
        let going_offline = async {
            if let Some(Ok(offline)) = offline {
                let _ = self.link.publish(&offline).await;
            }
        };
        tokio::join!(going_offline, self.marks.clear());
    }

    fn offer(&self, draft: EventBuilder) {
        if let Ok(event) = self.link.sign(draft) {
            self.link.offer(event);
        }
    }
}
