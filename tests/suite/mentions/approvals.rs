use beehive::model::buzz::message::{self, tag};

use super::Scene;
use crate::assert_has;

#[tokio::test]
async fn only_the_owner_decides_and_a_timeout_or_cancel_denies() {
    let scene = Scene::new(&["--permissions", "ask", "--respond-to", "anyone"]).await;
    let asking = async |command: &str| {
        let mention = scene.mention(&format!("permission {command}")).await;
        (scene.owner.notice(mention.thread(), "approval").await, mention)
    };
    let (request, mention) = asking("rm -r ``` x").await;
    assert_has!(request.text, "````\nShell\ncommand: rm -r ``` x\n````");
    let teammates =
        scene.computer.stranger().reply(mention.thread(), "approve", &[scene.agent]).await;
    let detail = scene.computer.until("a", |detail| detail.summary.waiting == 2).await;
    assert_eq!(detail.turns[0].approval.as_ref().unwrap().id, request.id);
    scene.owner.reply(mention.thread(), "Approve", &[]).await;
    assert_eq!(scene.outcome(&mention).await, "answer: allow_once");
    assert_eq!(scene.outcome(&teammates).await, "answer: re: approve");

    let (_, mention) = asking("b").await;
    scene.follow(&mention, "@a deny").await;
    assert_has!(scene.outcome(&mention).await, "answer: reject_once", "Denied", "Shell");

    let (_, mention) = asking("c").await;
    scene.follow(&mention, "!cancel").await;
    assert_has!(scene.outcome(&mention).await, "cancelled: ");
    assert_has!(
        std::fs::read_to_string(scene.computer.home_file(scene.agent, "decision")).unwrap(),
        "cancelled"
    );

    let (_, mention) = asking("from the command line").await;
    assert_has!(
        scene.computer.ok(&["agent", "show", "a"]).await,
        "waits for approval",
        "from the command line"
    );
    assert_has!(scene.computer.ok(&["agent", "approve", "a"]).await, "from the command line");
    assert_eq!(scene.outcome(&mention).await, "answer: allow_once");
    assert_has!(scene.computer.fails(&["agent", "deny", "a"]).await, "no such approval");

    scene.limit("approval", 1).await;
    let (late, mention) = asking("d").await;
    assert_has!(scene.outcome(&mention).await, "answer: reject_once", "not approved in time");

    // A yes under the request that timed out is none to the next.
    scene.limit("approval", 600).await;
    let again = scene.follow(&mention, "permission e").await;
    scene.computer.until("a", |detail| detail.summary.approvals == 1).await;
    let marks = [(mention.id, "root"), (late.id, "reply")]
        .map(|(id, mark)| tag("e", [&id.to_hex(), "", mark]));
    scene.owner.send(message::post(scene.channel, "approve", &[]).tags(marks)).await;
    scene.ask("in order").await;
    assert_has!(
        scene.computer.ok(&["agent", "why", "a"]).await,
        "no answer to a request that is open"
    );
    let detail = scene.computer.until("a", |detail| detail.turns.len() == 1).await;
    let client = scene.computer.client();
    client.decide(&client.find_agent("a").await.unwrap(), &detail.turns[0], false).await.unwrap();
    assert_has!(scene.outcome(&again).await, "answer: reject_once");
}

#[tokio::test]
async fn deny_still_answers_and_allow_never_asks() {
    let scene = Scene::new(&["--permissions", "deny"]).await;
    assert_has!(
        scene.ask("permission ls; say I could not look.").await,
        "answer: I could not look.",
        "Denied",
        "Shell"
    );
    scene.computer.ok(&["agent", "save", "a", "--permissions", "allow"]).await;
    assert_has!(scene.ask("permission ls").await, "reject_once");
    scene.computer.ok(&["agent", "restart", "a"]).await;
    assert_eq!(scene.ask("permission ls").await, "answer: allow_once");
}

#[tokio::test]
async fn a_harness_that_cannot_ask_is_refused_with_the_alternatives() {
    let scene = Scene::new(&[]).await;
    let mute = serde_json::json!({
        "id": "mute", "label": "Mute", "executable": "/bin/true", "contract": "acp", "profile": "meta", "permissions": ["allow", "deny"],
    });
    scene
        .computer
        .ok(&["harness", "add", &scene.computer.write("mute.json", mute.to_string())])
        .await;
    scene.computer.ok(&["runtime", "add", "mute", "--harness", "mute", "--model", "m"]).await;
    let refused = scene
        .computer
        .fails(&["agent", "save", "a", "--runtime", "mute", "--permissions", "ask"])
        .await;
    assert_has!(refused, "--permissions ask", "allow, deny");
}
