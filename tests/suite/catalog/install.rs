//! Installs that fail. Those that work run the real npm, in `tests/harnesses`.

use super::{computer, inspect, node, script};
use crate::assert_has;

const INSTALL: &[&str] = &["harness", "install", "claude"];

#[tokio::test]
async fn node_is_checked_before_anything_is_written() {
    let computer = computer().await;
    let ran = computer.path("npm ran");
    script(&computer, "bin/npm", &format!(": >{ran:?}"));
    assert_has!(computer.fails(INSTALL).await, "`node` was not found", "install Node 22 or later");

    let broken = script(&computer, "bin/node", "echo 'Library not loaded: libicu' >&2; exit 1");
    let old = node(&computer, "more/bin/node", "21.7.3");
    let error = computer.fails(INSTALL).await;
    assert_has!(
        error,
        broken,
        "Library not loaded: libicu",
        format!("{old} is Node 21.7.3"),
        "install Node 22 or later"
    );
    assert!(!ran.exists() && !computer.layout().harnesses().exists());
}

#[tokio::test]
async fn an_install_that_fails_says_why_and_leaves_nothing() {
    let computer = computer().await;
    node(&computer, "bin/node", "22.0.0");
    assert_has!(computer.fails(INSTALL).await, "has no npm");
    let adapter = "node_modules/@agentclientprotocol/claude-agent-acp/dist";
    let unusable = format!(
        "mkdir -p {adapter}; cd {adapter}; printf '#!/bin/sh\\necho torn >&2; exit 1' >index.js; chmod +x index.js"
    );
    for (npm, error) in [
        (
            "mkdir node_modules; echo 'npm error code ENOSPC' >&2; exit 1",
            "exited with status 1: code ENOSPC",
        ),
        ("exit 0", "has no executable file dist/index.js"),
        (&unusable, "torn"),
    ] {
        script(&computer, "bin/npm", npm);
        assert_has!(computer.fails(INSTALL).await, "cannot install `claude`", error);
        let left = computer.layout().harnesses().join("claude").read_dir().unwrap();
        assert_eq!(left.map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(), ["lock"]);
    }
    assert_eq!(inspect(&computer, "claude").await["state"], "missing");
    assert_has!(
        computer.fails(&["harness", "remove", "claude"]).await,
        "neither a custom harness nor"
    );
}
