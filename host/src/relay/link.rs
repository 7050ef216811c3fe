//! One identity's connection to the relay, as the rest of Beehive uses it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nostr::{Event, EventBuilder, Filter, JsonUtil, Keys};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};

use super::dial::Caller;
use super::pace::{Priority, Traffic};
use super::requests::LinkCommand;
use super::types::{Fence, LinkState, RequestError, SubscriptionItem};
use super::work::{PAGE, ReaderMessage, Work, one_page};
use super::{FRAME_LIMIT, deadline, driver};
use crate::model::{Attestation, Context, Error, Key, RelayUrl, Result};

/// Signs in as one key, and stays connected until its last clone is dropped.
/// Every event that it hands out is verified and matches its filter.
#[derive(Clone)]
pub struct Link(Arc<LinkInner>, Priority);

struct LinkInner {
    caller: Arc<Caller>,
    commands: mpsc::UnboundedSender<LinkCommand>,
    state: watch::Receiver<LinkState>,
    next_id: AtomicU64,
}

impl Link {
    /// The stored events that one query or subscription brings.
    pub const PAGE: usize = PAGE;
    /// The events that wait for a subscription's reader.
    pub const BACKLOG: usize = 1024;

    pub fn open(url: RelayUrl, keys: Keys, attestation: Option<Attestation>) -> Self {
        Self::start(url, keys, attestation, None)
    }

    /// A link that is connected only once it has read all that `fence` asks for.
    pub fn open_fenced(
        url: RelayUrl,
        keys: Keys,
        attestation: Option<Attestation>,
        fence: Fence,
    ) -> Self {
        Self::start(url, keys, attestation, Some(fence))
    }

    fn start(
        url: RelayUrl,
        keys: Keys,
        attestation: Option<Attestation>,
        fence: Option<Fence>,
    ) -> Self {
        let caller = Arc::new(Caller { url, keys, attestation });
        let (commands, inbox) = mpsc::unbounded_channel();
        let (report, state) = watch::channel(LinkState::Connecting);
        let fence = fence.map(|fence| Fence { filter: one_page(fence.filter), ..fence });
        tokio::spawn(driver::run(caller.clone(), fence, inbox, report));
        Self(
            Arc::new(LinkInner { caller, commands, state, next_id: AtomicU64::new(0) }),
            Priority::Normal,
        )
    }

    /// The same link, for requests that can wait when the relay's rate limit is near.
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self(self.0.clone(), priority)
    }

    pub fn url(&self) -> &RelayUrl {
        &self.0.caller.url
    }

    pub fn keys(&self) -> &Keys {
        &self.0.caller.keys
    }

    pub fn key(&self) -> Key {
        Key::of(self.keys())
    }

    pub fn attestation(&self) -> Option<&Attestation> {
        self.0.caller.attestation.as_ref()
    }

    pub fn state(&self) -> watch::Receiver<LinkState> {
        self.0.state.clone()
    }

    /// Whether its fence has closed it for good.
    pub fn has_ended(&self) -> bool {
        self.0.state.has_changed().is_err()
    }

    /// Waits for the first attempt, and fails if the link is down.
    pub async fn ready(&self) -> Result<()> {
        let mut state = self.state();
        match &*state
            .wait_for(|state| *state != LinkState::Connecting)
            .await
            .context("the relay link has ended")?
        {
            LinkState::Down(error) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Signs as this identity, with its attestation.
    pub fn sign(&self, draft: EventBuilder) -> Result<Event> {
        self.0.caller.sign(draft)
    }

    /// Sends `event` until the relay gives a verdict, and returns the text of
    /// its OK. An event that the relay already has is a success.
    pub async fn publish(&self, event: &Event) -> Result<String, RequestError> {
        self.send_event(event, false).await
    }

    /// As [`publish`](Self::publish), for an event that can be done without. Where the rate
    /// limits are near, or the relay says that they are met, it fails at once: see
    /// [`RequestError::is_rate_limited`].
    pub async fn publish_if_room(&self, event: &Event) -> Result<String, RequestError> {
        self.send_event(event, true).await
    }

    async fn send_event(&self, event: &Event, is_optional: bool) -> Result<String, RequestError> {
        let (frame, traffic) = (frame(event)?, Traffic::of(event));
        self.ask(|verdict| Work::Publish { event: event.id, frame, traffic, is_optional, verdict })
            .await
            .map_err(RequestError::Offline)?
    }

    /// Sends what can be lost, such as typing, unless the link is down or the rate limit is near.
    pub fn offer(&self, event: Event) {
        if let (LinkState::Connected, Ok(frame)) = (&*self.0.state.borrow(), frame(&event)) {
            self.send(LinkCommand::Offer(frame, Traffic::of(&event)));
        }
    }

    /// The newest stored matches, at most [`Self::PAGE`], then new ones. It begins
    /// again after a reconnect, and when its reader has fallen [`Self::BACKLOG`]
    /// behind; each beginning ends in [`SubscriptionItem::Live`].
    pub fn subscribe(&self, filter: Filter) -> Subscription {
        let (reader, deliveries) = mpsc::channel(Self::BACKLOG);
        let id = self.begin(Work::Subscribe { filter: one_page(filter), reader });
        Subscription { id, deliveries, commands: self.0.commands.downgrade() }
    }

    pub(super) async fn ask<T>(&self, work: impl FnOnce(oneshot::Sender<T>) -> Work) -> Result<T> {
        let (done, answer) = oneshot::channel();
        self.begin(work(done));
        let limit = deadline::REQUEST;
        tokio::select! {
            biased;
            Ok(answer) = answer => Ok(answer),
            error = self.stays_down() => Err(error),
            () = sleep(limit) => Err(self.0.caller.unavailable(format_args!("took no request within {limit:?}"))),
        }
    }

    /// Returns once the link has been without a connection for too long.
    async fn stays_down(&self) -> Error {
        let (mut state, patience) = (self.state(), deadline::OFFLINE);
        while state.wait_for(|state| *state != LinkState::Connected).await.is_ok() {
            let back =
                async { state.wait_for(|state| *state == LinkState::Connected).await.is_ok() };
            if timeout(patience, back).await != Ok(true) {
                break;
            }
        }
        match &*state.borrow() {
            LinkState::Down(error) => error.clone(),
            _ => self.0.caller.unavailable("does not answer"),
        }
    }

    fn begin(&self, work: Work) -> u64 {
        let id = self.0.next_id.fetch_add(1, Ordering::Relaxed);
        self.send(LinkCommand::Begin(id, self.1, Box::new(work)));
        id
    }

    fn send(&self, command: LinkCommand) {
        // If the task has ended, a waiting caller learns why from the state.
        let _ = self.0.commands.send(command);
    }
}

fn frame(event: &Event) -> Result<String, RequestError> {
    let frame = format!(r#"["EVENT",{}]"#, event.as_json());
    if frame.len() > FRAME_LIMIT {
        return Err(RequestError::Rejected(format!(
            "invalid: it takes {} bytes, and {FRAME_LIMIT} fit",
            frame.len()
        )));
    }
    Ok(frame)
}

/// Ends at the relay when it is dropped. It does not keep its link open.
pub struct Subscription {
    id: u64,
    deliveries: mpsc::Receiver<ReaderMessage>,
    commands: mpsc::WeakUnboundedSender<LinkCommand>,
}

impl Subscription {
    /// None after [`SubscriptionItem::Closed`], or once the link is gone. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Option<SubscriptionItem> {
        loop {
            match self.deliveries.recv().await? {
                ReaderMessage::SubscriptionItem(heard) => return Some(heard),
                ReaderMessage::Overrun => self.send(LinkCommand::Resume(self.id)),
            }
        }
    }

    fn send(&self, command: LinkCommand) {
        if let Some(commands) = self.commands.upgrade() {
            let _ = commands.send(command);
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.send(LinkCommand::End(self.id));
    }
}
