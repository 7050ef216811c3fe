//! The owner's side of a conversation with an agent.

use std::collections::{BTreeMap, HashSet, VecDeque};

use nostr::{Event, EventId, Filter, Kind};
use serde::Serialize;
use uuid::Uuid;

use super::Client;
use super::agents::Agent;
use crate::model::message::{self, Message, Thread, kind, tag};
use crate::model::post::{PART_LIMIT, Purpose, part_of, settled_by};
use crate::model::status::TurnReport;
use crate::model::text::{prefix_escaped_within, quoted};
use crate::model::{Error, Key, Result, Seconds};
use crate::relay::{Heard, Link, Subscription, channels};
use crate::store::now;

/// One thread with one agent.
pub struct Dialogue {
    link: Link,
    agent: Key,
    channel: Uuid,
    root: Option<EventId>,
    /// The owner's messages in it.
    asked: Vec<EventId>,
    filter: Filter,
    subscription: Subscription,
    unread: VecDeque<Event>,
    read: HashSet<EventId>,
    parts: BTreeMap<usize, String>,
    /// The agent's latest message that settled nothing.
    posted: String,
}

/// A whole post of the agent's.
#[derive(Clone, Debug, Serialize)]
pub struct Reply {
    pub purpose: Purpose,
    pub text: String,
    /// Of its last part, which is signed by the agent and verified.
    pub id: EventId,
    pub author: Key,
    pub at: Seconds,
    pub thread: Thread,
    /// It ends the owner's latest message.
    pub settles: bool,
}

impl Client {
    /// Answers the turn's request for approval, if it has one.
    pub async fn decide(&self, agent: &Agent, turn: &TurnReport, approves: bool) -> Result<()> {
        let Some(approval) = &turn.approval else { return Ok(()) };
        decide(&self.owner_link().await?, agent.key, turn.thread, approval.id, approves).await
    }

    /// Decides the agent's one open request, or that of the thread whose id starts with `thread`, and returns it.
    pub async fn decide_open(
        &self,
        agent: &Agent,
        thread: Option<&str>,
        approves: bool,
    ) -> Result<TurnReport> {
        let (mut turns, start) = (
            self.detail(agent).await?.turns,
            thread.unwrap_or_default().trim().to_ascii_lowercase(),
        );
        turns.retain(|turn| {
            turn.approval.is_some() && turn.thread.root.to_hex().starts_with(&start)
        });
        let show = format!("run `beehive agent show {}`", agent.name);
        match <[TurnReport; 1]>::try_from(turns) {
            Ok([turn]) => self.decide(agent, &turn, approves).await.map(|()| turn),
            Err(none) if none.is_empty() => {
                Err(Error::not_found(format!("{} waits for no such approval", agent.name), show))
            }
            Err(_) => Err(Error::invalid(
                format!("{} waits in several threads", agent.name),
                format!("{show}, and name one with `--thread`"),
            )),
        }
    }

    /// A new thread in a channel of the agent's, or in the owner's DM with it.
    pub async fn dialogue(&self, agent: &Agent, channel: Option<&str>) -> Result<Dialogue> {
        let link = self.owner_link().await?;
        let channel = match channel {
            None => channels::open_dm(&link, agent.key).await?,
            Some(wanted) => {
                let mut found = channels::of(&link, agent.key).await?;
                let name = wanted.trim().trim_start_matches('#').to_lowercase();
                found.retain(|channel| {
                    name.parse() == Ok(channel.id)
                        || (!channel.dm && channel.name.to_lowercase() == name)
                });
                match found.as_slice() {
                    [channel] => channel.id,
                    [] => {
                        let hint = format!("run `beehive channel add CHANNEL {}`", agent.name);
                        return Err(Error::not_found(
                            format!("{} is in no channel {}", agent.name, quoted(wanted)),
                            hint,
                        ));
                    }
                    _ => {
                        return Err(Error::invalid(
                            format!("several channels are called {}", quoted(wanted)),
                            "run `beehive channel list`, and give its id",
                        ));
                    }
                }
            }
        };
        let filter =
            message::in_channel(channel).kind(Kind::from(kind::REACTION)).author(agent.key.0);
        Ok(Dialogue {
            subscription: link.subscribe(filter.clone().limit(0)),
            filter: filter.since(now().saturating_sub(crate::relay::EVENT_WINDOW).into()),
            link,
            agent: agent.key,
            channel,
            root: None,
            asked: vec![],
            unread: VecDeque::new(),
            read: HashSet::new(),
            parts: BTreeMap::new(),
            posted: String::new(),
        })
    }
}

impl Dialogue {
    pub fn check(text: &str) -> Result<()> {
        if text.trim().is_empty() {
            return Err(Error::invalid("the message is empty", "run the command with some text"));
        }
        if prefix_escaped_within(text, PART_LIMIT).len() < text.len() {
            let message = format!("the message is over {PART_LIMIT} bytes");
            return Err(Error::invalid(
                message,
                "put a long text into a file of the workspace, and name the file",
            ));
        }
        Ok(())
    }

    pub async fn say(&mut self, text: &str) -> Result<()> {
        Self::check(text)?;
        let (channel, mentions) = (self.channel, [self.agent]);
        let draft = match self.root {
            Some(root) => message::reply(Thread { channel, root }, text, &mentions),
            None => message::post(channel, text, &mentions),
        };
        // Without it, the same words within a second would be one event.
        let event = self.link.sign(draft.tag(tag("nonce", [Uuid::new_v4()])))?;
        self.link.publish(&event).await?;
        self.root.get_or_insert(event.id);
        self.asked.push(event.id);
        Ok(())
    }

    pub async fn decide(&self, question: &Reply, approves: bool) -> Result<()> {
        decide(&self.link, self.agent, question.thread, question.id, approves).await
    }

    /// The agent's next post in the thread. Cancel-safe.
    pub async fn next(&mut self) -> Result<Reply> {
        loop {
            while let Some(event) = self.unread.pop_front() {
                if let Some(reply) = self.read(&event) {
                    return Ok(reply);
                }
            }
            match self.subscription.next().await {
                Some(Heard::Event(event)) => self.unread.push_back(*event),
                // A failed query means a lost connection, which brings another `Live`.
                Some(Heard::Live) => self
                    .unread
                    .extend(self.link.query_all(self.filter.clone()).await.unwrap_or_default()),
                Some(Heard::Closed(_)) | None => {
                    return Err(Error::refused(
                        "the relay closed the channel",
                        "run `beehive channel list`",
                    ));
                }
            }
        }
    }

    fn read(&mut self, event: &Event) -> Option<Reply> {
        let (thread, settled) =
            (Thread { channel: self.channel, root: self.root? }, settled_by(event));
        let in_thread = Message::read(event).is_some_and(|message| message.thread() == thread);
        if !(in_thread || self.asked.iter().any(|id| settled.contains(id)))
            || !self.read.insert(event.id)
        {
            return None;
        }
        let (number, count) = part_of(event);
        self.parts.insert(number, event.content.clone());
        if self.parts.len() < count {
            return None;
        }
        // An agent that another program drives writes no tags, and what it says is its answer.
        let purpose = Purpose::of_event(event);
        let settles = purpose.is_none() || self.asked.last().is_some_and(|id| settled.contains(id));
        let (purpose, text) = (
            purpose.unwrap_or(Purpose::Answer),
            std::mem::take(&mut self.parts).into_values().collect(),
        );
        // A reaction settles with silence, or with what a tool has posted.
        let text = if in_thread { text } else { std::mem::take(&mut self.posted) };
        if purpose == Purpose::Answer && !settles {
            self.posted.clone_from(&text);
        }
        Some(Reply {
            purpose,
            text,
            id: event.id,
            author: self.agent,
            at: event.created_at.as_secs(),
            thread,
            settles,
        })
    }
}

/// Replies to the request itself, so that it can decide no other.
async fn decide(
    link: &Link,
    agent: Key,
    thread: Thread,
    request: EventId,
    approves: bool,
) -> Result<()> {
    let marks = [(thread.root, "root"), (request, "reply")]
        .map(|(id, mark)| tag("e", [&id.to_hex(), "", mark]));
    let draft = message::post(thread.channel, if approves { "approve" } else { "deny" }, &[agent]);
    Ok(link.publish(&link.sign(draft.tags(marks))?).await.map(drop)?)
}
