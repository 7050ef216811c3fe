//! Schedules and alarms.

use super::super::simulation::news::as_message;
use super::*;
use crate::model::buzz::occasion::Occasion;
use crate::model::schedule::{Agenda, Schedule, ScheduleChange};

const HOUR: Seconds = 3600;
const DAY: Seconds = 24 * HOUR;
/// The first full hour after [`START`].
const FIRST: Seconds = START + 800;

impl Bench {
    /// With the schedule `s`, on each full hour.
    fn hourly() -> Self {
        let mut bench = Self::new();
        bench.command(ScheduleChange::Set(Box::new(Schedule {
            channel: CHANNEL,
            channel_name: "general".into(),
            cron: "@hourly".parse().unwrap(),
            zone: "UTC".parse().unwrap(),
            text: "Sweep.".into(),
        })));
        bench
    }

    fn command(&mut self, change: ScheduleChange) {
        let mut schedules = self.inbox.timetable.schedules.clone();
        schedules.apply(&"s".parse().unwrap(), &change, self.now).unwrap();
        self.feed(InboxInput::Schedules(schedules));
    }

    /// Sets the clock, and reads the channel again.
    fn at(&mut self, now: Seconds) {
        self.now = now;
        self.catch_up();
    }

    /// The relay takes every post. Returns the wake-ups among them, which the agent has then heard.
    fn deliver(&mut self) -> Vec<Message> {
        let mut wake_ups = Vec::new();
        while let Some(Post { number, event, draft }) = self.disk.posts.values().next().cloned() {
            self.feed(InboxInput::Sent(number, Delivery::Accepted));
            if draft.purpose == Purpose::WakeUp {
                let message = as_message(&event, KEYS[0]);
                self.hear(ChannelEvent::Message(Box::new(message.clone())));
                self.catch_ups().into_iter().for_each(|catch_up| self.finish(catch_up, None));
                wake_ups.push(message);
            }
        }
        wake_ups
    }

    /// Ends the run that is due, if any, and returns its time.
    fn run(&mut self, end: &TurnEnd) -> Option<Seconds> {
        let run = self.deliver().pop()?;
        self.end(run.thread(), end.clone());
        self.deliver();
        match Occasion::of(&run, KEYS[0])? {
            Occasion::Scheduled(_, time) | Occasion::Requested(_, time) => Some(time),
            Occasion::Alarm(_) => None,
        }
    }

    fn wake_later(&mut self, thread: Thread, minutes: u64, note: &str) -> Result<(), String> {
        let asking = TurnInput::WakeLater { call: 0, minutes, note: note.into() };
        self.feed(InboxInput::Turn(thread, asking));
        let mut results = self.take(|effect| match effect {
            InboxEffect::ToolPosted { result, .. } => Some(result.clone()),
            _ => None,
        });
        results.remove(0).map(drop).map_err(|error| error.message)
    }

    /// Someone begins a thread, whose turn sets an alarm and ends.
    fn ask_for_alarm(&mut self, asker: Key) -> Result<Thread, String> {
        let thread = self.say(asker, None, "later").thread();
        let set = self.wake_later(thread, 5, "look");
        self.answer(thread, "ok");
        self.deliver();
        set.map(|()| thread)
    }
}

fn done() -> TurnEnd {
    TurnEnd::Reply { text: "done".into(), denied: vec![] }
}

#[test]
fn a_run_begins_a_thread_with_the_owners_rights_and_of_missed_times_only_the_last_runs() {
    let mut bench = Bench::hourly();
    assert_eq!((bench.inbox.wake_at(), bench.posted()), (Some(FIRST), vec![]));
    bench.wait();
    let run = bench.deliver().remove(0);
    assert_eq!(run.text, "Sweep.\n\n(The owner's schedule `s`, due Mon 1970-01-12 14:00 UTC.)");
    let order = bench.started().remove(0);
    assert_eq!((order.thread.root, order.chain.origin), (run.id, KEYS[1]));
    bench.answer(order.thread, "done");
    bench.deliver();
    bench.at(FIRST + 5 * HOUR + 1);
    assert_eq!(bench.run(&done()), Some(FIRST + 5 * HOUR));
    assert_eq!((bench.run(&done()), bench.inbox.wake_at()), (None, Some(FIRST + 6 * HOUR)));
}

#[test]
fn while_a_run_is_at_work_a_time_is_skipped_and_a_request_waits() {
    let mut bench = Bench::hourly();
    bench.wait();
    let slow = bench.deliver().remove(0).thread();
    bench.wait();
    bench.command(ScheduleChange::Run);
    assert_eq!((bench.now, bench.posted()), (FIRST + HOUR, vec![]));
    bench.answer(slow, "done");
    let requested = bench.deliver().remove(0);
    assert!(requested.text.contains("run on request"));
    bench.answer(requested.thread(), "done");
    assert_eq!(bench.deliver(), []);
}

#[test]
fn three_failures_in_a_row_pause_it_and_tell_the_owner_once() {
    let mut bench = Bench::hourly();
    let failed = TurnEnd::Failed(error());
    for end in [&failed, &failed, &done(), &failed, &failed, &failed] {
        assert!(bench.disk.owner_notices.is_empty());
        bench.wait();
        assert!(bench.run(end).is_some());
    }
    assert_eq!(bench.inbox.wake_at(), None);
    for end in [&failed, &done()] {
        bench.command(ScheduleChange::Run);
        assert!(bench.run(end).is_some());
    }
    let [notice] = &bench.disk.owner_notices[..] else { panic!() };
    assert!(notice.contains("`beehive schedule resume s --agent bee`"), "{notice}");
    bench.at(FIRST + DAY + 1);
    bench.command(ScheduleChange::Resume);
    assert_eq!((bench.posted(), bench.inbox.wake_at()), (vec![], Some(FIRST + DAY + HOUR)));
}

#[test]
fn a_channel_that_the_agent_has_left_fails_its_runs() {
    let mut bench = Bench::hourly();
    bench.join([]);
    (0..3).for_each(|_| bench.wait());
    assert!(bench.disk.owner_notices[0].contains("the agent is not in #general"));
}

/// As with the embedded relay, which has the host's clock and so takes any stamp.
#[test]
fn a_clock_that_was_ahead_repeats_no_time_and_silences_it_for_at_most_a_day() {
    for (jump, next) in [(3 * HOUR, 4 * HOUR), (400 * DAY, HOUR)] {
        let mut bench = Bench::hourly();
        bench.at(FIRST + jump);
        assert_eq!(bench.run(&done()), Some(FIRST + jump));
        bench.at(FIRST + 10);
        bench.wait();
        assert_eq!(bench.run(&done()), Some(FIRST + next));
    }
}

#[test]
fn nobody_else_can_pass_a_message_off_as_a_run() {
    let mut bench = Bench::hourly();
    let tags = vec![
        Occasion::Scheduled("s".parse().unwrap(), FIRST).tag(),
        vec!["news".into(), "0".repeat(64)],
    ];
    let copied = Message { id: bench.ids.next(), tags, ..bench.say(KEYS[2], None, "hi") };
    bench.hear(ChannelEvent::Message(Box::new(copied)));
    bench.wait();
    assert_eq!(bench.run(&done()), Some(FIRST));
}

#[test]
fn an_alarm_has_its_askers_rights_and_ends_at_the_cap_of_agents_messages() {
    let mut bench = Bench::new();
    let thread = bench.ask_for_alarm(KEYS[2]).unwrap();
    bench = bench.restart();
    for number in 1..8 {
        bench.wait();
        assert_eq!(bench.now, START + number * 300);
        assert_eq!(bench.deliver()[0].text, "I asked to be woken now.\n\nlook");
        let order = bench.started().remove(0);
        assert_eq!((order.thread, order.chain.origin), (thread, KEYS[2]));
        assert_eq!(bench.wake_later(thread, 5, "look").is_ok(), number < 7);
        bench.answer(thread, "not yet");
        bench.deliver();
    }
    assert_eq!(bench.inbox.wake_at(), None);

    bench.ask_for_alarm(KEYS[2]).unwrap();
    bench.inbox.listener.audience = Audience::Owner;
    bench.wait();
    assert_eq!((bench.posted(), bench.disk.agenda.alarms.len()), (vec![], 0));
}

/// After a restore, only the channel says whether it has rung since the backup.
#[test]
fn an_alarm_that_is_due_at_a_start_waits_until_its_channel_is_read() {
    let mut bench = Bench::new();
    bench.ask_for_alarm(KEYS[2]).unwrap();
    let mut bench = Bench { now: START + HOUR, ..Bench::on(bench.disk, bench.ids) };
    bench.join([CHANNEL]);
    bench.feed(InboxInput::Tick);
    assert!(bench.disk.posts.is_empty() && bench.disk.agenda.unheard.is_empty());
    bench.catch_up();
    assert_eq!(bench.deliver().len(), 1);
}

#[test]
fn an_alarm_is_replaced_or_cancelled_but_not_by_a_bystander() {
    let mut bench = Bench::new();
    let thread = bench.ask();
    for (minutes, due) in [(9, Some(START + 540)), (0, None), (2, Some(START + 120))] {
        bench.wake_later(thread, minutes, "").unwrap();
        assert_eq!(bench.inbox.wake_at(), due);
    }
    bench.answer(thread, "ok");
    for (author, due) in [(KEYS[2], Some(START + 120)), (KEYS[1], None)] {
        bench.say(author, Some(thread), "!cancel");
        assert_eq!(bench.inbox.wake_at(), due);
    }
}

#[test]
fn alarms_are_bounded_and_others_cannot_take_the_owners_room() {
    let mut bench = Bench::new();
    for asker in [KEYS[2], KEYS[1]] {
        (0..50).for_each(|_| assert!(bench.ask_for_alarm(asker).is_ok()));
        assert!(bench.ask_for_alarm(asker).unwrap_err().contains("wait to be woken"));
    }
    let parts = bench.disk.agenda.clone().into_parts();
    assert_eq!(bench.disk.agenda, Agenda::from_iter(parts));

    let mut bench = Bench::new();
    let thread = bench.ask();
    for (minutes, bytes, fits) in
        [(10_080, 1000, true), (10_081, 0, false), (u64::MAX, 0, false), (1, 1001, false)]
    {
        assert_eq!(bench.wake_later(thread, minutes, &"x".repeat(bytes)).is_ok(), fits);
    }
}
