//! Which threads have messages that their session has not been given.
//!
//! A turn reads only those from the relay, or its whole thread when this is not sure.
//! It keeps only ids, so a deleted message is never passed on from memory.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nostr::EventId;

use crate::model::buzz::message::Thread;

/// The threads that are watched, and the messages of each that wait. Past either, nothing is sure.
const THREADS: usize = 16;
const MESSAGES: usize = 128;

#[derive(Clone, Default)]
pub struct News(Arc<Mutex<VecDeque<Watch>>>);

struct Watch {
    thread: Thread,
    ids: Vec<EventId>,
    /// `ids` has what was written before the watch began, too.
    is_whole: bool,
}

impl News {
    /// Begins anew to note the thread's messages.
    pub fn watch(&self, thread: Thread) {
        let mut watches = self.watches();
        watches.retain(|watch| watch.thread != thread);
        watches.truncate(THREADS - 1);
        watches.push_front(Watch { thread, ids: vec![], is_whole: false });
    }

    /// Adds all that the thread held when the watch began.
    pub fn complete(&self, thread: Thread, earlier: impl IntoIterator<Item = EventId>) {
        earlier.into_iter().for_each(|id| self.note(thread, id));
        if let Some(watch) = self.watches().iter_mut().find(|watch| watch.thread == thread) {
            watch.is_whole = true;
        }
    }

    pub fn note(&self, thread: Thread, id: EventId) {
        self.watches().retain_mut(|watch| {
            if watch.thread == thread && !watch.ids.contains(&id) {
                watch.ids.push(id);
            }
            watch.ids.len() <= MESSAGES
        });
    }

    /// After a gap in live delivery nothing is sure.
    pub fn forget(&self) {
        self.watches().clear();
    }

    /// The messages besides the turn's own `asks` that its session has not `seen`. None if that is not sure.
    pub fn unseen(
        &self,
        thread: Thread,
        seen: &[EventId],
        asks: &[EventId],
    ) -> Option<Vec<EventId>> {
        let mut watches = self.watches();
        let watch = watches.iter_mut().find(|watch| watch.thread == thread && watch.is_whole)?;
        watch.ids.retain(|id| !seen.contains(id));
        Some(watch.ids.iter().copied().filter(|id| !asks.contains(id)).collect())
    }

    fn watches(&self) -> MutexGuard<'_, VecDeque<Watch>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: usize) -> EventId {
        EventId::from_byte_array([number as u8; 32])
    }

    fn watched(news: &News, root: usize) -> Thread {
        let thread = Thread { channel: uuid::Uuid::nil(), root: id(root) };
        news.watch(thread);
        assert_eq!(news.unseen(thread, &[id(root)], &[]), None);
        news.complete(thread, [id(root)]);
        thread
    }

    #[test]
    fn a_message_is_news_until_the_session_has_seen_it() {
        let news = News::default();
        let thread = watched(&news, 0);
        news.note(thread, id(1));
        assert_eq!(news.unseen(thread, &[id(0)], &[id(1)]), Some(vec![]));
        // That turn failed, so its mention was never given.
        news.note(thread, id(2));
        assert_eq!(news.unseen(thread, &[id(0)], &[id(2)]), Some(vec![id(1)]));
        assert_eq!(news.unseen(thread, &[id(0), id(1)], &[id(2)]), Some(vec![]));
    }

    #[test]
    fn nothing_is_sure_after_a_gap_or_past_a_limit() {
        let all: Vec<_> = (0..=MESSAGES).map(id).collect();
        let doubts: [fn(&News, Thread); 3] = [
            |news, _| news.forget(),
            |news, thread| (1..=MESSAGES).for_each(|number| news.note(thread, id(number))),
            |news, _| (1..=THREADS).for_each(|root| _ = watched(news, root)),
        ];
        for doubt in doubts {
            let news = News::default();
            let thread = watched(&news, 0);
            doubt(&news, thread);
            assert_eq!(news.unseen(thread, &all, &[]), None);
        }
    }
}
