//! What an agent knows of its workspace, shared by its feed and its turns.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use nostr::EventId;
use tokio::sync::{Mutex, watch};
use uuid::Uuid;

use super::memory::LiveMemory;
use super::profiles::ProfileCache;
use super::recent::RecentMessages;
use super::siblings;
use super::unseen::UnseenMessages;
use super::workflows::RelayKey;
use crate::model::Key;
use crate::model::buzz::message::{self, Edit, Message, kind};
use crate::model::buzz::names::named;
use crate::model::inbox::Venues;
use crate::relay::channels::{self, Channel};
use crate::relay::{Link, LinkState, RequestError};

/// How often a relay may fail to show who may ask whom, before a post goes without the tags.
const LISTING_FAULTS: u32 = 3;
/// The messages whose edits one query asks for.
const EDIT_TARGETS: usize = 200;

/// The agent's link, with what has been read over it.
#[derive(Clone)]
pub(super) struct WorkspaceView {
    pub(super) link: Link,
    pub(super) profiles: ProfileCache,
    pub(super) memory: Arc<Mutex<LiveMemory>>,
    pub(super) unseen: UnseenMessages,
    pub(super) recent: RecentMessages,
    pub(super) relay_key: RelayKey,
    channels: watch::Sender<HashMap<Uuid, Arc<Channel>>>,
}

impl WorkspaceView {
    pub(super) fn new(link: Link, owner: Key) -> Self {
        Self {
            memory: Mutex::new(LiveMemory::new(link.clone(), owner)).into(),
            link,
            profiles: ProfileCache::default(),
            unseen: UnseenMessages::default(),
            recent: RecentMessages::default(),
            relay_key: RelayKey::default(),
            channels: watch::Sender::default(),
        }
    }

    /// As it was when the agent's channels were last listed.
    pub(super) fn channel(&self, id: Uuid) -> Option<Arc<Channel>> {
        self.channels.borrow().get(&id).cloned()
    }

    /// Live delivery may have missed events of the channel.
    pub(super) fn forget_messages(&self, channel: Uuid) {
        self.unseen.forget(channel);
        self.recent.forget(channel);
    }

    /// Each of the agent's channels, and whether it is a DM.
    pub(super) fn channels(&self) -> Vec<(Uuid, bool)> {
        self.channels.borrow().values().map(|channel| (channel.id, channel.dm)).collect()
    }

    pub(super) fn venues(&self) -> Venues {
        let (channels, me) = (self.channels.borrow(), self.link.key());
        let muted = channels.values().filter(|channel| channel.muted.contains(&me));
        Venues {
            forums: channels.values().filter(|it| it.forum).map(|it| it.id).collect(),
            muted: muted.map(|channel| (channel.id, channel.name.clone())).collect(),
        }
    }

    pub(super) fn set_channels(&self, joined: Vec<Channel>) {
        self.channels.send_replace(joined.into_iter().map(|it| (it.id, Arc::new(it))).collect());
    }

    /// The channel's members whom `text` names, and whom `asker` may wake. It is the naming lines of a post.
    pub(super) async fn named_in(&self, channel: Uuid, text: &str, asker: Key) -> Vec<Key> {
        // An agent hears nothing of others joining. With the relay away, what is known will do.
        let members = match channels::members(&self.link, channel).await {
            Ok(Some(members)) => members,
            _ => self.channel(channel).map(|known| known.members.clone()).unwrap_or_default(),
        };
        self.named_among(channel, &members, text, asker).await
    }

    pub(super) async fn named_among(
        &self,
        channel: Uuid,
        members: &[Key],
        text: &str,
        asker: Key,
    ) -> Vec<Key> {
        let _ = self.profiles.refresh(&self.link, members.to_vec()).await;
        let with_name = |key: &Key| Some((*key, self.profiles.get(*key).name?));
        // Its own name may be the longest at some `@`.
        let mut named = named(text, members.iter().filter_map(with_name));
        named.retain(|key| *key != self.link.key());
        let mut faults = 0;
        let closed = loop {
            match siblings::closed_to(&self.link, channel, &named, asker).await {
                // Nothing could be posted meanwhile, unless the relay is there and fails only at this.
                Err(RequestError::Offline(_)) if faults < LISTING_FAULTS => {
                    faults += u32::from(*self.link.state().borrow() == LinkState::Connected);
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                closed => break closed.unwrap_or_else(|_| named.clone()),
            }
        };
        named.retain(|key| !closed.contains(key));
        named
    }

    /// The edits of these messages of one channel.
    pub(super) async fn edits(
        &self,
        channel: Uuid,
        ids: &[EventId],
    ) -> Result<Edits, RequestError> {
        let mut edits = Vec::new();
        for ids in ids.chunks(EDIT_TARGETS) {
            let filter = message::of_kinds(channel, [kind::EDIT]).events(ids.iter().copied());
            edits.extend(self.link.query_all(filter).await?.iter().filter_map(Edit::read));
        }
        // Of a message's edits, the last one stays.
        Ok(Edits(edits.into_iter().map(|edit| ((edit.target, edit.author), edit)).collect()))
    }
}

/// The latest edit of each message by each author.
#[derive(Default)]
pub(super) struct Edits(HashMap<(EventId, Key), Edit>);

impl Edits {
    /// Gives the message its latest text, and returns the id of the edit if there is one.
    pub(super) fn apply(&mut self, message: &mut Message) -> Option<EventId> {
        let edit = self.0.remove(&(message.id, message.author))?;
        message.text = edit.text;
        Some(edit.id)
    }
}
