//! Channels of other sorts: forums, and those in which the agent is a guest.

use beehive::model::Key;
use beehive::model::buzz::message::{self, Message, Thread, draft, kind, tag};
use beehive::model::buzz::post::Purpose;
use beehive::provider::loopback::Answer;
use beehive::relay::channels::{self, Channel};
use nostr::Filter;
use uuid::Uuid;

use super::Scene;
use crate::assert_has;

impl Scene {
    async fn in_forum(flags: &[&str]) -> Self {
        let scene = Self::new(flags).await;
        let forum = Channel { id: Uuid::new_v4(), forum: true, ..Channel::default() };
        let channel = channels::create_like(&scene.owner.link, "ideas", &forum).await.unwrap();
        channels::add(&scene.owner.link, channel, scene.agent).await.unwrap();
        Self { channel, ..scene }
    }

    /// A comment under `post`, or with none a post.
    async fn write(&self, post: Option<&Message>, text: &str, mentions: &[Key]) -> Message {
        let thread = post.map_or(Thread::top_level(self.channel), Message::thread);
        self.owner.send(message::say(thread, true, text, mentions)).await
    }

    /// Desktop lists a forum's posts, and under each its comments.
    async fn assert_all_can_be_seen(&self) {
        for event in self.owner.link.query(message::in_channel(self.channel)).await.unwrap() {
            let is_post = Message::read(&event).unwrap().parent.is_none();
            let expected = if is_post { kind::FORUM_POST } else { kind::FORUM_COMMENT };
            assert_eq!(event.kind.as_u16(), expected, "{}", event.content);
        }
    }
}

#[tokio::test]
async fn a_post_or_a_comment_gets_a_comment_also_after_a_stop() {
    let scene = Scene::in_forum(&[]).await;
    let me = &[scene.agent];
    scene.write(None, "an older post", &[]).await;
    let post = scene.write(None, "a first idea", me).await;
    let answer = scene.owner.answer(&post).await;
    assert_eq!((answer.text.as_str(), answer.root), ("re: a first idea", post.id));

    scene.computer.ok(&["agent", "stop", "a"]).await;
    let other = scene.write(None, "a second idea", &[]).await;
    let remark = scene.write(Some(&other), "a remark", &[]).await;
    let about = [tag("h", [scene.channel]), tag("e", [remark.id])];
    scene.owner.publish(draft(kind::EDIT, "a better remark").tags(about)).await;
    let comment = scene.write(Some(&other), "prompt", me).await;
    scene.computer.ok(&["agent", "start", "a"]).await;
    let prompt = scene.outcome(&comment).await;
    assert_has!(prompt, "> an older post", "> a second idea", "> a better remark");

    let stranger = scene.computer.stranger();
    let refused = stranger.send(message::say(post.thread(), true, "and me?", me)).await;
    assert_has!(scene.outcome(&refused).await, "info: I answer only");
    let asked = scene.computer.ok(&["ask", "a", "--channel", "ideas", "hello"]).await;
    assert_eq!(asked.trim(), "re: hello");
    scene.assert_all_can_be_seen().await;
}

#[tokio::test]
async fn approvals_progress_and_the_tools_posts_suit_a_forum() {
    let scene = Scene::in_forum(&["--permissions", "ask"]).await;
    scene.limit("progress", 1).await;
    scene.provider.once(Answer::Hang);
    let steps = r#"permission it; call buzz post {"text":"a topic"}; call buzz reply {"text":"aside"}; model"#;
    let post = scene.write(None, steps, &[scene.agent]).await;
    let progress = scene.owner.notice(post.thread(), "progress").await;
    scene.owner.notice(post.thread(), "approval").await;
    scene.computer.ok(&["agent", "approve", "a"]).await;
    scene.provider.request(0).await;
    let written = scene.owner.written_by(scene.agent, scene.channel).await;
    let root_of = |text| written.iter().find(|it| it.text == text).map(|it| it.parent);
    assert_eq!([root_of("a topic"), root_of("aside")], [Some(None), Some(Some(post.id))]);
    scene.assert_all_can_be_seen().await;

    scene.provider.release();
    assert_eq!(Purpose::of(&scene.owner.answer(&post).await), Some(Purpose::Answer));
    scene
        .owner
        .event(message::of_kinds(scene.channel, [kind::DELETION]).event(progress.id), |_| true)
        .await;
    assert_eq!(
        scene
            .owner
            .link
            .query(Filter::new().kind(kind::FORUM_COMMENT.into()).id(progress.id))
            .await
            .unwrap(),
        []
    );
}

#[tokio::test]
async fn a_guest_runs_no_turn_and_its_owner_is_told_how_to_mend_that() {
    let scene = Scene::new(&[]).await;
    let channel = channels::create(&scene.owner.link, "news").await.unwrap();
    let tags = [tag("h", [channel]), tag("p", [scene.agent.hex()]), tag("role", ["guest"])];
    scene.owner.publish(draft(kind::ADD_TO_CHANNEL, "").tags(tags)).await;
    let mention = scene.owner.post(channel, "model", &[scene.agent]).await;

    let host = scene.computer.client().local_host().unwrap().key;
    let dm = channels::open_dm(&scene.owner.link, host).await.unwrap();
    let remedy = format!("beehive channel add {channel} a");
    let told = scene.owner.message(dm, |it| it.text.contains(&remedy)).await;
    assert_has!(told.text, "only a guest in `news`");
    assert_eq!(scene.ask("elsewhere").await, "answer: re: elsewhere");
    assert_has!(scene.computer.ok(&["agent", "show", "a"]).await, "only a guest", remedy);
    assert!(scene.provider.requests().is_empty());

    // The relay's notices of one change differ only by their second.
    scene.limit("recheck", 1).await;
    scene.computer.ok(&["channel", "add", "news", "a"]).await;
    assert_has!(scene.outcome(&mention).await, "answer: ");
}
