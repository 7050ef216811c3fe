//! The built-in tools, as one turn may use them.

use nostr::{Event, EventId};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{TurnRequest, TurnTask};
use crate::model::buzz::files::with_links;
use crate::model::buzz::message::{self, Message, Thread};
use crate::model::buzz::names::naming_lines;
use crate::model::buzz::post::{self, Draft, MENTION_LIMIT, PART_LIMIT, PostForm, Purpose};
use crate::model::buzz::tools::BuzzCall;
use crate::model::text::{fits_escaped, line, quoted};
use crate::model::{Error, Key, Result};
use crate::relay::channels::{self, Channel};
use crate::run::ToolCall;

/// Messages in one result, messages that a search reads, and bytes in one result.
const MESSAGES: usize = 200;
const SEARCHED: usize = 2000;
const RESULT_LIMIT: usize = 200_000;

impl TurnTask {
    pub(super) async fn serve_tool(&self, ToolCall { name, arguments, result }: ToolCall) {
        let call = serde_json::from_value(json!({ "name": name, "arguments": arguments }));
        let malformed = |cause: serde_json::Error| {
            Error::invalid(line(&cause.to_string(), 300), "follow the tool's schema")
        };
        let answer = async { self.call(call.map_err(malformed)?).await };
        let _ = result.send(answer.await.map(|answer| answer.to_string()));
    }

    async fn call(&self, call: BuzzCall) -> Result<Value> {
        let (link, here) = (&self.view.link, self.order.thread);
        // Asked anew each time, so that a removal from a channel ends the agent's reach at once.
        let mut reachable = channels::of(link, self.chat.agent).await?;
        reachable.retain(|channel| self.reaches_all() || channel.id == here.channel);
        let channel = choose(&reachable, call.channel(), here)?;
        let all = message::in_channel(channel.id);
        match call {
            BuzzCall::ListChannels {} => Ok(reachable
                .iter()
                .map(|channel| json!({ "id": channel.id, "name": channel.name, "dm": channel.dm }))
                .collect()),
            BuzzCall::Remember { name, text, everywhere } => {
                self.remember(&name, &text, everywhere == Some(true)).await
            }
            BuzzCall::Recall { name } => self.recall(name.as_deref()).await,
            BuzzCall::WakeLater { minutes, note } => {
                let note = note.unwrap_or_default();
                self.stored(|result| TurnRequest::WakeLater { minutes, note, result }).await?;
                Ok(match minutes {
                    0 => "You will not be woken.".into(),
                    _ => "Set. Say in your final message when you will be back.".into(),
                })
            }
            BuzzCall::ListMembers { .. } => {
                self.view.profiles.refresh(link, channel.members.clone()).await?;
                Ok(channel.members.iter().take(1000).map(|key| self.person(*key)).collect())
            }
            BuzzCall::ReadChannel { limit, before, .. } => {
                let filter = nostr::Filter { until: before.map(Into::into), ..all };
                let events =
                    link.query(filter.limit(limit.unwrap_or(50).clamp(1, MESSAGES))).await?;
                self.show(channel, events, |_| true).await
            }
            BuzzCall::ReadThread { message, .. } => {
                let thread = self.thread(channel, message).await?;
                let mut events = link.query(message::root_of(thread)).await?;
                events.extend(link.query(message::in_thread(thread).limit(MESSAGES)).await?);
                self.show(channel, events, |_| true).await
            }
            BuzzCall::Search { query, .. } => {
                let query = query.to_lowercase();
                let matches = |text: &str| {
                    let text = text.to_lowercase();
                    query.split_whitespace().all(|word| text.contains(word))
                };
                self.show(channel, link.query_all(all.limit(SEARCHED)).await?, matches).await
            }
            BuzzCall::Post { text, .. } => {
                let draft =
                    self.draft(channel, Thread { channel: channel.id, ..here }, text).await?;
                self.write(Draft { orphaned: true, ..draft }).await
            }
            BuzzCall::Reply { message, text, .. } => {
                let thread = self.thread(channel, message).await?;
                self.write(self.draft(channel, thread, text).await?).await
            }
            BuzzCall::Attach { paths, diff, text } => {
                let files = self.upload(paths, diff == Some(true)).await?;
                let text = with_links(&text.unwrap_or_default(), &files);
                self.write(Draft { files, ..self.draft(channel, here, text).await? }).await
            }
            BuzzCall::React { message, emoji, .. } => {
                let target = self.find(channel, message).await?;
                let emoji = line(&emoji, 63);
                // Buzz reads an empty reaction as this one.
                let emoji = if emoji.is_empty() { "+" } else { &emoji };
                self.write(Draft::reaction(target.thread(), target.id, emoji)).await
            }
            BuzzCall::Edit { message, text, .. } => {
                let own = self.own(channel, message).await?;
                let draft = Draft::new(own.thread(), Purpose::Answer, fitting(&text)?);
                self.write(Draft { form: PostForm::Edit(own.id), ..draft }).await
            }
            BuzzCall::Delete { message, .. } => {
                let own = self.own(channel, message).await?;
                if own.tag_values("settles").next().is_some() {
                    return Err(Error::refused(
                        "that answer is the record that its mention was answered",
                        "call `edit` to replace its text",
                    ));
                }
                self.write(Draft::deletion(own.thread(), own.id)).await
            }
        }
    }

    async fn find(&self, channel: &Channel, id: EventId) -> Result<Message> {
        let found = self.view.link.query(message::in_channel(channel.id).id(id)).await?;
        found.first().and_then(Message::read).ok_or_else(|| {
            Error::not_found("the channel has no such message", "call `read_channel`")
        })
    }

    async fn own(&self, channel: &Channel, id: EventId) -> Result<Message> {
        let found = self.find(channel, id).await?;
        let is_the_hosts = matches!(
            Purpose::of(&found),
            Some(Purpose::Approval | Purpose::Question | Purpose::Progress)
        ) || post::news_in(&found).next().is_some();
        if found.author != self.chat.agent || is_the_hosts {
            return Err(Error::refused("that message is not yours", "call `reply` in its place"));
        }
        Ok(found)
    }

    async fn thread(&self, channel: &Channel, of: Option<EventId>) -> Result<Thread> {
        match of {
            Some(id) => Ok(self.find(channel, id).await?.thread()),
            None if channel.id == self.order.thread.channel => Ok(self.order.thread),
            None => Err(Error::invalid("no thread of that channel is named", "give `message`")),
        }
    }

    async fn draft(&self, channel: &Channel, thread: Thread, text: String) -> Result<Draft> {
        let mut mentions = match naming_lines(fitting(&text)?) {
            Some(lines) => {
                self.view
                    .named_among(channel.id, &channel.members, &lines, self.order.chain.origin)
                    .await
            }
            None => vec![],
        };
        mentions.truncate(MENTION_LIMIT);
        Ok(Draft {
            mentions,
            chain: Some(self.order.chain),
            is_in_forum: channel.forum,
            ..Draft::new(thread, Purpose::Answer, text)
        })
    }

    async fn write(&self, draft: Draft) -> Result<Value> {
        let id = self.stored(|result| TurnRequest::Post(Box::new(draft), result)).await?;
        Ok(json!({ "id": id }))
    }

    /// Makes a request that the inbox answers once it is carried out for good.
    async fn stored(
        &self,
        request: impl FnOnce(oneshot::Sender<Result<EventId>>) -> TurnRequest,
    ) -> Result<EventId> {
        let (result, answer) = oneshot::channel();
        self.request(request(result));
        answer.await.map_err(|_| Error::unavailable("the turn is ending", "do no more"))?
    }

    /// The latest messages that are `wanted`, oldest first, each as it was last edited.
    async fn show(
        &self,
        channel: &Channel,
        events: Vec<Event>,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Value> {
        let mut messages: Vec<_> = events.iter().filter_map(Message::read).collect();
        messages.retain(|message| Purpose::of(message) != Some(Purpose::Progress));
        messages.sort_by_key(|message| (message.at, message.parent.is_some()));
        let ids: Vec<_> = messages.iter().map(|message| message.id).collect();
        let mut edits = self.view.edits(channel.id, &ids).await?;
        messages.iter_mut().for_each(|message| _ = edits.apply(message));
        let mut room = RESULT_LIMIT;
        let fits = |message: &Message| {
            room.checked_sub(message.text.len() + 300).map(|left| room = left).is_some()
        };
        let latest = messages.into_iter().rev().filter(|message| wanted(&message.text));
        let shown: Vec<_> = latest.take(MESSAGES).take_while(fits).collect();
        let authors: Vec<_> = shown.iter().map(|message| message.author).collect();
        self.view.profiles.refresh(&self.view.link, authors).await?;
        let describe = |message: &Message| {
            let Message { id, root, at, author, text, .. } = message;
            json!({ "id": id, "thread": root, "at": at, "author": self.person(*author), "text": text })
        };
        Ok(shown.iter().rev().map(describe).collect())
    }

    fn person(&self, key: Key) -> Value {
        let profile = self.view.profiles.get(key);
        let is_owner = key == self.chat.context.settings.owner;
        json!({ "key": key, "name": profile.name, "is_agent": profile.owner.is_some(), "is_your_owner": is_owner })
    }
}

/// The channel that a call names, or else the turn's.
fn choose<'a>(reachable: &'a [Channel], named: Option<&str>, here: Thread) -> Result<&'a Channel> {
    let is_meant = |channel: &&Channel| {
        named.map_or(channel.id == here.channel, |text| {
            text.parse() == Ok(channel.id) || channel.is_called(text)
        })
    };
    match reachable.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [channel] => Ok(channel),
        [] => Err(Error::refused(
            format!(
                "this turn cannot use the channel {}",
                quoted(named.unwrap_or("of its thread"))
            ),
            "call `list_channels`",
        )),
        _ => Err(Error::invalid(
            "several channels have that name",
            "give the id from `list_channels`",
        )),
    }
}

fn fitting(text: &str) -> Result<&str> {
    if text.trim().is_empty() || !fits_escaped(text, PART_LIMIT) {
        return Err(Error::invalid(
            format!("a message is from 1 to {PART_LIMIT} bytes"),
            "post it in parts",
        ));
    }
    Ok(text)
}
