//! Agents on a relay with stricter rules than the embedded one's.

use beehive::model::Key;
use beehive::model::agent::status::State;
use beehive::model::buzz::message::{self, Message, kind};
use beehive::provider::loopback::Answer;
use beehive::relay::SubscriptionItem;
use beehive::relay::embedded::{Server, Strictness};
use futures_util::future::{join, join_all};
use nostr::Keys;

use super::Scene;
use crate::assert_has;
use crate::support::{Computer, Fleet, Member, soon};

/// Buzz takes 120 events a minute in a channel from an owner's agents, and 600 in all.
const CHANNELS: usize = 5;
const AGENTS_IN_EACH: usize = 4;
const ROUNDS: usize = 30;

async fn relay(computer: &Computer) -> Server {
    Server::start(([127, 0, 0, 1], 0).into(), &computer.path("relay.db")).await.unwrap()
}

/// The few 👀 that go out push as few answers into the second minute, so it takes just over one.
#[tokio::test(flavor = "multi_thread")]
async fn twenty_agents_on_two_hosts_answer_all_that_their_owners_quota_allows() {
    let desk = Computer::blank();
    let relay = relay(&desk).await;
    let fleet = Fleet::on(desk, &relay.url().to_string(), Keys::generate(), |_| {}).await;
    let Fleet { desk, hosts, owner, .. } = &fleet;
    let providers = join_all(hosts.iter().map(async |host| {
        host.ok(&["limit", "set", "workers", "20"]).await;
        host.add_fake_runtime().await
    }))
    .await;
    let mut teams = Vec::new();
    for team in 0..CHANNELS {
        let mut agents = Vec::new();
        for member in 0..AGENTS_IN_EACH {
            let flags = ["--host", ["north", "south"][member % 2], "--respond-to", "anyone"];
            agents.push(desk.start_agent(&format!("a{team}{member}"), "fake", &flags).await);
        }
        teams.push((owner.channel(&agents).await, agents));
    }
    relay.imitate(Strictness { rate_limits: true, ..Default::default() }).await;

    // The first turns last until one shows its 👀.
    providers.iter().for_each(|provider| provider.always(Answer::Hang));
    let releasing = async {
        let reactions = message::of_kinds(teams[0].0, [kind::REACTION]);
        owner.event(reactions, |event| event.content == "👀").await;
        for provider in &providers {
            provider.request(CHANNELS * AGENTS_IN_EACH / 2 - 1).await;
            provider.release();
        }
    };
    let talking = teams.iter().map(async |(channel, agents)| {
        let asker = Member::new(relay.url(), Keys::generate());
        let first = asker.post(*channel, "model", agents).await;
        let mentions = converse(&asker, first, agents).await;
        for agent in agents {
            let written = asker.written_by(*agent, *channel).await;
            assert_eq!(written.len(), ROUNDS);
            assert!(written.iter().all(|post| post.tag_values("beehive").eq(["answer"])));
            assert!(mentions.iter().all(|it| written.iter().any(|post| Member::settles(post, it))));
        }
        asker.until_no_eyes(*channel).await;
    });
    join(releasing, join_all(talking)).await;
}

/// Asks again as soon as all of `agents` have answered, and returns the mentions.
async fn converse(asker: &Member, first: Message, agents: &[Key]) -> Vec<Message> {
    let thread = first.thread();
    let mut posts = asker.link.subscribe(message::in_thread(thread));
    let mut mentions = vec![first];
    loop {
        let mut silent = agents.to_vec();
        while !silent.is_empty() {
            if let Some(SubscriptionItem::Event(event)) = soon("an answer", posts.next()).await
                && let Some(post) = Message::read(&event)
                && Member::settles(&post, &mentions[mentions.len() - 1])
            {
                silent.retain(|agent| *agent != post.author);
            }
        }
        if mentions.len() == ROUNDS {
            return mentions;
        }
        mentions.push(asker.reply(thread, "say more", agents).await);
    }
}

#[tokio::test]
async fn an_agent_that_is_not_shown_its_assignment_stays_silent_and_says_why() {
    let computer = Computer::blank();
    let relay = relay(&computer).await;
    computer.init(&["--relay", &relay.url().to_string()]).await;
    let scene = Scene::on(computer, &[]).await;
    let mut mentions = Vec::new();
    for (refuses_private, why) in [(false, "hidden or lost"), (true, "author-only")] {
        let private_kinds = vec![kind::SHARED_RECORD];
        relay.imitate(Strictness { private_kinds, refuses_private, rate_limits: false }).await;
        mentions.push(scene.mention("say at last").await);
        scene.computer.until_logged("a", why, 1).await;
        scene.computer.until("a", |detail| detail.summary.state == State::Offline).await;
        assert_eq!(scene.owner.written_by(scene.agent, scene.channel).await, []);
    }
    assert_has!(scene.computer.ok(&["agent", "show", "a"]).await, "stays silent", "kind 30000");
    relay.imitate(Strictness::default()).await;
    for mention in &mentions {
        assert_eq!(scene.outcome(mention).await, "answer: at last");
    }
}
