//! What is particular to the embedded relay, and links that lose it.

use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;

use beehive::model::Key;
use beehive::model::buzz::message::{in_channel, post};
use beehive::relay::embedded::{Options, Server};
use beehive::relay::{Link, channels};
use futures_util::future::join_all;
use nostr::{Keys, Timestamp};
use tempfile::TempDir;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use super::{goes_live, next_event};
use crate::assert_has;
use crate::support::network::Proxy;

fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

/// A relay behind `proxy`, which gives it the same URL after a restart.
async fn behind(proxy: &Proxy, folder: &TempDir) -> Server {
    let options = Options { url: proxy.url.parse().ok(), admin: None };
    let server =
        Server::start_with(any_port(), &folder.path().join("relay.db"), options).await.unwrap();
    proxy.plug(server.address());
    server
}

#[tokio::test]
async fn channels_and_messages_outlast_a_restart_and_links_come_back() {
    let proxy = Proxy::plain().await;
    let folder = tempfile::tempdir().unwrap();
    let server = behind(&proxy, &folder).await;
    let link = Link::open(server.url().clone(), Keys::generate(), None);
    let channel = channels::create_private(&link, "plans").await.unwrap();
    let mut messages = link.subscribe(in_channel(channel));
    goes_live(&mut messages).await;
    let said = link.sign(post(channel, "hi", &[])).unwrap();
    link.publish(&said).await.unwrap();
    assert_eq!(next_event(&mut messages).await, said);

    server.stop().await;
    let _server = behind(&proxy, &folder).await;
    assert_eq!(next_event(&mut messages).await, said);
    goes_live(&mut messages).await;
    channels::add(&link, channel, Key::of(&Keys::generate())).await.unwrap();
    assert_eq!(channels::find(&link, "plans").await.unwrap().members.len(), 2);
    for file in std::fs::read_dir(folder.path()).unwrap() {
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o077, 0);
    }
}

#[tokio::test]
async fn mentions_sent_while_the_link_is_cut_are_there_in_order_when_it_is_live_again() {
    let proxy = Proxy::plain().await;
    let folder = tempfile::tempdir().unwrap();
    let server = behind(&proxy, &folder).await;
    let [owner, agent] = [(); 2].map(|()| Link::open(server.url().clone(), Keys::generate(), None));
    let channel = channels::create(&owner, "general").await.unwrap();
    let mut live = agent.subscribe(in_channel(channel).limit(0));
    goes_live(&mut live).await;

    proxy.cut();
    let stream = tokio::net::TcpStream::connect(server.address()).await.unwrap();
    let start = Timestamp::now();
    let stream = tokio_tungstenite::MaybeTlsStream::Plain(stream);
    let mut direct =
        super::wire::Wire(tokio_tungstenite::client_async(&proxy.url, stream).await.unwrap().0);
    let challenge = direct.expect("AUTH").await;
    let proof = owner.sign(super::wire::proof(&proxy.url, challenge[1].as_str().unwrap())).unwrap();
    direct.verdict("AUTH", &proof).await.unwrap();
    let mention = |n: u64| {
        owner.sign(post(channel, "hi", &[agent.key()]).custom_created_at(start + n)).unwrap()
    };
    let mentions = [0, 1, 2].map(mention);
    for mention in &mentions {
        direct.verdict("EVENT", mention).await.unwrap();
    }
    proxy.plug(server.address());
    goes_live(&mut live).await;
    assert_eq!(agent.query_all(in_channel(channel).pubkey(agent.key().0)).await.unwrap(), mentions);
}

#[tokio::test]
async fn events_published_across_cuts_are_each_stored_once() {
    let proxy = Proxy::plain().await;
    let folder = tempfile::tempdir().unwrap();
    let server = behind(&proxy, &folder).await;
    let link = Link::open(server.url().clone(), Keys::generate(), None);
    let channel = channels::create(&link, "general").await.unwrap();
    let publish = async |n: usize| {
        link.publish(&link.sign(post(channel, &n.to_string(), &[])).unwrap()).await.unwrap();
        if n % 70 == 10 {
            proxy.plug(server.address());
        }
    };
    join_all((0..200).map(publish)).await;
    assert_eq!(link.query_all(in_channel(channel)).await.unwrap().len(), 200);
}

#[tokio::test]
async fn search_finds_messages_that_have_every_word() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(any_port(), &folder.path().join("relay.db")).await.unwrap();
    let link = Link::open(server.url().clone(), Keys::generate(), None);
    let channel = channels::create(&link, "general").await.unwrap();
    for text in ["The build is red", "red wine", "100% ' OR 1"] {
        link.publish(&link.sign(post(channel, text, &[])).unwrap()).await.unwrap();
    }
    for (words, text) in [("RED build", "The build is red"), ("% '", "100% ' OR 1")] {
        let found = link.query(in_channel(channel).search(words)).await.unwrap();
        assert_eq!(found.iter().map(|event| &event.content).collect::<Vec<_>>(), [text]);
    }
}

#[tokio::test]
async fn a_web_page_of_another_site_cannot_connect() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(any_port(), &folder.path().join("relay.db")).await.unwrap();
    for (origin, allowed) in
        [("http://localhost:5173", true), ("https://site.example", false), ("null", false)]
    {
        let mut request = server.url().to_string().into_client_request().unwrap();
        request.headers_mut().insert("origin", origin.parse().unwrap());
        assert_eq!(tokio_tungstenite::connect_async(request).await.is_ok(), allowed, "{origin}");
    }
}

#[tokio::test]
async fn a_taken_port_a_taken_database_and_a_damaged_one_are_each_named() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["first.db", "second.db"].map(|name| folder.path().join(name));
    let server = Server::start(any_port(), &first).await.unwrap();
    assert_has!(
        Server::start(server.address(), &second).await.err().unwrap(),
        "cannot listen",
        server.address()
    );
    assert_has!(
        Server::start(any_port(), &first).await.err().unwrap(),
        "another relay is using",
        "first.db"
    );
    std::fs::write(&second, "not a database").unwrap();
    assert_has!(
        Server::start(any_port(), &second).await.err().unwrap(),
        "second.db",
        "move that file aside"
    );
    assert_eq!(std::fs::read(&second).unwrap(), b"not a database");
}

#[tokio::test]
async fn a_certificate_from_an_unknown_authority_is_refused() {
    let proxy = Proxy::tls().await;
    let folder = tempfile::tempdir().unwrap();
    let server = behind(&proxy, &folder).await;
    let certificate = reqwest::Certificate::from_pem(proxy.certificate.as_bytes()).unwrap();
    let trusting =
        reqwest::Client::builder().no_proxy().tls_certs_only([certificate]).build().unwrap();
    assert!(
        trusting.get(proxy.url.replace("wss", "https")).send().await.unwrap().status().is_success()
    );
    let link = Link::open(server.url().clone(), Keys::generate(), None);
    assert_has!(link.ready().await.unwrap_err(), "certificate", "SSL_CERT_FILE");
    assert_has!(beehive::relay::describe(server.url()).await.unwrap_err(), "certificate");
}

#[tokio::test]
async fn a_relay_under_a_path_is_asked_for_its_description_there() {
    let document = || async { r#"{"name":"under a path","supported_nips":[]}"# };
    let routes = axum::Router::new().route("/team/relay", axum::routing::get(document));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}/team/relay", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(axum::serve(listener, routes).into_future());
    assert_eq!(beehive::relay::describe(&url).await.unwrap().name, "under a path");
}
