//! What a turn reads of its thread from the relay.

use std::time::Duration;

use nostr::EventId;

use super::TurnTask;
use crate::model::buzz::message::{self, Message};
use crate::model::buzz::occasion::Occasion;
use crate::model::buzz::post::Purpose;
use crate::model::buzz::prompt::HISTORY_MESSAGES;
use crate::model::inbox::Ask;
use crate::relay::RequestError;

/// A thread up to a turn's mentions, without them and without notices.
#[derive(Default)]
pub(super) struct History {
    /// Each as it was last edited, with the id of that edit.
    pub(super) messages: Vec<(Message, Option<EventId>)>,
    /// The agent's last outcome in the thread is a notice that its turn was cut short.
    pub(super) was_interrupted: bool,
}

impl TurnTask {
    /// With `only`, no other messages than those are read. It waits for a relay that is away,
    /// without which no answer could be posted either.
    pub(super) async fn read_history(&self, asks: &[Ask], only: Option<&[EventId]>) -> History {
        let mut history = loop {
            match self.query_history(asks, only).await {
                Err(RequestError::Offline(_)) => tokio::time::sleep(Duration::from_secs(1)).await,
                read => break read.unwrap_or_default(),
            }
        };
        let latest = asks.iter().map(|ask| ask.message.at).max();
        history.messages.retain(|(message, _)| {
            let is_earlier = Some(message.at) <= latest || message.author == self.chat.agent;
            is_earlier && asks.iter().all(|ask| ask.message.id != message.id)
        });
        let root = self.order.conversation.root;
        history.messages.sort_by_key(|(message, _)| (message.id != root, message.at));
        history
    }

    async fn query_history(
        &self,
        asks: &[Ask],
        only: Option<&[EventId]>,
    ) -> Result<History, RequestError> {
        let (view, thread) = (&self.view, self.order.conversation);
        let mut was_interrupted = false;
        let (messages, mut edits) = match only {
            Some([]) => Default::default(),
            Some(ids) => {
                let query =
                    view.link.query(message::in_channel(thread.channel).ids(ids.iter().copied()));
                let (found, edits) = tokio::try_join!(query, view.edits(thread.channel, ids))?;
                let mut messages: Vec<_> = found.iter().filter_map(Message::read).collect();
                // Stamps are whole seconds, so the order in which they came is the better one.
                messages.sort_by_key(|message| ids.iter().position(|id| *id == message.id));
                (messages, edits)
            }
            // A message that an edit has made a mention may have replies already.
            None if asks.iter().all(|ask| ask.message.id == thread.root)
                && self.order.mentions.iter().all(|mention| mention.edit.is_none()) =>
            {
                Default::default()
            }
            None => {
                view.unseen.watch(thread);
                let root = view.link.query(message::root_of(thread));
                let replies = view.link.query(message::in_thread(thread).limit(HISTORY_MESSAGES));
                let (root, replies) = tokio::try_join!(root, replies)?;
                let mut messages: Vec<_> =
                    root.iter().chain(&replies).filter_map(Message::read).collect();
                if thread.is_top_level() {
                    let separate = messages.iter().filter(|it| it.is_by_beehive_client());
                    let separate: Vec<_> = separate.map(|message| message.root).collect();
                    messages.retain(|message| !separate.contains(&message.root));
                }
                was_interrupted = self.ends_in_interruption(&messages);
                // A reply such as "2" says nothing without its question.
                let is_question = |it: &Message| Purpose::of(it) == Some(Purpose::Question);
                // Nor does an answer without what the schedule or the alarm asked.
                let is_timed = |it: &Message| Occasion::of(it, self.chat.agent).is_some();
                messages.retain(|it| !Purpose::is_notice(it) || is_question(it) || is_timed(it));
                let ids: Vec<_> = messages.iter().map(|message| message.id).collect();
                let edits = view.edits(thread.channel, &ids).await?;
                let others = messages.iter().filter(|message| message.author != self.chat.agent);
                view.unseen.complete(thread, others.map(|message| message.id));
                (messages, edits)
            }
        };
        let authors = asks.iter().map(|ask| &ask.message).chain(&messages).map(|it| it.author);
        view.profiles.refresh(&view.link, authors.collect::<Vec<_>>()).await?;
        let edited = messages.into_iter().map(|mut message| {
            let edit = edits.apply(&mut message);
            (message, edit)
        });
        Ok(History { messages: edited.collect(), was_interrupted })
    }

    /// `messages` are oldest first.
    fn ends_in_interruption(&self, messages: &[Message]) -> bool {
        let own = messages.iter().filter(|message| message.author == self.chat.agent);
        let last = own
            .filter_map(Purpose::of)
            .filter(|it| !matches!(it, Purpose::WakeUp | Purpose::Progress))
            .rfind(|it| {
                !matches!(it, Purpose::Info | Purpose::Hold | Purpose::Approval | Purpose::Question)
            });
        matches!(last, Some(Purpose::Interrupted | Purpose::Cancelled))
    }
}
