//! Keeps one key within Buzz's rate limits.

use std::collections::VecDeque;
use std::time::Duration;

use nostr::Event;
use tokio::time::Instant;

use super::quota::{self, Charge, OwnerQuota};

/// Buzz takes 50 frames in 5 s. The margin is for frames that bunch up on the way.
const BURST: usize = 48;
const BURST_WINDOW: Duration = Duration::from_millis(5250);
/// For a refusal that names no time.
const USUAL_PAUSE: Duration = Duration::from_secs(1);

/// Which request goes first, and how much of the burst limit it may fill. An event below
/// `Normal` also waits while any of this host's is refused for the same quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Normal,
    Low,
    Lowest,
}

impl Priority {
    fn burst(self) -> usize {
        match self {
            Self::Normal => BURST,
            Self::Low => BURST - 8,
            Self::Lowest => BURST - 18,
        }
    }
}

/// What a frame spends, besides its place in the key's burst.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Traffic {
    Read,
    Ephemeral,
    Stored(Charge),
}

impl Traffic {
    pub(super) fn of(event: &Event) -> Self {
        Charge::of(event).map_or(Self::Ephemeral, Self::Stored)
    }
}

/// Requests wait for the burst limit, and beyond that only when the relay says so: its other
/// quotas are its admin's choice, and often absent. What is optional never waits. It goes only
/// while there is plenty of room, so that the rest is always there for answers.
pub(super) struct Pace {
    pub metered: bool,
    quota: OwnerQuota,
    frames: VecDeque<Instant>,
    /// Those of `frames` that had normal priority.
    normal_frames: VecDeque<Instant>,
    reads_from: Instant,
    optional_from: Instant,
}

impl Pace {
    pub(super) fn new(quota: OwnerQuota, now: Instant) -> Self {
        Self {
            metered: true,
            quota,
            frames: VecDeque::new(),
            normal_frames: VecDeque::new(),
            reads_from: now,
            optional_from: now,
        }
    }

    /// The earliest time for such a frame, if anything holds it back.
    pub(super) fn opens(&self, traffic: Traffic, priority: Priority) -> Option<Instant> {
        let paused = match traffic {
            Traffic::Read => Some(self.reads_from),
            Traffic::Stored(charge) if priority != Priority::Normal => {
                self.quota.paused_until(charge)
            }
            Traffic::Stored(_) | Traffic::Ephemeral => None,
        };
        frees(&self.frames, priority.burst()).max(paused)
    }

    /// Whether an optional frame may go now.
    pub(super) fn has_room(&self, traffic: Traffic, now: Instant) -> bool {
        let bursts = [frees(&self.frames, BURST - 4), frees(&self.normal_frames, BURST / 2)];
        bursts.into_iter().flatten().chain([self.optional_from]).all(|free| free <= now)
            && match traffic {
                Traffic::Stored(charge) => self.quota.has_room(charge, now),
                Traffic::Read | Traffic::Ephemeral => true,
            }
    }

    pub(super) fn count(&mut self, traffic: Traffic, priority: Priority, now: Instant) {
        if self.metered {
            record(&mut self.frames, BURST, now);
            if priority == Priority::Normal {
                record(&mut self.normal_frames, BURST / 2, now);
            }
            if let Traffic::Stored(charge) = traffic {
                self.quota.count(charge, now);
            }
        }
    }

    /// For each event that the relay pushes.
    pub(super) fn overhear(&self, event: &Event, now: Instant) {
        if self.metered {
            self.quota.overhear(event, now);
        }
    }

    /// Obeys a refusal such as "rate-limited: quota exceeded; retry in 7s", and returns when that
    /// frame may go again. It does not say which quota is spent, so it holds up no other event of
    /// normal priority: the relay may well take that one.
    pub(super) fn pause(&mut self, traffic: Traffic, reason: &str, now: Instant) -> Instant {
        let seconds = reason
            .split_once("retry in ")
            .and_then(|(_, rest)| rest.split_once('s')?.0.parse().ok());
        let pause =
            seconds.map_or(USUAL_PAUSE, Duration::from_secs).clamp(USUAL_PAUSE, quota::WINDOW);
        let until = now + pause;
        match traffic {
            Traffic::Read => self.reads_from = until,
            Traffic::Stored(charge) => self.quota.pause(charge, until, now),
            Traffic::Ephemeral => {}
        }
        // A longer pause is for a minute's quota, which typing and other channels do not spend.
        if pause <= BURST_WINDOW || !matches!(traffic, Traffic::Stored(_)) {
            self.optional_from = self.optional_from.max(until);
        }
        until
    }
}

/// When fewer than `quota` of `sent` will be within the burst's window.
fn frees(sent: &VecDeque<Instant>, quota: usize) -> Option<Instant> {
    Some(*sent.get(sent.len().checked_sub(quota)?)? + BURST_WINDOW)
}

fn record(sent: &mut VecDeque<Instant>, keep: usize, now: Instant) {
    if sent.len() == keep {
        sent.pop_front();
    }
    sent.push_back(now);
}

#[cfg(test)]
mod tests {
    use nostr::Keys;
    use uuid::Uuid;

    use super::*;
    use crate::model::buzz::message::post;

    fn pace(now: Instant) -> Pace {
        Pace::new(OwnerQuota::default(), now)
    }

    fn stored(channel: Uuid) -> Traffic {
        Traffic::of(&post(channel, "hi", &[]).sign_with_keys(&Keys::generate()).unwrap())
    }

    /// When each of `count` frames leaves, sent as early as allowed.
    fn send(pace: &mut Pace, count: usize, mut now: Instant) -> Vec<Instant> {
        let next = |_| {
            let traffic = stored(Uuid::nil());
            now = pace.opens(traffic, Priority::Normal).map_or(now, |at| at.max(now));
            pace.count(traffic, Priority::Normal, now);
            now
        };
        (0..count).map(next).collect()
    }

    #[test]
    fn a_burst_leaves_at_once_and_no_five_seconds_hold_over_fifty_frames() {
        let now = Instant::now();
        let sent = send(&mut pace(now), 200, now);
        assert_eq!(sent[BURST - 1], now);
        assert!(sent.windows(51).all(|frames| frames[50] - frames[0] > Duration::from_secs(5)));
    }

    #[test]
    fn each_priority_leaves_room_for_those_above_it() {
        let now = Instant::now();
        let mut pace = pace(now);
        for priority in [Priority::Lowest, Priority::Low, Priority::Normal] {
            assert!(pace.has_room(Traffic::Ephemeral, now));
            assert!(pace.opens(Traffic::Read, priority) <= Some(now));
            while pace.opens(Traffic::Read, priority) <= Some(now) {
                pace.count(Traffic::Read, priority, now);
            }
        }
        assert_eq!(pace.frames.len(), BURST);
    }

    #[test]
    fn a_relay_without_limits_is_not_paced() {
        let now = Instant::now();
        let mut pace = Pace { metered: false, ..pace(now) };
        assert_eq!(send(&mut pace, 200, now).last(), Some(&now));
        assert!(pace.has_room(stored(Uuid::nil()), now));
    }

    #[test]
    fn ephemeral_events_leave_half_of_each_burst_and_spend_nothing_of_the_minute() {
        let start = Instant::now();
        let mut pace = pace(start);
        let mut offered = 0;
        for now in (0..5250).map(|tick| start + Duration::from_millis(10 * tick)) {
            if pace.has_room(Traffic::Ephemeral, now) {
                pace.count(Traffic::Ephemeral, Priority::Normal, now);
                offered += 1;
            }
            assert!(pace.opens(Traffic::Ephemeral, Priority::Normal) <= Some(now));
        }
        assert_eq!(offered, 10 * BURST / 2);
        assert!(pace.has_room(stored(Uuid::nil()), start + 11 * BURST_WINDOW));
    }

    #[test]
    fn a_refusal_holds_up_only_lesser_events_of_the_same_quota() {
        let now = Instant::now();
        let (here, elsewhere) = (stored(Uuid::nil()), stored(Uuid::max()));
        for (reason, seconds) in
            [("quota exceeded; retry in 7s", 7), ("retry in 9999999999s", 60), ("busy", 1)]
        {
            let mut pace = pace(now);
            let until = pace.pause(stored(Uuid::nil()), reason, now);
            assert_eq!(until, now + Duration::from_secs(seconds));
            assert_eq!(pace.opens(here, Priority::Normal), None);
            assert!(pace.opens(here, Priority::Low) > Some(until) && !pace.has_room(here, until));
            assert_eq!(pace.opens(elsewhere, Priority::Low), None);
            assert_eq!(pace.opens(Traffic::Read, Priority::Normal), Some(now));
            assert_eq!(pace.has_room(Traffic::Ephemeral, now), seconds > 5);
        }
    }
}
