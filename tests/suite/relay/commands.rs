//! `beehive relay` and `beehive channel`.

use beehive::model::Key;
use beehive::relay::{Link, channels};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use nostr::{Keys, ToBech32};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::Child;

use super::soon;
use crate::assert_has;
use crate::support::Computer;

/// A running `beehive relay`, and the `url` and `address` that it printed.
async fn relay(computer: &Computer, flags: &[&str]) -> (Child, Value) {
    let mut child = computer
        .command(&[&["relay", "--json", "--listen", "localhost:0"], flags].concat())
        .spawn()
        .unwrap();
    let mut printed = Vec::new();
    while !printed.ends_with(b"}") {
        printed.push(soon(child.stdout.as_mut().unwrap().read_u8()).await.unwrap());
    }
    (child, serde_json::from_slice(&printed).unwrap())
}

fn link(printed: &Value, keys: &Keys) -> Link {
    Link::open(printed["url"].as_str().unwrap().parse().unwrap(), keys.clone(), None)
}

#[tokio::test]
async fn the_relay_runs_without_init_survives_a_kill_and_ends_on_sigterm() {
    let (computer, admin) = (Computer::blank(), Keys::generate());
    let flags = ["--members-only", "--admin", &Key::of(&admin).to_string()];
    let (mut child, printed) = relay(&computer, &flags).await;
    assert_has!(link(&printed, &Keys::generate()).ready().await.unwrap_err(), "not a relay member");
    let channel = channels::create(&link(&printed, &admin), "general").await.unwrap();
    child.kill().await.unwrap();

    let (mut child, printed) = relay(&computer, &flags).await;
    let connected = link(&printed, &admin);
    assert_eq!(channels::find(&connected, "general").await.unwrap().id, channel);
    kill(Pid::from_raw(child.id().unwrap() as i32), Signal::SIGTERM).unwrap();
    assert!(soon(child.wait()).await.unwrap().success());
}

#[tokio::test]
async fn the_relay_refuses_bad_flags_and_changes_nothing() {
    let computer = Computer::blank();
    assert_has!(
        computer.fails(&["relay", "--listen", "0.0.0.0:0"]).await,
        "only on loopback",
        "TLS proxy"
    );
    assert_has!(computer.fails(&["relay", "--listen", "3000"]).await, "127.0.0.1:3000");
    assert_has!(
        computer.fails(&["relay", "--listen", "127.0.0.1:0", "--members-only"]).await,
        "--admin"
    );
    let nsec = Keys::generate().secret_key().to_bech32().unwrap();
    let error = computer
        .fails(&["relay", "--listen", "127.0.0.1:0", "--members-only", "--admin", &nsec])
        .await;
    assert!(error.contains("secret key") && !error.contains(&nsec));
    assert!(!computer.layout().root().exists());
}
