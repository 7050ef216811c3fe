//! A relay that fails everyone but one key, which is the test's own.

use std::collections::HashSet;
use std::net::SocketAddr;

use beehive::model::Key;
use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// Connections end.
    Cut(Key),
    /// Events are stored and can be queried, but are never pushed.
    Unpushed(Key),
}

pub struct Sieve {
    pub fault: watch::Sender<Fault>,
    _task: AbortOnDropHandle<()>,
}

impl Sieve {
    pub fn new(listener: TcpListener, relay: SocketAddr) -> Self {
        let (fault, faults) = watch::channel(Fault::None);
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(forward(client, relay, faults.clone()));
            }
        });
        Self { fault, _task: AbortOnDropHandle::new(task) }
    }
}

async fn forward(
    client: TcpStream,
    relay: SocketAddr,
    mut faults: watch::Receiver<Fault>,
) -> Option<()> {
    let mut client = tokio_tungstenite::accept_async(client).await.ok()?;
    let (mut relay, _) = tokio_tungstenite::connect_async(format!("ws://{relay}")).await.ok()?;
    let (mut key, mut live) = (None, HashSet::new());
    let read = |frame: &tokio_tungstenite::tungstenite::Message| {
        serde_json::from_str::<Value>(frame.to_text().unwrap_or_default()).unwrap_or_default()
    };
    while !matches!(*faults.borrow(), Fault::Cut(spared) if key.is_some_and(|key| key != spared)) {
        tokio::select! {
            changed = faults.changed() => changed.ok()?,
            frame = client.next() => {
                let frame = frame?.ok()?;
                key = key.or(read(&frame)[1]["pubkey"].as_str().and_then(|key| key.parse::<Key>().ok()));
                relay.send(frame).await.ok()?;
            }
            frame = relay.next() => {
                let frame = frame?.ok()?;
                let (said, is_deaf) = (read(&frame), matches!(*faults.borrow(), Fault::Unpushed(spared) if key != Some(spared)));
                if said[0] == "EOSE" {
                    live.insert(said[1].to_string());
                }
                if !(is_deaf && said[0] == "EVENT" && live.contains(&said[1].to_string())) {
                    client.send(frame).await.ok()?;
                }
            }
        }
    }
    None
}
