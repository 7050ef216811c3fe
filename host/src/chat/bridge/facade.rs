//! The ACP agent that `buzz-acp` sees. Nothing that it sends reaches a harness
//! but the text of a prompt: no folder, server, model or option.

use std::collections::VecDeque;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use tokio_util::sync::CancellationToken;

use uuid::Uuid;

use super::cli::BuzzCli;
use super::keys::redact;
use crate::acp::{self, DropLog, Frame, FrameReader};
use crate::chat::Chat;
use crate::model::agent::conversation::ConversationId;
use crate::model::agent::status::State;
use crate::model::agent::turn::{Hold, TurnEnd};
use crate::model::slot;
use crate::model::text::line;
use crate::run::{Pool, Turn, TurnEvent};

const FRAME_LIMIT: usize = 16 << 20;
/// Sessions whose harness session is remembered; an older one begins afresh.
const REMEMBERED: usize = 1024;
const PREFACE: &str = "Wherever the text below tells you to run the `buzz` CLI, call the MCP tool `buzz` with those \
    arguments as `argv`: your shell has no `buzz`. Only what you send that way is posted.";

/// Answers `buzz-acp` as its agent, by running turns on the run's workers.
#[derive(Clone)]
pub(super) struct Facade {
    pub chat: Arc<Chat>,
    pub pool: Arc<Pool>,
    pub cli: BuzzCli,
}

/// What stands behind one session of `buzz-acp`. Each is a conversation of its own.
struct HarnessSession {
    conversation: ConversationId,
    id: String,
}

/// A prompt of `buzz-acp` whose turn has ended.
struct EndedPrompt {
    request: Value,
    their_session: Value,
    harness_session: Option<HarnessSession>,
    end: TurnEnd,
}

/// Has a drain or a restart wait, until it is dropped.
struct CountedTurn<'a>(&'a Chat);

impl<'a> CountedTurn<'a> {
    fn begin(chat: &'a Chat) -> Self {
        chat.health.send_modify(|health| health.other_work += 1);
        Self(chat)
    }
}

impl Drop for CountedTurn<'_> {
    fn drop(&mut self) {
        self.0.health.send_modify(|health| health.other_work = health.other_work.saturating_sub(1));
    }
}

impl Facade {
    pub(super) async fn talk(self, stream: UnixStream, closing: CancellationToken) {
        closing.run_until_cancelled(self.converse(stream)).await;
    }

    async fn converse(&self, stream: UnixStream) {
        let (incoming, mut outgoing) = stream.into_split();
        let drops = self.drop_log();
        let mut frames = FrameReader::new(incoming, FRAME_LIMIT, drops.clone());
        let mut sessions = VecDeque::<(Value, HarnessSession)>::new();
        let mut cancel = CancellationToken::new();
        let mut turn: Fuse<BoxFuture<EndedPrompt>> = Fuse::terminated();
        loop {
            let response = tokio::select! {
                EndedPrompt { request, their_session, harness_session, end } = &mut turn => {
                    sessions.extend(harness_session.map(|ours| (their_session, ours)));
                    sessions.drain(..sessions.len().saturating_sub(REMEMBERED));
                    Frame::Response { id: request, answer: self.conclude(end) }
                }
                frame = frames.next() => match frame {
                    Ok(Some(Frame::Request { id, method, params }))
                        if method == "session/prompt" && turn.is_terminated() =>
                    {
                        let their_session = params["sessionId"].clone();
                        let known = sessions.iter().position(|(theirs, _)| *theirs == their_session);
                        let known = known.and_then(|at| sessions.remove(at)).map(|(_, ours)| ours);
                        cancel = CancellationToken::new();
                        let running = self.turn(known, prompt_text(&params), cancel.clone());
                        let ended = |(harness_session, end)| {
                            EndedPrompt { request: id, their_session, harness_session, end }
                        };
                        turn = running.map(ended).boxed().fuse();
                        continue;
                    }
                    Ok(Some(Frame::Request { id, method, .. })) => self.respond(id, &method),
                    Ok(Some(Frame::Notification { method, .. })) if method == "session/cancel" => {
                        cancel.cancel();
                        continue;
                    }
                    Ok(Some(other)) => {
                        drops.note(&format!("{}, which the host has no use for", other.describe()));
                        continue;
                    }
                    Ok(None) => return,
                    Err(error) => return drops.note(&format!("the connection, since {error}")),
                }
            };
            if outgoing.write_all(response.to_line().as_bytes()).await.is_err() {
                return drops.note(&format!("{}, since buzz-acp has left", response.describe()));
            }
        }
    }

    /// Answers any request that begins no turn.
    fn respond(&self, id: Value, method: &str) -> Frame {
        let result = match method {
            "initialize" => {
                self.chat.health.send_modify(|health| {
                    health.state = State::Running;
                    health.reason = None;
                });
                let info = json!({ "name": "beehive", "version": env!("CARGO_PKG_VERSION") });
                json!({ "protocolVersion": acp::VERSION, "agentInfo": info, "agentCapabilities": {} })
            }
            "session/new" => json!({ "sessionId": Uuid::new_v4() }),
            _ => return Frame::method_not_found(id),
        };
        Frame::Response { id, answer: Ok(result) }
    }

    fn drop_log(&self) -> DropLog {
        let chat = self.chat.clone();
        let link = self.cli.link.clone();
        DropLog::new(move |what| {
            let what = line(&redact(&link, what), 300);
            chat.log(format!("dropped, between host and buzz-acp: {what}"));
        })
    }

    async fn turn(
        &self,
        known: Option<HarnessSession>,
        prompt: String,
        cancel: CancellationToken,
    ) -> (Option<HarnessSession>, TurnEnd) {
        let _counted = CountedTurn::begin(&self.chat);
        let begin = async {
            let destination = self.pool.without_thread(known.as_ref().map(|it| it.conversation));
            let destination = destination.await.map_err(TurnEnd::Crashed)?;
            self.pool.begin(destination, known.as_ref().map(|it| it.id.as_str()), &|_| {}).await
        };
        let begun = cancel.run_until_cancelled(begin).await;
        let mut lease = match begun.unwrap_or(Err(TurnEnd::Cancelled)) {
            Ok(lease) => lease,
            Err(end) => return (known, end),
        };
        let session =
            HarnessSession { conversation: lease.conversation().id, id: lease.session().into() };
        let prompt = lease.place_in_words(!lease.resumed) + &prompt;
        let (events, mut received) = mpsc::channel(8);
        let attending = async {
            while let Some(event) = received.recv().await {
                match event {
                    // `buzz-acp` keeps no record of turns, so there is nothing to store first.
                    TurnEvent::ToolsBegun(acknowledge) => drop(acknowledge.send(())),
                    TurnEvent::ToolCall(call) => {
                        drop(call.result.send(self.cli.call(&call.name, call.arguments).await));
                    }
                    TurnEvent::Activity(_)
                    | TurnEvent::ProviderTrouble(_)
                    | TurnEvent::HostStep(_)
                    | TurnEvent::Answered(_)
                    | TurnEvent::Approval { .. }
                    | TurnEvent::Question { .. }
                    | TurnEvent::QuestionWithdrawn
                    | TurnEvent::PushApproval { .. }
                    | TurnEvent::NetworkRefused(_) => {}
                }
            }
            std::future::pending().await
        };
        let end = tokio::select! {
            end = self.pool.execute(lease, Turn { session: &session.id, prompt, limits: self.chat.context.limits(), cancel: &cancel, events: &events }) => end,
            never = attending => never,
        };
        (Some(session), end)
    }

    fn conclude(&self, end: TurnEnd) -> Result<Value, Value> {
        let error = match end {
            TurnEnd::Reply { .. } | TurnEnd::Empty => {
                return Ok(json!({ "stopReason": "end_turn" }));
            }
            TurnEnd::Cancelled => return Ok(json!({ "stopReason": "cancelled" })),
            TurnEnd::Drifted(error) => {
                let _ = self.chat.slot.send(slot::SlotInput::Ended(
                    self.pool.run.id,
                    Some(error.clone().within("the run has ended")),
                ));
                error
            }
            TurnEnd::Faulted(error)
            | TurnEnd::Failed(error)
            | TurnEnd::SessionRefused(error)
            | TurnEnd::Crashed(error)
            | TurnEnd::Overdue { error, .. }
            | TurnEnd::Held(Hold { error, .. }) => error,
        };
        self.chat.log(format!("a turn failed: {}", error.clone().about(self.chat.name())));
        Err(json!({ "code": -32603, "message": error.message }))
    }
}

fn prompt_text(params: &Value) -> String {
    let blocks = params["prompt"].as_array().into_iter().flatten();
    let texts = blocks.filter_map(|block| block["text"].as_str());
    [PREFACE].into_iter().chain(texts).collect::<Vec<_>>().join("\n\n")
}
