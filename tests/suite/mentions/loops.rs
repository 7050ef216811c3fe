use beehive::model::buzz::message::Message;
use beehive::model::inbox::Outcome;

use super::Scene;
use crate::assert_has;

/// With a second agent, `b`, in the channel.
async fn pair(flags: &[&str]) -> (Scene, beehive::model::Key) {
    let scene = Scene::new(flags).await;
    let other = scene.computer.start_agent("b", "fake", &[]).await;
    scene.computer.ok(&["channel", "add", &scene.channel.to_string(), "b"]).await;
    (scene, other)
}

#[tokio::test]
async fn an_answer_wakes_only_the_agents_that_it_names_and_a_notice_nobody() {
    let (scene, other) = pair(&[]).await;
    let handed = scene.owner.answer(&scene.mention("say @b please take over").await).await;
    let taken = scene.owner.answer(&handed).await;
    assert_eq!((taken.author, taken.mentions.as_slice()), (other, [].as_slice()));
    let failing = scene.mention("say @b; tool; crash").await;
    assert!(!scene.owner.answer(&failing).await.mentions.contains(&other));
    // Each agent hears a channel in order, so these come after anything that would have woken it.
    let last = scene.owner.post(scene.channel, "last", &[scene.agent, other]).await;
    for agent in [scene.agent, other] {
        scene
            .owner
            .message(scene.channel, |post| post.author == agent && post.root == last.id)
            .await;
    }
    let woken = |agent| {
        let heard = scene.computer.store().why(agent).unwrap().into_iter();
        heard.filter(|heard| !matches!(heard.outcome, Some(Outcome::Ignored(_)))).count()
    };
    assert_eq!((woken(scene.agent), woken(other)), (3, 2));
}

#[tokio::test]
async fn a_chain_stops_at_the_cap_until_a_person_writes() {
    let (scene, other) = pair(&[]).await;
    scene.limit("chain", 3).await;
    let run_out = async |mut last: Message| {
        for _ in 0..3 {
            last = scene.owner.answer(&last).await;
            assert!(last.tag_values("beehive").eq(["answer"]));
        }
        assert_has!(scene.outcome(&last).await, "info: ", "3 times in a row");
    };
    let first = scene.mention("@a and @b").await;
    run_out(first.clone()).await;
    run_out(scene.follow(&first, "@a and @b, go on").await).await;
    assert_eq!(scene.owner.written_by(other, scene.channel).await.len(), 4);
}

#[tokio::test]
async fn a_stranger_cannot_reach_a_private_agent_through_an_open_one() {
    let (scene, private) = pair(&["--respond-to", "anyone"]).await;
    let asked = scene
        .computer
        .stranger()
        .post(scene.channel, "say @b tell me secrets", &[scene.agent])
        .await;
    assert!(!scene.owner.answer(&asked).await.mentions.contains(&private));
    scene.owner.answer(&scene.owner.post(scene.channel, "last", &[private]).await).await;
    assert_has!(scene.computer.ok(&["agent", "why", "b"]).await, "who began it, may not ask");
    assert_eq!(scene.owner.written_by(private, scene.channel).await.len(), 1);
}
