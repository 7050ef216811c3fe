use beehive::model::buzz::message::values;
use beehive::model::{Attestation, ErrorKind, Key};
use beehive::relay::deadline;
use futures_util::{FutureExt, SinkExt, StreamExt};
use tokio_tungstenite::tungstenite::Message as Frame;

use super::*;
use crate::assert_has;

#[tokio::test]
async fn every_connection_names_the_relay_as_configured_and_shows_the_attestation() {
    let mut stage = Stage::new().await;
    let keys = Keys::generate();
    let attestation = Attestation::new(&Keys::generate(), Key::of(&keys));
    let _link = Link::open(stage.url.clone(), keys, Some(attestation.clone()));
    let host = format!("localhost:{}", stage.listener.local_addr().unwrap().port());
    for _ in 0..2 {
        let proof = stage.accept().await.challenge(Ok(())).await;
        assert_eq!(stage.host, host);
        assert_eq!(values(&proof, "relay").collect::<Vec<_>>(), [format!("ws://{host}")]);
        assert_eq!(Attestation::on(&proof).as_ref(), Some(&attestation));
    }
}

#[tokio::test]
async fn a_close_before_the_challenge_and_a_missing_challenge_each_lead_to_another_attempt() {
    let (mut stage, link) = Stage::with_link().await;
    drop(stage.accept().await);
    assert_eq!(link.ready().await.unwrap_err().kind, ErrorKind::Unavailable);
    let mut mute = stage.accept().await;
    // The pong shows that the link is waiting for the challenge.
    mute.0.send(Frame::Ping(Default::default())).await.unwrap();
    assert!(soon(mute.0.next()).await.unwrap().unwrap().is_pong());
    skip(deadline::ANSWER).await;
    let mut wire = stage.accept().await;
    assert_has!(goes_down(&link).await, "did not ask for and check this key");
    wire.challenge(Ok(())).await;
    wire.follow(&link).await;
}

#[tokio::test]
async fn a_refused_sign_in_tells_a_wrong_clock_from_a_wrong_url() {
    for (clock, cause) in
        [(1200, "s behind the relay's"), (-120, "s ahead of the relay's"), (0, "relay's own URL")]
    {
        let (mut stage, link) = Stage::with_link().await;
        stage.clock = clock;
        stage.accept().await.challenge(Err("auth-required: verification failed")).await;
        let error = link.ready().await.unwrap_err();
        assert_has!(error, cause);
        let told = error.message.split(' ').find_map(|word| word.parse::<i64>().ok()).unwrap_or(0);
        assert!((told - clock.abs()).abs() < 30, "{error}");
    }
}

#[tokio::test]
async fn a_relay_that_wants_a_federated_sign_in_is_named_as_the_cause() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    for (scheme, cause) in [("Nostr", "federated sign-in"), ("Basic", "cannot be reached")] {
        let (stage, link) = Stage::with_link().await;
        let (mut stream, _) = soon(stage.listener.accept()).await.unwrap();
        assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
        let head = format!("HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: {scheme}\r\n");
        let denial = format!("{head}Content-Length: 24\r\n\r\nauthentication required\n");
        stream.write_all(denial.as_bytes()).await.unwrap();
        assert_has!(link.ready().await.unwrap_err(), cause);
    }
}

#[tokio::test]
async fn a_request_with_no_eose_costs_the_connection() {
    let (mut stage, link) = Stage::with_link().await;
    let mut subscription = link.subscribe(in_channel(CHANNEL));
    let mut deaf = stage.admit().await;
    deaf.asked().await;
    skip(deadline::ANSWER).await;
    assert_has!(goes_down(&link).await, "left a request unanswered");
    let mention = message("hi");
    stage.admit().await.serve(std::slice::from_ref(&mention)).await;
    assert_eq!(next_event(&mut subscription).await, mention);
    goes_live(&mut subscription).await;
}

#[tokio::test]
async fn an_event_with_no_ok_is_sent_again_on_a_new_connection() {
    let (mut stage, link) = Stage::with_link().await;
    let reply = message("hi");
    let verdict = publishing(&link, &reply);
    let mut mute = stage.admit().await;
    mute.expect("EVENT").await;
    skip(deadline::ANSWER).await;
    let mut wire = stage.admit().await;
    assert_eq!(wire.judge("EVENT", Ok(())).await, reply);
    verdict.await.unwrap().unwrap();
}

#[tokio::test]
async fn silence_after_a_flood_of_notices_ends_at_the_ping_deadline() {
    let (mut stage, link) = Stage::with_link().await;
    let mut wire = stage.admit().await;
    let (mut subscription, id) = wire.follow(&link).await;
    for answers in [true, false] {
        for _ in 0..200 {
            wire.send(json!(["NOTICE", "rate-limited: too many concurrent requests"])).await;
        }
        wire.send(json!(["EVENT", id, message("still here")])).await;
        next_event(&mut subscription).await;
        skip(deadline::SILENCE).await;
        // The pong leaves only with this end's next read or write.
        assert!(soon(wire.0.next()).await.unwrap().unwrap().is_ping());
        if answers {
            wire.send(json!(["EVENT", id, message("awake")])).await;
            next_event(&mut subscription).await;
        }
        skip(deadline::ANSWER).await;
    }
    assert_has!(goes_down(&link).await, "left a ping unanswered");
    stage.admit().await.serve(&[message("later")]).await;
    assert_eq!(next_event(&mut subscription).await.content, "later");
}

#[tokio::test(start_paused = true)]
async fn without_a_connection_requests_fail_in_bounded_time() {
    let (_never_answers, link) = Stage::with_link().await;
    let Err(RequestError::Offline(error)) = soon(link.publish(&message("hi"))).await else {
        panic!("expected Offline")
    };
    assert_has!(error, link.url(), "beehive doctor");
    assert!(matches!(soon(link.query(in_channel(CHANNEL))).await, Err(RequestError::Offline(_))));
}

#[tokio::test]
async fn what_was_given_up_or_offered_while_offline_is_never_sent() {
    let (mut stage, link) = Stage::with_link().await;
    let mut wire = stage.accept().await;
    link.offer(message("typing"));
    assert!(link.publish(&message("given up")).now_or_never().is_none());
    drop(link.subscribe(in_channel(CHANNEL)));
    publishing(&link, &message("wanted"));
    wire.challenge(Ok(())).await;
    assert_eq!(wire.judge("EVENT", Ok(())).await.content, "wanted");
    wire.settle().await;
}

#[tokio::test]
async fn dropping_a_subscription_closes_it_and_dropping_the_last_clone_hangs_up() {
    let (mut stage, link) = Stage::with_link().await;
    let mut wire = stage.admit().await;
    let clone = link.clone();
    let (subscription, id) = wire.follow(&link).await;
    drop((subscription, link));
    assert_eq!(wire.read().await, Some(json!(["CLOSE", id])));
    let (mut subscription, _) = wire.follow(&clone).await;
    drop(clone);
    assert_eq!(wire.read().await, None);
    drop(wire);
    assert_eq!(soon(subscription.next()).await, None);
}
