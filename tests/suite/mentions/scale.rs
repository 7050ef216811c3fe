//! Many channels, many mentions and much talk. These count frames, turns and bytes, never time.

use beehive::model::agent::status::Detail;
use beehive::model::buzz::message::{self, tag};
use beehive::provider::loopback::Answer;
use futures_util::{StreamExt, stream};

use super::Scene;
use crate::support::Computer;
use crate::support::sieve::{Sieve, posting};

/// The frames that Buzz lets a client send at once, before it has to wait.
const BURST: usize = 50;

#[tokio::test(flavor = "multi_thread")]
async fn the_first_answer_does_not_wait_for_the_other_channels() {
    let (scene, sieve) = Scene::behind_sieve(Computer::blank(), &[]).await;
    scene.ask("first").await;
    let mut channels = vec![];
    for count in [100, 500] {
        scene.computer.ok(&["service", "stop"]).await;
        let new = stream::iter(channels.len()..count)
            .map(|_| async { scene.owner.channel(&[scene.agent]).await });
        channels.extend(new.buffered(16).collect::<Vec<_>>().await);
        let mention = scene.owner.post(channels[count * 3 / 4], "say here", &[scene.agent]).await;
        sieve.meter();
        sieve.forget_frames();
        scene.computer.ok(&["service", "start"]).await;
        let frames = sieve.frames_until(scene.agent, &*posting("here")).await;
        let counted = frames.iter().filter(|frame| frame[0] == "REQ" || frame[0] == "EVENT");
        assert!(counted.count() < BURST, "in {count} channels: {frames:#?}");
        assert_eq!(scene.outcome(&mention).await, "answer: here");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_owners_mention_does_not_wait_for_a_teammates_three_thousand() {
    let scene = Scene::new(&["--respond-to", "anyone"]).await;
    scene.limit("turns", 1).await;
    scene.provider.once(Answer::Hang);
    let teammate = scene.computer.stranger();
    teammate.post(scene.channel, "model", &[scene.agent]).await;
    scene.provider.request(0).await;
    let agent = [scene.agent];
    let flood = stream::iter(0..3000).map(|_| teammate.post(scene.channel, "theirs", &agent));
    flood.buffered(16).count().await;
    let mention = scene.mention("wait").await;
    scene.computer.until("a", |detail| detail.summary.waiting == 3002).await;
    scene.provider.release();
    let runs = |detail: &Detail| detail.turns.iter().any(|turn| turn.thread == mention.thread());
    let waiting = scene.computer.until("a", runs).await.summary.waiting;
    assert!(waiting >= 3000, "{} of the teammate's went first", 3001 - waiting);
}

#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
#[tokio::test(flavor = "multi_thread")]
async fn other_peoples_talk_is_not_kept_in_memory_while_catching_up() {
    const AGENTS: usize = 20;
    let computer = Computer::blank();
    let sieve = Sieve::start(&computer).await;
    computer.init(&["--relay", &sieve.url]).await;
    let _provider = computer.add_fake_runtime().await;
    let mut agents = vec![];
    for number in 0..AGENTS {
        agents.push(computer.start_agent(&format!("a{number}"), "fake", &[]).await);
    }
    let owner = computer.owner().await;
    let channel = owner.channel(&agents).await;
    let stranger = computer.stranger();
    let mut peaks_kib = vec![];
    for messages in [0, 200] {
        computer.ok(&["service", "stop"]).await;
        for number in 0..messages {
            let talk = "talk ".repeat(10_000);
            // A stranger's mention is kept for `agent why`, but not all of them.
            match number % 2 {
                0 => owner.post(channel, &talk, &[]).await,
                _ => stranger.send(message::post(channel, "", &agents).tag(tag("x", [talk]))).await,
            };
        }
        let mention = owner.post(channel, "all of you", &agents).await;
        computer.ok(&["service", "start"]).await;
        for agent in &agents {
            let answers = message::in_thread(mention.thread()).author(agent.0);
            owner.event(answers, |_| true).await;
        }
        let status = format!("/proc/{}/status", computer.service_pid().await);
        let status = std::fs::read_to_string(status).unwrap();
        let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        peaks_kib.push(peak.parse::<u64>().unwrap());
    }
    // Each agent reads 10 MB, and an event is held twice while it is read, so all at once would
    // be 400. At worst every first page (1.6 MB) and two later pages are held together: 110.
    assert!(peaks_kib[1] < peaks_kib[0] + 128 * 1024, "{peaks_kib:?}");
}
