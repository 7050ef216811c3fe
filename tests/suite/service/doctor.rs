use std::os::unix::fs::PermissionsExt;

use axum::http::header::DATE;
use beehive::keeper::confinement;
use beehive::model::{Error, Key, Result};
use beehive::provider::loopback::Loopback;
use beehive::vault::SecretId;
use serde_json::{Value, json};

use super::Hive;
use crate::support::Computer;
use crate::{assert_has, on_systems};

/// The findings that are not `ok`. The command fails exactly when one is a fault.
async fn troubles(computer: &Computer) -> Vec<Value> {
    let ran = computer.run(&["doctor", "--json"], "").await;
    let mut findings: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(
        ran.code,
        Some(findings.iter().any(|finding| finding["verdict"] == "fault").into()),
        "{ran:?}"
    );
    findings.retain(|finding| finding["verdict"] != "ok");
    assert!(
        findings.iter().all(|finding| finding["fix"].as_str().is_some_and(|fix| !fix.is_empty())),
        "{ran:?}"
    );
    findings
}

fn fault(findings: &[Value], subject: &str) -> String {
    let found = findings
        .iter()
        .find(|finding| finding["subject"] == subject && finding["verdict"] == "fault");
    found.unwrap_or_else(|| panic!("no fault of {subject} in {findings:#?}")).to_string()
}

#[tokio::test]
async fn a_sound_host_passes_and_each_fault_comes_with_its_fix() {
    let hive = Hive::new().await;
    let provider = Loopback::start("the-key").await.unwrap();
    hive.run(&["provider", "add", "p", "--kind", "anthropic", "--url", &provider.url()], "the-key")
        .await
        .ok();
    hive.add("bee").await;
    let report = hive.ok(&["doctor"]).await;
    for subject in [
        "secrets",
        "service",
        "clock",
        "admission of the host",
        "admission of agent bee",
        "harness practice",
        "provider p",
    ] {
        assert_has!(report, format!("ok       {subject}:"));
    }

    provider.expect_key("another");
    let key = hive.show("bee").await["key"].as_str().unwrap().to_owned();
    std::fs::remove_file(hive.layout().secrets().join(key)).unwrap();
    std::fs::remove_file(hive.path("programs/harness")).unwrap();
    std::fs::remove_dir(hive.path("work")).unwrap();
    std::fs::set_permissions(hive.layout().root(), PermissionsExt::from_mode(0o755)).unwrap();
    let findings = troubles(&hive).await;
    assert_has!(fault(&findings, "provider p"), "beehive provider set-key p");
    assert_has!(fault(&findings, "key of agent bee"), "beehive restore");
    assert_has!(fault(&findings, "harness practice"), "harness");
    assert_has!(fault(&findings, "workspace work"), "is gone");
    assert_has!(fault(&findings, "state"), "chmod 700");
}

#[tokio::test]
async fn a_secret_whose_command_was_interrupted_is_listed_until_its_fix_has_run() {
    let computer = Computer::new().await;
    let provider = Loopback::start("the-key").await.unwrap();
    let vault = computer.vault();
    let keys = nostr::Keys::generate();
    let in_doubt = async || Result::<()>::Err(Error::system("cut off"));
    let credential = SecretId::Provider(uuid::Uuid::new_v4());
    vault.add(credential, &"the-key".into(), in_doubt).await.unwrap_err();
    vault.add_keys(&keys, in_doubt).await.unwrap_err();
    let leftovers = async || {
        let mut findings = troubles(&computer).await;
        findings.retain(|it| it["subject"].as_str().unwrap().starts_with("secret of"));
        json!(findings).to_string()
    };
    let key = Key::of(&keys).to_string();
    assert_has!(leftovers().await, credential, "provider add", format!("agent unregister {key}"));

    let add = ["provider", "add", "p", "--kind", "anthropic", "--url", &provider.url()];
    computer.run(&add, "the-key").await.ok();
    assert_eq!(vault.keys(Key::of(&keys)).await.unwrap(), keys);
    computer.ok(&["agent", "unregister", &key]).await;
    assert_eq!(leftovers().await, "[]");
    assert_eq!(vault.list().unwrap().len(), 3, "the host's, the owner's and the provider's");
}

#[tokio::test]
async fn a_wrong_clock_and_a_relay_that_admits_nobody_are_told_apart() {
    let computer = Computer::blank();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap());
    let ahead = async || {
        let then = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
        let date =
            jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&then).unwrap();
        ([(DATE, date)], axum::Json(json!({ "name": "Ahead", "supported_nips": [42] })))
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(ahead)).into_future());
    computer.init(&["--relay", &url]).await;
    let findings = troubles(&computer).await;
    assert_has!(fault(&findings, "clock"), "s behind", "timedatectl");
    assert_has!(fault(&findings, "admission of the host"), url);
}

async fn the_sandbox_is_reported_as_it_is_and_decides_the_default() {
    let blank = Computer::blank();
    let held = confinement();
    assert_has!(fault(&troubles(&blank).await, "state"), "beehive init");
    assert!(!blank.layout().root().exists());

    let hive = Hive::new().await;
    let expected = if held.holds_fully() {
        "ok       sandbox: full".into()
    } else {
        format!("warning  sandbox: {held}")
    };
    assert_has!(hive.ok(&["doctor"]).await, expected);
    hive.add("bee").await;
    assert_eq!(
        hive.show("bee").await["default_permissions"],
        if held.holds_fully() { "allow" } else { "ask" }
    );
}
on_systems!(the_sandbox_is_reported_as_it_is_and_decides_the_default: as_is, without_namespaces, without_landlock);
