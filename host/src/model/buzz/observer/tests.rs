use jiff::{SignedDuration, Timestamp};
use nostr::{EventId, JsonUtil};
use serde_json::{Value, json};
use uuid::Uuid;

use super::*;
use crate::model::agent::turn::TurnEnd;
use crate::model::buzz::message::Thread;
use crate::model::catalog::runtime::Runtime;
use crate::model::redaction::Redactor;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// A turn that has been prompted, in the channel of this number.
fn turn(queue: &mut FrameQueue, channel: u128) -> TurnFrames {
    let runtime = json!({ "name": "r", "harness": "h", "model": "m", "retired": false });
    let runtime: Runtime = serde_json::from_value(runtime).unwrap();
    let thread = Thread { channel: Uuid::from_u128(channel), root: EventId::all_zeros() };
    let (mut turn, started) = TurnFrames::start(Uuid::new_v4(), thread, vec![], runtime, NOW);
    let opened = turn.open(&"🐝".repeat(999), true, Redactor::default(), NOW);
    let prompted = turn.note(SessionTraffic::Prompt("hi"), NOW);
    [started].into_iter().chain(opened).chain(prompted).for_each(|frame| queue.push(frame));
    turn
}

fn tell(queue: &mut FrameQueue, turn: &mut TurnFrames, update: Value) {
    turn.note(SessionTraffic::Update(&update), NOW).into_iter().for_each(|it| queue.push(it));
}

fn drain(queue: &mut FrameQueue) -> Vec<Value> {
    let events = std::iter::from_fn(|| queue.take());
    let events = events.inspect(|plaintext| assert!(plaintext.len() <= PLAINTEXT_LIMIT));
    events.map(|plaintext| serde_json::from_str(&plaintext).unwrap()).collect()
}

#[test]
fn the_largest_plaintext_fits_a_frame_of_the_relays() {
    let keys = Keys::generate();
    let event = telemetry(&keys, Key::of(&keys), &"x".repeat(PLAINTEXT_LIMIT)).unwrap();
    assert!(event.sign_with_keys(&keys).unwrap().as_json().len() < 65_536 - 1000);
}

#[test]
fn turns_that_stream_at_once_need_no_batch() {
    let mut queue = FrameQueue::default();
    let mut turns = [1, 2].map(|channel| turn(&mut queue, channel));
    drain(&mut queue);
    for turn in [0, 1].repeat(500) {
        let chunk = json!({ "sessionUpdate": "agent_thought_chunk", "content": { "text": "a" } });
        tell(&mut queue, &mut turns[turn], chunk);
    }
    let text = |it: &Value| it["payload"]["params"]["update"]["content"]["text"].clone();
    let whole = Value::from("a".repeat(500));
    assert_eq!(drain(&mut queue).iter().map(text).collect::<Vec<_>>(), [whole.clone(), whole]);

    queue.keep_alive(NOW + SignedDuration::from_secs(9));
    assert_eq!(queue.take(), None);
    turns[0].end(&TurnEnd::Empty, NOW).unwrap().into_iter().for_each(|it| queue.push(it));
    queue.keep_alive(NOW + SignedDuration::from_secs(10));
    let kinds: Vec<_> = drain(&mut queue).iter().map(|it| it["kind"].clone()).collect();
    assert_eq!(kinds, ["turn_completed", "turn_liveness"]);
}

#[test]
fn a_flood_loses_its_oldest_details_and_no_turns_start_or_end() {
    let mut queue = FrameQueue::default();
    let mut turns = [1, 2].map(|channel| turn(&mut queue, channel));
    for id in 0..600 {
        let output = vec!["\u{1}".repeat(id * 5); id % 7];
        let call = json!({ "sessionUpdate": "tool_call", "toolCallId": id, "rawOutput": output });
        tell(&mut queue, &mut turns[id % 2], call);
    }
    for turn in &mut turns {
        turn.end(&TurnEnd::Empty, NOW).unwrap().into_iter().for_each(|it| queue.push(it));
    }
    let events = drain(&mut queue);
    let kinds: Vec<_> = events.iter().map(|event| &event["kind"]).collect();
    assert!(kinds[..2] == ["turn_started"; 2] && kinds[kinds.len() - 2..] == ["turn_completed"; 2]);
    let mut frames = vec![];
    for event in &events {
        let inner = event["payload"]["events"].as_array().cloned();
        frames.extend(inner.unwrap_or_else(|| vec![event.clone()]));
        assert_eq!(frames.last().unwrap()["seq"], event["seq"]);
    }
    assert!(frames.iter().zip(1..).all(|(frame, seq)| frame["seq"] == seq));
    let sizes = || frames.iter().map(|frame| frame["payload"].to_string().len());
    assert!(sizes().max() <= Some(PAYLOAD_LIMIT));
    assert!((QUEUE_LIMIT * 9 / 10..=QUEUE_LIMIT).contains(&sizes().sum()));
    let has = |id| frames.iter().any(|it| it["payload"]["params"]["update"]["toolCallId"] == id);
    assert!(has(599) && !has(0) && events.len() < frames.len() && queue.is_idle());
}
