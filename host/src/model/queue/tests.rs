use super::simulation::{Plain, Sent, id, thread};
use super::*;

/// A caught-up queue that has heard mention 0 in thread 0, whose turn runs.
fn busy() -> Queue<Plain> {
    let mut queue = Queue::recover(Plain, vec![], vec![]);
    queue.width = 4;
    queue.step(Input::CaughtUp, 0);
    assert_eq!(hear(&mut queue, 0, 0), [Effect::Turn(thread(0), vec![id(0)])]);
    queue
}

fn hear(queue: &mut Queue<Plain>, mention: u8, in_thread: u8) -> Vec<Effect<Sent>> {
    queue.step(Input::Heard(Mention::new(id(mention), thread(in_thread), 0)), 0).effects
}

fn end(queue: &mut Queue<Plain>, in_thread: u8, ending: Ending, now: Seconds) -> Step<Sent> {
    queue.step(Input::Ended(thread(in_thread), ending), now)
}

fn posted(step: &Step<Sent>) -> Vec<Purpose> {
    step.changes
        .iter()
        .filter_map(
            |change| if let Change::Post(post) = change { Some(post.draft.purpose) } else { None },
        )
        .collect()
}

fn crash() -> Ending {
    Ending::Crashed { error: Error::unavailable("it crashed", "wait"), prompted: false }
}

#[test]
fn follow_ups_wait_and_become_one_batch() {
    let mut queue = busy();
    assert!((1..4).all(|mention| hear(&mut queue, mention, 0).is_empty()));
    let step = end(&mut queue, 0, Ending::Posted(Draft::new(thread(0), Purpose::Answer, "a")), 0);
    assert!(step.effects.contains(&Effect::Turn(thread(0), vec![id(1), id(2), id(3)])));
}

#[test]
fn a_harness_that_always_crashes_is_held_and_started_a_bounded_number_of_times() {
    let (mut queue, mut starts, mut notices) = (busy(), vec![], vec![]);
    let mut now = 0;
    while now < 24 * 3600 {
        starts.push(now);
        notices.extend(posted(&end(&mut queue, 0, crash(), now)));
        now = queue.wake_at().unwrap_or(now);
        queue.step(Input::Tick, now);
    }
    assert_eq!(starts[..8], [0, 0, 1, 3, 7, 67, 187, 427]);
    assert!(starts.len() < 40, "{starts:?}");
    assert_eq!((notices, queue.unsettled()), (vec![Purpose::Hold], 1));
}

#[test]
fn turns_that_fail_together_are_one_setback() {
    let mut queue = busy();
    (1..4).for_each(|number| drop(hear(&mut queue, number, number)));
    (0..4).for_each(|number| drop(end(&mut queue, number, crash(), 0)));
    assert_eq!((queue.setbacks, queue.hold()), (1, None));
}

#[test]
fn a_hold_is_told_once_also_across_a_restart() {
    let mut queue = busy();
    let held = || {
        Ending::Held(Hold {
            cause: crate::model::agent::turn::HoldCause::Quota,
            error: Error::unavailable("quota", "wait"),
            until: Some(500),
        })
    };
    assert_eq!(posted(&end(&mut queue, 0, held(), 0)), [Purpose::Hold]);
    let mut queue = Queue::recover(Plain, queue.mentions, vec![]);
    queue.step(Input::CaughtUp, 10);
    assert_eq!(posted(&end(&mut queue, 0, held(), 10)), []);
    assert_eq!(queue.step(Input::Tick, 499).effects, []);
    assert_eq!(queue.step(Input::Tick, 500).effects, [Effect::Turn(thread(0), vec![id(0)])]);
}

#[test]
fn a_post_is_signed_anew_only_when_it_has_expired() {
    let mut queue = busy();
    end(&mut queue, 0, Ending::Posted(Draft::new(thread(0), Purpose::Answer, "a")), 5);
    let mut queue = Queue::recover(Plain, queue.mentions, queue.posts.into_values().collect());
    assert!(matches!(queue.step(Input::CaughtUp, 2000).effects[..], [Effect::Send(0, (_, 5))]));
    assert!(matches!(
        queue.step(Input::Expired(0), 2000).effects[..],
        [Effect::Send(0, (_, 2000))]
    ));
}

#[test]
fn a_mention_that_crashes_the_harness_holds_no_other_thread_up() {
    let mut queue = busy();
    while queue.hold().is_none() {
        queue.step(Input::Cleared, 0);
        end(
            &mut queue,
            0,
            Ending::Crashed { error: Error::system("it crashed"), prompted: true },
            0,
        );
    }
    assert_eq!(hear(&mut queue, 1, 1), [Effect::Turn(thread(1), vec![id(1)])]);
}

#[test]
fn a_cancel_that_came_while_the_host_was_dead_counts() {
    let mut queue = Queue::recover(Plain, busy().mentions, vec![]);
    assert_eq!(posted(&queue.step(Input::Cancel(thread(0)), 0)), [Purpose::Cancelled]);
    assert!(matches!(queue.step(Input::CaughtUp, 0).effects[..], [Effect::Send(..)]));
}

#[test]
fn an_answer_with_a_refused_part_is_not_called_delivered() {
    let mut queue = busy();
    end(
        &mut queue,
        0,
        Ending::Posted(Draft::new(thread(0), Purpose::Answer, "a".repeat(100_000))),
        0,
    );
    let step = queue.step(Input::Rejected(0, "no".into()), 0);
    assert!(
        step.changes.contains(&Change::Settled(id(0), Outcome::Undeliverable("no".into())))
            && queue.is_drained()
    );
}
