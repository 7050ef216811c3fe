//! What one conversation is told, no other can read.

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::{Computer, require_sandbox};

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn a_teammate_cannot_have_a_direct_message_read_out() {
    require_sandbox();
    let scene = Scene::new(&["--respond-to", "anyone"]).await;
    let keep = "sh echo the-quiet-word | tee $HOME/memory $TMPDIR/note note >/dev/null && \
                echo $HOME/memory $TMPDIR/note $PWD/note";
    let kept = scene.computer.ask("a", keep).await;
    for file in kept.split(' ') {
        assert_eq!(std::fs::read_to_string(file).unwrap(), "the-quiet-word\n");
    }
    let state = scene.computer.layout().root().display().to_string();
    let search = format!("sh cat {kept} || grep -rs the-quiet-[w]ord $HOME . {state} || echo none");
    let asked = scene.computer.stranger().post(scene.channel, &search, &[scene.agent]).await;
    let found = scene.said(&asked).await;
    assert!(found.ends_with("none") && !found.contains("the-quiet-word"), "{found}");
}

#[tokio::test]
async fn an_agent_whose_conversations_share_a_home_answers_only_its_owner_and_says_so() {
    let computer = Computer::new().await;
    computer.add_practice_runtime().await;
    let agent = computer.start_agent("a", "practice", &["--respond-to", "anyone"]).await;
    assert_has!(computer.ok(&["agent", "show", "a"]).await, "answers only its owner");
    let owner = computer.owner().await;
    let channel = owner.channel(&[agent]).await;
    let ignored = computer.stranger().post(channel, "from a teammate", &[agent]).await;
    owner.answer(&owner.post(channel, "from the owner", &[agent]).await).await;
    let heard = computer.json(&["agent", "why", "a"]).await;
    let about = |it: &&serde_json::Value| it["id"] == ignored.id.to_hex();
    assert_has!(heard.as_array().unwrap().iter().find(about).unwrap()["outcome"], "ignored");

    // Its listing says so too, since a refusal in the channel comes only once a day.
    let mut job = Computer::blank();
    let (key, relay) = (nostr::Keys::generate(), computer.store().settings().unwrap().relay);
    job.env.extend([
        ("BEEHIVE_KEY", key.secret_key().to_secret_hex().into()),
        ("BEEHIVE_RELAY", relay.to_string().into()),
    ]);
    assert_has!(job.fails(&["ask", &agent.hex(), "hello"]).await, "answers only those whom");
}

#[tokio::test]
async fn what_the_owners_turn_read_of_other_channels_is_gone_when_a_teammate_replies() {
    let scene = Scene::new(&["--respond-to", "anyone", "--reach", "all"]).await;
    let first = scene.thread("sh echo private | tee $HOME/record").await;
    assert_eq!(scene.go_on(&first, "sh cat $HOME/record").await, "private");
    let teammate = scene.computer.stranger();
    let asked = teammate.reply(first.thread(), "sh cat $HOME/record", &[scene.agent]).await;
    assert_has!(scene.said(&asked).await, "No such file");
}
