//! Either end of a relay's socket, frame by frame.

use beehive::model::RelayUrl;
use beehive::model::buzz::message::{draft, tag};
use futures_util::{SinkExt, StreamExt};
use nostr::{Event, EventBuilder, Keys};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use super::soon;

pub struct Wire(pub WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Wire {
    /// A client that has not signed in, and its challenge.
    pub async fn connect(url: &RelayUrl) -> (Self, String) {
        let connected =
            tokio_tungstenite::connect_async_with_config(url.to_string(), None, true).await;
        let mut wire = Self(connected.unwrap().0);
        let challenge = wire.expect("AUTH").await[1].as_str().unwrap().into();
        (wire, challenge)
    }

    pub async fn signed_in(url: &RelayUrl, keys: &Keys) -> Self {
        let (mut wire, challenge) = Self::connect(url).await;
        let proof = proof(url, &challenge).sign_with_keys(keys).unwrap();
        wire.verdict("AUTH", &proof).await.unwrap();
        wire
    }

    pub async fn send(&mut self, frame: Value) {
        self.0.send(Message::text(frame.to_string())).await.unwrap();
    }

    /// None when the socket has ended.
    pub async fn read(&mut self) -> Option<Value> {
        loop {
            if let Message::Text(text) = soon(self.0.next()).await?.ok()? {
                return Some(serde_json::from_str(&text).unwrap());
            }
        }
    }

    pub async fn expect(&mut self, verb: &str) -> Value {
        let frame = self.read().await.expect("the socket ended");
        assert_eq!(frame[0], verb, "{frame}");
        frame
    }

    /// Sends an event as `verb`, and returns the text of the OK.
    pub async fn verdict(&mut self, verb: &str, event: &Event) -> Result<String, String> {
        self.send(json!([verb, event])).await;
        let ok = self.expect("OK").await;
        let text = ok[3].as_str().unwrap().into();
        if ok[2] == true { Ok(text) } else { Err(text) }
    }

    /// Sends a REQ. Returns the events that come before its EOSE, for any
    /// subscription, or the reason of its CLOSED.
    pub async fn request(&mut self, name: &str, filters: &[Value]) -> Result<Vec<Event>, String> {
        self.send([json!("REQ"), json!(name)].iter().chain(filters).cloned().collect()).await;
        let mut events = Vec::new();
        loop {
            let frame = self.read().await.expect("the socket ended");
            match frame[0].as_str().unwrap() {
                "EVENT" => events.push(serde_json::from_value(frame[2].clone()).unwrap()),
                "EOSE" => return Ok(events),
                "CLOSED" => return Err(frame[2].as_str().unwrap().into()),
                _ => {}
            }
        }
    }

    /// The live events that the relay has sent so far.
    pub async fn delivered(&mut self) -> Vec<Event> {
        self.request("barrier", &[json!({ "kinds": [1], "limit": 0 })]).await.unwrap()
    }
}

pub fn proof(url: impl ToString, challenge: &str) -> EventBuilder {
    draft(22242, "").tags([tag("relay", [url]), tag("challenge", [challenge])])
}
