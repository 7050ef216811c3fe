use beehive::model::agent::status::State;
use beehive::model::buzz::message::{self, kind, tag};
use beehive::relay::channels;
use beehive::store::now;
use nostr::Tag;

use super::Scene;
use crate::assert_has;
use crate::support::sieve::Fault;

use crate::support::{Computer, Member};

#[tokio::test]
async fn what_live_delivery_missed_is_found() {
    let (scene, sieve) = Scene::behind_sieve(Computer::blank(), &[]).await;
    let first = scene.mention("first").await;
    scene.outcome(&first).await;
    scene.limit("recheck", 1).await;

    sieve.set(Fault::Cut);
    scene.computer.until("a", |detail| detail.summary.state == State::Offline).await;
    let mut last = first.clone();
    for (at, text) in (now() + 1..).zip(["one", "two", "three"]) {
        last = scene
            .owner
            .send(message::reply(first.thread(), text, &[scene.agent]).custom_created_at(at.into()))
            .await;
    }
    sieve.set(Fault::Unpushed);
    scene.outcome(&last).await;
    let answers = scene.owner.written_by(scene.agent, scene.channel).await;
    let mut answered: Vec<_> =
        answers.iter().map(|answer| answer.text.trim_start_matches("re: ")).collect();
    answered.sort();
    assert_eq!(answered, ["first", "one + two + three"]);

    let joined = scene.owner.channel(&[scene.agent]).await;
    assert_eq!(
        scene.outcome(&scene.owner.post(joined, "unpushed", &[scene.agent]).await).await,
        "answer: re: unpushed"
    );
}

#[tokio::test]
async fn mentions_count_from_the_first_start_and_wait_through_a_stop() {
    let computer = Computer::new().await;
    let provider = computer.add_fake_runtime().await;
    let agent = computer.json(&["agent", "add", "a", "--runtime", "fake"]).await["key"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let owner = computer.owner().await;
    let scene = Scene { channel: owner.channel(&[agent]).await, computer, provider, owner, agent };
    let at = |seconds: u64, text| {
        message::post(scene.channel, text, &[agent]).custom_created_at(seconds.into())
    };
    assert_has!(scene.computer.fails(&["ask", "a", "hello"]).await, "never been started");
    let early = scene.owner.send(at(now() - 5, "too early")).await;
    scene.computer.ok(&["agent", "start", "a"]).await;
    assert_eq!(
        scene.outcome(&scene.owner.send(at(now() - 800, "backdated")).await).await,
        "answer: re: backdated"
    );
    scene.computer.ok(&["agent", "stop", "a"]).await;
    let started = scene.computer.store().cursor(agent).unwrap().unwrap().since;
    let waiting = [
        scene.mention("meanwhile").await,
        scene.owner.send(at(started + 800, "from the future")).await,
    ];
    scene.computer.ok(&["agent", "start", "a"]).await;
    for mention in &waiting {
        assert_eq!(scene.outcome(mention).await, format!("answer: re: {}", mention.text));
    }
    assert_eq!(scene.purposes(&early).await, [""; 0]);
}

#[tokio::test]
async fn tags_dms_and_replies_are_heard_and_the_rest_is_explained() {
    let friend = nostr::Keys::generate();
    let scene = Scene::new(&["--respond-to", &friend.public_key().to_hex()]).await;
    let rich = message::draft(kind::RICH_MESSAGE, "rich")
        .tags([tag("h", [scene.channel]), Tag::public_key(scene.agent.0)]);
    let answer = scene.owner.answer(&scene.owner.send(rich).await).await;
    let marks = [(answer.root, "root"), (answer.id, "reply")]
        .map(|(id, mark)| tag("e", [&id.to_hex(), "", mark]));
    assert_eq!(
        scene
            .outcome(&scene.owner.send(message::post(scene.channel, "and?", &[]).tags(marks)).await)
            .await,
        "answer: re: and?"
    );
    for person in [scene.owner.clone(), Member::new(scene.owner.link.url(), friend)] {
        let dm = channels::open_dm(&person.link, scene.agent).await.unwrap();
        assert_eq!(
            person.answer(&person.post(dm, "untagged", &[]).await).await.text,
            "re: untagged"
        );
    }
    scene.owner.post(scene.channel, "hello @a", &[]).await;
    scene.computer.stranger().post(scene.channel, "let me in \u{1b}[2J", &[scene.agent]).await;
    scene.ask("last").await;
    let why = scene.computer.ok(&["agent", "why", "a"]).await;
    assert_has!(why, "no `p` tag", "may not ask");
    assert!(!why.contains('\u{1b}'));
}

#[tokio::test]
async fn a_message_with_a_lone_root_marker_begins_a_thread() {
    let scene = Scene::new(&[]).await;
    let other = scene.owner.post(scene.channel, "other", &[]).await;
    let marker = tag("e", [&other.id.to_hex(), "", "root"]);
    let lone =
        scene.owner.send(message::post(scene.channel, "hi", &[scene.agent]).tag(marker)).await;
    assert_eq!(scene.owner.answer(&lone).await.parent, Some(lone.id));
}

/// Buzz looks for files' addresses in a text only if all of it is JSON.
#[tokio::test]
async fn an_answer_that_is_refused_for_a_file_that_it_quotes_is_posted_as_code() {
    let (scene, sieve) = Scene::behind_sieve(Computer::blank(), &[]).await;
    let quotes_a_file = |frame: &serde_json::Value| {
        let text = frame[1]["content"].as_str().unwrap_or_default();
        text.contains("/media/") && serde_json::from_str::<serde_json::Value>(text).is_ok()
    };
    let reason = "restricted: attachment is not accessible";
    sieve.set(Fault::Rejected(std::sync::Arc::new(quotes_a_file), reason));
    let json = format!(r#"{{"url":"/media/{}.png"}}"#, "a".repeat(64));
    assert_eq!(scene.ask(&format!("say {json}")).await, format!("answer: ```\n{json}\n```"));
    assert_eq!(scene.computer.ask("a", &format!("say {json}")).await, json);
}

#[tokio::test]
async fn another_program_with_the_agents_key_is_flagged() {
    let scene = Scene::new(&[]).await;
    scene.ask("first").await;
    let twin = Member::new(
        scene.owner.link.url(),
        scene.computer.vault().keys(scene.agent).await.unwrap(),
    );
    let foreign = twin.post(scene.channel, "it is me", &[]).await;
    assert_eq!(scene.owner.notice(foreign.thread(), "info").await.mentions, [scene.owner.key()]);
    assert_has!(scene.computer.ok(&["agent", "show", "a"]).await, "another program");
}
