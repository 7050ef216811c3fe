//! The owner's schedules and the agent's alarms, around both changes of daylight saving time.
//!
//! The host has all its usual faults, is down for over a day, and has its clock set back and
//! forward. The times at which a schedule must run are written out here, with no use of cron.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::relay::Signed;
use super::{ACTIONS, CHANNELS, DAY, World, take};
use crate::model::buzz::message::Thread;
use crate::model::buzz::occasion::Occasion;
use crate::model::buzz::post::{Draft, PostForm};
use crate::model::inbox::{InboxChange, InboxInput, Mention, TurnInput};
use crate::model::schedule::{Schedule, ScheduleChange, Schedules};
use crate::model::{Name, Seconds};

const SEEDS: u64 = 1000;
const HOUR: Seconds = 3600;
/// 01:00 UTC on 28 March and on 31 October 2021, when Berlin's clocks changed.
const SPRING: Seconds = 1_616_893_200;
const AUTUMN: Seconds = 1_635_642_000;

/// What the world knows of timed work.
#[derive(Default)]
pub(super) struct Timed {
    pub(super) schedules: Schedules,
    /// The change of clocks that is near.
    change: Seconds,
    /// The alarms that the host has stored, and has not lost with its disk.
    pub(super) alarms: BTreeMap<Thread, Seconds>,
    /// The posts that the relay has refused.
    pub(super) refused: Vec<Draft>,
    /// A take-over was no Move, so it went on without the last host's state.
    pub(super) has_lost_state: bool,
    was_down_for_long: bool,
}

#[test]
fn each_timed_wake_up_comes_once() {
    let mut faults = BTreeSet::new();
    let mut reached = BTreeMap::<_, u64>::new();
    for seed in 0..SEEDS {
        let mut world = World::near_a_change(seed);
        world.run_timed();
        if let Some(fault) = world.fault {
            if faults.is_empty() {
                World { is_traced: true, ..World::near_a_change(seed) }.run_timed();
            }
            if faults.insert(fault) {
                eprintln!("{fault}, in the schedule with seed {seed}");
            }
        }
        for (case, is_reached) in world.cases() {
            *reached.entry(case).or_default() += u64::from(is_reached);
        }
    }
    assert!(faults.is_empty(), "{faults:?}");
    assert!(reached.values().all(|seeds| *seeds >= 10), "too few seeds reach a case: {reached:?}");
}

impl Timed {
    /// The latest time up to `now` of `hourly`, which is at half past, or of `nightly`, which is
    /// at 02:30 in Berlin. That is 01:30 UTC in winter and 00:30 in summer. In spring there is no
    /// 02:30, so it runs when the clocks change, and in autumn it runs at the first of the two.
    fn latest(&self, name: &Name, now: Seconds) -> Seconds {
        if name.as_str() == "hourly" {
            return now - (now + HOUR / 2) % HOUR;
        }
        let on_day = |day: i64| {
            let from_change = match (self.change == SPRING, day.signum()) {
                (true, 0) => 0,
                (true, -1) | (false, 1) => 1800,
                _ => -1800,
            };
            self.change.saturating_add_signed(day * DAY as i64 + from_change)
        };
        (-10..60).map(on_day).take_while(|time| *time <= now).last().unwrap_or(0)
    }
}

impl World {
    fn near_a_change(seed: u64) -> Self {
        let change = [SPRING, AUTUMN][seed as usize % 2];
        let mut world = Self::at(seed, change - 2 * HOUR + seed * 7 % HOUR);
        world.timed.change = change;
        for (name, cron) in [("hourly", "30 * * * *"), ("nightly", "30 2 * * *")] {
            let schedule = Box::new(Schedule {
                channel: CHANNELS[0],
                channel_name: "general".into(),
                cron: cron.parse().unwrap(),
                zone: "Europe/Berlin".parse().unwrap(),
                text: "work".into(),
            });
            let (name, set) = (name.parse().unwrap(), ScheduleChange::Set(schedule));
            world.timed.schedules.apply(&name, &set, world.now - 5 * DAY).unwrap();
        }
        world
    }

    fn run_timed(&mut self) {
        self.connect();
        self.is_healed = false;
        for _ in 0..2 * ACTIONS {
            self.act_on_time();
        }
        self.rest_and_look();
        self.is_healed = true;
        // Until the last alarm has rung.
        self.pass(HOUR);
        self.rest_and_look();
        self.check_alarms();
        self.check_copies();
        self.check_outcomes();
    }

    /// What the checks are worth nothing without, and whether it has happened.
    fn cases(&self) -> [(&'static str, bool); 4] {
        let has = |is_it: &dyn Fn(&Occasion) -> bool| self.timed_posts().any(|(it, _)| is_it(it));
        let at = |time: Seconds| {
            has(
                &|it| matches!(it, Occasion::Scheduled(name, at) if name.as_str() == "nightly" && *at == time),
            )
        };
        let marks: BTreeSet<_> = self.timed_posts().map(|(_, post)| &post.draft.news).collect();
        [
            ("a run in spring's missing hour", at(SPRING)),
            ("a run in autumn's repeated hour", at(AUTUMN - HOUR / 2)),
            ("an alarm", has(&|it| matches!(it, Occasion::Alarm(_)))),
            ("an earlier host's late copy", marks.len() < self.timed_posts().count()),
        ]
    }

    fn act_on_time(&mut self) {
        match self.roll(200) {
            0..=24 => _ = self.deliver(),
            25..=64 => _ = self.advance_catch_up(),
            65..=89 => _ = self.advance_turn(),
            90..=99 => _ = self.transmit(),
            100..=124 => _ = self.arrive(),
            125..=144 => _ = self.acknowledge(),
            145..=147 => drop(take(&mut self.random, &mut self.network)),
            148..=163 => self.connect(),
            164 => self.disconnect(),
            165..=167 => self.process = None,
            168 => {
                self.feed(InboxInput::Stopped);
                self.process = None;
            }
            169..=177 => {
                let seconds = 300 + self.roll(2400) as Seconds;
                self.pass(seconds)
            }
            178 if self.roll(2) == 0 => {
                self.process = None;
                self.timed.was_down_for_long = true;
                self.pass(2 * DAY);
            }
            179..=182 if self.clock_error != 0 => self.set_clock(0),
            179 | 180 => {
                let error = [-2 * DAY as i64, -3600, 3 * 3600, 8 * DAY as i64][self.roll(4)];
                self.set_clock(error)
            }
            183 => self.backup = Some(self.disk.clone()),
            184 => self.take_over_at_any_time(),
            185 => self.command("nightly", ScheduleChange::Run),
            186..=191 => self.set_an_alarm(),
            192..=194 => self.rest_and_look(),
            195 | 196 => self.overtake_a_post(),
            _ => self.pass(1),
        }
    }

    /// The next host's clock may be wrong from its start.
    fn take_over_at_any_time(&mut self) {
        self.take_over();
        if self.roll(4) == 0 {
            self.set_clock(8 * DAY as i64);
        }
    }

    /// The next host reads the channel while the last one's wake-up is still on its way.
    fn overtake_a_post(&mut self) {
        let is_on_its_way =
            |post: &Rc<Signed>| post.draft.occasion.is_some() && !self.relay.has(post.id);
        if self.takeovers == 0 && self.network.iter().any(is_on_its_way) {
            self.take_over();
            self.connect();
            while self.advance_catch_up() {}
        }
    }

    fn command(&mut self, name: &str, change: ScheduleChange) {
        self.trace(format_args!("the owner's command: {change:?} {name}"));
        self.timed.schedules.apply(&name.parse().unwrap(), &change, self.now).unwrap();
        self.feed(InboxInput::Schedules(self.timed.schedules.clone()));
    }

    fn set_an_alarm(&mut self) {
        let turns = self.process.iter().flat_map(|process| process.turns.keys().copied());
        let mut threads: Vec<_> = turns.filter(|it| !self.timed.alarms.contains_key(it)).collect();
        let Some(thread) = take(&mut self.random, &mut threads) else { return };
        // A turn gets to its tools only once the relay has taken a post of its host's.
        if self.clock_error != 0 {
            return;
        }
        let minutes = 1 + self.roll(50) as u64;
        let asking = TurnInput::WakeLater { call: 0, minutes, note: "look again".into() };
        self.feed(InboxInput::Turn(thread, asking));
        let stored = self.disk.agenda.alarms.iter().find(|alarm| alarm.thread == thread);
        self.timed.alarms.extend(stored.map(|alarm| (thread, alarm.due)));
    }

    /// With no more faults, each schedule has had the run that it is owed.
    fn rest_and_look(&mut self) {
        let was_healed = std::mem::replace(&mut self.is_healed, true);
        self.set_clock(0);
        self.come_to_rest();
        for (name, entry) in self.timed.schedules.clone().iter() {
            let time = self.timed.latest(name, self.now);
            let has_failed = self.disk.agenda.progress_of(name).has_failed(entry);
            // A time is skipped only if another run was open then, or began later.
            let was_open = |run: &Signed| {
                let outcome = self.relay.posts().find(|post| post.draft.settles.contains(&run.id));
                outcome.is_none_or(|outcome| outcome.at >= time)
            };
            let is_excused = has_failed || time <= entry.since || self.runs_of(name).any(was_open);
            let has_run = self.was_posted(&Occasion::Scheduled(name.clone(), time));
            self.require(has_run || is_excused, "a schedule's time gets no run");
            let request = entry.requested.map(|time| Occasion::Requested(name.clone(), time));
            self.require(request.is_none_or(|it| self.was_posted(&it)), "a request gets no run");
            if has_failed {
                self.command(name.as_str(), ScheduleChange::Resume);
            }
        }
        self.is_healed = was_healed;
    }

    /// All timed wake-ups that the relay has ever stored.
    fn timed_posts(&self) -> impl Iterator<Item = (&Occasion, &Signed)> {
        let posts = self.relay.0.iter().filter_map(|stored| stored.post.as_deref());
        posts.filter_map(|post| Some((post.draft.occasion.as_ref()?, post)))
    }

    fn runs_of(&self, name: &Name) -> impl Iterator<Item = &Signed> {
        let runs = self.timed_posts().filter(move |(it, _)| it.schedule() == Some(name));
        runs.map(|(_, post)| post)
    }

    fn was_posted(&self, occasion: &Occasion) -> bool {
        self.timed_posts().any(|(posted, _)| posted == occasion)
            || self.timed.refused.iter().any(|draft| draft.occasion.as_ref() == Some(occasion))
    }

    fn is_settled(&self, post: &Signed) -> bool {
        self.refused.contains(&post.id)
            || self.relay.posts().any(|other| other.draft.settles.contains(&post.id))
    }

    /// A run is posted only once the last has its outcome.
    pub(super) fn check_run_begun(&mut self, changes: &[InboxChange<Rc<Signed>>]) {
        for change in changes {
            let InboxChange::Post(post) = change else { continue };
            let Some(name) = post.draft.occasion.as_ref().and_then(Occasion::schedule) else {
                continue;
            };
            let are_over = self.takeovers > 0 || self.runs_of(name).all(|run| self.is_settled(run));
            self.require(are_over, "a run begins before the last has ended");
        }
    }

    /// `mentions` are those of a turn that has just started.
    pub(super) fn check_overlap(&mut self, mentions: &[Mention]) {
        let occasions = mentions.iter().filter_map(|mention| mention.occasion.as_ref());
        for name in occasions.filter_map(Occasion::schedule) {
            let turns = self.process.iter().flat_map(|process| process.turns.values());
            let asks: BTreeSet<_> = turns.flat_map(|turn| &turn.asks).map(|(id, _)| *id).collect();
            let at_work = self.runs_of(name).filter(|run| asks.contains(&run.id)).count();
            self.require(at_work <= 1, "two runs of a schedule overlap");
        }
    }

    fn check_alarms(&mut self) {
        let has_rung = |(thread, due): (&Thread, &Seconds)| {
            let mark = Occasion::Alarm(*due).mark(*thread);
            let posts = self.timed_posts().map(|(_, post)| &post.draft);
            *due > self.now
                || !self.relay.has(thread.root)
                || posts.chain(&self.timed.refused).any(|draft| draft.news == [mark])
        };
        self.require(self.timed.alarms.iter().all(has_rung), "an alarm is lost");
    }

    /// Each occasion is one of the right times, and has one post, with an outcome.
    fn check_copies(&mut self) {
        let mut by_mark = BTreeMap::<_, Vec<_>>::new();
        let mut faults = Vec::new();
        for (occasion, post) in self.timed_posts() {
            by_mark.entry(&post.draft.news).or_default().push(post);
            let is_right = match occasion {
                Occasion::Scheduled(name, time) => self.timed.latest(name, post.at) == *time,
                Occasion::Requested(..) => true,
                Occasion::Alarm(due) => post.at >= *due,
            };
            faults.push((is_right, "a wake-up comes at a wrong time"));
        }
        // A host that has lost the last one's state reads back a day for what is unanswered.
        let may_be_too_old = self.timed.has_lost_state && self.timed.was_down_for_long;
        let mut asked = Vec::new();
        for copies in by_mark.values() {
            let is_late = copies.len() > 1 && copies.iter().any(|it| self.late.contains(&it.id));
            // Hosts that have each begun on a copy cannot know of the other's.
            if is_late && self.takeovers > 1 {
                continue;
            }
            let settled: Vec<_> = copies.iter().filter(|copy| self.is_settled(copy)).collect();
            let is_left = |copy: &&&Signed| {
                let deletion = PostForm::Deletion(copy.id);
                copy.draft.orphaned
                    && self.relay.has(copy.id)
                    && self.timed.refused.iter().all(|draft| draft.form != deletion)
            };
            faults.extend([
                (copies.len() == 1 || is_late, "a wake-up is posted twice"),
                (settled.len() <= 1, "a wake-up is answered twice"),
                (!settled.is_empty() || may_be_too_old, "a wake-up gets no outcome"),
                (copies.iter().filter(is_left).count() <= 1, "a run has two threads"),
            ]);
            asked.extend(settled.iter().map(|copy| copy.id));
        }
        self.asked = asked;
        faults.into_iter().for_each(|(holds, otherwise)| self.require(holds, otherwise));
    }
}
