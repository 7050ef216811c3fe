//! A harness that writes too much harms neither the host nor the next turn.

use serde_json::{Value, json};

use super::{padded, stated, text};
use crate::assert_has;
use crate::mentions::Scene;

fn update(update: Value) -> String {
    let frame = json!({ "method": "session/update", "params": { "sessionId": "$session", "update": update } });
    frame.to_string().replace(r#""$session""#, "$session") + "\n"
}

impl Scene {
    /// The outcome of a turn in which the harness writes `output` so many times. It has used a
    /// tool by then, so that it is not tried again.
    async fn flood(&self, output: &str, times: usize, then: &str) -> String {
        self.computer.cue("flood", output);
        self.ask(&format!("tool; done; dump flood {times}; {then}")).await
    }
}

#[tokio::test]
async fn a_line_has_a_limit_in_bytes_and_in_values() {
    let scene = Scene::capped(&[]).await;
    let (bytes, values) = (stated("A line from a harness"), stated("Values in one piece of JSON"));
    let zeros = |count: usize| format!("[{}0]\n", "0,".repeat(count - 2));
    for (line, times, refusal) in [
        (padded("", bytes + 1), 1, format!("over {bytes} bytes")),
        (text(1 << 20), usize::MAX, format!("over {bytes} bytes")),
        (zeros(values + 1), 1, format!("over {values} values")),
        (zeros(bytes / 2), 1, format!("over {values} values")),
    ] {
        assert_has!(scene.flood(&line, times, "say no").await, "interrupted: ", refusal);
    }
    for line in [text(bytes) + "\n", zeros(values)] {
        assert_eq!(scene.flood(&line, 1, "say fine").await, "answer: fine");
    }
}

#[tokio::test]
async fn an_answer_is_posted_whole_or_not_at_all() {
    let (scene, limit) = (Scene::capped(&[]).await, stated("An answer"));
    let chunk = |size| {
        update(
            json!({ "sessionUpdate": "agent_message_chunk", "content": { "text": "§".repeat(size / 2) + &text(size % 2) } }),
        )
    };
    for (size, times) in [(limit + 1, 1), (limit, 20)] {
        assert_has!(
            scene.flood(&chunk(size), times, "nothing").await,
            format!("over {limit} bytes")
        );
    }
    assert_has!(scene.flood(&chunk(limit), 1, "nothing").await, "answer: ");
    let posts = scene.owner.written_by(scene.agent, scene.channel).await;
    assert_eq!(posts.iter().map(|post| post.text.matches('§').count()).sum::<usize>(), limit / 2);
}

#[tokio::test]
async fn open_tool_calls_take_little_memory_and_none_is_approved_unseen() {
    let scene = Scene::capped(&["--permissions", "ask"]).await;
    let call = |input| {
        update(json!({ "sessionUpdate": "tool_call", "toolCallId": "$n", "rawInput": input }))
    };
    // Parsed, they are twice the cap.
    assert_eq!(scene.flood(&call(vec![0; 500_000]), 30, "say fine").await, "answer: fine");
    let most = stated("Open tool calls in a turn");
    for count in [most, 100 * most] {
        assert_has!(scene.flood(&call(vec![]), count, "permission ls").await, "reject_once");
    }
    tokio::select! {
        outcome = async { scene.flood(&call(vec![]), most - 1, "permission ls").await } => panic!("{outcome}"),
        _ = scene.owner.message(scene.channel, |post| post.text.contains("command: ls")) => {}
    }
}
