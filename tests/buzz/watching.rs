//! What passes only between an agent and its owner: activity, Stop, the choice of model, usage and memory.

use beehive::model::buzz::message::kind;
use beehive::provider::loopback::Answer;
use nostr::{Filter, Kind};
use serde_json::json;

use super::{Person, fleet};
use crate::assert_has;
use crate::support::{Desktop, Fleet};

#[tokio::test]
async fn a_turn_is_followed_and_stopped_and_the_model_is_switched() {
    let Fleet { desk, hosts: [north, _], owner, .. } = &fleet().await;
    let (person, provider) = (Person(owner), north.add_claude_runtime().await);
    let other = "claude-opus-5-5";
    let add = ["runtime", "add", "big", "--harness", "claude", "--provider", "p", "--unlisted"];
    north.ok(&[&add[..], &["--model", other]].concat()).await;
    let agent =
        desk.start_agent("scout", "r", &["--host", "north", "--permissions", "allow"]).await;
    let channel = person.channel("team", agent).await;
    // Buzz's CLI has no command for these frames.
    let mut desktop = Desktop::open(owner, agent).await;

    provider.once(Answer::Shell("echo it-$((6 * 7)) $ANTHROPIC_AUTH_TOKEN; seq 5000".into()));
    let first = person.send(channel, "@scout count", None).await;
    let answer = person.answer(&first).await;
    let end = desktop.in_turn(first.id, "turn_completed").await;
    assert_eq!(desktop.said(&end), answer.text);
    let calls = ["tool_call", "tool_call_update"].map(|kind| desktop.updates(&end, kind));
    assert_has!(json!(calls), "seq 5000", "it-42 [token]", "…[elided ");
    let kinds: Vec<_> = desktop.events.iter().map(|it| it["kind"].as_str().unwrap()).collect();
    println!("a turn with a shell command, as events of kind 24200: {}", kinds.join(" "));

    provider.once(Answer::Hang);
    let asked = provider.requests().len();
    let second = person.send(channel, "@scout think for ever", None).await;
    provider.request(asked).await;
    let stop =
        json!({ "type": "cancel_thread_turn", "channelId": channel, "threadRootId": second.id });
    let stopped = desktop.order(stop, &[]).await.1["status"].clone();
    let notice = person.answer(&second).await.text;
    let stop = json!({ "type": "cancel_turn", "channelId": channel });
    let again = desktop.order(stop, &[]).await.1["status"].clone();
    assert_eq!([&stopped, &json!(notice), &again], ["sent", "Cancelled.", "no_active_turn"]);
    println!("Stop: {stopped}, the thread has {notice:?}; Stop again: {again}");

    // This relay refuses usage events, which costs neither a line of the log nor the link.
    desktop.in_turn(second.id, "turn_completed").await;
    let usage = Filter::new().kind(Kind::from(kind::TURN_USAGE)).pubkey(owner.key().0);
    let kept = owner.link.query(usage).await.unwrap_or_default().len();
    let log = desk.ok(&["agent", "logs", "scout"]).await;
    assert!(!log.contains("refused") && !log.contains("offline"), "{log}");

    let to = |model| json!({ "type": "switch_model", "channelId": channel, "modelId": model });
    let unknown = desktop.order(to("gpt-5.5"), &[]).await.1["status"].clone();
    let switched = desktop.order(to(other), &["sent"]).await.1["status"].clone();
    assert_eq!([&unknown, &switched], ["unsupported_model", "switched"]);
    person.answer(&person.send(channel, "@scout which model?", None).await).await;
    let model = provider.requests().pop().unwrap().model;
    assert_eq!(model, other);
    println!("switch: {unknown}, then {switched} to {model}; the relay kept {kept} usage events");
}

#[tokio::test]
async fn buzz_reads_what_the_agent_and_its_owner_have_it_remember() {
    let Fleet { desk, hosts: [north, _], owner, .. } = &fleet().await;
    let (person, provider) = (Person(owner), north.add_claude_runtime().await);
    let agent =
        desk.start_agent("scout", "r", &["--host", "north", "--permissions", "allow"]).await;
    let channel = person.channel("team", agent).await;
    let arguments = json!({ "name": "tree", "text": "The tree is a juniper." });
    provider.once(Answer::Tool { name: "buzz__remember".into(), arguments });
    person.answer(&person.send(channel, "@scout remember the tree", None).await).await;
    desk.ok(&["agent", "memory", "scout", "set", "core", "Answer briefly."]).await;

    let key = agent.hex();
    let get = async |slug: &str| person.text(&["mem", "get", slug, "--agent", &key]).await;
    let slug = format!("mem/channel/{channel}/tree");
    let (tree, core) = (get(&slug).await, get("core").await);
    assert_eq!([&*tree, &*core], ["The tree is a juniper.", "Answer briefly."]);
    println!("buzz mem get {slug}: {tree}\nbuzz mem get core: {core}");

    person.answer(&person.send(channel, "@scout in a new thread", None).await).await;
    assert_has!(provider.requests().pop().unwrap().body, tree, core);
    let list = async || person.text(&["mem", "ls", "--agent", &key]).await;
    assert_has!(list().await, slug);
    desk.ok(&["agent", "memory", "scout", "forget", "tree", "--channel", "team"]).await;
    assert!(!list().await.contains(&slug));
}
