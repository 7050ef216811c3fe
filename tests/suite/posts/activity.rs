//! What the owner's Buzz client shows of a turn, and its Stop button and choice of model.

use std::sync::Arc;

use beehive::model::buzz::message::kind;
use beehive::provider::loopback::Answer;
use nostr::{Filter, Kind};
use serde_json::{Value, json};

use super::{command, saying, sending};
use crate::assert_has;
use crate::mentions::Scene;
use crate::support::sieve::Fault;
use crate::support::{BEEHIVE, Computer, Desktop};

fn is_event_of(frame: &Value, kind: u16) -> bool {
    frame[0] == "EVENT" && frame[1]["kind"] == kind
}

#[tokio::test]
async fn a_turn_is_shown_frame_by_frame_with_no_secret_and_its_usage_is_kept() {
    let computer = Computer::new().await;
    computer.write("w/README", "");
    computer.ok(&["workspace", "add", "w", "w", "--env", "API_KEY=sweet-honey"]).await;
    let scene = Scene::on(computer, &["--permissions", "allow", "--workspace", "w"]).await;
    let mut desktop = Desktop::open(&scene.owner, scene.agent).await;
    let mut printed = command("1", "cat .env", "completed");
    printed["rawOutput"] = format!("{}sweet-honey{}", "é".repeat(3998), "\"".repeat(99_000)).into();
    let updates = [printed, saying("It is swe"), saying("et-hon"), saying("ey, sweet")];
    let work = sending(&scene.computer, "work", &updates);
    let mention = scene.mention(&format!("side; {work}; token")).await;
    let end = desktop.in_turn(mention.id, "turn_completed").await;

    // An older desktop gets all of it too, since none came in a batch.
    assert_eq!(desktop.events, desktop.frames);
    let mut kinds: Vec<_> = desktop.events.iter().map(|it| it["kind"].as_str().unwrap()).collect();
    kinds.retain(|kind| *kind != "turn_liveness");
    kinds.dedup();
    let opening = ["turn_started", "session_resolved", "session_config_captured"];
    assert_eq!(kinds, [&opening[..], &["acp_write", "acp_read", "turn_completed"]].concat());
    assert!(desktop.frames.is_sorted_by(|one, next| one["seq"].as_u64() < next["seq"].as_u64()));
    let mut payload = async |kind| desktop.in_turn(mention.id, kind).await["payload"].clone();
    assert_eq!(payload("turn_started").await["threadRootEventId"], mention.id.to_hex());
    assert_eq!(payload("session_resolved").await["isNewSession"], true);
    let config = payload("session_config_captured").await;
    assert_eq!(config["configOptions"][0]["currentValue"], "the-model");
    let prompt = payload("acp_write").await;
    assert_eq!(prompt["method"], "session/prompt");
    assert_has!(prompt["params"]["prompt"][0]["text"], mention.text);
    assert_eq!(desktop.said(&end), "It is [API_KEY], sweet[token]");
    let call = desktop.updates(&end, "tool_call")[0];
    assert_eq!(call["rawInput"]["command"], "cat .env");
    // The cut is inside the secret's name, where its value was.
    assert_has!(call["rawOutput"], "é[API…[elided 91005 bytes]…");

    let filter = Filter::new().kind(Kind::from(kind::TURN_USAGE)).pubkey(scene.owner.key().0);
    let usage = desktop.decrypt(&scene.owner.event(filter, |_| true).await);
    let counts = json!({
        "inputTokens": 10, "cacheReadTokens": 4, "outputTokens": 3, "totalTokens": null, "costUsd": null,
    });
    assert_eq!((&usage["turn"], &usage["turnId"]), (&counts, &end["turnId"]));
    assert_eq!([&usage["harness"], &usage["stopReason"]], ["fake", "end_turn"]);

    let failing = scene.mention("tool; crash").await;
    let error = desktop.in_turn(failing.id, "turn_error").await;
    assert_has!(error["payload"]["error"], "something broke");
}

#[tokio::test]
async fn a_harness_with_its_own_key_shows_neither_that_nor_figures() {
    let computer = Computer::new().await;
    let definition = json!({
        "id": "own", "label": "Own", "contract": "acp", "profile": "system-prompt",
        "executable": std::path::Path::new(BEEHIVE).with_file_name("examples/fake-harness"),
        "env": { "FAKE_REPORT": "m", "VENDOR_KEY": "sixteen-bytes-of" },
    });
    computer.ok(&["harness", "add", &computer.write("own.json", definition.to_string())]).await;
    computer.ok(&["runtime", "add", "own", "--harness", "own", "--model", "m"]).await;
    let (agent, owner) = (computer.start_agent("a", "own", &[]).await, computer.owner().await);
    let mut desktop = Desktop::open(&owner, agent).await;
    let channel = owner.channel(&[agent]).await;
    let mention = owner.post(channel, "sh echo $VENDOR_KEY $FAKE_REPORT", &[agent]).await;
    let end = desktop.in_turn(mention.id, "turn_completed").await;
    assert_eq!(desktop.said(&end), "[VENDOR_KEY] m");
    let filter = Filter::new().kind(Kind::from(kind::TURN_USAGE)).pubkey(owner.key().0);
    let usage = desktop.decrypt(&owner.event(filter, |_| true).await);
    assert!(usage["turn"].is_null() && usage["deltaReliable"] == false, "{usage}");
}

#[tokio::test]
async fn what_a_relay_refuses_is_sent_once() {
    let (scene, sieve) = Scene::behind_sieve(Computer::blank(), &[]).await;
    let is_private =
        |frame: &Value| is_event_of(frame, kind::OBSERVER) || is_event_of(frame, kind::TURN_USAGE);
    sieve.set(Fault::Rejected(Arc::new(is_private), "restricted: unknown event kind"));
    scene.ask("say one").await;
    sieve.frames_until(scene.agent, |frame| is_event_of(frame, kind::TURN_USAGE)).await;
    scene.computer.until_logged("a", "Buzz will show no activity", 1).await;
    sieve.forget_frames();
    assert_eq!(scene.ask("say two").await, "answer: two");
    // A stopping agent sends at once all that it still means to.
    scene.computer.ok(&["agent", "stop", "a"]).await;
    scene.computer.ok(&["agent", "start", "a"]).await;
    let sent = sieve.frames_until(scene.agent, |frame| frame[0] == "AUTH").await;
    assert_eq!(sent.iter().filter(|frame| is_private(frame)).count(), 0);
    let log = scene.computer.ok(&["agent", "logs", "a"]).await;
    assert_eq!(log.matches("unknown event kind").count(), 1, "{log}");
}

#[tokio::test]
async fn a_rush_of_tools_comes_in_batches_and_an_answer_waits_for_no_frame() {
    let (scene, sieve) = Scene::behind_sieve(Computer::blank(), &["--permissions", "allow"]).await;
    let mut desktop = Desktop::open(&scene.owner, scene.agent).await;
    sending(&scene.computer, "rush", &[command("$n", &"x".repeat(300), "completed")]);
    let mention = scene.mention("dump rush 300; say done").await;
    let end = desktop.in_turn(mention.id, "turn_completed").await;
    assert_eq!((desktop.updates(&end, "tool_call").len(), &*desktop.said(&end)), (300, "done"));
    assert!(desktop.events.len() < 30, "{} events", desktop.events.len());
    // By these an older desktop still knows that the agent is working.
    assert_eq!(desktop.events[0]["kind"], "turn_started");
    assert_eq!(desktop.events.last(), Some(&end));

    // The relay gives no verdict on any frame.
    sieve.forget_frames();
    sieve.set(Fault::Withheld(Arc::new(|frame| is_event_of(frame, kind::OBSERVER))));
    assert_eq!(scene.ask("say one").await, "answer: one");
    sieve.frames_until(scene.agent, |frame| is_event_of(frame, kind::OBSERVER)).await;
    assert_eq!(scene.ask("say two").await, "answer: two");
    let sent = sieve.frames_until(scene.agent, |frame| frame[1]["content"] == "two").await;
    assert!(!sent.iter().any(|frame| frame[0] == "AUTH"), "it waited for a new connection");
}

#[tokio::test]
async fn stop_ends_one_thread_or_a_channel_and_only_once() {
    let scene = Scene::new(&[]).await;
    let mut desktop = Desktop::open(&scene.owner, scene.agent).await;
    let (one, two) = (scene.mention("wait").await, scene.mention("wait").await);
    desktop.in_turn(one.id, "acp_write").await;
    desktop.in_turn(two.id, "acp_write").await;
    let of_thread = |root: nostr::EventId| json!({ "type": "cancel_thread_turn", "channelId": scene.channel, "threadRootId": root });
    let of_channel = json!({ "type": "cancel_turn", "channelId": scene.channel });
    assert_eq!(desktop.order(of_thread(one.id), &[]).await.1["status"], "sent");
    assert_eq!(scene.outcome(&one).await, "cancelled: Cancelled.");
    desktop.in_turn(one.id, "turn_completed").await;
    let answer = desktop.in_turn(one.id, "acp_read").await;
    assert_eq!(answer["payload"]["result"]["stopReason"], "cancelled");
    assert_eq!(desktop.order(of_thread(one.id), &[]).await.1["status"], "no_active_turn");
    let (stop, result) = desktop.order(of_channel.clone(), &[]).await;
    assert_eq!(result["status"], "sent", "the other thread's turn was still running");
    assert_eq!(scene.outcome(&two).await, "cancelled: Cancelled.");

    scene.crash_and_return().await;
    let three = scene.mention("wait").await;
    desktop.in_turn(three.id, "acp_write").await;
    scene.owner.link.publish(&stop).await.unwrap();
    scene.owner.link.publish(&desktop.sign(&of_channel, 250)).await.unwrap();
    // Frames are judged in order.
    assert_eq!(desktop.order(of_thread(one.id), &[]).await.1["status"], "no_active_turn");
    assert_eq!(desktop.frames.iter().filter(|it| it["kind"] == "control_result").count(), 4);
    assert_eq!(scene.computer.until("a", |_| true).await.turns.len(), 1);
    let why = scene.computer.ok(&["agent", "why", "a"]).await;
    assert_has!(why, "(Stop, in Buzz)", "older than this run");

    // A turn that goes with its agent does not stay shown as working.
    scene.computer.ok(&["agent", "stop", "a"]).await;
    desktop.in_turn(three.id, "turn_completed").await;
}

#[tokio::test]
async fn a_model_is_switched_only_to_a_runtime_of_the_hosts_that_proves_itself() {
    let scene = Scene::new(&[]).await;
    let computer = &scene.computer;
    computer.add_fake_variant("liar", "the-model", "the-model").await;
    for (name, harness, model) in [("big", "fake", "big-model"), ("odd", "liar", "odd-model")] {
        let add = ["runtime", "add", name, "--harness", harness, "--provider", "p", "--unlisted"];
        computer.ok(&[&add[..], &["--model", model]].concat()).await;
    }
    let mut desktop = Desktop::open(&scene.owner, scene.agent).await;
    let to =
        |model| json!({ "type": "switch_model", "channelId": scene.channel, "modelId": model });
    let model_in_use = async || {
        assert_has!(scene.ask("model").await, "answer: ");
        scene.provider.requests().pop().unwrap().model
    };
    assert_eq!(model_in_use().await, "the-model");
    assert_eq!(desktop.order(to("dear-model"), &[]).await.1["status"], "unsupported_model");
    let (_, refused) = desktop.order(to("odd-model"), &["sent"]).await;
    assert_eq!(refused["status"], "failure");
    assert_has!(refused["error"], "the-model");
    assert_eq!(computer.until("a", |_| true).await.next.runtime.as_str(), "fake");

    // A client offers the switch while a turn runs, and that turn still gets its answer.
    scene.provider.once(Answer::Hang);
    let running = scene.mention("model").await;
    scene.provider.request(1).await;
    let (switch, sent) = desktop.order(to("big-model"), &[]).await;
    assert_eq!(sent["status"], "sent");
    scene.provider.release();
    desktop.frame(|frame| frame["payload"]["status"] == "switched").await;
    assert_has!(scene.outcome(&running).await, "answer: ");
    assert_eq!(model_in_use().await, "big-model");
    assert_has!(computer.ok(&["agent", "logs", "a"]).await, "command: save", "command: restart");

    computer.ok(&["agent", "save", "a", "--runtime", "fake"]).await;
    let (_, pending) = desktop.order(to("odd-model"), &[]).await;
    assert_has!(pending["error"], "saved changes", "beehive agent restart a");
    computer.ok(&["agent", "restart", "a"]).await;
    assert_eq!(model_in_use().await, "the-model");
    scene.owner.link.publish(&switch).await.unwrap();
    assert_eq!(desktop.order(to("the-model"), &[]).await.1["status"], "switched");
    assert_eq!(model_in_use().await, "the-model");
}
