//! The 👀 on a mention that an agent has yet to answer. Showing one is optional, but one that is
//! shown is always taken back.
//!
//! Neither event names its channel, so Buzz never charges them to the quota of a channel's answers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use nostr::{Event, EventId, Filter, Kind};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use uuid::Uuid;

use super::Chat;
use crate::model::authority::assignment::Cursor;
use crate::model::buzz::message;
use crate::model::buzz::post::Purpose;
use crate::model::inbox::Mention;
use crate::model::{Result, Seconds};
use crate::relay::{Link, Priority, RequestError};
use crate::store::{Durability, SeenMark};
use crate::task;

/// The signs of a turn wait this long, so that making them never delays its prompt.
pub(super) const AFTER_THE_PROMPT: Duration = Duration::from_millis(30);
const SEEN: &str = "👀";
/// The wait before a relay that gave no verdict is asked again.
const RETRY: Duration = Duration::from_secs(5);
/// Marks that are on their way to the relay at once. In a backlog the others wait here, since the
/// link looks through all that it holds for each frame.
const AT_ONCE: usize = 32;

/// One agent's marks. Each has a task, which outlives this and then takes its mark back.
pub(super) struct SeenMarks {
    marker: Marker,
    /// By mention. Dropping one has its task take the mark back.
    shown: HashMap<EventId, DropGuard>,
    tasks: TaskTracker,
    sweep: Option<AbortOnDropHandle<Option<()>>>,
}

#[derive(Clone)]
struct Marker {
    chat: Arc<Chat>,
    link: Link,
    room: Arc<Semaphore>,
}

/// An assignment's rank and a state folder's id. Within one, all marks are in this database.
type Tenure = (Option<(u64, Uuid)>, Uuid);

impl Chat {
    /// For an agent with no run: takes back what an earlier service left.
    pub async fn take_back_seen_marks(self: Arc<Self>) -> Result<()> {
        let agent = self.agent;
        if !self.context.db.read(move |store| store.seen_marks(agent)).await?.is_empty() {
            let link = self.connect().await?;
            SeenMarks::open(self, &link, &[]).await?.clear().await;
        }
        Ok(())
    }
}

impl SeenMarks {
    /// Of the marks that this host left, only those on `unsettled` stay.
    pub(super) async fn open(chat: Arc<Chat>, link: &Link, unsettled: &[Mention]) -> Result<Self> {
        let agent = chat.agent;
        let left = chat.context.db.read(move |store| store.seen_marks(agent)).await?;
        let mut marks = Self {
            marker: Marker { chat, link: link.clone(), room: Semaphore::new(AT_ONCE).into() },
            shown: HashMap::new(),
            tasks: TaskTracker::new(),
            sweep: None,
        };
        for SeenMark { mention, reaction } in left {
            marks.spawn(mention, |marker, ended| async move {
                ended.cancelled().await;
                marker.take_back(reaction).await;
            });
        }
        let unsettled: HashSet<_> = unsettled.iter().map(|mention| mention.id).collect();
        marks.shown.retain(|mention, _| unsettled.contains(mention));
        Ok(marks)
    }

    /// Begins to take back the marks that the database does not know of. Another host or a
    /// restored backup leaves such, and so can a power cut while `unsettled` were waiting.
    pub(super) fn sweep(&mut self, unsettled: &[Mention]) {
        let (marker, oldest) = (self.marker.clone(), unsettled.iter().map(|it| it.at).min());
        let sweeping = async move {
            if let Err(error) = Box::pin(marker.sweep(oldest)).await {
                marker.chat.log(format!("cannot look for stale {SEEN} reactions: {error}"));
            }
        };
        self.sweep = Some(AbortOnDropHandle::new(task::spawn("the sweep of reactions", sweeping)));
    }

    pub(super) fn show(&mut self, mention: EventId) {
        if !self.shown.contains_key(&mention) {
            self.spawn(mention, |marker, ended| async move { marker.show(mention, ended).await });
        }
    }

    pub(super) fn take_back(&mut self, mention: EventId) {
        self.shown.remove(&mention);
    }

    /// Returns when the relay has none left.
    pub(super) async fn clear(&mut self) {
        self.shown.clear();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        mention: EventId,
        work: impl FnOnce(Marker, CancellationToken) -> F,
    ) {
        let ended = CancellationToken::new();
        self.shown.insert(mention, ended.clone().drop_guard());
        self.tasks.spawn(task::logged("a seen reaction", work(self.marker.clone(), ended)));
    }
}

impl Marker {
    async fn show(&self, mention: EventId, ended: CancellationToken) {
        let waiting = async {
            sleep(AFTER_THE_PROMPT).await;
            self.room.acquire().await
        };
        let Some(place) = ended.run_until_cancelled(waiting).await else { return };
        let Ok(event) = self.link.sign(message::reaction(mention, SEEN)) else { return };
        let (agent, mark) = (self.chat.agent, SeenMark { mention, reaction: event.id });
        let db = &self.chat.context.db;
        if db.write(Durability::Lazy, move |it| it.put_seen_mark(agent, mark)).await.is_err() {
            return;
        }
        // With no verdict the relay may have it, so only a refusal is final.
        if ended.is_cancelled()
            || matches!(self.link.publish_if_room(&event).await, Err(RequestError::Rejected(_)))
        {
            return self.forget(event.id);
        }
        drop(place);
        ended.cancelled().await;
        self.take_back(event.id).await;
    }

    /// Behind the answers. Once another host has the agent, it is left to that host's sweep.
    async fn take_back(&self, reaction: EventId) {
        let link = self.link.with_priority(Priority::Low);
        while let Ok(deletion) = link.sign(message::deletion(reaction)) {
            match link.publish(&deletion).await {
                Err(RequestError::Offline(_)) if link.has_ended() => return,
                Err(RequestError::Offline(_) | RequestError::TooOld) => sleep(RETRY).await,
                _ => return self.forget(reaction),
            }
        }
    }

    /// Reads all of the agent's reactions once in each tenure, and later those since `oldest`.
    async fn sweep(&self, oldest: Option<Seconds>) -> Result<()> {
        let (agent, db) = (self.chat.agent, &self.chat.context.db);
        let fact = move || format!("agent/{agent}/swept");
        let tenure: Tenure = (self.chat.rank, self.chat.context.settings.id);
        let swept: Option<Tenure> = db.read(move |store| store.fact(&fact())).await?;
        let since = match (swept == Some(tenure), oldest) {
            (false, _) => 0,
            (true, Some(oldest)) => oldest.saturating_sub(2 * Cursor::DRIFT),
            (true, None) => return Ok(()),
        };
        let found = loop {
            match self.marks_on_relay(since).await {
                Err(RequestError::Offline(_)) => sleep(RETRY).await,
                found => break found?,
            }
        };
        let known = db.read(move |store| store.seen_marks(agent)).await?;
        for reaction in found {
            if !known.iter().any(|mark| mark.reaction == reaction) {
                self.take_back(reaction).await;
            }
        }
        db.write(Durability::Lazy, move |store| store.set_fact(&fact(), &tenure)).await
    }

    async fn marks_on_relay(&self, since: Seconds) -> Result<HashSet<EventId>, RequestError> {
        let link = self.link.with_priority(Priority::Lowest);
        let own = Filter::new().kind(Kind::Reaction).author(link.key().0).since(since.into());
        let mut pages = link.pages(own, Link::PAGE);
        // A reaction that the agent chose has a purpose, and stays.
        let is_mark = |event: &&Event| event.content == SEEN && Purpose::of_event(event).is_none();
        let mut found = HashSet::new();
        while pages.has_more() {
            found.extend(pages.next().await?.iter().filter(is_mark).map(|event| event.id));
        }
        Ok(found)
    }

    fn forget(&self, reaction: EventId) {
        let agent = self.chat.agent;
        self.chat
            .context
            .db
            .write(Durability::Lazy, move |it| it.forget_seen_mark(agent, reaction));
    }
}
