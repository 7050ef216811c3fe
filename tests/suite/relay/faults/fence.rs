use std::sync::Arc;

use beehive::model::ErrorKind;
use beehive::relay::{Fence, FenceRecord};

use super::*;
use crate::assert_has;

async fn fenced() -> (Stage, Link) {
    let stage = Stage::new().await;
    let judge = |event: &Event| match event.content.as_str() {
        "moved" => FenceRecord::Newer,
        "here" => FenceRecord::Own,
        _ => FenceRecord::Other,
    };
    let fence =
        Fence { filter: in_channel(CHANNEL), judge: Arc::new(judge), on_missing: Arc::new(|| ()) };
    let link = Link::open_fenced(stage.url.clone(), Keys::generate(), None, fence);
    (stage, link)
}

#[tokio::test]
async fn on_every_connection_nothing_leaves_before_the_fence_is_read() {
    let (mut stage, link) = fenced().await;
    let mut forged = message("here");
    forged.content = "moved".into();
    for text in ["first", "second"] {
        let verdict = publishing(&link, &message(text));
        let mut wire = stage.admit().await;
        let id = wire.asked().await;
        wire.send(json!(["EVENT", id, message("here")])).await;
        wire.send(json!(["EVENT", id, forged])).await;
        link.offer(message("typing"));
        wire.settle().await;
        assert_ne!(*link.state().borrow(), LinkState::Connected);
        wire.send(json!(["EOSE", id])).await;
        assert_eq!(wire.judge("EVENT", Ok(())).await.content, text);
        verdict.await.unwrap().unwrap();
        link.ready().await.unwrap();
        drop(wire);
        goes_down(&link).await;
    }
}

#[tokio::test]
async fn a_stored_record_that_says_no_closes_the_link_with_nothing_said() {
    let (mut stage, link) = fenced().await;
    let verdict = publishing(&link, &message("reply"));
    let mut subscription = link.subscribe(in_channel(CHANNEL));
    let mut wire = stage.admit().await;
    let id = wire.asked().await;
    wire.send(json!(["EVENT", id, message("moved")])).await;
    assert_eq!(wire.read().await, None);
    assert!(
        matches!(verdict.await.unwrap(), Err(RequestError::Offline(error)) if error.kind == ErrorKind::Refused)
    );
    assert_eq!(soon(subscription.next()).await, None);
}

#[tokio::test]
async fn a_live_record_that_says_no_closes_the_link_too() {
    let (mut stage, link) = fenced().await;
    let mut wire = stage.admit().await;
    let id = wire.serve(&[message("here")]).await;
    link.ready().await.unwrap();
    wire.send(json!(["EVENT", id, message("moved")])).await;
    assert_has!(goes_down(&link).await, "no longer speaks");
    assert!(matches!(link.publish(&message("reply")).await, Err(RequestError::Offline(_))));
    assert_eq!(wire.read().await, None);
}

#[tokio::test]
async fn a_fence_that_cannot_be_read_lets_nothing_through() {
    let (mut stage, link) = fenced().await;
    publishing(&link, &message("reply"));
    let mut wire = stage.admit().await;
    let id = wire.asked().await;
    wire.send(json!(["CLOSED", id, "error: database error"])).await;
    assert_eq!(wire.read().await, None);
    assert_has!(goes_down(&link).await, "stays silent", "database error");

    // A relay that leaves the link's own record out would leave a newer one out too.
    let mut wire = stage.admit().await;
    wire.serve(&[message("older")]).await;
    wire.settle().await;
    skip(Duration::from_secs(5)).await;
    assert_eq!(wire.read().await, None);

    let mut wire = stage.admit().await;
    assert_has!(goes_down(&link).await, "stays silent", "hidden or lost");
    let id = wire.serve(&[]).await;
    wire.settle().await;
    wire.send(json!(["EVENT", id, message("here")])).await;
    assert_eq!(wire.judge("EVENT", Ok(())).await.content, "reply");
}
