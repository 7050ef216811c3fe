//! Channels that take other posts than the usual: forums, and those that take none of the agent's.

use uuid::Uuid;

use super::steps::{InboxEffect, Venues};
use super::{Inbox, Signer};
use crate::model::text::quoted;

impl<S: Signer> Inbox<S> {
    pub(super) fn note_venues(&mut self, mut venues: Venues) {
        // A turn can end after the agent has left its forum.
        venues.forums.extend(self.venues.take().into_iter().flat_map(|known| known.forums));
        self.venues = Some(venues);
        self.sign_anew_for_forums();
    }

    pub(super) fn is_forum(&self, channel: Uuid) -> bool {
        self.venues.as_ref().is_some_and(|venues| venues.forums.contains(&channel))
    }

    /// Mentions wait there, since nobody would see what their turn came to.
    pub(super) fn is_muted(&self, channel: Uuid) -> bool {
        self.venues.as_ref().is_some_and(|venues| venues.muted.contains_key(&channel))
    }

    /// For a mention that has just come. The channel itself cannot be told.
    pub(super) fn tell_owner_if_muted(&mut self, channel: Uuid) {
        let Some(why) = self.why_muted(channel) else { return };
        self.effect(InboxEffect::TellOwner {
            occasion: format!("guest/{}/{channel}/{}", self.listener.me, self.now / (24 * 3600)),
            text: format!("{} was mentioned and cannot answer: {why}.", self.listener.name()),
        });
    }

    /// None unless a mention waits in such a channel.
    pub(super) fn muted_warning(&self) -> Option<String> {
        self.venues.as_ref().filter(|venues| !venues.muted.is_empty())?;
        self.mentions.iter().find_map(|mention| self.why_muted(mention.thread.channel))
    }

    fn why_muted(&self, channel: Uuid) -> Option<String> {
        let name = quoted(self.venues.as_ref()?.muted.get(&channel)?);
        Some(format!(
            "it is only a guest in {name}, and may not post there, so mentions wait for a day; \
             have the channel's admin make it a member, or run `beehive channel add {channel} {}`",
            self.listener.name()
        ))
    }
}
