//! Whether a token stream through a service's gateway waits for that service's disk.

use std::path::Path;
use std::time::{Duration, Instant};

use beehive::client::Agent;
use futures_util::future::join_all;
use tokio::time::interval;

use crate::figures::{Samples, row};
use crate::gateway::provider;
use crate::harness::{StreamTimes, TIME_IT};
use crate::site::{Relay, Site, add_runtime};
use crate::support::Computer;

const SLOW_SYNC: Duration = Duration::from_millis(200);
const STREAMS: usize = 7;
const TOKENS: u32 = 150;
/// The other agents, and how often each is mentioned meanwhile.
const BUSY_AGENTS: usize = 4;
const MENTION_EVERY: Duration = Duration::from_millis(250);

pub async fn run() {
    let folder = tempfile::tempdir().unwrap();
    let shim = folder.path().join("slow_disk.so");
    let source = crate::support::repository().join("tests/bench/slow_disk.c");
    let mut compile = tokio::process::Command::new("cc");
    compile.args(["-shared", "-fPIC", "-o"]).args([&shim, &source]).arg("-ldl");
    assert!(compile.status().await.unwrap().success(), "the benchmark needs a C compiler");
    for delay in [Duration::ZERO, SLOW_SYNC] {
        measure(&shim, delay).await;
    }
}

async fn measure(shim: &Path, delay: Duration) {
    let relay = Relay::start(Computer::blank(), None).await;
    let mut site = Site::new(Computer::blank(), &relay.url(), None).await;
    add_runtime(&site.computer, Some(&provider(TOKENS).await)).await;
    let timed = site.started_agent("timed").await;
    let mut busy = Vec::new();
    for n in 0..BUSY_AGENTS {
        busy.push(site.started_agent(&format!("busy{n}")).await);
    }
    let channel = site.channel(std::slice::from_ref(&timed)).await;

    let tally = site.computer.write("syncs", "");
    let syncs = || std::fs::metadata(&tally).unwrap().len();
    site.computer.env.extend([
        ("LD_PRELOAD", shim.into()),
        ("SLOW_DISK_MS", delay.as_millis().to_string().into()),
        ("SLOW_DISK_TALLY", tally.clone().into()),
    ]);
    site.restart().await;
    // This process has no shim, so only the service can count or delay this command's sync.
    let before = syncs();
    let began = Instant::now();
    site.client.start(&timed).await.unwrap();
    assert!(syncs() > before && began.elapsed() >= delay, "the shim is not in effect");

    let streams = async {
        let mut streams = Vec::new();
        for _ in 0..STREAMS {
            let before = syncs();
            let mention = site.owner.post(channel, TIME_IT, &[timed.key]).await;
            let answer = site.owner.answer(&mention).await;
            let times: StreamTimes = serde_json::from_str(&answer.text).expect(&answer.text);
            assert_eq!(times.tokens, TOKENS as usize);
            streams.push((times, syncs() - before));
        }
        streams
    };
    let streams = tokio::select! {
        streams = streams => streams,
        _ = join_all(busy.iter().map(|agent| keep_mentioning(&site, agent))) => unreachable!(),
    };
    let samples = |figure: fn(&StreamTimes) -> Duration| {
        let mut samples = Samples::default();
        streams.iter().for_each(|(times, _)| samples.add(figure(times)));
        samples
    };
    let has_stalled = streams.iter().any(|(times, _)| times.longest_gap >= delay);
    assert!(delay.is_zero() || !has_stalled, "a stream waited as long as a sync takes");
    let fewest_syncs = streams.iter().map(|(_, syncs)| syncs).min().unwrap();
    row(
        format!("A stream of {TOKENS} tokens, each sync {} ms slower", delay.as_millis()),
        format!(
            "longest gap {:.1} ms; median first token {:.1} ms, last {:.0} ms, end {:.0} ms; \
             at least {fewest_syncs} syncs in each turn",
            samples(|times| times.longest_gap).percentile(100),
            samples(|times| times.first).median(),
            samples(|times| times.last).median(),
            samples(|times| times.end).median(),
        ),
    );
}

/// In one thread, so that the agent needs only one worker.
async fn keep_mentioning(site: &Site, agent: &Agent) {
    let channel = site.channel(std::slice::from_ref(agent)).await;
    let thread = site.owner.post(channel, "Begin.", &[agent.key]).await.thread();
    let mut ticks = interval(MENTION_EVERY);
    loop {
        ticks.tick().await;
        site.owner.reply(thread, "Go on.", &[agent.key]).await;
    }
}
