//! A host that takes an agent over learns from the relay all that the last one did.

use std::sync::Arc;

use beehive::model::Key;
use beehive::model::buzz::message::{self, Message, kind, tag};
use beehive::provider::loopback::{Answer, Loopback};
use nostr::{Event, Keys};
use uuid::Uuid;

use super::Scene;
use crate::assert_has;
use crate::support::sieve::{Fault, Sieve, is_catch_up, posting};
use crate::support::{Computer, Fleet, Member};

/// The agent `a` on the host `north`, with `south` ready to take it over.
struct TwoHosts {
    fleet: Fleet,
    sieve: Sieve,
    providers: [Loopback; 2],
    agent: Key,
    channel: Uuid,
}

impl TwoHosts {
    async fn new() -> Self {
        let desk = Computer::blank();
        let sieve = Sieve::start(&desk).await;
        let fleet = Fleet::on(desk, &sieve.url, Keys::generate(), |_| {}).await;
        sieve.spare(fleet.owner.key());
        let [north, south] = &fleet.hosts;
        let providers = [north.add_fake_runtime().await, south.add_fake_runtime().await];
        let agent = fleet.desk.start_agent("a", "fake", &["--host", "north"]).await;
        let channel = fleet.owner.channel(&[agent]).await;
        Self { fleet, sieve, providers, agent, channel }
    }

    async fn mention(&self, text: &str) -> Message {
        self.fleet.owner.post(self.channel, text, &[self.agent]).await
    }

    async fn lose_north(&self) {
        self.fleet.hosts[0].kill_service().await;
        self.sieve.set(Fault::None);
        self.fleet.desk.ok(&["agent", "reassign", "a", "--to", "south", "--runtime", "fake"]).await;
        self.fleet.desk.ok(&["agent", "start", "a"]).await;
    }
}

#[tokio::test]
async fn an_untagged_reply_to_an_earlier_hosts_old_answer_is_answered() {
    let hosts = TwoHosts::new().await;
    let Fleet { desk, owner, .. } = &hosts.fleet;
    let old = owner.answer(&hosts.mention("first").await).await;
    let aside = owner.reply(old.thread(), "an aside", &[]).await;
    // An answer of an hour ago is in no catch-up. Nor is this one, as they are all refused.
    hosts.sieve.set(Fault::Refused(Arc::new(is_catch_up)));
    desk.ok(&["agent", "move", "a", "--to", "south"]).await;
    hosts.fleet.hosts[1].until_logged("a", "cannot catch up", 1).await;
    let reply_to = async |parent: &Message, text| {
        let marks = [(parent.root, "root"), (parent.id, "reply")];
        let marks = marks.map(|(id, mark)| tag("e", [&id.to_hex(), "", mark]));
        owner.send(message::post(hosts.channel, text, &[]).tags(marks)).await
    };
    reply_to(&aside, "not for the agent").await;
    let reply = reply_to(&old, "and now?").await;
    assert_eq!(owner.answer(&reply).await.text, "re: and now?");
}

#[tokio::test]
async fn a_turn_that_used_a_tool_on_a_lost_host_is_not_run_again() {
    let hosts = TwoHosts::new().await;
    let [near, far] = &hosts.providers;
    near.always(Answer::Hang);
    far.always(Answer::Text("from the south".into()));
    let tooled = hosts.mention("tool; model").await;
    let plain = hosts.mention("model").await;
    near.request(1).await;
    hosts.fleet.hosts[0].until_logged("a", "using tools", 1).await;
    hosts.fleet.owner.sees_eyes_on(&plain).await;
    hosts.lose_north().await;
    assert_has!(hosts.fleet.owner.answer(&tooled).await.text, "interrupted");
    assert_eq!(hosts.fleet.owner.answer(&plain).await.text, "from the south");
    assert_eq!(far.requests().len(), 1);
    hosts.fleet.owner.until_no_eyes(hosts.channel).await;
}

#[tokio::test]
async fn a_turn_that_used_a_tool_is_not_run_again_from_an_older_database() {
    let scene = Scene::new(&[]).await;
    scene.ask("first").await;
    let copy = scene.computer.path("copy.db");
    scene.computer.store().copy_to(&copy).unwrap();
    let tooled = scene.mention("once ran; tool; wait").await;
    scene.computer.until_logged("a", "using tools", 1).await;
    scene.computer.kill_service().await;
    scene.replace_database(&copy);
    scene.computer.ok(&["service", "start"]).await;
    assert_has!(scene.outcome(&tooled).await, "interrupted: ");
}

#[tokio::test]
async fn of_two_answers_one_stays_when_a_stalled_hosts_arrives_late() {
    let hosts = TwoHosts::new().await;
    let TwoHosts { fleet: Fleet { owner, .. }, sieve, providers: [near, far], .. } = &hosts;
    let keys = hosts.fleet.hosts[0].vault().keys(hosts.agent).await.unwrap();
    near.always(Answer::Text("from the north".into()));
    far.always(Answer::Text("from the south".into()));
    let is_late = posting("from the north");
    sieve.set(Fault::Withheld(is_late.clone()));
    let mention = hosts.mention("model").await;
    let late = sieve.frames_until(hosts.agent, &*is_late).await.pop().unwrap();
    hosts.lose_north().await;
    assert_eq!(owner.answer(&mention).await.text, "from the south");

    let late: Event = serde_json::from_value(late[1].clone()).unwrap();
    Member::new(owner.link.url(), keys).link.publish(&late).await.unwrap();
    let deletions = message::of_kinds(hosts.channel, [kind::DELETE_MESSAGE]);
    owner.event(deletions.author(hosts.agent.0), |_| true).await;
    let left = owner.written_by(hosts.agent, hosts.channel).await;
    assert_eq!(left.iter().filter(|post| Member::settles(post, &mention)).count(), 1);
}
