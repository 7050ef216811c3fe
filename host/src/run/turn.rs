//! One prompt, from sending it to the harness's answer or a deadline.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::{TurnEnd, Worker};
use crate::acp::{Incoming, Permission, TurnTranscript};
use crate::contract::Permissions;
use crate::gateway::Fault;
use crate::model::Error;
use crate::model::catalog::limits::{Limit, Limits};
use crate::model::text::line;

/// Bytes that the owner is shown of a tool's input. A longer request is denied, not cut.
const APPROVAL_LIMIT: usize = 40_000;
/// Denials that an answer lists.
const DENIED_LIMIT: usize = 10;
/// Times that one turn is taken up again after a short rate limit, and the longest wait for that.
const RESUMPTIONS: u32 = 5;
const LONGEST_PAUSE: u64 = 120;

pub struct Turn<'a> {
    pub session: &'a str,
    pub prompt: String,
    pub limits: Limits,
    pub cancel: &'a CancellationToken,
    pub events: &'a mpsc::Sender<TurnEvent>,
}

/// What a turn needs from the thread while it runs.
pub enum TurnEvent {
    /// The first tool call has begun. No tool is allowed until this is acknowledged.
    ToolsBegun(oneshot::Sender<()>),
    Notice(String),
    /// The tool in use, or the end of the text so far. Some are skipped.
    Activity(String),
    /// A dropped sender denies; a dropped receiver withdraws the question.
    Approval {
        title: String,
        input: String,
        decision: oneshot::Sender<bool>,
    },
}

struct Progress<'a> {
    turn: Turn<'a>,
    deadline: Instant,
    transcript: TurnTranscript,
    announced_tools: bool,
    denied: Vec<String>,
}

impl Worker {
    /// After any end but a reply or a hold, the worker should not be used again.
    pub async fn turn(&mut self, mut turn: Turn<'_>) -> TurnEnd {
        let (mut prompt, deadline) =
            (std::mem::take(&mut turn.prompt), Instant::now() + turn.limits.time(Limit::Turn));
        let mut progress = Progress {
            turn,
            deadline,
            transcript: TurnTranscript::default(),
            announced_tools: false,
            denied: vec![],
        };
        let (mut resumptions, mut nudged) = (0, false);
        loop {
            let answer = match self.prompt(&prompt, &mut progress).await {
                Ok(answer) => answer,
                Err(end) => return end,
            };
            let fault = self.pass.as_ref().and_then(|pass| pass.report().fault);
            let mut transcript = std::mem::take(&mut progress.transcript);
            transcript.used_tools = progress.announced_tools;
            let end = self.judge(transcript, answer).await;
            // Work that is half done is continued in its session, never begun again.
            prompt = match (end, fault) {
                (
                    TurnEnd::Held(_),
                    Some(Fault::OutOfQuota { retry_after: Some(pause @ ..=LONGEST_PAUSE) }),
                ) if progress.announced_tools && resumptions < RESUMPTIONS => {
                    resumptions += 1;
                    if timeout(Duration::from_secs(pause), progress.turn.cancel.cancelled())
                        .await
                        .is_ok()
                    {
                        return TurnEnd::Cancelled;
                    }
                    "The provider's rate limit paused you. Go on from where you were.".into()
                }
                (TurnEnd::Empty | TurnEnd::Failed(_) | TurnEnd::Faulted(_), None)
                    if !progress.denied.is_empty() && !nudged =>
                {
                    nudged = true;
                    "That tool use was denied. Give your final message without it.".into()
                }
                (TurnEnd::Empty, None) if !progress.denied.is_empty() => {
                    return TurnEnd::Reply { text: String::new(), denied: progress.denied };
                }
                (TurnEnd::Reply { text, .. }, _) => {
                    return TurnEnd::Reply { text, denied: progress.denied };
                }
                (end, _) => return end,
            };
        }
    }

    async fn prompt(
        &mut self,
        text: &str,
        progress: &mut Progress<'_>,
    ) -> Result<Result<Value, Value>, TurnEnd> {
        let (session, cancel, limits) =
            (progress.turn.session, progress.turn.cancel, progress.turn.limits.clone());
        self.watch().await.map_err(super::verdict::end_of)?;
        let mut activity = self.pass.as_ref().map(|pass| {
            pass.begin_turn();
            pass.activity()
        });
        let blocks: Vec<_> = [json!({ "type": "text", "text": text })]
            .into_iter()
            .chain(self.attachments.drain(..))
            .collect();
        let id = self.acp.call("session/prompt", json!({ "sessionId": session, "prompt": blocks }));
        let overdue = loop {
            let silence = Instant::now() + limits.time(Limit::Silence);
            let incoming = tokio::select! {
                biased;
                () = cancel.cancelled() => break None,
                () = sleep_until(progress.deadline) => break Some((Limit::Turn, "did not finish within")),
                incoming = self.next() => incoming,
                Some(Ok(())) = async { Some(activity.as_mut()?.changed().await) } => continue,
                () = sleep_until(silence), if !progress.transcript.is_using_a_tool() => break Some((Limit::Silence, "was silent for")),
            };
            match incoming {
                Ok(Incoming::Answer(answered, answer)) if answered == id => return Ok(answer),
                Ok(Incoming::Update { session: of, update }) if of == session => {
                    progress.transcript.add(&update);
                    let _ = progress.turn.events.try_send(TurnEvent::Activity(
                        self.redact(&progress.transcript.activity()),
                    ));
                    progress.announce_tools().await;
                }
                Ok(Incoming::Permission(permission)) => {
                    let ours = permission.session() == session;
                    let verdict =
                        if ours { self.verdict(&permission, progress).await } else { None };
                    self.acp.decide(permission, verdict);
                }
                Ok(_) => {}
                Err(error) => return Err(super::verdict::end_of(error)),
            }
        };
        self.abandon(session, id, limits.time(Limit::Cancel)).await;
        let Some((limit, what)) = overdue else { return Err(TurnEnd::Cancelled) };
        let Error { message, .. } =
            self.error_with_stderr(&format!("{what} {} s", limits.get(limit)));
        let error = Error::unavailable(
            message,
            format!("ask again, or run `beehive limit set {limit} SECONDS`"),
        );
        Err(TurnEnd::Overdue {
            error,
            so_far: progress.transcript.messages.pop().map(|text| self.redact(&text)),
        })
    }

    /// Lets the harness wind the turn up, so that it can resume the session later.
    async fn abandon(&mut self, session: &str, prompt: u64, patience: Duration) {
        self.acp.cancel(session);
        let answered = async {
            loop {
                match self.next().await {
                    Ok(Incoming::Permission(permission)) => self.acp.decide(permission, None),
                    Ok(Incoming::Answer(id, _)) if id == prompt => return,
                    Ok(_) => {}
                    Err(_) => return,
                }
            }
        };
        let _ = timeout(patience, answered).await;
    }

    /// None when the turn is being cancelled.
    async fn verdict(&self, permission: &Permission, progress: &mut Progress<'_>) -> Option<bool> {
        let call = permission.tool_call();
        progress.transcript.begin_tool(call);
        progress.announce_tools().await;
        let (title, input) = progress.transcript.describe(call);
        let (title, input) = (self.redact(title), input.map(|input| self.redact(input)));
        let input = input.filter(|input| title.len() + input.len() <= APPROVAL_LIMIT);
        let name = line(&title, 120);
        let denial = match (self.launch_spec.launch.permissions, input) {
            (Permissions::Allow, _) => return Some(true),
            (Permissions::Deny, _) => name,
            (Permissions::Ask, None) => format!("{name} (too long to show)"),
            (Permissions::Ask, Some(input)) => {
                let (decision, decided) = oneshot::channel();
                let Turn { events, limits, cancel, .. } = &progress.turn;
                events.send(TurnEvent::Approval { title, input, decision }).await.ok()?;
                let until = progress.deadline.min(Instant::now() + limits.time(Limit::Approval));
                tokio::select! {
                    () = cancel.cancelled() => return None,
                    () = sleep_until(until) => format!("{name} (not approved in time)"),
                    decided = decided => match decided {
                        Ok(true) => return Some(true),
                        _ => name,
                    },
                }
            }
        };
        progress.transcript.end_tool(call);
        let _ = progress.turn.events.try_send(TurnEvent::Activity(format!("denied: {denial}")));
        if progress.denied.len() < DENIED_LIMIT && !progress.denied.contains(&denial) {
            progress.denied.push(denial);
        }
        Some(false)
    }
}

impl Progress<'_> {
    async fn announce_tools(&mut self) {
        if self.transcript.used_tools && !std::mem::replace(&mut self.announced_tools, true) {
            let (stored, acknowledged) = oneshot::channel();
            let _ = self.turn.events.send(TurnEvent::ToolsBegun(stored)).await;
            if acknowledged.await.is_err() {
                // The thread could not record it, and is about to drop this turn.
                std::future::pending().await
            }
        }
    }
}
