//! Approvals, Move and the demo, with a real harness.

use beehive::provider::loopback::{Answer, REPLY};

use crate::assert_has;
use crate::support::{Computer, Fleet};

#[tokio::test]
async fn a_shell_command_is_approved_denied_and_timed_out_but_not_by_a_teammate() {
    let computer = Computer::with_real_harnesses().await;
    let provider = computer.add_claude_runtime().await;
    std::fs::create_dir(computer.path("project")).unwrap();
    computer.ok(&["workspace", "add", "project", "project"]).await;
    let agent =
        computer.start_agent("a", "r", &["--workspace", "project", "--permissions", "ask"]).await;
    let (owner, teammate) = (computer.owner().await, computer.stranger());
    let channel = owner.channel(&[agent, teammate.key()]).await;
    for (file, word) in [("approved", Some("approve")), ("denied", Some("deny")), ("late", None)] {
        computer.ok(&["limit", "set", "approval", if word.is_some() { "600" } else { "2" }]).await;
        computer.ok(&["service", "status"]).await;
        provider.once(Answer::Shell(format!("touch {file}")));
        let mention = owner.post(channel, "Make the file.", &[agent]).await;
        assert_has!(owner.notice(mention.thread(), "approval").await.text, format!("touch {file}"));
        teammate.reply(mention.thread(), "approve", &[agent]).await;
        if let Some(word) = word {
            owner.reply(mention.thread(), word, &[]).await;
        }
        let answer = owner.answer(&mention).await.text;
        assert_has!(answer, REPLY);
        assert_eq!(computer.path("project").join(file).exists(), file == "approved");
        assert_eq!(answer.contains("Denied"), file != "approved", "{answer}");
    }
}

#[tokio::test]
async fn an_agent_moves_there_and_back_while_mentions_keep_coming() {
    let Fleet { desk, hosts: [north, south], owner, .. } =
        &Fleet::new(Computer::give_real_harnesses).await;
    let providers = [north.add_claude_runtime().await, south.add_claude_runtime().await];
    let agent = desk.start_agent("a", "r", &["--host", "north"]).await;
    let (channel, mut asked) = (owner.channel(&[agent]).await, Vec::new());
    for to in ["south", "north"] {
        // One mention is always waiting or running, and another follows it in its thread.
        let asking = async {
            loop {
                let first = owner.post(channel, "Hello.", &[agent]).await;
                asked.push(first.clone());
                asked.push(owner.reply(first.thread(), "And again.", &[agent]).await);
                owner.answer(&first).await;
            }
        };
        let moving = ["agent", "move", "a", "--to", to];
        tokio::select! {
            _ = desk.ok(&moving) => {}
            () = asking => {}
        }
        asked.push(owner.post(channel, "Are you there?", &[agent]).await);
        owner.answer(asked.last().unwrap()).await;
    }
    for mention in &asked {
        assert_eq!(owner.answer(mention).await.text, REPLY);
    }
    north.until("a", |detail| detail.summary.waiting == 0).await;
    let posts = owner.written_by(agent, channel).await;
    for mention in &asked {
        let settling = posts
            .iter()
            .filter(|post| post.tag_values("settles").any(|id| id == mention.id.to_hex()));
        assert_eq!(settling.count(), 1);
    }
    assert!(providers.iter().all(|provider| !provider.requests().is_empty()));
}

#[tokio::test]
async fn the_demo_runs_a_real_harness_with_the_key_that_it_asks_for() {
    let mut computer = Computer::blank();
    computer.give_real_harnesses();
    let provider = beehive::provider::loopback::Loopback::start("the-real-key").await.unwrap();
    let demo = [
        "demo",
        "--harness",
        "claude",
        "--model",
        "claude-sonnet-5-5",
        "--url",
        &provider.url(),
        "--say",
        "hello",
    ];
    assert_eq!(computer.run(&demo, "the-real-key\n").await.ok().trim(), REPLY);
    assert!(
        !computer.layout().database().exists()
            && computer.layout().harnesses().join("claude").exists()
    );
}
