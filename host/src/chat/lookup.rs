//! Reads a channel's events for the inbox, and asks the relay what judging them needs.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use nostr::{Event, EventId, Kind};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::Chat;
use super::dm::DmThreads;
use super::progress::Unended;
use super::view::WorkspaceView;
use crate::model::authority::assignment::Assignment;
use crate::model::buzz::message::{self, Message, kind};
use crate::model::inbox::{CatchUp, ChannelEvent, Circumstances, HeardEvents, Listener, Records};
use crate::model::{Key, Result, Seconds};
use crate::relay::Link;
use crate::task::lock;

/// Events in a catch-up's first page, which as a rule is its only one.
const FIRST_PAGE: usize = 32;
/// The later pages that all of a host's agents hold at once. A recheck may wait long for the
/// relay's rate limit, so it never has a permit that an urgent catch-up needs.
static URGENT_PAGES: Semaphore = Semaphore::const_new(2);
static ROUTINE_PAGES: Semaphore = Semaphore::const_new(1);
/// Bytes that one catch-up keeps from those who may ask, the owner apart.
const ASKED_LIMIT: usize = 128 << 20;
/// Bytes that it keeps of what gets no answer anyway, and only explains that in `agent why`.
const IGNORED_LIMIT: usize = 256 << 10;
/// Messages that are remembered to be someone else's, so that the relay is not asked at each reply.
const FOREIGN_KEPT: usize = 64;
/// The ids in one query.
const IDS: usize = 200;

/// Turns the relay's events into the inbox's.
#[derive(Clone)]
pub(super) struct Lookup {
    chat: Arc<Chat>,
    view: WorkspaceView,
    listener: Arc<Listener>,
    foreign: Arc<Mutex<VecDeque<EventId>>>,
    dm_threads: DmThreads,
}

/// What a catch-up found.
#[derive(Default)]
pub(super) struct StoredEvents {
    pub(super) heard: HeardEvents,
    /// The latest stamp, also among the events that were left out.
    pub(super) newest: Option<Seconds>,
    pub(super) unended: Unended,
}

impl Lookup {
    pub(super) fn new(chat: Arc<Chat>, view: WorkspaceView, listener: Listener) -> Self {
        Self {
            chat,
            view,
            listener: Arc::new(listener),
            foreign: Arc::default(),
            dm_threads: DmThreads::default(),
        }
    }

    pub(super) async fn live(&self, channel: Uuid, events: &[Event]) -> Result<HeardEvents> {
        self.read(&self.view.link, channel, events, true).await
    }

    /// Reads a page at a time, and keeps only what can concern the agent.
    pub(super) async fn stored(&self, link: &Link, catch_up: CatchUp) -> Result<StoredEvents> {
        let channel = catch_up.channel;
        let filter = message::changes_in(channel).since(catch_up.since.into());
        let filter = filter.kinds(catch_up.is_deep.then_some(Kind::from(kind::REACTION)));
        let mut pages = link.pages(filter, FIRST_PAGE);
        let display_name = self.view.profiles.get(self.listener.me).name;
        let listener = Listener { display_name, ..Listener::clone(&self.listener) };
        let mut stored = StoredEvents::default();
        let mut kept = HashSet::new();
        let mut asked_room = Some(ASKED_LIMIT);
        let mut ignored_room = Some(IGNORED_LIMIT);
        let permits = if catch_up.is_urgent { &URGENT_PAGES } else { &ROUTINE_PAGES };
        let weight = |it: &Message| message::weight::<Message>(&it.text, it.tags.iter().flatten());
        let mut is_first = true;
        while pages.has_more() {
            let _permit = if is_first { None } else { permits.acquire().await.ok() };
            is_first = false;
            let page = pages.next().await?;
            stored.newest =
                page.iter().map(|event| event.created_at.as_secs()).max().max(stored.newest);
            stored.unended.read(&page, listener.me);
            let mut heard = self.read(link, channel, &page, false).await?;
            let mut events = std::mem::take(&mut heard.events);
            let mut edited = HashSet::new();
            events.retain(|event| {
                let (author, has_a_say, bytes) = match event {
                    ChannelEvent::Message(it) => {
                        let around = self.around(it, &heard);
                        if !listener.is_concerned(it, around) {
                            return false;
                        }
                        (it.author, listener.has_a_say(it, around), weight(it))
                    }
                    ChannelEvent::Edit(edit) => {
                        let original = heard.originals.get(&edit.target).map_or(0, weight);
                        let bytes = size_of::<ChannelEvent>() + edit.text.len() + original;
                        (edit.author, self.may_ask(edit.author), bytes)
                    }
                    ChannelEvent::Own(post) => return kept.insert(post.id),
                    ChannelEvent::Deletion { .. } => return true,
                };
                let room = if has_a_say { &mut asked_room } else { &mut ignored_room };
                if event.id().is_none_or(|id| kept.contains(&id)) {
                    return false;
                }
                *room = room.and_then(|room| room.checked_sub(bytes));
                let is_kept = room.is_some() || author == listener.owner;
                kept.extend(event.id().filter(|_| is_kept));
                if let (ChannelEvent::Edit(edit), true) = (event, is_kept) {
                    edited.insert(edit.target);
                }
                is_kept
            });
            heard.originals.retain(|id, _| edited.contains(id));
            stored.heard.extend(HeardEvents { events, ..heard });
        }
        if asked_room.is_none() {
            self.chat.log(format!(
                "over {} MiB of mentions wait in the channel {channel}: of the older ones, only the owner's are read",
                ASKED_LIMIT >> 20
            ));
        }
        Ok(stored)
    }

    async fn read(
        &self,
        link: &Link,
        channel: Uuid,
        events: &[Event],
        is_live: bool,
    ) -> Result<HeardEvents> {
        let me = self.listener.me;
        let read = |event| ChannelEvent::read_as(event, me, self.chat.former_key);
        let read = events.iter().filter_map(read).collect();
        let mut heard = HeardEvents { events: read, ..HeardEvents::default() };
        let in_dm = self.view.channel(channel).is_some_and(|channel| channel.dm);
        if in_dm {
            heard.place_in_dm(&self.dm_threads.separate(&self.chat, link, channel, &heard).await?);
        } else {
            self.view.recent.note(channel, events, me, is_live);
        }
        for event in &heard.events {
            match event {
                ChannelEvent::Message(message) => {
                    let may_begin_a_turn = is_live && (in_dm || message.mentions.contains(&me));
                    let conversation = heard.conversation_of(message);
                    self.view.unseen.note_message(conversation, message, may_begin_a_turn);
                }
                ChannelEvent::Edit(_) => self.view.unseen.forget(channel),
                ChannelEvent::Deletion { .. } | ChannelEvent::Own(_) => {}
            }
        }
        if let Err(error) = self.view.relay_key.verify(link, events, &mut heard).await {
            self.chat
                .log(format!("a workflow's mention waits, since its signer is unknown: {error}"));
        }
        self.add_originals(link, channel, &mut heard).await?;
        self.add_agents(link, &mut heard).await?;
        self.disown_old_keys(link, &mut heard).await?;
        self.add_own_parents(link, channel, &mut heard).await?;
        Ok(heard)
    }

    /// For each edit that tags the agent: its message, and whatever has settled that already.
    async fn add_originals(
        &self,
        link: &Link,
        channel: Uuid,
        heard: &mut HeardEvents,
    ) -> Result<()> {
        let me = self.listener.me;
        let targets = heard.events.iter().filter_map(|event| match event {
            ChannelEvent::Edit(edit) if edit.mentions.contains(&me) => Some(edit.target),
            _ => None,
        });
        for ids in targets.collect::<Vec<_>>().chunks(IDS / 2) {
            let found = link.query(message::in_channel(channel).ids(ids.iter().copied())).await?;
            let originals: Vec<_> = found.iter().filter_map(Message::read).collect();
            let asking = originals.iter().filter(|original| {
                self.may_ask(original.author) || original.attested_by == Some(self.listener.owner)
            });
            let about: Vec<_> = asking.flat_map(|original| [original.root, original.id]).collect();
            if !about.is_empty() {
                let own = message::in_channel(channel).kind(Kind::from(kind::REACTION));
                let own = link.query_all(own.author(me.0).events(about)).await?;
                heard.events.extend(own.iter().filter_map(|event| ChannelEvent::read(event, me)));
            }
            heard.originals.extend(originals.into_iter().map(|original| (original.id, original)));
        }
        Ok(())
    }

    /// A message need not carry its author's attestation, so the profile is read too.
    async fn add_agents(&self, link: &Link, heard: &mut HeardEvents) -> Result<()> {
        let tagging = heard.messages().filter(|it| it.mentions.contains(&self.listener.me));
        let askers: Vec<_> = tagging.chain(heard.originals.values()).map(|it| it.author).collect();
        self.view.profiles.refresh(link, askers).await?;
        let authors = heard.messages().chain(heard.originals.values()).map(|it| it.author);
        let agents = authors.filter_map(|key| Some((key, self.view.profiles.get(key).as_agent()?)));
        heard.agents = agents.collect();
        Ok(())
    }

    /// Of the owner's agents that ask this one, those that were removed or have another key by now.
    async fn disown_old_keys(&self, link: &Link, heard: &mut HeardEvents) -> Result<()> {
        let Listener { me, owner, .. } = *self.listener;
        let is_owners = |it: &&Message| {
            let profiles = heard.agents.get(&it.author).and_then(|agent| agent.owner);
            it.author != me && [it.attested_by, profiles].contains(&Some(owner))
        };
        let tagging = heard.messages().filter(|it| it.mentions.contains(&me));
        let askers = tagging.chain(heard.originals.values()).filter(is_owners);
        let askers: BTreeSet<_> = askers.map(|it| it.author).collect();
        for askers in Vec::from_iter(askers).chunks(IDS) {
            let records = link.query_all(Assignment::of_agents(askers)).await?;
            let known =
                Assignment::highest(records.iter().filter_map(|it| Assignment::read(it, owner)));
            known
                .values()
                .filter(|it| it.deed.host.is_none())
                .for_each(|it| heard.disown(it.deed.agent));
        }
        Ok(())
    }

    /// The agent may have written a message on another host, or so long ago that it is forgotten.
    async fn add_own_parents(
        &self,
        link: &Link,
        channel: Uuid,
        heard: &mut HeardEvents,
    ) -> Result<()> {
        let me = self.listener.me;
        let replies = heard.messages().chain(heard.originals.values());
        let replies =
            replies.filter(|it| self.listener.depends_on_parent(it, self.around(it, heard)));
        let mut parents: BTreeSet<_> = replies.filter_map(|reply| reply.parent).collect();
        heard.messages().map(|other| other.id).chain(self.foreign().iter().copied()).for_each(
            |id| {
                parents.remove(&id);
            },
        );
        if parents.is_empty() {
            return Ok(());
        }
        let reading = self.chat.context.db.read(move |store| {
            let records = store.records(me);
            parents
                .into_iter()
                .map(|id| Ok((id, records.has_said(id)?)))
                .collect::<Result<Vec<_>>>()
        });
        let (own, unknown): (Vec<_>, Vec<_>) =
            reading.await?.into_iter().partition(|(_, is_own)| *is_own);
        heard.own_parents.extend(own.into_iter().map(|(id, _)| id));
        for unknown in unknown.chunks(IDS) {
            let ids = || unknown.iter().map(|(id, _)| *id);
            let own = link.query(message::in_channel(channel).author(me.0).ids(ids())).await?;
            heard.own_parents.extend(own.iter().map(|event| event.id));
            let mut foreign = self.foreign();
            ids()
                .filter(|id| !heard.own_parents.contains(id))
                .for_each(|id| foreign.push_front(id));
            foreign.truncate(FOREIGN_KEPT);
        }
        Ok(())
    }

    /// As far as the key alone tells: it is in the audience, or is one of the owner's agents.
    fn may_ask(&self, author: Key) -> bool {
        let Listener { audience, owner, .. } = &*self.listener;
        let agent = self.view.profiles.get(author).as_agent();
        audience.includes(author, *owner) || agent.is_some_and(|it| it.owner == Some(*owner))
    }

    fn around(&self, message: &Message, heard: &HeardEvents) -> Circumstances {
        heard.around(message, self.view.channel(message.channel).is_some_and(|channel| channel.dm))
    }

    fn foreign(&self) -> MutexGuard<'_, VecDeque<EventId>> {
        lock(&self.foreign)
    }
}
