//! One turn, from sending its prompt to the harness's answer or a deadline.

use futures_util::future::OptionFuture;
use serde_json::json;
use tokio::sync::{broadcast, mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::error::WorkerError;
use super::events::{Turn, TurnEvent};
use super::network::NetworkScope;
use super::progress::TurnProgress;
use super::questions::Questions;
use super::resumption::{self, Resumption};
use super::review::{Review, with_postscript};
use super::steering::Steering;
use super::verdict::PromptAnswer;
use super::worker::Worker;
use crate::acp::Incoming;
use crate::gateway::{Setback, TokenGuard, ToolGate};

use crate::model::agent::turn::{Decision, TurnEnd};
use crate::model::buzz::observer::SessionTraffic;
use crate::model::catalog::limits::Limit;
use crate::model::catalog::network::NetworkRefusal;

/// Why a turn stopped before the harness had answered.
enum Interruption {
    Cancelled,
    Overdue(Limit),
    Worker(WorkerError),
}

/// A turn that is running on a worker.
struct Execution<'a> {
    worker: &'a mut Worker,
    turn: Turn<'a>,
    deadline: Instant,
    progress: TurnProgress,
    questions: Questions,
    steering: Steering,
    /// The id of the prompt that the harness has yet to answer.
    open_prompt: Option<u64>,
    /// None: the worker has no network.
    refusals: Option<broadcast::Receiver<NetworkRefusal>>,
    /// The faults that the gateway has begun to wait out. None: the harness has its own sign-in.
    setbacks: Option<watch::Receiver<Option<Setback>>>,
}

impl Worker {
    /// Runs one turn. After any end but a reply, the worker must be stopped.
    pub async fn execute(&mut self, turn: Turn<'_>) -> TurnEnd {
        let (route, calls) = mpsc::channel(1);
        self.tools.send_replace(Some(route));
        let gate = self.token.as_ref().map(TokenGuard::begin_turn);
        let mut execution = Execution {
            deadline: Instant::now() + turn.limits.time(Limit::Turn),
            progress: TurnProgress::new(self.launch_spec.launch.permissions, gate, calls),
            questions: Questions::default(),
            steering: Steering::new(self.steering.take()),
            open_prompt: None,
            refusals: self.launch_spec.network.as_ref().map(NetworkScope::refusals),
            setbacks: self.token.as_ref().map(|token| token.ride_out_faults(&turn.limits)),
            worker: self,
            turn,
        };
        execution.progress.record = execution.worker.work.record.clone();
        let end = match execution.converse().await {
            Ok(end) => end,
            Err(interruption) => execution.interrupt(interruption).await,
        };
        let spend = execution.worker.turn_spend();
        execution.worker.work.end(spend);
        match end {
            TurnEnd::Reply { .. } => execution.worker.token.iter().for_each(TokenGuard::end_turn),
            _ => execution.deliver_tools_begun().await,
        }
        end
    }
}

impl Execution<'_> {
    /// Prompts the harness, and again where work that is half done can go on in its session.
    async fn converse(&mut self) -> Result<TurnEnd, Interruption> {
        let mut prompt = std::mem::take(&mut self.turn.prompt);
        let mut resumption = Resumption::new(self.turn.limits.time(Limit::Retry));
        let mut nudged = false;
        loop {
            let answer = self.prompt(&prompt).await?;

            let used_tools = self.progress.tools.has_begun();
            let mut transcript = std::mem::take(&mut self.progress.transcript);
            if std::mem::replace(&mut transcript.used_tools, used_tools) {
                resumption.reset();
            }
            let output = self.worker.command_output(&prompt, &transcript, &answer);
            let verdict = match (self.worker.judge(transcript, answer).await, output) {
                ((TurnEnd::Empty | TurnEnd::Faulted(_), None), Some(text)) => {
                    (TurnEnd::Reply { text, denied: vec![] }, None)
                }
                (verdict, _) => verdict,
            };
            let setback = match &verdict {
                (_, Some(failed)) => resumption.after_request(failed),
                // After a denial, a nudge comes first.
                (end, None)
                    if self.setbacks.is_none() && (nudged || self.progress.denied.is_empty()) =>
                {
                    resumption.after_own_sign_in(end, used_tools)
                }
                _ => None,
            };
            if let Some(setback) = setback {
                if resumption.is_news() {
                    self.report_setback(&setback);
                }
                if let Ok(Err(why)) = timeout(setback.pause, self.follow()).await {
                    return Err(why);
                }
                prompt = resumption::GO_ON.into();
                continue;
            }
            let denied = &self.progress.denied;
            prompt = match verdict {
                (TurnEnd::Empty | TurnEnd::Failed(_) | TurnEnd::Faulted(_), None)
                    if !denied.is_empty() && !nudged =>
                {
                    nudged = true;
                    "That tool use was denied. Give your final message without it.".into()
                }
                (TurnEnd::Empty, None) if !denied.is_empty() => {
                    return Ok(TurnEnd::Reply { text: String::new(), denied: denied.clone() });
                }
                (TurnEnd::Reply { text, .. }, _) if self.worker.can_push => {
                    let denied = denied.clone();
                    match self.review().await? {
                        Review::GoOn(prompt) => prompt,
                        Review::Done(postscript) => {
                            let text = with_postscript(text, &postscript);
                            return Ok(TurnEnd::Reply { text, denied });
                        }
                    }
                }
                // Its answer may have gone out by a tool.
                (TurnEnd::Empty, None) if self.worker.can_push && used_tools => {
                    match self.review().await? {
                        Review::GoOn(prompt) => prompt,
                        Review::Done(text) if text.is_empty() => return Ok(TurnEnd::Empty),
                        Review::Done(text) => return Ok(TurnEnd::Reply { text, denied: vec![] }),
                    }
                }
                (TurnEnd::Reply { text, .. }, _) => {
                    return Ok(TurnEnd::Reply { text, denied: denied.clone() });
                }
                (end, _) => return Ok(end),
            };
        }
    }

    /// Waits for the caller's word on the final message.
    async fn review(&mut self) -> Result<Review, Interruption> {
        let (sender, review) = tokio::sync::oneshot::channel();
        self.progress.outbox.push_back(TurnEvent::Answered(sender));
        self.steering.is_closed = true;
        tokio::select! {
            review = review => Ok(review.unwrap_or(Review::Done(String::new()))),
            Err(why) = self.follow() => Err(why),
        }
    }

    async fn prompt(&mut self, text: &str) -> Result<PromptAnswer, Interruption> {
        let worker = &mut *self.worker;
        worker.watch().await.map_err(Interruption::Worker)?;
        worker.token.iter().for_each(TokenGuard::begin_prompt);
        let blocks: Vec<_> = [json!({ "type": "text", "text": text })]
            .into_iter()
            .chain(worker.attachments.drain(..))
            .collect();
        let params = json!({ "sessionId": self.turn.session, "prompt": blocks });
        self.open_prompt = Some(worker.acp.call("session/prompt", params));
        worker.work.show(SessionTraffic::Prompt(text));
        self.steering.is_closed = false;
        let answer = self.follow().await?;
        self.steering.conclude(self.worker);
        self.questions.withdraw(&self.worker.acp, |_| true);
        self.progress.withdraw_permissions(&self.worker.acp);
        Ok(answer)
    }

    /// Serves the harness and the caller until the open prompt is answered. This is the
    /// only place where a running turn waits for either. Cancel-safe.
    async fn follow(&mut self) -> Result<PromptAnswer, Interruption> {
        let Turn { cancel, events, .. } = self.turn;
        let mut traffic = self.worker.token.as_ref().map(TokenGuard::activity);
        loop {
            self.attend_to_people().await;
            let is_asking = self.questions.is_waiting();
            let progress = &mut self.progress;
            let silence = Instant::now() + self.turn.limits.time(Limit::Silence);
            // The gateway times a silent provider itself, and tries again.
            let awaits_provider = traffic.as_mut().is_some_and(|it| *it.borrow_and_update() > 0);
            let must_speak = self.open_prompt.is_some()
                && !progress.excuses_silence()
                && !awaits_provider
                && !is_asking;
            let setbacks = self.setbacks.as_mut().filter(|_| progress.can_report_a_refusal());
            let gate = progress.gate.as_ref().filter(|_| !progress.tools.has_begun());
            let takes_calls = progress.has_room_for_a_call();
            let refusals = self.refusals.as_mut().filter(|_| progress.can_report_a_refusal());
            // `deliver_tools_begun` relies on nothing being sent behind that event.
            let has_activity = progress.activity.is_some() && !progress.tools.is_unacknowledged();
            tokio::select! {
                biased;
                () = cancel.cancelled() => return Err(Interruption::Cancelled),
                () = sleep_until(self.deadline), if !is_asking => return Err(Interruption::Overdue(Limit::Turn)),
                acknowledged = progress.tools.acknowledged() => match acknowledged {
                    true => progress.allow_tools(&self.worker.acp),
                    false => return Err(Interruption::Cancelled),
                },
                Some(()) = OptionFuture::from(gate.map(ToolGate::reached)) => progress.begin_tools(),
                room = events.reserve(), if !progress.outbox.is_empty() => {
                    deliver(room, progress.outbox.pop_front());
                }
                Some(decision) = OptionFuture::from(progress.decision.as_mut()) => {
                    progress.decide(&self.worker.acp, decision.unwrap_or(Decision::Denied));
                }
                Some(mut call) = progress.calls.recv(), if takes_calls => {
                    self.worker.redact_json(&mut call.arguments);
                    progress.call_tool(call);
                }
                Some(refusal) = OptionFuture::from(refusals.map(broadcast::Receiver::recv)) => {
                    refusal.into_iter().for_each(|refusal| progress.report_refusal(refusal));
                }
                Some(Ok(())) = OptionFuture::from(setbacks.map(watch::Receiver::changed)) => {
                    if let Some(setback) = self.setbacks.as_ref().and_then(|it| it.borrow().clone()) {
                        self.report_setback(&setback);
                    }
                }
                reply = self.questions.replied() => self.questions.fill(&self.worker.acp, reply),
                () = self.steering.arrival() => {}
                incoming = self.worker.next() => {
                    if let Some(answer) = self.receive(incoming.map_err(Interruption::Worker)?) {
                        return Ok(answer);
                    }
                }
                room = events.reserve(), if has_activity => {
                    deliver(room, progress.activity.take().map(TurnEvent::Activity));
                }
                Some(Ok(())) = OptionFuture::from(traffic.as_mut().map(|it| it.changed())) => {}
                () = sleep_until(silence), if must_speak => {
                    return Err(Interruption::Overdue(Limit::Silence));
                }
            }
        }
    }

    fn report_setback(&mut self, setback: &Setback) {
        let words = resumption::in_words(setback);
        self.worker.log(&words);
        // Nothing may be sent behind `ToolsBegun` until that is acknowledged.
        if !self.progress.tools.is_unacknowledged() {
            self.progress.activity = None;
            self.progress.outbox.push_back(TurnEvent::ProviderTrouble(words));
        }
    }

    /// Passes on what has come for people or from them. Waiting for them does not count against
    /// the turn's deadline. Cancel-safe.
    async fn attend_to_people(&mut self) {
        let Self { worker, progress, questions, steering, .. } = self;
        self.deadline += questions.waited();
        if !progress.tools.is_unacknowledged() {
            progress.outbox.extend(std::iter::from_fn(|| questions.next_event()));
        }
        // A harness that waits for an answer would keep a message until the end of its work.
        let is_free = !progress.awaits_permission() && !questions.is_waiting();
        let session = self.open_prompt.filter(|_| is_free).map(|_| self.turn.session);
        let has_spoken = progress.transcript.used_tools || !progress.transcript.messages.is_empty();
        steering.advance(worker, session, has_spoken).await;
    }

    /// Takes one frame, and returns the open prompt's answer if it is that.
    fn receive(&mut self, incoming: Incoming) -> Option<PromptAnswer> {
        let Self { worker, progress, turn, .. } = self;
        match incoming {
            Incoming::Answer(id, answer) if self.open_prompt == Some(id) => {
                self.open_prompt = None;
                return Some(answer);
            }
            Incoming::Update { session, update } if session == turn.session => {
                progress.transcript.add(&update);
                worker.note_work(&update);
                progress.activity = Some(worker.redact(&progress.transcript.activity()));
                if progress.transcript.used_tools {
                    progress.begin_tools();
                }
            }
            Incoming::Permission { session, tool_call, request } if session == turn.session => {
                progress.request_permission(&worker.acp, request, &tool_call, |text| {
                    worker.redact(text)
                });
            }
            Incoming::Answer(id, answer) if self.steering.awaits(id) => {
                self.steering.note_answer(answer)
            }
            Incoming::Form { id, mut params } if params["sessionId"] == turn.session => {
                worker.redact_json(&mut params);
                if !self.questions.add(&worker.acp, id, &params) {
                    worker.log("declined a form of the harness's that cannot be asked");
                }
            }
            Incoming::Withdrawn(id) => self.questions.withdraw(&worker.acp, |other| *other == id),
            other => worker.acp.dismiss(other),
        }
        None
    }

    async fn interrupt(&mut self, why: Interruption) -> TurnEnd {
        self.progress.refuse_calls();
        self.questions.withdraw(&self.worker.acp, |_| true);
        self.progress.withdraw_permissions(&self.worker.acp);
        let overdue = match why {
            Interruption::Worker(error) => return error.into(),
            Interruption::Cancelled => None,
            Interruption::Overdue(limit) => Some(limit),
        };
        self.cancel_prompt().await;
        let Some(limit) = overdue else { return TurnEnd::Cancelled };
        let what = if limit == Limit::Turn { "did not finish within" } else { "was silent for" };
        let seconds = self.turn.limits.get(limit);
        let error = self
            .worker
            .error_with_stderr(&format!("{what} {seconds} s"))
            .with_hint(format!("ask again, or run `beehive limit set {limit} SECONDS`"));
        let so_far = self.progress.transcript.last_message().map(|text| self.worker.redact(text));
        TurnEnd::Overdue { error, so_far }
    }

    /// Lets the harness wind the prompt up, so that it can resume the session later.
    async fn cancel_prompt(&mut self) {
        let Some(prompt) = self.open_prompt.take() else { return };
        self.worker.acp.cancel(self.turn.session);
        let patience = self.turn.limits.time(Limit::Cancel);
        let answered = async {
            loop {
                match self.worker.next().await {
                    Ok(Incoming::Answer(id, _)) if id == prompt => return,
                    // A harness that asks nobody may begin a tool before it reads the cancel.
                    Ok(update @ Incoming::Update { .. }) => drop(self.receive(update)),
                    Ok(other) => self.worker.acp.dismiss(other),
                    Err(_) => return,
                }
            }
        };
        let _ = timeout(patience, answered).await;
    }

    /// Waits until the caller has read `ToolsBegun`, though not for its acknowledgement.
    /// A caller that saw the turn's end first might run it again, and its tools with it.
    async fn deliver_tools_begun(&mut self) {
        if !self.progress.tools.is_unacknowledged() {
            return;
        }
        let events = self.turn.events;
        let read = async {
            for event in self.progress.outbox.drain(..) {
                let _ = events.send(event).await;
            }
            let _empty = events.reserve_many(events.max_capacity()).await;
        };
        let _ = timeout(self.turn.limits.time(Limit::Cancel), read).await;
    }
}

/// If the caller has stopped listening, the event is dropped, and that answers it with a no.
fn deliver<E>(room: Result<mpsc::Permit<'_, TurnEvent>, E>, event: Option<TurnEvent>) {
    if let (Ok(room), Some(event)) = (room, event) {
        room.send(event);
    }
}
