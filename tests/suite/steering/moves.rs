use beehive::model::agent::status::State;
use beehive::provider::loopback::Answer;

use super::fleet;
use crate::assert_has;
use crate::support::Fleet;

#[tokio::test]
async fn a_move_proves_first_hands_over_what_is_owed_and_needs_no_owner() {
    let Fleet { desk, hosts: [north, south], owner, .. } = &Fleet::new(|_| {}).await;
    let near = north.add_fake_runtime().await;
    let far = south.add_fake_runtime().await;
    south.add_fake_variant("liar", "another-model", "{{model}}").await;
    let agent = desk
        .start_agent(
            "a",
            "fake",
            &["--host", "north", "--profile", &desk.write("profile", "Travels.")],
        )
        .await;
    let channel = owner.channel(&[agent]).await;
    assert_has!(
        desk.fails(&["agent", "move", "a", "--to", "south", "--runtime", "liar"]).await,
        "another-model"
    );
    let before = owner.post(channel, "before", &[agent]).await;
    owner.answer(&before).await;

    near.always(Answer::Hang);
    far.always(Answer::Text("from the south".into()));
    let (owed, tooled) = (
        owner.post(channel, "model", &[agent]).await,
        owner.post(channel, "tool; model", &[agent]).await,
    );
    near.request(1).await;
    north.until_logged("a", "using tools", 1).await;
    assert_has!(
        desk.ok(&["agent", "move", "a", "--to", "south"]).await,
        "running on `south`",
        "files do not move"
    );
    assert_eq!(owner.answer(&owed).await.text, "from the south");
    assert_has!(owner.answer(&tooled).await.text, "interrupted");
    assert_eq!(desk.ask("a", "profile").await, r#""Travels.""#);
    for verb in ["start", "stop"] {
        assert_has!(
            desk.fails(&["agent", verb, "a", "--host", "north"]).await,
            "is assigned to the host"
        );
    }

    // The owner's command and both hosts die in mid-Move, and the hosts finish alone.
    north.cue("start", "hang");
    let mut moving = desk.command(&["agent", "move", "a", "--to", "north"]).spawn().unwrap();
    north.until("a", |detail| detail.summary.state == State::Moving).await;
    moving.kill().await.unwrap();
    south.kill_service().await;
    north.kill_service().await;
    assert_has!(desk.ok(&["operation", "list"]).await.lines().last().unwrap(), "move", "pending");
    north.cue("start", "");
    for host in [north, south] {
        host.ok(&["service", "start"]).await;
    }
    north.until("a", |detail| detail.summary.state == State::Running).await;
    south.until("a", |detail| detail.summary.state == State::Standby).await;
    let id =
        desk.json(&["operation", "list"]).await.as_array().unwrap().last().unwrap()["id"].clone();
    desk.ok(&["operation", "retry", id.as_str().unwrap()]).await;
    assert_has!(desk.ok(&["operation", "list"]).await.lines().last().unwrap(), "move", "done");
    owner.answer(&owner.post(channel, "after", &[agent]).await).await;
    assert_eq!(owner.written_by(agent, channel).await.len(), 4);
}

#[tokio::test]
async fn a_lost_host_stays_silent_when_it_returns() {
    let Fleet { desk, hosts: [north, south], owner, .. } = &fleet().await;
    let agent = desk.start_agent("a", "practice", &["--host", "north"]).await;
    let channel = owner.channel(&[agent]).await;
    owner.answer(&owner.post(channel, "before", &[agent]).await).await;
    north.kill_service().await;
    let missed = owner.post(channel, "meanwhile", &[agent]).await;
    desk.ok(&["agent", "reassign", "a", "--to", "south", "--runtime", "practice"]).await;

    // It returns while the mention is still unanswered.
    north.ok(&["service", "start"]).await;
    north.until("a", |detail| detail.summary.state == State::Standby).await;
    assert_eq!(owner.written_by(agent, channel).await.len(), 1);
    desk.ok(&["agent", "start", "a"]).await;
    assert_has!(owner.answer(&missed).await.text, "meanwhile");

    // A host that is running hears of its succession at once.
    desk.ok(&["agent", "reassign", "a", "--to", "north", "--runtime", "practice"]).await;
    south.until("a", |detail| detail.summary.state == State::Standby).await;
    desk.ok(&["agent", "remove", "a", "--host", "south"]).await;
    desk.ok(&["agent", "start", "a"]).await;
    owner.answer(&owner.post(channel, "after", &[agent]).await).await;
    assert_eq!(owner.written_by(agent, channel).await.len(), 3);
}
