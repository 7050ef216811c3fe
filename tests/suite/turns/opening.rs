//! A worker that does not come up is tried again. Only drift ends a run.

use std::os::unix::fs::PermissionsExt;

use beehive::model::agent::status::State;
use serde_json::json;

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::{BEEHIVE, Computer};

#[tokio::test]
async fn an_error_from_the_harness_while_it_starts_is_tried_again() {
    let scene = Scene::new(&[]).await;
    for method in ["initialize", "session/new"] {
        scene.computer.cue("start", format!("refuse {method}"));
        // The run sleeps until its next mention.
        scene.crash_and_return().await;
        let mention = scene.mention("hello").await;
        scene.computer.until_logged("a", &format!("refused {method}: not just now"), 1).await;
        scene.computer.cue("start", "");
        assert_eq!(scene.outcome(&mention).await, "answer: re: hello");
    }
}

#[tokio::test]
async fn evidence_of_another_model_ends_the_run() {
    let scene = Scene::new(&[]).await;
    scene.computer.cue("start", "report another-model");
    scene.crash_and_return().await;
    assert_has!(scene.ask("hello").await, "failure: ", "another-model");
    scene.computer.until("a", |detail| detail.summary.state == State::Stopped).await;
    assert!(!scene.computer.home_file(scene.agent, "prompted").exists());
}

#[tokio::test]
async fn a_probe_that_times_out_is_tried_again() {
    let mut computer = Computer::new().await;
    computer.env.push(("BEEHIVE_SEARCH_PATH", computer.path("bin").into()));
    let program = |name: &str, text: &str| {
        let staged = computer.write("bin/staged", text);
        std::fs::set_permissions(&staged, PermissionsExt::from_mode(0o700)).unwrap();
        std::fs::rename(staged, computer.path(name)).unwrap();
        computer.path(name)
    };
    let node =
        "#!/bin/sh\n[ \"$1\" = -p ] && echo 999.0.0 && echo \"$0\" && exit\nexec /bin/sh \"$@\"\n";
    program("bin/node", node);
    let harness = format!("#!/usr/bin/env node\nexec '{BEEHIVE}' practice-agent\n");
    let definition = json!({
        "id": "h", "label": "H", "contract": "acp", "profile": "system-prompt",
        "executable": program("bin/harness", &harness),
    });
    computer.ok(&["harness", "add", &computer.write("h.json", definition.to_string())]).await;
    computer.ok(&["runtime", "add", "r", "--harness", "h", "--model", "none"]).await;
    computer.start_agent("a", "r", &[]).await;
    computer.ok(&["service", "stop"]).await;

    program("bin/node", "#!/bin/sh\nexec sleep 1000\n");
    computer.ok(&["service", "start"]).await;
    let mending = async {
        computer.until_logged("a", "could not be checked", 1).await;
        program("bin/node", node);
    };
    assert_has!(tokio::join!(computer.ask("a", "hello"), mending).0, "You said “hello”");
}
