//! Rules that some relays have and this one does not. Tests turn them on.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nostr::{Event, Filter, Kind};
use uuid::Uuid;

use super::{RefusalReason, RelayResult, require};
use crate::model::Key;
use crate::relay::quota::{self, Charge};

/// How an embedded relay is stricter than usual. See [`Server::imitate`](super::Server::imitate).
#[derive(Clone, Debug, Default)]
pub struct Strictness {
    /// Buzz's default rate limits, as its `docs/admission-limits.md` gives them.
    pub rate_limits: bool,
    /// Kinds whose events are served only to their author, as NIP-78 advises for 30078.
    pub private_kinds: Vec<u16>,
    /// A request for other keys' events of those kinds is refused, and not just left empty.
    pub refuses_private: bool,
}

impl Strictness {
    pub(super) fn shows(&self, event: &Event, reader: Key) -> bool {
        event.pubkey == reader.0 || !self.is_private(&event.kind)
    }

    /// As Buzz does for its own private kinds, it lets a filter pass that has other kinds too.
    pub(super) fn check_filter(&self, filter: &Filter, reader: Key) -> RelayResult {
        let only_private =
            filter.kinds.as_ref().is_some_and(|kinds| kinds.iter().all(|it| self.is_private(it)));
        let only_own = filter.authors.as_ref().is_some_and(|keys| keys.iter().eq([&reader.0]));
        require(
            !self.refuses_private || !only_private || only_own,
            "restricted: author-only kinds require authors=[self]",
        )
    }

    fn is_private(&self, kind: &Kind) -> bool {
        self.private_kinds.contains(&kind.as_u16())
    }
}

/// Buzz's counters. Each window begins with the first request that it counts.
#[derive(Default)]
pub(super) struct Meter {
    /// When each window ends, and its count.
    windows: HashMap<Counter, (Instant, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counter {
    /// A key's EVENT and REQ frames.
    Frames(Key),
    /// The stored events of a key that has no owner.
    Person(Key),
    /// Those of an owner's agents, in one channel or in none.
    Channel(Key, Option<Uuid>),
    Owner(Key),
}

impl Counter {
    fn quota(self) -> (usize, Duration) {
        match self {
            Self::Frames(_) => (50, Duration::from_secs(5)),
            Self::Person(_) => (60, quota::WINDOW),
            Self::Channel(..) => (quota::PER_CHANNEL, quota::WINDOW),
            Self::Owner(_) => (quota::PER_OWNER, quota::WINDOW),
        }
    }
}

impl Meter {
    pub(super) fn admit_frame(&mut self, key: Key, now: Instant) -> RelayResult {
        self.admit(&[Counter::Frames(key)], now)
    }

    /// It comes before any check of the event, so one that is then rejected counts too.
    pub(super) fn admit_event(
        &mut self,
        key: Key,
        owner: Option<Key>,
        event: &Event,
        now: Instant,
    ) -> RelayResult {
        self.admit_frame(key, now)?;
        match (Charge::of(event), owner) {
            (None, _) => Ok(()),
            (Some(_), None) => self.admit(&[Counter::Person(key)], now),
            (Some(charge), Some(owner)) => {
                self.admit(&[Counter::Channel(owner, charge.channel), Counter::Owner(owner)], now)
            }
        }
    }

    /// Advances all of `counters`, or none.
    fn admit(&mut self, counters: &[Counter], now: Instant) -> RelayResult {
        self.windows.retain(|_, (end, _)| now < *end);
        let full_until = |counter: &Counter| {
            let (end, count) = *self.windows.get(counter)?;
            (count >= counter.quota().0).then_some(end)
        };
        if let Some(end) = counters.iter().filter_map(full_until).max() {
            // Redis rounds a key's time to live to the nearest second.
            let seconds = (end - now).as_secs_f64().round();
            return Err(RefusalReason(format!(
                "rate-limited: quota exceeded; retry in {seconds}s"
            )));
        }
        for counter in counters {
            self.windows.entry(*counter).or_insert((now + counter.quota().1, 0)).1 += 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use nostr::{EventBuilder, EventId, Keys};

    use super::*;
    use crate::model::buzz::message::{post, presence, reaction};

    #[test]
    fn each_quota_is_met_and_then_exceeded() {
        let (mut meter, start) = (Meter::default(), Instant::now());
        let key = || Key(nostr::PublicKey::from_byte_array(rand::random()));
        let mut taken = |author: &dyn Fn() -> Key, owner, draft: EventBuilder, second| {
            let event = draft.sign_with_keys(&Keys::generate()).unwrap();
            let now = start + Duration::from_secs(second);
            let verdicts = (0..200).map(|_| meter.admit_event(author(), owner, &event, now));
            verdicts.filter(Result::is_ok).count()
        };
        let said = |channel| post(Uuid::from_u128(channel), "hi", &[]);
        let (owner, person) = (Some(key()), key());
        assert_eq!(taken(&key, owner, reaction(EventId::all_zeros(), "+"), 0), 120);
        for channel in 0..4 {
            assert_eq!(taken(&key, owner, said(channel), 30), 120);
        }
        assert_eq!(taken(&key, owner, said(4), 59), 0);
        assert_eq!(taken(&key, owner, presence(true), 59), 200);
        assert_eq!(taken(&key, Some(key()), said(0), 59), 120);
        assert_eq!(taken(&key, owner, said(4), 60), 120);
        assert_eq!(taken(&key, owner, said(0), 60), 0);
        assert_eq!(taken(&|| person, None, said(0), 60), 50);
        assert_eq!(taken(&|| person, None, said(0), 65), 10);
    }
}
