//! `beehive provider`.

use std::collections::HashMap;

use axum::extract::Query;
use axum::{Json, Router};
use beehive::model::catalog::runtime::Runtime;
use beehive::provider::loopback::Loopback;
use serde_json::json;

use super::{Host, KEY, closed_port, serve};
use crate::assert_has;
use crate::support::Computer;

fn add<'a>(kind: &'a str, url: &'a str) -> [&'a str; 7] {
    ["provider", "add", "p", "--kind", kind, "--url", url]
}

#[tokio::test]
async fn each_kind_sends_its_key_as_its_service_wants_it() {
    for (kind, header, other, route) in [
        ("Anthropic", "x-api-key", "authorization", "/messages"),
        ("openai", "authorization", "x-api-key", "/responses"),
        ("openrouter", "authorization", "x-api-key", "/chat/completions"),
    ] {
        let (computer, provider) = (Computer::new().await, Loopback::start(KEY).await.unwrap());
        let rejected = computer.run(&add(kind, &provider.url()), "not-the-key").await.fails();
        assert_has!(rejected, "rejected its credential", "nothing was stored");
        assert_eq!(computer.json(&["provider", "list"]).await, json!([]));
        let added = computer.run(&add(kind, &provider.url()), &format!("\u{feff} {KEY}\r\n")).await;
        assert_eq!((added.code, added.stderr.as_str()), (Some(0), ""));

        let host = Host::on(computer).await;
        host.admit().stream(host.admission.provider.dialects[0]).await;
        let seen = provider.request(0).await;
        assert_eq!((seen.key_matched, seen.path), (true, format!("/v1{route}")));
        assert!(seen.headers.contains_key(header) && !seen.headers.contains_key(other), "{kind}");
    }
}

#[tokio::test]
async fn a_local_server_needs_no_key() {
    for kind in ["mesh", "openai-compatible"] {
        let (computer, provider) = (Computer::new().await, Loopback::start("").await.unwrap());
        computer.ok(&add(kind, &provider.url())).await;
        assert_eq!(Host::on(computer).await.admit().chat().await, 200);
        assert!(!provider.request(0).await.headers.contains_key("authorization"));
    }
}

#[tokio::test]
async fn a_provider_that_is_down_is_added_unchecked_and_a_typed_model_stays_usable() {
    let (computer, (_held, url)) = (Computer::new().await, closed_port());
    assert_has!(
        computer.run(&add("openai", &url), KEY).await.stderr,
        "unchecked",
        "cannot be reached"
    );
    assert_has!(computer.ok(&["provider", "list"]).await, "openai", format!("{url}/v1"));
    assert_has!(computer.fails(&["provider", "models", "p"]).await, "a model that is not listed");
}

#[tokio::test]
async fn a_plain_request_ignores_the_proxy() {
    let (mut computer, provider) = (Computer::new().await, Loopback::start(KEY).await.unwrap());
    let (_held, proxy) = closed_port();
    computer.env.push(("HTTP_PROXY", proxy.into()));
    assert_eq!(computer.run(&add("openai", &provider.url()), KEY).await.stderr, "");
}

#[tokio::test]
async fn a_rejected_new_key_leaves_the_old_one_and_an_accepted_one_removes_it() {
    let (host, provider) = Host::with_loopback().await;
    let stored = || {
        let files = host.computer.layout().secrets().read_dir().unwrap();
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect::<String>()
    };
    host.computer.run(&["provider", "set-key", "p"], "the-next-key").await.fails();
    assert!(stored().contains(KEY) && !stored().contains("the-next-key"));
    provider.expect_key("the-next-key");
    host.computer.run(&["provider", "set-key", "P"], "the-next-key").await.ok();
    assert!(!stored().contains(KEY) && stored().contains("the-next-key"));
    host.computer.ok(&["provider", "remove", "p"]).await;
    assert!(!stored().contains("the-next-key"));
}

#[tokio::test]
async fn a_provider_in_use_is_neither_replaced_nor_removed() {
    let (host, provider) = Host::with_loopback().await;
    assert_has!(
        host.computer.fails(&add("openai", &provider.url())).await,
        "exists already",
        "set-key p"
    );
    assert_has!(host.computer.fails(&["provider", "login", "p"]).await, "only Databricks");
    let runtime =
        json!({ "name": "r", "harness": "h", "provider": "P", "model": "m", "retired": false });
    host.computer.store().insert(&serde_json::from_value::<Runtime>(runtime).unwrap()).unwrap();
    assert_has!(
        host.computer.fails(&["provider", "remove", "p"]).await,
        "beehive runtime retire r"
    );
    assert_eq!(host.admit().chat().await, 200);
}

#[tokio::test]
async fn a_list_of_models_is_paged_and_bounded() {
    // Its pages go round in a circle.
    let pages = async |Query(query): Query<HashMap<String, String>>| {
        let (ids, last) = match query.get("after_id").map(String::as_str) {
            None | Some("c") => (["b", "not an id\u{1b}[2J"], "b"),
            _ => (["a", "c"], "c"),
        };
        Json(
            json!({ "data": ids.map(|id| json!({ "id": id })), "has_more": true, "last_id": last }),
        )
    };
    let computer = Computer::new().await;
    computer.run(&add("anthropic", &serve(Router::new().fallback(pages)).await), KEY).await.ok();
    let listed = computer.run(&["provider", "models", "p"], "").await;
    assert_has!(listed.stderr, "may be incomplete");
    assert_eq!(listed.ok(), "a\nb\nc\n");
}

#[tokio::test]
async fn openai_lists_only_models_that_can_chat() {
    let (computer, provider) = (Computer::new().await, Loopback::start(KEY).await.unwrap());
    provider.list_models(&[
        "gpt-5.5",
        "text-embedding-3-small",
        "dall-e-3",
        "gpt-4o-mini-tts",
        "o3",
    ]);
    computer.run(&add("openai", &provider.url()), KEY).await.ok();
    assert_eq!(computer.ok(&["provider", "models", "p"]).await, "gpt-5.5\no3\n");
}
