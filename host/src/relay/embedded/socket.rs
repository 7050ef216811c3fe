//! The relay's HTTP side: its description, and a WebSocket to the hub for each client.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::header::{CONTENT_TYPE, ORIGIN};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{SinkExt, StreamExt};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, timeout};

use super::hub::{FILTER_LIMIT, HubInput, ID_LIMIT, SUBSCRIPTION_LIMIT};
use super::{HISTORY_LIMIT, OUTPUT_QUEUE};
use crate::model::{Key, RelayUrl};
use crate::relay::describe::MEMBERSHIP_NIP;
use crate::relay::{FRAME_LIMIT, UNMETERED_HEADER};

const PING_EVERY: Duration = Duration::from_secs(30);
/// A client that has missed three pings is gone.
const SILENCE_LIMIT: Duration = Duration::from_secs(95);

struct HttpState {
    hub: mpsc::Sender<HubInput>,
    url: RelayUrl,
    description: String,
    is_metered: Arc<AtomicBool>,
    next_client: AtomicU64,
}

pub(super) fn app(
    hub: mpsc::Sender<HubInput>,
    url: &RelayUrl,
    key: Key,
    members_only: bool,
    is_metered: Arc<AtomicBool>,
) -> Router {
    let nips: Vec<_> = [1, 10, 11, 25, 29, 42, 50]
        .into_iter()
        .chain(members_only.then_some(MEMBERSHIP_NIP))
        .collect();
    let description = json!({
        "name": "Beehive embedded relay",
        "version": env!("CARGO_PKG_VERSION"),
        "self": key.hex(),
        "supported_nips": nips,
        "limitation": {
            "max_message_length": FRAME_LIMIT,
            "max_subscriptions": SUBSCRIPTION_LIMIT,
            "max_filters": FILTER_LIMIT,
            "max_limit": HISTORY_LIMIT,
            "max_subid_length": ID_LIMIT,
            "auth_required": true,
            "restricted_writes": true,
        },
    });
    let state = HttpState {
        hub,
        url: url.clone(),
        description: description.to_string(),
        is_metered,
        next_client: AtomicU64::new(0),
    };
    Router::new().fallback(axum::routing::get(upgrade_or_describe)).with_state(Arc::new(state))
}

async fn upgrade_or_describe(
    State(state): State<Arc<HttpState>>,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Response {
    let Ok(upgrade) = upgrade else {
        return ([(CONTENT_TYPE, "application/nostr+json")], state.description.clone())
            .into_response();
    };
    if headers.get(ORIGIN).is_some_and(|origin| !state.is_local(origin)) {
        return (StatusCode::FORBIDDEN, "web pages of other sites may not use this relay")
            .into_response();
    }
    let upgrade = upgrade.read_buffer_size(2048).write_buffer_size(16 * 1024);
    let upgrade = upgrade.max_message_size(FRAME_LIMIT).max_frame_size(FRAME_LIMIT);
    let unmetered =
        (!state.is_metered.load(Ordering::Relaxed)).then_some([(UNMETERED_HEADER, "true")]);
    (unmetered, upgrade.on_upgrade(move |socket| serve_client(state, socket))).into_response()
}

impl HttpState {
    /// Any page that the user visits can open a WebSocket to loopback, and only this header tells.
    fn is_local(&self, origin: &HeaderValue) -> bool {
        let Some(origin) = origin.to_str().ok().and_then(|origin| url::Url::parse(origin).ok())
        else {
            return false;
        };
        let on_loopback = |host| format!("ws://{host}").parse::<RelayUrl>().is_ok();
        origin.host() == self.url.url().host() || origin.host().is_some_and(on_loopback)
    }
}

async fn serve_client(state: Arc<HttpState>, socket: WebSocket) {
    let client = state.next_client.fetch_add(1, Ordering::Relaxed);
    let (outbox, mut frames) = mpsc::channel::<String>(OUTPUT_QUEUE);
    let (mut sink, mut stream) = socket.split();
    let read = async {
        state.hub.send(HubInput::Opened(client, outbox)).await.ok()?;
        while let Ok(Some(Ok(message))) = timeout(SILENCE_LIMIT, stream.next()).await {
            if let Message::Text(text) = message {
                state.hub.send(HubInput::Frame(client, text)).await.ok()?;
            }
        }
        Some(())
    };
    let write = async {
        let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        loop {
            let message = tokio::select! {
                frame = frames.recv() => Message::text(frame?),
                _ = pings.tick() => Message::Ping(Default::default()),
            };
            sink.feed(message).await.ok()?;
            if frames.is_empty() {
                sink.flush().await.ok()?;
            }
        }
    };
    let _: Option<()> = tokio::select! {
        ended = read => ended,
        ended = write => ended,
    };
    let _ = state.hub.send(HubInput::Closed(client)).await;
}
