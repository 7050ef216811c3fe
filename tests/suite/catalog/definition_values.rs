//! The values in a definition's `env` are in the secret store, and never in the database.

use std::path::Path;

use beehive::model::catalog::definition::Definition;
use beehive::vault::SecretId;
use serde_json::json;

use crate::assert_has;
use crate::support::{BEEHIVE, Computer};

const SECRET: &str = "s3cr3t-in-a-definition";

fn definition(id: &str, key: &str) -> String {
    let executable = Path::new(BEEHIVE).with_file_name("examples/fake-harness");
    json!({
        "id": id, "label": "Mine", "contract": "acp", "profile": "system-prompt",
        "executable": executable,
        "env": { "FAKE_REPORT": "{{model}}", "MY_KEY": format!("{key} for {{{{model}}}}") },
    })
    .to_string()
}

fn database_has_the_secret(computer: &Computer) -> bool {
    let mut files = ["db", "db-wal"].into_iter().flat_map(|extension| {
        // Another process reads them, since closing a file would drop this one's locks on it.
        let file = computer.layout().database().with_extension(extension);
        std::process::Command::new("cat").arg(file).output()
    });
    files.any(|read| String::from_utf8_lossy(&read.stdout).contains(SECRET))
}

fn stored_values(computer: &Computer) -> Vec<SecretId> {
    let mut secrets = computer.vault().list().unwrap();
    secrets.retain(|id| matches!(id, SecretId::Harness(_)));
    secrets
}

async fn start_on_mine(computer: &Computer) {
    computer.ok(&["runtime", "add", "r", "--harness", "mine", "--model", "m"]).await;
    computer.start_agent("bee", "r", &["--permissions", "allow"]).await;
}

async fn value_in_harness(computer: &Computer) -> String {
    computer.ask("bee", "sh echo $MY_KEY").await
}

#[tokio::test]
async fn values_reach_the_harness_and_follow_their_definition() {
    let computer = Computer::new().await;
    let file = computer.write("mine.json", definition("mine", SECRET));
    computer.ok(&["harness", "add", &file]).await;
    assert_has!(computer.fails(&["harness", "add", &file]).await, "--replace");
    start_on_mine(&computer).await;
    assert_eq!(value_in_harness(&computer).await, format!("{SECRET} for m"));
    let first = stored_values(&computer);

    computer.write("mine.json", definition("mine", "another"));
    computer.ok(&["harness", "add", &file, "--replace"]).await;
    let second = stored_values(&computer);
    assert!(first.len() == 1 && second.len() == 1 && first != second);
    // The run keeps its definition, also for a new worker.
    computer.run(&["ask", "bee", "tool; crash"], "").await;
    assert_eq!(value_in_harness(&computer).await, format!("{SECRET} for m"));
    computer.ok(&["agent", "restart", "bee"]).await;
    assert_eq!(value_in_harness(&computer).await, "another for m");

    computer.run(&["backup", "saved"], "a long passphrase").await.ok();
    computer.ok(&["service", "stop"]).await;
    let restored = Computer::blank();
    let backup = computer.path("saved").display().to_string();
    restored.run(&["restore", &backup], "a long passphrase").await.ok();
    restored.ok(&["agent", "start", "bee"]).await;
    assert_eq!(value_in_harness(&restored).await, "another for m");

    restored.vault().remove(second[0]).await.unwrap();
    assert_has!(restored.run(&["doctor"], "").await.stdout, "`env` of harness mine", "--replace");
    assert_has!(restored.fails(&["agent", "restart", "bee"]).await, "lost the `env`", "--replace");

    computer.ok(&["runtime", "retire", "r"]).await;
    computer.ok(&["harness", "remove", "mine"]).await;
    assert_eq!(stored_values(&computer), []);
}

#[tokio::test]
async fn adding_a_definition_writes_no_value_to_the_database() {
    let computer = Computer::new().await;
    let _keeps_the_journal = computer.store();
    computer
        .ok(&["harness", "add", &computer.write("mine.json", definition("mine", SECRET))])
        .await;
    assert!(!database_has_the_secret(&computer));
}

#[tokio::test]
async fn values_in_an_older_database_are_moved_and_erased_once_the_secret_store_opens() {
    let mut computer = Computer::blank();
    computer.write("credentials/beehive-secrets", [7; 32]);
    computer.env.push(("CREDENTIALS_DIRECTORY", computer.path("credentials").into()));
    computer.init(&[]).await;
    // As format 1 stored them. It stays open, so that the journal does.
    let store = computer.store();
    for id in ["mine", "removed"] {
        store.put(&Definition::parse(&definition(id, SECRET)).unwrap()).unwrap();
    }
    store.remove::<Definition>(&"removed".parse().unwrap()).unwrap();

    let credentials = computer.env.pop().unwrap();
    computer.ok(&["runtime", "list"]).await;
    assert!(database_has_the_secret(&computer));

    computer.env.push(credentials);
    computer.ok(&["runtime", "list"]).await;
    assert!(!database_has_the_secret(&computer));
    start_on_mine(&computer).await;
    assert_eq!(value_in_harness(&computer).await, format!("{SECRET} for m"));
}
