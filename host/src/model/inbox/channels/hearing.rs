//! What the relay's news does to the channels: their list, gaps, and live and stored events.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::{CatchUpFailure, ChannelState, Search};
use crate::model::authority::assignment::Cursor;
use crate::model::catalog::limits::Limit;
use crate::model::inbox::event::{ChannelEvent, HeardEvents, Recalled};
use crate::model::inbox::judging::Source;
use crate::model::inbox::records::{ChannelCursor, InboxChange, Outcome, Stage};
use crate::model::inbox::steps::{CatchUp, InboxEffect, JoinedChannels};
use crate::model::inbox::{Inbox, Signer};
use crate::model::{Error, Seconds};

/// The wait after a failed catch-up, which doubles up to the `recheck` setting.
const FIRST_RETRY: Seconds = 2;
/// Live events that wait for a channel's catch-up. Further ones are left to the next.
const DEFERRED_LIMIT: usize = 256;
/// The urgency of a channel where something is known to wait.
const HIGHEST: Option<Seconds> = Some(Seconds::MAX);

impl<S: Signer> Inbox<S> {
    pub(in crate::model::inbox) fn join(&mut self, membership: JoinedChannels) {
        self.listener.display_name = membership.display_name;
        self.note_venues(membership.venues);
        let listed: BTreeMap<_, _> = membership.channels.into_iter().collect();
        let recovered = self.channels.recovered.take();
        let is_first = recovered.is_some();
        let mut stored = recovered.unwrap_or_default();
        let known = self.channels.joined.keys().chain(stored.keys());
        for id in known.filter(|id| !listed.contains_key(id)).copied().collect::<Vec<_>>() {
            self.channels.joined.remove(&id);
            self.effect(InboxEffect::Unsubscribe(id));
            self.change(InboxChange::ChannelCursor(id, None));
        }
        let Cursor { heard, owed, has_baseline, .. } = self.channels.cursor;
        for (id, is_dm) in listed {
            if let Some(channel) = self.channels.joined.get_mut(&id) {
                channel.is_due |= membership.is_recheck;
                continue;
            }
            let cursor = stored.remove(&id).unwrap_or_else(|| {
                let cursor = ChannelCursor { heard, owed, newest: None };
                self.step.changes.push(InboxChange::ChannelCursor(id, Some(cursor)));
                cursor
            });
            let channel = ChannelState {
                is_baseline: is_first && !has_baseline,
                // Whoever adds an agent to a channel is about to write there.
                urgency: HIGHEST.filter(|_| !is_first),
                ..ChannelState::new(is_dm, cursor)
            };
            self.channels.joined.insert(id, channel);
        }
        if !std::mem::replace(&mut self.channels.is_connected, true) {
            self.hurry_to_work();
        }
        self.give_up_left_channels();
        // Each channel has a cursor of its own now. This one is where the next new channel begins.
        self.channels.cursor = Cursor { heard: self.now, owed: None, ..self.channels.cursor };
        self.change(InboxChange::Cursor(self.channels.cursor));
    }

    pub(in crate::model::inbox) fn disconnect(&mut self) {
        self.channels.is_connected = false;
        self.channels.search = Search::First;
        for channel in self.channels.joined.values_mut() {
            channel.open_gap();
            channel.failure = None;
        }
    }

    pub(in crate::model::inbox) fn note_gap(&mut self, id: Uuid) {
        let Some(channel) = self.channels.joined.get_mut(&id) else { return };
        channel.open_gap();
        channel.is_due = true;
        self.hurry_to_work();
    }

    /// Puts first the unread channels where mentions or posts wait.
    fn hurry_to_work(&mut self) {
        let threads = self.mentions.iter().map(|mention| mention.thread);
        for thread in threads.chain(self.outbox.threads()) {
            if let Some(channel) = self.channels.joined.get_mut(&thread.channel) {
                channel.urgency = HIGHEST.filter(|_| channel.has_gap);
            }
        }
    }

    /// A mention in a channel that the agent has left, or may not post in, waits a day for that to change.
    fn give_up_left_channels(&mut self) {
        let abandoned = self.mentions.ids(|mention| {
            let channel = mention.thread.channel;
            (!self.channels.joined.contains_key(&channel) || self.is_muted(channel))
                && mention.stage != Stage::Posting
                && !self.turns.contains_key(&mention.thread)
                && mention.at + Cursor::CATCH_UP < self.now
        });
        for id in abandoned {
            self.settle(
                id,
                Outcome::Ignored(
                    "the agent is no longer in its channel, or only as a guest".into(),
                ),
            );
        }
    }

    pub(in crate::model::inbox) fn hear_live(
        &mut self,
        id: Uuid,
        mut heard: HeardEvents,
        mut recalled: Recalled,
    ) {
        if !self.channels.is_connected {
            // They were on their way when the link went down. The next catch-up has them.
            return;
        }
        let must_wait = self.channels.defers(id);
        let Some(channel) = self.channels.joined.get_mut(&id) else { return };
        let has_room = channel.deferred.0.events.len() + heard.events.len() <= DEFERRED_LIMIT;
        let later = if must_wait {
            channel.urgency = HIGHEST;
            // A yes or no is for the request that is open now, not for one that may come meanwhile.
            let is_decision = |event: &mut ChannelEvent| matches!(event, ChannelEvent::Message(it) if self.listener.decision(it).is_some());
            let events = heard.events.extract_if(.., is_decision).collect();
            let later = heard.clone();
            heard.events = events;
            later
        } else if channel.reading.is_some() {
            // The catch-up may yet bring a message that these edit, delete or settle.
            let events = heard
                .events
                .iter()
                .filter(|it| !matches!(it, ChannelEvent::Message(_)))
                .cloned()
                .collect();
            HeardEvents { events, ..HeardEvents::default() }
        } else {
            HeardEvents::default()
        };
        if !later.events.is_empty() && has_room {
            channel.deferred.0.extend(later);
            channel.deferred.1.extend(recalled.clone());
        } else if !later.events.is_empty() {
            // A catch-up that begins now has them all.
            channel.deferred = Default::default();
            channel.reading = None;
            channel.is_due = true;
        }
        self.judge(id, heard, &mut recalled, Source::Live);
    }

    pub(in crate::model::inbox) fn hear_stored(
        &mut self,
        catch_up: CatchUp,
        mut heard: HeardEvents,
        newer: Recalled,
        newest: Option<Seconds>,
    ) {
        let first_start = self.channels.cursor.since;
        let Some(channel) = self.channels.finish(catch_up) else { return };
        let (mut deferred, mut recalled) = std::mem::take(&mut channel.deferred);
        recalled.extend(newer);
        let source = Source::Stored {
            from: catch_up.from,
            is_first: !channel.was_read,
            first_start: (channel.is_baseline)
                .then(|| channel.cursor.owed.map_or(first_start, |owed| owed.min(first_start))),
        };
        let newest = newest.max(channel.cursor.newest);
        let cursor = ChannelCursor { heard: catch_up.began, owed: None, newest };
        *channel = ChannelState {
            has_gap: false,
            was_read: true,
            is_due: channel.is_due,
            ..ChannelState::new(channel.is_dm, cursor)
        };
        let live: BTreeSet<_> = deferred.events.iter().filter_map(ChannelEvent::id).collect();
        heard.events.retain(
            |event| !matches!(event, ChannelEvent::Message(message) if live.contains(&message.id)),
        );
        heard.events.sort_by_key(ChannelEvent::at);
        if !live.is_empty() {
            // The relay may not have pushed an edit or deletion of a message that it did push.
            let revisions = heard.events.iter().filter(|event| event.is_revision()).cloned();
            deferred.events.splice(..0, revisions);
        }
        self.retract_duplicates(&heard.events);
        self.judge(catch_up.channel, heard, &mut recalled, source);
        self.judge(catch_up.channel, deferred, &mut recalled, Source::Live);
        self.end_cut_off_turns(catch_up.channel);
        // With no run, mentions were passed over, and must be found again.
        if self.has_run {
            self.change(InboxChange::ChannelCursor(catch_up.channel, Some(cursor)));
            self.timetable.end_search(catch_up.number);
        }
    }

    /// The channel's cursor stays, and until a later try succeeds it is heard only live.
    pub(in crate::model::inbox) fn fail_catch_up(&mut self, catch_up: CatchUp, error: Error) {
        let Some(channel) = self.channels.finish(catch_up) else { return };
        let count = channel.failure.as_ref().map_or(0, |failure| failure.count);
        let pause = (FIRST_RETRY << count.min(16)).min(self.limits.get(Limit::Recheck));
        let text = format!("cannot catch up on the channel {}: {error}", catch_up.channel);
        channel.failure =
            Some(CatchUpFailure { error, count: count + 1, retry_at: Some(self.now + pause) });
        let (deferred, mut recalled) = std::mem::take(&mut channel.deferred);
        // Without a gap, they were judged when they came.
        if channel.has_gap && count == 0 {
            self.judge(catch_up.channel, deferred, &mut recalled, Source::Live);
        }
        if count == 0 {
            self.log(text);
        }
    }
}
