//! A relay that fails everyone but the test's own key, in a way that the test chooses.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;

use beehive::model::Key;
use beehive::relay::embedded::{Options, Server};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};
use tokio_util::task::AbortOnDropHandle;

use super::{Computer, soon};

/// Chooses among a client's frames.
pub type Chosen = Arc<dyn Fn(&Value) -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub enum Fault {
    #[default]
    None,
    /// Connections end.
    Cut,
    /// Events are stored and can be queried, but are never pushed.
    Unpushed,
    /// These frames never reach the relay.
    Withheld(Chosen),
    /// These requests are refused.
    Refused(Chosen),
    /// These events are rejected, for this reason.
    Rejected(Chosen, &'static str),
    /// The next such event is stored, and its connection ends before the verdict.
    VerdictLost(Chosen),
}

#[derive(Default)]
struct Shared {
    fault: watch::Sender<Fault>,
    spared: watch::Sender<Option<Key>>,
    /// New connections are not told that the relay has no rate limits.
    is_metered: watch::Sender<bool>,
    /// What the clients have sent, with the key that each signed in with.
    frames: watch::Sender<Vec<(Option<Key>, Value)>>,
}

pub struct Sieve {
    pub url: String,
    shared: Arc<Shared>,
    _relay: Server,
    _task: AbortOnDropHandle<()>,
}

impl Sieve {
    /// With its relay's database in the folder of `computer`.
    pub async fn start(computer: &Computer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("ws://{}", listener.local_addr().unwrap());
        let options = Options { url: Some(url.parse().unwrap()), admin: None };
        let database = computer.path("relay.db");
        let relay = Server::start_with(([127, 0, 0, 1], 0).into(), &database, options);
        let relay = relay.await.unwrap();
        let shared = Arc::<Shared>::default();
        let (address, own) = (relay.address(), shared.clone());
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(forward(client, address, own.clone()));
            }
        });
        Self { url, shared, _relay: relay, _task: AbortOnDropHandle::new(task) }
    }

    pub fn spare(&self, key: Key) {
        self.shared.spared.send_replace(Some(key));
    }

    pub fn set(&self, fault: Fault) {
        self.shared.fault.send_replace(fault);
    }

    /// Has new connections keep to Buzz's pace.
    pub fn meter(&self) {
        self.shared.is_metered.send_replace(true);
    }

    pub fn forget_frames(&self) {
        self.shared.frames.send_replace(vec![]);
    }

    /// Waits for such a frame from `sender`. Returns its frames up to that one, which is the last.
    pub async fn frames_until(&self, sender: Key, is_it: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut frames = self.shared.frames.subscribe();
        let is_last = |(key, frame): &(_, Value)| *key == Some(sender) && is_it(frame);
        let all = soon("a frame", frames.wait_for(|all| all.iter().any(is_last))).await.unwrap();
        let until = all[..=all.iter().position(is_last).unwrap()].iter();
        until.filter(|(key, _)| *key == Some(sender)).map(|(_, frame)| frame.clone()).collect()
    }
}

/// The frames that publish a message with this text.
pub fn posting(text: &'static str) -> Chosen {
    Arc::new(move |frame| frame[0] == "EVENT" && frame[1]["content"] == text)
}

/// Whether the frame asks for the stored messages of a channel.
pub fn is_catch_up(frame: &Value) -> bool {
    let filter = &frame[2];
    frame[0] == "REQ" && filter["#h"].is_array() && filter["since"].is_u64() && filter["limit"] != 0
}

async fn forward(mut client: TcpStream, relay: SocketAddr, shared: Arc<Shared>) -> Option<()> {
    client.set_nodelay(true).ok()?;
    let mut head = [0; 1024];
    client.peek(&mut head).await.ok()?;
    if !String::from_utf8_lossy(&head).contains("websocket") {
        let mut relay = TcpStream::connect(relay).await.ok()?;
        return tokio::io::copy_bidirectional(&mut client, &mut relay).await.ok().map(drop);
    }
    let relay = tokio_tungstenite::connect_async_with_config(format!("ws://{relay}"), None, true);
    let (mut relay, greeting) = relay.await.ok()?;
    let greet = |_: &Request, mut response: Response| {
        let own = greeting.headers().iter().filter(|(name, _)| name.as_str().starts_with("x-"));
        for (name, value) in own.filter(|_| !*shared.is_metered.borrow()) {
            response.headers_mut().insert(name, value.clone());
        }
        Ok(response)
    };
    let mut client = tokio_tungstenite::accept_hdr_async(client, greet).await.ok()?;
    let read = |frame: &Message| -> Value {
        serde_json::from_str(frame.to_text().unwrap_or_default()).unwrap_or_default()
    };
    let mut faults = shared.fault.subscribe();
    let mut key = None;
    let mut live = HashSet::new();
    let mut unanswered = None;
    loop {
        let fault = |key: Option<Key>| match key.is_some() && key != *shared.spared.borrow() {
            true => shared.fault.borrow().clone(),
            false => Fault::None,
        };
        if let Fault::Cut = fault(key) {
            return None;
        }
        tokio::select! {
            changed = faults.changed() => changed.ok()?,
            frame = client.next() => {
                let frame = frame?.ok()?;
                let said = read(&frame);
                key = key.or(said[1]["pubkey"].as_str().and_then(|key| key.parse().ok()));
                match fault(key) {
                    Fault::Withheld(is_chosen) if is_chosen(&said) => {}
                    Fault::Refused(is_chosen) if is_chosen(&said) => {
                        let refusal = json!(["CLOSED", said[1], "restricted: not today"]);
                        client.send(Message::text(refusal.to_string())).await.ok()?;
                    }
                    Fault::Rejected(is_chosen, reason) if is_chosen(&said) => {
                        let verdict = json!(["OK", said[1]["id"], false, reason]);
                        client.send(Message::text(verdict.to_string())).await.ok()?;
                    }
                    Fault::VerdictLost(is_chosen) if is_chosen(&said) => {
                        unanswered = Some(said[1]["id"].clone());
                        shared.fault.send_replace(Fault::None);
                        relay.send(frame).await.ok()?;
                    }
                    _ => relay.send(frame).await.ok()?,
                }
                shared.frames.send_modify(|frames| frames.push((key, said)));
            }
            frame = relay.next() => {
                let frame = frame?.ok()?;
                let said = read(&frame);
                if said[0] == "OK" && Some(&said[1]) == unanswered.as_ref() {
                    return None;
                }
                if said[0] == "EOSE" {
                    live.insert(said[1].to_string());
                }
                let is_push = said[0] == "EVENT" && live.contains(&said[1].to_string());
                if !(is_push && (unanswered.is_some() || matches!(fault(key), Fault::Unpushed))) {
                    client.send(frame).await.ok()?;
                }
            }
        }
    }
}
