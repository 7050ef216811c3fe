//! A probe that times out or cannot be run gives no verdict, and none is remembered.

use beehive::contract::Registry;
use beehive::discovery::{self, Installation, LocateError};
use beehive::keeper::Launcher;
use beehive::store::AsyncStore;

use super::{NEW, computer, inspect, node, node_script, script};
use crate::assert_has;
use crate::support::{BEEHIVE, Computer};

/// As a service does it. No probe can be run with a `keeper` that is not Beehive.
async fn locate(
    computer: &Computer,
    harness: &str,
    keeper: &str,
) -> Result<Installation, LocateError> {
    let layout = computer.layout();
    let registry = Registry::load(&layout, &computer.store()).unwrap();
    let resolved = registry.resolve(&harness.parse().unwrap()).await.unwrap();
    let db = AsyncStore::start(computer.store()).unwrap();
    discovery::locate(&layout, &db, &Launcher::new(keeper.into()).hiding(&layout), &resolved).await
}

/// Hangs for as long as there is a file of its name with `.busy` added.
const WHEN_BUSY: &str = r#"[ -e "$0.busy" ] && sleep 1000000"#;

#[tokio::test]
async fn a_probe_that_cannot_be_run_is_told_from_a_verdict() {
    let computer = computer().await;
    script(&computer, "bin/goose", "echo 0.0.1");
    assert_eq!(inspect(&computer, "goose").await["state"], "incompatible");
    let old = locate(&computer, "goose", BEEHIVE).await;
    assert!(matches!(old, Err(LocateError::Incompatible(_))), "{old:?}");

    script(&computer, "bin/goose", &format!("echo {NEW}"));
    let not_run = locate(&computer, "goose", "/no/such/keeper").await.unwrap_err();
    assert!(matches!(not_run, LocateError::Passing(_)), "{not_run:?}");
    assert_has!(not_run, "could not be checked", "try again", "beehive harness inspect goose");
    assert_eq!(locate(&computer, "goose", BEEHIVE).await.unwrap().version().unwrap(), NEW);

    let executable = script(&computer, "bin/mine", "");
    let definition = serde_json::json!({ "id": "mine", "label": "Mine", "executable": executable, "contract": "diagnostic" });
    computer.ok(&["harness", "add", &computer.write("mine.json", definition.to_string())]).await;
    std::fs::remove_file(executable).unwrap();
    let gone = locate(&computer, "mine", BEEHIVE).await;
    assert!(matches!(gone, Err(LocateError::Missing(_))), "{gone:?}");
}

#[tokio::test]
async fn a_launch_whose_probe_times_out_may_be_tried_again() {
    let computer = computer().await;
    script(&computer, "bin/goose", "echo 1000.0.0");
    assert_eq!(inspect(&computer, "goose").await["state"], "available");
    script(&computer, "bin/goose", &format!("{WHEN_BUSY}\necho {NEW}"));
    let busy = computer.write("bin/goose.busy", "");
    let timed_out = locate(&computer, "goose", BEEHIVE).await;
    assert!(matches!(timed_out, Err(LocateError::Passing(_))), "{timed_out:?}");

    std::fs::remove_file(busy).unwrap();
    assert_eq!(locate(&computer, "goose", BEEHIVE).await.unwrap().version().unwrap(), NEW);
}

#[tokio::test]
async fn a_survey_that_times_out_leaves_what_was_found_before() {
    let computer = computer().await;
    script(&computer, "bin/goose", &format!("{WHEN_BUSY}\necho {NEW}"));
    assert_eq!(inspect(&computer, "goose").await["state"], "available");
    computer.write("bin/goose.busy", "");
    assert_has!(inspect(&computer, "goose").await["detail"], "without an answer");
    assert_eq!(locate(&computer, "goose", BEEHIVE).await.unwrap().version().unwrap(), NEW);
}

#[tokio::test]
async fn an_optional_program_that_timed_out_is_probed_again() {
    let computer = computer().await;
    script(&computer, "bin/codex-acp", &format!("echo {NEW}"));
    script(&computer, "bin/bundled-codex", &format!("{WHEN_BUSY}\necho {NEW}"));
    let busy = computer.write("bin/bundled-codex.busy", "");
    let report = inspect(&computer, "codex").await;
    assert_eq!(report["state"], "available");
    assert_has!(report["notes"][0], "`bundled-codex` is not used", "without an answer");

    std::fs::remove_file(busy).unwrap();
    assert_eq!(locate(&computer, "codex", BEEHIVE).await.unwrap().found().len(), 2);
}

#[tokio::test]
async fn a_node_that_timed_out_is_asked_again() {
    let computer = computer().await;
    node_script(&computer, "bin/goose", NEW);
    let real = node(&computer, "preferred/bin/node", "24.0.0");
    script(&computer, "bin/node", &format!("{WHEN_BUSY}\nexec {real} \"$@\""));
    node(&computer, "more/bin/node", "22.0.0");
    let busy = computer.write("bin/node.busy", "");
    assert_has!(inspect(&computer, "goose").await["programs"][0]["reported"], "on 22.0.0");

    std::fs::remove_file(busy).unwrap();
    let found = locate(&computer, "goose", BEEHIVE).await.unwrap().found();
    assert_has!(found[0].probe_output.as_ref().unwrap(), "on 24.0.0");
}
