use beehive::model::buzz::message::{
    Message, deletion, in_channel, in_thread, kind, post, reaction, reply, root_of,
};
use beehive::relay::{FRAME_LIMIT, wrap};
use nostr::{Filter, JsonUtil};
use serde_json::json;

use super::*;
use crate::assert_has;

fn marking(channel: Uuid, markers: &[(&Event, &str)]) -> EventBuilder {
    let tags = markers.iter().map(|(event, marker)| tag("e", [&event.id.to_hex(), "", marker]));
    post(channel, &Uuid::new_v4().to_string(), &[]).tags(tags)
}

#[tokio::test]
async fn a_resent_event_is_a_duplicate_and_an_altered_one_is_invalid() {
    let workspace = Workspace::new().await;
    let (author, channel) = workspace.founder().await;
    let mut event = accepted(&author, post(channel, "hi", &[]).tag(tag("settles", ["x"]))).await;
    assert_eq!(author.publish(&event).await.unwrap(), "duplicate:");
    assert_eq!(author.query(in_channel(channel)).await.unwrap(), [event.clone()]);
    event.content.push('!');
    assert_has!(format!("{:?}", author.publish(&event).await), "Rejected(\"invalid:");
}

#[tokio::test]
async fn stored_events_and_wraps_are_stamped_within_fifteen_minutes() {
    let workspace = Workspace::new().await;
    let (author, channel) = workspace.founder().await;
    for (skew, verdict) in [
        (-840, None),
        (890, None),
        (-910, Some(RequestError::TooOld)),
        (960, Some(RequestError::TooOld)),
    ] {
        for draft in [post(channel, "hi", &[]), draft(kind::WRAP, "x")] {
            let event = author.sign(draft.custom_created_at(shifted(skew))).unwrap();
            assert_eq!(author.publish(&event).await.err(), verdict, "{skew}");
        }
    }
}

#[tokio::test]
async fn kinds_are_allow_listed_and_each_has_its_form() {
    let workspace = Workspace::new().await;
    let (author, channel) = workspace.founder().await;
    for kind in [4, 13, 14, 10050, 31990, kind::CHANNEL, kind::CHANNEL_MEMBERS] {
        assert_eq!(
            rejected(&author, draft(kind, "")).await,
            "restricted: unknown event kind",
            "{kind}"
        );
    }
    assert_has!(rejected(&author, draft(kind::ADDED, "")).await, "relay-signed only");
    assert_has!(rejected(&author, draft(kind::MESSAGE, "hi")).await, "must include an h tag");
    assert_has!(rejected(&author, draft(kind::PROFILE, "{")).await, "must be valid JSON");
    assert_has!(rejected(&author, post(Uuid::new_v4(), "hi", &[])).await, "not a channel member");
    let rich = accepted(&author, draft(kind::RICH_MESSAGE, "hi").tag(tag("h", [channel]))).await;
    assert_eq!(author.query(in_channel(channel)).await.unwrap(), [rich]);
}

#[tokio::test]
async fn a_frame_of_the_limit_passes_and_one_byte_more_drops_the_socket() {
    let workspace = Workspace::new().await;
    let (author, channel) = workspace.founder().await;
    let sized = |text: usize| author.sign(post(channel, &"x".repeat(text), &[])).unwrap();
    let room = FRAME_LIMIT - json!(["EVENT", sized(0)]).to_string().len();
    author.publish(&sized(room)).await.unwrap();
    assert_has!(
        format!("{:?}", author.publish(&sized(room + 1)).await),
        "Rejected",
        FRAME_LIMIT + 1
    );
    let mut wire = workspace.wire(&author).await;
    wire.send(json!(["EVENT", sized(room + 1)])).await;
    assert_eq!(wire.read().await, None);
}

#[tokio::test]
async fn a_reply_needs_a_parent_in_its_channel_and_that_parents_root() {
    let workspace = Workspace::new().await;
    let (author, channel) = workspace.founder().await;
    let elsewhere = rooms::create(&author, "elsewhere").await.unwrap();
    let root = accepted(&author, marking(channel, &[])).await;
    let child = accepted(&author, marking(channel, &[(&root, "reply")])).await;
    accepted(&author, marking(channel, &[(&root, "root"), (&child, "reply")])).await;
    assert_has!(
        rejected(&author, marking(channel, &[(&child, "reply")])).await,
        "does not match thread ancestry"
    );
    assert_has!(
        rejected(&author, marking(elsewhere, &[(&root, "reply")])).await,
        "a different channel"
    );
    let unsent = author.sign(marking(channel, &[])).unwrap();
    assert_has!(
        rejected(&author, marking(channel, &[(&unsent, "reply")])).await,
        "reply parent not found"
    );
    accepted(&author, deletion(root.id)).await;
    assert_has!(
        rejected(&author, marking(channel, &[(&root, "reply")])).await,
        "reply parent not found"
    );
}

#[tokio::test]
async fn a_message_can_be_answered_however_it_marks_its_thread() {
    let workspace = Workspace::new().await;
    let (author, channel) = workspace.founder().await;
    let root = accepted(&author, marking(channel, &[])).await;
    let child = accepted(&author, marking(channel, &[(&root, "reply")])).await;
    let grandchild =
        accepted(&author, marking(channel, &[(&root, "root"), (&child, "reply")])).await;
    let unmarked = accepted(&author, marking(channel, &[(&root, "")])).await;
    for event in [&root, &child, &grandchild, &unmarked] {
        let thread = Message::read(event).unwrap().thread();
        let answer = accepted(&author, reply(thread, &event.id.to_hex(), &[])).await;
        assert!(author.query(in_thread(thread)).await.unwrap().contains(&answer));
        let expected = if event == &unmarked { &unmarked } else { &root };
        assert_eq!(author.query(root_of(thread)).await.unwrap(), std::slice::from_ref(expected));
    }
}

#[tokio::test]
async fn a_thread_is_at_most_a_hundred_deep() {
    let workspace = Workspace::new().await;
    let (author, channel) = workspace.founder().await;
    let root = accepted(&author, marking(channel, &[])).await;
    let mut last = root.clone();
    for _ in 0..100 {
        last = accepted(&author, marking(channel, &[(&root, "root"), (&last, "reply")])).await;
    }
    assert_has!(
        rejected(&author, marking(channel, &[(&root, "root"), (&last, "reply")])).await,
        "depth limit"
    );
}

#[tokio::test]
async fn authors_edit_and_delete_and_a_channels_owner_deletes_too() {
    let workspace = Workspace::new().await;
    let ((owner, channel), guest) = (workspace.founder().await, workspace.member().await);
    let owners = accepted(&owner, post(channel, "mine", &[])).await;
    let guests = accepted(&guest, post(channel, "yours", &[])).await;
    for attempt in [
        aimed(kind::EDIT, channel, owners.id),
        aimed(kind::DELETE_MESSAGE, channel, owners.id),
        deletion(owners.id),
    ] {
        assert_has!(rejected(&guest, attempt).await, "must be event author");
    }
    accepted(&guest, aimed(kind::EDIT, channel, guests.id)).await;
    accepted(&owner, aimed(kind::DELETE_MESSAGE, channel, guests.id)).await;
    assert_eq!(guest.publish(&guests).await.unwrap(), "duplicate:");
    assert_eq!(guest.query(in_channel(channel)).await.unwrap(), [owners]);
}

#[tokio::test]
async fn a_reaction_is_in_its_targets_channel_once_until_it_is_taken_back() {
    let workspace = Workspace::new().await;
    let (author, channel) = workspace.founder().await;
    let reactions = in_channel(channel).remove_kinds([9.into()]).kind(kind::REACTION.into());
    let message = accepted(&author, post(channel, "hi", &[])).await;
    let seen = |skew| reaction(message.id, "👀").custom_created_at(shifted(skew));
    let first = accepted(&author, seen(0)).await;
    let repeat = author.sign(seen(100)).unwrap();
    let verdict = workspace.wire(&author).await.verdict("EVENT", &repeat).await;
    assert_eq!(verdict.unwrap_err(), "duplicate: reaction already exists");
    author.publish(&repeat).await.unwrap();
    assert_eq!(author.query(reactions.clone()).await.unwrap(), std::slice::from_ref(&first));
    accepted(&author, deletion(first.id)).await;
    let again = accepted(&author, seen(200)).await;
    assert_eq!(author.query(reactions).await.unwrap(), [again]);
    assert_has!(
        rejected(&author, reaction(repeat.id, "+")).await,
        "reaction target event not found"
    );
}

#[tokio::test]
async fn the_newest_version_of_a_record_stays_and_within_a_second_the_lowest_id() {
    let workspace = Workspace::new().await;
    let author = workspace.member().await;
    let reader = workspace.member().await;
    for kind in [kind::PROFILE, kind::AGENT_PROFILE, kind::APP_DATA] {
        let at = shifted(0);
        let version = |n: u8, at| {
            author.sign(draft(kind, &n.to_string()).tag(tag("d", ["a"])).custom_created_at(at))
        };
        let mut tied = [1, 2, 3].map(|n| version(n, at).unwrap());
        tied.sort_by_key(|event| event.id);
        let [low, middle, high] = &tied;
        let old = version(4, at - 5).unwrap();
        let older = version(5, at - 9).unwrap();
        for (event, text) in
            [(&old, ""), (middle, ""), (&older, "duplicate:"), (high, "duplicate:"), (low, "")]
        {
            assert_eq!(author.publish(event).await.unwrap(), text, "{}", event.as_json());
        }
        let versions = Filter::new().kind(kind.into()).author(author.key().0);
        assert_eq!(reader.query(versions).await.unwrap(), std::slice::from_ref(low));
    }
    let other = accepted(&author, draft(kind::APP_DATA, "").tag(tag("d", ["b"]))).await;
    let records = Filter::new().kind(kind::APP_DATA.into()).author(author.key().0);
    assert_eq!(reader.query(records.clone()).await.unwrap().len(), 2);
    assert_eq!(reader.query(records.identifier("b")).await.unwrap(), [other]);
}

#[tokio::test]
async fn the_largest_wrap_waits_for_its_recipient_and_cannot_be_deleted() {
    let workspace = Workspace::new().await;
    let sender = workspace.member().await;
    let recipient = workspace.member().await;
    let text = "\0".repeat(wrap::LIMIT);
    let sealed = wrap::seal(sender.keys(), recipient.key(), &text).unwrap();
    sender.publish(&sealed).await.unwrap();
    for party in [&sender, &recipient] {
        assert_has!(rejected(party, deletion(sealed.id)).await, "must be event author");
    }
    let inbox = recipient.query(wrap::inbox(recipient.key(), 0)).await.unwrap();
    let opened: Vec<_> =
        inbox.iter().map(|sealed| wrap::open(recipient.keys(), sealed).unwrap()).collect();
    assert_eq!(opened, [(sender.key(), text)]);
}
