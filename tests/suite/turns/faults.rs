//! A turn that meets a fault of its provider.

use std::path::Path;

use beehive::provider::loopback::{Answer, REPLY};
use serde_json::json;

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::{BEEHIVE, Computer};

const WAITING: &str = "Waiting for the provider";

#[tokio::test]
async fn a_turn_waits_out_faults_after_a_tool_and_says_so_once() {
    let scene = Scene::new(&[]).await;
    for status in [529, 429, 500] {
        scene.provider.once(Answer::Fail { status, retry_after: None });
    }
    assert_eq!(scene.ask("tool; done; model").await, format!("answer: {REPLY}"));
    assert_eq!(scene.provider.requests().len(), 4);
    let log = scene.computer.until_logged("a", WAITING, 1).await;
    assert_eq!(log.matches(WAITING).count(), 1);
    assert_has!(log, "overloaded", "loopback failure 529");
}

#[tokio::test]
async fn a_cancel_a_deadline_and_a_stop_each_end_the_wait() {
    let scene = Scene::new(&[]).await;
    scene.limit("cancel", 1).await;
    scene.provider.always(Answer::Fail { status: 529, retry_after: Some(500) });
    let cancelled = scene.mention("tool; done; model").await;
    let told = scene.owner.notice(cancelled.thread(), "progress").await;
    assert_has!(told.text, WAITING, "overloaded", "in 500 s");
    scene.follow(&cancelled, "!cancel").await;
    assert_has!(scene.outcome(&cancelled).await, "cancelled: ");

    let stopped = scene.mention("tool; done; model").await;
    scene.computer.until_logged("a", WAITING, 2).await;
    scene.computer.ok(&["agent", "stop", "a"]).await;
    assert_has!(scene.outcome(&stopped).await, "interrupted: ", "stopped");
    scene.computer.ok(&["agent", "start", "a"]).await;

    // The wait is no silence of the harness's.
    scene.limit("silence", 2).await;
    scene.limit("turn", 4).await;
    assert_has!(scene.ask("tool; done; model").await, "did not finish within 4 s");
    assert_eq!(scene.provider.requests().len(), 3);
}

#[tokio::test]
async fn a_fault_that_outlasts_the_limit_gets_one_notice_with_the_providers_words() {
    let scene = Scene::new(&[]).await;
    scene.limit("retry", 1).await;
    scene.provider.always(Answer::Refuse { status: 529, message: "Come back tomorrow".into() });
    assert_has!(scene.ask("tool; done; model").await, "interrupted: ", "Come back tomorrow");
}

#[tokio::test]
async fn a_session_that_has_grown_too_long_gives_way_to_a_fresh_one() {
    let scene = Scene::new(&[]).await;
    let too_long = Answer::Refuse { status: 400, message: "prompt is too long".into() };
    let first = scene.mention("session").await;
    let old = scene.outcome(&first).await;
    scene.provider.once(too_long.clone());
    let fresh = scene.outcome(&scene.follow(&first, "model; session").await).await;
    assert_has!(fresh, "answer: ");
    assert_ne!(fresh, old);

    // After a tool it is not run again, but the next mention has a fresh session.
    scene.provider.once(too_long);
    let cut = scene.follow(&first, "tool; done; model").await;
    assert_has!(scene.outcome(&cut).await, "interrupted: ", "prompt is too long");
    let next = scene.outcome(&scene.follow(&first, "session").await).await;
    assert!(next.starts_with("answer: ") && next != fresh, "{next}");
}

#[tokio::test]
async fn on_its_own_sign_in_a_harness_is_told_to_go_on() {
    let computer = Computer::new().await;
    let executable = Path::new(BEEHIVE).with_file_name("examples/fake-harness");
    let definition = json!({
        "id": "own", "label": "own", "contract": "acp", "profile": "system-prompt",
        "executable": executable, "env": { "FAKE_REPORT": "{{model}}" },
    });
    computer.ok(&["harness", "add", &computer.write("own.json", definition.to_string())]).await;
    computer.ok(&["runtime", "add", "own", "--harness", "own", "--model", "m"]).await;
    computer.start_agent("a", "own", &[]).await;
    let faults = [
        ("say", "529 Overloaded"),
        ("say", "Rate limit. Try again in 20ms."),
        ("tool", "Connection lost"),
    ];
    for (n, (first, error)) in faults.into_iter().enumerate() {
        // It answers `re:` to a prompt that has no steps, as the second has none.
        assert_has!(computer.ask("a", &format!("{first}; done; error {error}")).await, "re:");
        assert_has!(computer.until_logged("a", WAITING, n + 1).await, &error[..10]);
    }
}
