//! The ACP agent that `buzz-acp` sees. Nothing that it sends reaches a harness
//! but the text of a prompt: no folder, server, model or option.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use futures_util::{FutureExt, SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio_util::codec::{Framed, LinesCodec};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::chat::{Chat, Health};
use crate::model::agent::status::State;
use crate::model::agent::turn::{Hold, TurnEnd};
use crate::model::slot;
use crate::relay::Link;
use crate::run::{Pool, Turn, TurnEvent};

const FRAME_LIMIT: usize = 16 << 20;
/// Sessions whose harness session is remembered; an older one begins afresh.
const REMEMBERED: usize = 1024;
const PREFACE: &str = "Wherever the text below tells you to run the `buzz` CLI, call the MCP tool `buzz` with those \
    arguments as `argv`: your shell has no `buzz`. Only what you send that way is posted.";

#[derive(Clone)]
pub struct Facade {
    pub chat: Arc<Chat>,
    pub link: Link,
    pub pool: Arc<Pool>,
    pub cli: PathBuf,
    pub tracker: TaskTracker,
}

/// The request's id, its session, the harness's session, and how the turn ended.
type Ended = (Value, Value, Option<String>, TurnEnd);

impl Facade {
    pub async fn talk(self, stream: UnixStream, closing: CancellationToken) {
        closing.run_until_cancelled(self.converse(stream)).await;
    }

    async fn converse(&self, stream: UnixStream) -> Option<()> {
        let mut frames = Framed::new(stream, LinesCodec::new_with_max_length(FRAME_LIMIT));
        let (mut sessions, mut cancel) =
            (VecDeque::<(Value, String)>::new(), CancellationToken::new());
        let mut turn: Fuse<BoxFuture<Ended>> = Fuse::terminated();
        loop {
            let (id, answer) = tokio::select! {
                (id, theirs, ours, end) = &mut turn => {
                    sessions.extend(ours.map(|ours| (theirs, ours)));
                    sessions.drain(..sessions.len().saturating_sub(REMEMBERED));
                    (id, self.conclude(end))
                }
                line = frames.next() => {
                    let Ok(frame) = serde_json::from_str::<Value>(&line?.ok()?) else { continue };
                    let (id, params) = (frame["id"].clone(), &frame["params"]);
                    let answer = match frame["method"].as_str() {
                        Some("session/cancel") => {
                            cancel.cancel();
                            continue;
                        }
                        None => continue,
                        _ if id.is_null() => continue,
                        Some("initialize") => {
                            self.chat.health.send_replace(Health { state: State::Running, ..Health::default() });
                            let info = json!({ "name": "beehive", "version": env!("CARGO_PKG_VERSION") });
                            Ok(json!({ "protocolVersion": crate::acp::VERSION, "agentInfo": info, "agentCapabilities": {} }))
                        }
                        Some("session/new") => Ok(json!({ "sessionId": Uuid::new_v4() })),
                        Some("session/prompt") if turn.is_terminated() => {
                            let theirs = params["sessionId"].clone();
                            let ours = sessions.iter().position(|(known, _)| *known == theirs).and_then(|at| sessions.remove(at));
                            let texts = params["prompt"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
                            let prompt = [PREFACE].into_iter().chain(texts).collect::<Vec<_>>().join("\n\n");
                            cancel = CancellationToken::new();
                            let running = self.turn(ours.map(|(_, ours)| ours), prompt, cancel.clone());
                            turn = running.map(|(ours, end)| (id, theirs, ours, end)).boxed().fuse();
                            continue;
                        }
                        Some(_) => Err(json!({ "code": -32601, "message": "Beehive does not pass that call on" })),
                    };
                    (id, answer)
                }
            };
            let (field, value) =
                answer.map_or_else(|error| ("error", error), |result| ("result", result));
            frames
                .send(json!({ "jsonrpc": "2.0", "id": id, field: value }).to_string())
                .await
                .ok()?;
        }
    }

    async fn turn(
        &self,
        session: Option<String>,
        prompt: String,
        cancel: CancellationToken,
    ) -> (Option<String>, TurnEnd) {
        let lease = match cancel
            .run_until_cancelled(self.pool.begin(session.as_deref()))
            .await
            .unwrap_or(Err(TurnEnd::Cancelled))
        {
            Ok(lease) => lease,
            Err(end) => return (session, end),
        };
        let session = lease.session.clone();
        let (events, mut received) = mpsc::channel(8);
        let attending = async {
            while let Some(event) = received.recv().await {
                match event {
                    // `buzz-acp` keeps no record of turns, so there is nothing to store first.
                    TurnEvent::ToolsBegun(acknowledge) => drop(acknowledge.send(())),
                    TurnEvent::ToolCall(call) => {
                        drop(call.result.send(self.run_cli(call.arguments).await));
                    }
                    TurnEvent::Activity(_) | TurnEvent::Approval { .. } => {}
                }
            }
            std::future::pending().await
        };
        let end = tokio::select! {
            end = self.pool.execute(lease, Turn { session: &session, prompt, limits: self.chat.context.limits(), cancel: &cancel, events: &events }) => end,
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
            | TurnEnd::Crashed(error)
            | TurnEnd::Overdue { error, .. }
            | TurnEnd::Held(Hold { error, .. }) => error,
        };
        self.chat.log(format!("a turn failed: {}", error.clone().about(&self.chat.name)));
        Err(json!({ "code": -32603, "message": error.message }))
    }
}
