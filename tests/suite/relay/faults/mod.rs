//! The link against a relay that misbehaves, played by the test itself.

mod answers;
mod connection;
mod fence;

use std::time::Duration;

use beehive::model::buzz::message::{in_channel, post};
use beehive::model::{Error, RelayUrl};
use beehive::relay::{Link, LinkState, RequestError, Subscription};
use nostr::{Event, Keys};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_tungstenite::MaybeTlsStream;
use tokio_tungstenite::tungstenite::handshake::server::{
    Callback, ErrorResponse, Request, Response,
};
use uuid::Uuid;

use super::wire::Wire;
use super::{goes_live, next_event, soon};

const CHANNEL: Uuid = Uuid::max();

struct Stage {
    listener: TcpListener,
    url: RelayUrl,
    /// How far the relay's clock is ahead.
    clock: i64,
    /// The `Host` header of the last handshake.
    host: String,
}

impl Stage {
    async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url =
            format!("ws://localhost:{}", listener.local_addr().unwrap().port()).parse().unwrap();
        Self { listener, url, clock: 0, host: String::new() }
    }

    async fn with_link() -> (Self, Link) {
        let stage = Self::new().await;
        let link = Link::open(stage.url.clone(), Keys::generate(), None);
        (stage, link)
    }

    async fn accept(&mut self) -> Wire {
        let (stream, _) = soon(self.listener.accept()).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Wire(
            tokio_tungstenite::accept_hdr_async(MaybeTlsStream::Plain(stream), self).await.unwrap(),
        )
    }

    /// The next connection, signed in.
    async fn admit(&mut self) -> Wire {
        let mut wire = self.accept().await;
        wire.challenge(Ok(())).await;
        wire
    }
}

impl Callback for &mut Stage {
    fn on_request(
        self,
        request: &Request,
        mut response: Response,
    ) -> Result<Response, ErrorResponse> {
        self.host = request.headers()["host"].to_str().unwrap().into();
        let now = jiff::Timestamp::from_second(beehive::store::now() as i64 + self.clock).unwrap();
        let date =
            jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&now).unwrap();
        response.headers_mut().insert("date", date.parse().unwrap());
        Ok(response)
    }
}

/// The relay's half of each exchange.
impl Wire {
    /// Returns the link's proof.
    async fn challenge(&mut self, verdict: Result<(), &str>) -> Event {
        self.send(json!(["AUTH", "riddle"])).await;
        self.judge("AUTH", verdict).await
    }

    /// Answers the next frame, which must be an event, and returns that.
    async fn judge(&mut self, verb: &str, verdict: Result<(), &str>) -> Event {
        let event: Event = serde_json::from_value(self.expect(verb).await[1].clone()).unwrap();
        self.send(json!(["OK", event.id, verdict.is_ok(), verdict.err().unwrap_or("")])).await;
        event
    }

    /// The id of the next frame, which must be a REQ.
    async fn asked(&mut self) -> Value {
        self.expect("REQ").await[1].clone()
    }

    async fn serve(&mut self, stored: &[Event]) -> Value {
        let id = self.asked().await;
        for event in stored {
            self.send(json!(["EVENT", id, event])).await;
        }
        self.send(json!(["EOSE", id])).await;
        id
    }

    /// Brings a new subscription to life.
    async fn follow(&mut self, link: &Link) -> (Subscription, Value) {
        let mut subscription = link.subscribe(in_channel(CHANNEL));
        let id = self.serve(&[]).await;
        goes_live(&mut subscription).await;
        (subscription, id)
    }

    /// Returns once the link has read all that was sent before.
    async fn settle(&mut self) {
        self.challenge(Ok(())).await;
    }
}

fn message(text: &str) -> Event {
    post(CHANNEL, text, &[]).sign_with_keys(&Keys::generate()).unwrap()
}

fn publishing(link: &Link, event: &Event) -> JoinHandle<Result<String, RequestError>> {
    let link = link.clone();
    let event = event.clone();
    tokio::spawn(async move { link.publish(&event).await })
}

/// Moves the clock on. It runs normally otherwise, since a paused one jumps whenever a socket is awaited.
async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

async fn goes_down(link: &Link) -> Error {
    let mut state = link.state();
    let state =
        soon(state.wait_for(|state| matches!(state, LinkState::Down(_)))).await.unwrap().clone();
    let LinkState::Down(error) = state else { unreachable!() };
    error
}
