//! A host's DM to its owner.

use beehive::provider::loopback::REPLY;

use crate::support::{Fleet, HostDm};
use crate::{Person, assert_has};

#[tokio::test]
async fn a_host_tells_its_owner_of_a_held_agent_and_when_that_clears() {
    let Fleet { desk, hosts: [north, _], owner, .. } = &crate::fleet().await;
    let person = Person(owner);
    let provider = north.add_claude_runtime().await;
    let agent = desk.start_agent("scout", "r", &["--host", "north"]).await;
    let dm = HostDm::open(north, owner).await;

    provider.expect_key("a-newer-key");
    let mention = owner.post(person.channel("team", agent).await, "hello", &[agent]).await;
    assert_has!(dm.until("`scout` is held").await, "beehive provider set-key p");
    north.run(&["provider", "set-key", "p"], "a-newer-key").await.ok();
    assert_eq!(person.answer(&mention).await.text, REPLY);
    dm.until("Cleared: `scout`").await;
    assert_eq!(dm.count().await, 2);

    let host = north.store().settings().unwrap().host.unwrap().key.hex();
    assert_has!(person.buzz(&["users", "get", "--pubkey", &host]).await, "Beehive on north");
    println!("`Beehive on north` sent its owner two DMs: the hold, and its end");
}
