//! Mentions while everything is killed. `BEEHIVE_CHAOS=full` runs 1,000 mentions and 50 faults.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use beehive::model::Key;
use beehive::model::buzz::message::{self, tag};
use futures_util::{SinkExt, StreamExt};
use nostr::{Event, EventBuilder, Keys};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;
use uuid::Uuid;

use crate::support::network::Proxy;
use crate::support::processes::{descendants, end};
use crate::support::{Computer, soon};

const AGENTS: usize = 10;

#[tokio::test(flavor = "multi_thread")]
async fn none_is_lost_or_doubled_while_host_harnesses_relay_and_link_fail() {
    let (faults, each) =
        if std::env::var("BEEHIVE_CHAOS").as_deref() == Ok("full") { (50, 20) } else { (8, 10) };
    let (proxy, computer, elsewhere) = (Proxy::plain().await, Computer::blank(), Computer::blank());
    let (mut relay, mut address) = start_relay(&elsewhere, &proxy).await;
    computer.init(&["--relay", &proxy.url]).await;
    let _provider = computer.add_fake_runtime().await;
    let mut agents = Vec::new();
    for number in 0..AGENTS {
        agents.push(computer.start_agent(&format!("a{number}"), "fake", &[]).await);
    }
    let owner = computer.owner().await;
    let channel = owner.channel(&agents).await;

    let (mut random, mut asked) = (SmallRng::seed_from_u64(7), Vec::new());
    for fault in 0..faults {
        let service = computer.service_pid().await;
        for _ in 0..each {
            let (agent, text) =
                (agents[random.random_range(0..AGENTS)], format!("m{}", asked.len()));
            let earlier: Option<&message::Message> =
                asked.get(random.random_range(0..=3 * asked.len()));
            let draft = earlier.map_or(message::post(channel, &text, &[agent]), |earlier| {
                message::reply(earlier.thread(), &text, &[agent])
            });
            let event = owner.link.sign(draft.tag(tag("nonce", [Uuid::new_v4()]))).unwrap();
            soon("the relay's return", async {
                while owner.link.publish(&event).await.is_err() {}
            })
            .await;
            asked.push(message::Message::read(&event).unwrap());
        }
        // The fault strikes when one of these is answered, while the rest are at every stage.
        let awaited = &asked[asked.len() - random.random_range(each / 2..=each)];
        let settles =
            |event: &Event| beehive::model::buzz::post::settled_by(event).contains(&awaited.id);
        owner.event(message::in_thread(awaited.thread()), settles).await;
        match fault % 4 {
            0 => {
                computer.kill_service().await;
                computer.ok(&["service", "start"]).await;
            }
            1 => descendants(service).into_iter().filter(|_| random.random_bool(0.6)).for_each(end),
            2 => {
                relay.kill().await.unwrap();
                (relay, address) = start_relay(&elsewhere, &proxy).await;
            }
            _ => proxy.plug(address),
        }
    }
    for mention in &asked {
        owner
            .event(message::in_thread(mention.thread()), |event| {
                beehive::model::buzz::post::settled_by(event).contains(&mention.id)
            })
            .await;
    }
    for number in 0..AGENTS {
        computer.until(&format!("a{number}"), |detail| detail.summary.waiting == 0).await;
    }

    let mut answers = BTreeMap::new();
    for agent in agents {
        for event in read_plainly(&proxy.url, channel, agent).await {
            let texts = event
                .content
                .strip_prefix("re: ")
                .unwrap_or_else(|| panic!("a notice: {}", event.content));
            texts
                .split(" + ")
                .for_each(|text| answers.entry(text.to_owned()).or_insert(vec![]).push(agent));
        }
    }
    let expected: BTreeMap<_, _> =
        asked.iter().map(|mention| (mention.text.clone(), mention.mentions.clone())).collect();
    assert_eq!(answers, expected);
    println!("{} mentions and {faults} faults: each mention was answered once", asked.len());
}

async fn start_relay(computer: &Computer, proxy: &Proxy) -> (Child, SocketAddr) {
    let mut relay = computer
        .command(&["relay", "--listen", "127.0.0.1:0", "--url", &proxy.url, "--json"])
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(relay.stdout.as_mut().unwrap()).lines();
    let mut printed = String::new();
    while !printed.ends_with('}') {
        printed += &soon("the relay's address", lines.next_line()).await.unwrap().unwrap();
    }
    let address = serde_json::from_str::<Value>(&printed).unwrap()["address"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    proxy.plug(address);
    (relay, address)
}

/// An agent's verified messages, read with none of Beehive's code and none of its tags.
async fn read_plainly(url: &str, channel: Uuid, agent: Key) -> Vec<Event> {
    let (mut socket, _) = tokio_tungstenite::connect_async(url).await.unwrap();
    let mut events = Vec::new();
    loop {
        let frame = soon("a frame", socket.next()).await.unwrap().unwrap();
        let Ok(frame) = serde_json::from_slice::<Value>(&frame.into_data()) else { continue };
        let next = match frame[0].as_str().unwrap() {
            "AUTH" => {
                let proof = EventBuilder::auth(frame[1].as_str().unwrap(), url.parse().unwrap());
                json!(["AUTH", proof.sign_with_keys(&Keys::generate()).unwrap()])
            }
            "OK" => {
                json!(["REQ", "all", { "kinds": [9], "#h": [channel], "authors": [agent.hex()], "limit": 900 }])
            }
            "EVENT" => {
                let event: Event = serde_json::from_value(frame[2].clone()).unwrap();
                events.extend(event.verify().is_ok().then_some(event));
                continue;
            }
            _ => return events,
        };
        socket.send(next.to_string().into()).await.unwrap();
    }
}
