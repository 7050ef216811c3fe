//! The stored events that Buzz takes in a minute from all of one owner's agents together.
//!
//! The relay never says how much is left, and other hosts spend it too. So an answer is always
//! sent, and waits only if the relay refuses it. What is counted here holds back everything else.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Duration;

use nostr::{Event, EventId};
use tokio::time::Instant;
use uuid::Uuid;

use crate::model::buzz::message::{channel_of, values};
use crate::model::{Attestation, Key, RelayUrl};
use crate::task::lock;

pub(super) const WINDOW: Duration = Duration::from_secs(60);
/// In one channel. The events that name no channel have as many again.
pub(super) const PER_CHANNEL: usize = 120;
pub(super) const PER_OWNER: usize = 600;
/// An optional event goes only while less than one in this many of each quota is spent. As much
/// again may follow to take such events back, which still leaves a third.
const OPTIONAL_SHARE: usize = 3;
/// The lead of refused answers, on every host, when a spent quota comes back. Buzz rounds the
/// time that it names, so an answer may need a second try.
const HEAD_START: Duration = Duration::from_secs(3);

/// A stored event, and the channel whose quota it spends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Charge {
    event: EventId,
    pub channel: Option<Uuid>,
}

impl Charge {
    /// None for an ephemeral event, which spends none.
    pub(super) fn of(event: &Event) -> Option<Self> {
        let kind = event.kind;
        // Records, notes and NIP-34's events are in no channel, whatever their tags say.
        let is_global = kind.is_replaceable()
            || kind.is_addressable()
            || matches!(kind.as_u16(), 1 | 1617..=1633);
        let channel = channel_of(event).filter(|_| !is_global);
        (!kind.is_ephemeral()).then_some(Self { event: event.id, channel })
    }
}

/// What this process knows of one owner's quotas at one relay.
#[derive(Clone, Default)]
pub(super) struct OwnerQuota {
    owner: Option<Key>,
    spending: Arc<Mutex<Spending>>,
}

#[derive(Default)]
struct Spending {
    /// The latest events, oldest first.
    events: VecDeque<(Instant, Charge)>,
    /// For each quota that the relay has said is spent, when more than answers may use it again.
    pauses: HashMap<Option<Uuid>, Instant>,
}

impl OwnerQuota {
    /// All links that `owner` attests share one.
    pub(super) fn shared(relay: &RelayUrl, owner: Key) -> Self {
        type Known = HashMap<(String, Key), Weak<Mutex<Spending>>>;
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
        let mut known = lock(&KNOWN);
        known.retain(|_, spending| spending.strong_count() > 0);
        let place = known.entry((relay.to_string(), owner)).or_default();
        let spending = place.upgrade().unwrap_or_default();
        *place = Arc::downgrade(&spending);
        Self { owner: Some(owner), spending }
    }

    pub(super) fn count(&self, charge: Charge, now: Instant) {
        let events = &mut lock(&self.spending).events;
        events.retain(|(at, known)| *known != charge && now < *at + WINDOW);
        if events.len() == PER_OWNER / OPTIONAL_SHARE {
            events.pop_front();
        }
        events.push_back((now, charge));
    }

    /// Counts an event that has just been pushed, if another of the owner's agents wrote it.
    /// That agent may be on another host.
    pub(super) fn overhear(&self, event: &Event, now: Instant) {
        let Some((owner, charge)) = self.owner.zip(Charge::of(event)) else { return };
        // The signature comes last, since it costs most.
        if values(event, "auth").any(|named| named == owner.hex())
            && !lock(&self.spending).events.iter().any(|(_, known)| *known == charge)
            && Attestation::on(event).is_some()
        {
            self.count(charge, now);
        }
    }

    /// The relay has refused `charge`, and will until that time.
    pub(super) fn pause(&self, charge: Charge, until: Instant, now: Instant) {
        let pauses = &mut lock(&self.spending).pauses;
        pauses.retain(|_, end| now < *end);
        let end = pauses.entry(charge.channel).or_insert(now);
        *end = (until + HEAD_START).max(*end);
    }

    /// Before this time only answers may spend the quota of `charge`.
    pub(super) fn paused_until(&self, charge: Charge) -> Option<Instant> {
        lock(&self.spending).pauses.get(&charge.channel).copied()
    }

    /// Whether an event that can be done without may go.
    pub(super) fn has_room(&self, charge: Charge, now: Instant) -> bool {
        let is_paused = self.paused_until(charge).is_some_and(|end| now < end);
        let spending = lock(&self.spending);
        let recent = || spending.events.iter().filter(|(at, _)| now < *at + WINDOW);
        let in_channel = recent().filter(|(_, known)| known.channel == charge.channel);
        !is_paused
            && in_channel.count() < PER_CHANNEL / OPTIONAL_SHARE
            && recent().count() < PER_OWNER / OPTIONAL_SHARE
    }
}

#[cfg(test)]
mod tests {
    use nostr::Keys;

    use super::*;
    use crate::model::buzz::message::post;

    fn charge(channel: u128) -> Charge {
        let event = EventId::from_byte_array(rand::random());
        Charge { event, channel: Some(Uuid::from_u128(channel)) }
    }

    #[test]
    fn optional_events_stop_at_a_third_of_each_quota_whichever_agent_spent_it() {
        let (relay, now) = ("ws://127.0.0.1:1".parse().unwrap(), Instant::now());
        let [owner, other_owner] = [(); 2].map(|()| Key::of(&Keys::generate()));
        let [one, another] = [(); 2].map(|()| OwnerQuota::shared(&relay, owner));
        for channel in 0..5 {
            for _ in 0..40 {
                assert!(another.has_room(charge(channel), now));
                one.count(charge(channel), now);
            }
            assert!(!another.has_room(charge(channel), now));
        }
        assert!(!another.has_room(charge(5), now));
        assert!(another.has_room(charge(0), now + WINDOW));
        assert!(OwnerQuota::shared(&relay, other_owner).has_room(charge(0), now));
    }

    #[test]
    fn only_what_the_owner_attests_is_overheard_and_only_once() {
        let [owner, stranger, agent, forger] = [(); 4].map(|()| Keys::generate());
        let quota = OwnerQuota::shared(&"ws://127.0.0.1:1".parse().unwrap(), Key::of(&owner));
        let cases = [(&stranger, &agent, 0), (&owner, &forger, 0), (&owner, &agent, 1)];
        for (attester, author, counted) in cases {
            let attestation = Attestation::new(attester, Key::of(&agent));
            let draft = post(Uuid::nil(), "hi", &[]).tag(attestation.tag());
            let event = draft.custom_created_at(1.into()).sign_with_keys(author).unwrap();
            (0..2).for_each(|_| quota.overhear(&event, Instant::now()));
            let spending = lock(&quota.spending);
            assert_eq!(spending.events.len(), counted);
        }
    }
}
