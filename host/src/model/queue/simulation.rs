//! Seeded schedules of one queue, its disk and a relay: crashes at every step,
//! lost, repeated and reordered events, jumps in time, and old copies of the disk.

use std::collections::BTreeMap;

use nostr::EventId;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;

const SCHEDULES: u64 = 10_000;

#[test]
fn no_outcome_is_lost_or_doubled() {
    for seed in 0..SCHEDULES {
        assert_eq!(World::new(seed, true).run(), Ok(()), "seed {seed}");
    }
}

#[test]
fn sending_before_storing_doubles_an_answer() {
    let mut verdicts = (0..SCHEDULES).map(|seed| World::new(seed, false).run());
    assert!(verdicts.any(|verdict| verdict == Err("a mention is settled twice")));
}

/// Two are the same event if they have the same draft and time, as on Nostr.
pub(super) type Sent = (Draft, Seconds);

pub(super) struct Plain;

impl Signer for Plain {
    type Event = Sent;

    fn sign(&self, draft: &Draft, at: Seconds) -> Sent {
        (draft.clone(), at)
    }
}

pub(super) fn id(number: u8) -> EventId {
    EventId::from_byte_array([number; 32])
}

pub(super) fn thread(number: u8) -> Thread {
    Thread { channel: uuid::Uuid::nil(), root: id(number) }
}

#[derive(Clone, Default)]
struct Disk {
    /// None once it is settled.
    heard: BTreeMap<EventId, Option<Mention>>,
    posts: BTreeMap<u64, Post<Sent>>,
}

struct Host {
    queue: Queue<Plain>,
    turns: Vec<(Thread, Vec<EventId>, bool)>,
    sending: Vec<(u64, Sent)>,
}

struct World {
    random: SmallRng,
    stores_first: bool,
    is_healed: bool,
    now: Seconds,
    mentions: Vec<Mention>,
    relay: Vec<Sent>,
    /// Sent, and still on the way, whatever has become of the host.
    network: Vec<Sent>,
    disk: Disk,
    copy: Option<Disk>,
    host: Option<Host>,
    /// The mentions whose turns have used tools, as far as the disk can know.
    tooled: Vec<EventId>,
    serial: u32,
    fault: Option<&'static str>,
}

impl World {
    fn new(seed: u64, stores_first: bool) -> Self {
        let (mentions, relay, network, disk, tooled) = Default::default();
        let random = SmallRng::seed_from_u64(seed);
        Self {
            random,
            stores_first,
            is_healed: false,
            now: 0,
            mentions,
            relay,
            network,
            disk,
            copy: None,
            host: None,
            tooled,
            serial: 0,
            fault: None,
        }
    }

    fn run(mut self) -> Result<(), &'static str> {
        for _ in 0..120 {
            self.act();
        }
        self.is_healed = true;
        for _ in 0..100 {
            self.catch_up();
            self.feed(Input::Cleared);
            self.end_turn();
            self.transmit();
            while !self.network.is_empty() {
                self.arrive();
            }
            self.acknowledge();
            if self
                .host
                .as_ref()
                .is_some_and(|host| host.queue.is_drained() && host.queue.unsettled() == 0)
            {
                break;
            }
        }
        for mention in &self.mentions {
            match self.relay.iter().filter(|(draft, _)| draft.settles.contains(&mention.id)).count()
            {
                0 => return Err("a mention is lost"),
                1 if self.disk.heard.get(&mention.id) == Some(&None) => {}
                1 => return Err("an outcome is not recorded"),
                _ => return Err("a mention is settled twice"),
            }
        }
        self.fault.map_or(Ok(()), Err)
    }

    fn act(&mut self) {
        let somewhere = thread(self.random.random_range(0..3));
        match self.random.random_range(0..40) {
            0..=3 => {
                let mention = Mention::new(id(self.mentions.len() as u8), somewhere, self.now);
                self.mentions.push(mention.clone());
                if self.chance(0.7) {
                    self.feed(Input::Heard(mention));
                }
            }
            4..=7 => self.catch_up(),
            8..=13 => self.end_turn(),
            14..=15 => self.use_tools(),
            16..=21 => self.transmit(),
            22..=26 => self.arrive(),
            27 => drop(take(&mut self.random, &mut self.network)),
            28..=32 => self.acknowledge(),
            33 => self.host = None,
            34 => self.feed(Input::Cancel(somewhere)),
            35 => self.now += 1000,
            36 if self.copy.is_none() => self.copy = Some(self.disk.clone()),
            // What is in flight while a backup is restored is beyond any queue.
            36 if self.network.is_empty() => {
                (self.disk, self.host) = (self.copy.take().unwrap(), None);
                self.tooled.clear();
            }
            _ => {
                self.now += 1;
                self.feed(Input::Tick);
            }
        }
    }

    fn catch_up(&mut self) {
        let (mentions, posts) =
            (self.disk.heard.values().flatten().cloned(), self.disk.posts.values().cloned());
        self.host.get_or_insert_with(|| {
            let mut queue = Queue::recover(Plain, mentions.collect(), posts.collect());
            queue.width = 2;
            Host { queue, turns: vec![], sending: vec![] }
        });
        let settling: Vec<_> =
            self.relay.iter().map(|(draft, _)| (draft.settles.clone(), draft.purpose)).collect();
        for (ids, purpose) in settling.iter().filter(|(ids, _)| !ids.is_empty()) {
            self.feed(Input::Settled(ids.clone(), *purpose));
        }
        for index in 0..self.mentions.len() {
            let id = self.mentions[index].id;
            match self.disk.heard.contains_key(&id) || self.host.is_none() {
                true => {}
                false if settling.iter().any(|(ids, _)| ids.contains(&id)) => {
                    _ = self.disk.heard.insert(id, None);
                }
                false => self.feed(Input::Heard(self.mentions[index].clone())),
            }
        }
        self.feed(Input::CaughtUp);
    }

    fn use_tools(&mut self) {
        let Some((thread, batch, used @ false)) =
            self.host.as_mut().and_then(|host| host.turns.first_mut())
        else {
            return;
        };
        let (thread, batch) = (*thread, batch.clone());
        *used = true;
        self.feed(Input::UsedTools(thread));
        // The tool runs only once that is stored.
        if self.host.is_some() {
            self.fault = self
                .fault
                .or(batch.iter().any(|id| self.tooled.contains(id)).then_some("tools ran twice"));
            self.tooled.extend(batch);
        }
    }

    fn end_turn(&mut self) {
        let Some((thread, ..)) =
            self.host.as_mut().and_then(|host| take(&mut self.random, &mut host.turns))
        else {
            return;
        };
        self.serial += 1;
        let error = Error::unavailable("it broke", "wait");
        let ending = match if self.is_healed { 9 } else { self.random.random_range(0..10) } {
            0 => Ending::Faulted(error),
            1 => Ending::Crashed { error, prompted: true },
            2 => Ending::Held(Hold {
                cause: crate::model::agent::turn::HoldCause::Quota,
                error,
                until: Some(self.now + 2),
            }),
            3 => Ending::Stopped,
            4 => Ending::Posted(Draft::new(thread, Purpose::Silence, "")),
            _ => Ending::Posted(Draft::new(thread, Purpose::Answer, self.serial.to_string())),
        };
        self.feed(Input::Ended(thread, ending));
    }

    fn transmit(&mut self) {
        let sending = self.host.iter().flat_map(|host| &host.sending);
        self.network.extend(sending.map(|(_, event)| event.clone()));
    }

    fn arrive(&mut self) {
        let event = take(&mut self.random, &mut self.network);
        self.relay
            .extend(event.filter(|event| event.1 + 900 >= self.now && !self.relay.contains(event)));
    }

    fn acknowledge(&mut self) {
        let Some(host) = &mut self.host else { return };
        let Some((number, event)) = take(&mut self.random, &mut host.sending) else { return };
        match (self.relay.contains(&event), event.1 + 900 < self.now) {
            (true, _) => self.feed(Input::Accepted(number)),
            (false, true) => self.feed(Input::Expired(number)),
            (false, false) => host.sending.push((number, event)),
        }
    }

    fn feed(&mut self, input: Input) {
        let Some(mut host) = self.host.take() else { return };
        let Step { changes, effects } = host.queue.step(input, self.now);
        let is_eventful = !changes.is_empty() || !effects.is_empty();
        if self.stores_first && !self.survives_storing(is_eventful, &changes) {
            return;
        }
        for effect in effects {
            match effect {
                Effect::Turn(thread, batch) => host.turns.push((thread, batch, false)),
                Effect::Send(number, event) => {
                    self.network.push(event.clone());
                    host.sending.push((number, event));
                }
            }
            if self.chance(0.03) {
                return;
            }
        }
        if self.stores_first || self.survives_storing(is_eventful, &changes) {
            self.host = Some(host);
        }
    }

    /// The host can die just before its transaction, and just after.
    fn survives_storing(&mut self, is_eventful: bool, changes: &[Change<Sent>]) -> bool {
        if is_eventful && self.chance(0.03) {
            return false;
        }
        for change in changes.iter().cloned() {
            match change {
                Change::Mention(mention) => _ = self.disk.heard.insert(mention.id, Some(mention)),
                Change::Settled(id, _) => _ = self.disk.heard.insert(id, None),
                Change::Post(post) => drop(self.disk.posts.insert(post.number, post)),
                Change::Unpost(number) => drop(self.disk.posts.remove(&number)),
            }
        }
        !(is_eventful && self.chance(0.03))
    }

    fn chance(&mut self, probability: f64) -> bool {
        !self.is_healed && self.random.random_bool(probability)
    }
}

/// Any one of `items`.
pub(crate) fn take<T>(random: &mut SmallRng, items: &mut Vec<T>) -> Option<T> {
    (!items.is_empty()).then(|| items.swap_remove(random.random_range(0..items.len())))
}
