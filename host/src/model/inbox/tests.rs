//! What the simulation cannot show: exact times, counts and orders.

mod controls;
mod talk;
mod timed;
mod upkeep;
mod venues;

use std::rc::Rc;

use uuid::Uuid;

use super::simulation::KEYS;
use super::simulation::disk::Disk;
use super::simulation::relay::{Ids, Signed};
use super::*;
use crate::model::agent::selection::Audience;
use crate::model::agent::turn::{Decision, HoldCause, TurnEnd};
use crate::model::authority::assignment::Cursor;
use crate::model::buzz::message::{Edit, Message};
use crate::model::buzz::post::Purpose;
use crate::model::catalog::network::{Destination, NetworkRefusal, RefusalReason};
use crate::model::{Digest, Error, Key};

const START: Seconds = 1_000_000;
const CHANNEL: Uuid = Uuid::nil();

/// An inbox with its disk, and all the effects that a test has not yet looked at.
struct Bench {
    inbox: Inbox<Ids>,
    disk: Disk,
    ids: Ids,
    now: Seconds,
    effects: Vec<InboxEffect<Rc<Signed>>>,
}

impl Bench {
    /// It has caught up on its one channel.
    fn new() -> Self {
        let mut bench = Self::on(Disk::new(Cursor::starting(START)), Ids::default());
        bench.catch_up();
        bench
    }

    fn on(disk: Disk, ids: Ids) -> Self {
        let [me, owner, _] = *KEYS;
        let name = "bee".parse().unwrap();
        let listener = Listener {
            me,
            owner,
            name,
            display_name: None,
            audience: Audience::Anyone,
            started: START,
        };
        let inbox = Inbox::recover(ids.clone(), listener, true, Limits::default(), disk.load());
        Self { inbox, disk, ids, now: START, effects: vec![] }
    }

    fn restart(self) -> Self {
        let mut bench = Self { now: self.now, ..Self::on(self.disk, self.ids) };
        bench.catch_up();
        bench
    }

    fn feed(&mut self, input: InboxInput) {
        let step = self.inbox.step(input, self.now);
        self.disk.commit(step.changes);
        self.effects.extend(step.effects);
    }

    fn join(&mut self, channels: impl IntoIterator<Item = Uuid>) {
        let channels = channels.into_iter().map(|channel| (channel, false)).collect();
        self.feed(InboxInput::Joined(JoinedChannels {
            channels,
            venues: Default::default(),
            display_name: None,
            is_recheck: true,
        }));
    }

    fn catch_up(&mut self) {
        self.join([CHANNEL]);
        self.catch_ups().into_iter().for_each(|catch_up| self.finish(catch_up, None));
    }

    fn finish(&mut self, catch_up: CatchUp, newest: Option<Seconds>) {
        let (heard, recalled) = Default::default();
        self.feed(InboxInput::CaughtUp { catch_up, heard, recalled, newest });
    }

    fn hear(&mut self, event: ChannelEvent) {
        let heard = HeardEvents { events: vec![event], ..HeardEvents::default() };
        let Ok(recalled) = heard.recall(&self.disk);
        self.feed(InboxInput::Live { channel: CHANNEL, heard, recalled });
    }

    fn say(&mut self, author: Key, under: Option<Thread>, text: &str) -> Message {
        let id = self.ids.next();
        let message = Message {
            id,
            author,
            channel: CHANNEL,
            root: under.map_or(id, |thread| thread.root),
            parent: under.map(|thread| thread.root),
            mentions: vec![KEYS[0]],
            at: self.now,
            text: text.into(),
            attested_by: None,
            tags: vec![],
        };
        self.hear(ChannelEvent::Message(Box::new(message.clone())));
        message
    }

    /// The owner begins a thread.
    fn ask(&mut self) -> Thread {
        self.say(KEYS[1], None, "hi").thread()
    }

    fn edit(&mut self, id: EventId, text: &str) -> ChannelEvent {
        let edit = Edit {
            id: self.ids.next(),
            target: id,
            author: KEYS[1],
            mentions: vec![],
            at: self.now,
            text: text.into(),
        };
        self.hear(ChannelEvent::Edit(edit.clone()));
        ChannelEvent::Edit(edit)
    }

    fn prompt(&mut self, thread: Thread) {
        let prompted = TurnInput::Prompted {
            session: "s".into(),
            binding: Digest::of(""),
            is_fresh: true,
            given: vec![thread.root],
        };
        self.feed(InboxInput::Turn(thread, prompted));
    }

    fn end(&mut self, thread: Thread, end: TurnEnd) {
        self.feed(InboxInput::Turn(thread, TurnInput::Ended(end)));
    }

    fn answer(&mut self, thread: Thread, text: &str) {
        self.end(thread, TurnEnd::Reply { text: text.into(), denied: vec![] });
    }

    fn wait(&mut self) {
        self.now = self.inbox.wake_at().unwrap_or(self.now);
        self.feed(InboxInput::Tick);
    }

    fn take<T>(&mut self, pick: impl Fn(&InboxEffect<Rc<Signed>>) -> Option<T>) -> Vec<T> {
        let picked = self.effects.extract_if(.., |effect| pick(effect).is_some());
        picked.collect::<Vec<_>>().iter().filter_map(pick).collect()
    }

    fn started(&mut self) -> Vec<TurnOrder> {
        self.take(
            |it| if let InboxEffect::StartTurn(order) = it { Some(order.clone()) } else { None },
        )
    }

    fn started_threads(&mut self) -> Vec<Thread> {
        self.started().into_iter().map(|order| order.thread).collect()
    }

    fn catch_ups(&mut self) -> Vec<CatchUp> {
        self.take(|it| if let InboxEffect::CatchUp(catch_up) = it { Some(*catch_up) } else { None })
    }

    /// The purposes of the posts that wait for the relay.
    fn posted(&self) -> Vec<Purpose> {
        self.disk.posts.values().map(|post| post.draft.purpose).collect()
    }
}

fn error() -> Error {
    Error::unavailable("the provider's words", "wait")
}

fn held(cause: HoldCause, until: Option<Seconds>) -> TurnEnd {
    TurnEnd::Held(Hold { cause, error: error(), until })
}

#[test]
fn follow_ups_wait_and_become_one_batch_in_which_askers_take_turns() {
    let mut bench = Bench::new();
    let thread = bench.ask();
    (0..2 * BATCH_LIMIT).for_each(|_| drop(bench.say(KEYS[2], Some(thread), "more")));
    let owners = bench.say(KEYS[1], Some(thread), "mine");
    assert_eq!(bench.started().len(), 1);
    bench.answer(thread, "a");
    let batch = bench.started().remove(0).mentions;
    assert_eq!((batch.len(), batch[BATCH_LIMIT - 1].id), (BATCH_LIMIT, owners.id));
}

#[test]
fn the_owner_does_not_wait_behind_three_thousand_mentions() {
    let mut bench = Bench::new();
    (0..3000).for_each(|_| drop(bench.say(KEYS[2], None, "hi")));
    let owners = bench.ask();
    bench.started_threads().into_iter().take(2).for_each(|thread| bench.answer(thread, "a"));
    assert!(bench.started_threads().contains(&owners));
}

#[test]
fn a_harness_that_never_starts_fails_the_mention_and_holds_nothing() {
    let mut bench = Bench::new();
    let thread = bench.ask();
    let mut starts = vec![];
    while !bench.started().is_empty() {
        starts.push(bench.now - START);
        bench.end(thread, TurnEnd::Crashed(error()));
        assert_eq!(bench.inbox.hold(), None);
        bench.wait();
    }
    assert_eq!(starts, [0, 0, 1, 3, 7, 15, 23, 31]);
    assert_eq!(bench.posted(), [Purpose::Failure]);
}

#[test]
fn a_mention_that_crashes_the_harness_holds_no_other_thread_up() {
    let mut bench = Bench::new();
    let thread = bench.ask();
    for _ in 0..4 {
        bench.wait();
        bench.prompt(thread);
        bench.end(thread, TurnEnd::Crashed(error()));
    }
    bench.started();
    let other = bench.ask();
    assert_eq!(bench.started_threads(), [other]);
}

#[test]
fn a_hold_is_told_once_also_across_a_restart_and_moves_with_the_clock() {
    let mut bench = Bench::new();
    let thread = bench.ask();
    bench.end(thread, held(HoldCause::Quota, Some(START + 500)));
    let mut bench = bench.restart();
    bench.end(thread, held(HoldCause::Credential, None));
    assert_eq!(bench.posted(), [Purpose::Hold]);
    bench.started();
    bench.now -= 3600;
    bench.feed(InboxInput::Tick);
    assert_eq!((bench.inbox.wake_at(), bench.started().len()), (Some(bench.now + 60), 0));
    bench.wait();
    assert_eq!(bench.started_threads(), [thread]);
}

#[test]
fn a_request_that_alone_is_refused_fails_with_the_providers_words() {
    let mut bench = Bench::new();
    let large = bench.ask();
    for _ in 0..2 {
        bench.started();
        bench.end(large, held(HoldCause::Quota, None));
        let other = bench.ask();
        assert_eq!(bench.started_threads(), [other]);
        bench.answer(other, "a");
    }
    bench.end(large, held(HoldCause::Quota, None));
    let last = &bench.disk.posts.values().last().unwrap().draft;
    assert_eq!((last.purpose, bench.inbox.hold()), (Purpose::Failure, None));
    assert!(last.text.contains("the provider's words"));
}

#[test]
fn an_edit_restarts_a_turn_and_none_is_undone_by_an_earlier_one_of_its_second() {
    let mut bench = Bench::new();
    let thread = bench.ask();
    bench.prompt(thread);
    let first = bench.edit(thread.root, "one");
    bench.edit(thread.root, "two");
    bench.hear(first);
    assert!(bench.effects.contains(&InboxEffect::CancelTurn(thread)));
    bench.started();
    bench.answer(thread, "to the old text");
    assert_eq!((bench.posted(), bench.started_threads()), (vec![], vec![thread]));
    assert_eq!(bench.disk.text(thread.root), Some("two"));
    assert_eq!(bench.disk.threads[&thread].session, None);
}

#[test]
fn only_its_author_edits_a_mention_or_deletes_it_unchecked() {
    let mut bench = Bench::new();
    let thread = bench.ask();
    let theirs = bench.say(KEYS[2], Some(thread), "theirs");
    bench.edit(theirs.id, "forged");
    bench.hear(ChannelEvent::Deletion { target: theirs.id, by: Some(KEYS[1]) });
    assert_eq!(bench.disk.text(theirs.id), Some("theirs"));
    bench.hear(ChannelEvent::Deletion { target: theirs.id, by: None });
    assert_eq!(bench.disk.outcomes[&theirs.id], Outcome::Withdrawn);
}

#[test]
fn a_cancel_outlasts_a_crash_and_keeps_the_session() {
    let mut bench = Bench::new();
    let thread = bench.ask();
    bench.prompt(thread);
    bench.say(KEYS[1], Some(thread), "!cancel");
    let mut bench = bench.restart();
    assert_eq!(
        (bench.posted(), bench.started().len()),
        (vec![Purpose::Info, Purpose::Cancelled], 0)
    );
    assert!(bench.disk.threads[&thread].session.as_ref().is_some_and(|it| it.is_unfinished));
}

#[test]
fn an_approval_times_out_and_a_late_yes_decides_no_other() {
    let mut bench = Bench::new();
    let thread = bench.ask();
    let request = |bench: &mut Bench| {
        bench.feed(InboxInput::Turn(thread, TurnInput::ApprovalAsked("ls".into())));
        let number = *bench.disk.posts.keys().last().unwrap();
        bench.feed(InboxInput::Sent(number, Delivery::Accepted));
    };
    let decisions = |bench: &mut Bench| {
        bench.take(
            |it| if let InboxEffect::Decide(_, decision) = it { Some(*decision) } else { None },
        )
    };
    request(&mut bench);
    bench.wait();
    assert_eq!((bench.now - START, decisions(&mut bench)), (601, vec![Decision::TimedOut]));
    request(&mut bench);
    bench.say(KEYS[1], Some(thread), "yes");
    assert_eq!(decisions(&mut bench), []);
    bench.now += 15;
    bench.say(KEYS[1], Some(thread), "yes");
    assert_eq!(decisions(&mut bench), [Decision::Approved]);
}

#[test]
fn of_many_channels_those_with_mentions_are_read_first_and_then_the_busiest() {
    let channels = || (0..500).map(Uuid::from_u128);
    let mut bench = Bench::on(Disk::new(Cursor::starting(START)), Ids::default());
    bench.join(channels());
    bench.feed(InboxInput::MentionsFound(Some(vec![])));
    assert!(!bench.inbox.is_starting());
    while let catch_ups @ [_, ..] = &bench.catch_ups()[..] {
        for catch_up in catch_ups {
            bench.finish(*catch_up, Some(START - 500 + catch_up.channel.as_u128() as u64));
        }
    }
    let mut bench = Bench::on(bench.disk, bench.ids);
    let read = |bench: &mut Bench| -> Vec<_> {
        bench.catch_ups().iter().map(|it| (it.channel.as_u128(), it.is_urgent)).collect()
    };
    bench.join(channels());
    assert_eq!(read(&mut bench), [(499, false), (498, false)]);
    bench.feed(InboxInput::MentionsFound(Some(vec![(Uuid::from_u128(7), START)])));
    assert_eq!(read(&mut bench), [(7, true)]);
    bench.wait();
    bench.feed(InboxInput::MentionsFound(Some(vec![(Uuid::from_u128(499), START)])));
    assert_eq!((read(&mut bench), bench.now), (vec![(499, true), (497, false)], START + 1));
}

#[test]
fn a_mention_waits_a_day_for_the_agent_to_be_back_in_its_channel() {
    let mut bench = Bench::new();
    let thread = bench.ask();
    let mut bench = Bench::on(bench.disk, bench.ids);
    bench.join([]);
    assert_eq!((bench.inbox.unsettled(), bench.started().len()), (1, 0));
    bench.now += Cursor::CATCH_UP + 1;
    bench.join([]);
    assert!(matches!(bench.disk.outcomes[&thread.root], Outcome::Ignored(_)));
}

#[test]
fn a_mention_that_waited_for_a_catch_up_is_judged_in_its_order_after_a_gap() {
    for gap in [InboxInput::Disconnected, InboxInput::Gap(CHANNEL)] {
        let mut bench = Bench::new();
        bench.feed(InboxInput::Gap(CHANNEL));
        let mention = bench.say(KEYS[1], None, "drop the table");
        bench.feed(gap);
        let order = Message {
            id: bench.ids.next(),
            parent: Some(mention.id),
            at: mention.at + 1,
            text: "!cancel".into(),
            ..mention.clone()
        };
        bench.join([CHANNEL]);
        let catch_up = bench.catch_ups().pop().unwrap();
        let events = [mention, order].map(|it| ChannelEvent::Message(Box::new(it))).into();
        let heard = HeardEvents { events, ..HeardEvents::default() };
        let Ok(recalled) = heard.recall(&bench.disk);
        bench.feed(InboxInput::CaughtUp { catch_up, heard, recalled, newest: None });
        assert_eq!(bench.inbox.turns().count(), 0);
        assert!(bench.disk.posts.values().any(|post| post.draft.purpose == Purpose::Cancelled));
    }
}

#[test]
fn a_host_that_is_left_sends_its_stored_answer_though_the_channel_cannot_be_read() {
    let mut bench = Bench::new();
    let thread = bench.ask();
    let reply = TurnEnd::Reply { text: "done".into(), denied: vec![] };
    bench.feed(InboxInput::Turn(thread, TurnInput::Ended(reply)));
    let mut bench = Bench::on(bench.disk, bench.ids);
    bench.feed(InboxInput::Stopped);
    bench.join([CHANNEL]);
    let catch_up = bench.catch_ups().pop().unwrap();
    bench.feed(InboxInput::CatchUpFailed(catch_up, Error::system("not now")));
    assert!(!bench.inbox.is_drained());
    assert!(matches!(bench.effects.last(), Some(InboxEffect::Send { .. })));
}

#[test]
fn rechecks_that_cannot_keep_up_still_reach_every_channel() {
    let mut bench = Bench::on(Disk::new(Cursor::starting(START)), Ids::default());
    let channels = || (0..8).map(Uuid::from_u128);
    let mut rechecked = std::collections::BTreeSet::new();
    for round in 0..16 {
        bench.now += 120;
        bench.join(channels());
        for catch_up in bench.catch_ups() {
            rechecked.extend((round >= 8).then_some(catch_up.channel));
            bench.finish(catch_up, None);
        }
    }
    assert!(rechecked.into_iter().eq(channels()));
}

impl Bench {
    fn refuse(&mut self, thread: Thread, host: &str) {
        let destination = Destination { host: host.parse().unwrap(), port: 443 };
        let refusal = NetworkRefusal { destination, reason: RefusalReason::NotListed };
        self.feed(InboxInput::Turn(thread, TurnInput::NetworkRefused(refusal)));
    }
}

#[test]
fn a_thread_is_told_of_each_refused_host_once_and_of_five_at_most() {
    let mut bench = Bench::new();
    let threads = [bench.ask(), bench.ask()];
    for host in ["a", "a", "b", "a", "c", "d", "e", "f"] {
        bench.refuse(threads[0], &format!("{host}.example"));
    }
    bench.refuse(threads[1], "a.example");
    let drafts: Vec<_> = bench.disk.posts.values().map(|post| &post.draft).collect();
    assert_eq!(drafts.len(), 6);
    for (draft, host) in drafts.iter().zip(["a", "b", "c", "d", "e", "a"]) {
        assert!(draft.text.contains(&format!("`!allow {host}.example`")), "{}", draft.text);
        assert_eq!(draft.text.contains("network log"), host == "e");
    }
}

#[test]
fn allow_is_the_owners_counts_once_and_takes_the_work_up_with_its_askers_rights() {
    let [_, owner, teammate] = *KEYS;
    let mut bench = Bench::new();
    let thread = bench.ask();
    bench.refuse(thread, "a.example");
    for author in [teammate, owner] {
        bench.answer(thread, "I was refused.");
        bench.say(author, Some(thread), "try again");
    }
    bench.answer(thread, "I was refused.");
    let untagged =
        Message { mentions: vec![], ..bench.say(teammate, Some(thread), "!allow c.example") };
    let untagged = Message { id: bench.ids.next(), author: owner, ..untagged };
    bench.hear(ChannelEvent::Message(Box::new(untagged)));
    bench.started();
    bench.say(teammate, Some(thread), "!allow a.example");
    for text in ["!allow", "!allow localhost:80", "!allow [::ffff:10.0.0.1]", "!allow a b"] {
        bench.say(owner, Some(thread), text);
    }
    let unneeded = bench.say(owner, Some(thread), "@bee `!Allow https://B.example/x`");
    assert!(bench.started().is_empty());

    let order = bench.say(owner, Some(thread), "!allow a.example");
    let turns: Vec<_> =
        bench.started().iter().map(|it| (it.mentions[0].id, it.chain.origin)).collect();
    assert_eq!(turns, [(order.id, teammate)]);
    let mut bench = bench.restart();
    [unneeded, order].into_iter().for_each(|it| bench.hear(ChannelEvent::Message(Box::new(it))));
    assert_eq!(bench.disk.allowed, ["b.example", "a.example"]);
}
