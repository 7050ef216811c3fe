use beehive::model::catalog::effort::Effort;
use beehive::model::catalog::provider::{Dialect, Provider, ProviderKind};
use beehive::model::catalog::runtime::Runtime;
use serde_json::json;

use super::computer;
use crate::assert_has;
use crate::support::{Computer, Ran};

/// It has the providers `Messages` and `chat`, which nothing here calls.
async fn with_providers() -> Computer {
    let computer = computer().await;
    for (name, dialect) in [("Messages", Dialect::AnthropicMessages), ("chat", Dialect::OpenaiChat)]
    {
        let url = "http://127.0.0.1/v1".parse().unwrap();
        let provider = Provider::new(
            name.parse().unwrap(),
            ProviderKind::OpenaiCompatible,
            url,
            vec![dialect],
        );
        computer.store().insert(&provider).unwrap();
    }
    computer
}

async fn runtime(computer: &Computer, line: &str) -> Ran {
    computer.run(&["runtime"].into_iter().chain(line.split(' ')).collect::<Vec<_>>(), "").await
}

#[tokio::test]
async fn a_runtime_is_fingerprinted_and_never_changes() {
    let computer = with_providers().await;
    let added = runtime(
        &computer,
        "add a --harness claude --provider Messages --model claude-opus-5 --effort max",
    )
    .await;
    assert_has!(added.stderr, "`claude` is missing", "beehive harness install claude");
    added.ok();
    runtime(
        &computer,
        "add b --harness CLAUDE --provider messages --model claude-opus-5 --effort Max",
    )
    .await
    .ok();
    runtime(&computer, "add c --harness claude --provider messages --model claude-opus-5")
        .await
        .ok();
    let listed = computer.json(&["runtime", "list"]).await;
    assert_eq!(listed[0]["fingerprint"], listed[1]["fingerprint"]);
    assert_ne!(listed[0]["fingerprint"], listed[2]["fingerprint"]);
    assert_eq!([&listed[1]["harness"], &listed[1]["provider"]], ["claude", "Messages"]);

    let again = "add A --harness claude --model other";
    assert_has!(runtime(&computer, again).await.fails(), "the runtime `a` exists already");
    runtime(&computer, "retire a").await.ok();
    assert_has!(runtime(&computer, "add a --harness goose --model m").await.fails(), "a provider");
    let mut expected = listed;
    expected[0]["retired"] = true.into();
    assert_eq!(computer.json(&["runtime", "list"]).await, expected);
    runtime(&computer, again).await.ok();
    let reused = &computer.json(&["runtime", "list"]).await[0];
    assert_eq!((&reused["model"], &reused["retired"]), (&json!("other"), &json!(false)));
    assert_has!(runtime(&computer, "retire z").await.fails(), "there is no runtime `z`");
}

#[tokio::test]
async fn an_impossible_runtime_is_refused_with_the_reason() {
    let computer = with_providers().await;
    let plain = json!({ "id": "plain", "label": "Plain", "executable": "/bin/cat", "contract": "acp", "profile": "meta" });
    computer.ok(&["harness", "add", &computer.write("plain.json", plain.to_string())]).await;
    for (flags, reason) in [
        ("--harness nothing --model m", "there is no harness `nothing`"),
        ("--harness acp --model m", "there is no harness `acp`"),
        ("--harness claude --provider nobody --model m", "there is no provider `nobody`"),
        (
            "--harness claude --provider chat --model m",
            "speaks anthropic-messages, but the provider `chat` serves `m` in openai-chat",
        ),
        ("--harness goose --model m", "needs a provider"),
        ("--harness plain --provider chat --model m", "takes no provider"),
        ("--harness claude --model m --effort low", "`m` is not known to take an effort"),
        (
            "--harness claude --model claude-opus-4-6 --effort xhigh",
            "`claude-opus-4-6` takes low, medium, high, max",
        ),
        (
            "--harness claude --model gpt-5.5 --effort none",
            "or with one of low, medium, high, xhigh",
        ),
        (
            "--harness plain --model gpt-5.5 --effort low",
            "the harness `plain` cannot set an effort",
        ),
    ] {
        assert_has!(runtime(&computer, &format!("add r {flags}")).await.fails(), reason);
    }
    assert_eq!(computer.store().list::<Runtime>().unwrap(), []);
    runtime(&computer, "add r --harness plain --model m").await.ok();
}

#[tokio::test]
async fn the_efforts_on_offer_are_those_of_both_the_model_and_the_harness() {
    let computer = with_providers().await;
    let efforts = async |model| {
        runtime(&computer, &format!("efforts --harness claude --provider messages --model {model}"))
            .await
            .ok()
    };
    assert_eq!(efforts("gpt-5.5").await, "low, medium, high, xhigh\n");
    assert_eq!(efforts("llama-4").await, "No effort can be chosen.\n");
}

#[tokio::test]
async fn a_launch_checks_the_effort_again_and_refuses_a_retired_runtime() {
    let computer = Computer::new().await;
    computer.add_practice_runtime().await;
    computer.ok(&["agent", "add", "scout", "--runtime", "practice"]).await;
    // As if an earlier Beehive had allowed it.
    let set = |effort| {
        let change = |runtime: &mut Runtime| {
            runtime.effort = effort;
            Ok(())
        };
        computer.store().update(&"practice".parse().unwrap(), change).unwrap();
    };
    set(Some(Effort::High));
    assert_has!(
        computer.fails(&["agent", "start", "scout"]).await,
        "the effort `high` is not possible"
    );

    set(None);
    computer.ok(&["agent", "start", "scout"]).await;
    runtime(&computer, "retire practice").await.ok();
    assert_ne!(computer.ask("scout", "hello").await, "");
    computer.ok(&["agent", "stop", "scout"]).await;
    assert_has!(computer.fails(&["agent", "start", "scout"]).await, "`practice` is retired");

    let reused = runtime(&computer, "add practice --harness practice --model none").await;
    assert_has!(reused.stderr, "next start or restart: scout");
    computer.ok(&["agent", "start", "scout"]).await;
}
