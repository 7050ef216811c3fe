//! Which channels are read next, and how far back.

use std::cmp::Reverse;

use uuid::Uuid;

use super::{ChannelState, Search};
use crate::model::Seconds;
use crate::model::authority::assignment::Cursor;
use crate::model::inbox::records::InboxChange;
use crate::model::inbox::steps::{CatchUp, InboxEffect};
use crate::model::inbox::{Inbox, Signer};

/// Catch-ups at once: as many urgent ones, and as many others.
const AT_ONCE: usize = 2;
/// Up to so many unread channels are all urgent. Of more, the relay is asked which have mentions.
const FEW: usize = 8;

impl<S: Signer> Inbox<S> {
    pub(in crate::model::inbox) fn start_catch_ups(&mut self) {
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
