//! Seeded schedules of the real inbox, with a disk, a relay and two people.
//!
//! People ask, steer, answer, edit, delete, cancel and approve, by skewed clocks, in channels and
//! in a DM. The relay loses pushes, refuses queries and rejects posts. The host crashes, fails to commit, has its clock jump, and is replaced
//! by a Move, a reassignment or a restore, while its posts are still on their way. Then the faults
//! stop, and every mention must come to one outcome.
//!
//! `tests/mutants/run.py` shows that some schedule fails when any one mend is taken out.

mod checks;
mod controls;
pub(super) mod disk;
mod host;
pub(super) mod news;
mod people;
pub(super) mod relay;
mod talk;
mod timed;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;

use nostr::{EventId, Keys};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use uuid::Uuid;

use self::disk::Disk;
use self::host::Process;
use self::relay::{Ids, Relay, Signed};
use self::timed::Timed;
use super::{InboxInput, Listener};
use crate::model::agent::selection::Audience;
use crate::model::authority::assignment::Cursor;
use crate::model::buzz::message::Thread;
use crate::model::buzz::observer::ControlFrame;
use crate::model::catalog::limits::{Limit, LimitSetting, Limits};
use crate::model::{Key, Seconds};

const SCHEDULES: u64 = 10_000;
const LONG_SCHEDULES: u64 = 500;
/// The actions of one schedule, before the faults stop.
const ACTIONS: usize = 150;
const CHANNELS: [Uuid; 2] = [Uuid::nil(), Uuid::max()];
const DAY: Seconds = 24 * 3600;
/// The agent, its owner and a teammate.
pub(super) static KEYS: LazyLock<[Key; 3]> = LazyLock::new(|| {
    [1, 2, 3].map(|number| Key::of(&Keys::parse(&format!("{number:064}")).unwrap()))
});

// Two tests, so that two cores share them.
#[test]
fn the_first_schedules_hold() {
    run(0..SCHEDULES / 2);
}

#[test]
fn the_other_schedules_hold() {
    run(SCHEDULES / 2..SCHEDULES);
}

/// In these the relay and the host keep up, so conversations get as far as lasting approvals,
/// steering among tools and replies to answers, which the others seldom reach.
#[test]
fn the_long_conversations_hold() {
    run(SCHEDULES..SCHEDULES + LONG_SCHEDULES);
}

fn run(seeds: Range<u64>) {
    for seed in seeds {
        if let Some(fault) = World::new(seed).run(seed >= SCHEDULES) {
            World { is_traced: true, ..World::new(seed) }.run(seed >= SCHEDULES);
            panic!("{fault}, in the schedule with seed {seed}");
        }
    }
}

struct World {
    random: SmallRng,
    ids: Ids,
    listener: Listener,
    teammate: Key,
    limits: Limits,
    /// The relay's time, and how far from it the owner's, the teammate's and the host's clocks are.
    now: Seconds,
    skews: [i64; 2],
    clock_error: i64,
    first_start: Seconds,
    relay: Relay,
    /// Posts that are on their way, whatever has become of the host that sent them.
    network: Vec<Rc<Signed>>,
    disk: Disk,
    backup: Option<Disk>,
    process: Option<Process>,
    /// A thread that the provider always refuses, and one that always crashes the harness.
    too_large: Option<Thread>,
    crashing: Option<Thread>,
    /// The last of the channels, if it is a DM.
    dm: Option<Uuid>,
    timed: Timed,
    is_healed: bool,

    asked: Vec<EventId>,
    too_early: Vec<EventId>,
    /// The mentions of each turn, in the order in which they started.
    started: Vec<EventId>,
    used_tools: BTreeSet<EventId>,
    /// Mentions whose reply the relay rejected.
    refused: BTreeSet<EventId>,
    /// Posts that were on their way at a take-over.
    late: BTreeSet<EventId>,
    takeovers: u32,
    /// The authors of the replies to questions that the present step has recorded.
    repliers: VecDeque<Key>,
    /// In which conversation the owner has approved all tools of whose turns.
    approved: BTreeSet<(Thread, Key)>,
    has_owner_cancelled: bool,
    /// The Stops that the owner has pressed, each with the number of take-overs when it was obeyed.
    stops: Vec<(ControlFrame, Option<u32>)>,
    /// For the position of each event that this disk has judged, how many the relay had by then.
    judged: BTreeMap<usize, usize>,
    fault: Option<&'static str>,
    /// A schedule that fails is run again, and prints each step.
    is_traced: bool,
}

impl World {
    fn new(seed: u64) -> Self {
        Self::at(seed, 1000 * DAY)
    }

    fn at(seed: u64, now: Seconds) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let [me, owner, teammate] = *KEYS;
        let name = "bee".parse().unwrap();
        let settings = [(Limit::Turns, 2), (Limit::Approval, 30), (Limit::Question, 30)];
        Self {
            skews: [(); 2].map(|()| [-880, -3, 0, 0, 880][random.random_range(0..5)]),
            random,
            ids: Ids::default(),
            listener: Listener {
                me,
                owner,
                name,
                display_name: None,
                audience: Audience::Anyone,
                started: now,
            },
            teammate,
            limits: Limits::new(
                settings.map(|(limit, value)| LimitSetting::new(limit, value).unwrap()).into(),
            ),
            now,
            clock_error: 0,
            first_start: now,
            relay: Relay::default(),
            network: vec![],
            disk: Disk::new(Cursor::starting(now)),
            backup: None,
            process: None,
            too_large: None,
            crashing: None,
            dm: seed.is_multiple_of(3).then_some(CHANNELS[1]),
            timed: Timed::default(),
            is_healed: true,
            asked: vec![],
            too_early: vec![],
            started: vec![],
            used_tools: BTreeSet::new(),
            refused: BTreeSet::new(),
            late: BTreeSet::new(),
            takeovers: 0,
            repliers: VecDeque::new(),
            approved: BTreeSet::new(),
            has_owner_cancelled: false,
            stops: vec![],
            judged: BTreeMap::new(),
            fault: None,
            is_traced: false,
        }
    }

    fn run(mut self, is_long: bool) -> Option<&'static str> {
        self.start();
        self.is_healed = false;
        for _ in 0..ACTIONS {
            if is_long { self.converse() } else { self.act() }
        }
        self.is_healed = true;
        self.set_clock(0);
        self.come_to_rest();
        self.check_outcomes();
        self.check_wake_ups();
        self.check_fairness();
        self.fault
    }

    /// The first Start, with a mention waiting from before it.
    fn start(&mut self) {
        self.now -= 890;
        let early = self.write(self.teammate, None, "too early", &[self.listener.me]);
        self.too_early.extend(early.map(|message| message.id));
        self.now += 890;
        self.connect();
        while self.advance_catch_up() {}
        if self.dm.is_some() {
            return;
        }
        if self.roll(8) == 0 {
            self.too_large = self.ask(self.teammate, None).map(|message| message.thread());
        } else if self.roll(8) == 0 {
            self.crashing = self.ask(self.teammate, None).map(|message| message.thread());
        }
    }

    fn act(&mut self) {
        match self.roll(200) {
            0..=24 => self.write_something(),
            25..=54 => _ = self.deliver(),
            55..=79 => _ = self.advance_catch_up(),
            80..=114 => _ = self.advance_turn(),
            115..=124 => _ = self.transmit(),
            125..=149 => _ = self.arrive(),
            150..=169 => _ = self.acknowledge(),
            170..=172 => drop(take(&mut self.random, &mut self.network)),
            173..=183 => self.connect(),
            184 => self.disconnect(),
            185 => self.process = None,
            186 => {
                self.feed(InboxInput::Stopped);
                self.process = None;
                self.listener.started = self.host_time();
            }
            187 => self.pass(2500),
            188 => self.jump_clock(),
            189 => self.backup = Some(self.disk.clone()),
            190 | 191 => self.take_over(),
            192..=194 => self.bring_news(),
            195 => self.press_stop(),
            196 => self.keep_up(),
            _ => self.pass(1),
        }
    }

    /// The agent is restarted in the middle of its turns, or a drain begins or is called off.
    fn keep_up(&mut self) {
        let input = match self.roll(4) {
            0 => InboxInput::Draining(Some(10)),
            1 => InboxInput::Draining(None),
            _ => InboxInput::RunReplaced(Box::new(self.listener.clone())),
        };
        self.feed(input);
    }

    /// One step of a long conversation, after which all that is on its way arrives.
    fn converse(&mut self) {
        match self.roll(40) {
            0 => self.take_over(),
            1 => {
                // The answers so far are then too old for a new host's catch-up.
                self.pass(2500);
                self.connect();
            }
            2..=13 => self.write_in_conversation(),
            _ => _ = self.advance_turn(),
        }
        if self.process.is_none() {
            self.connect();
        }
        while self.advance_catch_up() | self.deliver() {}
        self.transmit();
        while self.arrive() {}
        self.acknowledge();
    }

    /// No link stays stalled for longer than a minute.
    fn pass(&mut self, seconds: Seconds) {
        if seconds > 60 {
            while self.arrive() {}
            self.reread();
        }
        self.now += seconds;
        self.feed(InboxInput::Tick);
    }

    /// A late answer is taken back by the catch-up that follows it, within its window.
    fn reread(&mut self) {
        if self.late.iter().any(|id| self.relay.has(*id)) {
            let was_healed = std::mem::replace(&mut self.is_healed, true);
            self.set_clock(0);
            self.come_to_rest();
            self.is_healed = was_healed;
        }
    }

    fn jump_clock(&mut self) {
        let error = if self.clock_error == 0 { [-3600, 8 * DAY as i64][self.roll(2)] } else { 0 };
        // As if upkeep had believed the clock, and deleted all that the relay has a record of.
        if self.clock_error > 0 {
            let is_on_relay =
                |id: &EventId| self.relay.posts().any(|post| post.draft.settles.contains(id));
            let mut outcomes = std::mem::take(&mut self.disk.outcomes);
            outcomes.retain(|id, _| !is_on_relay(id));
            self.disk.outcomes = outcomes;
        }
        self.set_clock(error);
    }

    fn set_clock(&mut self, error: i64) {
        self.trace(format_args!("the host's clock is off by {error}"));
        self.clock_error = error;
        self.feed(InboxInput::Tick);
    }

    fn take_over(&mut self) {
        let way = self.roll(3);
        if way != 1 {
            self.timed.has_lost_state = true;
            self.timed.alarms.clear();
        }
        self.disk = match (way, self.backup.take()) {
            (0, Some(backup)) => backup,
            (1, _) => self.disk.moved(self.host_time()),
            _ => Disk::new(Cursor::starting(self.first_start)),
        };
        self.trace(format_args!("take-over"));
        self.late.extend(self.network.iter().map(|post| post.id));
        self.process = None;
        self.judged.clear();
        self.takeovers += 1;
        self.clock_error = 0;
        self.listener.started = self.host_time();
    }

    /// Does all that can be done, and lets time pass while the inbox waits for it.
    fn come_to_rest(&mut self) {
        if self.process.as_ref().is_some_and(|process| process.inbox.drain.is_some()) {
            self.feed(InboxInput::Draining(None));
        }
        for round in 0..30 {
            self.connect();
            let events = self.relay.0.len();
            self.work();
            let inbox = self.process.as_ref().map(|process| &process.inbox);
            let is_waiting =
                self.disk.mentions.iter().any(|(it, _)| Some(it.thread) != self.too_large);
            match inbox.and_then(|inbox| inbox.wake_at()).filter(|_| is_waiting) {
                Some(at) => self.now = at.max(self.now),
                None if round > 0 && self.relay.0.len() == events => return,
                None => {}
            }
        }
    }

    fn work(&mut self) {
        for _ in 0..500 {
            let mut has_worked =
                self.deliver() | self.advance_catch_up() | self.advance_turn() | self.transmit();
            while self.arrive() {}
            has_worked |= self.acknowledge();
            if !has_worked && self.process.as_ref().is_none_or(|it| it.turns.len() < 2) {
                return;
            }
        }
    }

    /// The teammate sends many mentions, and then the owner one.
    fn check_fairness(&mut self) {
        if self.too_large.is_some() || self.dm.is_some() || self.roll(10) > 0 {
            return;
        }
        self.started.clear();
        (0..8).for_each(|_| drop(self.ask(self.teammate, None)));
        let owners = self.ask(self.listener.owner, None).map(|message| message.id);
        while self.deliver() {}
        self.come_to_rest();
        let place = self.started.iter().position(|id| Some(*id) == owners);
        self.require(
            place.is_some_and(|place| place < 4),
            "one asker waits behind all of another's mentions",
        );
    }

    fn trace(&self, what: std::fmt::Arguments) {
        if self.is_traced {
            println!("{} {what}", self.now);
        }
    }

    fn roll(&mut self, sides: usize) -> usize {
        self.random.random_range(0..sides)
    }

    fn chance(&mut self, probability: f64) -> bool {
        !self.is_healed && self.random.random_bool(probability)
    }
}

/// Any one of `items`.
fn take<T>(random: &mut SmallRng, items: &mut Vec<T>) -> Option<T> {
    (!items.is_empty()).then(|| items.swap_remove(random.random_range(0..items.len())))
}
