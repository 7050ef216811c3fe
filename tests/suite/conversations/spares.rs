//! An agent that is awake keeps one spare.

use beehive::model::agent::conversation::ConversationId;
use beehive::model::buzz::message::{self, Thread};
use beehive::provider::loopback::Answer;

use crate::mentions::Scene;
use crate::support::{Computer, git, soon};

#[tokio::test]
async fn a_new_thread_is_given_the_spare_and_the_next_is_made_during_its_turn() {
    let scene = Scene::in_repository(&[]).await;
    let [spare] = scene.spares()[..] else { panic!("{:?}", scene.spares()) };
    assert!(scene.computer.layout().conversation_work(spare).join("README").exists());
    scene.provider.once(Answer::Hang);
    let first = scene.mention("model").await;
    scene.computer.until_logged("a", "a spare is ready", 2).await;
    assert_eq!(scene.conversation(&first).id, spare);
    assert_eq!(scene.spares().len(), 1);
    scene.provider.release();
    scene.said(&first).await;
    scene.computer.ok(&["agent", "stop", "a"]).await;
    assert_eq!(scene.computer.layout().conversations().read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_stale_spare_is_given_to_nobody() {
    let scene = Scene::in_repository(&[]).await;
    git::sh(&scene.computer.path("work"), "echo newer > README; git commit -qam second");
    assert_eq!(scene.ask("sh cat README").await, "answer: newer");
}

impl Scene {
    /// The folder that the spare leaves, once it has gone to sleep for the `count`th time.
    async fn unused(&self, count: usize) -> ConversationId {
        self.computer.until_logged("a", "the spare went to sleep", count).await;
        self.until_asleep().await;
        let [unused] = self.spares()[..] else { panic!("{:?}", self.spares()) };
        unused
    }

    /// Its agent falls asleep after a second.
    async fn sleepy() -> Self {
        let computer = Computer::new().await;
        git::repository(&computer.path("work"));
        computer.ok(&["workspace", "add", "w", "work"]).await;
        computer.ok(&["limit", "set", "idle", "1"]).await;
        Self::on(computer, &["--workspace", "w"]).await
    }
}

#[tokio::test]
async fn a_thread_from_sleep_starts_in_the_spares_checkout_at_the_newest_commit() {
    let scene = Scene::sleepy().await;
    let unused = scene.unused(1).await;
    // The turn keeps the agent awake until its next spare is whole.
    scene.provider.once(Answer::Hang);
    let first = scene.mention("model").await;
    scene.computer.until_logged("a", "a spare is ready", 2).await;
    scene.provider.release();
    scene.said(&first).await;
    assert_eq!(scene.conversation(&first).id, unused);
    std::fs::write(scene.work(&first).join("note"), "the first thread's").unwrap();

    let next = scene.unused(2).await;
    git::sh(&scene.computer.path("work"), "git mv README NEWER; git commit -qm second");
    let second = scene.mention("sh ls && git status --short && git log -1 --format=%s").await;
    assert_eq!(scene.said(&second).await, "NEWER\nsecond");
    assert_eq!(scene.conversation(&second).id, next);
}

#[tokio::test]
async fn the_checkout_that_a_spare_left_gets_a_new_branch_at_the_same_commit() {
    let scene = Scene::sleepy().await;
    let unused = scene.unused(1).await;
    git::sh(&scene.computer.path("work"), "git switch -qc other");
    let first = scene.mention("sh git symbolic-ref --short refs/remotes/origin/HEAD").await;
    assert_eq!(scene.said(&first).await, "origin/other");
    assert_eq!(scene.conversation(&first).id, unused);
}

#[tokio::test]
async fn a_stop_deletes_the_checkout_that_a_spare_left() {
    let scene = Scene::sleepy().await;
    scene.unused(1).await;
    scene.computer.ok(&["agent", "stop", "a"]).await;
    assert_eq!(scene.spares(), []);
}

#[tokio::test]
async fn a_change_of_its_workspace_deletes_the_checkout_that_a_spare_left() {
    let scene = Scene::sleepy().await;
    let unused = scene.computer.layout().conversation(scene.unused(1).await);
    scene.computer.ok(&["workspace", "set", "w", "--check", "true"]).await;
    soon("the checkout to go", async {
        while unused.exists() {
            scene.computer.ok(&["service", "status"]).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_spare_gives_way_before_a_threads_idle_worker_does() {
    let scene = Scene::new(&[]).await;
    scene.limit("workers", 2).await;
    let first = scene.thread("hello").await;
    scene.computer.until_logged("a", "a spare is ready", 2).await;
    scene.computer.start_agent("b", "fake", &[]).await;
    scene.computer.until_logged("a", "the spare gave way", 1).await;
    scene.go_on(&first, "again").await;
    let log = scene.computer.ok(&["agent", "logs", "a"]).await;
    assert_eq!(log.matches("a session is proven").count(), 2, "{log}");
}

/// Typing is never stored, so it is repeated, as Buzz's clients do.
async fn type_until_logged(scene: &Scene, thread: Thread, text: &str, count: usize) {
    let typing = async {
        loop {
            scene.owner.publish(message::typing(thread)).await;
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        }
    };
    tokio::select! {
        _ = scene.computer.until_logged("a", text, count) => {}
        () = typing => {}
    }
}

#[tokio::test]
async fn typing_in_a_thread_wakes_its_own_conversation_whose_worker_then_answers() {
    let scene = Scene::new(&[]).await;
    let first = scene.thread("hello").await;
    scene.computer.until_logged("a", "a spare is ready", 2).await;
    scene.crash_and_return().await;
    let awake = format!("the conversation {} is awake", scene.conversation(&first).id);
    type_until_logged(&scene, first.thread(), &awake, 1).await;
    let log = scene.computer.ok(&["agent", "logs", "a"]).await;
    assert_eq!(log.matches("a spare is ready").count(), 2, "{log}");
    scene.go_on(&first, "again").await;
    // One more worker has been made since, and that is the next spare.
    scene.computer.until_logged("a", "a spare is ready", 3).await;
    let later = scene.computer.ok(&["agent", "logs", "a"]).await;
    let [before, after] = [&log, &later].map(|log| log.matches("a session is proven").count());
    assert_eq!(after, before + 1, "{later}");
}

#[tokio::test]
async fn it_sleeps_with_the_agent_and_the_last_askers_typing_wakes_it_also_after_a_crash() {
    let scene = Scene::new(&[]).await;
    let first = scene.thread("hello").await;
    scene.computer.until_logged("a", "a spare is ready", 2).await;
    let left_behind = scene.spares();
    scene.crash_and_return().await;
    scene.limit("idle", 1).await;
    type_until_logged(&scene, Thread::top_level(first.channel), "a spare is ready", 3).await;
    scene.computer.until_logged("a", "the spare went to sleep", 1).await;
    scene.until_asleep().await;
    let layout = scene.computer.layout();
    soon("the spares' folders to go", async {
        while layout.conversations().read_dir().unwrap().count() > 1 {
            scene.computer.ok(&["service", "status"]).await;
        }
    })
    .await;
    assert!(!layout.conversation(left_behind[0]).exists() && scene.work(&first).exists());
}
