//! An agent's line to its owner's Buzz client: activity and usage go out, and control frames come in.
//!
//! A turn only adds to a queue. A task of its own encrypts and sends, behind all else on the link.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use nostr::Event;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Chat;
use crate::model::agent::turn::TurnEnd;
use crate::model::buzz::observer::{
    self, ControlFrame, ControlStatus, Frame, FrameQueue, SessionTraffic, TurnFrames,
};
use crate::model::catalog::runtime::Runtime;
use crate::model::inbox::TurnOrder;
use crate::model::money::Spend;
use crate::model::{Key, Result};
use crate::relay::{Link, Priority, RequestError, Subscription, SubscriptionItem};
use crate::run::Lease;
use crate::task::{self, lock};

/// The wait before each round of sending. In it a turn makes its first model request, its answer
/// goes out, and the pieces of a message become one frame.
const ROUND: Duration = Duration::from_secs(1);
/// Events of activity in a round, which leaves over half of the 50 frames that Buzz takes in 5 s.
const ROUND_EVENTS: usize = 4;
/// How long no activity is sent after the relay has refused a frame. One that waited while the
/// computer slept is refused as stale, so the next may well be taken.
const AFTER_REFUSED_FRAME: Duration = Duration::from_secs(30);
/// The same for usage, which an older relay never takes.
const AFTER_REFUSED_USAGE: Duration = Duration::from_secs(3600);
/// Usage events that wait, how often each is tried, and the pause between tries.
const USAGE_WAITING: usize = 256;
const USAGE_TRIES: usize = 6;
const USAGE_RETRY: Duration = Duration::from_secs(15);

/// Dropping it ends its tasks and its subscription.
pub(super) struct Observer {
    line: Arc<OwnerLine>,
    /// None with no run, or once the relay has ended it.
    controls: Option<Subscription>,
    tasks: JoinSet<Option<()>>,
}

/// What an agent's turns and senders share.
struct OwnerLine {
    chat: Arc<Chat>,
    link: Link,
    frames: Mutex<FrameQueue>,
    has_frames: Notify,
    usage: mpsc::Sender<String>,
    /// What is left goes out without pauses.
    leaving: CancellationToken,
}

/// One turn, as its owner follows it.
#[derive(Clone)]
pub(super) struct ObservedTurn {
    line: Arc<OwnerLine>,
    frames: Arc<Mutex<TurnFrames>>,
}

/// The owner's fresh order to run on another model, which only the agent's slot can carry out.
pub struct ModelSwitch {
    pub agent: Key,
    /// The run that got it.
    pub run: Uuid,
    pub frame: ControlFrame,
    pub model: String,
    line: Arc<OwnerLine>,
}

impl Observer {
    pub(super) fn start(chat: Arc<Chat>, link: &Link, has_run: bool) -> Self {
        let filter = ControlFrame::to(chat.agent, chat.context.settings.owner);
        let (usage, reports) = mpsc::channel(USAGE_WAITING);
        let line = Arc::new(OwnerLine {
            chat,
            link: link.clone(),
            frames: Mutex::default(),
            has_frames: Notify::new(),
            usage,
            leaving: CancellationToken::new(),
        });
        let mut tasks = JoinSet::new();
        let own = line.clone();
        tasks.spawn(task::logged("sending activity", async move {
            tokio::join!(own.send_activity(), own.send_usage(reports));
        }));
        Self { line, controls: has_run.then(|| link.subscribe(filter)), tasks }
    }

    /// For a turn that begins now.
    pub(super) fn begin(&self, order: &TurnOrder, runtime: Runtime) -> ObservedTurn {
        let mentions = order.mentions.iter().map(|mention| mention.id).collect();
        let (frames, started) =
            TurnFrames::start(Uuid::new_v4(), order.thread, mentions, runtime, Timestamp::now());
        self.line.queue(vec![started]);
        ObservedTurn { line: self.line.clone(), frames: Arc::new(frames.into()) }
    }

    /// The next order that the owner has signed. Cancel-safe.
    pub(super) async fn next_control(&mut self) -> ControlFrame {
        let OwnerLine { chat, link, .. } = &*self.line;
        while let Some(controls) = &mut self.controls {
            match controls.next().await {
                Some(SubscriptionItem::Event(event)) => {
                    if let Some(frame) = ControlFrame::read(&event, link.keys(), self.line.owner())
                    {
                        return frame;
                    }
                }
                Some(SubscriptionItem::Live) => {}
                Some(SubscriptionItem::Closed(why)) => {
                    chat.log(format!("Stop in Buzz will not work, as the relay refused: {why}"));
                    self.controls = None;
                }
                None => self.controls = None,
            }
        }
        std::future::pending().await
    }

    pub(super) fn answer(&mut self, frame: ControlFrame, status: ControlStatus) {
        while self.tasks.try_join_next().is_some() {}
        let line = self.line.clone();
        let answering = async move { line.answer(&frame, status).await };
        self.tasks.spawn(task::logged("the answer to a control frame", answering));
    }

    pub(super) fn switch_model(&self, frame: ControlFrame, model: String, run: Uuid) {
        let chat = &self.line.chat;
        if let Some(switcher) = chat.model_switcher.get() {
            switcher(ModelSwitch { agent: chat.agent, run, frame, model, line: self.line.clone() });
        }
    }

    /// Returns when all is sent. The turns must have ended.
    pub(super) async fn leave(&mut self) {
        self.line.leaving.cancel();
        while self.tasks.join_next().await.is_some() {}
    }
}

impl ObservedTurn {
    /// The turn has its worker.
    pub(super) fn open(&self, lease: &mut Lease) {
        let is_new = !lease.resumed;
        let opened =
            lock(&self.frames).open(lease.session(), is_new, lease.redactor(), Timestamp::now());
        self.line.queue(opened);
        let Self { line, frames } = self.clone();
        lease.observe(Box::new(move |traffic: SessionTraffic| {
            let frames = lock(&frames).note(traffic, Timestamp::now());
            line.queue(frames);
        }));
    }

    /// Only the first call counts.
    pub(super) fn end(&self, end: &TurnEnd, spend: Option<Spend>) {
        let (mut turn, now) = (lock(&self.frames), Timestamp::now());
        let Some(last) = turn.end(end, now) else { return };
        self.line.queue(last);
        let _ = turn.usage(end, spend, now).map(|report| self.line.usage.try_send(report));
    }
}

impl ModelSwitch {
    /// It keeps the link of the run that got the order, so it can answer after that has ended.
    pub async fn answer(&self, status: ControlStatus) {
        self.line.answer(&self.frame, status).await;
    }
}

impl OwnerLine {
    fn owner(&self) -> Key {
        self.chat.context.settings.owner
    }

    fn queue(&self, frames: Vec<Frame>) {
        let mut queue = lock(&self.frames);
        let was_idle = queue.is_idle();
        frames.into_iter().for_each(|frame| queue.push(frame));
        if was_idle {
            self.has_frames.notify_one();
        }
    }

    async fn answer(&self, frame: &ControlFrame, status: ControlStatus) {
        let plaintext = lock(&self.frames).answer(frame, &status, Timestamp::now());
        if let Ok(event) = self.telemetry(&plaintext) {
            // The client gives up by itself, and says so.
            let _ = self.link.publish(&event).await;
        }
    }

    async fn send_activity(&self) {
        let mut refused = None::<Instant>;
        loop {
            if lock(&self.frames).is_idle() {
                match self.leaving.run_until_cancelled(self.has_frames.notified()).await {
                    None if lock(&self.frames).is_idle() => return,
                    _ => continue,
                }
            }
            self.pause(ROUND).await;
            lock(&self.frames).keep_alive(Timestamp::now());
            if refused.is_some_and(|at| at.elapsed() < AFTER_REFUSED_FRAME) {
                lock(&self.frames).clear();
                continue;
            }
            // Boxed, so that an idle agent does not hold its memory.
            match Box::pin(self.send_round()).await {
                Ok(()) => {}
                // Old activity is of no use to whoever is watching.
                Err(RequestError::Offline(_)) => lock(&self.frames).clear(),
                Err(error) => {
                    if refused.replace(Instant::now()).is_none() {
                        self.chat.log(format!("Buzz will show no activity, as {error}"));
                    }
                }
            }
        }
    }

    async fn send_round(&self) -> Result<(), RequestError> {
        let link = self.link.with_priority(Priority::Lowest);
        for _ in 0..ROUND_EVENTS {
            let Some(plaintext) = lock(&self.frames).take() else { break };
            link.publish(&self.telemetry(&plaintext).map_err(RequestError::Offline)?).await?;
        }
        Ok(())
    }

    /// Older relays refuse the kind. That is no fault, so it is not logged.
    async fn send_usage(&self, mut reports: mpsc::Receiver<String>) {
        let mut refused = None::<Instant>;
        loop {
            let report = tokio::select! {
                biased;
                Some(report) = reports.recv() => report,
                () = self.leaving.cancelled() => return,
            };
            if refused.is_none_or(|at| at.elapsed() >= AFTER_REFUSED_USAGE) {
                self.pause(ROUND).await;
                refused = Box::pin(self.send_report(&report)).await.err().map(|_| Instant::now());
            }
        }
    }

    /// Fails only if the relay refuses it for good.
    async fn send_report(&self, report: &str) -> Result<()> {
        let draft = observer::turn_usage(self.link.keys(), self.owner(), report)?;
        let event = self.link.sign(draft)?;
        for _ in 0..USAGE_TRIES {
            // It is charged to a quota that the owner's other agents need for their answers.
            match self.link.publish_if_room(&event).await {
                Ok(_) => break,
                Err(error) if error.is_rate_limited() => {}
                Err(RequestError::Offline(_)) => {}
                Err(error) => return Err(error.into()),
            }
            if self.leaving.run_until_cancelled(sleep(USAGE_RETRY)).await.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn telemetry(&self, plaintext: &str) -> Result<Event> {
        self.link.sign(observer::telemetry(self.link.keys(), self.owner(), plaintext)?)
    }

    async fn pause(&self, time: Duration) {
        self.leaving.run_until_cancelled(sleep(time)).await;
        // A loop that is left without pauses must still let its task be ended.
        tokio::task::yield_now().await;
    }
}
