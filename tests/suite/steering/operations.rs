use std::path::Path;

use beehive::model::Key;
use beehive::model::buzz::message::{draft, kind};
use beehive::relay::channels;
use beehive::relay::embedded::{Options, Server};
use nostr::{Filter, Keys, Kind, ToBech32};

use super::fleet;
use crate::assert_has;
use crate::support::{Computer, Fleet, Member};

#[tokio::test]
async fn every_operation_works_over_the_relay_and_no_host_has_the_owners_secret() {
    let Fleet { desk, hosts: [north, south], keys, owner, .. } = &Fleet::new(|_| {}).await;
    let _provider = north.add_fake_runtime().await;
    north.add_fake_variant("liar", "another-model", "{{model}}").await;
    std::fs::create_dir(north.path("project")).unwrap();
    north.ok(&["workspace", "add", "project", "project"]).await;
    assert_has!(
        desk.ok(&["host", "list"]).await,
        "north",
        "south",
        "online",
        "fake, liar",
        "project"
    );
    assert_has!(desk.fails(&["agent", "add", "a", "--runtime", "fake"]).await, "--host");
    assert_has!(
        desk.fails(&["agent", "add", "a", "--runtime", "fake", "--host", "south"]).await,
        "no runtime `fake`"
    );
    let agent = desk.start_agent("a", "fake", &["--host", "north"]).await;
    assert_has!(north.fails(&["agent", "stop", "a"]).await, "owner's key is not on this computer");
    assert_has!(north.ok(&["agent", "list"]).await, "running");

    // A profile of the largest size takes several wraps and several records.
    let long = "é\"\n".repeat(16_384);
    desk.ok(&["profile", "publish", "style", &desk.write("one", "Be brief.\n")]).await;
    desk.ok(&["profile", "publish", "long", &desk.write("long", &long)]).await;
    let mut editing = desk.command(&["profile", "edit", "style"]);
    assert!(editing.env("EDITOR", "sed -i s/brief/kind/").output().await.unwrap().status.success());
    assert_has!(desk.ok(&["profile", "diff", "style"]).await, "-Be brief.", "+Be kind.");
    assert_has!(desk.ok(&["profile", "history", "style"]).await, "style@1", "style@2");
    assert_eq!(desk.ask("a", "profile").await, "null");
    desk.ok(&["agent", "save", "a", "--use-profile", "long", "--workspace", "project"]).await;
    let shown = desk.json(&["agent", "show", "a"]).await;
    assert_eq!(
        (shown["running"]["selection"]["workspace"].is_null(), &shown["next"]["workspace"]),
        (true, &"project".into())
    );
    desk.ok(&["agent", "restart", "a"]).await;
    assert_eq!(
        serde_json::from_str::<String>(&desk.ask("a", "profile").await).unwrap(),
        long.trim()
    );

    desk.ok(&["config", "create", "a", "risky"]).await;
    desk.ok(&["agent", "save", "a", "--runtime", "liar"]).await;
    assert_has!(desk.fails(&["agent", "restart", "a"]).await, "another-model");
    assert_eq!(desk.ask("a", "still here").await, "re: still here");
    desk.ok(&["config", "select", "a", "default"]).await;
    desk.ok(&["config", "rename", "a", "risky", "broken"]).await;
    assert_has!(desk.ok(&["config", "list", "a"]).await, "broken", "liar");
    desk.ok(&["config", "remove", "a", "broken"]).await;
    desk.ok(&["agent", "describe", "a", "--display-name", "Two Words", "--about", "Helps."]).await;
    let profile = owner
        .link
        .query(Filter::new().kind(Kind::Metadata).author(agent.0))
        .await
        .unwrap()
        .remove(0);
    assert_has!(profile.content, "Two Words", "Helps.");
    assert_eq!(beehive::model::Attestation::on(&profile).unwrap().owner, owner.key());
    assert_has!(desk.ok(&["agent", "logs", "a"]).await, "signed command: restart");
    assert_has!(desk.ok(&["agent", "why", "a"]).await, "still here", "answered");

    let laptop = Computer::blank();
    laptop.login(keys, &owner.link.url().to_string()).await;
    assert_eq!(laptop.json(&["agent", "stop", "a"]).await["state"], "stopped");
    north.kill_service().await;
    let rows = desk.json(&["agent", "list"]).await;
    assert_eq!(rows[0]["state"], "unknown");
    assert_has!(rows[0]["reason"]["message"], "last seen");
    north.ok(&["service", "start"]).await;
    assert_eq!(desk.json(&["agent", "list"]).await[0]["state"], "stopped");
    assert_has!(desk.ok(&["operation", "list"]).await, "done", "failed: ");

    let exported = desk.ok(&["export-key", "--agent", "a"]).await;
    north.ok(&["agent", "unregister", "a"]).await;
    assert_has!(desk.fails(&["agent", "start", "a"]).await, "agent register");
    assert_has!(north.run(&["agent", "register"], &exported).await.ok(), "Two Words");
    desk.ok(&["agent", "start", "a"]).await;
    desk.ok(&["agent", "remove", "a"]).await;
    assert_eq!(laptop.json(&["agent", "list"]).await, serde_json::json!([]));
    assert!(!north.layout().home(agent).exists());
    desk.ok(&["host", "remove", "north"]).await;
    laptop.ok(&["logout"]).await;
    assert_has!(laptop.fails(&["agent", "list"]).await, "beehive login");

    let secret = keys.secret_key();
    for form in [
        secret.to_secret_hex().into_bytes(),
        secret.to_bech32().unwrap().into_bytes(),
        secret.to_secret_bytes().into(),
    ] {
        assert!(!holds(north.layout().root(), &form) && !holds(south.layout().root(), &form));
    }
    assert!(
        holds(north.layout().root(), owner.key().to_string().as_bytes()),
        "the search can find things"
    );
}

fn holds(path: &Path, needle: &[u8]) -> bool {
    match path.read_dir() {
        Ok(entries) => entries
            .flatten()
            .filter(|entry| entry.file_name() != "cache")
            .any(|entry| holds(&entry.path(), needle)),
        Err(_) => std::fs::read(path)
            .is_ok_and(|bytes| bytes.windows(needle.len()).any(|window| window == needle)),
    }
}

#[tokio::test]
async fn a_registered_key_stays_on_its_hosts_and_runs_on_one() {
    let Fleet { desk, hosts: [north, south], owner, .. } = &fleet().await;
    let keys = Keys::generate();
    let nsec = keys.secret_key().to_bech32().unwrap();
    let npub = Key::of(&keys).to_string();
    assert_has!(north.run(&["agent", "register"], &nsec).await.ok(), "no profile", "Buzz Desktop");
    assert_eq!(north.json(&["agent", "list"]).await, serde_json::json!([]));
    let itself = Member::new(owner.link.url(), keys.clone());
    itself
        .link
        .publish(
            &itself
                .link
                .sign(draft(kind::PROFILE, r#"{"display_name":"Old","about":"Kept."}"#))
                .unwrap(),
        )
        .await
        .unwrap();

    let add = async |name, host| {
        desk.run(
            &["agent", "add", name, "--runtime", "practice", "--key", &npub, "--host", host],
            "",
        )
        .await
    };
    assert_has!(add("a", "south").await.fails(), "never sent", "agent register");
    add("a", "north").await.ok();
    desk.ok(&["agent", "start", "a"]).await;
    assert_has!(desk.fails(&["agent", "move", "a", "--to", "south"]).await, "never sent");
    assert_has!(south.run(&["agent", "register"], &nsec).await.ok(), "Old", "Kept.");
    assert_has!(add("b", "south").await.fails(), "north");
    desk.ok(&["agent", "move", "a", "--to", "south"]).await;
    assert_has!(desk.ask("a", "hello").await, "hello");
    assert_has!(desk.fails(&["export-key", "--agent", "a"]).await, "never leaves");

    let lonely = Computer::blank();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    lonely.init(&["--relay", &format!("ws://{closed}")]).await;
    assert_has!(lonely.run(&["agent", "register"], &nsec).await.ok(), "unreachable");
}

#[tokio::test]
async fn a_members_only_relay_admits_a_host_by_its_admin_or_by_attestation() {
    let admin = Keys::generate();
    let member = Keys::generate();
    let place = Computer::blank();
    let options = Options { url: None, admin: Some(Key::of(&admin)) };
    let relay = Server::start_with(([127, 0, 0, 1], 0).into(), &place.path("relay.db"), options)
        .await
        .unwrap();
    channels::admit(&Member::new(relay.url(), admin.clone()).link, Key::of(&member)).await.unwrap();
    let url = relay.url().to_string();
    for owner in [&admin, &member] {
        let desk = Computer::blank();
        let host = Computer::blank();
        desk.login(owner, &url).await;
        let settings = host
            .init(&["--name", "server", "--owner", &Key::of(owner).hex(), "--relay", &url])
            .await;
        assert_has!(host.ok(&["service", "start"]).await, "not connected", "member");
        let paired = desk
            .json(&settings["pairing"].as_str().unwrap().split(' ').skip(1).collect::<Vec<_>>())
            .await;
        assert_eq!(paired["attestation"].is_string(), owner == &member);
        if let Some(attestation) = paired["attestation"].as_str() {
            assert_has!(host.fails(&["host", "attest", &"0".repeat(128)]).await, "not the owner's");
            host.ok(&["host", "attest", attestation]).await;
        }
        host.add_practice_runtime().await;
        // A link that was shut out comes back in its own time.
        crate::support::soon("admission", async {
            while !desk.ok(&["host", "list"]).await.contains("online") {}
        })
        .await;
        desk.start_agent("a", "practice", &[]).await;
        assert_has!(desk.ask("a", "hello").await, "hello");
    }
}
