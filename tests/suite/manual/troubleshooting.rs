//! Provokes each message that `docs/troubleshooting.md` quotes.

use std::os::unix::fs::PermissionsExt;

use beehive::model::Key;
use beehive::provider::loopback::Answer;
use beehive::relay::embedded::{Options, Server};
use nostr::Keys;

use crate::support::{Computer, repository};

#[tokio::test]
async fn every_quoted_message_is_one_that_the_binary_prints() {
    let (a, b, c, d, e) = tokio::join!(setting_up(), starting(), answering(), relays(), folders());
    let printed = [a, b, c, d, e].concat().join("\n");
    let page = std::fs::read_to_string(repository().join("docs/troubleshooting.md")).unwrap();
    let cells = page.lines().filter_map(|row| Some(row.strip_prefix("| `")?.split_once("` |")?.0));
    let messages: Vec<_> = cells.filter(|cell| !cell.starts_with("beehive ")).collect();
    assert!(messages.len() > 20, "{messages:?}");
    for message in messages {
        let is_in = |line: &str| {
            message.split('…').try_fold(line, |rest, part| Some(rest.split_once(part)?.1)).is_some()
        };
        assert!(printed.lines().any(is_in), "{message:?} is not in:\n{printed}");
    }
}

/// All that a command prints, whether or not it succeeds.
async fn said(computer: &Computer, line: &str) -> String {
    let ran = computer.run(&line.split(' ').collect::<Vec<_>>(), "").await;
    ran.stdout + &ran.stderr
}

async fn setting_up() -> Vec<String> {
    let mut computer = Computer::blank();
    let nowhere = computer.path("nowhere");
    computer.env.extend([
        ("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}", nowhere.display()).into()),
        ("BEEHIVE_SEARCH_PATH", nowhere.into()),
    ]);
    let mut printed = vec![said(&computer, "agent list").await, said(&computer, "init").await];
    computer.init(&[]).await;
    for line in [
        "init",
        "service status",
        "harness install claude",
        "workspace add all .",
        "runtime add r --harness claude --model m",
        "runtime add r --harness claude --model other",
        "agent add a --runtime r",
        "agent start a",
        "ask a hello",
        "agent why a",
        "runtime retire r",
        "agent start a",
        "logout --yes",
        "agent start a",
    ] {
        printed.push(said(&computer, line).await);
    }
    printed
}

async fn starting() -> Vec<String> {
    let computer = Computer::new().await;
    let _provider = computer.add_fake_runtime().await;
    computer.add_fake_variant("reporting", "another", "{{model}}").await;
    computer.add_fake_variant("requesting", "{{model}}", "another").await;
    computer.ok(&["agent", "add", "a", "--runtime", "reporting"]).await;
    computer.start_agent("b", "requesting", &[]).await;
    vec![said(&computer, "agent start a").await, said(&computer, "ask b model").await]
}

async fn answering() -> Vec<String> {
    let computer = Computer::new().await;
    let provider = computer.add_fake_runtime().await;
    let agent = computer.start_agent("scout", "fake", &["--permissions", "ask"]).await;
    let owner = computer.owner().await;
    let channel = owner.channel(&[agent]).await;
    owner.post(channel, "@scout hello", &[]).await;
    computer.stranger().post(channel, "hello", &[agent]).await;
    owner.post(channel, "permission ls", &[agent]).await;
    computer.until("scout", |detail| detail.summary.approvals == 1).await;
    let mut printed = vec![said(&computer, "agent why scout").await];

    for (name, budget) in [("thrifty", "1"), ("limited", "0"), ("rejected", "0")] {
        computer.start_agent(name, "fake", &["--daily-tokens", budget]).await;
    }
    printed.push(said(&computer, "ask thrifty model;model").await);
    provider.once(Answer::Fail { status: 429, retry_after: Some(3600) });
    printed.push(said(&computer, "ask limited model").await);
    provider.expect_key("a-newer-key");
    printed.push(said(&computer, "ask rejected model").await);
    printed
}

async fn relays() -> Vec<String> {
    let desk = Computer::blank();
    let host = Computer::blank();
    let owner = Keys::generate();
    let options = Options { url: None, admin: Some(Key::of(&owner)) };
    let address = ([127, 0, 0, 1], 0).into();
    let relay = Server::start_with(address, &desk.path("relay.db"), options).await.unwrap();
    let url = relay.url().to_string();
    desk.login(&owner, &url).await;
    let owner = Key::of(&owner).to_string();
    let settings = host.init(&["--name", "north", "--owner", &owner, "--relay", &url]).await;
    let mut printed = vec![said(&host, "doctor").await];
    said(&desk, &format!("host add north {}", settings["key"].as_str().unwrap())).await;
    printed.push(said(&desk, "agent add a --runtime r").await);
    relay.stop().await;
    printed.push(said(&host, "doctor").await);
    printed
}

async fn folders() -> Vec<String> {
    let mut computer = Computer::blank();
    let credential = computer.write("credentials/beehive-secrets", [7u8; 32]);
    computer.env.push(("CREDENTIALS_DIRECTORY", computer.path("credentials").into()));
    let relay = computer.init(&[]).await["relay"].as_str().unwrap().replace("ws://", "");
    let _squatter = std::net::TcpListener::bind(relay).unwrap();
    let mut printed = vec![said(&computer, "service start").await];
    std::fs::set_permissions(&credential, PermissionsExt::from_mode(0o644)).unwrap();
    printed.push(said(&computer, "export-key").await);
    std::fs::remove_file(credential).unwrap();
    printed.push(said(&computer, "export-key").await);
    let database = computer.layout().database();
    rusqlite::Connection::open(&database).unwrap().pragma_update(None, "user_version", 99).unwrap();
    printed.push(said(&computer, "agent list").await);
    std::fs::write(database, "no database").unwrap();
    printed.push(said(&computer, "agent list").await);
    printed
}
