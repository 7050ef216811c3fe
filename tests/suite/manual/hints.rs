//! A hint is a command that can be run as it is printed.

use beehive::model::authority::command::{Action, Command, Receipt};
use beehive::model::authority::signed::Signed;
use beehive::model::{Error, Key};
use beehive::store::{Intent, now};
use nostr::Keys;

use crate::support::Computer;

#[tokio::test]
async fn a_failed_operation_names_its_agent_in_the_hint() {
    let computer = Computer::new().await;
    let host = computer.client().local_host().unwrap();
    let agent = Key::of(&Keys::generate());
    let id = uuid::Uuid::new_v4();
    let command =
        Command { id, host: host.key, agent, revision: 1, expires: now(), action: Action::Start };
    let failure = Error::refused("it did not start", "run `beehive agent logs AGENT`");
    let intent = Intent {
        at: now(),
        agent: "bee".parse().unwrap(),
        host: host.name,
        command: Signed::new(command, &Keys::generate()),
        receipt: Some(Receipt { operation: id, agent, result: Err(failure) }),
    };
    computer.store().put_intent(&intent).unwrap();
    let listed = computer.json(&["operation", "list"]).await;
    assert_eq!(listed[0]["error"]["hint"], "run `beehive agent logs bee`");
}
