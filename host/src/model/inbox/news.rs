//! News from outside Buzz, such as a review of a pull request, and the wake-ups that it leads to.
//!
//! The host posts the news in the thread, with the agent's key. A post that is to wake the
//! conversation is then heard and settled like any other mention, so the relay stays a whole
//! record. Each piece of news has a *mark*, an id in the post's tags, by which it is told once.

use nostr::EventId;

use super::event::{ChannelEvent, Records};
use super::judging::Judging;
use super::records::{InboxChange, Outcome};
use super::{Inbox, Signer};
use crate::model::buzz::message::Message;
use crate::model::buzz::news::News;
use crate::model::buzz::occasion::Occasion;
use crate::model::buzz::post::{Chain, Draft, Purpose, news_in};
use crate::model::text::prefix_escaped_within;

impl News {
    /// Whether this host has posted any of it. No step may come between this and the step that
    /// is given the result.
    pub fn was_posted<R: Records>(&self, records: &R) -> Result<bool, R::Error> {
        self.marks.iter().try_fold(false, |was, mark| Ok(was || records.has_said(*mark)?))
    }
}

impl<S: Signer> Inbox<S> {
    /// News that is not posted now is brought again, by whoever finds that it has not been told.
    pub(super) fn post_news(&mut self, news: News, was_posted: bool) {
        let News { thread, marks, text, wakes_for } = news;
        if was_posted || !self.has_run {
            return;
        }
        marks.iter().for_each(|mark| self.change(InboxChange::Said(*mark)));
        let purpose = if wakes_for.is_some() { Purpose::WakeUp } else { Purpose::Info };
        // A mention is one message.
        let text = prefix_escaped_within(&text, self.outbox.part_limit);
        let chain = wakes_for.map(|origin| Chain { origin, depth: 0 });
        self.post(Draft { news: marks, chain, ..Draft::new(thread, purpose, text) });
    }

    /// An earlier host's post of the same news may have reached the relay late. Whichever of the
    /// two was answered counts, so its marks are recorded before either is judged.
    pub(super) fn note_answered_wake_ups(
        &mut self,
        events: &[ChannelEvent],
        judging: &mut Judging,
    ) {
        for event in events {
            if let ChannelEvent::Message(message) = event
                && self.listener.is_wake_up(message)
                && judging.settled.contains_key(&message.id)
            {
                self.record_marks(message, judging);
            }
        }
    }

    /// Makes a mention of a wake-up, unless another has brought all its news.
    pub(super) fn wake(&mut self, message: Message, chain: Chain, judging: &mut Judging) {
        match self.record_marks(&message, judging) {
            true => self.admit(message, chain, judging),
            false => {
                self.retract_second_run(&message);
                self.record(message, Outcome::Noted, judging.recalled)
            }
        }
    }

    /// It would stand as a thread with no outcome.
    fn retract_second_run(&mut self, message: &Message) {
        if Occasion::of(message, self.listener.me).is_some_and(|it| it.schedule().is_some()) {
            self.post(Draft::deletion(message.thread(), message.id));
        }
    }

    /// Returns whether any was new.
    fn record_marks(&mut self, message: &Message, judging: &mut Judging) -> bool {
        let is_new = |mark: &EventId| !judging.recalled.outcomes.contains_key(mark);
        let new: Vec<_> = news_in(message).filter(is_new).collect();
        for id in new.iter().copied() {
            self.record(Message { id, ..message.clone() }, Outcome::Noted, judging.recalled);
        }
        !new.is_empty()
    }
}
