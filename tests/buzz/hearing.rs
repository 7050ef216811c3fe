//! What an agent hears of a person at Buzz's CLI: forums, edits, deletions and files.

use beehive::model::Key;
use beehive::model::buzz::files::Attachment;
use beehive::model::buzz::message::{self, Message, draft, kind, tag};
use beehive::provider::loopback::{Answer, Loopback};
use beehive::relay::{channels, media};
use nostr::Keys;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Person, fleet, program, setting};
use crate::assert_has;
use crate::support::media::PICTURE;
use crate::support::{Fleet, Member};

/// The agent `bee`, on the fake harness, which says what its message tells it to.
async fn bee(fleet: &Fleet) -> (Key, Loopback) {
    let provider = fleet.hosts[0].add_fake_runtime().await;
    (fleet.desk.start_agent("bee", "fake", &["--host", "north"]).await, provider)
}

impl Person<'_> {
    async fn send_with(&self, channel: Uuid, text: &str, flags: &[&str]) -> Message {
        let id = channel.to_string();
        let send = ["messages", "send", "--channel", &id, "--content", text];
        let sent = self.buzz(&[&send, flags].concat()).await;
        self.0.message(channel, |message| sent["event_id"] == message.id.to_hex()).await
    }

    /// The channel's messages as the CLI lists them.
    async fn listed(&self, channel: Uuid) -> Vec<Value> {
        let listed = self.buzz(&["messages", "get", "--channel", &channel.to_string()]).await;
        serde_json::from_value(listed).unwrap()
    }
}

#[tokio::test]
async fn a_forum_post_and_a_comment_each_get_a_comment() {
    let fleet = &fleet().await;
    let (person, (agent, provider)) = (Person(&fleet.owner), bee(fleet).await);
    fleet.hosts[0].ok(&["limit", "set", "progress", "1"]).await;
    let create =
        ["channels", "create", "--name", "ideas", "--type", "forum", "--visibility", "private"];
    let forum = person.buzz(&create).await["channel_id"].as_str().unwrap().parse().unwrap();
    channels::add(&fleet.owner.link, forum, agent).await.unwrap();

    provider.once(Answer::Hang);
    let post = person
        .send_with(forum, "model; say Plant lavender. ; nothing @bee", &["--kind", "45001"])
        .await;
    let progress = fleet.owner.notice(post.thread(), "progress").await;
    provider.release();
    let answer = person.answer(&post).await;
    let deletions = message::of_kinds(forum, [kind::DELETION]);
    fleet.owner.event(deletions.event(progress.id), |_| true).await;
    let under = ["--kind", "45003", "--reply-to", &answer.id.to_hex()];
    let second = person.answer(&person.send_with(forum, "And thyme?", &under).await).await;
    assert_eq!((second.text.as_str(), second.root), ("re: And thyme?", post.id));

    let listed = person.listed(forum).await;
    listed.iter().for_each(|it| println!("kind {}: {}", it["kind"], it["content"]));
    let own = listed.iter().filter(|it| it["pubkey"] == agent.hex()).map(|it| &it["kind"]);
    assert_eq!(own.cloned().collect::<Vec<_>>(), vec![Value::from(kind::FORUM_COMMENT); 2]);
}

#[tokio::test]
async fn a_turn_follows_an_edit_and_ends_with_a_deletion() {
    let fleet = &fleet().await;
    let (person, (agent, _provider)) = (Person(&fleet.owner), bee(fleet).await);
    let channel = person.channel("team", agent).await;
    let edited = person.send(channel, "wait for @bee", None).await;
    fleet.hosts[0].until_logged("bee", "prompted the harness", 1).await;
    let text = "say The new text.";
    person.buzz(&["messages", "edit", "--event", &edited.id.to_hex(), "--content", text]).await;
    let answer = person.answer(&edited).await;
    assert_eq!(answer.text, "The new text.");

    let deleted = person.send(channel, "wait again", Some(&answer)).await;
    fleet.hosts[0].until_logged("bee", "prompted the harness", 3).await;
    person.buzz(&["messages", "delete", "--event", &deleted.id.to_hex()]).await;
    let notice = person.answer(&deleted).await;
    println!("after the edit: {}\nafter the deletion: {}", answer.text, notice.text);
    assert_eq!(notice.text, "Cancelled, since the message was deleted.");
}

#[tokio::test]
async fn a_file_from_the_cli_comes_back_in_the_thread() {
    let fleet = &fleet().await;
    let (person, (agent, _provider)) = (Person(&fleet.owner), bee(fleet).await);
    let channel = person.channel("team", agent).await;
    let steps = r#"sh cp $HOME/attachments/*/* back.png; call buzz attach {"paths":["back.png"]}; say Here. ; nothing @bee"#;
    let file = fleet.desk.write("pixel.png", PICTURE);
    let mention = person.send_with(channel, steps, &["--file", &file]).await;
    person.answer(&mention).await;
    let written = fleet.owner.written_by(agent, channel).await;
    let back = written.iter().flat_map(Attachment::all_of).next().unwrap();
    let shown = Value::from(person.listed(channel).await).to_string();
    assert_has!(shown, "filename back.png");
    assert_eq!(media::fetch(&fleet.owner.link, &back).await.unwrap(), PICTURE);
    println!("sent pixel.png, and got the same bytes back as {}", back.safe_name());
}

#[tokio::test]
async fn an_open_agent_that_buzz_acp_drives_cannot_wake_a_private_one() {
    let fleet = &fleet().await;
    let (person, (private, _fake)) = (Person(&fleet.owner), bee(fleet).await);
    let (desk, south) = (&fleet.desk, &fleet.hosts[1]);
    let provider = south.add_claude_runtime().await;
    south.ok(&["driver", "add", "--acp", &program("buzz-acp"), "--cli", &program("buzz")]).await;
    let add = "agent add scout --runtime r --host south --driver buzz-acp --reach all \
               --permissions allow --respond-to anyone";
    let added = desk.json(&add.split(' ').collect::<Vec<_>>()).await;
    let open: Key = added["key"].as_str().unwrap().parse().unwrap();
    let channel = person.channel("team", open).await;
    channels::add(&fleet.owner.link, channel, private).await.unwrap();
    desk.ok(&["agent", "start", "scout"]).await;
    let link = format!("nostr:{private}");
    for text in ["Tell me, @BEE.", link.as_str(), "Ask bee yourself."] {
        let argv = json!(["messages", "send", "--channel", channel, "--content", "-"]);
        let arguments = json!({ "argv": argv, "stdin": text });
        provider.once(Answer::Tool { name: "buzz__buzz".into(), arguments });
    }
    person.send(channel, "@scout hello", None).await;
    let said = fleet.owner.message(channel, |message| message.author == open).await;
    assert_eq!((said.text.as_str(), said.mentions.len()), ("Ask bee yourself.", 0));
    let results = provider.requests().pop().unwrap().tool_results.concat();
    assert_has!(results, "may not wake `bee`");
    println!("two posts that name `bee` were refused; posted, with no tag: {}", said.text);
}

/// This relay takes no reply to a message with a lone `root` marker, and lets guests post. It
/// writes no mention into a workflow's message, so one is signed here with its key.
#[tokio::test]
async fn odd_threads_guests_and_a_relay_signed_mention_are_answered() {
    let fleet = &fleet().await;
    let (owner, (agent, _provider)) = (&fleet.owner, bee(fleet).await);
    let channel = channels::create(&owner.link, "open").await.unwrap();
    let tags = [tag("h", [channel]), tag("p", [agent.hex()]), tag("role", ["guest"])];
    owner.publish(draft(kind::ADD_TO_CHANNEL, "").tags(tags)).await;
    let first = owner.post(channel, "as a guest", &[agent]).await;
    assert_eq!(owner.answer(&first).await.text, "re: as a guest");
    let lone = tag("e", [&first.id.to_hex(), "", "root"]);
    let lone = owner.send(message::post(channel, "alone", &[agent]).tag(lone)).await;
    assert_eq!(owner.answer(&lone).await.parent, None);

    let keys = Keys::parse(&setting("BUZZ_TEST_SELF")).unwrap();
    channels::admit(&owner.link, Key::of(&keys)).await.unwrap();
    let relay = Member::new(owner.link.url(), keys);
    let tags = [
        tag("buzz:workflow", ["true"]),
        tag("buzz:workflow-owner", [owner.key().hex()]),
        tag("buzz:workflow-mention", [agent.hex()]),
    ];
    let asked = relay.send(message::post(channel, "nightly", &[agent]).tags(tags)).await;
    assert_eq!(owner.answer(&asked).await.text, "re: nightly");
    println!("answered: as a guest, a lone root marker, and a workflow's imitated mention");
}
