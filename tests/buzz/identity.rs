//! A trial comes to the workspace, where its agent is renamed, gets a new key and is removed.

use beehive::model::buzz::message::{kind, values};
use beehive::model::{Key, RelayUrl};
use beehive::relay::channels;
use nostr::{Filter, Keys, Kind};
use serde_json::json;

use crate::support::{Computer, Member};
use crate::{assert_has, setting};

#[tokio::test]
async fn a_trial_joins_the_workspace_and_its_keys_come_and_go() {
    let url: RelayUrl = setting("BUZZ_TEST_RELAY").parse().unwrap();
    let admin = Member::new(&url, Keys::parse(&setting("BUZZ_TEST_ADMIN")).unwrap());
    let computer = Computer::new().await;
    computer.add_practice_runtime().await;
    let first = computer.start_agent("a", "practice", &[]).await;
    let made = computer.json(&["channel", "create", "plans", "--private"]).await;
    let plans = made["id"].as_str().unwrap();
    computer.ok(&["channel", "add", plans, "a"]).await;
    for (name, place) in [("deploys", plans), ("secret", "dm")] {
        computer.ok(&["agent", "memory", "a", "set", name, "Larch", "--channel", place]).await;
    }
    computer.ok(&["profile", "publish", "reviewer", &computer.write("profile", "Review.")]).await;

    let go = ["host", "set-relay", &url.to_string()];
    let trial = computer.store().settings().unwrap();
    assert_has!(computer.fails(&go).await, "does not admit", trial.owner);
    assert_eq!(computer.store().settings().unwrap(), trial);
    // A plain member, with none of an admin's rights.
    channels::admit(&admin.link, trial.owner).await.unwrap();
    assert_eq!(computer.json(&go).await["warnings"], json!([]));
    let owner = computer.owner().await;
    let works_as = async |name: &str, key: Key| {
        let mention = owner.post(plans.parse().unwrap(), "hello", &[key]).await;
        assert_eq!(owner.answer(&mention).await.author, key);
        assert_has!(computer.ask(name, "in private").await, "in private");
        for (note, place) in [("deploys", plans), ("secret", "dm")] {
            let show = ["agent", "memory", name, "show", note, "--channel", place];
            assert_has!(computer.ok(&show).await, "Larch");
        }
    };
    works_as("a", first).await;
    assert_has!(computer.ok(&["profile", "list"]).await, "reviewer");

    computer.ok(&["agent", "rename", "a", "scout"]).await;
    let profile = owner.link.query(Filter::new().kind(Kind::Metadata).author(first.0)).await;
    assert_has!(profile.unwrap().pop().unwrap().content, r#""display_name":"scout""#);

    // A channel that the owner has left, and can no longer see.
    let hidden = channels::create_private(&admin.link, "hidden").await.unwrap();
    channels::add(&admin.link, hidden, owner.key()).await.unwrap();
    channels::add(&owner.link, hidden, first).await.unwrap();
    channels::remove(&admin.link, hidden, owner.key()).await.unwrap();
    admin.post(hidden, "A secret.", &[]).await;
    let private_places = async |key: Key| {
        [plans.parse().unwrap(), hidden, channels::open_dm(&owner.link, key).await.unwrap()]
    };

    let (copy, places) = (computer.copy_of("scout", &owner).await, private_places(first).await);
    let rotated = computer.json(&["agent", "rotate-key", "scout"]).await;
    assert_eq!(rotated["refusals"], json!([]));
    let second: Key = rotated["key"].as_str().unwrap().parse().unwrap();
    copy.assert_is_out(&places).await;
    let notices = Filter::new().kind(Kind::from(kind::ARCHIVED)).pubkey(first.0);
    let notice = owner.link.query(notices).await.unwrap().pop().unwrap();
    assert!(values(&notice, "replaced-by").eq([second.hex().as_str()]));
    works_as("scout", second).await;

    let (copy, places) = (computer.copy_of("scout", &owner).await, private_places(second).await);
    assert_eq!(copy.access_to(hidden).await, [true; 2]);
    assert_eq!(computer.json(&["agent", "remove", "scout"]).await["refusals"], json!([]));
    copy.assert_is_out(&places).await;

    computer.start_agent("back", "practice", &["--key", &second.to_string()]).await;
    assert_has!(computer.ask("back", "here again").await, "here again");
    assert!(!copy.is_archived().await);
    println!("{} was renamed, replaced by {}, and put out", first.short(), second.short());
}
