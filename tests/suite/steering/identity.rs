//! Renaming an agent, changing its key, and removing it.

use std::sync::Arc;

use beehive::client::ThisComputer;
use beehive::model::Key;
use beehive::model::agent::status::State;
use beehive::model::authority::assignment::Assignment;
use beehive::model::buzz::message::kind;
use beehive::relay::channels;
use beehive::relay::roles::{invite, roles_of};
use nostr::{EventBuilder, Filter, Keys, Kind, Timestamp, ToBech32};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::fleet;
use crate::assert_has;
use crate::mentions::Scene;
use crate::support::sieve::{Fault, Sieve};
use crate::support::{Computer, Fleet, Member, soon};

fn key_in(shown: &Value) -> Key {
    shown["key"].as_str().unwrap().parse().unwrap()
}

async fn published(reader: &Member, kind: u16, agent: Key) -> Value {
    let found = reader.link.query(Filter::new().kind(Kind::from(kind)).author(agent.0)).await;
    serde_json::from_str(&found.unwrap().pop().unwrap().content).unwrap()
}

/// Kills the command and the service when either first sends an event of this kind, which the
/// relay never gets. The owner's own events pass, if the sieve spares them.
pub(super) async fn kill_at(computer: &Computer, sieve: &Sieve, kind: u16, command: &[&str]) {
    kill_when(computer, sieve, move |event| event["kind"] == kind, command).await;
}

pub(super) async fn kill_when(
    computer: &Computer,
    sieve: &Sieve,
    is_it: impl Fn(&Value) -> bool + Send + Sync + 'static,
    command: &[&str],
) {
    let reached = Arc::new(Notify::new());
    let signal = reached.clone();
    sieve.set(Fault::Withheld(Arc::new(move |frame| {
        let is_it = frame[0] == "EVENT" && is_it(&frame[1]);
        is_it.then(|| signal.notify_one()).is_some()
    })));
    let mut running = computer.command(command).spawn().unwrap();
    soon("the event to be killed at", reached.notified()).await;
    running.kill().await.unwrap();
    if ThisComputer::service_status(&computer.layout()).await.unwrap().is_some() {
        computer.kill_service().await;
    }
    sieve.set(Fault::None);
}

#[tokio::test]
async fn a_removed_key_is_out_of_every_channel_and_list_until_it_is_added_again() {
    let computer = Computer::new().await;
    computer.add_practice_runtime().await;
    let agent = key_in(&computer.json(&["agent", "add", "a", "--runtime", "practice"]).await);
    let (owner, other) = (computer.owner().await, computer.stranger());
    let mut private = vec![channels::open_dm(&owner.link, agent).await.unwrap()];
    // The owner is not in the second, and cannot see it.
    for member in [&owner, &other] {
        let channel = channels::create_private(&member.link, "plans").await.unwrap();
        channels::add(&member.link, channel, agent).await.unwrap();
        member.post(channel, "A secret.", &[]).await;
        private.push(channel);
    }
    computer.ok(&["agent", "start", "a"]).await;
    computer.ask("a", "hello").await;
    let copy = computer.copy_of("a", &owner).await;
    for channel in &private {
        assert_eq!(copy.access_to(*channel).await, [true; 2]);
    }
    let sibling = computer.start_agent("b", "practice", &[]).await;
    let open = owner.channel(&[agent, sibling]).await;
    owner.answer(&copy.post(open, "as the owner's agent", &[sibling]).await).await;
    assert_eq!(computer.json(&["agent", "remove", "a"]).await["refusals"], json!([]));
    copy.assert_is_out(&private).await;
    assert_has!(computer.fails(&["agent", "remove", "a"]).await, "there is no agent");
    copy.post(open, "as a stranger", &[sibling]).await;
    owner.answer(&owner.post(open, "later", &[sibling]).await).await;
    let why = computer.ok(&["agent", "why", "b"]).await;
    assert_has!(why.lines().find(|line| line.contains("as a stranger")).unwrap(), "may not ask");

    computer.start_agent("back", "practice", &["--key", &agent.to_string()]).await;
    assert_has!(computer.ask("back", "here again").await, "here again");
    assert!(!copy.is_archived().await);
}

#[tokio::test]
async fn the_owner_puts_out_a_key_that_its_host_no_longer_has() {
    let scene = Scene::new(&[]).await;
    let Scene { computer, owner, .. } = &scene;
    computer.ask("a", "hello").await;
    let copy = computer.copy_of("a", owner).await;
    for verb in ["stop", "unregister", "remove"] {
        computer.ok(&["agent", verb, "a"]).await;
    }
    assert_eq!(channels::of(&copy.link, copy.key()).await.unwrap(), []);
    assert!(copy.is_archived().await);
}

#[tokio::test]
async fn an_agent_on_another_host_is_renamed_everywhere() {
    let Fleet { desk, hosts: [north, south], owner, .. } = &fleet().await;
    let agent = desk.start_agent("a", "practice", &["--host", "north"]).await;
    desk.ok(&["agent", "add", "b", "--runtime", "practice", "--host", "south"]).await;
    assert_has!(desk.fails(&["agent", "rename", "a", "B"]).await, "exists already");
    assert_has!(desk.fails(&["agent", "rename", "a", "x/y"]).await, "is not a name");
    assert_has!(north.fails(&["agent", "rename", "a", "c"]).await, "beehive login");
    desk.ok(&["agent", "move", "a", "--to", "south"]).await;
    let channel = owner.channel(&[agent]).await;

    let earlier = owner.link.query(Assignment::of_agent(agent)).await.unwrap();
    let renamed = desk.json(&["agent", "rename", " A ", "scout"]).await;
    // A later copy of the deed with the old name changes nothing.
    for record in earlier {
        let copy = EventBuilder::new(record.kind, record.content).tags(record.tags);
        let copy = copy.custom_created_at(Timestamp::now() + 60);
        Member::new(owner.link.url(), Keys::generate()).publish(copy).await;
    }
    assert_eq!((key_in(&renamed), &renamed["state"]), (agent, &json!("running")));
    let profile = published(owner, kind::PROFILE, agent).await;
    assert_eq!([&profile["name"], &profile["display_name"]], ["scout"; 2]);
    assert_eq!(published(owner, kind::AGENT_PROFILE, agent).await["name"], "scout");
    assert_has!(owner.answer(&owner.post(channel, "hello", &[agent]).await).await.text, "hello");
    assert_has!(desk.fails(&["agent", "show", "a"]).await, "there is no agent");
    assert_eq!(key_in(&south.json(&["agent", "show", "scout"]).await), agent);

    desk.ok(&["agent", "describe", "scout", "--display-name", "Two Words"]).await;
    let again = desk.run(&["agent", "rename", "scout", "c"], "").await;
    assert_has!(again.stderr, "still shows it as `Two Words`");
    desk.ok(&["agent", "move", "c", "--to", "north"]).await;
    assert_eq!(north.json(&["agent", "show", "c"]).await["state"], "running");
}

#[tokio::test]
async fn a_new_key_has_all_that_the_old_one_had() {
    let Fleet { desk, hosts: [north, south], owner, .. } = &Fleet::new(|_| {}).await;
    let [_near, provider] = [north.add_fake_runtime().await, south.add_fake_runtime().await];
    std::fs::create_dir(south.path("site")).unwrap();
    south.ok(&["workspace", "add", "site", "site"]).await;
    let add = ["agent", "add", "a", "--runtime", "fake", "--host", "north", "--daily-tokens", "13"];
    let old = key_in(&desk.json(&add).await);
    let other = Member::new(owner.link.url(), Keys::generate());
    let hidden = channels::create_private(&other.link, "hidden").await.unwrap();
    invite(&other.link, hidden, old, "guest").await.unwrap();
    other.post(hidden, "A secret.", &[]).await;
    let channel = owner.channel(&[old]).await;
    for command in [
        "agent move a --to south",
        "channel add general a --workspace site",
        "config create a spare",
        "agent describe a --about Busy",
        "agent start a",
        "agent memory a set style Brief",
        "agent memory a set deploys Friday --channel general",
        "agent memory a set secret Larch --channel dm",
    ] {
        desk.ok(&command.split(' ').collect::<Vec<_>>()).await;
    }
    let sign_in = south.layout().home(old).join("sign-in");
    beehive::store::files::write_private(&sign_in, b"kept").unwrap();
    // It spends the day's budget, so that the next two wait.
    let answered = owner.post(channel, "model", &[old]).await;
    owner.answer(&answered).await;
    let dm = channels::open_dm(&owner.link, old).await.unwrap();
    let waiting = owner.reply(answered.thread(), "model", &[old]).await;
    let stranded = owner.post(dm, "model", &[old]).await;
    south.until("a", |it| it.summary.state == State::Held && it.summary.waiting == 2).await;
    let conversations_of = |key| {
        let found = south.store().conversations_of(key, answered.thread()).unwrap();
        found.iter().map(|it| it.id).collect::<Vec<_>>()
    };
    let began = conversations_of(old);
    assert_eq!(began.len(), 1);
    let copy = desk.copy_of("a", owner).await;
    let before = desk.json(&["agent", "show", "a"]).await;

    let after = desk.json(&["agent", "rotate-key", "a"]).await;
    let new = key_in(&after);
    assert_eq!((&after["former_key"], &after["refusals"]), (&json!(old), &json!([])));
    for field in ["next", "configuration", "other_configurations", "channel_workspaces", "card"] {
        assert_eq!(after[field], before[field], "{field}");
    }
    assert_eq!(after["tokens_today"], 13);
    copy.assert_is_out(&[hidden, dm]).await;
    assert_has!(owner.answer(&stranded).await.text, "new key");
    assert_eq!(roles_of(&other.link, new).await.unwrap()[&hidden], "guest");
    assert_eq!(published(owner, kind::PROFILE, new).await["about"], "Busy");
    assert_has!(desk.ok(&["agent", "memory", "a"]).await, "Brief", "#general", "Friday");
    assert_has!(
        desk.ok(&["agent", "memory", "a", "show", "secret", "--channel", "dm"]).await,
        "Larch"
    );
    assert_eq!(std::fs::read(south.layout().home(new).join("sign-in")).unwrap(), b"kept");
    assert_eq!(desk.json(&["agent", "list"]).await.as_array().unwrap().len(), 1);
    for host in [north, south] {
        assert!(host.vault().keys(old).await.is_err());
    }

    south.until("a", |it| it.summary.state == State::Held && it.summary.waiting == 1).await;
    assert_eq!(provider.requests().len(), 1, "the budget is still spent");
    desk.ok(&["agent", "save", "a", "--daily-tokens", "0"]).await;
    desk.ok(&["agent", "restart", "a"]).await;
    assert_eq!(owner.answer(&waiting).await.author, new);
    assert_eq!(provider.requests().len(), 2, "nothing that was settled ran again");
    assert_eq!(conversations_of(new), began);
}

#[tokio::test]
async fn the_new_key_answers_what_the_old_one_had_not_heard_and_nothing_twice() {
    let Fleet { desk, owner, .. } = &fleet().await;
    let old = desk.start_agent("a", "practice", &["--host", "north"]).await;
    let channel = owner.channel(&[old]).await;
    owner.answer(&owner.post(channel, "answered", &[old]).await).await;
    desk.ok(&["agent", "stop", "a"]).await;
    let missed = owner.post(channel, "missed", &[old]).await;
    // Only the relay tells this host what was answered.
    desk.ok(&["agent", "move", "a", "--to", "south"]).await;
    let new = key_in(&desk.json(&["agent", "rotate-key", "a"]).await);
    desk.ok(&["agent", "start", "a"]).await;
    assert_eq!(owner.answer(&missed).await.author, new);
    owner.answer(&owner.post(channel, "later", &[new]).await).await;
    assert_eq!(owner.written_by(new, channel).await.len(), 2);
}

#[tokio::test]
async fn a_key_that_the_relay_does_not_take_changes_nothing() {
    let (scene, sieve) = Scene::behind_sieve(Computer::blank(), &[]).await;
    let computer = &scene.computer;
    computer.ok(&["agent", "memory", "a", "set", "style", "Brief"]).await;
    let old = scene.agent.hex();
    sieve.set(Fault::Refused(Arc::new(move |frame| {
        frame[0] == "REQ" && frame[2]["kinds"][0] == kind::MEMORY && frame[2]["authors"][0] != old
    })));
    assert_has!(
        computer.fails(&["agent", "rotate-key", "a"]).await,
        "keeps its old key",
        "not today"
    );
    assert_eq!(scene.owner.answer(&scene.mention("hello").await).await.author, scene.agent);
    let members = channels::members(&scene.owner.link, scene.channel).await.unwrap();
    assert_eq!(members.unwrap().len(), 2);
}

#[tokio::test]
async fn each_change_can_be_killed_and_run_again() {
    let (scene, sieve) = Scene::behind_sieve(Computer::blank(), &[]).await;
    let Scene { computer, owner, channel, .. } = &scene;
    computer.ok(&["agent", "memory", "a", "set", "style", "Brief"]).await;
    let rotate = ["agent", "rotate-key", "a"];
    for kind in [kind::MEMORY, kind::ADD_TO_CHANNEL, kind::REMOVE_FROM_CHANNEL, kind::ARCHIVE] {
        let copy = computer.copy_of("a", owner).await;
        kill_at(computer, &sieve, kind, &rotate).await;
        let after = computer.json(&rotate).await;
        assert_eq!((&after["former_key"], &after["resumed"]), (&json!(copy.key()), &json!(true)));
        copy.assert_is_out(&[]).await;
        let mention = owner.post(*channel, "prompt", &[key_in(&after)]).await;
        assert_has!(owner.answer(&mention).await.text, "> Brief");
        assert_eq!(channels::members(&owner.link, *channel).await.unwrap().unwrap().len(), 2);
    }

    let rename = ["agent", "rename", "a", "b"];
    kill_at(computer, &sieve, kind::PROFILE, &rename).await;
    let agent = key_in(&computer.json(&rename).await);
    assert_eq!(published(owner, kind::PROFILE, agent).await["name"], "b");

    let copy = computer.copy_of("b", owner).await;
    let remove = ["agent", "remove", "b"];
    kill_at(computer, &sieve, kind::REMOVE_FROM_CHANNEL, &remove).await;
    computer.ok(&remove).await;
    copy.assert_is_out(&[]).await;
    assert!(computer.vault().keys(agent).await.is_err());
}

#[tokio::test]
async fn a_registered_key_is_replaced_by_one_that_the_owner_keeps() {
    let computer = Computer::new().await;
    computer.add_practice_runtime().await;
    let keys = Keys::generate();
    computer.run(&["agent", "register"], &keys.secret_key().to_bech32().unwrap()).await.ok();
    let old = Key::of(&keys).to_string();
    computer.ok(&["agent", "add", "a", "--runtime", "practice", "--key", &old]).await;
    let after = computer.json(&["agent", "rotate-key", &old]).await;
    assert_eq!(after["state"], "stopped");
    assert_eq!(computer.copy_of("a", &computer.owner().await).await.key(), key_in(&after));
    assert_eq!(computer.json(&["agent", "keys"]).await, json!([]));
}
