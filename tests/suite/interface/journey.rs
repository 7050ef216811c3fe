//! The real binary, driven as a user would.

use std::path::Path;

use beehive::client::ThisComputer;
use beehive::provider::loopback::{Loopback, REPLY};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use nostr::{Keys, ToBech32};
use serde_json::json;

use super::open;
use super::pty::{ENTER, ESC, Pty, SHIFT_TAB};
use crate::assert_has;
use crate::support::git::{repository, sh};
use crate::support::{BEEHIVE, Computer};

#[tokio::test]
async fn a_new_user_gets_from_an_empty_folder_to_a_branch_to_review() {
    const KEY: &str = "sk-7Qz9Xw4Vb2Nm";
    let computer = Computer::blank();
    let provider = Loopback::start(KEY).await.unwrap();
    provider.list_models(&["a-model", "the-model", "the-model-mini"]);
    let mut pty = open(&computer);

    pty.at("What is this computer for?", ENTER).await;
    pty.at("the computer's own name", "desk\r").await;
    pty.sees("whoever steers").await;
    let nsec = Keys::generate().secret_key().to_bech32().unwrap();
    pty.paste(&nsec);
    pty.press(ENTER);
    pty.at("that is a secret key", "\x15\r").await;
    pty.at("as wss://HOST", ENTER).await;
    pty.at("owner-only files", "file\r").await;
    pty.at("to add one later", "\x15\r").await;
    pty.at("press p to add", "p").await;

    pty.at("The service that has the models", "compatible\r").await;
    pty.at("with or without /v1", &format!("{}\r", provider.url())).await;
    pty.at("The request format", ENTER).await;
    pty.at("What runtimes will call it", "\x15quick\r").await;
    pty.at("never to a harness", "sk-wrong\r").await;
    pty.sees("nothing was stored").await;
    pty.paste(&format!("{KEY}\r\n"));
    pty.at(&"•".repeat(KEY.len()), ENTER).await;
    pty.sees("Added the provider quick").await;

    // The suite has no real harness, so it stands in for one that is installed.
    let env = json!({
        "FAKE_URL": "{{gateway_url}}", "FAKE_TOKEN": "{{gateway_token}}", "FAKE_REPORT": "{{model}}", "FAKE_REQUEST": "{{model}}",
    });
    let definition = json!({
        "id": "scripted", "label": "Scripted", "contract": "acp", "profile": "system-prompt", "env": env,
        "executable": Path::new(BEEHIVE).with_file_name("examples/fake-harness"), "dialects": ["openai-chat"],
    });
    computer.ok(&["harness", "add", &computer.write("harness.json", definition.to_string())]).await;
    pty.press("r");
    pty.at("missing, can be installed", "scripted\r").await;
    pty.at("Those that serve", ENTER).await;
    pty.at("the-model-mini", "mini\r").await;
    pty.at("A runtime never changes", SHIFT_TAB).await;
    pty.at("Type to search", "the-model\r").await;
    pty.at("A runtime never changes", ENTER).await;

    let site = repository(&computer.path("site"));
    sh(&site, "echo {} | tee package.json > package-lock.json; git add -A; git commit -qm Lock");
    pty.at("press w to add", "w").await;
    pty.at("when an agent is given it", "site\r").await;
    pty.at("A folder, or a Git URL", &format!("{}\r", site.display())).await;
    pty.at("would prepare each checkout", ENTER).await;
    pty.at("press 2 for Agents", "f").await;
    pty.at("The server that has your repositories", "gitea\r").await;
    pty.at("Its front page", "http://127.0.0.1:9\r").await;
    pty.at("What to call the forge", ENTER).await;
    pty.at("It must be able to push", &format!("{KEY}\r")).await;
    pty.at("Added the forge gitea", "2n").await;
    pty.at("scripted with the-model ", ENTER).await;
    pty.at("Where it works", ENTER).await;
    pty.at("mention it by", "scout\r").await;
    pty.sees("Created scout").await;
    pty.at("scout on desk", "s").await;
    pty.at("Started scout", "c").await;
    pty.at("A new thread", "model\r").await;
    pty.at(REPLY, "tool; sh git commit -q --allow-empty -m Tidy && git push -q && echo done\r")
        .await;
    pty.at("Pushed the branch", ESC).await;
    assert_eq!(sh(&site, "git log --format=%s --branches='beehive/*' --not main"), "Tidy");
    pty.at("enforced by the gateway", "q").await;

    assert!(pty.ends().await.success());
    assert!(!pty.has_written(&KEY[3..9]) && !pty.has_written(&nsec[5..15]));
    assert!(pty.has_written("\x1b[38;5;"));
    assert_eq!(computer.json(&["service", "status"]).await["state"], "running");
    assert_eq!(computer.ask("scout", "say still here").await, "still here");
}

#[tokio::test]
async fn the_owner_steers_an_agent_and_a_stopped_service_stays_stopped() {
    let computer = Computer::new().await;
    let _provider = computer.add_fake_runtime().await;
    computer.start_agent("scout", "fake", &["--permissions", "ask"]).await;
    let mut pty = open(&computer);

    pty.at("tokens today", "c").await;
    pty.at("A new thread", "permission make tea\r").await;
    pty.at("^R review", "\x12").await;
    pty.at("this once", "approve\r").await;
    pty.at("allow_once", ESC).await;

    pty.at("e edit profile", "e").await;
    pty.at("Its instructions", "Be quiet.\rq?\x13").await;
    pty.at("Press r to restart", "r").await;
    pty.at("Restart it?", ENTER).await;
    pty.at("Nothing was changed", "r").await;
    pty.at("Restart it?", "y\r").await;
    pty.sees("Started scout").await;
    assert_eq!(computer.ask("scout", "profile").await, r#""Be quiet.\nq?""#);

    pty.press("o");
    pty.at("a copy of the selected one", "new\r").await;
    pty.at("Shift-Tab back", "night\r").await;
    pty.at("Next (night)", "l").await;
    pty.at("stored the mention", "3").await;
    pty.at("restart scout", "4").await;
    pty.at("bundled with Beehive", "1x").await;

    pty.at("Stop the service?", "y\r").await;
    pty.at("○ service stopped", "2").await;
    pty.at("start it on This host", "l").await;
    pty.at("The service is stopped.", "3").await;
    pty.at("restart scout", "q").await;
    assert!(pty.ends().await.success());
    assert!(ThisComputer::service_status(&computer.layout()).await.unwrap().is_none());
}

#[tokio::test]
async fn no_color_is_honoured_and_a_signal_restores_the_terminal() {
    let mut computer = Computer::blank();
    computer.env.push(("NO_COLOR", "1".into()));
    let mut pty = open(&computer);
    pty.sees("› host").await;
    let screen = pty.parser.screen();
    let cells = || (0..40).flat_map(|row| (0..120).filter_map(move |at| screen.cell(row, at)));
    assert!(cells().all(|cell| cell.fgcolor() == vt100::Color::Default));
    assert!(cells().any(|cell| cell.inverse() && cell.contents() == "›"));
    kill(Pid::from_raw(pty.child.id().unwrap() as i32), Signal::SIGTERM).unwrap();
    assert!(pty.ends().await.success());
    assert!(!computer.path("state").exists());
}

/// It runs itself again, in a terminal, to be the program that panics.
#[tokio::test]
async fn a_panic_restores_the_terminal() {
    const INNER: &str = "BEEHIVE_TEST_PANICS";
    if std::env::var_os(INNER).is_some() {
        let _takeover = beehive::tui::FullScreen::begin().unwrap();
        let _ = std::thread::spawn(|| panic!("a bug in another thread")).join();
        return;
    }
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    command.args(["a_panic_restores_the_terminal", "--nocapture"]).env_clear().env(INNER, "1");
    let mut pty = Pty::run(command);
    pty.sees("a bug in another thread").await;
    assert!(pty.has_written("\x1b[?1049h"));
    assert_eq!(pty.ends().await.code(), Some(101));
}

#[tokio::test]
async fn without_a_terminal_it_prints_the_help() {
    assert_has!(Computer::blank().fails(&[]).await, "Usage: beehive", "agent");
}
