//! Providers, relays and local clients that send too much.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::ws::{Message, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::routing::{get, post};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UnixStream};
use tokio::sync::watch;

use super::{padded, stated};
use crate::assert_has;
use crate::support::{Computer, soon};

/// What a server answers from now on: a status, and a start that spaces fill up to a size.
#[derive(Clone, Default)]
struct Script(Arc<watch::Sender<(u16, String, usize)>>);

const ENDLESS: usize = usize::MAX;

impl Script {
    fn set(&self, status: u16, start: impl ToString, size: usize) {
        self.0.send_replace((status, start.to_string(), size));
    }

    fn answer(&self) -> impl Future<Output = (StatusCode, Body)> + use<> {
        let (status, start, size) = self.0.borrow().clone();
        let (spaces, rest) = (Bytes::from(vec![b' '; 1 << 16]), size.saturating_sub(start.len()));
        let last = spaces.slice(..rest % spaces.len());
        let pieces =
            stream::iter([start.into(), last]).chain(stream::repeat(spaces).take(rest >> 16));
        let body = Body::from_stream(pieces.map(Ok::<Bytes, Infallible>));
        std::future::ready((StatusCode::from_u16(status).unwrap(), body))
    }
}

/// The address of a loopback server that lives as long as the test.
async fn serve(router: Router) -> std::net::SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}

/// A computer whose provider `p` answers `route` by the script.
async fn with_provider(route: &str) -> (Computer, Script) {
    let (computer, script) = (Computer::new().await, Script::default());
    script.set(200, "{}", 0);
    let answer = {
        let script = script.clone();
        move || script.answer()
    };
    let address = serve(Router::new().route(route, get(answer.clone()).merge(post(answer)))).await;
    let url = format!("http://{address}");
    computer.ok(&["provider", "add", "p", "--kind", "openai-compatible", "--url", &url]).await;
    (computer, script)
}

#[tokio::test]
async fn a_list_of_models_is_cut_or_refused() {
    let (computer, script) = with_provider("/v1/models").await;
    let list = async |count: usize, size| {
        let models: Vec<_> = (0..count).map(|n| json!({ "id": format!("m{n}") })).collect();
        script.set(200, json!({ "data": models }), size);
        computer.capped(&["provider", "models", "p"], "/dev/null").await
    };
    let (most, largest) = (stated("Models in a list"), stated("A page of models"));
    assert_eq!(list(1, largest).await.ok(), "m0\n");
    for size in [largest + 1, ENDLESS] {
        assert_has!(list(1, size).await.fails(), largest);
    }
    for count in [most, most + 1, 10 * most] {
        let listed = list(count, 0).await;
        assert_eq!(listed.stderr.contains("incomplete"), count > most, "{}", listed.stderr);
        assert_eq!(listed.ok().lines().count(), most);
    }
}

#[tokio::test]
async fn a_providers_answer_or_error_is_whole_or_fails_the_turn() {
    let (computer, script) = with_provider("/v1/chat/completions").await;
    computer.add_fake_variant("fake", "{{model}}", "{{model}}").await;
    computer.start_capped().await;
    computer.start_agent("a", "fake", &[]).await;
    let ask = async |status, start: &serde_json::Value, size| {
        script.set(status, start, size);
        computer.run(&["ask", "a", "tool; done; model"], "").await
    };

    let error = json!({ "error": { "message": "the provider's words" } });
    let limit = stated("An error's body");
    for size in [limit, limit + 1, ENDLESS] {
        let refusal = ask(400, &error, size).await.fails();
        assert_has!(refusal, 400);
        assert_eq!(refusal.contains("the provider's words"), size == limit, "{refusal}");
    }
    let answer = json!({ "choices": [{ "message": { "content": "Hello." } }] });
    let limit = stated("An unstreamed answer, or one line of a stream");
    for size in [limit + 1, ENDLESS] {
        assert_has!(ask(200, &answer, size).await.fails(), limit);
    }
    // Parsed, it would be past the cap.
    script.set(200, format!("[{}0]", "0,".repeat(limit / 4)), 0);
    assert_has!(computer.fails(&["ask", "a", "tool; done; model"]).await, "not JSON");
    assert_eq!(ask(200, &answer, limit).await.ok(), "Hello.\n");
}

#[tokio::test]
async fn a_relays_frame_has_a_limit() {
    let limit = stated("A frame from the relay");
    for size in [limit, limit + 1, 100 * limit] {
        // Only a client that has read the padded challenge gets to hear the refusal.
        let relay = move |upgrade: WebSocketUpgrade| async move {
            upgrade.on_upgrade(move |mut socket| async move {
                let _ = socket.send(Message::text(padded(r#"["AUTH","challenge"]"#, size))).await;
                while let Some(Ok(Message::Text(frame))) = socket.recv().await {
                    let frame: serde_json::Value = serde_json::from_str(&frame).unwrap();
                    let refusal = json!(["OK", frame[1]["id"], false, "invalid: it was read"]);
                    let _ = socket.send(Message::text(refusal.to_string())).await;
                }
            })
        };
        let url = format!("ws://{}", serve(Router::new().fallback(relay)).await);
        let computer = Computer::blank();
        computer.init(&["--relay", &url]).await;
        let refusal = computer.capped(&["channel", "list"], "/dev/null").await.fails();
        assert_has!(refusal, if size == limit { "it was read".into() } else { limit.to_string() });
    }
}

#[tokio::test]
async fn the_service_hangs_up_on_a_frame_that_is_too_long() {
    let (computer, limit) = (Computer::new().await, stated("A frame on the local socket"));
    computer.start_capped().await;
    for size in [limit, limit + 1, 100 * limit] {
        let mut socket =
            UnixStream::connect(computer.layout().run().join("service.sock")).await.unwrap();
        socket.write_u32(size as u32).await.unwrap();
        let mut frame = tokio::io::repeat(0).take(size as u64);
        let sent = soon("the frame's end", tokio::io::copy(&mut frame, &mut socket)).await;
        assert_eq!(sent.is_ok(), size == limit, "{size}: {sent:?}");
    }
    computer.ok(&["service", "status"]).await;
}
