//! Links against the embedded relay with Buzz's rate limits.

use beehive::model::buzz::message::{in_channel, post};
use beehive::model::{Attestation, Key};
use beehive::relay::embedded::{Server, Strictness};
use beehive::relay::{Link, channels};
use futures_util::FutureExt;
use nostr::Keys;

use super::wire::Wire;
use super::{goes_live, next_event};
use crate::assert_has;

#[tokio::test]
async fn an_owners_agents_share_a_channels_quota_and_a_link_makes_way_for_another_hosts() {
    let folder = tempfile::tempdir().unwrap();
    let database = folder.path().join("relay.db");
    let relay = Server::start(([127, 0, 0, 1], 0).into(), &database).await.unwrap();
    relay.imitate(Strictness { rate_limits: true, ..Default::default() }).await;
    let owner = Link::open(relay.url().clone(), Keys::generate(), None);
    let busy = channels::create(&owner, "busy").await.unwrap();
    let quiet = channels::create(&owner, "quiet").await.unwrap();
    let [here, others @ ..] = [(); 4].map(|()| {
        let keys = Keys::generate();
        let attestation = Attestation::new(owner.keys(), Key::of(&keys));
        Link::open(relay.url().clone(), keys, Some(attestation))
    });
    let mut heard = here.subscribe(in_channel(busy));
    goes_live(&mut heard).await;

    // Over bare sockets, so that this process counts only what it hears of them.
    for other in &others {
        other.ready().await.unwrap();
        let mut wire = Wire::signed_in(relay.url(), other.keys()).await;
        for number in 0..40 {
            let event = other.sign(post(busy, &number.to_string(), &[])).unwrap();
            wire.verdict("EVENT", &event).await.unwrap();
            next_event(&mut heard).await;
        }
    }
    let said = |channel, text| here.sign(post(channel, text, &[])).unwrap();
    let left_out = here.publish_if_room(&said(busy, "optional")).await.unwrap_err();
    assert_has!(left_out, "kept for answers");
    let mut wire = Wire::signed_in(relay.url(), here.keys()).await;
    let answer = said(busy, "answer");
    let refusal = wire.verdict("EVENT", &answer).await.unwrap_err();
    assert_has!(refusal, "rate-limited: quota exceeded; retry in ");

    // An answer that waits for one channel's quota holds up nothing in another.
    let mut waiting = Box::pin(here.publish(&answer));
    assert!((&mut waiting).now_or_never().is_none());
    here.publish(&said(quiet, "answer")).await.unwrap();
    here.publish_if_room(&said(quiet, "optional")).await.unwrap();
    assert!(waiting.now_or_never().is_none());
}
