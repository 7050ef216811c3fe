use std::time::Duration;

use beehive::client::ThisComputer;
use beehive::keeper::confinement;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{Hive, host};
use crate::containment::processes::{bystander, is_held};
use crate::support::Computer;
use crate::{assert_has, on_systems};

/// What the owner has asked of `bee`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Wish {
    running: bool,
    budget: u64,
}

#[tokio::test]
async fn a_hundred_kills_lose_no_acknowledged_change() {
    let hive = Hive::new().await;
    let mut random = StdRng::seed_from_u64(6);
    hive.add("bee").await;
    hive.ok(&["agent", "save", "bee", "--daily-tokens", "1"]).await;
    hive.ok(&["service", "stop"]).await;
    let mut acknowledged = Wish { running: false, budget: 1 };
    let mut attempted = acknowledged;
    let mut changes = 0;
    for round in 0..100 {
        let mut service = hive.command(&["service", "run"]).spawn().unwrap();
        let moment = Duration::from_millis(random.random_range(0..150));
        let mut choices = StdRng::from_rng(&mut random);
        // A quarter of the kills hit the start, and so the recovery from the kill before.
        if random.random_bool(0.25) && round < 99 {
            tokio::time::sleep(moment).await;
        } else {
            let is_up = async || {
                assert!(
                    service.try_wait().unwrap().is_none(),
                    "round {round}: the host did not come back"
                );
                matches!(ThisComputer::service_status(&hive.layout()).await, Ok(Some(_)))
            };
            host::until("the host is back", is_up).await;
            acknowledged = recovered(&hive, [acknowledged, attempted]).await;
            let mut change = async || {
                let flips = choices.random_bool(0.4);
                let budget = (acknowledged.budget + 1).to_string();
                attempted = Wish {
                    running: acknowledged.running != flips,
                    budget: acknowledged.budget + u64::from(!flips),
                };
                match (flips, attempted.running) {
                    (true, true) => hive.ok(&["agent", "start", "bee"]).await,
                    (true, false) => hive.ok(&["agent", "stop", "bee"]).await,
                    (false, _) => {
                        hive.ok(&["agent", "save", "bee", "--daily-tokens", &budget]).await
                    }
                };
                (acknowledged, changes) = (attempted, changes + 1);
            };
            change().await;
            let work = async {
                loop {
                    change().await;
                }
            };
            // The command in flight is killed too, or it would start a host of its own.
            let _: Result<(), _> = tokio::time::timeout(moment, work).await;
        }
        service.kill().await.unwrap();
    }
    hive.ok(&["service", "start"]).await;
    if !recovered(&hive, [acknowledged, attempted]).await.running {
        hive.ok(&["agent", "start", "bee"]).await;
    }
    hive.answers("bee").await;
    assert!(changes >= 60, "{changes}");
}

/// The state that `bee` settles in, which must be one of `allowed`.
async fn recovered(hive: &Hive, allowed: [Wish; 2]) -> Wish {
    let store = hive.store();
    let name = "bee".parse().unwrap();
    host::until("no command is in progress", async || {
        store.slot_named(&name).unwrap().unwrap().task.is_none()
    })
    .await;
    let shown = hive.show("bee").await;
    let found = Wish {
        running: !shown["running"].is_null(),
        budget: shown["next"]["daily_tokens"].as_u64().unwrap(),
    };
    assert!(allowed.contains(&found), "{found:?} is none of {allowed:?}");
    found
}

async fn a_new_host_ends_the_old_tree_first_and_restores_each_slot() {
    let hive = Hive::new().await;
    let mut other = bystander();
    hive.add("idle").await;
    hive.add("bee").await;
    hive.litter("bee").await;
    hive.ok(&["agent", "start", "bee"]).await;
    let lock = hive.home("bee").join("lock-1");
    let keepers = host::keepers(&hive).await;
    // With the keeper gone as well, only namespaces or the mark can end the tree.
    host::kill_all(&[&[host::pid(&hive).await][..], &keepers].concat()).await;
    assert!(
        is_held(&lock)
            || confinement().holds_fully()
            || confinement().to_string().contains("abstract")
    );
    hive.ok(&["service", "start"]).await;
    assert!(!is_held(&lock) && other.try_wait().unwrap().is_none());
    hive.answers("bee").await;
    assert_eq!(hive.show("idle").await["state"], "stopped");
}
on_systems!(a_new_host_ends_the_old_tree_first_and_restores_each_slot: as_is, without_namespaces);

#[tokio::test]
async fn twenty_replacements_leave_one_tree() {
    let hive = Hive::new().await;
    // So that there is no room for a spare beside a thread's worker.
    hive.ok(&["limit", "set", "workers", "1"]).await;
    hive.add("bee").await;
    hive.litter("bee").await;
    hive.ok(&["agent", "start", "bee"]).await;
    for round in 0..20 {
        if round % 4 == 0 {
            hive.ok(&["agent", "restart", "bee"]).await;
        } else {
            host::kill_all(&host::keepers(&hive).await).await;
            host::until("the worker is gone", async || hive.show("bee").await["workers"] == 0)
                .await;
            hive.answers("bee").await;
        }
    }
    let held = |launch: &usize| is_held(&hive.home("bee").join(format!("lock-{launch}")));
    assert_eq!((1..=hive.launches("bee")).filter(held).collect::<Vec<_>>(), [21]);
    hive.ok(&["agent", "stop", "bee"]).await;
    assert!(!held(&21) && host::keepers(&hive).await.is_empty());
}

#[tokio::test]
async fn a_crashing_harness_is_tried_again_then_fails_the_mention_with_its_last_words() {
    let hive = Hive::new().await;
    hive.start("bee").await;
    hive.prelude("bee", "date +%s >> times; echo 'the disk of the moon is full' >&2; exit 7");
    host::kill_all(&host::keepers(&hive).await).await;
    host::until("the worker is gone", async || hive.show("bee").await["workers"] == 0).await;
    assert_has!(hive.fails(&["ask", "bee", "hello"]).await, "status 7", "the disk of the moon");
    let shown = hive.show("bee").await;
    assert_eq!(shown["state"], "running");
    assert_has!(shown["warnings"], "status 7", "the disk of the moon");
    let times = std::fs::read_to_string(hive.home("bee").join("times")).unwrap();
    let times: Vec<u64> = times.lines().map(|time| time.parse().unwrap()).collect();
    // Load only lengthens the pauses.
    assert!(times.len() >= 5 && times[4] - times[3] >= 4, "{times:?}");

    hive.prelude("bee", "");
    hive.answers("bee").await;
    assert!(!hive.show("bee").await["warnings"].to_string().contains("status 7"));
}

#[tokio::test]
async fn a_damaged_database_is_reported_and_never_replaced() {
    let computer = Computer::new().await;
    let path = computer.layout().database();
    let whole = std::fs::read(computer.layout().database()).unwrap();
    let scrambled = [&whole[..4096], &vec![0xA5; whole.len() - 4096]].concat();
    for damaged in [
        b"not a database at all".to_vec(),
        Vec::new(),
        whole[..whole.len() / 2].to_vec(),
        scrambled,
    ] {
        std::fs::write(&path, &damaged).unwrap();
        for command in [&["service", "start"][..], &["service", "run"], &["agent", "list"]] {
            assert_has!(computer.fails(command).await, "damaged", "beehive restore");
        }
        assert_has!(computer.run(&["doctor"], "").await.stdout, "damaged", "beehive restore");
        computer.fails(&["init", "--secrets", "file"]).await;
        assert!(std::fs::read(&path).unwrap() == damaged);
    }
}
