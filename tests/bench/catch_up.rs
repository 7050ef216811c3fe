//! How long a host takes over what was written while it was down.

use std::time::Instant;

use beehive::model::buzz::message;
use beehive::store::now;

use crate::figures::row;
use crate::site::{Relay, Site, add_runtime};
use crate::support::Computer;

const SIZES: [u64; 2] = [500, 5000];
/// One message in so many is a mention.
const MENTION_EVERY: u64 = 5;
/// A relay can page through only so many messages of one second.
const PER_SECOND: u64 = 100;

pub async fn run() {
    for size in SIZES {
        let relay = Relay::start(Computer::blank(), None).await;
        let site = Site::new(Computer::blank(), &relay.url(), None).await;
        add_runtime(&site.computer, None).await;
        let agent = site.started_agent("bee").await.key;
        let channel = site.owner.channel(&[agent]).await;
        let first = now();
        site.computer.ok(&["service", "stop"]).await;
        for n in 0..size {
            let mentions = if n % MENTION_EVERY == 0 { &[agent][..] } else { &[] };
            let post = message::post(channel, "What about this?", mentions);
            site.owner.send(post.custom_created_at((first + n / PER_SECOND).into())).await;
        }
        let began = Instant::now();
        site.computer.ok(&["service", "start"]).await;
        // A channel's catch-up is stored in one commit.
        site.computer.until("bee", |bee| bee.summary.waiting > 0).await;
        let heard = began.elapsed().as_secs_f64();
        site.until_idle().await;
        let answered = began.elapsed().as_secs_f64();
        let mentions = size / MENTION_EVERY;
        let sql = "SELECT count(*) FROM heard WHERE outcome = '{\"posted\":\"answer\"}'";
        let database = rusqlite::Connection::open(site.computer.layout().database()).unwrap();
        assert_eq!(database.query_row(sql, [], |row| row.get(0)), Ok(mentions as i64));
        row(
            format!("Catch-up on {size} messages, {mentions} of them mentions"),
            format!("stored in {heard:.2} s, answered in {answered:.2} s"),
        );
    }
}
