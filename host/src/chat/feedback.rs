//! The signs of life that Buzz shows: a seen reaction, typing and presence.
//! None is stored or retried, and none ever holds up an answer.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use nostr::{EventBuilder, EventId};
use tokio::time::Instant;

use super::shared_wake_time;
use crate::model::buzz::message::{self, Thread};
use crate::relay::Link;

/// The signs of a turn wait this long, so that making them never delays its prompt.
const AFTER_THE_PROMPT: Duration = Duration::from_millis(30);
const TYPING: Duration = Duration::from_secs(3);
/// Buzz forgets presence after 90 s.
const PRESENCE: Duration = Duration::from_secs(60);

/// What one agent is showing, and when each sign is next due.
pub(super) struct Feedback {
    link: Link,
    /// The reaction on each unsettled mention.
    reactions: HashMap<EventId, EventId>,
    /// Mentions that have none yet, and when they get it.
    unmarked: Option<(Instant, HashSet<EventId>)>,
    next_typing: Option<Instant>,
    /// Set while the agent shows as online.
    next_presence: Option<Instant>,
}

impl Feedback {
    pub(super) fn new(link: Link) -> Self {
        Self {
            link,
            reactions: HashMap::new(),
            unmarked: None,
            next_typing: None,
            next_presence: None,
        }
    }

    pub(super) fn seen(&mut self, mention: EventId) {
        let due = || (Instant::now() + AFTER_THE_PROMPT, HashSet::new());
        self.unmarked.get_or_insert_with(due).1.insert(mention);
    }

    pub(super) fn settled(&mut self, mention: EventId) {
        self.unmarked.iter_mut().for_each(|(_, mentions)| _ = mentions.remove(&mention));
        if let Some(reaction) = self.reactions.remove(&mention) {
            self.offer(message::deletion(reaction));
        }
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
        for mention in
            self.unmarked.take_if(|(due, _)| *due <= now).into_iter().flat_map(|(_, all)| all)
        {
            let reaction = self.offer(message::reaction(mention, "👀"));
            self.reactions.extend(reaction.map(|reaction| (mention, reaction)));
        }
        if typing_in.is_empty() {
            self.next_typing = None;
        } else if *self.next_typing.get_or_insert(now + AFTER_THE_PROMPT) <= now {
            typing_in.iter().for_each(|thread| _ = self.offer(message::typing(*thread)));
            self.next_typing = Some(now + TYPING);
        }
        let marking = self.unmarked.as_ref().map(|(due, _)| *due);
        [marking, self.next_typing, self.next_presence].into_iter().flatten().min()
    }

    /// Waits for the relay's word, since the link is about to close.
    pub(super) async fn leave(&mut self) {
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
