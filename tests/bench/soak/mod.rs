//! Months of a host's life: checkouts, pushes, steering and a schedule, with restarts, kills and
//! reconnections.
//!
//! What a host keeps is bounded by age, so the days are made to pass: the host, the
//! relay and this program run under libfaketime, and share a file that holds the date.

mod audit;
mod faults;
pub mod goose;
mod growth;
mod provider;
mod talk;

use beehive::model::Seconds;
use beehive::store::now;
use futures_util::future::join_all;

use self::faults::Faults;
use self::growth::Footprint;
use self::provider::Provider;
use self::talk::Talk;
use crate::figures::row;
use crate::harness::MODEL;
use crate::site::{Relay, Site};
use crate::support::git::{self, GitServer};
use crate::support::network::Proxy;
use crate::support::{Calendar, Computer};

/// The days between two audits.
const PERIOD: u64 = 25;
const DAYS: u64 = 7 * PERIOD;
/// The service is killed only until this day. It then lives on, so that a leak would show.
const LAST_FRAIL_DAY: u64 = 3 * PERIOD;
/// By now the host deletes as much as it adds, since it keeps a message's id for 90 days.
const SETTLED_DAY: u64 = 4 * PERIOD;
const DAY: Seconds = 24 * 3600;
const AGENTS: [&str; 2] = ["ada", "bob"];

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
    let site = &Site::new(goose::installed_on(computer()), &cable.url.parse().unwrap(), None).await;
    let (computer, provider) = (&site.computer, &Provider::start().await);
    computer.add_provider(&provider.url, "openai-chat").await;
    let runtime = ["runtime", "add", "r", "--harness", "goose", "--provider", "p", "--model"];
    computer.ok(&[&runtime[..], &[MODEL]].concat()).await;
    git::repository(&computer.path("source"));
    git::sh(&computer.path(""), "git clone -q --bare source upstream.git");
    let server = GitServer::start(&computer.path("")).await;
    computer.ok(&["workspace", "add", "w", &server.url("upstream.git")]).await;
    let mut talks = Vec::new();
    for name in AGENTS {
        let agent = computer.start_agent(name, "r", &["--workspace", "w"]).await;
        talks.push(Talk::begin(site, provider, name, agent).await);
    }
    // Half a day ahead, so that the real minutes which pass never reach it.
    let first_run = (now() + DAY / 2) / 60 * 60;
    talks[0].add_daily_schedule(first_run).await;
    let faults = Faults { site, cable: &cable, relay: relay.address };

    let mut runs = Vec::new();
    let mut settled = None;
    let lasting = Some(talks[0].greet(None).await);
    for day in 1..=DAYS {
        calendar.set(&format!("+{day}d"));
        let run = first_run + (day - 1) * DAY;
        runs.push(run);
        // The service's timers keep their true pace, so a mention is what shows it the date.
        tokio::join!(talks[0].greet(lasting), talks[0].await_run(run));
        // Any change of the catalog begins the look at idle conversations, as a timer would.
        computer.ok(&["limit", "set", "poll", &(60 + day).to_string()]).await;
        let trouble = async {
            provider.until_asked(&talks[0].turn_to_disturb(day)).await;
            faults.strike(day).await;
        };
        tokio::join!(join_all(talks.iter().map(|talk| talk.work(day))), trouble);
        site.until_idle().await;
        if day % PERIOD != 0 {
            continue;
        }
        let counts = audit::check(site, &talks, &runs).await;
        let footprint = Footprint::of(site).await;
        row(format!("Soak, day {day}: {counts}"), footprint);
        if day >= SETTLED_DAY {
            footprint.assert_level_with(settled.get_or_insert(footprint));
        }
    }
}
