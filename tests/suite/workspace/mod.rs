//! An agent as a full member of a workspace.

mod attachments;
mod deploy;
mod memory;
mod skills;
mod tool_servers;
mod tools;

use beehive::model::buzz::message::{draft, kind, tag, values};
use beehive::relay::channels;
use nostr::{Filter, Kind};
use serde_json::Value;

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::Computer;
use crate::support::sieve::Fault;

#[tokio::test]
async fn clients_can_list_and_mention_an_agent() {
    let scene = Scene::new(&[]).await;
    let of = |kind: u16| Filter::new().kind(Kind::from(kind));
    let listing = scene
        .owner
        .event(of(kind::AGENT_PROFILE), |event| event.content.contains(&scene.channel.to_string()))
        .await;
    assert_has!(listing.content, "general", "owner_only", "owner-only");
    let profile = scene.owner.event(of(kind::PROFILE).author(scene.agent.0), |_| true).await;
    assert_eq!(beehive::model::Attestation::on(&profile).unwrap().owner, scene.owner.key());

    let friend = scene.computer.stranger().key();
    scene.computer.ok(&["agent", "save", "a", "--respond-to", &friend.to_string()]).await;
    scene.computer.ok(&["agent", "restart", "a"]).await;
    let managed = of(kind::MANAGED_AGENT).author(scene.owner.key().0).identifier(scene.agent.hex());
    let record: Value =
        serde_json::from_str(&scene.owner.link.query(managed.clone()).await.unwrap()[0].content)
            .unwrap();
    assert_eq!(
        record,
        serde_json::json!({ "name": "a", "parallelism": 1, "respond_to": "allowlist", "respond_to_allowlist": [friend.hex()] })
    );
    scene.computer.ok(&["agent", "remove", "a"]).await;
    assert_eq!(scene.owner.link.query(managed).await.unwrap(), []);
}

#[tokio::test]
async fn the_owners_record_names_a_runtime_keeps_its_tags_and_does_not_fail_unseen() {
    let (scene, sieve) = Scene::behind_sieve(Computer::blank(), &[]).await;
    let managed = Filter::new().kind(Kind::from(kind::MANAGED_AGENT));
    let record = async || scene.owner.link.query(managed.clone()).await.unwrap().pop().unwrap();
    let first = record().await;
    assert!(values(&first, "runtime").eq(["beehive/agent"]));
    let tags = [tag("d", [scene.agent.hex()]), tag("team", ["blue"])];
    let older_clients = draft(kind::MANAGED_AGENT, &first.content).tags(tags);
    scene.owner.publish(older_clients.custom_created_at(first.created_at + 1)).await;
    scene.computer.ok(&["agent", "describe", "a"]).await;
    let amended = record().await;
    assert!(
        values(&amended, "runtime").chain(values(&amended, "team")).eq(["beehive/agent", "blue"])
    );

    sieve.spare(scene.agent);
    for (reason, is_told) in [("error: no disk", true), ("restricted: unknown event kind", false)] {
        let is_record = |frame: &Value| frame[1]["kind"] == kind::MANAGED_AGENT;
        sieve.set(Fault::Rejected(std::sync::Arc::new(is_record), reason));
        let describe = ["agent", "describe", "a", "--display-name", "Bee"];
        let said = scene.computer.run(&describe, "").await.stderr;
        assert_eq!(
            said.contains("warning: Buzz's clients") && said.contains(reason),
            is_told,
            "{said}"
        );
    }
}

#[tokio::test]
async fn anyone_can_invite_an_agent_for_as_long_as_anyone_may_ask_it() {
    let scene = Scene::new(&[]).await;
    let teammate = scene.computer.stranger();
    let channel = teammate.channel(&[]).await;
    for (audience, policy) in [("anyone", "anyone"), ("owner", "owner_only")] {
        scene.computer.ok(&["agent", "save", "a", "--respond-to", audience]).await;
        scene.computer.ok(&["agent", "restart", "a"]).await;
        let field = format!(r#""channel_add_policy":"{policy}""#);
        let listing = Filter::new().kind(Kind::from(kind::AGENT_PROFILE));
        teammate.event(listing, |event| event.content.contains(&field)).await;
        let invited = channels::add(&teammate.link, channel, scene.agent).await;
        assert_eq!(invited.is_ok(), audience == "anyone", "{invited:?}");
    }
}
