//! How far each channel has been read.
//!
//! Live delivery is only the fast path. What counts is the catch-up: a query of one channel from
//! its cursor, after every gap in live delivery and at every recheck.

mod catch_ups;
mod hearing;

use std::collections::{BTreeMap, BTreeSet};

use nostr::EventId;
use uuid::Uuid;

use super::event::{HeardEvents, Recalled};
use super::records::{CLOCK_TOLERANCE, ChannelCursor, Mention};
use super::steps::CatchUp;
use crate::model::authority::assignment::Cursor;
use crate::model::{Error, Seconds};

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
    /// The stamp of its newest mention, or the highest time if something is known to wait.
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
