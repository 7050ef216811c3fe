//! A real panic in the service: a debug build's check of a counter that overflows.

use beehive::model::buzz::post::{Draft, Purpose};
use beehive::model::inbox::{InboxChange, Post};
use beehive::model::slot::Slot;
use nostr::Keys;

use super::{Hive, host};
use crate::assert_has;
use crate::mentions::Scene;

#[tokio::test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build panics on an overflow")]
async fn a_driver_that_panics_is_logged_and_started_again_and_its_run_goes_on() {
    let hive = Hive::new().await;
    hive.start("bee").await;
    hive.ok(&["service", "stop"]).await;
    let store = hive.store();
    let slot = store.slot_named(&"bee".parse().unwrap()).unwrap().unwrap();
    let put = |slot: &Slot| store.commit_step(Some(slot), &[], |_| None).unwrap();
    put(&Slot { revision: u64::MAX, ..slot.clone() });
    hive.ok(&["service", "start"]).await;
    hive.answers("bee").await;
    let keepers = host::keepers(&hive).await;

    // The driver finds this only when it starts again, from the disk.
    put(&slot);
    assert_has!(hive.fails(&["agent", "stop", "bee"]).await, "the slot's driver failed");
    hive.until_logged("bee", "the slot's driver failed", 1).await;
    let shown = hive.show("bee").await;
    assert_eq!((&shown["state"], &shown["revision"]), (&"running".into(), &slot.revision.into()));
    assert!(host::keepers(&hive).await.iter().any(|keeper| keepers.contains(keeper)));
    hive.answers("bee").await;
    assert_eq!(hive.json(&["agent", "stop", "bee"]).await["state"], "stopped");
}

#[tokio::test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build panics on an overflow")]
async fn a_chat_that_panics_is_started_again_and_answers_once() {
    let scene = Scene::new(&[]).await;
    let first = scene.mention("first").await;
    scene.outcome(&first).await;
    scene.computer.ok(&["service", "stop"]).await;
    let store = scene.computer.store();
    let draft = Draft::new(first.thread(), Purpose::Info, "never sent");
    let event = draft.builder().sign_with_keys(&Keys::generate()).unwrap();
    let post = Post { number: u64::MAX, draft, event };
    store.commit_inbox(scene.agent, &[InboxChange::Post(post)]).unwrap();
    scene.computer.ok(&["service", "start"]).await;
    let waiting = scene.follow(&first, "second").await;
    scene.computer.until_logged("a", "met a bug", 1).await;
    assert_ne!(scene.computer.json(&["agent", "show", "a"]).await["state"], "running");

    store.commit_inbox(scene.agent, &[InboxChange::Unpost(u64::MAX)]).unwrap();
    assert_eq!(scene.outcome(&waiting).await, "answer: re: second");
    assert_eq!(scene.purposes(&first).await, ["answer", "answer"]);
}
