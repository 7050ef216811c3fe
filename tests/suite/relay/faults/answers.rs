use beehive::model::Key;
use beehive::model::buzz::message::{deletion, reaction};
use beehive::relay::{Priority, SubscriptionItem, channels, deadline};
use nostr::{Filter, Timestamp};
use tokio::time::Instant;

use super::*;
use crate::assert_has;

const SECOND: Duration = Duration::from_secs(1);

fn message_at(second: u64) -> Event {
    let draft = post(CHANNEL, "hi", &[]).custom_created_at(Timestamp::from(second));
    draft.sign_with_keys(&Keys::generate()).unwrap()
}

#[tokio::test]
async fn frames_wait_for_the_sign_in_and_go_again_when_told_auth_required() {
    let (mut stage, link) = Stage::with_link().await;
    let reply = message("hi");
    let mut subscription = link.subscribe(in_channel(CHANNEL));
    let verdict = publishing(&link, &reply);
    let mut wire = stage.admit().await;
    wire.judge("EVENT", Err("auth-required: not authenticated")).await;
    let id = wire.asked().await;
    wire.send(json!(["CLOSED", id, "auth-required: not authenticated"])).await;
    assert_eq!(wire.judge("EVENT", Ok(())).await, reply);
    wire.serve(&[]).await;
    verdict.await.unwrap().unwrap();
    goes_live(&mut subscription).await;

    // A second refusal on one connection means that the sign-in is lost.
    wire.send(json!(["CLOSED", id, "auth-required: not authenticated"])).await;
    assert_has!(goes_down(&link).await, "forgot the sign-in");
    stage.admit().await.serve(&[]).await;
    goes_live(&mut subscription).await;
}

#[tokio::test]
async fn a_rate_limited_frame_goes_again_after_the_time_that_the_relay_names() {
    let (mut stage, link) = Stage::with_link().await;
    let mut wire = stage.admit().await;
    let (reply, reason) = (message("hi"), "rate-limited: quota exceeded; retry in 15s");
    for refusal in [json!(["OK", reply.id, false, reason]), json!(["NOTICE", reason])] {
        let verdict = publishing(&link, &reply);
        wire.expect("EVENT").await;
        let refused = Instant::now();
        wire.send(refusal).await;
        wire.settle().await;
        link.offer(message("typing"));
        skip(14 * SECOND).await;
        assert_eq!(wire.judge("EVENT", Ok(())).await, reply);
        assert!(refused.elapsed() >= 15 * SECOND);
        verdict.await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_notice_that_refuses_a_reaction_holds_up_no_read() {
    let (mut stage, link) = Stage::with_link().await;
    let mut wire = stage.admit().await;
    publishing(&link, &link.sign(reaction(message("hi").id, "👀")).unwrap());
    wire.expect("EVENT").await;
    let mut subscription = link.subscribe(in_channel(CHANNEL));
    let id = wire.asked().await;
    wire.send(json!(["NOTICE", "rate-limited: quota exceeded; retry in 50s"])).await;
    wire.send(json!(["EOSE", id])).await;
    goes_live(&mut subscription).await;
}

#[tokio::test]
async fn a_refused_reaction_or_edit_holds_up_no_answer_and_goes_again_behind_it() {
    let (mut stage, link) = Stage::with_link().await;
    let mut wire = stage.admit().await;
    let later = Err("rate-limited: quota exceeded; retry in 15s");
    let (edit, answer) = (message("edit"), message("answer"));
    let seen = link.sign(reaction(answer.id, "👀")).unwrap();
    let (refusal, _) = tokio::join!(link.publish_if_room(&seen), wire.judge("EVENT", later));
    assert!(refusal.unwrap_err().is_rate_limited());
    let edited = publishing(&link.with_priority(Priority::Low), &edit);
    wire.judge("EVENT", later).await;
    wire.settle().await;

    // Neither of these is sent while the relay refuses their like.
    assert!(link.publish_if_room(&seen).await.unwrap_err().is_rate_limited());
    let removal = link.sign(deletion(seen.id)).unwrap();
    publishing(&link.with_priority(Priority::Lowest), &removal);
    let refused = Instant::now();
    publishing(&link, &answer);
    assert_eq!(wire.judge("EVENT", later).await, answer);
    assert!(refused.elapsed() < 14 * SECOND);
    wire.settle().await;
    skip(19 * SECOND).await;
    for event in [answer, edit, removal] {
        assert_eq!(wire.judge("EVENT", Ok(())).await, event);
    }
    edited.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_subscription_outlasts_a_rate_limit_and_the_relays_own_error() {
    let (mut stage, link) = Stage::with_link().await;
    let mut wire = stage.admit().await;
    let (mut subscription, id) = wire.follow(&link).await;
    for reason in ["rate-limited: quota exceeded; retry in 1s", "error: database error"] {
        wire.send(json!(["CLOSED", id, reason])).await;
        wire.serve(&[]).await;
        goes_live(&mut subscription).await;
    }
    let verdict = publishing(&link, &message("hi"));
    wire.judge("EVENT", Err("error: internal server error")).await;
    assert!(matches!(verdict.await.unwrap(), Err(RequestError::Offline(_))));
}

#[tokio::test]
async fn a_relay_that_only_ever_says_later_does_not_hold_a_caller_for_ever() {
    let (mut stage, link) = Stage::with_link().await;
    let verdict = publishing(&link, &message("hi"));
    let mut wire = stage.admit().await;
    wire.judge("EVENT", Err("rate-limited: quota exceeded; retry in 60s")).await;
    wire.settle().await;
    skip(deadline::REQUEST).await;
    assert_has!(format!("{:?}", verdict.await.unwrap()), "Offline", "took no request");
}

#[tokio::test]
async fn a_reply_is_not_held_up_by_a_flood_of_typing() {
    let (mut stage, link) = Stage::with_link().await;
    let mut wire = stage.admit().await;
    link.ready().await.unwrap();
    let typing = message("typing");
    (0..500).for_each(|_| link.offer(typing.clone()));
    let verdict = publishing(&link, &message("reply"));
    let mut offered = 0;
    while wire.judge("EVENT", Ok(())).await == typing {
        offered += 1;
    }
    assert!((1..=30).contains(&offered), "{offered}");
    verdict.await.unwrap().unwrap();
}

#[tokio::test]
async fn resubscribing_to_many_channels_stays_within_the_burst_limit() {
    let (mut stage, link) = Stage::with_link().await;
    let _subscriptions: Vec<_> =
        (0..51).map(|_| link.subscribe(in_channel(CHANNEL).limit(0))).collect();
    let start = Instant::now();
    let mut wire = stage.admit().await;
    for sent in 0..51 {
        if sent == 40 {
            skip(4 * SECOND).await;
        }
        wire.serve(&[]).await;
    }
    assert!(start.elapsed() > 5 * SECOND);
}

#[tokio::test]
async fn forged_unasked_and_malformed_frames_are_not_handed_out() {
    let (mut stage, link) = Stage::with_link().await;
    let mut wire = stage.admit().await;
    let (mut subscription, id) = wire.follow(&link).await;
    let mut altered = message("a");
    let mut misattributed = message("b");
    let sound = message("c");
    altered.content.push('!');
    misattributed.sig = sound.sig;
    let elsewhere = link.sign(post(Uuid::nil(), "d", &[])).unwrap();
    let nowhere = link.sign(beehive::model::buzz::message::draft(9, "e")).unwrap();
    let served = [altered, misattributed, elsewhere, nowhere, sound.clone()];
    for frame in [
        json!([]),
        json!(["EVENT"]),
        json!(["EVENT", id, { "tags": [[]] }]),
        json!(["OK", 1]),
        json!(7),
    ] {
        wire.send(frame).await;
    }
    for event in &served {
        wire.send(json!(["EVENT", id, event])).await;
    }
    assert_eq!(next_event(&mut subscription).await, sound);
    let (found, _) = tokio::join!(link.query(in_channel(CHANNEL)), wire.serve(&served));
    assert_eq!(found.unwrap(), [sound]);
}

#[tokio::test]
async fn a_slow_reader_holds_nothing_up_and_is_told_of_its_gap() {
    let (mut stage, link) = Stage::with_link().await;
    let mut wire = stage.admit().await;
    let (mut slow, id) = wire.follow(&link).await;
    let frame = json!(["EVENT", id, message("hi")]);
    for _ in 0..Link::BACKLOG + 10 {
        wire.send(frame.clone()).await;
    }
    assert_eq!(wire.read().await, Some(json!(["CLOSE", id])));
    let _quick = wire.follow(&link).await;
    for _ in 1..Link::BACKLOG {
        next_event(&mut slow).await;
    }
    let (heard, _) = tokio::join!(slow.next(), wire.serve(&[]));
    assert_eq!(heard, Some(SubscriptionItem::Live));
}

#[tokio::test]
async fn a_query_that_is_cut_short_starts_again() {
    let (mut stage, link) = Stage::with_link().await;
    let whole = [message("whole")];
    let relay = async {
        let mut first = stage.admit().await;
        let id = first.asked().await;
        first.send(json!(["EVENT", id, message("since deleted")])).await;
        drop(first);
        let mut second = stage.admit().await;
        second.serve(&whole).await;
        second
    };
    assert_eq!(tokio::join!(link.query(in_channel(CHANNEL)), relay).0.unwrap(), whole);
}

#[tokio::test]
async fn paging_goes_on_past_a_second_that_the_relay_cannot_show_whole() {
    let (mut stage, link) = Stage::with_link().await;
    let crowded = message_at(100);
    let earlier = message_at(99);
    let relay = async {
        let mut wire = stage.admit().await;
        for size in [Link::PAGE, Link::PAGE, 900] {
            wire.serve(&vec![crowded.clone(); size]).await;
            wire.expect("CLOSE").await;
        }
        wire.serve(std::slice::from_ref(&earlier)).await;
        wire
    };
    assert_eq!(
        tokio::join!(link.query_all(in_channel(CHANNEL)), relay).0.unwrap(),
        [earlier, crowded]
    );
}

#[tokio::test]
async fn a_backdated_event_that_comes_live_does_not_move_the_next_page() {
    let (mut stage, link) = Stage::with_link().await;
    let mut page = vec![message_at(100); Link::PAGE];
    page.insert(0, message_at(1));
    let relay = async {
        let mut wire = stage.admit().await;
        wire.serve(&page).await;
        wire.expect("CLOSE").await;
        wire.serve(&[message_at(50)]).await;
        wire
    };
    let found = tokio::join!(link.query_all(in_channel(CHANNEL)), relay).0.unwrap();
    assert_eq!(
        found.iter().map(|event| event.created_at.as_secs()).collect::<Vec<_>>(),
        [1, 50, 100]
    );
}

#[tokio::test]
async fn no_more_history_is_asked_for_at_once_than_the_relay_can_queue() {
    let (mut stage, link) = Stage::with_link().await;
    let _subscriptions = [(); 3].map(|()| link.subscribe(in_channel(CHANNEL)));
    let mut wire = stage.admit().await;
    let first = wire.asked().await;
    wire.asked().await;
    wire.settle().await;
    wire.send(json!(["EOSE", first])).await;
    wire.asked().await;
}

#[tokio::test]
async fn a_filter_over_the_frame_limit_is_refused_without_being_sent() {
    let (mut stage, link) = Stage::with_link().await;
    let mut wire = stage.admit().await;
    assert_has!(
        link.query(Filter::new().search("x".repeat(70_000))).await.unwrap_err(),
        "65536 bytes"
    );
    wire.settle().await;
}

#[tokio::test]
async fn a_dm_is_opened_anew_when_the_answer_that_named_it_was_lost() {
    let (mut stage, link) = Stage::with_link().await;
    let relay = async {
        stage.admit().await.expect("EVENT").await;
        let mut wire = stage.admit().await;
        for text in [
            "duplicate: already processed".into(),
            format!("response:{}", json!({ "channel_id": CHANNEL })),
        ] {
            let id = wire.expect("EVENT").await[1]["id"].clone();
            wire.send(json!(["OK", id, true, text])).await;
        }
        wire
    };
    assert_eq!(
        tokio::join!(channels::open_dm(&link, Key::of(&Keys::generate())), relay).0,
        Ok(CHANNEL)
    );
}
