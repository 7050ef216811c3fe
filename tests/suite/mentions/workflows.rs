//! Mentions that reach an agent at second hand: from a workflow, or through an agent that is open.

use beehive::model::buzz::message::{self, Thread, draft, kind, tag};
use beehive::model::{Attestation, Key};
use beehive::relay::{Link, channels};
use nostr::{EventBuilder, Keys};
use serde_json::json;

use super::Scene;
use crate::assert_has;
use crate::support::{Computer, Member};

/// `post` as the relay tags it for a workflow of `owner` whose template names `written`.
fn by_workflow(post: EventBuilder, owner: Key, written: &[Key]) -> EventBuilder {
    post.tags([tag("buzz:workflow", ["true"]), tag("buzz:workflow-owner", [owner.hex()])])
        .tags(written.iter().map(|key| tag("buzz:workflow-mention", [key.hex()])))
}

/// Signs with the key of the relay behind a sieve.
fn relay_of(scene: &Scene) -> Member {
    let database = rusqlite::Connection::open(scene.computer.path("relay.db")).unwrap();
    let secret: String =
        database.query_row("SELECT secret FROM relay", [], |row| row.get(0)).unwrap();
    Member::new(scene.owner.link.url(), Keys::parse(&secret).unwrap())
}

#[tokio::test]
async fn a_workflow_asks_for_its_owner_only_by_a_mention_that_the_owner_wrote() {
    let (scene, _sieve) = Scene::behind_sieve(Computer::blank(), &[]).await;
    let (relay, stranger) = (relay_of(&scene), scene.computer.stranger());
    let (owner, me) = (scene.owner.key(), &[scene.agent]);
    let post = |text| message::post(scene.channel, text, me);
    let in_forum = message::say(Thread::top_level(scene.channel), true, "of another kind", me);
    stranger.send(by_workflow(post("forged"), owner, me)).await;
    relay.send(by_workflow(in_forum, owner, me)).await;
    relay.send(by_workflow(post("a stranger's"), stranger.key(), me)).await;
    let order = relay.send(by_workflow(post("!shutdown"), owner, me)).await;
    assert_eq!(scene.outcome(&order).await, "answer: re: !shutdown");
    let answer =
        scene.owner.answer(&relay.send(by_workflow(post("prompt"), owner, me)).await).await;
    assert_has!(answer.text, "From your owner's workflow");
    assert_eq!(
        (answer.tag_values("chain").next(), &answer.mentions[..]),
        (Some(&*owner.hex()), &[][..])
    );

    scene.computer.ok(&["agent", "save", "a", "--respond-to", "anyone"]).await;
    scene.computer.ok(&["agent", "restart", "a"]).await;
    relay.send(by_workflow(post("from its input"), owner, &[])).await;
    scene.outcome(&relay.send(by_workflow(post("last"), stranger.key(), me)).await).await;
    let why = scene.computer.ok(&["agent", "why", "a"]).await;
    assert_has!(why, "did not sign it", "whose workflow it is", "did not write that mention");
    assert_eq!(scene.owner.written_by(scene.agent, scene.channel).await.len(), 3);
}

#[tokio::test]
async fn an_open_agent_wakes_for_a_stranger_only_those_whom_the_stranger_could_ask() {
    let scene = Scene::new(&["--respond-to", "anyone"]).await;
    let (stranger, someone) = (scene.computer.stranger(), Keys::generate());
    // Agents that another program drives, with what their owner has listed of them.
    let mut agents = Vec::new();
    for (name, owner, listing) in [
        ("unlisted", Some(scene.owner.link.keys()), None),
        ("private", Some(scene.owner.link.keys()), Some(json!({ "respond_to": "owner-only" }))),
        ("unattested", None, None),
        ("open", Some(scene.owner.link.keys()), Some(json!({ "respond_to": "anyone" }))),
        (
            "shared",
            Some(scene.owner.link.keys()),
            Some(
                json!({ "respond_to": "allowlist", "respond_to_allowlist": [stranger.key().hex()] }),
            ),
        ),
        ("foreign", Some(&someone), None),
    ] {
        let keys = Keys::generate();
        let key = Key::of(&keys);
        let attestation = owner.map(|owner| Attestation::new(owner, key));
        let agent = Member { link: Link::open(scene.owner.link.url().clone(), keys, attestation) };
        agent.publish(draft(kind::PROFILE, &json!({ "name": name }).to_string())).await;
        if let Some(listing) = listing {
            let record = draft(kind::MANAGED_AGENT, &listing.to_string());
            scene.owner.publish(record.tag(tag("d", [key.hex()]))).await;
        }
        channels::add(&scene.owner.link, scene.channel, key).await.unwrap();
        agents.push(key);
    }
    let names = "@unlisted @private @unattested @open @shared @foreign";
    let steps = format!(r#"call buzz reply {{"text":"First {names}"}}; say Then {names}"#);
    for (asker, woken) in [(&stranger, &agents[3..]), (&scene.owner, &agents[..])] {
        let mention = asker.post(scene.channel, &steps, &[scene.agent]).await;
        scene.outcome(&mention).await;
        let mut posts = scene.owner.written_by(scene.agent, scene.channel).await;
        posts.retain(|post| post.root == mention.id);
        assert_eq!(posts.len(), 2);
        for mut post in posts {
            post.mentions.retain(|key| *key != asker.key());
            assert_eq!(post.mentions, woken, "{}", post.text);
        }
    }
}
