//! From a mention to its first model request, on the real harnesses with default settings.

use std::path::Path;
use std::time::{Duration, Instant};

use beehive::model::Key;
use beehive::model::buzz::message::{self, Message, Thread};
use serde_json::Value;
use tokio::time::sleep;
use uuid::Uuid;

use crate::bare::Bare;
use crate::figures::{Samples, row};
use crate::peer::{Buzz, Peer};
use crate::real::{self, CLAUDE, CODEX, Harness, Provider};
use crate::site::{Relay, Site};
use crate::support::Computer;

const FILES: usize = 20_000;
const WARM_UP: usize = 1;
const ROUNDS: usize = 20;
/// Rounds of what starts a harness each time.
const SLOW_ROUNDS: usize = 9;
/// People write more slowly than a harness finishes what it does after a turn or a start.
const PAUSE: Duration = Duration::from_millis(800);
const TYPING: Duration = Duration::from_secs(2);
/// Seconds. Only to spare ten minutes' wait for each sleep.
const IDLE: &str = "4";

#[derive(Clone, Copy)]
enum Place {
    Top(Uuid),
    Under(Thread),
}

struct Bench {
    site: Site,
    provider: Provider,
}

/// A mention and its first model request.
struct Asked {
    mention: Message,
    took: Duration,
    /// The part of `took` until the relay had accepted the mention.
    posting: Duration,
    request: Value,
}

pub async fn run() {
    let folder = tempfile::tempdir().unwrap();
    let repository = real::repository(&folder.path().join("repository"), FILES);
    for harness in [CLAUDE, CODEX] {
        let (buzz, relay) = (Buzz::named(), Relay::start(Computer::blank(), None).await);
        let url = buzz.as_ref().map_or(relay.url(), |buzz| buzz.url.clone());
        let provider = Provider::start().await;
        let admin = buzz.as_ref().map(|buzz| &buzz.admin);
        let bench =
            Bench { site: harness.site(&url, admin, &provider, &repository).await, provider };
        let agent = bench.site.computer.start_agent("bee", "r", &["--workspace", "w"]).await;
        let channel = bench.site.owner.channel(&[agent]).await;
        let peer = match buzz {
            Some(_) => Some(bench.peer(harness, &repository).await),
            None => None,
        };
        bench.awake(harness, (agent, channel), peer.as_ref(), &repository).await;
        if let Some((peer, channels)) = peer {
            let mut fresh = Samples::default();
            for channel in &channels[1..] {
                fresh.add(bench.ask(peer.key, Place::Top(*channel)).await.took);
                sleep(PAUSE).await;
            }
            row(format!("{}, buzz-acp, a fresh session", harness.id), fresh.with_worst());
        }
        bench.started_bare(harness, &repository).await;
        bench.asleep(harness, agent, channel).await;
    }
}

impl Bench {
    /// With its channels. It keeps one session for each.
    async fn peer(&self, harness: Harness, repository: &Path) -> (Peer, Vec<Uuid>) {
        let mut channels = vec![];
        for _ in 0..=SLOW_ROUNDS {
            channels.push(self.site.owner.channel(&[]).await);
        }
        let program = harness.program(&self.provider, repository);
        (Peer::start(&self.site.owner.link, &channels, Some(program)).await, channels)
    }

    /// Each round asks Beehive, the peer and the bare harness in turn.
    async fn awake(
        &self,
        harness: Harness,
        (agent, channel): (Key, Uuid),
        peer: Option<&(Peer, Vec<Uuid>)>,
        repository: &Path,
    ) {
        let program = harness.program(&self.provider, repository);
        let mut bare = Bare::start(&program).await;
        let [mut new, mut next, mut peers_new, mut peers_next, mut direct, mut posting] =
            <[Samples; 6]>::default();
        let mut requests = vec![];
        for round in 0..WARM_UP + ROUNDS {
            let note = |samples: &mut Samples, took| (round >= WARM_UP).then(|| samples.add(took));
            let first = self.ask(agent, Place::Top(channel)).await;
            self.site.owner.answer(&first.mention).await;
            self.site.computer.until_logged("bee", "a spare is ready", round + 2).await;
            sleep(PAUSE).await;
            let second = self.ask(agent, Place::Under(first.mention.thread())).await;
            sleep(PAUSE).await;
            note(&mut new, first.took);
            note(&mut next, second.took);
            note(&mut posting, second.posting);
            requests.push(first.request);
            if let Some((peer, channels)) = peer {
                let first = self.ask(peer.key, Place::Top(channels[0])).await;
                sleep(PAUSE).await;
                let second = self.ask(peer.key, Place::Under(first.mention.thread())).await;
                sleep(PAUSE).await;
                note(&mut peers_new, first.took);
                note(&mut peers_next, second.took);
                if round == 0 {
                    row(format!("{}, buzz-acp, first request", harness.id), size(&first.request));
                }
            }
            note(&mut direct, self.prompt(&mut bare).await);
            sleep(PAUSE).await;
        }
        let id = harness.id;
        let shared = common_start(&requests[0], &requests[1]) as f64 / 1000.0;
        let figure = format!("{}; {shared:.0} KB are alike at its start", size(&requests[0]));
        row(format!("{id}, Beehive, first request"), figure);
        row(format!("{id}, Beehive, a new thread"), new.with_worst());
        row(format!("{id}, Beehive, a follow-up"), next.with_worst());
        if peer.is_some() {
            row(format!("{id}, buzz-acp, a new thread"), peers_new.with_worst());
            row(format!("{id}, buzz-acp, a follow-up"), peers_next.with_worst());
        }
        row(format!("{id}, with no host or relay, a follow-up"), direct.with_worst());
        row(format!("{id}, the relay's accepting a follow-up"), posting.with_worst());
    }

    /// What no host can spare: the harness's start in a home that it knows, and its first prompt.
    async fn started_bare(&self, harness: Harness, repository: &Path) {
        let program = harness.program(&self.provider, repository);
        let [mut start, mut first] = <[Samples; 2]>::default();
        for _ in 0..SLOW_ROUNDS {
            let began = Instant::now();
            let mut bare = Bare::start(&program).await;
            start.add(began.elapsed());
            sleep(PAUSE).await;
            first.add(self.prompt(&mut bare).await);
        }
        row(
            format!("{}, with no host or relay, opening a session", harness.id),
            start.with_worst(),
        );
        row(format!("{}, with no host or relay, its first prompt", harness.id), first.with_worst());
    }

    async fn prompt(&self, bare: &mut Bare) -> Duration {
        let (words, began) = (question(), Instant::now());
        let ((at, _), ()) = tokio::join!(self.provider.first_with(&words), bare.prompt(&words));
        at - began
    }

    async fn asleep(&self, harness: Harness, agent: Key, channel: Uuid) {
        let computer = &self.site.computer;
        computer.ok(&["limit", "set", "idle", IDLE]).await;
        computer.ok(&["agent", "restart", "bee"]).await;
        for is_typed in [false, true] {
            let [mut new, mut next] = <[Samples; 2]>::default();
            for _ in 0..SLOW_ROUNDS {
                let mut place = Place::Top(channel);
                for samples in [&mut new, &mut next] {
                    computer.until("bee", |bee| bee.summary.workers == 0).await;
                    sleep(PAUSE).await;
                    if is_typed {
                        let thread = match place {
                            Place::Top(channel) => Thread::top_level(channel),
                            Place::Under(thread) => thread,
                        };
                        self.site.owner.publish(message::typing(thread)).await;
                        sleep(TYPING).await;
                    }
                    let asked = self.ask(agent, place).await;
                    self.site.owner.answer(&asked.mention).await;
                    samples.add(asked.took);
                    place = Place::Under(asked.mention.thread());
                }
            }
            let how = if is_typed { "from sleep, after typing" } else { "from sleep" };
            row(format!("{}, Beehive, a new thread {how}", harness.id), new.with_worst());
            row(format!("{}, Beehive, a follow-up {how}", harness.id), next.with_worst());
        }
    }

    async fn ask(&self, agent: Key, place: Place) -> Asked {
        let (words, began) = (question(), Instant::now());
        let mention = match place {
            Place::Top(channel) => self.site.owner.post(channel, &words, &[agent]).await,
            Place::Under(thread) => self.site.owner.reply(thread, &words, &[agent]).await,
        };
        let posting = began.elapsed();
        let (at, request) = self.provider.first_with(&words).await;
        Asked { mention, took: at - began, posting, request }
    }
}

fn question() -> String {
    format!("What about {}?", Uuid::new_v4())
}

fn size(request: &Value) -> String {
    let kilobytes = |part: &Value| part.to_string().len() as f64 / 1000.0;
    format!("{:.0} KB, {:.0} KB of it tools", kilobytes(request), kilobytes(&request["tools"]))
}

/// Bytes that two requests begin with alike, in the order in which providers cache them.
fn common_start(one: &Value, other: &Value) -> usize {
    let [one, other] = [one, other].map(|request| {
        let parts = ["tools", "system", "instructions", "messages", "input"];
        parts.iter().filter_map(|part| request.get(part)).map(Value::to_string).collect::<String>()
    });
    one.bytes().zip(other.bytes()).take_while(|(one, other)| one == other).count()
}
