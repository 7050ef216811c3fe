//! What agents cost while nobody talks to them, and how long listing them takes.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::sleep;

use crate::figures::{Samples, row};
use crate::peer::{Buzz, Peer};
use crate::site::{Relay, Site, add_runtime};
use crate::support::{Computer, Member};

const SIZES: [usize; 2] = [100, 1000];
const IN_A_CHANNEL: usize = 10;
/// Longer than a thread that has no work is kept.
const SETTLING: Duration = Duration::from_secs(15);
/// Twice the mean time between an agent's periodic queries. After `SETTLING` it holds two of each.
const WATCHING: Duration = Duration::from_secs(216);

pub async fn run() {
    beehive().await;
    if let Some(buzz) = Buzz::named() {
        peers(&buzz).await;
    }
}

async fn beehive() {
    let relay = Relay::start(Computer::blank(), None).await;
    let site = Site::new(Computer::blank(), &relay.url(), None).await;
    add_runtime(&site.computer, None).await;
    let service = site.restart().await;
    sleep(SETTLING).await;
    let empty = service.private_kib();
    row("Beehive with no agent", format!("{:.1} MiB private", empty / 1024.0));
    let mut count = 0;
    for size in SIZES {
        while count < size {
            let names: Vec<_> = (count..count + IN_A_CHANNEL).map(|n| format!("bee{n}")).collect();
            site.channel(&join_all(names.iter().map(|name| site.started_agent(name))).await).await;
            count += IN_A_CHANNEL;
        }
        let service = site.restart().await;
        sleep(SETTLING).await;
        if size == SIZES[1] {
            let before = service.cpu();
            sleep(WATCHING).await;
            let share = (service.cpu() - before).div_duration_f64(WATCHING) * 100.0;
            let resident = service.resident_kib() / 1024.0;
            let figure = format!("{resident:.0} MiB resident, {share:.2}% of a core");
            row(format!("{size} sleeping agents"), figure);
        }
        let each = (service.private_kib() - empty) / size as f64;
        row(format!("Each of {size} idle agents, Beehive"), format!("{each:.0} KiB private"));
        let mut listings = Samples::default();
        for _ in 0..21 {
            let began = Instant::now();
            let listed = site.computer.ok(&["agent", "list"]).await;
            listings.add(began.elapsed());
            assert_eq!(listed.matches("running").count(), size);
        }
        row(format!("`agent list` of {size}"), format!("{:.1} ms", listings.median()));
    }
}

/// Each is a process of its own, so more of them would each take the same.
async fn peers(buzz: &Buzz) {
    let size = SIZES[0];
    let mut peers = Vec::new();
    while peers.len() < size {
        // One link would pace itself over minutes.
        let owner = Member::new(&buzz.url, buzz.admin.link.keys().clone());
        let channel = owner.channel(&[]).await;
        for _ in 0..IN_A_CHANNEL {
            peers.push(Peer::start(&owner.link, &[channel], None).await);
        }
    }
    sleep(SETTLING).await;
    let each = peers.iter().map(|peer| peer.process().private_kib()).sum::<f64>() / size as f64;
    row(format!("Each of {size} idle agents, buzz-acp"), format!("{each:.0} KiB private"));
}
