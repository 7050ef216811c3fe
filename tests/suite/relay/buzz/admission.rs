use beehive::model::ErrorKind;
use beehive::model::buzz::message::{kind, post};
use beehive::relay::{LinkState, describe};
use serde_json::json;

use super::super::soon;
use super::super::wire::proof;
use super::*;
use crate::assert_has;

#[tokio::test]
async fn nothing_is_read_or_written_before_signing_in() {
    let workspace = Workspace::new().await;
    let (mut wire, _) = Wire::connect(&workspace.url).await;
    let profile = workspace.admin.sign(draft(kind::PROFILE, "{}")).unwrap();
    let refusal = "auth-required: not authenticated";
    assert_eq!(wire.verdict("EVENT", &profile).await.unwrap_err(), refusal);
    assert_eq!(wire.request("a", &[json!({ "kinds": [0] })]).await.unwrap_err(), refusal);
}

#[tokio::test]
async fn a_sign_in_names_the_challenge_the_relay_and_the_time_and_has_one_try() {
    let workspace = Workspace::new().await;
    let url = workspace.url.to_string();
    let keys = workspace.admin.keys();
    let cases = [
        (format!("{url}/"), "", 0, true),
        (url.clone(), "", 50, true),
        (url.clone(), "", -70, false),
        (url.clone(), "stale", 0, false),
        (format!("{url}/other"), "", 0, false),
    ];
    for (named, suffix, skew, passes) in cases {
        let (mut wire, challenge) = Wire::connect(&workspace.url).await;
        let first = proof(&named, &format!("{challenge}{suffix}")).custom_created_at(shifted(skew));
        let verdict = wire.verdict("AUTH", &first.sign_with_keys(keys).unwrap()).await;
        assert_eq!(
            verdict.err().as_deref(),
            (!passes).then_some("auth-required: verification failed"),
            "{named} {skew}"
        );
        let second =
            wire.verdict("AUTH", &proof(&url, &challenge).sign_with_keys(keys).unwrap()).await;
        assert_has!(
            second.unwrap_err(),
            if passes { "already authenticated" } else { "already failed" }
        );
    }
}

#[tokio::test]
async fn a_stranger_is_told_what_the_admin_must_do_and_connects_once_that_is_done() {
    let workspace = Workspace::new().await;
    let stranger = Link::open(workspace.url.clone(), Keys::generate(), None);
    let error = stranger.ready().await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Refused);
    assert_has!(
        error,
        "restricted: not a relay member",
        format!("admin to add {}", stranger.key())
    );
    rooms::admit(&workspace.admin, stranger.key()).await.unwrap();
    soon(stranger.state().wait_for(|state| *state == LinkState::Connected)).await.unwrap();
}

#[tokio::test]
async fn an_attestation_admits_only_its_subject_and_only_from_a_member() {
    let workspace = Workspace::new().await;
    let agent = agent_of(&workspace.member().await);
    agent.ready().await.unwrap();
    assert_has!(agent_of(&agent).ready().await.unwrap_err(), agent.key(), "BUZZ_ALLOW_NIP_OA_AUTH");
    let borrower =
        Link::open(workspace.url.clone(), Keys::generate(), agent.attestation().cloned());
    assert_has!(borrower.ready().await.unwrap_err(), "not a relay member");
}

#[tokio::test]
async fn only_the_admin_admits_and_expels() {
    let workspace = Workspace::new().await;
    let member = workspace.member().await;
    assert_has!(
        rooms::admit(&member, Key::of(&Keys::generate())).await.unwrap_err(),
        "must be admin or owner"
    );
    accepted(&workspace.admin, draft(kind::EXPEL, "").tag(tag("p", [member.key().hex()]))).await;
    assert_has!(agent_of(&member).ready().await.unwrap_err(), "not a relay member");
}

#[tokio::test]
async fn a_connection_carries_only_its_own_keys_events() {
    let workspace = Workspace::new().await;
    let (author, channel) = workspace.founder().await;
    let refusal = workspace.admin.publish(&author.sign(post(channel, "hi", &[])).unwrap()).await;
    assert_has!(
        format!("{refusal:?}"),
        "invalid: event pubkey does not match authenticated identity"
    );
}

#[tokio::test]
async fn the_relay_describes_itself_and_tells_its_time() {
    let workspace = Workspace::new().await;
    let description = describe(&workspace.url).await.unwrap();
    assert_has!(description.name.to_lowercase(), "relay");
    assert!(description.members_only);
    // The link reads the relay's clock from the handshake.
    let (_, response) = tokio_tungstenite::connect_async(workspace.url.to_string()).await.unwrap();
    assert!(response.headers().contains_key("date"));
}
