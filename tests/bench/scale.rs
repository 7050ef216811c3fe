//! Each command, screen and tool, on a small host and on one of ten times the usual size.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::{Duration, Instant};

use beehive::model::Key;
use beehive::model::agent::conversation::{Conversation, Place};
use beehive::model::agent::spending::ChargedTurn;
use beehive::model::buzz::message::{self, Message, Thread};
use beehive::model::money::Spend;
use beehive::store::{AsyncStore, Durability, Store, Usage, now};
use nostr::EventId;
use uuid::Uuid;

use crate::figures::row;
use crate::harness::{CALL, CALLED, MODEL, RUN};
use crate::pty::Pty;
use crate::site::{Relay, Site, add_runtime};
use crate::support::{Computer, get, git};

#[derive(Clone, Copy)]
struct Size {
    agents: usize,
    conversations: usize,
    files: usize,
    /// In the channel that the tools read.
    messages: u64,
}

const SIZES: [Size; 2] = [
    Size { agents: 5, conversations: 10, files: 200, messages: 20 },
    Size { agents: 500, conversations: 10_000, files: 200_000, messages: 2000 },
];
const IN_A_CHANNEL: usize = 10;
const TURNS_IN_A_CONVERSATION: usize = 5;
/// Of a command that changes nothing. Its figure is the median.
const ROUNDS: usize = 3;
/// For a spare, whose making would slow what is timed next.
const SPARE_WAIT: Duration = Duration::from_secs(45);
const PASSPHRASE: &str = "correct horse battery";

/// Keeps the first figure of each measure, and prints it with the second.
#[derive(Default)]
struct Table(HashMap<String, String>);

pub async fn run() {
    row("Measure", "Small | Large");
    let mut table = Table::default();
    for size in SIZES {
        let relay = Relay::start(Computer::blank(), None).await;
        let site = Site::new(Computer::blank(), &relay.url(), None).await;
        add_runtime(&site.computer, None).await;
        team(&mut table, &site, size).await;
        commands(&mut table, &site).await;
        screens(&mut table, &site.computer).await;
        from_elsewhere(&mut table, &site, &relay).await;
        checkout(&mut table, &site, size).await;
    }
}

impl Table {
    /// A failure takes the place of its time, so that the other figures are still taken.
    fn add(&mut self, measure: &str, outcome: Result<Duration, String>) {
        let figure = match outcome {
            Ok(time) => format!("{} ms", time.as_millis()),
            Err(error) => format!("fails: {}", beehive::model::text::line(&error, 300)),
        };
        match self.0.remove(measure) {
            Some(small) => row(measure, format!("{small} | {figure}")),
            None => _ = self.0.insert(measure.into(), figure),
        }
    }

    async fn time<T>(&mut self, measure: &str, work: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let done = work.await;
        self.add(measure, Ok(began.elapsed()));
        done
    }

    async fn once(&mut self, measure: &str, computer: &Computer, command: &str) {
        self.add(measure, timed(computer, command).await);
    }

    async fn median(&mut self, measure: &str, computer: &Computer, command: &str) {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            times.push(timed(computer, command).await);
        }
        times.sort();
        self.add(
            measure,
            times.into_iter().collect::<Result<Vec<_>, _>>().map(|it| it[ROUNDS / 2]),
        );
    }
}

async fn timed(computer: &Computer, command: &str) -> Result<Duration, String> {
    let words: Vec<_> = command.split(' ').collect();
    let input = if ["backup", "restore"].contains(&words[0]) { PASSPHRASE } else { "" };
    let began = Instant::now();
    let ran = computer.run(&words, input).await;
    if ran.code == Some(0) { Ok(began.elapsed()) } else { Err(ran.stderr + &ran.stdout) }
}

/// Afterwards the host has its agents, asleep, and their conversations.
async fn team(table: &mut Table, site: &Site, size: Size) {
    let computer = &site.computer;
    let names: Vec<_> = (0..size.agents).map(|number| format!("bee{number}")).collect();
    let mut file = String::new();
    for (number, agents) in names.chunks(IN_A_CHANNEL).enumerate() {
        writeln!(file, "[channels.room{number}]\nagents = {agents:?}").unwrap();
        for name in agents {
            writeln!(file, "[agents.{name}]\nruntime = 'bench'").unwrap();
        }
    }
    computer.write("team.toml", file);
    table.once("`apply --dry-run`", computer, "apply team.toml --dry-run").await;
    table.once("`apply`, which starts every agent", computer, "apply team.toml --yes").await;
    table.once("`service stop`", computer, "service stop").await;
    add_conversations(computer, size.conversations).await;
    let began = Instant::now();
    table.once("`service start`", computer, "service start").await;
    site.until_idle().await;
    table.add("The same, until every agent runs", Ok(began.elapsed()));
}

/// With their folders and what their turns used, shared out among the agents.
async fn add_conversations(computer: &Computer, count: usize) {
    let layout = computer.layout();
    let add = move |store: &Store| {
        let (agents, owner) = (store.agent_names()?, store.settings()?.owner);
        for (agent, name) in agents.iter().cycle().take(count) {
            let (id, began) = (rand::random::<[u8; 5]>().into(), now() - 60);
            let root = EventId::from_byte_array(rand::random());
            store.put_conversation(&Conversation {
                id,
                agent: *agent,
                agent_name: name.clone(),
                thread: Some(Thread { channel: Uuid::new_v4(), root }),
                is_dm: false,
                channel_name: Some("general".into()),
                topic: "Why does the checkout page fail on a slow connection?".into(),
                workspace: None,
                place: Place::Own,
                branch: None,
                reached_all: false,
                began,
                used: began,
            })?;
            std::fs::create_dir_all(layout.conversation_work(id)).unwrap();
            std::fs::write(layout.conversation_work(id).join("notes"), "").unwrap();
            let (day, spend) = (Store::day_of(began), Spend { requests: 1, ..Spend::default() });
            let usage = Usage { agent: *agent, model: MODEL.parse()?, day, spend };
            for _ in 0..TURNS_IN_A_CONVERSATION {
                let (turn, asker) = (Uuid::new_v4(), Some(owner));
                store.add_usage(
                    &usage,
                    Some(ChargedTurn { turn, began, conversation: id, asker }),
                )?;
            }
        }
        Ok(())
    };
    AsyncStore::start(computer.store()).unwrap().write(Durability::Synced, add).await.unwrap();
}

async fn commands(table: &mut Table, site: &Site) {
    let computer = &site.computer;
    let id = computer.store().conversations(None).unwrap()[0].id.to_string();
    let reading = "service status, doctor, export, apply team.toml, agent list, agent show bee0, \
        agent logs bee0, agent why bee0, agent memory bee0, channel list, schedule list, host list, \
        operation list, conversation list, conversation list --agent bee0, conversation show ID, \
        usage, usage --by conversation, usage --by turn, budget show, network log, harness list, \
        runtime list, plugin list";
    for command in reading.split(", ") {
        table.median(&format!("`{command}`"), computer, &command.replace("ID", &id)).await;
    }
    let changing = "agent add new --runtime bench, agent start new, channel create more, \
        channel add more new, ask new Hello, agent restart new, agent stop new, \
        agent remove new --yes, conversation remove ID --force, backup host.backup";
    for command in changing.split(", ") {
        table.once(&format!("`{command}`"), computer, &command.replace("ID", &id)).await;
    }
    let restore = format!("restore {}", computer.path("host.backup").display());
    table.once("`restore`", &Computer::blank(), &restore).await;
    let served = computer.json(&["metrics", "enable", "--listen", "0"]).await;
    table.time("A scrape of the metrics", get(served["url"].as_str().unwrap())).await.unwrap();
}

/// From a key to the first rows of its screen.
async fn screens(table: &mut Table, computer: &Computer) {
    let mut pty = Pty::run(computer.command(&[]));
    for (measure, keys, shown) in [
        ("The interface, until it lists the agents", "", "Agents 1/"),
        ("The next agent", "j", "Agents 2/"),
        ("The screen This host", "1", "Controls"),
        ("The screen Operations", "3", "Operations 1/"),
        ("The screen Plugins", "4", "Plugins 1/"),
        ("The screen Conversations", "5", "Conversations 1/"),
    ] {
        pty.press(keys);
        table.time(measure, pty.sees(shown)).await;
    }
}

/// Long answers, which go over the relay in pages.
async fn from_elsewhere(table: &mut Table, site: &Site, relay: &Relay) {
    let desk = Computer::blank();
    desk.login(site.owner.link.keys(), &relay.url().to_string()).await;
    for command in ["agent list", "agent show bee0", "conversation list --limit 1000"] {
        table.once(&format!("`{command}`, from another computer"), &desk, command).await;
    }
}

/// One agent's thread in a checkout, in a channel with a history.
async fn checkout(table: &mut Table, site: &Site, size: Size) {
    let Site { computer, owner, .. } = site;
    let url = repository(computer, size.files);
    let channel = owner.channel(&[]).await;
    let first = now() - size.messages / 20;
    for number in 0..size.messages {
        let post = message::post(channel, &format!("Message {number}"), &[]);
        owner.send(post.custom_created_at((first + number / 20).into())).await;
    }
    table.once("`workspace add`", computer, &format!("workspace add app {url}")).await;
    let start = computer.start_agent("coder", "bench", &["--workspace", "app"]);
    let agent = table.time("`agent add` and `start`, with a checkout", start).await;
    beehive::relay::channels::add(&owner.link, channel, agent).await.unwrap();
    let ask = async {
        let mention = owner.post(channel, "Hello", &[agent]).await;
        owner.answer(&mention).await;
        mention
    };
    let mention = table.time("A turn in a new thread", ask).await;
    let spare = computer.until_logged("coder", "a spare is ready", 2);
    let _ = tokio::time::timeout(SPARE_WAIT, spare).await;
    turns(table, site, agent, &mention).await;

    let id = computer.store().conversations(Some(agent)).unwrap()[0].id.to_string();
    for command in ["list", "show ID", "diff ID", "fetch ID --bundle work", "remove ID --force"] {
        let measure = format!("`conversation {command}`, with a checkout");
        table
            .once(&measure, computer, &format!("conversation {}", command.replace("ID", &id)))
            .await;
    }
}

/// Each from its mention to its answer, in the thread of `first`.
async fn turns(table: &mut Table, site: &Site, agent: Key, first: &Message) {
    let mut turn = async |measure: &str, text: String, expected: &str| {
        let began = Instant::now();
        let mention = site.owner.reply(first.thread(), &text, &[agent]).await;
        let answer = site.owner.answer(&mention).await.text;
        table.add(measure, answer.starts_with(expected).then(|| began.elapsed()).ok_or(answer));
    };
    turn("A follow-up", "Go on".into(), "Done.").await;
    let commit = "echo more >>0/0 && git commit -qam More";
    turn("A turn that commits", format!("{RUN}{commit} && echo ok"), "ok").await;
    turn(
        "A turn that pushes",
        format!("{RUN}git push -q origin HEAD >/dev/null 2>&1 && echo ok"),
        "ok",
    )
    .await;
    turn("A turn that commits again", format!("{RUN}{commit} && echo ok"), "ok").await;
    for (tool, arguments) in [
        ("read_thread", "{}"),
        ("read_channel", r#"{"limit":200}"#),
        ("search", r#"{"query":"message 17"}"#),
        ("list_channels", "{}"),
        ("list_members", "{}"),
        ("remember", r#"{"name":"note","text":"Use tabs."}"#),
        ("recall", "{}"),
        ("wake_later", r#"{"minutes":0}"#),
        ("post", r#"{"text":"News"}"#),
        ("reply", r#"{"text":"Soon"}"#),
        ("react", &format!(r#"{{"message":"{}","emoji":"+"}}"#, first.id.to_hex())),
        ("attach", r#"{"diff":true}"#),
    ] {
        turn(&format!("A turn with `{tool}`"), format!("{CALL}{tool} {arguments}"), CALLED).await;
    }
}

/// The URL of a new repository with one commit, whose files are a hundred to a folder.
/// They are empty, since a disk that discards each freed block takes minutes to delete others.
fn repository(computer: &Computer, files: usize) -> String {
    let mut stream =
        "commit refs/heads/main\ncommitter A <a@example.org> 0 +0000\ndata 0\n".to_owned();
    for number in 0..files {
        writeln!(stream, "M 644 inline {}/{number}\ndata 0", number / 100).unwrap();
    }
    computer.write("stream", stream);
    let folder = computer.path("app.git");
    git::sh(&folder, "git init -q --bare; git fast-import --quiet <../stream");
    format!("file://{}", folder.display())
}
