//! The interface is not Rust's alone.

use tokio::process::Command;

use super::author::finish;
use crate::assert_has;
use crate::support::{Computer, repository};

#[tokio::test]
async fn a_contract_in_python_passes_the_kit_and_installs() {
    let example = repository().join("plugins/examples/python");
    finish(&mut Command::new(example.join("make"))).await.ok();
    let (computer, example) = (Computer::new().await, example.to_str().unwrap());
    // A debug build may need longer than usual to compile a whole interpreter.
    let report = finish(&mut computer.command(&["plugin", "test", example])).await.ok();
    assert_has!(report, "opencode-python-openai-chat.json", "wrong model");
    assert_has!(
        computer.ok(&["plugin", "install", example, "--yes"]).await,
        "Installed `opencode-python`"
    );
}
