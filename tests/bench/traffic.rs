//! What a worker's traffic pays for passing the host: the proxy, and its Git endpoint.

use std::path::Path;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::get;
use beehive::model::Key;
use futures_util::stream;
use tokio::net::TcpListener;
use uuid::Uuid;

use crate::figures::{Samples, row};
use crate::harness::RUN;
use crate::site::{Relay, Site, add_runtime};
use crate::support::Computer;
use crate::support::git::{self, GitServer};

const ROUNDS: usize = 9;
const DOWNLOAD_MIB: usize = 1024;
const CONNECTIONS: usize = 200;
const PUSH_MIB: usize = 32;

/// Runs scripts in a worker, and the same ones outside.
struct Shells<'a> {
    site: &'a Site,
    agent: Key,
    channel: Uuid,
    outside: &'a Path,
}

pub async fn run() {
    let relay = Relay::start(Computer::blank(), None).await;
    let site = Site::new(Computer::blank(), &relay.url(), None).await;
    let (computer, port) = (&site.computer, serve().await);
    git::repository(&computer.path("source"));
    let server = GitServer::start(&computer.path("")).await;
    let upstream = server.url("upstream.git");
    // Direct pushes go to a repository of their own, or each conversation would first fetch them.
    let clones = "git clone -q --bare source upstream.git; git clone -q --bare source direct.git";
    git::sh(&computer.path(""), clones);
    let direct = server.url("direct.git");
    git::sh(&computer.path("source"), &format!("git remote add origin {direct}"));
    add_runtime(&site.computer, None).await;
    computer.ok(&["network", "allow", &format!("127.0.0.1:{port}")]).await;
    computer.ok(&["workspace", "add", "w", &upstream]).await;
    let agent = computer.start_agent("bee", "bench", &["--workspace", "w"]).await;
    let channel = site.owner.channel(&[agent]).await;
    let shells = Shells { site: &site, agent, channel, outside: &computer.path("source") };

    // With no proxy in its variables, the same command connects directly.
    let curl = "curl -fsS --noproxy '' --proxytunnel -H 'Connection: close'";
    let download =
        format!("{curl} -o /dev/null -w '%{{time_total}}' http://127.0.0.1:{port}/large");
    let [inside, direct] = shells.seconds(&download).await;
    row("A download through the proxy", rates(DOWNLOAD_MIB, &inside, &direct));
    let urls = format!("'http://127.0.0.1:{port}/small?[1-{CONNECTIONS}]'");
    let connect = format!("{curl} -w '%{{time_total}}\\n' {urls}");
    let [inside, direct] = shells.seconds(&connect).await;
    let [inside, direct] = [inside.median(), direct.median()];
    row("A connection and a request", format!("{inside:.2} ms, directly {direct:.2} ms"));

    // Under a name that it knows, Git would look for a delta against the last round's file.
    let push = format!(
        "head -c {PUSH_MIB}M /dev/urandom >$(mktemp data.XXXXXX) && git add data.* && \
         git commit -qm Data && began=$(date +%s%N) && git push -q origin HEAD && \
         echo $(( $(date +%s%N) - began ))e-9"
    );
    let [inside, direct] = shells.seconds(&push).await;
    row("A push through the Git endpoint", rates(PUSH_MIB, &inside, &direct));
}

impl Shells<'_> {
    /// The times that `script` prints, in a worker and outside.
    async fn seconds(&self, script: &str) -> [Samples; 2] {
        let mut samples = <[Samples; 2]>::default();
        for _ in 0..ROUNDS {
            let owner = &self.site.owner;
            let mention = owner.post(self.channel, &format!("{RUN}{script}"), &[self.agent]).await;
            let inside = owner.answer(&mention).await.text;
            let (folder, script) = (self.outside.to_owned(), script.to_owned());
            let outside = tokio::task::spawn_blocking(move || git::sh(&folder, &script));
            for (samples, printed) in samples.iter_mut().zip([inside, outside.await.unwrap()]) {
                // The host adds its own words about a push after an empty line.
                for time in printed.lines().take_while(|line| !line.is_empty()) {
                    samples.add_seconds(time.parse().unwrap_or_else(|_| panic!("{printed}")));
                }
            }
        }
        samples
    }
}

fn rates(mebibytes: usize, inside: &Samples, direct: &Samples) -> String {
    let [inside, direct] = [inside, direct].map(|it| mebibytes as f64 * 1000.0 / it.median());
    format!("{inside:.0} MiB/s, directly {direct:.0} MiB/s: {:.0}%", inside / direct * 100.0)
}

async fn serve() -> u16 {
    let mebibyte = Ok::<_, std::convert::Infallible>(Bytes::from(vec![0; 1 << 20]));
    let large = || async { Body::from_stream(stream::iter(vec![mebibyte; DOWNLOAD_MIB])) };
    let routes = Router::new().route("/large", get(large)).route("/small", get(""));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(axum::serve(listener, routes).into_future());
    port
}
