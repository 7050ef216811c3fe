//! The forms that a first journey does not pass, in the real binary.

use std::sync::Arc;

use beehive::model::agent::status::State;
use beehive::model::authority::command::{Action, Command};
use beehive::model::authority::signed::Signed;
use beehive::provider::loopback::{Loopback, REPLY};
use beehive::store::{Intent, now};
use nostr::ToBech32;

use super::open;
use super::pty::{ENTER, ESC, Pty, SHIFT_TAB};
use crate::assert_has;
use crate::providers::workspace::{PERSONAL_TOKEN, PRINCIPAL, Workspace, browser};
use crate::support::{Computer, Fleet};

/// At the question of how to sign in to a new provider `work`.
async fn adding_databricks() -> (Computer, Arc<Workspace>, Pty) {
    let computer = Computer::new().await;
    let workspace = Workspace::start().await;
    let mut pty = open(&computer);
    pty.at("press p to add", "p").await;
    pty.at("The service that has the models", "databricks\r").await;
    pty.at("with or without /v1", &format!("{}/?o=1\r", workspace.url)).await;
    pty.at("What runtimes will call it", "\x15work\r").await;
    pty.sees("sign in as yourself").await;
    (computer, workspace, pty)
}

/// Copies the link as a mouse does, by whole rows, and returns where its page sends the browser.
async fn follow_link(pty: &mut Pty) -> String {
    let link = |screen: &vt100::Screen| {
        let rows =
            screen.rows(0, screen.size().1.into()).skip_while(|row| !row.starts_with("http"));
        rows.take_while(|row| !row.starts_with(' ')).collect::<String>().trim().to_owned()
    };
    pty.until("the link", |screen| link(screen).ends_with("offline_access")).await;
    let page = browser().get(link(pty.parser.screen())).send().await.unwrap();
    page.headers()["location"].to_str().unwrap().into()
}

#[tokio::test]
async fn a_databricks_sign_in_ends_in_a_browser_here_or_by_a_pasted_address() {
    let (computer, workspace, mut pty) = adding_databricks().await;
    pty.press(ENTER);
    browser().get(follow_link(&mut pty).await).send().await.unwrap();
    pty.at("Added the provider work.", "e").await;
    assert_has!(computer.ok(&["provider", "models", "work"]).await, "databricks-gpt-5-5");

    workspace.expire_tokens();
    workspace.state.send_modify(|state| state.online_only = true);
    pty.at("sign in as yourself", ENTER).await;
    let back = follow_link(&mut pty).await;
    pty.press("http://localhost/?code=another\r");
    pty.sees("not from this sign-in").await;
    pty.paste(&back);
    pty.press(ENTER);
    pty.sees("Replaced the credential of work. Warning: the workspace gave no refresh").await;
    assert_has!(computer.ok(&["provider", "models", "work"]).await, "databricks-gpt-5-5");
    assert!(!pty.has_written("the-code"));
}

#[tokio::test]
async fn databricks_takes_a_principal_or_a_token_in_place_of_a_sign_in() {
    let (computer, workspace, mut pty) = adding_databricks().await;
    pty.press("principal\r");
    pty.at("Client id", &format!("{}\r", PRINCIPAL.0)).await;
    pty.at("Client secret", "wrong\r").await;
    pty.at("invalid_client", &format!("{}\r", PRINCIPAL.1)).await;
    pty.at("Added the provider work.", "e").await;
    pty.at("sign in as yourself", "token\r").await;
    pty.at("never to a harness", &format!("{PERSONAL_TOKEN}\r")).await;
    pty.sees("Replaced the credential of work.").await;
    let issued = workspace.state.borrow().issued.len();
    workspace.expire_tokens();
    assert_has!(computer.ok(&["provider", "models", "work"]).await, "databricks-gpt-5-5");
    assert_eq!(workspace.state.borrow().issued.len(), issued);
}

#[tokio::test]
async fn a_mesh_node_is_added_with_no_question_about_a_key() {
    let computer = Computer::new().await;
    let node = Loopback::start("").await.unwrap();
    let mut pty = open(&computer);
    pty.at("press p to add", "p").await;
    pty.at("The service that has the models", "mesh\r").await;
    pty.at("with or without /v1", &format!("\x15{}\r", node.url())).await;
    pty.at("What runtimes will call it", ENTER).await;
    pty.sees("Added the provider mesh.").await;
    assert_has!(computer.ok(&["provider", "list"]).await, node.url());
}

#[tokio::test]
async fn a_running_agent_uses_a_new_key_and_a_rejected_one_changes_nothing() {
    let computer = Computer::new().await;
    let provider = computer.add_fake_runtime().await;
    computer.start_agent("scout", "fake", &[]).await;
    let mut pty = open(&computer);
    pty.at("scout on", "1").await;
    pty.at("Controls", "\tj").await;
    pty.at("e new key", "e").await;
    pty.at("never to a harness", "the-next-key\r").await;
    pty.sees("nothing was stored").await;
    assert_eq!(computer.ask("scout", "model").await, REPLY);
    provider.expect_key("the-next-key");
    pty.press("the-next-key\r");
    pty.sees("Replaced the credential of p.").await;
    assert_eq!(computer.ask("scout", "model").await, REPLY);
}

#[tokio::test]
async fn a_message_that_an_agent_would_never_hear_is_refused() {
    let computer = Computer::new().await;
    computer.add_practice_runtime().await;
    computer.ok(&["agent", "add", "scout", "--runtime", "practice"]).await;
    let mut pty = open(&computer);
    pty.at("scout on", "c").await;
    pty.at("Chat with scout", "hello\r").await;
    pty.at("has never been started", ESC).await;
    pty.at("scout on", "s").await;
    pty.at("Started scout", "c").await;
    pty.at("Chat with scout", "once more\r").await;
    computer.until_logged("scout", "accepted the signed reply", 1).await;
}

#[tokio::test]
async fn an_owner_sets_up_a_console_and_sends_a_lost_command_again() {
    let Fleet { desk, hosts: [north, _], keys, .. } = &Fleet::new(|_| {}).await;
    north.add_practice_runtime().await;
    desk.ok(&["agent", "add", "scout", "--runtime", "practice", "--host", "north"]).await;
    let console = Computer::blank();
    let relay = desk.store().settings().unwrap().relay;
    // It holds its port, and refuses connections.
    let nobody = tokio::net::TcpSocket::new_v4().unwrap();
    nobody.bind("127.0.0.1:0".parse().unwrap()).unwrap();

    let mut pty = open(&console);
    pty.at("What is this computer for?", "console\r").await;
    pty.at("as wss://HOST", &format!("ws://{}\r", nobody.local_addr().unwrap())).await;
    pty.at("Use it anyway?", SHIFT_TAB).await;
    pty.at("as wss://HOST", &format!("\x15{relay}\r")).await;
    pty.at("owner-only files", ENTER).await;
    pty.sees("The owner's secret key").await;
    pty.paste(&keys.secret_key().to_bech32().unwrap());
    pty.press(ENTER);
    pty.at("Signed in. Press 2", "2").await;
    pty.at("scout on north", "c").await;
    pty.at("Chat with scout", "hello\r").await;
    pty.at("has never been started", ESC).await;
    pty.sees("scout on north").await;

    // What a command leaves that ends between recording a Start and sending it.
    let agent = desk.client().find_agent("scout").await.unwrap();
    let command = Command {
        id: uuid::Uuid::new_v4(),
        host: agent.host.key,
        agent: agent.key,
        revision: north.until("scout", |_| true).await.revision,
        expires: now() + Command::LIFETIME,
        action: Action::Start,
    };
    let host = agent.host.name;
    let command = Signed::new(command, keys);
    let intent = Intent { at: now(), agent: agent.name, host, command, receipt: None };
    console.store().put_intent(&intent).unwrap();
    pty.press("3");
    pty.at("No receipt has come", "r").await;
    pty.sees("The operation is done.").await;
    pty.sees("✓ done").await;
    assert_eq!(north.until("scout", |_| true).await.summary.state, State::Running);
}
