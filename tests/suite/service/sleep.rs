use futures_util::future::join_all;

use super::{Hive, host};
use crate::containment::processes::is_held;

#[tokio::test]
async fn an_idle_worker_sleeps_and_a_mention_wakes_one_with_fresh_evidence() {
    let hive = Hive::new().await;
    hive.ok(&["limit", "set", "idle", "1"]).await;
    hive.add("bee").await;
    hive.litter("bee").await;
    hive.ok(&["agent", "start", "bee"]).await;
    host::until("it sleeps", async || {
        hive.ok(&["agent", "show", "bee"]).await.contains("running (asleep)")
    })
    .await;
    assert!(host::keepers(&hive).await.is_empty() && !is_held(&hive.home("bee").join("lock-1")));
    hive.answers("bee").await;
    // At the Start, for the mention, and for the next spare.
    hive.until_logged("bee", "a session is proven", 3).await;
    assert_eq!(hive.launches("bee"), 3);
}

#[tokio::test]
async fn a_restarted_host_runs_no_harness_until_a_mention() {
    let hive = Hive::new().await;
    let names: Vec<_> = (0..10).map(|number| format!("bee{number}")).collect();
    for name in &names {
        hive.start(name).await;
    }
    hive.ok(&["service", "stop"]).await;
    hive.ok(&["service", "start"]).await;
    hive.answers("bee3").await;
    hive.until_logged("bee3", "a spare is ready", 2).await;
    assert_eq!(host::keepers(&hive).await.len(), 2);
    assert_eq!(names.iter().map(|name| hive.launches(name)).sum::<usize>(), 12);
}

#[tokio::test]
async fn agents_beyond_the_worker_cap_wait_their_turn() {
    let hive = Hive::new().await;
    hive.ok(&["limit", "set", "workers", "1"]).await;
    let names = ["one", "two", "three"];
    let seat = hive.path("work/seat").display().to_string();
    for name in names {
        hive.add(name).await;
        // The lock lasts as long as the harness, so a second one at the same time is noticed.
        hive.prelude(name, &format!("exec 9>> {seat}; flock --nonblock 9 || echo {name} >&9"));
        hive.ok(&["agent", "start", name]).await;
    }
    join_all(names.repeat(2).into_iter().map(|name| hive.answers(name))).await;
    assert_eq!(std::fs::read_to_string(seat).unwrap(), "");
    assert_eq!(host::keepers(&hive).await.len(), 1);
}

#[tokio::test]
async fn many_threads_do_not_pile_up_sessions_or_processes() {
    let hive = Hive::new().await;
    hive.ok(&["limit", "set", "sessions", "4"]).await;
    hive.start("bee").await;
    for _ in 0..12 {
        hive.answers("bee").await;
    }
    // Those of the last four threads, and the spare.
    hive.until_logged("bee", "a spare is ready", 13).await;
    hive.until("bee", |detail| detail.summary.workers == 5).await;
    assert_eq!((hive.launches("bee"), host::keepers(&hive).await.len()), (13, 5));
}
