//! What the owner is told of trouble, and what `doctor` makes of it.

use beehive::model::agent::status::State;
use beehive::provider::loopback::REPLY;
use beehive::store::Store;

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::sieve::{Fault, posting};
use crate::support::{Computer, HostDm};

async fn faults(computer: &Computer) -> String {
    let ran = computer.run(&["doctor"], "").await;
    assert_eq!(ran.code, Some(1), "{ran:?}");
    ran.stdout
}

#[tokio::test]
async fn an_agent_held_on_its_budget_is_a_fault_and_its_owner_is_told_once() {
    let scene = Scene::new(&["--daily-tokens", "20"]).await;
    let computer = &scene.computer;
    let dm = HostDm::open(computer, &scene.owner).await;
    assert_has!(computer.ok(&["doctor"]).await, "agents: 1 started, 0 stopped");

    let notice = scene.ask("tool; model; model; model").await;
    assert_has!(notice, "interrupted: ", "is on hold", "agent save a --daily-tokens");
    assert!(!notice.contains("Ask again"), "{notice}");
    assert_has!(dm.until("`a` is held").await, "token budget is spent", "agent save a");
    assert_has!(faults(computer).await, "fault    agent a: it is held", "agent save a");

    // The new service knows of no hold until the next mention.
    scene.crash_and_return().await;
    computer.until("a", |detail| detail.summary.state == State::Running).await;
    assert_has!(faults(computer).await, "fault    agent a: today's token budget is spent");
    let next = scene.mention("model").await;
    scene.owner.notice(next.thread(), "hold").await;

    computer.ok(&["agent", "save", "a", "--daily-tokens", "1k"]).await;
    computer.ok(&["agent", "restart", "a"]).await;
    assert_eq!(scene.outcome(&next).await, format!("answer: {REPLY}"));
    dm.until("Cleared: `a` can work again.").await;
    assert_eq!(dm.count().await, 2);
    computer.ok(&["doctor"]).await;
    computer.ok(&["service", "stop"]).await;
    assert_has!(faults(computer).await, "nothing answers for a", "beehive service start");
}

#[tokio::test]
async fn an_agent_that_keeps_crashing_or_has_stopped_by_itself_is_told_of() {
    let scene = Scene::new(&[]).await;
    let computer = &scene.computer;
    let dm = HostDm::open(computer, &scene.owner).await;
    for _ in 0..3 {
        assert_has!(scene.ask("tool; crash").await, "interrupted: ", "Ask again");
    }
    assert_has!(dm.until("`a` keeps crashing").await, "Next: ");
    assert_has!(faults(computer).await, "fault    agent a: it keeps crashing");
    assert_eq!(scene.ask("say mended").await, "answer: mended");
    dm.until("Cleared").await;

    scene.ask("drift another; hang").await;
    assert_has!(dm.until("`a` has stopped").await, "another");
    assert_has!(faults(computer).await, "fault    agent a: it has stopped");
    assert_eq!(dm.count().await, 3);
}

#[tokio::test]
async fn a_notice_arrives_once_through_a_lost_verdict_a_crash_and_a_long_wait() {
    let (scene, sieve) = Scene::behind_sieve(Computer::blank(), &[]).await;
    let computer = &scene.computer;
    let dm = HostDm::open(computer, &scene.owner).await;
    let add = |store: Store, occasion, text| store.add_owner_notice(occasion, text).unwrap();
    computer.kill_service().await;
    add(computer.store(), "one", "The first.");
    computer.store().restamp_owner_notice("one", beehive::store::now() - 24 * 3600).unwrap();
    sieve.set(Fault::VerdictLost(posting("The second.")));
    add(computer.store(), "two", "The second.");
    computer.ok(&["service", "start"]).await;
    dm.until("The second.").await;

    computer.kill_service().await;
    let database = rusqlite::Connection::open(computer.layout().database()).unwrap();
    database.execute("UPDATE owner_notices SET is_sent = false", []).unwrap();
    add(computer.store(), "two", "The second, in other words.");
    add(computer.store(), "three", "The third.");
    computer.ok(&["service", "start"]).await;
    dm.until("The third.").await;
    assert_eq!(dm.count().await, 3);
}
