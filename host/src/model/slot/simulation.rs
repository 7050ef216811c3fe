//! Seeded schedules of one agent, two hosts and two of the owner's devices:
//! crashes around every durable step, and lost, repeated and reordered messages.

use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::tests::{Cast, run_of};
use super::*;
use crate::model::Seconds;
use crate::model::authority::assignment::Release;
use crate::model::authority::signed::Signed;

const SCHEDULES: u64 = 10_000;
const TWO_COPIES: &str = "two copies run";

#[test]
fn a_move_keeps_one_copy_loses_nothing_and_ends() {
    let cast = Cast::new();
    let mut moves = 0;
    for seed in 0..SCHEDULES {
        moves += World::new(&cast, seed, true)
            .run()
            .unwrap_or_else(|fault| panic!("{fault}, with seed {seed}"));
    }
    assert!(moves > SCHEDULES as usize / 4, "only {moves} Moves got through");
}

#[test]
fn without_the_sources_durable_step_two_copies_run() {
    let cast = Cast::new();
    assert!((0..SCHEDULES).any(|seed| World::new(&cast, seed, false).run() == Err(TWO_COPIES)));
}

#[derive(Clone)]
enum Packet {
    Command(usize, Command),
    Receipt(usize, Receipt),
    /// Live delivery of a record to an agent's link.
    Record(usize, Assignment),
}

#[derive(Default)]
struct SimulatedHost {
    stored: Option<Slot>,
    receipts: BTreeMap<Uuid, Receipt>,
    /// None while it is down, and before it has a slot.
    slot: Option<Slot>,
    is_up: bool,
    /// The run whose link has read the relay since it connected, and so can publish.
    speaking: Option<Uuid>,
}

struct World<'a> {
    cast: &'a Cast,
    random: SmallRng,
    source_is_durable: bool,
    /// Only a reassignment can leave two copies, until the old one reconnects.
    may_reassign: bool,
    is_healed: bool,
    now: Seconds,
    hosts: [SimulatedHost; 2],
    /// Each host's record.
    relay: [Option<Assignment>; 2],
    network: Vec<Packet>,
    /// What each device last saw of each host.
    views: [[Option<Slot>; 2]; 2],
    commands: BTreeMap<Uuid, (usize, Command)>,
    /// The receipts that left a host.
    acknowledged: Vec<(usize, Receipt)>,
    fault: Option<&'static str>,
}

impl<'a> World<'a> {
    fn new(cast: &'a Cast, seed: u64, source_is_durable: bool) -> Self {
        let (mut hosts, network, views, commands, acknowledged): ([SimulatedHost; 2], _, _, _, _) =
            Default::default();
        let first = cast.running();
        let relay = [first.assignment.clone(), None];
        hosts[0].stored = Some(first);
        let random = SmallRng::seed_from_u64(seed);
        let may_reassign = seed.is_multiple_of(3);
        Self {
            cast,
            random,
            source_is_durable,
            may_reassign,
            is_healed: false,
            now: 0,
            hosts,
            relay,
            network,
            views,
            commands,
            acknowledged,
            fault: None,
        }
    }

    /// Counts the Moves that were done.
    fn run(mut self) -> Result<usize, &'static str> {
        for _ in 0..160 {
            self.act();
            if !self.may_reassign && self.hosts.iter().all(|host| host.speaking.is_some()) {
                return Err(TWO_COPIES);
            }
        }
        self.is_healed = true;
        for at in [0, 1].repeat(8) {
            self.boot(at);
            self.work(at);
            while !self.network.is_empty() {
                self.deliver();
            }
            self.connect(at);
        }
        self.fault.map_or_else(|| self.check(), Err)
    }

    fn check(&self) -> Result<usize, &'static str> {
        let latest = self.relay.iter().flatten().max_by_key(|record| record.deed.rank()).unwrap();
        for (at, host) in self.hosts.iter().enumerate() {
            let Some(slot) = &host.slot else { continue };
            let is_latest = latest.deed.host == Some(slot.host);
            let done = self.acknowledged.iter().filter(|(by, _)| *by == at);
            let done = done.filter(|(_, receipt)| receipt.result.is_ok());
            let done = done.map(|(_, receipt)| &self.commands[&receipt.operation].1);
            let done = done.map(|command| (command.revision + 1, &command.action));
            let lost = |(revision, action): (u64, &Action)| match action {
                _ if revision != slot.revision => revision > slot.revision,
                Action::Save { selection, .. } => slot.selection() != &**selection,
                Action::Stop | Action::Leave(_) => slot.run.is_some(),
                Action::Start | Action::Restart => slot.run.is_none(),
                _ => false,
            };
            match () {
                _ if slot.task.is_some() => return Err("an operation never ends"),
                _ if host.speaking.is_some() && !is_latest => {
                    return Err("a superseded host publishes");
                }
                _ if is_latest && !slot.is_holder() && !self.may_reassign => {
                    return Err("no host holds the agent");
                }
                _ if done.into_iter().any(lost) => return Err("an acknowledged change is lost"),
                _ => {}
            }
        }
        let is_move = |(_, receipt): &&(usize, Receipt)| {
            receipt.result.is_ok() && self.commands[&receipt.operation].1.action.verb() == "move"
        };
        Ok(self.acknowledged.iter().filter(is_move).count())
    }

    fn act(&mut self) {
        let at = self.random.random_range(0..2);
        let device = self.random.random_range(0..2);
        match self.random.random_range(0..40) {
            0..=3 => self.views[device] = [0, 1].map(|at| self.hosts[at].stored.clone()),
            4..=6 => self.order(device),
            7..=16 => self.deliver(),
            17 => drop(take(&mut self.random, &mut self.network)),
            18 => self.network.extend(self.network.first().cloned()),
            19..=29 => self.work(at),
            30..=33 => self.connect(at),
            34 => self.crash(at),
            35 => self.now += self.random.random_range(0..400),
            _ => self.boot(at),
        }
    }

    /// A device acts on what it last saw, which may be long out of date.
    fn order(&mut self, device: usize) {
        let views = self.views[device].clone();
        let Some(from) = views.iter().position(|view| view.as_ref().is_some_and(Slot::is_holder))
        else {
            return;
        };
        let source = views[from].clone().unwrap();
        let to = 1 - from;
        let held = source.assignment.clone().unwrap().deed;
        let target = self.cast.hosts[to];
        let id = Uuid::from_u128(self.random.random());
        let (at, action) = match self.random.random_range(0..10) {
            0 => (self.random.random_range(0..2), Action::Stop),
            1 | 2 => (self.random.random_range(0..2), Action::Start),
            3 => (from, Action::Restart),
            4 => (
                from,
                Action::Save {
                    selection: Selection {
                        daily_tokens: Some(self.random.random()),
                        ..source.selection().clone()
                    }
                    .into(),
                    profile: None,
                },
            ),
            5 if self.may_reassign => (to, self.cast.place(held.overruled(id, Some(target)), None)),
            _ => {
                let deed = held.moved(id, target);
                let leave = self.command(
                    from,
                    source.revision,
                    Action::Leave(Signed::pretend(deed.clone())),
                );
                (to, self.cast.place(deed, Some(leave)))
            }
        };
        let command = self.command(at, views[at].as_ref().map_or(0, |view| view.revision), action);
        self.network.push(Packet::Command(at, command));
    }

    fn command(&mut self, at: usize, revision: u64, action: Action) -> Command {
        let id = Uuid::from_u128(self.random.random());
        let expires = self.now + Command::LIFETIME;
        let command = Command { id, expires, ..self.cast.command(at, revision, action) };
        self.commands.insert(id, (at, command.clone()));
        command
    }

    fn deliver(&mut self) {
        match take(&mut self.random, &mut self.network) {
            Some(Packet::Command(at, command)) if self.hosts[at].is_up => {
                let host = &mut self.hosts[at];
                if let Some(receipt) = host.receipts.get(&command.id) {
                    return self.network.extend(
                        command.target().map(|_| Packet::Receipt(1 - at, receipt.clone())),
                    );
                }
                if let (None, Action::Place(placement)) = (&host.slot, &command.action) {
                    host.slot = Some(Slot::vacant(self.cast.hosts[at], placement));
                }
                if host
                    .slot
                    .as_ref()
                    .and_then(|slot| slot.task.as_ref())
                    .is_none_or(|task| task.operation != command.id)
                {
                    self.step(at, SlotInput::Command(Box::new(command), self.now));
                }
            }
            Some(Packet::Receipt(at, receipt)) => match receipt.result {
                Ok(done) => self.step(at, SlotInput::Assigned(done.grant.unwrap())),
                Err(error) => {
                    self.step(at, SlotInput::LeaveRefused { leave: receipt.operation, error })
                }
            },
            Some(Packet::Record(at, record)) if self.hosts[at].speaking.is_some() => {
                self.step(at, SlotInput::Assigned(record))
            }
            _ => {}
        }
    }

    fn work(&mut self, at: usize) {
        let Some(Slot { task: Some(SlotTask { operation, step }), assignment, .. }) =
            self.hosts[at].slot.clone()
        else {
            return;
        };
        let input = match step {
            TaskStep::Proving | TaskStep::Preparing { .. } if self.chance(0.1) => {
                SlotInput::Proven(operation, Box::new(Err(Error::system("no"))))
            }
            TaskStep::Proving | TaskStep::Preparing { .. } => {
                SlotInput::Proven(operation, Box::new(Ok(run_of(self.random.random()))))
            }
            TaskStep::Awaiting { leave, .. } => {
                return self.network.push(Packet::Command(1 - at, Command::clone(&leave)));
            }
            TaskStep::Leaving { deed, was_running } => {
                SlotInput::Vacated(Signed::pretend(Release {
                    deed: deed.id,
                    was_running,
                    cursor: None,
                }))
            }
            TaskStep::Announcing { .. } => match self.newer_than(at) {
                Some(newer) => SlotInput::Assigned(newer),
                None => {
                    self.network
                        .extend(assignment.clone().map(|record| Packet::Record(1 - at, record)));
                    self.relay[at] = assignment;
                    SlotInput::Finished(operation, Ok(()))
                }
            },
            TaskStep::Describing
            | TaskStep::Renaming
            | TaskStep::Draining { .. }
            | TaskStep::Copying { .. }
            | TaskStep::Retiring { .. }
            | TaskStep::Settling
            | TaskStep::Removing => SlotInput::Finished(operation, Ok(())),
        };
        self.step(at, input);
    }

    /// The agent's link connects anew, and reads the relay first.
    fn connect(&mut self, at: usize) {
        self.hosts[at].speaking = None;
        if self.hosts[at].slot.as_ref().is_none_or(|slot| slot.run.is_none()) {
            return;
        }
        let newer = self.newer_than(at);
        newer.clone().into_iter().for_each(|newer| self.step(at, SlotInput::Assigned(newer)));
        let host = &mut self.hosts[at];
        host.speaking = host.slot.as_ref().and_then(|slot| slot.run.as_ref()).map(|run| run.id);
        if newer.is_some() && host.speaking.is_some() {
            self.fault = Some("a superseded host publishes");
        }
    }

    fn newer_than(&self, at: usize) -> Option<Assignment> {
        let records = self.relay.iter().flatten().filter(|record| {
            self.hosts[at].slot.as_ref().is_some_and(|slot| slot.is_outranked_by(&record.deed))
        });
        records.max_by_key(|record| record.deed.rank()).cloned()
    }

    fn step(&mut self, at: usize, input: SlotInput) {
        let Some(mut slot) = self.hosts[at].slot.clone() else { return };
        let is_sources = matches!(&input, SlotInput::Vacated(_))
            || matches!(&input, SlotInput::Command(command, _) if command.target().is_some());
        let effects = slot.step(input);
        if self.chance(0.02) {
            return self.crash(at);
        }
        let host = &mut self.hosts[at];
        if self.source_is_durable || !is_sources {
            host.stored = Some(slot.clone());
        }
        for effect in effects {
            match effect {
                // The outbox is part of the same transaction.
                SlotEffect::Receipt(receipt, target) => {
                    if host.receipts.insert(receipt.operation, receipt.clone()).is_some()
                        && self.source_is_durable
                    {
                        self.fault = Some("an operation has two receipts");
                    }
                    self.network.extend(target.map(|_| Packet::Receipt(1 - at, receipt.clone())));
                    self.acknowledged.push((at, receipt));
                }
                SlotEffect::Reschedule => {}
                SlotEffect::Converge => drop(
                    host.speaking
                        .take_if(|live| slot.run.as_ref().is_none_or(|run| run.id != *live)),
                ),
                SlotEffect::Inherit(_)
                | SlotEffect::Succeed(_)
                | SlotEffect::Work
                | SlotEffect::Erase => {}
            }
        }
        host.slot = Some(slot);
        if self.chance(0.02) {
            self.crash(at);
        }
    }

    fn crash(&mut self, at: usize) {
        let host = &mut self.hosts[at];
        (host.slot, host.is_up, host.speaking) = (None, false, None);
    }

    fn boot(&mut self, at: usize) {
        let host = &mut self.hosts[at];
        if !std::mem::replace(&mut host.is_up, true) {
            host.slot = host.stored.clone();
            self.step(at, SlotInput::Recovered);
        }
    }

    fn chance(&mut self, probability: f64) -> bool {
        !self.is_healed && self.random.random_bool(probability)
    }
}

/// Any one of `items`.
fn take<T>(random: &mut SmallRng, items: &mut Vec<T>) -> Option<T> {
    (!items.is_empty()).then(|| items.swap_remove(random.random_range(0..items.len())))
}
