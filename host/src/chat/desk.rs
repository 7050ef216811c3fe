//! Drives one agent's queue: feeds it events, stores its changes, carries out its effects.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::{BoxStream, SelectAll};
use nostr::EventId;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::ears::{Ears, Sound};
use super::feedback::Feedback;
use super::news::News;
use super::people::People;
use super::sending::{Pen, send};
use super::turn::Errand;
use super::{Chat, Health};
use crate::model::agent::status::{Approval, State, TurnReport};
use crate::model::authority::assignment::Cursor;
use crate::model::buzz::message::Thread;
use crate::model::buzz::post::{Draft, Purpose};
use crate::model::catalog::limits::Limit;
use crate::model::queue::{Change, Effect, Ending, Input, Outcome, Queue};
use crate::model::text::{fenced, line};
use crate::model::{Context, Error, Result, Seconds};
use crate::relay::channels::Channel;
use crate::relay::{Link, LinkState};
use crate::run::{Pool, TurnEvent};
use crate::store::{Request, now};

/// How long a stopping agent tries to send what it has. The rest goes out at its next Start.
const FAREWELL: Duration = Duration::from_millis(800);

pub struct Desk {
    pub chat: Arc<Chat>,
    pub pool: Option<Arc<Pool>>,
    pub people: People,
    pub news: News,
    pub channels: HashMap<Uuid, Channel>,
    pub turns: BTreeMap<Thread, Running>,
    pub feedback: Feedback,
    pub warning: Option<String>,
    pub queue: Queue<Pen>,
    link: Link,
    /// Each ends in an input for the queue.
    running: JoinSet<Input>,
    sending: JoinSet<Input>,
    signals: SelectAll<BoxStream<'static, (Thread, TurnEvent)>>,
    /// None until the first round, then whether the last one failed.
    hearing: Option<Result<()>>,
}

pub struct Running {
    pub cancel: CancellationToken,
    pub question: Option<Question>,
    pub has_asked: bool,
    started: Seconds,
    activity: String,
}

impl Running {
    fn report(&self, thread: Thread) -> TurnReport {
        let open = self.question.as_ref().filter(|question| !question.decision.is_closed());
        let approval = open
            .and_then(|open| Some(Approval { id: *open.posts.last()?, text: open.text.clone() }));
        TurnReport { thread, started: self.started, activity: self.activity.clone(), approval }
    }
}

/// An approval that waits for the owner.
pub struct Question {
    pub posts: Vec<EventId>,
    pub text: String,
    pub asked: Seconds,
    /// From when a decision that is no reply to the request itself can be meant for it. None until the relay has it.
    pub readable: Option<Seconds>,
    /// It follows one that timed out.
    pub follows_lapse: bool,
    pub decision: oneshot::Sender<crate::model::agent::turn::Decision>,
}

impl Desk {
    pub fn open(chat: Arc<Chat>, link: Link, pool: Option<Arc<Pool>>) -> Result<Self> {
        let (mentions, posts) = chat.context.store.queue(chat.agent)?;
        Ok(Self {
            queue: Queue::recover(Pen(link.clone()), mentions, posts),
            feedback: Feedback::new(link.clone()),
            people: People::default(),
            news: News::default(),
            channels: HashMap::new(),
            turns: BTreeMap::new(),
            warning: None,
            running: JoinSet::new(),
            sending: JoinSet::new(),
            signals: SelectAll::new(),
            hearing: None,
            chat,
            link,
            pool,
        })
    }

    pub async fn serve(mut self, stop: &CancellationToken) -> Result<()> {
        let (context, agent) = (self.chat.context.clone(), self.chat.agent);
        let cursor = context
            .store
            .cursor(agent)?
            .unwrap_or(Cursor::starting(now()))
            .owing(self.queue.owed());
        let (sounds, mut heard) = mpsc::channel(16);
        let ears = Ears {
            chat: self.chat.clone(),
            link: self.link.clone(),
            people: self.people.clone(),
            sounds,
            again: Arc::default(),
        };
        let _ears = AbortOnDropHandle::new(tokio::spawn(ears.listen(cursor)));
        let (mut link, mut catalog) = (self.link.state(), context.catalog.changes());
        while self.pool.is_some() || !self.queue.is_drained() {
            let can_answer = self.report(&link.borrow_and_update().clone());
            let turns = self.chat.health.borrow().turns.clone();
            let typing: Vec<_> = turns
                .iter()
                .filter(|turn| turn.approval.is_none())
                .map(|turn| turn.thread)
                .collect();
            // The wall clock may jump, as when a laptop wakes, so a long pause is looked at again.
            let pause = self
                .queue
                .wake_at()
                .map(|at| Instant::now() + Duration::from_secs(at.saturating_sub(now()).min(60)));
            let wake = self.feedback.show(can_answer, &typing).into_iter().chain(pause).min();
            tokio::select! {
                () = stop.cancelled() => return self.close().await,
                Some(sound) = heard.recv() => self.listen(sound)?,
                Some(ended) = self.running.join_next() => {
                    while let Some(Some((thread, signal))) = futures_util::FutureExt::now_or_never(self.signals.next()) {
                        self.signal(thread, signal)?;
                    }
                    self.step(ended.context("a turn failed")?)?
                }
                Some(sent) = self.sending.join_next() => self.step(sent.context("a post failed")?)?,
                Some((thread, signal)) = self.signals.next() => self.signal(thread, signal)?,
                Ok(()) = link.changed() => {}
                Ok(()) = catalog.changed() => self.step(Input::Cleared)?,
                Some(()) = OptionFuture::from(wake.map(sleep_until)) => self.step(Input::Tick)?,
            }
        }
        Ok(())
    }

    pub fn step(&mut self, input: Input) -> Result<()> {
        self.advance(input, None).map(drop)
    }

    /// Feeds the queue, with the message that it heard if it did. Returns the ids of the posts that it made.
    pub fn advance(&mut self, input: Input, heard: Option<&Request>) -> Result<Vec<EventId>> {
        if let Input::Ended(thread, _) = &input {
            self.turns.remove(thread);
        }
        let limits = self.chat.context.limits();
        self.queue.width = if self.pool.is_some() { limits.count(Limit::Turns) } else { 0 };
        self.queue.first_hold = limits.get(Limit::Hold);
        let step = self.queue.step(input, now());
        if !step.changes.is_empty() {
            self.chat.context.store.commit_queue(self.chat.agent, heard, &step.changes)?;
        }
        for effect in step.effects {
            match effect {
                Effect::Turn(thread, batch) => self.begin_turn(thread, batch),
                Effect::Send(number, event) => drop(self.sending.spawn(send(
                    self.chat.clone(),
                    self.link.clone(),
                    number,
                    event,
                ))),
            }
        }
        let mut posted = Vec::new();
        for change in step.changes {
            match change {
                Change::Post(post) => posted.push(post.event.id),
                Change::Settled(id, outcome) => {
                    self.feedback.settled(id);
                    let id = &id.to_hex()[..8];
                    match outcome {
                        Outcome::Posted(purpose) => self.chat.log(format!(
                            "the relay accepted the signed reply to {id} ({purpose})"
                        )),
                        Outcome::Undeliverable(why) => {
                            self.chat.log(format!("the relay refused the reply to {id}: {why}"))
                        }
                        Outcome::Obeyed(_) | Outcome::Ignored(_) => {}
                    }
                }
                Change::Mention(_) | Change::Unpost(_) => {}
            }
        }
        Ok(posted)
    }

    fn listen(&mut self, sound: Sound) -> Result<()> {
        match sound {
            Sound::Channels(joined) => {
                self.channels = joined.into_iter().map(|channel| (channel.id, channel)).collect()
            }
            Sound::Gap => self.news.forget(),
            Sound::Live(event) => self.hear(vec![*event], None)?,
            Sound::Stored { events, from } => self.hear(events, Some(from))?,
            Sound::Round(cursor) => {
                // With no run, mentions are passed over, and must be heard again.
                if self.pool.is_some() {
                    self.chat.context.store.advance_cursor(self.chat.agent, cursor)?;
                }
                self.hearing = Some(Ok(()));
                self.step(Input::CaughtUp)?;
            }
            Sound::Deaf(error) => self.hearing = Some(Err(error)),
        }
        Ok(())
    }

    fn begin_turn(&mut self, thread: Thread, batch: Vec<EventId>) {
        let Some(pool) = self.pool.clone() else { return };
        let (cancel, (signals, mut received)) = (CancellationToken::new(), mpsc::channel(8));
        self.signals.push(
            futures_util::stream::poll_fn(move |context| received.poll_recv(context))
                .map(move |signal| (thread, signal))
                .boxed(),
        );
        self.turns.insert(
            thread,
            Running {
                cancel: cancel.clone(),
                question: None,
                has_asked: false,
                started: now(),
                activity: String::new(),
            },
        );
        let (chat, link, people) = (self.chat.clone(), self.link.clone(), self.people.clone());
        let channel = self.channels.get(&thread.channel).cloned();
        let errand = Errand {
            chat,
            link,
            pool,
            people,
            news: self.news.clone(),
            channel,
            thread,
            cancel,
            signals,
            wrote: false.into(),
        };
        self.running.spawn(async move { Input::Ended(thread, errand.run(&batch).await) });
    }

    fn signal(&mut self, thread: Thread, signal: TurnEvent) -> Result<()> {
        match signal {
            TurnEvent::ToolsBegun(stored) => {
                self.step(Input::UsedTools(thread))?;
                self.chat.log(format!(
                    "the turn in thread {} is using tools",
                    &thread.root.to_hex()[..8]
                ));
                let _ = stored.send(());
            }
            TurnEvent::ToolCall(_) => {}
            TurnEvent::Activity(activity) => {
                self.turns.entry(thread).and_modify(|turn| turn.activity = activity);
            }
            TurnEvent::Approval { title, input, decision } => {
                let text = format!("{title}\n{input}").trim().to_owned();
                self.chat.log(format!("asked the owner to approve: {}", line(&text, 200)));
                let request = format!(
                    "May I use this tool? Only my owner decides: reply `approve` or `deny` within {} s.\n\n{}",
                    self.chat.context.limits().get(Limit::Approval),
                    fenced(&text),
                );
                let mentions = vec![self.chat.context.settings.owner];
                let posts = self.advance(
                    Input::Say(Draft {
                        mentions,
                        ..Draft::new(thread, Purpose::Approval, request)
                    }),
                    None,
                )?;
                if let Some(turn) = self.turns.get_mut(&thread) {
                    turn.has_asked = true;
                    let follows_lapse = turn.question.is_some();
                    turn.question = Some(Question {
                        posts,
                        text,
                        asked: now(),
                        readable: None,
                        follows_lapse,
                        decision,
                    });
                }
            }
        }
        Ok(())
    }

    /// Updates the status, and says whether the agent can really answer.
    fn report(&self, link: &LinkState) -> bool {
        let (state, reason): (_, Option<&Error>) = match (link, &self.hearing, self.queue.hold()) {
            (LinkState::Down(error), ..) | (_, Some(Err(error)), _) => {
                (State::Offline, Some(error))
            }
            (_, None, _) => (State::Starting, None),
            (.., Some(hold)) => (State::Held, Some(&hold.error)),
            _ => (State::Running, None),
        };
        let alone = (state == State::Running && self.channels.is_empty())
            .then(|| format!("it is in no channel: run `beehive ask {0} TEXT` or `beehive channel add CHANNEL {0}`", self.chat.name));
        let health = Health {
            state,
            reason: reason.cloned(),
            waiting: self.queue.unsettled(),
            turns: self.turns.iter().map(|(thread, turn)| turn.report(*thread)).collect(),
            warning: self.warning.clone().or(alone),
        };
        let before = self.chat.health.borrow().clone();
        if before.state != state && self.pool.is_some() {
            self.chat.log(reason.map_or(state.to_string(), |reason| format!("{state}: {reason}")));
        }
        if before != health {
            self.chat.health.send_replace(health);
        }
        state == State::Running && self.pool.is_some()
    }

    async fn close(mut self) -> Result<()> {
        self.pool = None;
        self.running.abort_all();
        while let Some(ended) = self.running.join_next().await {
            ended.map_or(Ok(()), |ended| self.step(ended))?;
        }
        for thread in self.turns.keys().copied().collect::<Vec<_>>() {
            self.step(Input::Ended(thread, Ending::Stopped))?;
        }
        let is_connected = *self.link.state().borrow() == LinkState::Connected;
        let farewell = async {
            while let Some(Ok(sent)) = self.sending.join_next().await {
                self.step(sent)?;
            }
            self.feedback.leave().await;
            Ok(())
        };
        if is_connected { timeout(FAREWELL, farewell).await.unwrap_or(Ok(())) } else { Ok(()) }
    }
}
