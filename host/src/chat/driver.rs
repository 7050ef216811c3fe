//! Drives one agent's inbox: gives it each input, stores its changes, and carries out its effects.
//! It decides nothing.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use nostr::{Event, EventId};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::cursors::{self, UnstoredCursors};
use super::feed::{ChannelFeed, FeedEvent};
use super::feedback::Feedback;
use super::observer::Observer;
use super::progress::ProgressMessages;
use super::pulls::{Follower, Pulls};
use super::seen::SeenMarks;
use super::sending::{LinkSigner, send};
use super::turn::{ReplySender, TurnRequest, TurnTask, TurnWatch};
use super::typing::{self, TypingWatch};
use super::view::WorkspaceView;
use super::{Chat, Health};
use crate::model::agent::selection::Audience;
use crate::model::agent::status::{State, TurnReport};
use crate::model::agent::turn::Decision;
use crate::model::buzz::message::Thread;
use crate::model::buzz::news::News;
use crate::model::buzz::observer::ControlFrame;
use crate::model::inbox::{
    HeardEvents, Inbox, InboxChange, InboxEffect, InboxInput, Listener, Recalled, Records,
    TurnInput, TurnOrder,
};
use crate::model::slot::SlotInput;
use crate::model::{Context, Error, ErrorKind, Result};
use crate::relay::{Link, LinkState};
use crate::run::Pool;
use crate::store::{Durability, now};

/// How long a stopping agent tries to send what it has. The rest goes out at its next Start.
const LAST_SENDS: Duration = Duration::from_millis(800);

pub(super) struct InboxDriver {
    chat: Arc<Chat>,
    /// None: there is no run, and it only sends what is stored.
    pool: Option<Arc<Pool>>,
    view: WorkspaceView,
    inbox: Inbox<LinkSigner>,
    cursors: UnstoredCursors,
    feed: ChannelFeed,
    /// Why the agent's channels could not be listed, the last time that was tried.
    feed_error: Option<Error>,
    feedback: Feedback,
    progress: ProgressMessages,
    observer: Observer,
    /// None with no run.
    typing: Option<TypingWatch>,
    pulls: Arc<Pulls>,
    /// None with no run.
    follower: Option<Follower>,
    turns: BTreeMap<Thread, TurnHandle>,
    turn_tasks: JoinSet<()>,
    /// Unbounded, so that a turn hands over its answer without waiting.
    requests: mpsc::UnboundedReceiver<(Thread, TurnRequest)>,
    requester: mpsc::UnboundedSender<(Thread, TurnRequest)>,
    /// Posts on their way, and look-ups of the names in them.
    sending: JoinSet<InboxInput>,
}

/// The ways to a running turn.
#[derive(Default)]
struct TurnHandle {
    cancel: CancellationToken,
    tools: Option<oneshot::Sender<()>>,
    decisions: VecDeque<oneshot::Sender<Decision>>,
    tool_decision: Option<oneshot::Sender<Decision>>,
    reply: Option<ReplySender>,
    offers: Option<mpsc::UnboundedSender<EventId>>,
    posts: HashMap<u64, oneshot::Sender<Result<EventId>>>,
    calls: u64,
}

impl InboxDriver {
    pub(super) async fn open(chat: Arc<Chat>, link: Link, pool: Option<Arc<Pool>>) -> Result<Self> {
        let (context, agent) = (&chat.context, chat.agent);
        let stored = context.db.read(move |store| store.inbox(agent)).await?;
        let stored = stored.ok_or_else(|| Error::system("the agent's cursor is not stored yet"))?;
        let run = pool.as_ref().map(|pool| &pool.run);
        let (listener, typing) = Self::listen(&chat, &link, pool.as_ref()).await?;
        let mut marks = SeenMarks::open(chat.clone(), &link, &stored.mentions).await?;
        if run.is_some() {
            marks.sweep(&stored.mentions);
        }
        let signer = LinkSigner(link.clone());
        let view = WorkspaceView::new(link.clone(), chat.context.settings.owner);
        let pulls = Pulls::new(chat.clone(), link.clone());
        let (requester, requests) = mpsc::unbounded_channel();
        Ok(Self {
            inbox: Inbox::recover(
                signer,
                listener.clone(),
                run.is_some(),
                context.limits(),
                stored,
            ),
            feed: ChannelFeed::start(chat.clone(), view.clone(), listener),
            cursors: UnstoredCursors::default(),
            feed_error: None,
            progress: ProgressMessages::open(chat.clone(), &link).await?,
            observer: Observer::start(chat.clone(), &link, run.is_some()),
            feedback: Feedback::new(link, marks),
            typing,
            follower: run.map(|_| Follower::start(pulls.clone())),
            pulls,
            turns: BTreeMap::new(),
            turn_tasks: JoinSet::new(),
            sending: JoinSet::new(),
            requests,
            requester,
            view,
            chat,
            pool,
        })
    }

    /// Whom the agent hears in this run.
    async fn listen(
        chat: &Arc<Chat>,
        link: &Link,
        pool: Option<&Arc<Pool>>,
    ) -> Result<(Listener, Option<TypingWatch>)> {
        let (context, agent) = (&chat.context, chat.agent);
        let audience = match pool {
            Some(pool) => pool.audience().await?,
            None => Audience::Owner,
        };
        let mut typing = pool.map(|pool| TypingWatch::new(chat.clone(), link, pool.clone()));
        if let Some(typing) = &mut typing {
            let askers = context.db.read(move |store| store.last_askers(agent, typing::ASKERS));
            for (person, channel) in askers.await?.into_iter().rev() {
                if audience.includes(person, context.settings.owner) {
                    typing.follow(person, channel);
                }
            }
        }
        let listener = Listener {
            me: agent,
            owner: context.settings.owner,
            name: chat.name(),
            display_name: None,
            audience,
            started: pool.map_or(0, |pool| pool.run.started),
        };
        Ok((listener, typing))
    }

    /// Takes the chat's present run for new turns, if that is another. Each running turn holds its own.
    async fn replace_run(&mut self, pool: Arc<Pool>) -> Result<()> {
        if self.pool.as_ref().is_some_and(|own| Arc::ptr_eq(own, &pool)) {
            return Ok(());
        }
        let (listener, typing) = Self::listen(&self.chat, &self.view.link, Some(&pool)).await?;
        self.pool = Some(pool);
        self.typing = typing;
        // The feed sifts events by the listener, and publishes who may ask.
        if !self.inbox.hears_like(&listener) {
            self.feed.end_subscriptions();
            self.feed = ChannelFeed::start(self.chat.clone(), self.view.clone(), listener.clone());
            self.step(InboxInput::Disconnected).await?;
        }
        self.step(InboxInput::RunReplaced(Box::new(listener))).await
    }

    /// After an error the inbox is ahead of the disk, and must be opened again.
    pub(super) async fn serve(&mut self, stop: &CancellationToken) -> Result<()> {
        let mut link = self.view.link.state();
        let mut catalog = self.chat.context.catalog.changes();
        let mut schedules = self.chat.schedules.subscribe();
        let first = InboxInput::Schedules(schedules.borrow_and_update().clone());
        Box::pin(self.step(first)).await?;
        let mut pools = self.chat.pool.subscribe();
        pools.mark_changed();
        let (mut host_drain, mut own_drain) =
            (self.chat.context.drains.watch(), self.chat.drains.watch());
        let least = |one: Option<u64>, other: Option<u64>| one.into_iter().chain(other).min();
        if let time_left @ Some(_) = least(host_drain.time_left(), own_drain.time_left()) {
            Box::pin(self.step(InboxInput::Draining(time_left))).await?;
        }
        while self.pool.is_some() || !self.inbox.is_drained() {
            let wake = self.report();
            let input = tokio::select! {
                () = stop.cancelled() => return Box::pin(self.close()).await,
                Ok(()) = pools.changed() => {
                    let pool = pools.borrow_and_update().clone();
                    if let Some(pool) = pool {
                        Box::pin(self.replace_run(pool)).await?;
                    }
                    continue;
                }
                left = host_drain.changed() => InboxInput::Draining(least(left, own_drain.time_left())),
                left = own_drain.changed() => InboxInput::Draining(least(left, host_drain.time_left())),
                Some((thread, request)) = self.requests.recv() => self.input_of(thread, request),
                event = self.feed.next() => match Box::pin(self.input_from(event?)).await? {
                    Some(input) => input,
                    None => continue,
                },
                Some(Some((news, stored))) = OptionFuture::from(self.follower.as_mut().map(Follower::next)) => {
                    Box::pin(self.tell_news(news)).await?;
                    let _ = stored.send(());
                    continue;
                }
                frame = self.observer.next_control() => Box::pin(self.recall_control(frame)).await?,
                Some(sent) = self.sending.join_next() => sent.context("a post was not sent")?,
                Some(_) = self.turn_tasks.join_next() => continue,
                Ok(()) = link.changed() => match *link.borrow_and_update() {
                    LinkState::Down(_) => {
                        self.feed.end_subscriptions();
                        InboxInput::Disconnected
                    }
                    _ => continue,
                },
                Ok(()) = catalog.changed() => InboxInput::CatalogChanged(self.chat.context.limits()),
                Ok(()) = schedules.changed() => InboxInput::Schedules(schedules.borrow_and_update().clone()),
                Some(()) = OptionFuture::from(wake.map(sleep_until)) => InboxInput::Tick,
            };
            // Boxed, so that an idle agent does not hold a step's memory.
            Box::pin(self.step(input)).await?;
        }
        let _ = timeout(LAST_SENDS, self.progress.ended()).await;
        Ok(())
    }

    async fn step(&mut self, input: InboxInput) -> Result<()> {
        let (is_recheck, now) = (cursors::is_recheck(&input), now());
        let mut step = self.inbox.step(input, now);
        step.changes = self.cursors.sift(is_recheck, step.changes, now);
        if !step.changes.is_empty() {
            let is_synced = step.changes.iter().any(InboxChange::must_be_synced);
            let durability = if is_synced { Durability::Synced } else { Durability::Lazy };
            let (agent, changes) = (self.chat.agent, step.changes);
            let commit = self.chat.context.db.write(durability, move |store| {
                store.commit_inbox(agent, &changes).map(|()| changes)
            });
            for change in commit.await? {
                match change {
                    InboxChange::Asked(ask, mention) => {
                        self.feedback.seen(mention.id);
                        // Another agent types all through its own turns.
                        let is_by_a_person = ask.chain.depth == 0 && ask.message.author != agent;
                        if let Some(typing) = self.typing.as_mut().filter(|_| is_by_a_person) {
                            typing.follow(ask.message.author, ask.message.channel);
                        }
                    }
                    InboxChange::Settled(id, outcome) => {
                        self.chat.context.endings.add(agent, &outcome);
                        self.feedback.settled(id);
                    }
                    InboxChange::OwnerNotice { .. } => self.chat.context.owner_notices.notify_one(),
                    _ => {}
                }
            }
        }
        step.effects.into_iter().for_each(|effect| self.carry_out(effect));
        Ok(())
    }

    async fn tell_news(&mut self, news: News) -> Result<()> {
        let agent = self.chat.agent;
        let reading = self.chat.context.db.read(move |store| {
            let was_posted = news.was_posted(&store.records(agent))?;
            Ok(InboxInput::News { news, was_posted })
        });
        let input = reading.await?;
        self.step(input).await
    }

    async fn recall_control(&self, frame: ControlFrame) -> Result<InboxInput> {
        let (agent, id) = (self.chat.agent, frame.id);
        let outcome = self.chat.context.db.read(move |store| store.records(agent).outcome(id));
        Ok(InboxInput::Control { frame, was_heard: outcome.await?.is_some() })
    }

    fn carry_out(&mut self, effect: InboxEffect<Event>) {
        match effect {
            InboxEffect::FindMentions { since, wants_all } => {
                self.feed.find_mentions(since, wants_all)
            }
            InboxEffect::CatchUp(catch_up) => self.feed.catch_up(catch_up),
            InboxEffect::Unsubscribe(channel) => self.feed.leave(channel),
            InboxEffect::StartTurn(order) => self.start_turn(order),
            InboxEffect::CancelTurn(thread) => {
                self.turns.get(&thread).inspect(|turn| turn.cancel.cancel());
            }
            // A turn that no longer waits is about to report its end.
            InboxEffect::AllowTools(thread) => {
                let waiting = self.turns.get_mut(&thread).and_then(|turn| turn.tools.take());
                let _ = waiting.map(|waiting| waiting.send(()));
            }
            InboxEffect::Decide(thread, decision) => {
                let waiting = self.turns.get_mut(&thread).and_then(|it| it.decisions.pop_front());
                let _ = waiting.map(|waiting| waiting.send(decision));
            }
            InboxEffect::DecideTool(thread, decision) => {
                let waiting = self.turns.get_mut(&thread).and_then(|it| it.tool_decision.take());
                let _ = waiting.map(|waiting| waiting.send(decision));
            }
            InboxEffect::AnswerQuestion(thread, reply) => {
                if let Some(send) = self.turns.get_mut(&thread).and_then(|it| it.reply.take()) {
                    send(reply);
                }
            }
            InboxEffect::Steer(thread, mention) => {
                let offers = self.turns.get(&thread).and_then(|turn| turn.offers.as_ref());
                let _ = offers.map(|offers| offers.send(mention));
            }
            InboxEffect::ToolPosted { thread, call, result } => {
                let waiting = self.turns.get_mut(&thread).and_then(|turn| turn.posts.remove(&call));
                let _ = waiting.map(|waiting| waiting.send(result));
            }
            InboxEffect::AnswerControl(frame, status) => self.observer.answer(frame, status),
            InboxEffect::SwitchModel(frame, model) => {
                if let Some(pool) = &self.pool {
                    self.observer.switch_model(frame, model, pool.run.id);
                }
            }
            InboxEffect::FindNames { post, channel, asker, text } => {
                let view = self.view.clone();
                self.sending.spawn(async move {
                    InboxInput::Named(post, view.named_in(channel, &text, asker).await)
                });
            }
            InboxEffect::Send { post, event, is_patient } => {
                let sending = send(self.chat.clone(), self.view.link.clone(), event, is_patient);
                self.sending.spawn(async move { InboxInput::Sent(post, sending.await) });
            }
            InboxEffect::TellOwner { occasion, text } => {
                let chat = self.chat.clone();
                self.sending.spawn(async move {
                    if let Err(error) = chat.context.tell_owner(occasion, text).await {
                        chat.log(format!("cannot tell the owner: {error}"));
                    }
                    InboxInput::Tick
                });
            }
            InboxEffect::EndRun(error) => {
                let run = self.pool.as_ref().map(|pool| pool.run.id);
                let _ = run.map(|run| self.chat.slot.send(SlotInput::Ended(run, error)));
            }
            InboxEffect::Log(text) => self.chat.log(text),
        }
    }

    fn start_turn(&mut self, order: TurnOrder) {
        let Some(pool) = self.pool.clone() else { return };
        let (offers, offered) = mpsc::unbounded_channel();
        let handle = TurnHandle { offers: Some(offers), ..TurnHandle::default() };
        let observed = self.observer.begin(&order, pool.run.runtime.clone());
        let is_in_forum = self.view.channel(order.thread.channel).is_some_and(|it| it.forum);
        let task = TurnTask {
            chat: self.chat.clone(),
            view: self.view.clone(),
            pulls: self.pulls.clone(),
            cancel: handle.cancel.clone(),
            requests: self.requester.clone(),
            watch: TurnWatch::new(self.progress.begin(order.thread, is_in_forum), observed),
            pool,
            order,
        };
        self.turns.insert(task.order.thread, handle);
        self.turn_tasks.spawn(task.run(offered));
    }

    /// Keeps the way back to a turn that waits for the inbox's answer.
    fn input_of(&mut self, thread: Thread, request: TurnRequest) -> InboxInput {
        let turn = self.turns.entry(thread).or_default();
        let input = match request {
            TurnRequest::Tell(input) => input,
            TurnRequest::BeginTools(allow) => {
                turn.tools = Some(allow);
                TurnInput::ToolsBegun
            }
            TurnRequest::Approve(text, decide) => {
                turn.decisions.push_back(decide);
                TurnInput::ApprovalAsked(text)
            }
            TurnRequest::ApproveTool(text, decide) => {
                turn.tool_decision = Some(decide);
                TurnInput::ToolAsked(text)
            }
            TurnRequest::Ask(question, reply) => {
                turn.reply = Some(reply);
                TurnInput::QuestionAsked(question)
            }
            TurnRequest::WakeLater { minutes, note, result } => {
                turn.calls += 1;
                turn.posts.insert(turn.calls, result);
                TurnInput::WakeLater { call: turn.calls, minutes, note }
            }
            TurnRequest::Post(draft, result) => {
                turn.calls += 1;
                turn.posts.insert(turn.calls, result);
                TurnInput::ToolPost { call: turn.calls, draft }
            }
        };
        if let TurnInput::Ended(_) = input {
            self.turns.remove(&thread);
        }
        InboxInput::Turn(thread, input)
    }

    async fn input_from(&mut self, event: FeedEvent) -> Result<Option<InboxInput>> {
        Ok(Some(match event {
            FeedEvent::Joined(membership) => {
                self.feed_error = None;
                InboxInput::Joined(membership)
            }
            FeedEvent::Failed(error) => {
                self.feed_error = Some(error);
                return Ok(None);
            }
            FeedEvent::Gap(channel) => InboxInput::Gap(channel),
            FeedEvent::MentionsFound(found) => InboxInput::MentionsFound(found),
            FeedEvent::Live(channel, heard) => {
                let (heard, recalled) = self.recall(heard).await?;
                InboxInput::Live { channel, heard, recalled }
            }
            FeedEvent::CaughtUp(catch_up, Ok(stored)) => {
                self.progress.end_abandoned(stored.unended);
                let (heard, recalled) = self.recall(stored.heard).await?;
                InboxInput::CaughtUp { catch_up, heard, recalled, newest: stored.newest }
            }
            FeedEvent::CaughtUp(catch_up, Err(error)) => InboxInput::CatchUpFailed(catch_up, error),
        }))
    }

    async fn recall(&self, heard: HeardEvents) -> Result<(HeardEvents, Recalled)> {
        if heard.events.is_empty() {
            return Ok((heard, Recalled::default()));
        }
        let agent = self.chat.agent;
        let reading = self.chat.context.db.read(move |store| {
            heard.recall(&store.records(agent)).map(|recalled| (heard, recalled))
        });
        reading.await
    }

    /// Updates the agent's status and its signs of life, and returns when a step is next due.
    fn report(&mut self) -> Option<Instant> {
        let link = self.view.link.state().borrow().clone();
        let (state, reason) = match (link, &self.feed_error, self.inbox.hold()) {
            (LinkState::Down(error), ..) => (State::Offline, Some(error)),
            (_, Some(error), _) => (State::Offline, Some(error.clone())),
            _ if self.inbox.is_starting() => (State::Starting, None),
            (.., Some(hold)) => (State::Held, Some(hold.error.clone())),
            _ => (State::Running, None),
        };
        // A refusal lasts until a person acts, so it is logged also when it follows another fault.
        let is_refused = reason.as_ref().is_some_and(|it| it.kind == ErrorKind::Refused);
        let is_news = |shown: &Health| shown.state != state || is_refused && shown.reason != reason;
        if is_news(&self.chat.health.borrow()) && self.pool.is_some() {
            self.chat
                .log(reason.as_ref().map_or(state.to_string(), |why| format!("{state}: {why}")));
        }
        self.chat.health.send_if_modified(|shown| {
            // Each turn writes its own activity there.
            let activity = |thread| {
                let turn = shown.turns.iter().find(|turn| turn.thread == thread);
                turn.map(|turn| turn.activity.clone()).unwrap_or_default()
            };
            let turns = self
                .inbox
                .turns()
                .map(|turn| TurnReport { activity: activity(turn.thread), ..turn });
            let health = Health {
                state,
                reason,
                waiting: self.inbox.unsettled(),
                turns: turns.collect(),
                other_work: usize::from(state != State::Offline && self.inbox.has_last_posts()),
                warning: self.inbox.warning(),
                fitness: self.inbox.fitness(),
            };
            std::mem::replace(shown, health) != *shown
        });
        let working = self
            .inbox
            .turns()
            .filter(|it| it.approval.is_none() && it.question.is_none() && it.wait.is_none());
        let typing: Vec<_> = working.map(|turn| turn.thread).collect();
        let can_answer = state == State::Running && self.pool.is_some();
        // The wall clock may jump, as when a laptop wakes, so a long pause is looked at again.
        let pause =
            |at: u64| Instant::now() + Duration::from_secs(at.saturating_sub(now()).min(60));
        self.feedback
            .show(can_answer, &typing)
            .into_iter()
            .chain(self.inbox.wake_at().map(pause))
            .min()
    }

    async fn close(&mut self) -> Result<()> {
        self.pool = None;
        self.typing = None;
        self.follower = None;
        self.turn_tasks.shutdown().await;
        // A turn may have handed over its answer just before.
        let handed_over: Vec<_> = std::iter::from_fn(|| self.requests.try_recv().ok()).collect();
        for (thread, request) in handed_over {
            let input = self.input_of(thread, request);
            self.step(input).await?;
        }
        self.step(InboxInput::Stopped).await?;
        if *self.view.link.state().borrow() != LinkState::Connected {
            return Ok(());
        }
        let sending = async {
            while let Some(Ok(sent)) = self.sending.join_next().await {
                self.step(sent).await?;
            }
            tokio::join!(self.feedback.leave(), self.progress.ended(), self.observer.leave());
            Ok(())
        };
        timeout(LAST_SENDS, sending).await.unwrap_or(Ok(()))
    }

    /// Returns once every turn has let go of its worker.
    pub(super) async fn end_turns(mut self) {
        self.turn_tasks.shutdown().await;
    }
}
