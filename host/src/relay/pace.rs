//! Keeps one key within Buzz's rate limits.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// Buzz takes 50 frames in 5 s. The margin is for frames that bunch up on the way.
const BURST: usize = 48;
const BURST_WINDOW: Duration = Duration::from_millis(5250);
/// Buzz takes this many events a minute from a person, and twice as many from an agent.
const EVENTS: usize = 60;
const EVENT_WINDOW: Duration = Duration::from_secs(60);
/// For a refusal that names no time.
const USUAL_PAUSE: Duration = Duration::from_secs(1);

/// How much of the burst limit a request may fill. What it leaves is there for those above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// The two sorts of frame, which the relay can pause apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Traffic {
    Read,
    Write,
}

/// Reads and writes wait for the burst limit, and beyond that only when the relay
/// says so: its other quotas are its admin's choice, and often absent. Offers may
/// take half of each quota, so that the other half is always there for replies.
pub(super) struct Pace {
    pub metered: bool,
    offer_quota: usize,
    frames: VecDeque<Instant>,
    /// Those of `frames` that had normal priority.
    normal_frames: VecDeque<Instant>,
    events: VecDeque<Instant>,
    reads_from: Instant,
    writes_from: Instant,
    offers_from: Instant,
}

impl Pace {
    pub(super) fn new(agent: bool, now: Instant) -> Self {
        let offer_quota = if agent { EVENTS } else { EVENTS / 2 };
        Self {
            metered: true,
            offer_quota,
            frames: VecDeque::new(),
            normal_frames: VecDeque::new(),
            events: VecDeque::new(),
            reads_from: now,
            writes_from: now,
            offers_from: now,
        }
    }

    /// The earliest time for the next such frame.
    pub(super) fn opens(&self, traffic: Traffic, priority: Priority) -> Instant {
        let paused = if traffic == Traffic::Read { self.reads_from } else { self.writes_from };
        frees(&self.frames, priority.burst(), BURST_WINDOW).map_or(paused, |free| free.max(paused))
    }

    pub(super) fn allows_offer(&self, now: Instant) -> bool {
        let quotas = [
            frees(&self.frames, BURST - 4, BURST_WINDOW),
            frees(&self.normal_frames, BURST / 2, BURST_WINDOW),
            frees(&self.events, self.offer_quota, EVENT_WINDOW),
        ];
        quotas.into_iter().flatten().chain([self.offers_from]).all(|free| free <= now)
    }

    pub(super) fn count(&mut self, traffic: Traffic, priority: Priority, now: Instant) {
        if self.metered {
            record(&mut self.frames, BURST, now);
            if priority == Priority::Normal {
                record(&mut self.normal_frames, BURST / 2, now);
            }
            if traffic == Traffic::Write {
                record(&mut self.events, self.offer_quota, now);
            }
        }
    }

    /// Obeys a refusal such as "rate-limited: quota exceeded; retry in 7s".
    /// With no `traffic` it was an offer's, and holds up nothing else.
    pub(super) fn pause(&mut self, traffic: Option<Traffic>, reason: &str, now: Instant) {
        let seconds = reason
            .split_once("retry in ")
            .and_then(|(_, rest)| rest.split_once('s')?.0.parse().ok());
        let until =
            now + seconds.map_or(USUAL_PAUSE, Duration::from_secs).clamp(USUAL_PAUSE, EVENT_WINDOW);
        self.offers_from = self.offers_from.max(until);
        match traffic {
            Some(Traffic::Read) => self.reads_from = until,
            Some(Traffic::Write) => self.writes_from = until,
            None => {}
        }
    }
}

/// When fewer than `quota` of `sent` will be within `window`.
fn frees(sent: &VecDeque<Instant>, quota: usize, window: Duration) -> Option<Instant> {
    Some(*sent.get(sent.len().checked_sub(quota)?)? + window)
}

fn record(sent: &mut VecDeque<Instant>, keep: usize, now: Instant) {
    if sent.len() == keep {
        sent.pop_front();
    }
    sent.push_back(now);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When each of `count` frames leaves, sent as early as allowed.
    fn send(pace: &mut Pace, count: usize, mut now: Instant) -> Vec<Instant> {
        let next = |_| {
            now = now.max(pace.opens(Traffic::Write, Priority::Normal));
            pace.count(Traffic::Write, Priority::Normal, now);
            now
        };
        (0..count).map(next).collect()
    }

    #[test]
    fn a_burst_leaves_at_once_and_no_five_seconds_hold_over_fifty_frames() {
        let now = Instant::now();
        let sent = send(&mut Pace::new(true, now), 500, now);
        assert_eq!(sent[BURST - 1], now);
        assert!(sent.windows(51).all(|frames| frames[50] - frames[0] > Duration::from_secs(5)));
    }

    #[test]
    fn each_priority_leaves_room_for_those_above_it() {
        let now = Instant::now();
        let mut pace = Pace::new(true, now);
        for priority in [Priority::Lowest, Priority::Low, Priority::Normal] {
            assert!(pace.allows_offer(now) && pace.opens(Traffic::Read, priority) <= now);
            while pace.opens(Traffic::Read, priority) <= now {
                pace.count(Traffic::Read, priority, now);
            }
        }
        assert_eq!(pace.frames.len(), BURST);
    }

    #[test]
    fn a_relay_without_limits_is_not_paced() {
        let now = Instant::now();
        let mut pace = Pace { metered: false, ..Pace::new(true, now) };
        assert_eq!(send(&mut pace, 500, now).last(), Some(&now));
        assert!(pace.allows_offer(now));
    }

    #[test]
    fn offers_leave_half_of_each_quota_for_replies() {
        for (agent, quota) in [(true, 120), (false, 60)] {
            let start = Instant::now();
            let mut pace = Pace::new(agent, start);
            let mut offered = 0;
            for now in (0..6000).map(|tick| start + Duration::from_millis(10 * tick)) {
                if pace.allows_offer(now) {
                    pace.count(Traffic::Write, Priority::Normal, now);
                    offered += 1;
                }
                assert!(pace.opens(Traffic::Write, Priority::Normal) <= now);
            }
            assert_eq!(offered, quota / 2);
        }
    }

    #[test]
    fn a_refusal_pauses_its_own_traffic_for_the_time_that_it_names() {
        let now = Instant::now();
        for (reason, seconds) in
            [("quota exceeded; retry in 7s", 7), ("retry in 9999999999s", 60), ("busy", 1)]
        {
            let mut pace = Pace::new(true, now);
            pace.pause(None, reason, now);
            assert!(!pace.allows_offer(now));
            assert_eq!(pace.opens(Traffic::Write, Priority::Normal), now);
            pace.pause(Some(Traffic::Write), reason, now);
            assert_eq!(
                pace.opens(Traffic::Write, Priority::Normal),
                now + Duration::from_secs(seconds)
            );
            assert_eq!(pace.opens(Traffic::Read, Priority::Normal), now);
        }
    }
}
