//! `beehive init` on a terminal, with the real harness.

use beehive::provider::loopback::{Loopback, REPLY};

use crate::pty::{ENTER, Pty};
use crate::support::{Computer, git};

#[tokio::test]
async fn one_command_leads_from_nothing_to_an_answer() {
    let mut computer = Computer::blank();
    computer.give_real_harnesses();
    let provider = Loopback::start("the-key").await.unwrap();
    provider.list_models(&["claude-sonnet-5-5"]);
    let project = git::repository(&computer.path("user/shop"));
    let mut pty = Pty::shell(&computer, &project, &["init", "--secrets", "file"]);
    pty.at("Set up a first agent now?", ENTER).await;
    pty.at("A number or a name", "claude\r").await;
    pty.at("at an address of yours", "openai-compatible\r").await;
    pty.at("Its address:", &format!("{}\r", provider.url())).await;
    pty.at("(hidden):", "the-key\r").await;
    pty.at("A number or an exact id", ENTER).await;
    pty.at("Let it work on", ENTER).await;
    pty.at("The agent's name", ENTER).await;
    pty.at("Ask bee something", "What is this?\r").await;
    pty.sees(REPLY).await;
    assert!(pty.ends().await.success());
    assert_eq!(provider.requests()[0].model, "claude-sonnet-5-5");
}
