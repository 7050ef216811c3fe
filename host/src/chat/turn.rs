//! One thread's turn: from stored mentions to a prompt, and from its end to a post.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use nostr::EventId;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Chat;
use super::people::People;
use super::tools::Toolbox;
use crate::model::hearing::names;
use crate::model::message::{self, Message, Thread};
use crate::model::post::{Chain, Draft, MENTION_LIMIT, Purpose};
use crate::model::prompt::{Prompt, Role, Said, is_silence};
use crate::model::queue::{Ending, Hold};
use crate::model::text::fenced;
use crate::model::{Digest, Error, ErrorKind, Key, Result, slot};
use crate::relay::channels::{self, Channel};
use crate::relay::{Link, media};
use crate::run::{End, Lease, Pool, Signal, Turn};
use crate::store::{Request, Session};

/// A thread's latest replies that are read for context.
const HISTORY_MESSAGES: usize = 100;
/// Turns in a row that a session may fail before it is replaced.
const SESSION_FAILURES: u32 = 2;
/// Files that one turn is given.
const ATTACHMENTS: usize = 10;

pub struct Errand {
    pub chat: Arc<Chat>,
    pub link: Link,
    pub pool: Arc<Pool>,
    pub people: People,
    pub channel: Option<Channel>,
    pub thread: Thread,
    pub cancel: CancellationToken,
    pub signals: mpsc::Sender<Signal>,
    /// It has written in Buzz by a tool.
    pub wrote: AtomicBool,
}

impl Errand {
    pub async fn run(self, batch: &[EventId]) -> Ending {
        let (store, me) = (&self.chat.site.store, self.chat.agent);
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
            .unwrap_or_else(End::Crashed);
        let is_posted = match &end {
            End::Reply { text, .. } => {
                toolbox.replies.iter().any(|reply| reply == text.trim() || is_silence(text))
            }
            end => *end == End::Empty && !toolbox.replies.is_empty(),
        };
        if is_posted {
            return Ending::Posted(Draft::new(self.thread, Purpose::Answer, ""));
        }
        let is_gone =
            self.cancel.is_cancelled() && !matches!(end, End::Reply { .. } | End::Drifted(_));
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
        let draft = match if is_gone { End::Cancelled } else { end } {
            End::Reply { text, .. } if is_silence(&text) => {
                return Ending::Posted(Draft::new(self.thread, Purpose::Silence, ""));
            }
            End::Reply { mut text, denied } => {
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
            End::Cancelled => Draft::new(self.thread, Purpose::Cancelled, "Cancelled."),
            End::Failed(error) => Draft::failure(self.thread, &noted(error)),
            End::Overdue { error, so_far } => {
                let mut draft = Draft::failure(self.thread, &noted(error));
                draft.text.extend(
                    so_far.map(|text| format!("\n\nIncomplete, as far as it got:\n\n{text}")),
                );
                draft
            }
            End::Drifted(error) => {
                let error = noted(error.within("the run has ended"));
                // Nothing is awaited from here on, so the stop cannot cut the notice off.
                let _ =
                    self.chat.slot.send(slot::Input::Ended(self.pool.run.id, Some(error.clone())));
                Draft::failure(self.thread, &error)
            }
            End::Empty => {
                return Ending::Faulted(noted(Error::unavailable(
                    "the harness ended its turn with no answer",
                    "ask again",
                )));
            }
            End::Faulted(error) => return Ending::Faulted(noted(error)),
            End::Crashed(error) => return Ending::Crashed { error: noted(error), prompted },
            End::Held(Hold { error, until }) => {
                return Ending::Held(Hold { error: noted(error), until });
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
    ) -> Result<End> {
        let (site, me, run) = (&self.chat.site, self.chat.agent, &self.pool.run);
        let binding = json!([
            run.runtime.fingerprint(),
            run.selection.profile,
            run.workspace.path,
            run.permissions,
            site.settings.relay
        ]);
        let binding = Digest::of(binding.to_string());
        let known = site
            .store
            .conversation(me, self.thread)?
            .session
            .filter(|session| session.binding == binding);
        let opening = async {
            let thread = self.read_thread(requests).await;
            (thread, self.pool.begin(known.as_ref().map(|session| session.id.as_str())).await)
        };
        let (thread, mut lease) = match self.cancel.run_until_cancelled(opening).await {
            Some((thread, Ok(lease))) => (thread, lease),
            Some((_, Err(end))) => return self.remember_failure(end),
            None => return Ok(End::Cancelled),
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
            return Ok(End::Cancelled);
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
            let text = "My session for this thread could not be resumed, so I begin afresh from the thread's messages.";
            let _ = self.signals.send(Signal::Notice(text.into())).await;
        }
        let (id, limits) = (lease.session.clone(), site.limits());
        *prompted = true;
        self.chat
            .log(format!("prompted the harness in thread {}", &self.thread.root.to_hex()[..8]));
        let calls = lease.tool_calls();
        let end = tokio::select! {
            end = self.pool.turn(lease, Turn { session: &id, prompt, limits, cancel: &self.cancel, signals: &self.signals }) => end,
            () = toolbox.serve(calls) => End::Cancelled,
        };
        if !matches!(end, End::Reply { .. }) || self.cancel.is_cancelled() {
            return self.remember_failure(end);
        }
        let seen = thread
            .iter()
            .chain(requests.iter().map(|request| &request.message))
            .map(|message| message.id)
            .collect();
        let session = Some(Session { id, binding, seen, failures: 0 });
        // The answer is worth more than the session.
        if let Err(error) = site
            .store
            .change_conversation(me, self.thread, |conversation| conversation.session = session)
        {
            tracing::error!("cannot save a session: {error}");
        }
        Ok(end)
    }

    fn remember_failure(&self, end: End) -> Result<End> {
        if !matches!(end, End::Held(_) | End::Cancelled | End::Reply { .. }) {
            self.chat.site.store.change_conversation(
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

    /// What was written in the thread up to the requests, without them and without notices.
    /// It waits for the relay, without which no answer could be posted either.
    async fn read_thread(&self, requests: &[Request]) -> Vec<Message> {
        let asks = || requests.iter().map(|request| &request.message);
        let read = || async {
            let mut messages = Vec::new();
            if asks().any(|ask| ask.parent.is_some()) {
                let replies =
                    self.link.query(message::in_thread(self.thread).limit(HISTORY_MESSAGES));
                let (root, replies) =
                    tokio::try_join!(self.link.query(message::root_of(self.thread)), replies)?;
                messages.extend(root.iter().chain(replies.iter().rev()).filter_map(Message::read));
            }
            let mut authors: Vec<_> = asks().map(|ask| ask.author).collect();
            authors.extend(messages.iter().map(|message| message.author));
            self.people.meet(&self.link, authors).await?;
            Ok::<_, Error>(messages)
        };
        let mut messages = loop {
            match read().await {
                Err(error) if error.kind == ErrorKind::Unavailable => {
                    tokio::time::sleep(Duration::from_secs(1)).await
                }
                read => break read.unwrap_or_default(),
            }
        };
        let latest = asks().map(|ask| ask.at).max();
        messages.retain(|message| {
            let is_notice = Purpose::of(message).is_some_and(|purpose| purpose != Purpose::Answer);
            let is_earlier = Some(message.at) <= latest || message.author == self.chat.agent;
            is_earlier && !is_notice && asks().all(|ask| ask.id != message.id)
        });
        messages.sort_by_key(|message| (message.parent.is_some(), message.at));
        messages
    }

    /// The requests, with their files handed to the worker.
    async fn with_attachments(&self, requests: &[Request], lease: &mut Lease) -> Vec<Said> {
        let (mut asks, mut count) = (Vec::new(), 0);
        for Request { message, .. } in requests {
            let mut said = self.said(message);
            let attachments: Vec<_> = media::attachments(message).take(ATTACHMENTS + 1).collect();
            for attachment in attachments {
                count += 1;
                let saved = async {
                    if count > ATTACHMENTS {
                        return Err(Error::invalid(
                            format!("a turn takes {ATTACHMENTS} files"),
                            "send the rest afterwards",
                        ));
                    }
                    let extension = attachment.url.rsplit('.').next().filter(|end| {
                        end.len() <= 8 && end.bytes().all(|byte| byte.is_ascii_alphanumeric())
                    });
                    let name = format!(
                        "attachment-{}-{count}.{}",
                        &message.id.to_hex()[..8],
                        extension.unwrap_or("bin")
                    );
                    lease.enclose(
                        &name,
                        &attachment.mime,
                        &media::fetch(&self.link, &attachment).await?,
                    )
                };
                said.notes.push(match saved.await {
                    Ok(path) => format!("It has a file attached, saved as {}", path.display()),
                    Err(error) => {
                        format!("It has a file attached that you cannot have: {}", error.message)
                    }
                });
            }
            asks.push(said);
        }
        asks
    }

    fn said(&self, message: &Message) -> Said {
        let (author, person) = (message.author, self.people.get(message.author));
        let role = match message.attested_by.or(person.owner) {
            _ if author == self.chat.agent => Role::You,
            _ if author == self.chat.site.settings.owner => Role::Owner,
            Some(_) => Role::Agent,
            None => Role::Member,
        };
        Said {
            author,
            name: person.name.unwrap_or_else(|| author.short()),
            role,
            text: message.text.clone(),
            notes: vec![],
        }
    }

    /// The channel's members whom `text` names with an `@`.
    async fn named_in(&self, text: &str) -> Vec<Key> {
        let Some(channel) = self.channel.as_ref().filter(|_| text.contains('@')) else {
            return vec![];
        };
        // An agent hears nothing of others joining. With the relay away, what is known will do.
        let joined = channels::of(&self.link, self.chat.agent).await.unwrap_or_default();
        let members =
            &joined.iter().find(|fresh| fresh.id == channel.id).unwrap_or(channel).members;
        self.named_among(members, text).await
    }

    pub async fn named_among(&self, members: &[Key], text: &str) -> Vec<Key> {
        let _ = self.people.meet(&self.link, members.to_vec()).await;
        let is_named = |key: &Key| {
            *key != self.chat.agent
                && self.people.get(*key).name.is_some_and(|name| names(text, &name))
        };
        members.iter().copied().filter(is_named).collect()
    }

    /// An answer has the rights of the least trusted person behind it.
    fn chain(&self, requests: &[Request]) -> Chain {
        let owner = self.chat.site.settings.owner;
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
