//! A CI job's key in the workspace.

use nostr::Keys;

use crate::support::Computer;
use crate::{assert_has, fleet_with, setting};

#[tokio::test]
async fn an_invited_key_asks_with_no_state_folder() {
    let fleet = fleet_with(|_| {}).await;
    let desk = &fleet.desk;
    let _provider = fleet.hosts[0].add_fake_runtime().await;
    desk.ok(&["channel", "create", "closed", "--private"]).await;
    desk.ok(&["channel", "create", "open"]).await;
    let invited = desk.json(&["invite", "--channel", "closed"]).await;
    assert!(invited["not_admitted"].is_null(), "{}", invited["not_admitted"]);
    let flags = ["--host", "north", "--respond-to", invited["key"].as_str().unwrap()];
    let agent = desk.start_agent("a", "fake", &flags).await.to_string();
    for channel in ["closed", "open"] {
        desk.ok(&["channel", "add", channel, "a"]).await;
    }
    let mut job = Computer::blank();
    job.env.push(("BEEHIVE_RELAY", setting("BUZZ_TEST_RELAY").into()));
    job.env.push(("BEEHIVE_KEY", invited["secret"].as_str().unwrap().into()));
    assert_eq!(job.ask(&agent, "say in a DM").await, "in a DM");
    for (name, channel) in [("a", "closed"), (agent.as_str(), "open")] {
        let asked = job.run(&["ask", name, "-", "--channel", channel], "say here").await;
        assert_eq!(asked.ok(), "here\n");
    }

    let unlisted = desk.json(&["invite"]).await["secret"].as_str().unwrap().to_owned();
    let outsider = Keys::generate().secret_key().to_secret_hex();
    for (key, why) in [(unlisted, "--respond-to"), (outsider, "does not admit")] {
        job.env.push(("BEEHIVE_KEY", key.into()));
        let refused = job.run(&["ask", &agent, "hello"], "").await;
        assert_has!(refused.stderr, why);
        assert_eq!(refused.code, Some(5));
    }
    println!("an invited key was answered in a DM and two channels; two other keys got status 5");
}
