//! The memory of ten Claude agents over a working day, harnesses included.

use std::time::Duration;

use beehive::model::Key;
use beehive::model::buzz::message::Thread;
use beehive::model::catalog::limits::Limit;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::time::{Instant, interval, sleep_until};
use uuid::Uuid;

use crate::figures::{Process, row};
use crate::peer::{Buzz, Peer};
use crate::real::{self, CLAUDE, Provider};
use crate::site::Relay;
use crate::support::{Computer, Member};

const AGENTS: usize = 10;
const THREADS: usize = 40;
const MENTIONS_IN_A_THREAD: usize = 5;
const MINUTES: f64 = 480.0;
/// The mean time from one mention of a thread to the next.
const MINUTES_APART: f64 = 5.0;
/// The day passes so much faster, and `idle` with it. Harnesses start no faster, which counts against Beehive.
const SPEED: u64 = 60;

/// A mention, in the minute of the day.
struct Step {
    minute: f64,
    thread: usize,
}

pub async fn run() {
    let folder = tempfile::tempdir().unwrap();
    let repository = real::repository(&folder.path().join("repository"), 1000);
    let (buzz, relay) = (Buzz::named(), Relay::start(Computer::blank(), None).await);
    let url = buzz.as_ref().map_or(relay.url(), |buzz| buzz.url.clone());
    let provider = Provider::start().await;
    let admin = buzz.as_ref().map(|buzz| &buzz.admin);
    let site = CLAUDE.site(&url, admin, &provider, &repository).await;
    let idle = (Limit::Idle.default_value() / SPEED).to_string();
    site.computer.ok(&["limit", "set", "idle", &idle]).await;
    let (mut ours, mut theirs, mut peers) = (vec![], vec![], vec![]);
    for n in 0..AGENTS {
        let agent = site.computer.start_agent(&format!("bee{n}"), "r", &["--workspace", "w"]).await;
        ours.push((agent, site.owner.channel(&[agent]).await));
        if buzz.is_some() {
            let channel = site.owner.channel(&[]).await;
            let program = CLAUDE.program(&provider, &repository);
            let peer = Peer::start(&site.owner.link, &[channel], Some(program)).await;
            theirs.push((peer.key, channel));
            peers.push(peer);
        }
    }
    // Both begin the day as they would after a night: ours asleep, and theirs with yesterday's session.
    for (peer, channel) in &theirs {
        let words = format!("Good night, {peer}.");
        site.owner.post(*channel, &words, &[*peer]).await;
        provider.first_with(&words).await;
    }
    let service = site.restart().await;
    let of_peers: Vec<_> = peers.iter().map(Peer::process).collect();
    let mut samples = [vec![], vec![]];
    tokio::select! {
        _ = async { tokio::join!(work(&site.owner, &ours), work(&site.owner, &theirs)) } => {}
        () = async {
            let mut ticks = interval(Duration::from_secs(1));
            loop {
                ticks.tick().await;
                samples[0].push(service.tree_private_kib());
                samples[1].push(of_peers.iter().copied().map(Process::tree_private_kib).sum());
            }
        } => {}
    }
    site.until_idle().await;
    for (host, samples) in ["Beehive", "buzz-acp"].iter().zip(&samples).take(1 + buzz.iter().len())
    {
        let each = |kib: f64| kib / 1024.0 / AGENTS as f64;
        let mean = each(samples.iter().sum::<f64>() / samples.len() as f64);
        let most = each(samples.iter().copied().fold(0.0, f64::max));
        let figure = format!("mean {mean:.0} MiB, at most {most:.0} MiB");
        row(format!("Private memory for each agent over a day, {host}"), figure);
    }
}

/// Sends the day's mentions to these agents, each in its channel.
async fn work(owner: &Member, agents: &[(Key, Uuid)]) {
    let began = Instant::now();
    let at = |minute: f64| began + Duration::from_secs_f64(minute * 60.0 / SPEED as f64);
    let mut threads = [None::<Thread>; THREADS];
    for step in day().into_iter().filter(|_| !agents.is_empty()) {
        sleep_until(at(step.minute)).await;
        let (agent, channel) = agents[step.thread % AGENTS];
        let mention = match threads[step.thread] {
            Some(thread) => owner.reply(thread, "Go on.", &[agent]).await,
            None => owner.post(channel, "Begin.", &[agent]).await,
        };
        threads[step.thread] = Some(mention.thread());
    }
    sleep_until(at(MINUTES)).await;
}

/// Threads begin at random times. The waits within one are exponential.
fn day() -> Vec<Step> {
    let mut random = StdRng::seed_from_u64(1);
    let mut steps = vec![];
    for thread in 0..THREADS {
        let mut minute = random.random_range(0.0..MINUTES - 30.0);
        for _ in 0..MENTIONS_IN_A_THREAD {
            steps.push(Step { minute: minute.min(MINUTES), thread });
            minute -= MINUTES_APART * (1.0 - random.random::<f64>()).ln();
        }
    }
    steps.sort_by(|one, other| one.minute.total_cmp(&other.minute));
    steps
}
