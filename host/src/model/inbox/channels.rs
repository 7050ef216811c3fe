//! How far each channel has been read, and which is read next.
//!
//! Live delivery is only the fast path. What counts is the catch-up: a query of one channel from
//! its cursor, after every gap in live delivery and at every recheck.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use nostr::EventId;
use uuid::Uuid;

use super::event::{ChannelEvent, HeardEvents, Recalled};
use super::judging::Source;
use super::records::{CLOCK_TOLERANCE, ChannelCursor, InboxChange, Mention, Outcome, Stage};
use super::steps::{CatchUp, InboxEffect, JoinedChannels};
use super::{Inbox, Signer};
use crate::model::authority::assignment::Cursor;
use crate::model::catalog::limits::Limit;
use crate::model::{Error, Seconds};

/// Catch-ups at once: as many urgent ones, and as many others.
const AT_ONCE: usize = 2;
/// Up to so many unread channels are all urgent. Of more, the relay is asked which have mentions.
const FEW: usize = 8;
/// The wait after a failed catch-up, which doubles up to the `recheck` setting.
const FIRST_RETRY: Seconds = 2;
/// Live events that wait for a channel's catch-up. Further ones are left to the next.
const DEFERRED_LIMIT: usize = 256;
/// The urgency of a channel where something is known to wait.
const HIGHEST: Option<Seconds> = Some(Seconds::MAX);

pub(super) struct Channels {
    cursor: Cursor,
    /// The stored cursors, until the first list of channels says which are still of use.
    recovered: Option<BTreeMap<Uuid, ChannelCursor>>,
    joined: BTreeMap<Uuid, ChannelState>,
    is_connected: bool,
    search: Search,
    catch_ups: u64,
}

/// The query that finds the channels with mentions, while many are unread.
#[derive(Clone, Copy, PartialEq)]
enum Search {
    /// The next one looks as far back as any unread channel.
    First,
    Running {
        is_first: bool,
    },
    Due(Seconds),
}

struct ChannelState {
    is_dm: bool,
    cursor: ChannelCursor,
    /// Events may have been missed since the last catch-up, or there has been none.
    has_gap: bool,
    /// This process has read it once.
    was_read: bool,
    /// The host's clock has been set back since the last catch-up.
    is_clock_in_doubt: bool,
    /// Its first catch-up tells which messages came before the agent's first Start.
    is_baseline: bool,
    /// It is to be read again, with no gap known.
    is_due: bool,
    /// The stamp of its newest mention, or [`HIGHEST`].
    urgency: Option<Seconds>,
    reading: Option<CatchUp>,
    failure: Option<CatchUpFailure>,
    /// Live events that are judged after the stored ones, which are older.
    deferred: (HeardEvents, Recalled),
    /// Mentions that came live since the gap. Nothing can have settled or changed them unseen.
    live_mentions: BTreeSet<EventId>,
}

/// Why a channel's last catch-ups failed.
struct CatchUpFailure {
    error: Error,
    count: u32,
    retry_at: Option<Seconds>,
}

impl ChannelState {
    fn new(is_dm: bool, cursor: ChannelCursor) -> Self {
        Self {
            is_dm,
            cursor,
            has_gap: true,
            was_read: false,
            is_clock_in_doubt: false,
            is_baseline: false,
            is_due: false,
            urgency: None,
            reading: None,
            failure: None,
            deferred: Default::default(),
            live_mentions: BTreeSet::new(),
        }
    }

    /// A catch-up that is under way may have begun before the gap, and deferred events are older
    /// than what falls into it. So all are left to the next catch-up, which has them in order.
    fn open_gap(&mut self) {
        self.has_gap = true;
        self.reading = None;
        self.deferred = Default::default();
        self.live_mentions.clear();
    }

    /// It has a gap, which a catch-up is expected to close.
    fn is_unread(&self) -> bool {
        self.has_gap && self.failure.is_none()
    }

    /// Whether its cursor was set by a wrong clock, or is read by one.
    fn doubts_cursor(&self, now: Seconds) -> bool {
        self.is_clock_in_doubt || self.cursor.is_ahead(now)
    }

    /// The oldest stamp that a mention can bear and not have been heard.
    fn window(&self, first_start: Seconds, now: Seconds) -> Seconds {
        let ChannelCursor { heard, owed, .. } = self.cursor;
        let heard = if self.doubts_cursor(now) { 0 } else { heard };
        let missed = heard
            .max(first_start)
            .saturating_sub(Cursor::DRIFT)
            .max(now.saturating_sub(Cursor::CATCH_UP));
        owed.map_or(missed, |owed| owed.min(missed))
    }
}

impl Channels {
    pub(super) fn recover(cursor: Cursor, stored: BTreeMap<Uuid, ChannelCursor>) -> Self {
        Self {
            cursor,
            recovered: Some(stored),
            joined: BTreeMap::new(),
            is_connected: false,
            search: Search::First,
            catch_ups: 0,
        }
    }

    /// Whether all that has happened to the mention on the relay has been heard.
    pub(super) fn is_current(&self, mention: &Mention) -> bool {
        (self.joined.get(&mention.thread.channel))
            .is_some_and(|channel| !channel.has_gap || channel.live_mentions.contains(&mention.id))
    }

    /// Whether the channel's record has been read, or is none of the agent's to read.
    pub(super) fn was_read(&self, channel: Uuid) -> bool {
        self.recovered.is_none() && self.joined.get(&channel).is_none_or(|it| it.was_read)
    }

    /// Whether all that the relay had of the channel has been heard, by a clock that is not in doubt.
    pub(super) fn is_caught_up(&self, channel: Uuid, now: Seconds) -> bool {
        self.joined.get(&channel).is_some_and(|it| !it.has_gap && !it.doubts_cursor(now))
    }

    /// Whether the relay's list of the agent's channels lacks this one.
    pub(super) fn has_left(&self, channel: Uuid) -> bool {
        self.is_connected && !self.joined.contains_key(&channel)
    }

    pub(super) fn has_failed(&self, channel: Uuid) -> bool {
        self.joined.get(&channel).is_some_and(|channel| channel.failure.is_some())
    }

    pub(super) fn is_dm(&self, channel: Uuid) -> bool {
        self.joined.get(&channel).is_some_and(|channel| channel.is_dm)
    }

    pub(super) fn note_live_mention(&mut self, channel: Uuid, id: EventId) {
        if let Some(channel) = self.joined.get_mut(&channel).filter(|channel| channel.has_gap) {
            channel.live_mentions.insert(id);
        }
    }

    /// Has the channel read again, though no gap is known.
    pub(super) fn recheck(&mut self, channel: Uuid) {
        self.joined.entry(channel).and_modify(|channel| channel.is_due = true);
    }

    pub(super) fn is_starting(&self) -> bool {
        self.recovered.is_some()
            || self.joined.values().any(|channel| channel.is_baseline && channel.is_unread())
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.is_connected && self.joined.values().all(|channel| channel.reading.is_none())
    }

    pub(super) fn warning(&self, agent: &str) -> Option<String> {
        if self.recovered.is_none() && self.joined.is_empty() {
            return Some(format!(
                "it is in no channel: run `beehive ask {agent} TEXT` or `beehive channel add CHANNEL {agent}`"
            ));
        }
        self.joined.iter().find_map(|(id, channel)| {
            Some(format!(
                "it cannot catch up on the channel {id}: {}",
                channel.failure.as_ref()?.error
            ))
        })
    }

    pub(super) fn wake_at(&self) -> Option<Seconds> {
        let retries = self.joined.values().filter_map(|it| it.failure.as_ref()?.retry_at);
        let search = if let Search::Due(at) = self.search { Some(at) } else { None };
        retries.chain(search).min().filter(|_| self.is_connected)
    }

    pub(super) fn set_back(&mut self, seconds: Seconds) {
        for channel in self.joined.values_mut().filter(|_| seconds > CLOCK_TOLERANCE) {
            channel.is_clock_in_doubt = true;
            // A catch-up that is under way would set the cursor by the earlier clock.
            channel.is_due |= channel.reading.take().is_some();
        }
        let retries =
            self.joined.values_mut().filter_map(|it| it.failure.as_mut()?.retry_at.as_mut());
        let search = if let Search::Due(at) = &mut self.search { Some(at) } else { None };
        retries.chain(search).for_each(|at| *at = at.saturating_sub(seconds));
    }

    /// Puts the channels with mentions first. Without an answer, any may have one.
    pub(super) fn prefer(&mut self, found: Option<Vec<(Uuid, Seconds)>>, now: Seconds) {
        let Search::Running { is_first } = self.search else { return };
        self.search = Search::Due(now + 1);
        let found: Option<BTreeMap<_, _>> = found.map(|found| found.into_iter().collect());
        for (id, channel) in self.joined.iter_mut().filter(|(_, channel)| channel.has_gap) {
            let newest = found.as_ref().and_then(|found| found.get(id).copied());
            channel.urgency = channel.urgency.max(newest);
            if is_first && channel.is_baseline {
                // In a DM a mention needs no tag, so the search may not have found it.
                channel.is_baseline = channel.is_dm || newest.is_some() || found.is_none();
                channel.urgency = channel.urgency.max(channel.is_baseline.then_some(0));
            }
        }
    }

    /// Whether no later catch-up has taken the place of this one.
    pub(super) fn awaits(&self, catch_up: CatchUp) -> bool {
        self.joined.get(&catch_up.channel).is_some_and(|channel| channel.reading == Some(catch_up))
    }

    /// Whether the channel's live events wait for its catch-up.
    pub(super) fn defers(&self, channel: Uuid) -> bool {
        self.joined.get(&channel).is_some_and(ChannelState::is_unread)
    }

    fn finish(&mut self, catch_up: CatchUp) -> Option<&mut ChannelState> {
        let is_awaited = self.awaits(catch_up);
        let channel = self.joined.get_mut(&catch_up.channel).filter(|_| is_awaited)?;
        channel.reading = None;
        Some(channel)
    }
}

impl<S: Signer> Inbox<S> {
    pub(super) fn join(&mut self, membership: JoinedChannels) {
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

    pub(super) fn disconnect(&mut self) {
        self.channels.is_connected = false;
        self.channels.search = Search::First;
        for channel in self.channels.joined.values_mut() {
            channel.open_gap();
            channel.failure = None;
        }
    }

    pub(super) fn note_gap(&mut self, id: Uuid) {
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

    pub(super) fn hear_live(&mut self, id: Uuid, mut heard: HeardEvents, mut recalled: Recalled) {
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

    pub(super) fn hear_stored(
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
    pub(super) fn fail_catch_up(&mut self, catch_up: CatchUp, error: Error) {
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

    pub(super) fn start_catch_ups(&mut self) {
        if !self.channels.is_connected {
            return;
        }
        let now = self.now;
        let is_baseline_over = self.channels.joined.values().all(|channel| !channel.is_baseline);
        if self.has_run && is_baseline_over && !self.channels.cursor.has_baseline {
            self.channels.cursor.has_baseline = true;
            self.change(InboxChange::Cursor(self.channels.cursor));
        }
        for channel in self.channels.joined.values_mut() {
            let failure = channel.failure.as_mut();
            channel.is_due |=
                failure.is_some_and(|it| it.retry_at.take_if(|at| *at <= now).is_some());
        }
        let are_few = self.search_if_many();
        for is_urgent in [true, false] {
            // With no run, only the channels with something to send are read.
            let suits = |channel: &ChannelState| match is_urgent {
                true => channel.is_unread() && (channel.urgency.is_some() || are_few),
                false => channel.is_unread() || channel.is_due,
            } && (self.has_run || channel.urgency.is_some() && channel.is_unread());
            let joined = &self.channels.joined;
            let running = joined.values().filter_map(|channel| channel.reading);
            let room =
                AT_ONCE.saturating_sub(running.filter(|it| it.is_urgent == is_urgent).count());
            // An urgent catch-up replaces a routine one, which may wait long for the rate limit.
            let is_free = |channel: &ChannelState| {
                channel.reading.is_none_or(|reading| is_urgent && !reading.is_urgent)
            };
            let mut next: Vec<_> =
                joined.iter().filter(|(_, it)| suits(it) && is_free(it)).collect();
            next.sort_by_key(|(_, it)| {
                // Of rechecks the oldest goes first, since a round may outlast their interval.
                let age = (!it.has_gap).then_some(Reverse(it.cursor.heard));
                Reverse((it.has_gap, it.urgency, age, it.is_dm, it.cursor.newest))
            });
            for id in next.into_iter().take(room).map(|(id, _)| *id).collect::<Vec<_>>() {
                self.start_catch_up(id, is_urgent);
            }
        }
    }

    /// Returns whether so few channels are unread that no search is needed.
    fn search_if_many(&mut self) -> bool {
        let unread = || self.channels.joined.values().filter(|channel| channel.is_unread());
        let count = unread().count();
        let has_doubt = unread().any(|channel| channel.urgency.is_none());
        let (since, is_first) = match self.channels.search {
            Search::Running { .. } => return false,
            _ if count <= FEW || !has_doubt || !self.has_run => {
                self.channels.search = Search::First;
                return count <= FEW && self.has_run;
            }
            Search::Due(at) if at > self.now => return false,
            Search::Due(_) => (self.now.saturating_sub(Cursor::DRIFT), false),
            Search::First => (
                unread()
                    .map(|channel| channel.window(self.channels.cursor.since, self.now))
                    .fold(self.now, Seconds::min),
                true,
            ),
        };
        self.channels.search = Search::Running { is_first };
        self.effect(InboxEffect::FindMentions { since, wants_all: is_first });
        false
    }

    fn start_catch_up(&mut self, id: Uuid, is_urgent: bool) {
        let Some(channel) = self.channels.joined.get_mut(&id) else { return };
        let mut from = channel.window(self.channels.cursor.since, self.now);
        let unheard = self.timetable.oldest_unheard(id).filter(|stamp| *stamp < from);
        let is_deep = !channel.was_read || channel.doubts_cursor(self.now) || unheard.is_some();
        if is_deep {
            let waiting = self.mentions.iter().filter(|mention| mention.thread.channel == id);
            let earliest = self.channels.cursor.since.saturating_sub(Cursor::DRIFT);
            from = waiting.map(|mention| mention.at.max(earliest)).fold(from, Seconds::min);
            from = unheard.map_or(from, |stamp| from.min(stamp.max(earliest)));
        }
        let due = if is_deep { self.timetable.oldest_due(id, self.now) } else { Seconds::MAX };
        self.channels.catch_ups += 1;
        let catch_up = CatchUp {
            channel: id,
            // What settled a mention can be stamped two drifts before it. A later catch-up has
            // that on disk.
            since: due.min(if is_deep { from.saturating_sub(2 * Cursor::DRIFT) } else { from }),
            is_deep,
            is_urgent,
            number: self.channels.catch_ups,
            began: self.now,
            from,
        };
        channel.reading = Some(catch_up);
        channel.is_due = false;
        self.seek_unheard(id, catch_up.number);
        self.effect(InboxEffect::CatchUp(catch_up));
    }
}
