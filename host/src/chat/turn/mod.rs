//! One turn, in three stages. It is prepared: its thread is read, a session is opened and the
//! prompt is written. It is executed, as a stream of events. The inbox then concludes it.

mod context;
mod files;
mod history;
mod memory;
mod prepare;
mod talk;
mod tools;
mod watch;

use std::pin::pin;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nostr::EventId;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use self::prepare::PreparedTurn;
pub(super) use self::watch::TurnWatch;
use super::Chat;
use super::pulls::{Gate, Pulls};
use super::view::WorkspaceView;
use crate::model::Result;
use crate::model::agent::question::{Question, QuestionReply};
use crate::model::agent::record::RecordKind;
use crate::model::agent::selection::Reach;
use crate::model::agent::turn::{Decision, TurnEnd};
use crate::model::buzz::message::Thread;
use crate::model::buzz::post::Draft;
use crate::model::inbox::{TurnInput, TurnOrder};
use crate::run::{Pool, ToolCall, Turn, TurnEvent};
use crate::task;

/// Calls of the host's tools that one turn has under way.
const CALLS_AT_ONCE: usize = 8;

pub(super) type ReplySender = Box<dyn FnOnce(QuestionReply) + Send + Sync>;

/// What a turn tells the inbox, or asks of it.
pub(super) enum TurnRequest {
    Tell(TurnInput),
    BeginTools(oneshot::Sender<()>),
    /// Is put to the owner each time.
    Approve(String, oneshot::Sender<Decision>),
    /// The owner may have approved every tool of the conversation.
    ApproveTool(String, oneshot::Sender<Decision>),
    Ask(Question, ReplySender),
    WakeLater {
        minutes: u64,
        note: String,
        result: oneshot::Sender<Result<EventId>>,
    },
    Post(Box<Draft>, oneshot::Sender<Result<EventId>>),
}

/// Carries out one [`TurnOrder`].
pub(super) struct TurnTask {
    pub(super) chat: Arc<Chat>,
    pub(super) view: WorkspaceView,
    pub(super) pool: Arc<Pool>,
    pub(super) pulls: Arc<Pulls>,
    pub(super) order: TurnOrder,
    pub(super) cancel: CancellationToken,
    pub(super) requests: mpsc::UnboundedSender<(Thread, TurnRequest)>,
    pub(super) watch: TurnWatch,
}

impl TurnTask {
    /// Nothing is awaited between the turn's end and its report, so a Stop cannot lose an answer.
    pub(super) async fn run(self, offers: mpsc::UnboundedReceiver<EventId>) {
        let stages = async {
            match self.cancel.run_until_cancelled(self.prepare()).await {
                Some(Ok(mut prepared)) => {
                    let harness = prepared.lease.steering();
                    harness.iter().for_each(|_| self.tell(TurnInput::Steerable));
                    tokio::select! {
                        biased;
                        end = self.execute(prepared) => end,
                        never = self.steer(offers, harness) => never,
                    }
                }
                Some(Err(end)) => end,
                None => TurnEnd::Cancelled,
            }
        };
        let end = task::catch(stages).await;
        let end = end.unwrap_or_else(|panic| TurnEnd::Crashed(panic.in_task("the turn")));
        self.watch.end(&end);
        self.tell(TurnInput::Ended(end));
    }

    async fn execute(&self, PreparedTurn { lease, prompt, opened }: PreparedTurn) -> TurnEnd {
        self.tell(opened);
        let session = lease.session().to_owned();
        let (sender, mut events) = mpsc::channel(8);
        let limits = self.chat.context.limits();
        let turn =
            Turn { session: &session, prompt, limits, cancel: &self.cancel, events: &sender };
        let gate = Gate::new(self.pulls.clone(), &lease, self.order.chain.origin, sender.clone());
        let mut gated = FuturesUnordered::new();
        let mut executing = pin!(self.pool.execute(lease, turn));
        let mut following = pin!(self.watch.follow_work());
        let mut calls = FuturesUnordered::new();
        let end = loop {
            tokio::select! {
                biased;
                end = &mut executing => break end,
                never = &mut following => match never {},
                Some(()) = calls.next() => {}
                Some(()) = gated.next() => {}
                Some(event) = events.recv(), if calls.len() + gated.len() < CALLS_AT_ONCE => {
                    self.watch.note(&event);
                    if Gate::takes(&event) {
                        gated.push(Box::pin(gate.serve(event)));
                        continue;
                    }
                    calls.extend(self.pass_on(event).map(|call| self.serve_tool(call)));
                }
            }
        };
        // A harness that asks nobody may have run a tool just before its end.
        while let Ok(event) = events.try_recv() {
            if let TurnEvent::ToolsBegun(_) | TurnEvent::NetworkRefused(_) = event {
                self.pass_on(event);
            }
        }
        end
    }

    /// Returns a call of the host's tools, which is the one event that takes time.
    fn pass_on(&self, event: TurnEvent) -> Option<ToolCall> {
        match event {
            TurnEvent::ToolCall(call) => return Some(call),
            TurnEvent::Answered(_) => {}
            TurnEvent::ToolsBegun(allow) => self.request(TurnRequest::BeginTools(allow)),
            TurnEvent::NetworkRefused(refusal) => self.tell(TurnInput::NetworkRefused(refusal)),
            TurnEvent::Approval { title, input, decision } => {
                let text = format!("{title}\n{input}").trim().to_owned();
                self.request(TurnRequest::ApproveTool(text, decision));
            }
            TurnEvent::Question { question, reply } => self.ask_question(question, reply),
            TurnEvent::QuestionWithdrawn => self.tell(TurnInput::QuestionWithdrawn),
            TurnEvent::PushApproval { text, decision } => {
                self.request(TurnRequest::Approve(text, decision));
            }
            TurnEvent::Activity(activity)
            | TurnEvent::ProviderTrouble(activity)
            | TurnEvent::HostStep(activity) => {
                self.chat.health.send_if_modified(|health| {
                    let own = health.turns.iter_mut().find(|turn| turn.thread == self.order.thread);
                    own.is_some_and(|turn| {
                        std::mem::replace(&mut turn.activity, activity) != turn.activity
                    })
                });
            }
        }
        None
    }

    /// Whoever else asks must not see, through the agent, a channel that they are not in.
    fn reaches_all(&self) -> bool {
        self.pool.run.selection.reach == Reach::All
            && self.order.chain.origin == self.chat.context.settings.owner
    }

    /// Adds an entry to the conversation's record.
    fn record(&self, kind: RecordKind, text: &str) {
        self.watch.record(kind, text);
    }

    fn tell(&self, input: TurnInput) {
        self.request(TurnRequest::Tell(input));
    }

    fn request(&self, request: TurnRequest) {
        // If the driver is gone, this task is about to be dropped.
        let _ = self.requests.send((self.order.thread, request));
    }
}
