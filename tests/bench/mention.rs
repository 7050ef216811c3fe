//! From a mention to its first model request: in a new thread, beside a follow-up.

use std::time::Instant;

use beehive::checkout::{Checkouts, Source};
use beehive::keeper::{Launcher, Mark};
use beehive::model::buzz::message::Message;
use beehive::provider::loopback::Loopback;

use crate::figures::{Samples, row};
use crate::support::{BEEHIVE, Computer, git};

const FOLDERS: usize = 200;
const FILES: usize = 100;
const WARM_UP: usize = 1;
const ROUNDS: usize = 5;

pub async fn run() {
    let repository = Computer::blank();
    let folder = repository.path("repository");
    for (at, name) in (0..FOLDERS * FILES).map(|n| (n, format!("part{}/file{n}.txt", n / FILES))) {
        let file = folder.join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, format!("This is line {at} of a repository.\n").repeat(60)).unwrap();
    }
    let folder = git::repository(&folder).display().to_string();
    checkout(&folder).await;
    compare("claude", "anthropic-messages", "claude-opus-5-5", &folder).await;
    compare("codex", "openai-responses", "gpt-5.5", &folder).await;
}

async fn compare(harness: &str, dialect: &str, model: &str, repository: &str) {
    let computer = Computer::with_real_harnesses().await;
    let provider = Loopback::start("the-real-key").await.unwrap();
    computer.add_provider(&provider.url(), dialect).await;
    let runtime = ["--provider", "p", "--harness", harness, "--model", model];
    computer.ok(&[&["runtime", "add", "r"], &runtime[..]].concat()).await;
    computer.ok(&["workspace", "add", "w", repository]).await;
    let agent = computer.start_agent("bee", "r", &["--workspace", "w"]).await;
    let owner = computer.owner().await;
    let channel = owner.channel(&[agent]).await;
    let (mut new, mut follow_up) = (Samples::default(), Samples::default());
    let timed = async |thread: Option<&Message>| {
        let (earlier, began) = (provider.requests().len(), Instant::now());
        let mention = match thread {
            Some(first) => owner.reply(first.thread(), "Go on.", &[agent]).await,
            None => owner.post(channel, "Begin.", &[agent]).await,
        };
        provider.request(earlier).await;
        let took = began.elapsed();
        owner.answer(&mention).await;
        (mention, took)
    };
    for round in 0..WARM_UP + ROUNDS {
        let (first, took_new) = timed(None).await;
        computer.until_logged("bee", "a spare is ready", round + 2).await;
        // People write more slowly than a harness finishes what it does after opening a session.
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        let (_, took_next) = timed(Some(&first)).await;
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        if round >= WARM_UP {
            new.add(took_new);
            follow_up.add(took_next);
        }
    }
    let (new, follow_up) = (new.median(), follow_up.median());
    row(
        format!("Mention to first model request, {harness}"),
        format!(
            "new thread {new:.0} ms, follow-up {follow_up:.0} ms: {:.1} times",
            new / follow_up
        ),
    );
}

/// What a new thread waits for besides its harness, when there is no spare.
async fn checkout(repository: &str) {
    let computer = Computer::new().await;
    let layout = computer.layout();
    let checkouts = Checkouts::new(&layout, Launcher::new(BEEHIVE.into()), Mark::random());
    let source = Source::Folder(repository.into());
    let mut samples = Samples::default();
    for round in 0..WARM_UP + ROUNDS {
        let folder = layout.conversations().join(round.to_string());
        std::fs::create_dir_all(&folder).unwrap();
        let began = Instant::now();
        checkouts.at(&folder.join("work")).create(&source, "beehive/bee/x", "bee").await.unwrap();
        if round >= WARM_UP {
            samples.add(began.elapsed());
        }
        std::fs::remove_dir_all(folder).unwrap();
    }
    row(format!("A checkout of {} files", FOLDERS * FILES), samples);
}
