//! One thread's turn: from stored mentions to a prompt, and from its end to a post.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use nostr::EventId;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Chat;
use super::news::News;
use super::people::People;
use super::reading::HISTORY_MESSAGES;
use super::tools::Toolbox;

use crate::model::agent::turn::TurnEnd;
use crate::model::buzz::message::{Message, Thread};
use crate::model::buzz::post::{Chain, Draft, MENTION_LIMIT, Purpose};
use crate::model::buzz::prompt::{Prompt, is_silence};
use crate::model::queue::{BATCH_LIMIT, Ending, Hold};
use crate::model::text::fenced;
use crate::model::{Digest, Error, Result, slot};
use crate::relay::Link;
use crate::relay::channels::Channel;
use crate::run::{Pool, Turn, TurnEvent};
use crate::store::{Request, Session};

/// Turns in a row that a session may fail before it is replaced.
const SESSION_FAILURES: u32 = 2;
/// The root, the replies that are read, and one turn's mentions.
const SEEN_LIMIT: usize = 1 + HISTORY_MESSAGES + BATCH_LIMIT;

pub struct Errand {
    pub chat: Arc<Chat>,
    pub link: Link,
    pub pool: Arc<Pool>,
    pub people: People,
    pub news: News,
    pub channel: Option<Channel>,
    pub thread: Thread,
    pub cancel: CancellationToken,
    pub signals: mpsc::Sender<TurnEvent>,
    /// It has written in Buzz by a tool.
    pub wrote: AtomicBool,
}

impl Errand {
    pub async fn run(self, batch: &[EventId]) -> Ending {
        let (store, me) = (&self.chat.context.store, self.chat.agent);
        let requests = batch
            .iter()
            .filter_map(|id| store.request(me, *id).transpose())
            .collect::<Result<Vec<_>>>();
        let (mut prompted, requests) = match requests {
            Ok(requests) => (false, requests),
            Err(error) => return Ending::Crashed { error, prompted: false },
        };
        let mut toolbox =
            Toolbox { errand: &self, chain: self.chain(&requests), replies: vec![], writes: 0 };
        let end = self
            .converse(&requests, &mut toolbox, &mut prompted)
            .await
            .unwrap_or_else(TurnEnd::Crashed);
        let is_posted = match &end {
            TurnEnd::Reply { text, .. } => {
                toolbox.replies.iter().any(|reply| reply == text.trim() || is_silence(text))
            }
            end => *end == TurnEnd::Empty && !toolbox.replies.is_empty(),
        };
        if is_posted {
            return Ending::Posted(Draft::new(self.thread, Purpose::Answer, ""));
        }
        let is_gone = self.cancel.is_cancelled()
            && !matches!(end, TurnEnd::Reply { .. } | TurnEnd::Drifted(_));
        let noted = |error: Error| {
            let error = error.about(&self.chat.name);
            self.chat.log(format!("a turn failed: {error}"));
            error
        };
        let people = requests
            .iter()
            .filter(|request| request.chain.depth == 0)
            .map(|request| request.message.author);
        let mut mentions: Vec<_> = people.collect();
        let draft = match if is_gone { TurnEnd::Cancelled } else { end } {
            TurnEnd::Reply { text, .. } if is_silence(&text) => {
                return Ending::Posted(Draft::new(self.thread, Purpose::Silence, ""));
            }
            TurnEnd::Reply { mut text, denied } => {
                mentions.extend(self.named_in(&text).await);
                if !denied.is_empty() {
                    text = format!(
                        "{text}\n\nDenied, and so not run:\n{}",
                        fenced(&denied.join("\n"))
                    )
                    .trim_start()
                    .into();
                }
                Draft {
                    chain: Some(toolbox.chain),
                    ..Draft::new(self.thread, Purpose::Answer, text)
                }
            }
            TurnEnd::Cancelled => Draft::new(self.thread, Purpose::Cancelled, "Cancelled."),
            TurnEnd::Failed(error) => Draft::failure(self.thread, &noted(error)),
            TurnEnd::Overdue { error, so_far } => {
                let mut draft = Draft::failure(self.thread, &noted(error));
                draft.text.extend(
                    so_far.map(|text| format!("\n\nIncomplete, as far as it got:\n\n{text}")),
                );
                draft
            }
            TurnEnd::Drifted(error) => {
                let error = noted(error.within("the run has ended"));
                // Nothing is awaited from here on, so the stop cannot cut the notice off.
                let _ = self
                    .chat
                    .slot
                    .send(slot::SlotInput::Ended(self.pool.run.id, Some(error.clone())));
                Draft::failure(self.thread, &error)
            }
            TurnEnd::Empty => {
                return Ending::Faulted(noted(Error::unavailable(
                    "the harness ended its turn with no answer",
                    "ask again",
                )));
            }
            TurnEnd::Faulted(error) => return Ending::Faulted(noted(error)),
            TurnEnd::Crashed(error) => return Ending::Crashed { error: noted(error), prompted },
            TurnEnd::Held(Hold { cause, error, until }) => {
                return Ending::Held(Hold { cause, error: noted(error), until });
            }
        };
        mentions.sort();
        mentions.dedup();
        mentions.truncate(MENTION_LIMIT);
        Ending::Posted(Draft { mentions, ..draft })
    }

    async fn converse(
        &self,
        requests: &[Request],
        toolbox: &mut Toolbox<'_>,
        prompted: &mut bool,
    ) -> Result<TurnEnd> {
        let (context, me, run) = (&self.chat.context, self.chat.agent, &self.pool.run);
        let binding = json!([
            run.runtime.fingerprint(),
            run.selection.profile,
            context.layout.workspace(me, run),
            run.permissions,
            context.settings.relay,
            toolbox.reaches_all()
        ]);
        let binding = Digest::of(binding.to_string());
        let known = context
            .store
            .conversation(me, self.thread)?
            .session
            .filter(|session| session.binding == binding);
        let asked: Vec<_> = requests.iter().map(|request| request.message.id).collect();
        let opening = async {
            let news =
                known.as_ref().and_then(|known| self.news.unseen(self.thread, &known.seen, &asked));
            let mut thread = self.read_thread(requests, news.as_deref()).await;
            let lease = self.pool.begin(known.as_ref().map(|session| session.id.as_str())).await;
            if news.is_some() && lease.as_ref().is_ok_and(|lease| !lease.resumed) {
                thread = self.read_thread(requests, None).await;
            }
            (thread, lease)
        };
        let (thread, mut lease) = match self.cancel.run_until_cancelled(opening).await {
            Some((thread, Ok(lease))) => (thread, lease),
            Some((_, Err(end))) => return self.remember_failure(end),
            None => return Ok(TurnEnd::Cancelled),
        };
        let (seen, lost) =
            (known.filter(|_| lease.resumed).map(|session| session.seen), lease.lost.clone());
        let is_news = |message: &&Message| {
            seen.as_ref().is_none_or(|seen| message.author != me && !seen.contains(&message.id))
        };
        let history: Vec<_> =
            thread.iter().filter(is_news).map(|message| self.said(message)).collect();
        let Some(asks) =
            self.cancel.run_until_cancelled(self.with_attachments(requests, &mut lease)).await
        else {
            return Ok(TurnEnd::Cancelled);
        };
        let channel = self
            .channel
            .as_ref()
            .filter(|channel| !channel.dm)
            .map(|channel| channel.name.as_str());
        let prompt = Prompt {
            agent: self.chat.name.as_str(),
            channel,
            is_first: !lease.resumed,
            history: &history,
            asks: &asks,
        }
        .text();
        if let Some(error) = lost {
            self.chat.log(format!("a session could not be resumed: {error}"));
        }
        let (id, limits) = (lease.session.clone(), context.limits());
        *prompted = true;
        self.chat
            .log(format!("prompted the harness in thread {}", &self.thread.root.to_hex()[..8]));
        let (events, calls) = mpsc::channel(1);
        let end = tokio::select! {
            biased;
            () = toolbox.serve(calls) => TurnEnd::Cancelled,
            end = self.pool.execute(lease, Turn { session: &id, prompt, limits, cancel: &self.cancel, events: &events }) => end,
        };
        if !matches!(end, TurnEnd::Reply { .. }) || self.cancel.is_cancelled() {
            return self.remember_failure(end);
        }
        let mut seen = seen.unwrap_or_default();
        let given: Vec<_> = thread.iter().map(|message| message.id).chain(asked).collect();
        seen.retain(|id| !given.contains(id));
        seen.extend(given);
        // The root is read however long the thread grows.
        while seen.len() > SEEN_LIMIT {
            seen.remove(usize::from(seen[0] == self.thread.root));
        }
        let session = Some(Session { id, binding, seen, failures: 0 });
        // The answer is worth more than the session.
        if let Err(error) = context
            .store
            .change_conversation(me, self.thread, |conversation| conversation.session = session)
        {
            tracing::error!("cannot save a session: {error}");
        }
        Ok(end)
    }

    fn remember_failure(&self, end: TurnEnd) -> Result<TurnEnd> {
        if !matches!(end, TurnEnd::Held(_) | TurnEnd::Cancelled | TurnEnd::Reply { .. }) {
            self.chat.context.store.change_conversation(
                self.chat.agent,
                self.thread,
                |conversation| {
                    conversation.session.take_if(|session| {
                        session.failures += 1;
                        session.failures >= SESSION_FAILURES
                    });
                },
            )?;
        }
        Ok(end)
    }

    /// An answer has the rights of the least trusted person behind it.
    fn chain(&self, requests: &[Request]) -> Chain {
        let owner = self.chat.context.settings.owner;
        let mut others =
            requests.iter().map(|request| request.chain.origin).filter(|origin| *origin != owner);
        let origin = match others.next() {
            None => owner,
            Some(first) if others.all(|other| other == first) => first,
            // No one person stands for several, and no allowlist has the agent itself.
            Some(_) => self.chat.agent,
        };
        Chain {
            origin,
            depth: requests.iter().map(|request| request.chain.depth).min().unwrap_or(0) + 1,
        }
    }
}
