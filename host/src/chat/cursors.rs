//! Spares a sleeping agent its writes to the database. A recheck that finds nothing only moves
//! cursors, and those are stored with the next other change. A stop or a crash before then costs
//! only a longer catch-up.

use std::collections::BTreeMap;

use nostr::Event;
use uuid::Uuid;

use crate::model::Seconds;
use crate::model::authority::assignment::Cursor;
use crate::model::inbox::{ChannelCursor, InboxChange, InboxInput};

/// The age from which the next recheck stores them anyway.
const LONGEST_WAIT: Seconds = 600;

type Changes = Vec<InboxChange<Event>>;

/// The cursors that are newer than the database's.
#[derive(Default)]
pub(super) struct UnstoredCursors {
    of_agent: Option<Cursor>,
    of_channels: BTreeMap<Uuid, ChannelCursor>,
    since: Option<Seconds>,
}

/// Whether the input is of a periodic recheck.
pub(super) fn is_recheck(input: &InboxInput) -> bool {
    match input {
        InboxInput::Joined(joined) => joined.is_recheck && !joined.channels.is_empty(),
        InboxInput::CaughtUp { catch_up, .. } => !catch_up.is_urgent && !catch_up.is_deep,
        _ => false,
    }
}

impl UnstoredCursors {
    /// Takes a step's changes, and returns those to store now. None overtakes an earlier one.
    pub(super) fn sift(&mut self, is_recheck: bool, changes: Changes, now: Seconds) -> Changes {
        if changes.is_empty() {
            return changes;
        }
        let is_a_move = |change: &InboxChange<Event>| {
            matches!(change, InboxChange::Cursor(_) | InboxChange::ChannelCursor(_, Some(_)))
        };
        let is_old = self.since.is_some_and(|since| since.abs_diff(now) >= LONGEST_WAIT);
        if !is_recheck || is_old || !changes.iter().all(is_a_move) {
            let Self { of_agent, of_channels, .. } = std::mem::take(self);
            let earlier =
                of_channels.into_iter().map(|(id, it)| InboxChange::ChannelCursor(id, Some(it)));
            return earlier.chain(of_agent.map(InboxChange::Cursor)).chain(changes).collect();
        }
        self.since.get_or_insert(now);
        for change in changes {
            match change {
                InboxChange::Cursor(cursor) => self.of_agent = Some(cursor),
                InboxChange::ChannelCursor(id, Some(it)) => _ = self.of_channels.insert(id, it),
                _ => {}
            }
        }
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(heard: Seconds) -> InboxChange<Event> {
        let cursor = ChannelCursor { heard, owed: None, newest: None };
        InboxChange::ChannelCursor(Uuid::nil(), Some(cursor))
    }

    #[test]
    fn the_latest_cursor_is_stored_ahead_of_another_change_or_when_it_is_old() {
        let left = || InboxChange::ChannelCursor(Uuid::nil(), None);
        for (is_recheck, changes, now, expected) in [
            (false, vec![], 3, vec![]),
            (false, vec![moved(3)], 3, vec![Some(2), Some(3)]),
            (true, vec![left()], 3, vec![Some(2), None]),
            (true, vec![moved(3)], 1 + LONGEST_WAIT, vec![Some(2), Some(3)]),
        ] {
            let mut cursors = UnstoredCursors::default();
            for now in [1, 2] {
                assert!(cursors.sift(true, vec![moved(now)], now).is_empty());
            }
            let heard =
                cursors.sift(is_recheck, changes, now).into_iter().map(|change| match change {
                    InboxChange::ChannelCursor(_, cursor) => cursor.map(|it| it.heard),
                    _ => unreachable!(),
                });
            assert_eq!(heard.collect::<Vec<_>>(), expected);
        }
    }
}
