use beehive::model::authority::command::{Action, Command, Receipt};
use beehive::model::authority::signed::Signed;
use beehive::service::{Endpoint, ServiceRequest};
use beehive::store::now;
use nostr::Keys;
use uuid::Uuid;

use super::{COMMIT, add_repository, begin, listed};
use crate::assert_has;
use crate::support::Fleet;

#[tokio::test]
async fn the_owner_reads_and_removes_over_the_relay_and_nobody_else_removes() {
    let Fleet { desk, hosts: [north, south], keys, .. } = &Fleet::new(|_| {}).await;
    let _providers = [north.add_fake_runtime().await, south.add_fake_runtime().await];
    add_repository(north, "app").await;
    desk.start_agent("bee", "fake", &["--host", "north", "--workspace", "app"]).await;
    desk.start_agent("ant", "fake", &["--host", "south"]).await;
    // The diff takes several pages.
    let id = begin(desk, "bee", &format!("{COMMIT} && seq 9000 > long.txt; say done")).await;
    let other = begin(desk, "ant", "say hello").await;

    let mut both = listed(desk, &[]).await;
    both.sort_by_key(|found| *found != id);
    assert_eq!(both, [id.as_str(), &other]);
    assert_eq!(listed(desk, &["--host", "South"]).await, [other.as_str()]);
    assert_eq!(listed(desk, &["--agent", "bee"]).await, [id.as_str()]);
    assert_has!(desk.ok(&["conversation", "show", &id[..7]]).await, "north", "1 commit");
    let diff = desk.ok(&["conversation", "diff", &id]).await;
    assert_has!(diff, "+kept", "+9000");
    assert_has!(desk.fails(&["conversation", "fetch", &id]).await, "on the host that has it");

    // The host's operator, who lacks the owner's key, can only read.
    assert_eq!(north.ok(&["conversation", "diff", &id]).await, diff);
    assert_has!(north.fails(&["conversation", "remove", &id, "--force"]).await, "beehive login");
    let record = north.store().conversation(id.parse().unwrap()).unwrap().unwrap();
    let send = async |signer: &Keys, revision, expires| {
        let command = Command {
            id: Uuid::new_v4(),
            host: north.client().local_host().unwrap().key,
            agent: record.agent,
            revision,
            expires,
            action: Action::RemoveConversation { id: record.id, force: true },
        };
        let request = ServiceRequest::Command(Signed::new(command, signer));
        let receipt = Endpoint::of(&north.layout()).call::<Receipt>(&request).await;
        receipt.and_then(|receipt| receipt.unwrap().result).unwrap_err()
    };
    assert_has!(send(&Keys::generate(), record.used, now() + 600).await, "not the owner's");
    assert_has!(send(keys, record.used - 1, now() + 600).await, "used meanwhile");
    assert_has!(send(keys, record.used, now() - 1).await, "expired");
    assert_has!(desk.fails(&["conversation", "remove", &id]).await, "unpublished work");
    assert_eq!(listed(north, &[]).await, [id.as_str()]);

    desk.ok(&["conversation", "remove", &id, "--force"]).await;
    assert!(!north.layout().conversation(record.id).exists());
    north.ok(&["service", "stop"]).await;
    let partial = desk.run(&["conversation", "list"], "").await;
    assert_has!(partial.stderr, "incomplete", "`north` does not answer");
    assert_has!(partial.ok(), other);
}
