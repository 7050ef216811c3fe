//! An agent's progress messages. Each has a task of its own, outside the inbox, so that no answer
//! ever waits behind one.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nostr::{Event, EventId};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::Chat;
use crate::model::agent::status::TurnWait;
use crate::model::agent::work::Work;
use crate::model::buzz::message::{Message, Thread, kind};
use crate::model::buzz::progress::{self, ABANDONED, OpenProgress, ProgressNews};
use crate::model::catalog::limits::Limit;
use crate::model::{Key, Result, Seconds};
use crate::relay::{Link, Priority, RequestError};
use crate::store::{Durability, now};
use crate::task::{self, lock};

/// The least time between two edits by one agent.
const EDIT_PAUSE: Duration = Duration::from_secs(3);
/// How often a message is compared with its turn.
const TICK: Duration = Duration::from_secs(1);
/// The wait before a message is tried again for which there was no room, or a last edit that
/// the relay did not get.
const RETRY: Duration = Duration::from_secs(5);

/// What a turn wants shown. Dropping its sender ends the message.
#[derive(Clone, Default)]
pub(super) struct TurnStatus {
    pub(super) work: Work,
    /// What the host is doing or waiting for, which is shown in place of the harness's step.
    pub(super) remark: Option<String>,
    /// What keeps the turn from beginning.
    pub(super) wait: Option<TurnWait>,
    /// The provider is in trouble, so the message is posted however young the turn is.
    pub(super) is_urgent: bool,
    pub(super) last_words: Option<String>,
}

/// Dropping it leaves its messages as they are, for the next to end.
pub(super) struct ProgressMessages {
    poster: Poster,
    tasks: JoinSet<Option<()>>,
    /// Those from before it was opened that it has taken on.
    adopted: HashSet<EventId>,
}

#[derive(Clone)]
struct Poster {
    chat: Arc<Chat>,
    link: Link,
    /// Its own messages are stamped later than this, which tells them from an earlier host's.
    opened: Seconds,
    next_edit: Arc<Mutex<Instant>>,
}

/// Finds, in a catch-up, an agent's progress messages that have no last edit.
#[derive(Default)]
pub(super) struct Unended {
    /// The thread of each, whether that is a forum's, and its stamp.
    messages: BTreeMap<EventId, (Thread, bool, Seconds)>,
    ended: HashSet<EventId>,
}

impl Unended {
    pub(super) fn read(&mut self, events: &[Event], agent: Key) {
        for event in events.iter().filter(|event| event.pubkey == agent.0) {
            match (ProgressNews::read(event), Message::read(event)) {
                (Some(_), Some(it)) => {
                    let is_in_forum = event.kind.as_u16() == kind::FORUM_COMMENT;
                    self.messages.insert(it.id, (it.thread(), is_in_forum, it.at));
                }
                (Some(news), None) if news.has_ended => drop(self.ended.insert(news.message)),
                _ => {}
            }
        }
    }
}

impl ProgressMessages {
    /// Ends those that this host left open.
    pub(super) async fn open(chat: Arc<Chat>, link: &Link) -> Result<Self> {
        let agent = chat.agent;
        let left = chat.context.db.read(move |store| store.open_progress(agent)).await?;
        let link = link.clone();
        let poster =
            Poster { chat, link, opened: now(), next_edit: Arc::new(Instant::now().into()) };
        let mut messages = Self { poster, tasks: JoinSet::new(), adopted: HashSet::new() };
        left.into_iter().for_each(|open| messages.adopt(open));
        Ok(messages)
    }

    /// Ends those that another host left open.
    pub(super) fn end_abandoned(&mut self, Unended { messages, ended }: Unended) {
        for (id, (thread, is_in_forum, at)) in messages {
            if at <= self.poster.opened && !ended.contains(&id) {
                self.adopt(OpenProgress { thread, id, is_in_forum, last_words: ABANDONED.into() });
            }
        }
    }

    /// For a turn that begins now.
    pub(super) fn begin(&mut self, thread: Thread, is_in_forum: bool) -> watch::Sender<TurnStatus> {
        let (sender, status) = watch::channel(TurnStatus::default());
        let poster = self.poster.clone();
        self.spawn(async move { poster.follow(thread, is_in_forum, status).await });
        sender
    }

    /// Returns when every message has its last edit. The turns must have ended.
    pub(super) async fn ended(&mut self) {
        while self.tasks.join_next().await.is_some() {}
    }

    fn adopt(&mut self, open: OpenProgress) {
        if self.adopted.insert(open.id) {
            let poster = self.poster.clone();
            self.spawn(async move { poster.end(&open, now() + 2).await });
        }
    }

    fn spawn(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(task::logged("a progress message", work));
    }
}

impl Poster {
    async fn follow(
        &self,
        thread: Thread,
        is_in_forum: bool,
        mut status: watch::Receiver<TurnStatus>,
    ) {
        let began = Instant::now();
        let elapsed = || began.elapsed().as_secs();
        let wait = self.chat.context.limits().time(Limit::Progress);
        let _ = timeout(wait, status.wait_for(|status| status.is_urgent)).await;
        let text = |it: &TurnStatus| match it.wait {
            Some(wait) => progress::waiting(wait, elapsed()),
            None => progress::working(&it.work, it.remark.as_deref(), elapsed()),
        };
        let (mut shown, mut stamp, mut open) = loop {
            if status.has_changed().is_err() {
                return;
            }
            let shown = self.current(thread, &status);
            let stamp = now().max(self.opened + 1);
            let post =
                progress::post(thread, is_in_forum, &text(&shown)).custom_created_at(stamp.into());
            let Ok(message) = self.link.sign(post) else { return };
            let open =
                OpenProgress { thread, id: message.id, is_in_forum, last_words: ABANDONED.into() };
            self.remember(&open).await;
            // After a lost connection the relay may have it, so only a refusal is final.
            let Err(refusal @ RequestError::Rejected(_)) =
                self.link.publish_if_room(&message).await
            else {
                break (shown, stamp, open);
            };
            self.forget(open.id);
            if !refusal.is_rate_limited() {
                return;
            }
            let _ = timeout(RETRY, status.wait_for(|_| false)).await;
        };
        let mut edited = Instant::now();
        while timeout(TICK, status.wait_for(|_| false)).await.is_err() {
            let current = self.current(thread, &status);
            let is_due = current.remark != shown.remark
                || current.wait != shown.wait
                || edited.elapsed().as_secs()
                    >= progress::pause(&shown.work, &current.work, elapsed());
            if is_due && self.may_edit() {
                stamp = now().max(stamp + 1);
                let edit = open.edit(&text(&current)).custom_created_at(stamp.into());
                let Ok(edit) = self.link.sign(edit) else { continue };
                // With no room it stays due. The next edit makes up for one that is lost.
                if !self.link.publish_if_room(&edit).await.is_err_and(|it| it.is_rate_limited()) {
                    (shown, edited) = (current, Instant::now());
                }
            }
        }
        let last_words = status.borrow().last_words.clone();
        open.last_words = last_words.unwrap_or_else(|| progress::stopped(elapsed()));
        // Clients show the edit with the latest stamp.
        tokio::join!(self.remember(&open), self.end(&open, now().max(stamp + 1)));
    }

    /// The last edit is never left out, but it goes behind the answers.
    async fn end(&self, open: &OpenProgress, stamp: Seconds) {
        let link = self.link.with_priority(Priority::Lowest);
        while let Ok(edit) = link.sign(open.last_edit().custom_created_at(now().max(stamp).into()))
            && let Err(RequestError::Offline(_)) = link.publish(&edit).await
        {
            sleep(RETRY).await;
        }
        self.forget(open.id);
    }

    /// The inbox knows when a turn waits for a person.
    fn current(&self, thread: Thread, status: &watch::Receiver<TurnStatus>) -> TurnStatus {
        let mut status = status.borrow().clone();
        let health = self.chat.health.borrow();
        let turn = health.turns.iter().find(|turn| turn.thread == thread);
        if turn.is_some_and(|turn| turn.approval.is_some()) {
            status.remark = Some("waiting for approval".into());
        } else if turn.is_some_and(|turn| turn.question.is_some()) {
            status.remark = Some("waiting for an answer".into());
        }
        status.wait = turn.and_then(|turn| turn.wait);
        status
    }

    fn may_edit(&self) -> bool {
        let mut next = lock(&self.next_edit);
        let may = *next <= Instant::now();
        if may {
            *next = Instant::now() + EDIT_PAUSE;
        }
        may
    }

    async fn remember(&self, open: &OpenProgress) {
        let (agent, open) = (self.chat.agent, open.clone());
        let db = &self.chat.context.db;
        if let Err(error) =
            db.write(Durability::Lazy, move |it| it.put_progress(agent, &open)).await
        {
            self.chat.log(format!("a progress message was not stored: {error}"));
        }
    }

    fn forget(&self, id: EventId) {
        self.chat.context.db.write(Durability::Lazy, move |store| store.forget_progress(id));
    }
}
