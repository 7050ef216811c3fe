//! What a turn reads from the relay: its thread, its files, and who is who.

use std::time::Duration;

use nostr::EventId;

use super::turn::Errand;
use crate::model::buzz::message::{self, Message};
use crate::model::buzz::post::Purpose;
use crate::model::buzz::prompt::{Role, Said};
use crate::model::hearing::names;
use crate::model::{Error, ErrorKind, Key};
use crate::relay::{channels, media};
use crate::run::Lease;
use crate::store::Request;

/// A thread's latest replies that are read for context.
pub const HISTORY_MESSAGES: usize = 100;
/// Files that one turn is given.
const ATTACHMENTS: usize = 10;

impl Errand {
    /// What was written in the thread up to the requests, without them and without notices.
    /// With `only`, no other messages than those are read.
    /// It waits for the relay, without which no answer could be posted either.
    pub(super) async fn read_thread(
        &self,
        requests: &[Request],
        only: Option<&[EventId]>,
    ) -> Vec<Message> {
        let asks = || requests.iter().map(|request| &request.message);
        let read = || async {
            let mut messages = Vec::new();
            if let Some(ids) = only {
                if !ids.is_empty() {
                    let filter = message::in_channel(self.thread.channel).ids(ids.iter().copied());
                    messages
                        .extend(self.link.query(filter).await?.iter().filter_map(Message::read));
                    // Timestamps are whole seconds, so the order in which they came is the better one.
                    messages.sort_by_key(|message| ids.iter().position(|id| *id == message.id));
                }
            } else if asks().any(|ask| ask.parent.is_some()) {
                self.news.watch(self.thread);
                let replies =
                    self.link.query(message::in_thread(self.thread).limit(HISTORY_MESSAGES));
                let (root, replies) =
                    tokio::try_join!(self.link.query(message::root_of(self.thread)), replies)?;
                messages.extend(root.iter().chain(replies.iter().rev()).filter_map(Message::read));
                messages.retain(|message| !Purpose::is_notice(message));
                let others = messages.iter().filter(|message| message.author != self.chat.agent);
                self.news.complete(self.thread, others.map(|message| message.id));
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
            let is_earlier = Some(message.at) <= latest || message.author == self.chat.agent;
            is_earlier && asks().all(|ask| ask.id != message.id)
        });
        messages.sort_by_key(|message| (message.parent.is_some(), message.at));
        messages
    }

    /// The requests, with their files handed to the worker.
    pub(super) async fn with_attachments(
        &self,
        requests: &[Request],
        lease: &mut Lease,
    ) -> Vec<Said> {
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
                    lease.attach(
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

    pub(super) fn said(&self, message: &Message) -> Said {
        let (author, person) = (message.author, self.people.get(message.author));
        let role = match message.attested_by.or(person.owner) {
            _ if author == self.chat.agent => Role::You,
            _ if author == self.chat.context.settings.owner => Role::Owner,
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
    pub(super) async fn named_in(&self, text: &str) -> Vec<Key> {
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
}
