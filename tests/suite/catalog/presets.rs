use std::collections::BTreeMap;

use serde_json::Value;

use super::{computer, inspect, script};
use crate::assert_has;
use crate::support::Computer;
use crate::support::real::locate;

/// Each id, and its program. Amp has a CLI besides; Pi, the tenth, has a contract.
const PRESETS: [(&str, &str); 9] = [
    ("amp", "amp-acp"),
    ("cursor", "cursor-agent"),
    ("devin", "devin"),
    ("grok", "grok"),
    ("hermes", "hermes-acp"),
    ("kimi", "kimi"),
    ("omp", "omp"),
    ("openclaw", "openclaw"),
    ("opencode", "opencode"),
];

async fn listed(computer: &Computer) -> BTreeMap<String, Value> {
    let reports: Vec<Value> =
        serde_json::from_value(computer.json(&["harness", "list"]).await).unwrap();
    reports.into_iter().map(|report| (report["id"].as_str().unwrap().into(), report)).collect()
}

#[tokio::test]
async fn every_preset_shows_each_of_its_states_and_none_starts() {
    let computer = computer().await;
    let before = listed(&computer).await;
    let ran = computer.path("ran");
    let paths = PRESETS
        .map(|(_, program)| script(&computer, &format!("bin/{program}"), &format!(": >{ran:?}")));
    assert_eq!(inspect(&computer, "amp").await["detail"], "the CLI `amp` was not found");
    script(&computer, "bin/amp", "");
    let after = listed(&computer).await;

    for ((id, program), path) in PRESETS.into_iter().zip(paths) {
        assert_eq!(before[id]["state"], "missing");
        assert_has!(before[id]["detail"], program);
        assert_has!(before[id]["fix"], before[id]["install_url"].as_str().unwrap(), "https://");
        assert_eq!(after[id]["state"], "diagnostic-only");
        assert_eq!(after[id]["programs"][0]["path"], path);
        let add = ["runtime", "add", "r", "--harness", id, "--model", "m"];
        assert_has!(computer.fails(&add).await, "can only be inspected");
        assert_has!(locate(&computer, id).await.unwrap_err(), "is diagnostic-only");
    }
    assert_has!(
        computer.fails(&["harness", "install", "devin"]).await,
        "has no npm package",
        "https://"
    );
    assert!(!ran.exists());

    std::fs::remove_file(computer.path("bin/amp-acp")).unwrap();
    assert_eq!(inspect(&computer, "amp").await["detail"], "the adapter `amp-acp` was not found");
}
