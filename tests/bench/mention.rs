//! From a mention leaving the relay to its prompt reaching the harness.

use std::time::Duration;

use beehive::model::buzz::message::{self, Thread, kind};
use beehive::model::{Key, RelayUrl};
use beehive::relay::{Link, SubscriptionItem};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::sleep;
use uuid::Uuid;

use crate::figures::{Samples, row};
use crate::harness::clock;
use crate::peer::{Buzz, Peer};
use crate::site::{Relay, Site};
use crate::support::{Computer, Member, soon};

const WARM_UP: usize = 3;
const MENTIONS: usize = 100;
/// Lets a turn's aftermath end, and keeps the owner under Buzz's burst limit.
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    Thread,
    /// Someone has written in the thread since the agent's last turn.
    BusyThread,
}

struct Case {
    name: String,
    agent: Key,
    channel: Uuid,
    place: Place,
    thread: Option<Thread>,
    samples: Samples,
}

pub async fn run() {
    let buzz = Buzz::named();
    let relay = Relay::start(Computer::blank(), None).await;
    let url = buzz.as_ref().map_or(relay.url(), |buzz| buzz.url.clone());
    let site = Site::new(Computer::blank(), &url, buzz.as_ref().map(|buzz| &buzz.admin)).await;
    // With no profile to find, `buzz-acp` waits half a second and asks again.
    site.owner
        .link
        .publish(
            &site.owner.link.sign(message::draft(kind::PROFILE, r#"{"name":"Owner"}"#)).unwrap(),
        )
        .await
        .unwrap();
    let prompts = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = prompts.local_addr().unwrap().port();
    site.computer.ok(&["network", "allow", &format!("127.0.0.1:{port}")]).await;
    site.add_runtime(port, None).await;
    // Otherwise the cases would take each other's idle workers and spares.
    site.computer.ok(&["limit", "set", "workers", "16"]).await;
    let mut cases = Vec::new();
    let mut peers = Vec::new();
    let places = [
        (Place::Top, "top-level"),
        (Place::Thread, "in a thread"),
        (Place::BusyThread, "in a thread with news"),
    ];
    for (place, words) in places {
        let case = |host, agent, channel| {
            let name = format!("Mention to prompt, {words}, {host}");
            Case { name, agent, channel, place, thread: None, samples: Samples::default() }
        };
        let agent = site.started_agent(&format!("bee{}", cases.len())).await.key;
        cases.push(case("Beehive", agent, site.owner.channel(&[agent]).await));
        if buzz.is_some() {
            let channel = site.owner.channel(&[]).await;
            let peer = Peer::start(&site.owner.link, channel, port).await;
            cases.push(case("buzz-acp", peer.key, channel));
            peers.push(peer);
        }
    }
    let mut seen = witness(&url, &site.owner, &cases).await;
    for round in 0..WARM_UP + MENTIONS {
        for case in &mut cases {
            if let (Some(thread), Place::BusyThread) = (case.thread, case.place) {
                site.owner.reply(thread, "A remark in passing.", &[]).await;
            }
            sleep(PAUSE).await;
            let mention = match case.thread.filter(|_| case.place != Place::Top) {
                Some(thread) => site.owner.reply(thread, "Go on.", &[case.agent]).await,
                None => site.owner.post(case.channel, "Begin.", &[case.agent]).await,
            };
            case.thread = Some(mention.thread());
            let (mut harness, _) = soon(&case.name, prompts.accept()).await.unwrap();
            let prompted = harness.read_f64_le().await.unwrap();
            let delivered = loop {
                match seen.recv().await.unwrap() {
                    (id, at) if id == mention.id => break at,
                    _ => {}
                }
            };
            if round >= WARM_UP {
                case.samples.add_seconds(prompted - delivered);
            }
        }
    }
    cases.iter().for_each(|case| row(&case.name, &case.samples));
}

/// When each message reaches a bare subscriber, which is where the relay's own time ends.
async fn witness(
    url: &RelayUrl,
    owner: &Member,
    cases: &[Case],
) -> mpsc::UnboundedReceiver<(nostr::EventId, f64)> {
    let link = Link::open(url.clone(), owner.link.keys().clone(), None);
    let (tell, seen) = mpsc::unbounded_channel();
    for case in cases {
        let mut subscription = link.subscribe(message::in_channel(case.channel).limit(0));
        assert_eq!(subscription.next().await, Some(SubscriptionItem::Live));
        let tell = tell.clone();
        let link = link.clone();
        tokio::spawn(async move {
            let _open = link;
            while let Some(SubscriptionItem::Event(event)) = subscription.next().await
                && tell.send((event.id, clock())).is_ok()
            {}
        });
    }
    seen
}
