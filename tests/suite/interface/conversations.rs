//! A repository is offered, and an agent's work in it is read and removed.

use super::open;
use super::pty::ENTER;
use crate::conversation_commands::add_repository;
use crate::support::Computer;

#[tokio::test]
async fn a_workspace_is_added_by_url_and_a_conversations_work_is_removed_only_after_a_yes() {
    let computer = Computer::new().await;
    let _provider = computer.add_fake_runtime().await;
    add_repository(&computer, "app").await;
    let mut pty = open(&computer);
    pty.at("No agents yet", "1w").await;
    pty.at("What to call it", "cloned\r").await;
    pty.at("a Git URL", &format!("file://{}\r", computer.path("app").display())).await;
    pty.sees("Added the workspace cloned").await;

    computer.start_agent("bee", "fake", &["--workspace", "cloned"]).await;
    computer.ask("bee", "sh seq 77 78 > new.txt; say done").await;
    pty.press("5");
    pty.at("+78", "d").await;
    pty.at("(1 changed file)", ENTER).await;
    pty.at("Nothing was changed", "d").await;
    pty.at("(1 changed file)", "yes\r").await;
    pty.sees("No conversations yet").await;
    assert!(computer.store().conversations(None).unwrap().is_empty());
}
