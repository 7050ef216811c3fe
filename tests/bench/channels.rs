//! How soon an agent in many channels answers after a start, at the pace that Buzz allows.

use std::time::Instant;

use crate::figures::row;
use crate::site::{Site, add_runtime};
use crate::support::Computer;
use crate::support::sieve::Sieve;

pub async fn run() {
    for count in [100, 500] {
        let elsewhere = Computer::blank();
        let relay = Sieve::start(&elsewhere).await;
        let site = Site::new(Computer::blank(), &relay.url.parse().unwrap(), None).await;
        add_runtime(&site.computer, None).await;
        let agent = site.started_agent("bee").await.key;
        site.computer.ok(&["service", "stop"]).await;
        let mut channels = vec![];
        for _ in 0..count {
            channels.push(site.owner.channel(&[agent]).await);
        }
        let mention = site.owner.post(channels[count / 2], "Anyone there?", &[agent]).await;
        relay.meter();
        let began = Instant::now();
        tokio::join!(site.computer.ok(&["service", "start"]), site.owner.answer(&mention));
        row(
            format!("From the service's start to the first answer, in {count} channels"),
            format!("{:.2} s", began.elapsed().as_secs_f64()),
        );
    }
}
