//! 100,000 turns over 400 days, with restarts and reconnections.
//!
//! What a host keeps is bounded by age, so the days are made to pass: the host, the
//! relay and this program run under libfaketime, and share a file that holds the date.

use std::collections::HashSet;
use std::path::Path;

use beehive::client::Agent;
use beehive::model::buzz::message::{self, Message, Thread};
use beehive::model::buzz::post::Purpose;
use beehive::store::now;
use futures_util::future::join_all;
use uuid::Uuid;

use crate::figures::row;
use crate::gateway::provider;
use crate::site::{Relay, Site};
use crate::support::network::Proxy;
use crate::support::processes::{descendants, end};
use crate::support::{Calendar, Computer, Member};

const DAYS: u64 = 400;
const AGENTS: usize = 5;
/// Of each agent, each day.
const THREADS: usize = 10;
const TURNS: usize = 5;

pub async fn run() {
    if let Some(calendar) = Calendar::inherited() {
        return soak(&calendar).await;
    }
    let folder = tempfile::tempdir().unwrap();
    let calendar = Calendar::new(folder.path().join("date"));
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    assert!(command.arg("soak").envs(calendar.environment()).status().await.unwrap().success());
}

async fn soak(calendar: &Calendar) {
    let computer = || {
        let mut computer = Computer::blank();
        computer.env.extend(calendar.environment());
        computer
    };
    let cable = Proxy::plain().await;
    let relay = Relay::start(computer(), Some(&cable.url)).await;
    cable.plug(relay.address);
    let site = Site::new(computer(), &cable.url.parse().unwrap(), None).await;
    site.add_runtime(Some(&provider(1).await)).await;
    let mut agents = Vec::new();
    for n in 0..AGENTS {
        let agent = site.started_agent(&format!("bee{n}")).await;
        agents.push((site.channel(std::slice::from_ref(&agent)).await, agent));
    }
    let mut turns = 0;
    for day in 1..=DAYS {
        calendar.set(&format!("+{day}d"));
        // The service then lives for 300 days, so that a leak would show.
        if day % 10 == 5 && day < DAYS / 4 {
            site.computer.kill_service().await;
            site.computer.ok(&["service", "start"]).await;
        }
        let dawn = now();
        let service = site.service().await;
        let trouble = async {
            match day % 4 {
                0 => cable.plug(relay.address),
                1 => drop(site.client.restart(&agents[day as usize % AGENTS].1).await.unwrap()),
                2 => descendants(service.0).into_iter().take(1).for_each(end),
                _ => {}
            }
        };
        let talks = agents.iter().map(|(channel, agent)| talk(&site, *channel, agent));
        tokio::join!(join_all(talks), trouble);
        site.until_idle().await;
        for (channel, agent) in &agents {
            turns += count_answers(&site, *channel, agent, dawn).await;
        }
        if day % 50 == 0 {
            let figure = format!(
                "{:.1} MiB private, {} descriptors, {} threads, {} processes, {:.1} MiB on disk",
                service.private_kib() / 1024.0,
                service.count("fd"),
                service.count("task"),
                descendants(service.0).len(),
                size(site.computer.layout().root()) as f64 / f64::from(1 << 20),
            );
            row(format!("Soak, day {day}, {turns} turns"), figure);
        }
    }
}

async fn talk(site: &Site, channel: Uuid, agent: &Agent) {
    for _ in 0..THREADS {
        let mut thread: Option<Thread> = None;
        for _ in 0..TURNS {
            let mention = match thread {
                Some(thread) => site.owner.reply(thread, "Go on.", &[agent.key]).await,
                None => site.owner.post(channel, "Begin.", &[agent.key]).await,
            };
            let answers = message::in_thread(mention.thread());
            let settles = |post: Message| Member::settles(&post, &mention);
            site.owner.event(answers, |event| Message::read(event).is_some_and(settles)).await;
            thread = Some(mention.thread());
        }
    }
}

/// Checks that each of the day's mentions has one answer, and that nothing else was posted.
async fn count_answers(site: &Site, channel: Uuid, agent: &Agent, dawn: u64) -> usize {
    let filter = message::in_channel(channel).author(agent.key.0).since(dawn.into());
    let events = site.owner.link.query_all(filter).await.unwrap();
    let posts: Vec<_> = events.iter().filter_map(Message::read).collect();
    for post in &posts {
        assert_eq!(Purpose::of(post), Some(Purpose::Answer), "{}", post.text);
    }
    let settled: HashSet<_> = posts.iter().flat_map(|post| post.tag_values("settles")).collect();
    assert_eq!((posts.len(), settled.len()), (THREADS * TURNS, THREADS * TURNS));
    posts.len()
}

/// Files come and go meanwhile.
fn size(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |found| found.len()),
    }
}
