//! Beehive in a real, members-only Buzz workspace, with Buzz's CLI as the person.
//!
//! It builds none of Buzz. Run `tests/real` once for the harnesses, then
//! `cargo test --workspace --test buzz -- --test-threads 1 --nocapture` with:
//!
//! - `BUZZ_TEST_RELAY`: the relay's URL. It must take NIP-OA attestations, and have S3 for Git.
//! - `BUZZ_TEST_ADMIN`: the secret key of that relay's owner, in hex. Use a relay that you can throw away.
//! - `BUZZ_TEST_SELF`: the relay's own secret key, in hex, with which a workflow's message is imitated.
//! - `BUZZ_TEST_BIN`: the folder that has `buzz`, `buzz-acp`, `buzz-agent` and `buzz-dev-mcp`.
#![allow(clippy::unwrap_used)]

mod guests;
mod hearing;
mod hosting;
mod identity;
#[path = "../support/mod.rs"]
pub mod support;
mod team;
mod trouble;
mod watching;

use beehive::model::buzz::message::{Message, draft, kind, tag};
use beehive::model::{Key, RelayUrl};
use beehive::provider::loopback::{Answer, Loopback, REPLY};
use nostr::Keys;
use serde_json::{Value, json};
use uuid::Uuid;

use self::support::processes::descendants;
use self::support::{Computer, Fleet, Member};

fn setting(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: see the top of tests/buzz/main.rs"))
}

fn program(name: &str) -> String {
    format!("{}/{name}", setting("BUZZ_TEST_BIN"))
}

/// A new owner, who is an admin of the relay, with two paired hosts.
async fn fleet() -> Fleet {
    fleet_with(Computer::give_real_harnesses).await
}

async fn fleet_with(equip: impl Fn(&mut Computer)) -> Fleet {
    let (url, keys): (RelayUrl, _) =
        (setting("BUZZ_TEST_RELAY").parse().unwrap(), Keys::generate());
    let admin = Member::new(&url, Keys::parse(&setting("BUZZ_TEST_ADMIN")).unwrap()).link;
    let admission =
        draft(kind::ADMIT, "").tags([tag("p", [Key::of(&keys).hex()]), tag("role", ["admin"])]);
    admin.publish(&admin.sign(admission).unwrap()).await.unwrap();
    Fleet::on(Computer::blank(), &url.to_string(), keys, equip).await
}

/// The owner at Buzz's CLI. The link only waits for what the CLI then reads.
struct Person<'a>(&'a Member);

impl Person<'_> {
    async fn buzz(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.text(args).await).unwrap()
    }

    async fn text(&self, args: &[&str]) -> String {
        let mut command = tokio::process::Command::new(program("buzz"));
        command
            .args(args)
            .env_clear()
            .env("BUZZ_PRIVATE_KEY", self.0.link.keys().secret_key().to_secret_hex());
        let output =
            command.env("BUZZ_RELAY_URL", self.0.link.url().http()).output().await.unwrap();
        assert!(
            output.status.success(),
            "buzz {args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    async fn channel(&self, name: &str, agent: Key) -> Uuid {
        let made = self
            .buzz(&[
                "channels",
                "create",
                "--name",
                name,
                "--type",
                "stream",
                "--visibility",
                "private",
            ])
            .await;
        let id = made["channel_id"].as_str().unwrap();
        self.buzz(&[
            "channels",
            "add-member",
            "--channel",
            id,
            "--pubkey",
            &agent.hex(),
            "--role",
            "bot",
        ])
        .await;
        id.parse().unwrap()
    }

    async fn send(&self, channel: Uuid, text: &str, under: Option<&Message>) -> Message {
        let (id, parent) = (channel.to_string(), under.map(|parent| parent.id.to_hex()));
        let mut args = vec!["messages", "send", "--channel", &id, "--content", text];
        args.extend(parent.iter().flat_map(|parent| ["--reply-to", parent]));
        let sent = self.buzz(&args).await;
        self.0.message(channel, |message| sent["event_id"] == message.id.to_hex()).await
    }

    /// The answer to `mention`, which the CLI must show in its thread.
    async fn answer(&self, mention: &Message) -> Message {
        let answer = self.0.answer(mention).await;
        self.sees(&answer).await;
        answer
    }

    async fn sees(&self, post: &Message) {
        let thread = self
            .buzz(&[
                "messages",
                "thread",
                "--channel",
                &post.channel.to_string(),
                "--event",
                &post.root.to_hex(),
            ])
            .await;
        assert_has!(thread, post.id);
    }
}

#[tokio::test]
async fn an_agent_is_a_full_member() {
    let Fleet { desk, hosts: [north, south], owner, .. } = &fleet().await;
    let (person, near, far) =
        (Person(owner), north.add_claude_runtime().await, south.add_claude_runtime().await);
    let agent =
        desk.start_agent("scout", "r", &["--host", "north", "--permissions", "allow"]).await;
    let channel = person.channel("team", agent).await;
    let first = person.send(channel, "@scout hello", None).await;
    let answer = person.answer(&first).await;
    assert_eq!((answer.text.as_str(), answer.author), (REPLY, agent));
    assert_eq!(
        person.answer(&person.send(channel, "And in a thread?", Some(&answer)).await).await.root,
        first.id
    );
    let dm = person.buzz(&["dms", "open", "--pubkey", &agent.hex()]).await["dm_id"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(person.answer(&person.send(dm, "In private.", None).await).await.text, REPLY);
    assert_eq!(desk.ask("scout", "From Beehive's own CLI.").await, REPLY);

    let use_tool = async |name: &str, arguments: Value| {
        near.once(Answer::Tool { name: format!("buzz__{name}"), arguments });
        person.answer(&person.send(channel, &format!("@scout use {name}"), None).await).await;
        let result = near.requests().pop().unwrap().tool_results.concat();
        assert!(!result.contains("; call `") && !result.contains("the relay"), "{name}: {result}");
        result
    };
    assert_has!(use_tool("search", json!({ "query": "in a THREAD" })).await, "And in a thread?");
    assert_has!(use_tool("list_members", json!({})).await, owner.key());
    use_tool("react", json!({ "message": first.id, "emoji": "👍" })).await;
    assert_has!(person.buzz(&["reactions", "get", "--event", &first.id.to_hex()]).await, "👍");
    use_tool("post", json!({ "text": "A draft." })).await;
    let posted = owner.message(channel, |message| message.text == "A draft.").await;
    use_tool("edit", json!({ "message": posted.id, "text": "The final text." })).await;
    assert_has!(use_tool("read_thread", json!({ "message": posted.id })).await, "The final text.");
    use_tool("delete", json!({ "message": posted.id })).await;
    assert!(owner.written_by(agent, channel).await.iter().all(|message| message.id != posted.id));

    desk.ok(&["agent", "save", "scout", "--permissions", "ask"]).await;
    desk.ok(&["agent", "restart", "scout"]).await;
    near.once(Answer::Shell("touch made && echo it-$((6 * 7))".into()));
    let mention = person.send(channel, "@scout make a file", None).await;
    let request = owner.notice(mention.thread(), "approval").await;
    person.send(channel, "approve", Some(&request)).await;
    person.answer(&mention).await;
    assert_has!(near.requests().pop().unwrap().tool_results.concat(), "it-42");

    near.always(Answer::Text("NO_REPLY".into()));
    assert_eq!(desk.ask("scout", "Say nothing.").await, "");
    far.always(Answer::Text("From the south.".into()));
    desk.ok(&["agent", "move", "scout", "--to", "south"]).await;
    assert_eq!(
        person.answer(&person.send(channel, "@scout where are you?", None).await).await.text,
        "From the south."
    );
    assert_eq!(far.requests().len(), 1, "nothing that was settled ran again");
    desk.ok(&["profile", "publish", "long", &desk.write("long", "word ".repeat(13_000))]).await;
    desk.ok(&["agent", "save", "scout", "--use-profile", "long"]).await;
    let posts = owner.written_by(agent, channel).await.len();
    desk.ok(&["agent", "remove", "scout"]).await;
    println!(
        "{posts} posts over a thread, six tools, an approval and a Move; a DM was answered too"
    );
}

#[tokio::test]
async fn buzzs_own_agent_runs_a_shell_command() {
    let Fleet { desk, hosts: [north, _], owner, .. } =
        &fleet_with(|host| host.env.push(("BEEHIVE_SEARCH_PATH", setting("BUZZ_TEST_BIN").into())))
            .await;
    let (person, provider) = (Person(owner), Loopback::start("the-real-key").await.unwrap());
    north.add_provider(&provider.url(), "openai-chat").await;
    let add = ["runtime", "add", "r", "--harness", "buzz-agent", "--provider", "p"];
    north.ok(&[&add[..], &["--model", "gpt-5.5"]].concat()).await;
    let agent = desk.start_agent("bee", "r", &["--host", "north", "--permissions", "allow"]).await;
    let channel = person.channel("team", agent).await;
    provider.once(Answer::Shell("echo it-$((6 * 7)) | tee made; env".into()));
    let answer = person.answer(&person.send(channel, "@bee make a file", None).await).await;
    let last = provider.requests().pop().unwrap();
    let output = last.tool_results.concat();
    assert_has!(output, "it-42", "HOME=");
    assert!(!output.contains("the-real-key") && last.key_matched && last.model == "gpt-5.5");
    let conversation = north.store().conversations(Some(agent)).unwrap().remove(0);
    let made = std::fs::read_to_string(north.layout().place(&conversation).join("made")).unwrap();
    assert_eq!((&*made, &*answer.text), ("it-42\n", REPLY));
    println!("buzz-agent, by buzz-dev-mcp, wrote {made:?} and answered {:?}", answer.text);
}

#[tokio::test]
async fn buzz_acp_drives_the_four_reply_journey() {
    let Fleet { desk, hosts: [north, _], owner, .. } = &fleet().await;
    let (person, provider) = (Person(owner), north.add_claude_runtime().await);
    north.ok(&["driver", "add", "--acp", &program("buzz-acp"), "--cli", &program("buzz")]).await;
    let flags = [
        "--driver",
        "buzz-acp",
        "--reach",
        "all",
        "--permissions",
        "allow",
        "--profile",
        &desk.write("profile", "MARK_PROFILE"),
    ];
    let added = desk
        .json(
            &[&["agent", "add", "scout", "--runtime", "r", "--host", "north"], &flags[..]].concat(),
        )
        .await;
    let agent: Key = added["key"].as_str().unwrap().parse().unwrap();
    let (one, two) = (person.channel("one", agent).await, person.channel("two", agent).await);
    desk.ok(&["agent", "start", "scout"]).await;
    let converse = async |channel: Uuid, text: &str| {
        let argv = json!(["messages", "send", "--channel", channel, "--content", "-"]);
        provider.once(Answer::Tool {
            name: "buzz__buzz".into(),
            arguments: json!({ "argv": ["upload", "file", "--file", "x"] }),
        });
        provider.once(Answer::Tool {
            name: "buzz__buzz".into(),
            arguments: json!({ "argv": argv, "stdin": text }),
        });
        let before = provider.requests().len();
        person.send(channel, "@scout hello", None).await;
        let reply = owner.message(channel, |message| message.text == text).await;
        assert_eq!((reply.author, reply.attested_by), (agent, Some(owner.key())));
        let last = provider.request(before + 2).await;
        assert_has!(last.tool_results.concat(), "does not run that command");
        assert_has!(last.system, "MARK_PROFILE");
        assert!(last.key_matched && last.model == "claude-sonnet-5-5");
    };
    converse(one, "First.").await;
    converse(two, "Second.").await;
    converse(one, "Third.").await;

    let key = north.vault().keys(agent).await.unwrap().secret_key().to_secret_hex();
    let mut holders = Vec::new();
    for pid in descendants(north.service_pid().await) {
        let read = |file| {
            String::from_utf8_lossy(
                &std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default(),
            )
            .into_owned()
        };
        let (command, environment) = (read("cmdline"), read("environ"));
        assert!(!environment.contains("the-real-key"));
        if environment.contains(&key) {
            assert!(!environment.contains("ANTHROPIC"));
            holders.push(command);
        }
    }
    assert!(
        holders.iter().all(|command| command.contains("buzz-acp") || command.contains("\0pipe\0"))
            && !holders.is_empty(),
        "{holders:?}"
    );
    desk.ok(&["agent", "stop", "scout"]).await;
    assert_eq!(descendants(north.service_pid().await), [0; 0]);
    desk.ok(&["agent", "start", "scout"]).await;
    converse(one, "Fourth.").await;
    assert_eq!(owner.written_by(agent, one).await.len(), 3);
    println!(
        "buzz-acp posted four replies; {} processes had the key, and no harness",
        holders.len()
    );
}

#[tokio::test]
async fn files_go_both_ways_and_a_progress_message_is_edited() {
    let Fleet { desk, hosts: [north, _], owner, .. } = &fleet().await;
    let provider = north.add_claude_runtime().await;
    north.ok(&["limit", "set", "progress", "1"]).await;
    let agent = desk.start_agent("a", "r", &["--host", "north", "--permissions", "allow"]).await;
    provider.once(Answer::Shell("sleep 2; cp $HOME/attachments/*/* .".into()));
    let paths = json!({ "paths": ["pixel.png", "notes.txt"] });
    provider.once(Answer::Tool { name: "attach".into(), arguments: paths });
    let sent = [desk.write("pixel.png", support::media::PICTURE), desk.write("notes.txt", "honey")];
    let ask = ["ask", "a", "Send them back.", "--attach", &sent[0], "--attach", &sent[1]];
    desk.ok(&ask).await;
    let saved = |name| std::fs::read(desk.path("beehive-files").join(name)).unwrap();
    assert_eq!([saved("pixel.png"), saved("notes.txt")], [support::media::PICTURE, b"honey"]);
    let dm = beehive::relay::channels::open_dm(&owner.link, agent).await.unwrap();
    let edits = beehive::model::buzz::message::of_kinds(dm, [kind::EDIT]);
    let done = owner.event(edits, |edit| edit.content.starts_with("Done in")).await;
    println!("pixel.png and notes.txt came back unchanged; the progress message: {}", done.content);

    let page = desk.write("page.html", "<!DOCTYPE html><p>");
    assert_has!(desk.fails(&["ask", "a", "See.", "--attach", &page]).await, "415", "archive");
}
