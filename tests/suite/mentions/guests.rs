//! `beehive ask` from keys that are not the owner's, and its exit codes.

use std::path::Path;

use beehive::model::Key;
use beehive::provider::loopback::Answer;
use beehive::relay::embedded::{Options, Server};
use nostr::Keys;
use serde_json::json;
use tokio::process::Command;

use super::Scene;
use crate::assert_has;
use crate::support::{BEEHIVE, Computer, repository, soon};

/// As a CI runner does: with bash, which stops at the first failure.
async fn run_lines(computer: &Computer, lines: &str) -> std::process::Output {
    let path = format!("{}:/usr/bin:/bin", Path::new(BEEHIVE).parent().unwrap().display());
    let mut bash = Command::new("bash");
    bash.args(["-e", "-c", lines]).env_clear().envs(computer.env.clone()).env("PATH", path);
    soon("the lines' end", bash.current_dir(computer.path("")).output()).await.unwrap()
}

/// A computer with no state folder, that has a key and a relay.
fn job(secret: &str, relay: &str) -> Computer {
    let mut job = Computer::blank();
    job.env.extend([("BEEHIVE_KEY", secret.into()), ("BEEHIVE_RELAY", relay.into())]);
    job
}

#[tokio::test]
async fn the_manuals_ci_job_gets_into_a_members_only_relay_and_is_answered() {
    let page = std::fs::read_to_string(repository().join("docs/scripts.md")).unwrap();
    let after = |start: &str| page.split(start).nth(1).unwrap().split("```").next().unwrap();
    let desk = Computer::blank();
    let owner = Keys::generate();
    let options = Options { url: None, admin: Some(Key::of(&owner)) };
    let database = desk.path("relay.db");
    let relay = Server::start_with(([127, 0, 0, 1], 0).into(), &database, options).await.unwrap();
    let url = relay.url().to_string();
    let settings = desk.init(&["--owner", &Key::of(&owner).to_string(), "--relay", &url]).await;
    desk.login(&owner, &url).await;
    let pairing: Vec<_> = settings["pairing"].as_str().unwrap().split(' ').skip(1).collect();
    desk.ok(&pairing).await;
    let _provider = desk.add_fake_runtime().await;
    desk.start_agent("scout", "fake", &[]).await;
    desk.ok(&["channel", "create", "builds", "--private"]).await;
    desk.ok(&["channel", "add", "builds", "scout"]).await;
    let (inviting, listing) = after("```sh\n").split_once('\n').unwrap();
    let said = String::from_utf8(run_lines(&desk, inviting).await.stderr).unwrap();
    let public = said.split([' ', '.']).find(|word| word.starts_with("npub1")).expect(&said);
    let listed = run_lines(&desk, &listing.replace("PUBLIC_KEY", public)).await;
    assert!(listed.status.success(), "{listed:?}");

    let run_job = async |secret: &str| {
        let mut job = job(secret, &url);
        job.write("test.log", "the hive is on fire\n");
        job.env
            .extend([("GITHUB_SHA", "c0ffee".into()), ("GITHUB_STEP_SUMMARY", "summary".into())]);
        let output = run_lines(&job, after("run: |\n")).await;
        assert!(!job.layout().root().exists());
        let summary = std::fs::read_to_string(job.path("summary")).unwrap();
        (output.status.code(), summary + &String::from_utf8_lossy(&output.stderr))
    };
    let (code, said) = run_job(&std::fs::read_to_string(desk.path("ci.key")).unwrap()).await;
    assert_has!(said, "re: Why does c0ffee fail?", "the hive is on fire");
    assert_eq!(code, Some(0));
    let (code, said) = run_job(&Keys::generate().secret_key().to_secret_hex()).await;
    assert_has!(said, "does not admit npub1");
    assert_eq!(code, Some(5));
    let (code, said) = run_job("").await;
    assert_has!(said, "the key is empty");
    assert_eq!(code, Some(1));
}

#[tokio::test]
async fn each_outcome_has_its_exit_code() {
    let keys = Keys::generate();
    let scene = Scene::new(&["--respond-to", &Key::of(&keys).to_string()]).await;
    let relay = scene.computer.store().settings().unwrap().relay.to_string();
    let secret = keys.secret_key().to_secret_hex();
    let guest = job(&format!("\"{}\"\r\n", secret.to_uppercase()), &relay);
    let agent = scene.agent.to_string();
    let ask = async |who: &Computer, text: &str, flags: &[&str], code: i32, says: &str| {
        let ran = who.run(&[&["ask", &agent, "-"], flags].concat(), text).await;
        assert_eq!(ran.code, Some(code), "{ran:#?}");
        assert_has!(ran.stdout + &ran.stderr, says);
    };
    ask(&guest, "say in a DM", &[], 0, "in a DM").await;
    ask(&guest, "say in the open", &["--channel", "#General"], 0, "in the open").await;
    ask(&guest, "hello", &["--channel", "other"], 1, "no channel called").await;
    assert_has!(guest.fails(&["ask", "a", "hello"]).await, "give the agent's key");
    ask(&guest, "tool; crash", &[], 3, "interrupted").await;
    ask(&guest, "wait", &["--timeout", "1"], 4, "the mention stays").await;

    let schema = json!({ "properties": { "tree": { "enum": ["Juniper", "Larch"] } } });
    let form = json!({ "message": "Which?", "requestedSchema": schema });
    scene.computer.cue("form", form.to_string());
    ask(&guest, "form form", &[], 6, "2. Larch").await;
    ask(&guest, "larch", &["--continue"], 0, r#"{"tree":"Larch"}"#).await;

    // The agent itself would tell a stranger only the first time.
    let stranger = job(&Keys::generate().secret_key().to_secret_hex(), &relay);
    for _ in 0..2 {
        ask(&stranger, "hello", &[], 5, "--respond-to npub1").await;
    }
    let file = stranger.write("key", format!("\u{feff}{secret}\n"));
    ask(&stranger, "say from a file", &["--key-file", &file], 0, "from a file").await;
    let teammate = Computer::blank();
    teammate.login(&keys, &relay).await;
    ask(&teammate, "say logged in", &[], 0, "logged in").await;

    scene.provider.always(Answer::Fail { status: 429, retry_after: Some(3600) });
    ask(&guest, "model", &[], 4, "On hold").await;
}
