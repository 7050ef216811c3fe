//! No work is lost to a restart or a drain.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use beehive::model::agent::status::TurnWait;
use beehive::model::buzz::message::{Message, changes_in};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixDatagram;
use tokio::process::{Child, Command};

use super::host;
use crate::assert_has;
use crate::mentions::Scene;
use crate::support::{BEEHIVE, Computer, Gate, soon};

/// The agent works in the folder `work`, with the profile `old`.
async fn scene(computer: Computer, permissions: &str) -> Scene {
    let profile = computer.write("profile", "old");
    computer.write("work/README", "");
    computer.ok(&["workspace", "add", "work", "work"]).await;
    let flags = ["--workspace", "work", "--profile", &profile, "--permissions", permissions];
    Scene::on(computer, &flags).await
}

/// Returns when its turn is in the middle of a command. Its answer is the profile of its run.
async fn long_turn(scene: &Scene, name: &str) -> (Message, Gate) {
    let gate = Gate::at(scene.computer.path("work").join(name));
    (scene.mention(&format!("tool; sh cat {name}; done; profile")).await, gate.await)
}

async fn restart_with_new_profile(scene: &Scene, flags: &[&str]) {
    let profile = scene.computer.write("profile", "new");
    scene.computer.ok(&[&["agent", "save", "a", "--profile", &profile], flags].concat()).await;
    let restarted = scene.computer.run(&["agent", "restart", "a"], "").await;
    assert_has!(restarted.stderr, "running turns end on the last run");
    restarted.ok();
}

/// Starts a command of `service`, and returns once it has said `progress`.
async fn draining(computer: &Computer, args: &[&str], progress: &str) -> Child {
    let mut child = computer.command(&[&["--json", "service"], args].concat()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    while !soon(progress, lines.next_line()).await.unwrap().unwrap().contains(progress) {}
    child
}

async fn result(child: Child) -> Value {
    let output = soon("the drain's end", child.wait_with_output()).await.unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn script(computer: &Computer, name: &str, text: &str) -> String {
    let path = computer.write(name, format!("#!/bin/sh\n{text}\n"));
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o700)).unwrap();
    path
}

#[tokio::test]
async fn a_long_turn_ends_on_the_old_run_while_new_ones_take_the_new_and_a_stop_ends_both() {
    let scene = scene(Computer::new().await, "allow").await;
    let (first, first_gate) = long_turn(&scene, "first").await;
    let (second, _second_gate) = long_turn(&scene, "second").await;
    restart_with_new_profile(&scene, &["--respond-to", "anyone"]).await;
    let strangers = scene.computer.stranger().post(scene.channel, "profile", &[scene.agent]).await;
    assert_has!(scene.outcome(&strangers).await, "answer: ", "new");
    assert_has!(scene.computer.ok(&["agent", "show", "a"]).await, "before the restart");

    first_gate.open("done");
    assert_has!(scene.outcome(&first).await, "answer: ", "old");
    assert_has!(scene.outcome(&scene.follow(&first, "profile").await).await, "answer: ", "new");

    scene.computer.ok(&["agent", "stop", "a"]).await;
    assert_eq!(host::keepers(&scene.computer).await, [0; 0]);
    assert_has!(scene.outcome(&second).await, "interrupted: ", "stopped");
}

#[tokio::test]
async fn a_change_of_key_lets_a_long_turn_end_and_keeps_new_mentions_for_the_new_key() {
    let scene = scene(Computer::new().await, "allow").await;
    let (long, gate) = long_turn(&scene, "gate").await;
    let meanwhile = async {
        scene.computer.until_logged("a", "the change of key waits", 1).await;
        let kept = scene.mention("say kept").await;
        scene.owner.notice(kept.thread(), "info").await;
        gate.open("done");
        kept
    };
    let (after, kept) = tokio::join!(scene.computer.json(&["agent", "rotate-key", "a"]), meanwhile);
    assert_has!(scene.outcome(&long).await, "answer: ", "old");
    let answer = scene.owner.answer(&kept).await;
    assert_eq!((json!(answer.author), answer.text.as_str()), (after["key"].clone(), "kept"));
}

#[tokio::test]
async fn a_stop_ends_the_turns_that_a_change_of_key_waits_for() {
    let scene = scene(Computer::new().await, "allow").await;
    let computer = &scene.computer;
    let (_long, _gate) = long_turn(&scene, "gate").await;
    let stopping = async {
        computer.until_logged("a", "the change of key waits", 1).await;
        computer.run(&["agent", "stop", "a"], "").await
    };
    let (after, _) = tokio::join!(computer.json(&["agent", "rotate-key", "a"]), stopping);
    assert_eq!((&after["former_key"], &after["state"]), (&json!(scene.agent), &json!("stopped")));
    assert_eq!(host::keepers(computer).await, [0; 0]);
}

#[tokio::test]
async fn with_all_workers_busy_a_mention_is_told_so_and_a_start_or_restart_returns() {
    let computer = Computer::new().await;
    computer.ok(&["limit", "set", "workers", "1"]).await;
    computer.ok(&["limit", "set", "progress", "1"]).await;
    let scene = scene(computer, "allow").await;
    let computer = &scene.computer;
    let (long, gate) = long_turn(&scene, "gate").await;
    let waiting = scene.mention("profile").await;
    computer.until("a", |detail| detail.wait_of(waiting.id) == Some(TurnWait::Worker)).await;
    let why = computer.ok(&["agent", "why", "a"]).await;
    let counts = ["its turn is running", "waiting for a worker"].map(|it| why.matches(it).count());
    assert_eq!(counts, [1, 1], "{why}");
    let posts = changes_in(scene.channel).author(scene.agent.0);
    let told = scene.owner.event(posts, |event| event.content.contains("waiting for a worker"));
    assert_has!(told.await.content, "Not begun");

    let restarting = restart_with_new_profile(&scene, &[]);
    tokio::join!(computer.start_agent("b", "fake", &[]), restarting);
    assert_eq!(host::keepers(computer).await.len(), 1);
    gate.open("done");
    assert_has!(scene.outcome(&long).await, "answer: ", "old");
    assert_has!(scene.outcome(&waiting).await, "answer: ", "new");
}

#[tokio::test]
async fn a_drain_lets_a_long_turn_end_and_keeps_new_mentions_unless_it_is_called_off() {
    let scene = scene(Computer::new().await, "allow").await;
    let computer = &scene.computer;
    let (long, gate) = long_turn(&scene, "gate").await;
    let mut abandoned = draining(computer, &["restart"], "is at work").await;
    let kept = scene.mention("say kept").await;
    assert_has!(scene.owner.notice(kept.thread(), "info").await.text, "waits until I am back");
    abandoned.kill().await.unwrap();
    assert_eq!(scene.outcome(&kept).await, "answer: kept");

    let stopping = draining(computer, &["stop", "--drain"], "is at work").await;
    assert_has!(computer.ok(&["service", "status"]).await, "draining", "a, in thread");
    let late = scene.mention("say late").await;
    scene.owner.notice(late.thread(), "info").await;
    gate.open("done");
    assert_eq!(result(stopping).await["interrupted"], json!([]));
    assert_has!(computer.fails(&["service", "status"]).await, "is stopped");
    let stored = computer.store().inbox(scene.agent).unwrap().unwrap();
    assert_eq!(stored.mentions.iter().map(|it| it.id).collect::<Vec<_>>(), [late.id]);

    computer.ok(&["service", "restart"]).await;
    assert_has!(scene.outcome(&long).await, "answer: ", "old");
    assert_eq!(scene.outcome(&late).await, "answer: late");
}

#[tokio::test]
async fn a_drain_takes_approvals_then_stops_waiting_for_them_and_ends_at_its_deadline() {
    let scene = scene(Computer::new().await, "ask").await;
    let computer = &scene.computer;
    let approved = scene.mention("permission one").await;
    scene.owner.notice(approved.thread(), "approval").await;
    let restarting = draining(computer, &["restart"], "agent approve|deny a").await;
    computer.ok(&["agent", "approve", "a"]).await;
    assert_eq!(result(restarting).await["interrupted"], json!([]));
    assert_eq!(scene.outcome(&approved).await, "answer: allow_once");

    let ignored = scene.mention("permission two").await;
    scene.owner.notice(ignored.thread(), "approval").await;
    let (endless, _gate) = long_turn(&scene, "gate").await;
    let restarted = computer.json(&["service", "restart", "--timeout", "10"]).await;
    assert_eq!(restarted["interrupted"][0]["turns"].as_array().unwrap().len(), 1, "{restarted}");
    assert_has!(scene.outcome(&ignored).await, "answer: reject_once", "not approved in time");
    assert_has!(scene.outcome(&endless).await, "interrupted: ");
}

#[tokio::test]
async fn a_managed_service_restarts_in_its_own_process_and_drains_on_term() {
    let computer = Computer::new().await;
    let program = computer.path("beehive");
    let install = |target: &str| {
        let _ = std::fs::remove_file(&program);
        symlink(target, &program).unwrap();
    };
    install(BEEHIVE);
    let manager = UnixDatagram::bind(computer.path("notify")).unwrap();
    let (sender, mut heard) = tokio::sync::watch::channel(String::new());
    tokio::spawn(async move {
        let mut word = [0; 256];
        while let Ok(length) = manager.recv(&mut word).await {
            sender.send_modify(|all| *all += &String::from_utf8_lossy(&word[..length]));
        }
    });
    let mut run = Command::new(&program);
    run.args(["service", "run"]).env_clear().envs(computer.env.clone()).kill_on_drop(true);
    let mut service =
        run.env("NOTIFY_SOCKET", computer.path("notify")).stderr(Stdio::null()).spawn().unwrap();
    soon("readiness", heard.wait_for(|all| all.contains("READY=1"))).await.unwrap();
    let scene = scene(computer, "allow").await;
    let computer = &scene.computer;

    install("/bin/false");
    assert_has!(computer.fails(&["service", "restart"]).await, "goes on as it is", "cannot run");
    let starts = computer.path("starts").display().to_string();
    install(&script(computer, "next", &format!("echo \"$*\" >> {starts}; exec {BEEHIVE} \"$@\"")));
    assert_eq!(computer.json(&["service", "restart"]).await["pid"], service.id().unwrap());
    assert_eq!(std::fs::read_to_string(starts).unwrap(), "--version\nservice run\n");

    let (long, gate) = long_turn(&scene, "gate").await;
    let before = heard.borrow().len();
    assert!(!heard.borrow().contains("STOPPING"));
    kill(Pid::from_raw(service.id().unwrap() as i32), Signal::SIGTERM).unwrap();
    let extended = heard.wait_for(|all| all[before..].matches("EXTEND_TIMEOUT_USEC").count() > 1);
    soon("requests for more time", extended).await.unwrap();
    gate.open("done");
    assert!(soon("the service's end", service.wait()).await.unwrap().success());
    computer.ok(&["service", "start"]).await;
    assert_has!(scene.outcome(&long).await, "answer: ", "old");
}

#[tokio::test]
async fn a_turn_of_buzz_acp_is_waited_for() {
    let computer = Computer::new().await;
    let _provider = computer.add_fake_runtime().await;
    let prompt = json!({ "id": 1, "method": "session/prompt", "params": { "prompt": [{ "text": "> sh cat gate" }] } });
    let opening = json!({ "id": 0, "method": "initialize", "params": {} });
    let talk =
        format!("{{ printf '%s\\n' '{opening}' '{prompt}'; sleep 1000; }} | /bin/sh agent.sh");
    let acp = script(&computer, "buzz-acp", &talk);
    computer.ok(&["driver", "add", "--acp", &acp, "--cli", "/bin/false"]).await;
    computer.write("work/README", "");
    computer.ok(&["workspace", "add", "work", "work"]).await;
    let gate = Gate::at(computer.path("work/gate"));
    let flags = ["--driver", "buzz-acp", "--permissions", "allow", "--reach", "all"];
    computer.start_agent("a", "fake", &[&flags[..], &["--workspace", "work"]].concat()).await;
    let gate = gate.await;
    let mut abandoned = draining(&computer, &["restart"], "a is finishing its work").await;
    abandoned.kill().await.unwrap();
    let releasing = async {
        computer.until_logged("a", "the restart waits for the running turns", 1).await;
        gate.open("done");
    };
    tokio::join!(computer.ok(&["agent", "restart", "a"]), releasing);
}
