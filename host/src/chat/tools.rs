//! The built-in tools, as one turn may use them.

use std::sync::atomic::Ordering;

use nostr::{Event, EventBuilder, EventId, Filter, Kind};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::turn::Errand;
use crate::model::agent::selection::Reach;
use crate::model::buzz::message::{self, Message, Thread, draft, kind, tag, values};
use crate::model::buzz::post::{Chain, Draft, MENTION_LIMIT, PART_LIMIT, Purpose};
use crate::model::buzz::tools::BuzzCall;
use crate::model::text::{line, prefix_escaped_within, quoted};
use crate::model::{Error, Key, Result};
use crate::relay::channels::{self, Channel};
use crate::run::{ToolCall, TurnEvent};

/// Messages in one result, messages that a search reads, and bytes in one result.
const MESSAGES: usize = 200;
const SEARCHED: usize = 2000;
const RESULT_LIMIT: usize = 200_000;
/// Posts, reactions, edits and deletions in one turn.
const WRITES: usize = 100;

/// One turn's use of the tools.
pub struct Toolbox<'a> {
    pub errand: &'a Errand,
    pub chain: Chain,
    /// What it has posted in the turn's own thread.
    pub replies: Vec<String>,
    pub writes: usize,
}

impl Toolbox<'_> {
    /// Whoever else asks must not see, through the agent, a channel that they are not in.
    pub fn reaches_all(&self) -> bool {
        self.errand.pool.run.selection.reach == Reach::All
            && self.chain.origin == self.errand.chat.context.settings.owner
    }

    /// Never returns.
    pub async fn serve(&mut self, mut calls: mpsc::Receiver<TurnEvent>) {
        while let Some(event) = calls.recv().await {
            let TurnEvent::ToolCall(ToolCall { name, arguments, result }) = event else {
                let _ = self.errand.signals.send(event).await;
                continue;
            };
            let call = serde_json::from_value(json!({ "name": name, "arguments": arguments }));
            let malformed = |cause: serde_json::Error| {
                Error::invalid(line(&cause.to_string(), 300), "follow the tool's schema")
            };
            let answer = async { self.call(call.map_err(malformed)?).await };
            let _ = result.send(answer.await.map(|answer| answer.to_string()));
        }
        std::future::pending().await
    }

    async fn call(&mut self, call: BuzzCall) -> Result<Value> {
        let (errand, here) = (self.errand, self.errand.thread);
        // Asked anew each time, so that a removal from a channel ends the agent's reach at once.
        let mut reachable = channels::of(&errand.link, errand.chat.agent).await?;
        let reaches_all = self.reaches_all();
        reachable.retain(|channel| reaches_all || channel.id == here.channel);
        let is_meant = |channel: &&Channel| {
            call.channel().map_or(channel.id == here.channel, |text| {
                text.parse() == Ok(channel.id) || channel.is_called(text)
            })
        };
        let out_of_reach = || {
            Error::refused(
                format!(
                    "this turn cannot use the channel {}",
                    quoted(call.channel().unwrap_or("of its thread"))
                ),
                "call `list_channels`",
            )
        };
        let channel = match reachable.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [channel] => channel,
            [] => return Err(out_of_reach()),
            _ => {
                return Err(Error::invalid(
                    "several channels have that name",
                    "give the id from `list_channels`",
                ));
            }
        };
        let all = message::in_channel(channel.id);
        match call {
            BuzzCall::ListChannels {} => Ok(reachable
                .iter()
                .map(|channel| json!({ "id": channel.id, "name": channel.name, "dm": channel.dm }))
                .collect()),
            BuzzCall::ListMembers { .. } => {
                errand.people.meet(&errand.link, channel.members.clone()).await?;
                Ok(channel.members.iter().take(1000).map(|key| self.person(*key)).collect())
            }
            BuzzCall::ReadChannel { limit, before, .. } => {
                let filter = Filter { until: before.map(Into::into), ..all }
                    .limit(limit.unwrap_or(50).clamp(1, MESSAGES));
                self.show(channel, errand.link.query(filter).await?, |_| true).await
            }
            BuzzCall::ReadThread { message, .. } => {
                let thread = self.thread(channel, message).await?;
                let (root, replies) =
                    (message::root_of(thread), message::in_thread(thread).limit(MESSAGES));
                self.show(
                    channel,
                    [errand.link.query(root).await?, errand.link.query(replies).await?].concat(),
                    |_| true,
                )
                .await
            }
            BuzzCall::Search { query, .. } => {
                let query = query.to_lowercase();
                let matches = |text: &str| {
                    query.split_whitespace().all(|word| text.to_lowercase().contains(word))
                };
                self.show(channel, errand.link.query_all(all.limit(SEARCHED)).await?, matches).await
            }
            BuzzCall::Post { text, .. } => {
                let draft =
                    self.draft(channel, Thread { channel: channel.id, ..here }, text).await?;
                self.write(Draft { orphaned: true, ..draft }.builder()).await
            }
            BuzzCall::Reply { message, text, .. } => {
                let draft = self.draft(channel, self.thread(channel, message).await?, text).await?;
                let posted = self.write(draft.builder()).await?;
                self.replies.extend((draft.thread == here).then(|| draft.text.trim().to_owned()));
                Ok(posted)
            }
            BuzzCall::React { message, emoji, .. } => {
                self.write(message::reaction(
                    self.find(channel, message).await?.id,
                    &line(&emoji, 64),
                ))
                .await
            }
            BuzzCall::Edit { message, text, .. } => {
                let own = self.own(channel, message).await?;
                self.write(
                    draft(kind::EDIT, fitting(&text)?)
                        .tags([tag("h", [channel.id]), tag("e", [own.id])]),
                )
                .await
            }
            BuzzCall::Delete { message, .. } => {
                let own = self.own(channel, message).await?;
                if own.tag_values("settles").next().is_some() {
                    return Err(Error::refused(
                        "that answer is the record that its mention was answered",
                        "call `edit` to replace its text",
                    ));
                }
                self.write(
                    draft(kind::DELETE_MESSAGE, "")
                        .tags([tag("h", [channel.id]), tag("e", [own.id])]),
                )
                .await
            }
        }
    }

    async fn find(&self, channel: &Channel, id: EventId) -> Result<Message> {
        let found = self.errand.link.query(message::in_channel(channel.id).id(id)).await?;
        found.first().and_then(Message::read).ok_or_else(|| {
            Error::not_found("the channel has no such message", "call `read_channel`")
        })
    }

    async fn own(&self, channel: &Channel, id: EventId) -> Result<Message> {
        let found = self.find(channel, id).await?;
        let is_own = found.author == self.errand.chat.agent
            && Purpose::of(&found) != Some(Purpose::Approval);
        if is_own {
            Ok(found)
        } else {
            Err(Error::refused("that message is not yours", "call `reply` in its place"))
        }
    }

    async fn thread(&self, channel: &Channel, of: Option<EventId>) -> Result<Thread> {
        match of {
            Some(id) => Ok(self.find(channel, id).await?.thread()),
            None if channel.id == self.errand.thread.channel => Ok(self.errand.thread),
            None => Err(Error::invalid("no thread of that channel is named", "give `message`")),
        }
    }

    async fn draft(&self, channel: &Channel, thread: Thread, text: String) -> Result<Draft> {
        let mut mentions = self.errand.named_among(&channel.members, fitting(&text)?).await;
        mentions.truncate(MENTION_LIMIT);
        Ok(Draft { mentions, chain: Some(self.chain), ..Draft::new(thread, Purpose::Answer, text) })
    }

    async fn write(&mut self, draft: EventBuilder) -> Result<Value> {
        let Errand { link, chat, signals, wrote, .. } = self.errand;
        self.writes += 1;
        if self.writes > WRITES {
            return Err(Error::refused(
                format!("a turn writes at most {WRITES} times"),
                "give your final message",
            ));
        }
        // From here on the turn is never run again, whatever the harness has told of its tools.
        if !wrote.swap(true, Ordering::Relaxed) {
            let (stored, acknowledged) = oneshot::channel();
            let _ = signals.send(TurnEvent::ToolsBegun(stored)).await;
            acknowledged.await.map_err(|_| Error::system("the turn cannot be recorded"))?;
        }
        let event = link.sign(draft)?;
        chat.context.store.note_said(chat.agent, event.id)?;
        link.publish(&event).await?;
        Ok(json!({ "id": event.id }))
    }

    /// The latest messages that are `wanted`, oldest first, each as it was last edited.
    async fn show(
        &self,
        channel: &Channel,
        events: Vec<Event>,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Value> {
        let link = &self.errand.link;
        let mut messages: Vec<_> = events.iter().filter_map(Message::read).collect();
        messages.sort_by_key(|message| (message.at, message.parent.is_some()));
        let edits =
            Filter { kinds: None, ..message::in_channel(channel.id) }.kind(Kind::from(kind::EDIT));
        let mut edits = link
            .query_all(
                edits.since(messages.first().map_or(0, |first| first.at).into()).limit(SEARCHED),
            )
            .await?;
        edits.sort_by_key(|edit| edit.created_at);
        for edit in edits {
            let target = values(&edit, "e").next().and_then(|id| EventId::from_hex(id).ok());
            if let Some(message) = messages
                .iter_mut()
                .find(|message| Some(message.id) == target && message.author.0 == edit.pubkey)
            {
                message.text = edit.content;
            }
        }
        let mut room = RESULT_LIMIT;
        let fits = |message: &Message| {
            room.checked_sub(message.text.len() + 300).map(|left| room = left).is_some()
        };
        let shown: Vec<_> = messages
            .into_iter()
            .rev()
            .filter(|message| wanted(&message.text))
            .take(MESSAGES)
            .take_while(fits)
            .collect();
        let authors: Vec<_> = shown.iter().map(|message| message.author).collect();
        self.errand.people.meet(link, authors).await?;
        let describe = |message: &Message| json!({ "id": message.id, "thread": message.root, "at": message.at, "author": self.person(message.author), "text": message.text });
        Ok(shown.iter().rev().map(describe).collect())
    }

    fn person(&self, key: Key) -> Value {
        let person = self.errand.people.get(key);
        json!({ "key": key, "name": person.name, "is_agent": person.owner.is_some(), "is_your_owner": key == self.errand.chat.context.settings.owner })
    }
}

fn fitting(text: &str) -> Result<&str> {
    if text.trim().is_empty() || prefix_escaped_within(text, PART_LIMIT).len() < text.len() {
        return Err(Error::invalid(
            format!("a message is from 1 to {PART_LIMIT} bytes"),
            "post it in parts",
        ));
    }
    Ok(text)
}
