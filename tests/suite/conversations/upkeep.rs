//! Idle conversations stay within their limits, and no unpublished work is deleted.

use beehive::model::agent::conversation::Conversation;
use beehive::model::buzz::message::Message;

use crate::mentions::Scene;
use crate::support::soon;

impl Scene {
    fn used_days_ago(&self, first: &Message, days: u64) {
        let known = self.conversation(first);
        let older = Conversation { used: known.used - days * 24 * 3600, ..known };
        self.computer.store().put_conversation(&older).unwrap();
    }

    async fn until_conversations(&self, count: usize) {
        soon("upkeep", async {
            while self.computer.store().conversations(None).unwrap().len() != count {
                self.computer.ok(&["service", "status"]).await;
            }
        })
        .await;
    }
}

#[tokio::test]
async fn the_least_recently_used_checkout_is_packed_and_comes_back_at_its_next_mention() {
    let scene = Scene::in_repository(&[]).await;
    let work =
        "sh git commit -q --allow-empty -m mine && head -c 1200000 /dev/urandom > big && cksum big";
    let (old, new) = (scene.mention(work).await, scene.thread(work).await);
    let sum = scene.said(&old).await;
    scene.computer.ok(&["agent", "restart", "a"]).await;
    scene.used_days_ago(&old, 1);
    scene.limit("checkouts", 2).await;
    let id = scene.conversation(&old).id;
    scene.computer.until_logged("a", &format!("packed the conversation {id}"), 1).await;
    assert!(!scene.work(&old).exists() && scene.work(&new).exists());
    let look = "sh git log -1 --format=%s && cksum big";
    assert_eq!(scene.go_on(&old, look).await, format!("mine\n{sum}"));
}

#[tokio::test]
async fn age_and_an_agents_removal_delete_only_conversations_with_no_work() {
    let scene = Scene::in_repository(&[]).await;
    let worked = scene.thread("sh echo mine > note && echo done").await;
    let (old, recent) = (scene.thread("hello").await, scene.thread("hello").await);
    let [worked_in, old_in, recent_in] = [&worked, &old, &recent].map(|it| scene.work(it));
    scene.computer.ok(&["service", "stop"]).await;
    for (thread, days) in [(&worked, 31), (&old, 32), (&recent, 29)] {
        scene.used_days_ago(thread, days);
    }
    scene.computer.ok(&["service", "start"]).await;
    scene.until_conversations(2).await;
    assert!(worked_in.exists() && !old_in.exists() && recent_in.exists());
    assert_eq!(scene.go_on(&old, "sh ls").await, "README");
    assert_eq!(scene.purposes(&old).await, ["answer", "answer"]);

    scene.computer.ok(&["agent", "remove", "a"]).await;
    scene.until_conversations(1).await;
    assert!(worked_in.join("note").exists() && !recent_in.exists());
}

#[tokio::test]
async fn a_folder_that_an_older_database_does_not_know_is_kept() {
    let scene = Scene::new(&[]).await;
    let copy = scene.computer.path("copy.db");
    let marker = scene.thread("hello").await;
    scene.used_days_ago(&marker, 31);
    scene.computer.store().copy_to(&copy).unwrap();
    let work = scene.work(&scene.thread("sh echo mine > note && echo done").await);
    scene.computer.ok(&["service", "stop"]).await;
    scene.replace_database(&copy);
    scene.computer.ok(&["service", "start"]).await;
    // That one goes in the same pass as the folders with no record, and after them.
    scene.until_conversations(0).await;
    assert!(work.join("note").exists());
}
