//! Where a conversation works, and that it stays there.

use beehive::provider::loopback::Answer;

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::{Computer, git};

#[tokio::test]
async fn a_checkout_and_a_home_outlast_sleep_a_crash_a_rotation_and_another_runtime() {
    let scene = Scene::in_repository(&[]).await;
    let first = scene.mention("prompt").await;
    let prompt = scene.said(&first).await;
    let branch = format!("beehive/a/{}", scene.conversation(&first).id);
    assert_has!(prompt, branch, scene.work(&first).display());
    scene.limit("idle", 1).await;
    let work = "sh echo kept | tee $HOME/note note && git commit -q --allow-empty -m mine";
    scene.go_on(&first, work).await;
    let is_all_there = async || {
        let look = "sh cat $HOME/note note && git branch --show-current && git log -1 --format=%s";
        assert_eq!(scene.go_on(&first, look).await, format!("kept\nkept\n{branch}\nmine"));
    };
    scene.until_asleep().await;
    is_all_there().await;
    scene.crash_and_return().await;
    is_all_there().await;
    scene.outcome(&scene.follow(&first, "@a !rotate").await).await;
    is_all_there().await;
    scene.computer.add_fake_variant("other", "{{model}}", "{{model}}").await;
    scene.computer.ok(&["agent", "save", "a", "--runtime", "other"]).await;
    scene.computer.ok(&["agent", "restart", "a"]).await;
    is_all_there().await;
    assert_eq!(scene.computer.store().conversations(None).unwrap().len(), 1);
}

#[tokio::test]
async fn a_thread_follows_its_workspace_and_finds_its_old_work_when_that_is_back() {
    let scene = Scene::new(&[]).await;
    let first = scene.thread("sh echo early > note && echo done").await;
    git::repository(&scene.computer.path("work"));
    scene.computer.ok(&["workspace", "add", "w", "work"]).await;
    let channel = scene.channel.to_string();
    scene.computer.ok(&["channel", "add", &channel, "a", "--workspace", "w"]).await;
    assert_eq!(scene.go_on(&first, "sh ls").await, "README");
    assert_eq!(scene.computer.ask("a", "sh ls && echo empty").await, "empty");
    let both = scene.computer.store().conversations_of(scene.agent, first.thread()).unwrap();
    assert!(scene.computer.layout().place(&both[1]).join("note").exists());
    assert_has!(scene.owner.notice(first.thread(), "info").await.text, "is kept", both[1].id);

    let other = scene.owner.channel(&[scene.agent]).await;
    let second = scene.owner.post(other, "sh echo early > note && ls", &[scene.agent]).await;
    assert_eq!(scene.said(&second).await, "note");
    for (choice, files) in [(&["--workspace", "w"][..], "README"), (&["--own-workspace"], "note")] {
        scene.computer.ok(&[&["agent", "save", "a"], choice].concat()).await;
        scene.computer.ok(&["agent", "restart", "a"]).await;
        assert_eq!(scene.go_on(&second, "sh ls").await, files);
    }
}

#[tokio::test]
async fn in_a_plain_folder_the_prompt_says_when_others_are_at_work() {
    let computer = Computer::new().await;
    computer.write("work/notes", "");
    computer.ok(&["workspace", "add", "w", "work"]).await;
    let scene = Scene::on(computer, &["--workspace", "w"]).await;
    scene.provider.once(Answer::Hang);
    let busy = scene.mention("model").await;
    scene.provider.request(0).await;
    let first = scene.mention("prompt").await;
    assert_has!(
        scene.said(&first).await,
        "Others are at work",
        scene.computer.path("work").display()
    );
    scene.provider.release();
    scene.said(&busy).await;
    assert!(!scene.go_on(&first, "prompt").await.contains("Others are at work"));
}

#[tokio::test]
async fn in_place_one_turn_runs_at_a_time_across_agents() {
    let scene = Scene::in_repository(&["--in-place"]).await;
    let other = scene.computer.start_agent("b", "fake", &["--workspace", "w"]).await;
    let channel = scene.owner.channel(&[scene.agent, other]).await;
    // A turn that began inside another would find its folder there. The loop gives it the time.
    let alone = "sh mkdir busy && seq 300 | xargs -n1 true && rmdir busy && echo alone";
    let mut asked = Vec::new();
    for agent in [scene.agent, other].repeat(3) {
        asked.push(scene.owner.post(channel, alone, &[agent]).await);
    }
    for mention in &asked {
        assert_eq!(scene.said(mention).await, "alone");
    }
    assert_eq!(scene.work(&asked[0]), scene.computer.path("work"));
}
