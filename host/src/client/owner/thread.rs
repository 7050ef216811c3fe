//! The asker's side of a conversation with an agent.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use nostr::{Event, EventId, Filter, Kind};
use serde::Serialize;
use uuid::Uuid;

use super::approval::decide;
use super::{OPTIONAL_WAIT, Owner, files};
use crate::client::target::Agent;
use crate::model::agent::status::State;
use crate::model::agent::turn::Verdict;
use crate::model::buzz::files::{Attachment, NewFile, with_links, with_names};
use crate::model::buzz::message::{self, Message, NONCE, Thread, kind, tag};
use crate::model::buzz::post::{PART_LIMIT, Purpose, part_of, settled_by, share_of};
use crate::model::buzz::progress::ProgressNews;
use crate::model::slot::Slot;
use crate::model::text::{fits_escaped, quoted};
use crate::model::{Error, Key, Result, Seconds};
use crate::relay::channels::Channel;
use crate::relay::{Link, Subscription, SubscriptionItem, channels, media};
use crate::store::now;

/// The owner's latest messages in a channel, among which a thread to go on with is looked for.
const SEARCHED: usize = 200;

/// One thread between one agent and its owner, or a guest in the same role.
pub struct OwnerThread {
    link: Link,
    agent: Key,
    channel: Uuid,
    is_in_forum: bool,
    root: Option<EventId>,
    /// The owner's messages in it.
    asked: Vec<EventId>,
    /// The latest of them answered a question, so what ends it is the end of that turn.
    has_answered: bool,
    filter: Filter,
    subscription: Subscription,
    /// The subscription was renewed after a lost connection, and what it missed is still to be queried.
    has_gap: bool,
    unread: VecDeque<Event>,
    read: HashSet<EventId>,
    parts: BTreeMap<usize, String>,
    /// The agent's latest message that settled nothing.
    posted: String,
    /// The progress messages that have yet to end, each with the stamp of its latest text.
    progress: BTreeMap<EventId, Seconds>,
    /// What the agent has attached, until it is saved.
    files: VecDeque<Attachment>,
}

/// A whole post of the agent's.
#[derive(Clone, Debug, Serialize)]
pub struct AgentReply {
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

impl Owner {
    /// Whether the agent is known to be stopped, so that a message waits. It fails for
    /// one that has never been started, which would never hear the message.
    pub async fn will_wait(&self, agent: &Agent) -> Result<bool> {
        let (is_stopped, hears_since) = if agent.host.is_local {
            // From the store, since asking would start the service.
            let rests = |slot: Slot| slot.is_holder() && slot.is_at_rest();
            let cursor = self.computer.store.cursor(agent.key)?;
            (
                self.computer.store.slot(agent.key)?.is_some_and(rests),
                cursor.map(|cursor| cursor.since),
            )
        } else {
            // A message needs only the relay, so a silent host does not hold it up.
            let Ok(Ok(detail)) = tokio::time::timeout(OPTIONAL_WAIT, self.detail(agent)).await
            else {
                return Ok(false);
            };
            (detail.summary.state == State::Stopped, detail.hears_since)
        };
        if is_stopped && hears_since.is_none() {
            let name = &agent.name;
            return Err(Error::refused(
                format!("{name} has never been started, and hears nothing from before that"),
                format!("run `beehive agent start {name}`"),
            ));
        }
        Ok(is_stopped)
    }

    /// A new thread in a channel that both are in, or in the owner's DM with it.
    pub async fn open_thread(&self, agent: &Agent, channel: Option<&str>) -> Result<OwnerThread> {
        let link = self.owner_link().await?;
        let channel = match channel {
            None => None,
            Some(wanted) => {
                let channel = channels::find(&link, wanted).await?;
                if !channel.members.contains(&agent.key) {
                    return Err(Error::not_found(
                        format!("{} is not in {}", agent.name, quoted(&channel.name)),
                        format!("run `beehive channel add CHANNEL {}`", agent.name),
                    ));
                }
                Some(channel)
            }
        };
        OwnerThread::open(link, agent.key, channel).await
    }
}

impl OwnerThread {
    /// In `channel`, or else in a DM. It begins with the first message.
    pub(in crate::client) async fn open(
        link: Link,
        agent: Key,
        channel: Option<Channel>,
    ) -> Result<Self> {
        let (channel, is_in_forum) = match channel {
            Some(channel) => (channel.id, channel.forum),
            None => (channels::open_dm(&link, agent).await?, false),
        };
        let filter = message::in_channel(channel)
            .kinds([kind::REACTION, kind::EDIT].map(Kind::from))
            .author(agent.0);
        Ok(Self {
            subscription: link.subscribe(filter.clone().limit(0)),
            filter: filter.since(now().saturating_sub(crate::relay::EVENT_WINDOW).into()),
            link,
            agent,
            channel,
            is_in_forum,
            root: None,
            asked: vec![],
            has_answered: false,
            has_gap: false,
            unread: VecDeque::new(),
            read: HashSet::new(),
            parts: BTreeMap::new(),
            posted: String::new(),
            progress: BTreeMap::new(),
            files: VecDeque::new(),
        })
    }

    /// Goes on in the thread where the owner last wrote to the agent with a Beehive client.
    pub async fn continue_latest(&mut self, agent: &str) -> Result<()> {
        let own = message::in_channel(self.channel).author(self.link.key().0).pubkey(self.agent.0);
        let (own, stored) = tokio::try_join!(
            self.link.query(own.limit(SEARCHED)),
            self.link.query_all(self.filter.clone())
        )?;
        let own: Vec<_> = own.iter().filter_map(Message::read).collect();
        let latest = (own.iter().filter(|message| message.is_by_beehive_client()))
            .max_by_key(|message| (message.at, message.tag_values(NONCE).next()));
        let root = latest.map(|latest| latest.root).ok_or_else(|| {
            Error::not_found(
                format!("you have asked {agent} nothing there that could be continued"),
                "run the command without `--continue`",
            )
        })?;
        self.root = Some(root);
        self.asked.extend(own.iter().filter(|it| it.root == root).map(|it| it.id));
        // A turn that is still running has its progress message among them.
        let progress = stored.iter().filter(|event| ProgressNews::read(event).is_some());
        progress.for_each(|event| drop(self.read(event)));
        self.read.extend(stored.iter().map(|event| event.id));
        Ok(())
    }

    pub fn check(text: &str) -> Result<()> {
        if text.trim().is_empty() {
            return Err(Error::invalid("the message is empty", "run the command with some text"));
        }
        if !fits_escaped(text, PART_LIMIT) {
            let message = format!("the message is over {PART_LIMIT} bytes");
            return Err(Error::invalid(
                message,
                "put a long text into a file of the workspace, and name the file",
            ));
        }
        Ok(())
    }

    pub async fn say(&mut self, text: &str) -> Result<()> {
        self.send(text, vec![]).await
    }

    pub async fn send(&mut self, text: &str, files: Vec<NewFile>) -> Result<()> {
        Self::check(text)?;
        let mut attached = Vec::new();
        for file in files {
            attached.push(media::upload(&self.link, file).await?);
        }
        let text = &with_links(text, &attached);
        let channel = self.channel;
        let thread = self.root.map_or(Thread::top_level(channel), |root| Thread { channel, root });
        let draft = message::say(thread, self.is_in_forum, text, &[self.agent]);
        let draft = draft.tags(attached.iter().map(Attachment::tag));
        // Stamps are whole seconds, so it begins with the finer time that orders messages within one.
        let nanoseconds = UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let nonce = format!("{nanoseconds:09}-{}", Uuid::new_v4());
        let event = self.link.sign(draft.tag(tag(NONCE, [nonce])))?;
        self.has_answered = false;
        self.link.publish(&event).await?;
        self.root.get_or_insert(event.id);
        self.asked.push(event.id);
        Ok(())
    }

    pub async fn decide(&self, question: &AgentReply, verdict: impl Into<Verdict>) -> Result<()> {
        decide(&self.link, self.agent, question.thread, question.id, verdict.into()).await
    }

    /// Saves in `folder` the next of the files that the agent has attached. None: there is no more.
    pub async fn save_file(&mut self, folder: &Path) -> Option<Result<PathBuf>> {
        let file = self.files.pop_front()?;
        Some(files::save(&self.link, &file, folder).await)
    }

    /// Whether a progress message has yet to get its last edit.
    pub fn is_working(&self) -> bool {
        !self.progress.is_empty()
    }

    /// The agent's next post in the thread. Cancel-safe.
    pub async fn next(&mut self) -> Result<AgentReply> {
        loop {
            let post = self.next_or_progress().await?;
            if post.purpose != Purpose::Progress {
                return Ok(post);
            }
        }
    }

    /// The same, or the next text of its progress message.
    pub async fn next_or_progress(&mut self) -> Result<AgentReply> {
        loop {
            if self.has_gap {
                // A failed query means a lost connection, which brings another `Live`.
                let stored = self.link.query_all(self.filter.clone()).await;
                self.unread.extend(stored.unwrap_or_default());
                self.has_gap = false;
            }
            while let Some(event) = self.unread.pop_front() {
                if let Some(reply) = self.read(&event) {
                    return Ok(reply);
                }
            }
            match self.subscription.next().await {
                Some(SubscriptionItem::Event(event)) => self.unread.push_back(*event),
                Some(SubscriptionItem::Live) => self.has_gap = true,
                Some(SubscriptionItem::Closed(_)) | None => {
                    return Err(Error::refused(
                        "the relay closed the channel",
                        "run `beehive channel list`",
                    ));
                }
            }
        }
    }

    fn read_progress(
        &mut self,
        event: &Event,
        ProgressNews { message, has_ended }: ProgressNews,
        thread: Thread,
        in_thread: bool,
    ) -> Option<AgentReply> {
        let at = event.created_at.as_secs();
        let is_newer = self.progress.get(&message).is_some_and(|latest| *latest < at);
        if !(is_newer || in_thread && self.read.insert(event.id)) {
            return None;
        }
        match has_ended {
            true => self.progress.remove(&message),
            false => self.progress.insert(message, at),
        };
        let (purpose, text) = (Purpose::Progress, event.content.clone());
        Some(AgentReply {
            purpose,
            text,
            id: message,
            author: self.agent,
            at,
            thread,
            settles: false,
        })
    }

    fn read(&mut self, event: &Event) -> Option<AgentReply> {
        let thread = Thread { channel: self.channel, root: self.root? };
        let settled = settled_by(event);
        let in_thread = Message::read(event).is_some_and(|message| message.thread() == thread);
        if let Some(news) = ProgressNews::read(event) {
            return self.read_progress(event, news, thread, in_thread);
        }
        if !(in_thread || self.asked.iter().any(|id| settled.contains(id)))
            || !self.read.insert(event.id)
        {
            return None;
        }
        let (number, count) = part_of(event);
        let attached: Vec<Attachment> =
            Message::read(event).iter().flat_map(Attachment::all_of).collect();
        self.parts.insert(number, with_names(share_of(event), attached.clone()));
        self.files.extend(attached);
        if self.parts.len() < count {
            return None;
        }
        // An agent that another program drives writes no tags, and what it says is its answer.
        let purpose = Purpose::of_event(event);
        let settles = purpose.is_none() || self.asked.last().is_some_and(|id| settled.contains(id));
        let purpose = purpose.unwrap_or(Purpose::Answer);
        // The agent marks the answer to its question with a reaction, and goes on with its turn.
        if purpose == Purpose::Info && !in_thread {
            self.has_answered |= settles;
            self.parts.clear();
            return None;
        }
        let settles =
            settles || self.has_answered && purpose != Purpose::Info && !settled.is_empty();
        // There a progress message gets no last edit: it is deleted.
        if settles && self.is_in_forum {
            self.progress.clear();
        }
        let text = std::mem::take(&mut self.parts).into_values().collect();
        // A reaction settles with silence, or with what a tool has posted.
        let text = if in_thread { text } else { std::mem::take(&mut self.posted) };
        if purpose == Purpose::Answer && !settles {
            self.posted.clone_from(&text);
        }
        Some(AgentReply {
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
