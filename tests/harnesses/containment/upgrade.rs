//! An upgrade in the middle of real harnesses' commands.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use beehive::provider::loopback::{Answer, Loopback, REPLY, Request};
use futures_util::future::join_all;
use serde_json::json;
use tokio::process::Command;

use super::host;
use crate::assert_has;
use crate::support::{BEEHIVE, Computer, Gate, soon};

const HARNESSES: [(&str, &str, &str); 4] = [
    ("claude", "anthropic", "claude-sonnet-4-5"),
    ("codex", "openai", "gpt-5.4"),
    ("goose", "anthropic", "claude-sonnet-4-5"),
    ("pi", "anthropic", "claude-sonnet-4-5"),
];

/// After 10 s Codex hands a running command back to the model, which has to ask for the rest.
fn wait_for_the_command(request: &Request) -> Answer {
    let last =
        request.tool_results.last().and_then(|it| it.split("running with session ID ").nth(1));
    match last.and_then(|rest| rest.split_whitespace().next()?.parse::<u64>().ok()) {
        Some(session) => Answer::Tool {
            name: "write_stdin".into(),
            arguments: json!({ "session_id": session, "chars": "", "yield_time_ms": 30_000 }),
        },
        None => Answer::Text(REPLY.into()),
    }
}

/// Starts an agent that is named for its harness, with a provider of its own.
async fn start(computer: &Computer, (name, kind, model): (&str, &str, &str)) -> Loopback {
    let provider = Loopback::start("the-key").await.unwrap();
    provider.answer_by(wait_for_the_command);
    let url = provider.url();
    computer.run(&["provider", "add", name, "--kind", kind, "--url", &url], "the-key").await.ok();
    let runtime = ["--harness", name, "--provider", name, "--model", model];
    computer.ok(&[&["runtime", "add", name], &runtime[..]].concat()).await;
    computer.start_agent(name, name, &["--workspace", "work", "--permissions", "allow"]).await;
    provider
}

#[tokio::test]
async fn the_binary_is_replaced_and_the_service_restarted_and_every_turn_ends_in_its_answer() {
    let computer = Computer::with_real_harnesses().await;
    let program = computer.path("beehive");
    // Through another process, so that no child of this one inherits the file while it is written.
    let install = async || {
        assert!(
            Command::new("install").arg(BEEHIVE).arg(&program).status().await.unwrap().success()
        );
        program.metadata().unwrap().ino()
    };
    let old = install().await;
    let mut run = Command::new(&program);
    run.args(["service", "run"]).env_clear().envs(computer.env.clone());
    let service = run.stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let running =
        || std::fs::metadata(format!("/proc/{}/exe", service.id().unwrap())).unwrap().ino();
    let status = async || computer.run(&["service", "status"], "").await;
    host::until("the service is up", async || status().await.code == Some(0)).await;
    computer.write("work/README", "");
    computer.ok(&["workspace", "add", "work", "work"]).await;
    let mut providers = Vec::new();
    for harness in HARNESSES {
        providers.push(start(&computer, harness).await);
    }
    let names = HARNESSES.map(|(name, ..)| name);
    let gates = names.map(|name| Gate::at(computer.path("work").join(name)));
    for (provider, name) in providers.iter().zip(names) {
        provider.once(Answer::Shell(format!("cat {name}")));
    }

    let upgrading = async {
        let gates = join_all(gates).await;
        let new = install().await;
        assert!(new != old && running() == old);
        // Its proof needs a keeper, from a program whose file is gone.
        computer.ok(&["agent", "restart", "claude"]).await;
        let releasing = async {
            let waits_for_all = async || status().await.stdout.contains("for 4 turns");
            host::until("the drain waits for every turn", waits_for_all).await;
            gates.into_iter().for_each(|gate| gate.open("the command ran to its end"));
        };
        let (restarted, ()) = tokio::join!(computer.json(&["service", "restart"]), releasing);
        assert_eq!(restarted["interrupted"], json!([]));
        assert_eq!(running(), new);
    };
    let asking = join_all(names.map(|name| computer.ask(name, "Run it")));
    let (answers, ()) = soon("the upgrade", async { tokio::join!(asking, upgrading) }).await;
    assert_eq!(answers, [REPLY; 4]);
    for (provider, name) in providers.iter().zip(names) {
        // Each session goes on from where the old service left it.
        assert_has!(computer.ok(&["ask", name, "--continue", "And now?"]).await, REPLY);
        let last = provider.requests().pop().unwrap();
        assert_has!(last.tool_results.concat(), "the command ran to its end");
        assert_has!(last.body, REPLY, "And now?");
    }
}
