//! Installing from an HTTPS server on loopback.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::response::Redirect;
use axum::routing::get;
use beehive::model::Digest;
use futures_util::{StreamExt, stream};
use tokio::net::TcpListener;
use tokio::sync::Notify;

use super::installed;
use crate::assert_has;
use crate::contracts::forge::Forge;
use crate::support::network::Proxy;
use crate::support::{Computer, PATIENCE};

struct Server {
    url: String,
    /// The same routes without TLS.
    plain_url: String,
    digest: Digest,
    stalled: Arc<Notify>,
    _proxy: Proxy,
}

/// Serves a good component and its failures, under a certificate that `computer` trusts.
async fn serve(computer: &mut Computer) -> Server {
    let component = Bytes::from(Forge::default().component());
    let digest = Digest::of(&component);
    let stalled = Arc::new(Notify::new());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let half = component.slice(..100);
    let notify = stalled.clone();
    let stall = async move || {
        notify.notify_one();
        Body::from_stream(stream::iter([Ok::<_, Infallible>(half)]).chain(stream::pending()))
    };
    let endless = async || {
        Body::from_stream(stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![0; 1 << 20]))))
    };
    let router = Router::new()
        .route("/plugin.wasm", get(async move || component))
        .route("/latest", get(async || Redirect::to("/plugin.wasm")))
        .route(
            "/downgrade",
            get(async move || Redirect::to(&format!("http://{address}/plugin.wasm"))),
        )
        .route("/endless", get(endless))
        .route("/stall", get(stall));
    tokio::spawn(axum::serve(listener, router).into_future());
    let proxy = Proxy::tls().await;
    proxy.plug(address);
    computer.env.push(("SSL_CERT_FILE", computer.write("trusted.pem", &proxy.certificate).into()));
    let url = proxy.url.replace("wss:", "https:");
    let plain_url = format!("http://{address}");
    Server { url, plain_url, digest, stalled, _proxy: proxy }
}

#[tokio::test]
async fn an_address_with_its_digest_installs() {
    let mut computer = Computer::new().await;
    let Server { url, digest, _proxy, .. } = serve(&mut computer).await;
    let address = format!("{url}/latest?token=private");
    let plugin =
        computer.json(&["plugin", "install", &address, "--sha256", digest.as_str(), "--yes"]).await;
    assert_eq!(
        (&plugin["digest"], &plugin["source"]),
        (&digest.as_str().into(), &format!("{url}/latest").into())
    );
    assert_has!(computer.ok(&["plugin", "inspect", "forged"]).await, "ready");
}

#[tokio::test]
async fn a_bad_download_changes_nothing() {
    let mut computer = Computer::new().await;
    let Server { url, plain_url, digest, stalled, _proxy } = serve(&mut computer).await;
    let good = format!("{url}/plugin.wasm");
    let wrong = Digest::of("other");
    assert_has!(computer.fails(&["plugin", "install", &good, "--yes"]).await, "--sha256");
    for (address, digest, cause) in [
        (good.clone(), &wrong, "has the SHA-256"),
        (format!("{plain_url}/plugin.wasm"), &digest, "must be HTTPS"),
        (format!("{url}/downgrade"), &digest, "cannot download"),
        (format!("{url}/absent"), &digest, "404"),
        (format!("{url}/endless"), &digest, "over 64 MiB"),
    ] {
        assert_has!(
            computer
                .fails(&["plugin", "install", &address, "--sha256", digest.as_str(), "--yes"])
                .await,
            cause
        );
    }

    let args = ["plugin", "install", &format!("{url}/stall"), "--sha256", digest.as_str(), "--yes"];
    let mut install = computer.command(&args).spawn().unwrap();
    tokio::time::timeout(PATIENCE, stalled.notified()).await.unwrap();
    install.kill().await.unwrap();

    computer.env.retain(|(name, _)| *name != "SSL_CERT_FILE");
    assert_has!(
        computer.fails(&["plugin", "install", &good, "--sha256", digest.as_str(), "--yes"]).await,
        "cannot download"
    );
    assert_eq!(installed(&computer), (vec![], vec![]));
}
