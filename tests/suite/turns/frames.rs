//! Odd frames are read, or else logged.

use std::os::unix::fs::PermissionsExt;

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::Computer;

/// `update` is JSON as the harness spells it.
fn update(update: &str) -> String {
    format!(r#"{{"method":"session/update","params":{{"sessionId":$session,"update":{update}}}}}"#)
        + "\n"
}

fn chunk(text: &str) -> String {
    update(&format!(r#"{{"sessionUpdate":"agent_message_chunk","content":{{"text":"{text}"}}}}"#))
}

#[tokio::test]
async fn broken_text_becomes_the_replacement_character() {
    let scene = Scene::new(&["--permissions", "deny"]).await;
    scene.computer.cue("text", chunk(r"ship \ud83d caf$bad \ud83d\ude80"));
    assert_eq!(scene.ask("garble text").await, "answer: ship \u{fffd} caf\u{fffd} 🚀");

    let call = r#"{"sessionUpdate":"tool_call","toolCallId":"t","title":"ship \ud83d"}"#;
    scene.computer.cue("tool", update(call));
    assert_has!(scene.ask("garble tool; crash").await, "interrupted: ");

    let params = r#"{"sessionId":$session,"toolCall":{"title":"ship \ud83d"}}"#;
    let request = format!(r#"{{"id":7,"method":"session/request_permission","params":{params}}}"#);
    scene.computer.cue("request", request + "\n");
    assert_has!(scene.ask("garble request; say fine").await, "Denied", "ship \u{fffd}");

    let mention = scene.mention(r#"call buzz reply {"text":"post $cut"}"#).await;
    scene.owner.message(mention.channel, |post| post.text == "post \u{fffd}").await;
}

#[tokio::test]
async fn what_is_dropped_is_logged_within_a_bound() {
    let scene = Scene::new(&[]).await;
    let odd = [
        r#"{"method":"session/update","params":{"cut off"#,
        r#"{"id":99,"result":{}}"#,
        r#"{"id":null,"error":{"message":"Parse error"}}"#,
        r#"{"method":"_vendor/news"}"#,
        &chunk("for another").replace("$session", r#""other""#),
    ];
    scene.computer.cue("odd", odd.join("\n"));
    scene.computer.cue("noise", format!("noise $n {}\n", "x".repeat(10_000)));
    assert_eq!(scene.ask("dump odd 2; dump noise 1000; say fine").await, "answer: fine");
    scene.computer.until_logged("a", "more, which is not logged", 1).await;
    let log = scene.computer.ok(&["agent", "logs", "a"]).await;
    for words in ["cut off", "request 99", "Parse error", "_vendor/news", "agent_message_chunk"] {
        assert_eq!(log.matches(words).count(), 1, "{words} in {log}");
    }
    assert!(log.len() < 20_000, "{log}");
}

/// It would take minutes if each chunk cost as much as the line so far.
#[tokio::test]
async fn one_long_line_in_tiny_chunks_is_answered_within_the_turns_deadline() {
    let scene = Scene::new(&[]).await;
    scene.limit("turn", 120).await;
    scene.computer.cue("chunk", chunk("§§x"));
    assert_has!(scene.ask("dump chunk 100000").await, "answer: ");
    let posts = scene.owner.written_by(scene.agent, scene.channel).await;
    assert_eq!(posts.iter().map(|post| post.text.matches('§').count()).sum::<usize>(), 200_000);
}

#[tokio::test]
async fn frames_of_buzz_acp_are_read_in_the_same_way() {
    let computer = Computer::new().await;
    let provider = computer.add_fake_runtime().await;
    let prompt =
        r#"{"id":1,"method":"session/prompt","params":{"prompt":[{"text":"\ud83d\n> model"}]}}"#;
    let talk =
        format!("{{ printf '%s\\n' 'no frame' '{prompt}'; sleep 1000; }} | /bin/sh agent.sh");
    let acp = computer.write("buzz-acp", format!("#!/bin/sh\n{talk}\n"));
    std::fs::set_permissions(&acp, PermissionsExt::from_mode(0o700)).unwrap();
    computer.ok(&["driver", "add", "--acp", &acp, "--cli", "/bin/false"]).await;
    let flags = ["--driver", "buzz-acp", "--permissions", "allow", "--reach", "all"];
    computer.start_agent("a", "fake", &flags).await;
    crate::support::soon("the prompt's request", provider.request(0)).await;
    assert_has!(computer.until_logged("a", "host and buzz-acp", 1).await, "no frame");
}
