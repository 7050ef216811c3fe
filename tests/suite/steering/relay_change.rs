//! Taking a trial on the embedded relay to another relay.

use beehive::client::ThisComputer;
use beehive::model::Key;
use beehive::model::buzz::message::kind;
use beehive::relay::channels;
use beehive::relay::embedded::{Options, Server};
use nostr::Keys;
use serde_json::{Value, json};

use super::identity::{kill_at, kill_when};
use crate::assert_has;
use crate::mentions::Scene;
use crate::support::sieve::Sieve;
use crate::support::{Computer, Gate, Member, soon};

async fn run_all(computer: &Computer, commands: &[&str]) {
    for command in commands {
        computer.ok(&command.split(' ').collect::<Vec<_>>()).await;
    }
}

#[tokio::test]
async fn a_trial_goes_to_a_workspace_once_that_admits_its_owner() {
    let scene = Scene::new(&["--respond-to", "anyone"]).await;
    let Scene { computer, agent, channel, .. } = &scene;
    let trial = computer.store().settings().unwrap();
    std::fs::create_dir(computer.path("site")).unwrap();
    computer.write("reviewer", "Review well.");
    run_all(
        computer,
        &[
            "workspace add site site",
            "channel add general a --workspace site",
            "channel create plans --private",
            "channel add plans a",
            "profile publish reviewer reviewer",
            "agent memory a set style Brief",
            "agent memory a set deploys Friday --channel general",
            "agent memory a set secret Larch --channel dm",
        ],
    )
    .await;
    scene.ask("hello").await;
    // A second host, which has no owner's key.
    let second = Computer::blank();
    let (owner, old) = (trial.owner.to_string(), trial.relay.to_string());
    let made = second.init(&["--name", "second", "--owner", &owner, "--relay", &old]).await;
    second.add_practice_runtime().await;
    second.ok(&["service", "start"]).await;
    run_all(computer, &[made["pairing"].as_str().unwrap().strip_prefix("beehive ").unwrap()]).await;
    computer.start_agent("b", "practice", &["--host", "second"]).await;
    run_all(computer, &["agent memory b set tree Juniper"]).await;

    let admin = Keys::generate();
    let options = Options { url: None, admin: Some(Key::of(&admin)) };
    let database = second.path("workspace.db");
    let relay = Server::start_with(([127, 0, 0, 1], 0).into(), &database, options).await.unwrap();
    let admin = Member::new(relay.url(), admin);
    let theirs = admin.channel(&[]).await;
    let url = format!(" {}/ ", relay.url().http());
    let go = ["host", "set-relay", &url];
    let pid = computer.service_pid().await;
    assert_has!(computer.fails(&go).await, "stays on", "does not admit", owner);
    assert_has!(second.fails(&go).await, "second (npub1", "b (npub1", "cannot sign in");
    assert_eq!(
        (computer.store().settings().unwrap(), computer.service_pid().await),
        (trial.clone(), pid)
    );

    channels::admit(&admin.link, trial.owner).await.unwrap();
    let change = computer.json(&go).await;
    assert_eq!(change["agents"], json!(["a", "b"]));
    let renamed = format!("general-{}", &channel.to_string()[..4]);
    assert_eq!(
        [&change["channels"][0]["name"], &change["channels"][1]["name"]],
        [&renamed, "plans"]
    );
    assert_eq!(change["channels"][1]["private"], true);
    assert_has!(change["warnings"], "a answers anyone");
    assert_eq!(channels::members(&admin.link, theirs).await.unwrap(), Some(vec![admin.key()]));
    let settings = computer.store().settings().unwrap();
    assert_eq!((settings.embedded, &settings.host), (false, &trial.host));

    let answer = admin.answer(&admin.post(*channel, "prompt", &[*agent]).await).await;
    assert_has!(answer.text, "> Brief", "> Friday");
    assert_has!(computer.ask("a", "prompt").await, "> Larch");
    assert_has!(computer.ok(&["channel", "list"]).await, "a (in site)");
    assert_has!(computer.ok(&["profile", "list"]).await, "reviewer");
    assert_has!(computer.ok(&go).await, "already");

    let commands = change["other_hosts"][0]["commands"].as_array().unwrap();
    let commands: Vec<_> =
        commands.iter().map(|it| &it.as_str().unwrap()["beehive ".len()..]).collect();
    run_all(&second, &commands).await;
    assert_has!(computer.ask("b", "from afar").await, "from afar");
    assert_has!(computer.ok(&["agent", "memory", "b"]).await, "Juniper");
    computer.ok(&["export-key", "--agent", "b"]).await;
}

#[tokio::test]
async fn a_change_of_relay_can_be_killed_and_run_again() {
    let computer = Computer::new().await;
    computer.write("work/README", "");
    computer.ok(&["workspace", "add", "work", "work"]).await;
    let scene = Scene::on(computer, &["--workspace", "work", "--permissions", "allow"]).await;
    let Scene { computer, agent, channel, .. } = &scene;
    let elsewhere = Computer::blank();
    let sieve = Sieve::start(&elsewhere).await;
    let go = ["host", "set-relay", &sieve.url];
    let remember = async |text| computer.ok(&["agent", "memory", "a", "set", "style", text]).await;
    remember("Early").await;
    for kind in [kind::MEMORY, kind::CREATE_CHANNEL, kind::ADD_TO_CHANNEL] {
        kill_at(computer, &sieve, kind, &go).await;
        assert!(computer.store().settings().unwrap().embedded);
    }
    // The trial goes on meanwhile.
    remember("Late").await;
    let gate = Gate::at(computer.path("work/gate"));
    scene.mention(r#"sh cat gate; call buzz remember {"name":"last","text":"Larch"}"#).await;
    let gate = gate.await;

    // The turn ends on the old relay, and the command is killed as it copies that turn's note.
    let releasing = async {
        let layout = computer.layout();
        while ThisComputer::service_status(&layout).await.unwrap().unwrap().drain.is_none() {}
        gate.open("done");
    };
    let store = computer.store();
    let is_last_note =
        move |event: &Value| event["kind"] == kind::MEMORY && !store.settings().unwrap().embedded;
    let killing = kill_when(computer, &sieve, is_last_note, &go);
    tokio::join!(killing, soon("the drain", releasing));
    assert_eq!(computer.json(&go).await["channels"][0]["name"], "general");
    let owner = computer.owner().await;
    assert_eq!(owner.link.url().to_string(), sieve.url);
    assert_has!(
        owner.answer(&owner.post(*channel, "prompt", &[*agent]).await).await.text,
        "> Late",
        "> Larch"
    );
}
