use beehive::model::buzz::message::{Thread, in_channel, kind, post, presence, reaction, typing};
use beehive::relay::{SubscriptionItem, wrap};
use futures_util::future::join_all;
use nostr::Filter;
use serde_json::json;

use super::super::{goes_live, next_event, soon};
use super::*;
use crate::assert_has;

#[tokio::test]
async fn live_channel_events_reach_only_a_request_for_that_one_channel() {
    let workspace = Workspace::new().await;
    let (author, channel) = workspace.founder().await;
    let other = rooms::create(&author, "other").await.unwrap();
    let own = json!({ "kinds": [9], "authors": [author.key().hex()] });
    let cases = [
        (vec![json!(in_channel(channel))], true),
        (vec![json!({ "#h": [channel] })], true),
        (vec![own.clone()], false),
        (vec![json!({ "kinds": [9], "#h": [channel, other] })], false),
        (vec![json!(in_channel(channel)), json!(in_channel(other))], false),
        (vec![json!(in_channel(channel)), own], false),
    ];
    let mut last = accepted(&author, post(channel, "stored", &[])).await;
    for (filters, live) in cases {
        let mut wire = workspace.wire(&author).await;
        assert!(wire.request("a", &filters).await.unwrap().contains(&last), "{filters:?}");
        last = accepted(&author, post(channel, &format!("{filters:?}"), &[])).await;
        assert_eq!(wire.delivered().await.contains(&last), live, "{filters:?}");
    }
}

#[tokio::test]
async fn wraps_and_notices_are_read_only_by_the_key_that_they_name() {
    let workspace = Workspace::new().await;
    let member = workspace.member().await;
    let me = member.key().hex();
    let other = workspace.admin.key().hex();
    let mut wire = workspace.wire(&member).await;
    for kinds in [json!([1059]), json!([9, 44100]), json!([44101]), json!(null)] {
        for keys in [json!([other]), json!([me, other]), json!([])] {
            let refusal =
                wire.request("a", &[json!({ "kinds": kinds, "#p": keys })]).await.unwrap_err();
            assert_has!(refusal, "restricted: p-gated");
        }
        assert_has!(
            wire.request("a", &[json!({ "kinds": kinds })]).await.unwrap_err(),
            "restricted: p-gated"
        );
        let own = wire.request("a", &[json!({ "kinds": kinds, "#p": [me] })]).await.unwrap();
        let found: Vec<_> = own.iter().map(|event| event.kind.as_u16()).collect();
        assert_eq!(found, if kinds.is_null() { vec![kind::ADMITTED] } else { vec![] });
    }
    let mut foreign = member.subscribe(wrap::inbox(workspace.admin.key(), 0));
    assert!(
        matches!(soon(foreign.next()).await, Some(SubscriptionItem::Closed(why)) if why.starts_with("restricted:"))
    );
    assert_eq!(soon(foreign.next()).await, None);
}

#[tokio::test]
async fn limit_zero_is_live_only_and_since_hides_backdated_events_even_live() {
    let workspace = Workspace::new().await;
    let member = workspace.member().await;
    let to_member = |skew| {
        draft(kind::WRAP, "x").tag(tag("p", [member.key().hex()])).custom_created_at(shifted(skew))
    };
    accepted(&workspace.admin, to_member(0)).await;
    let mut inbox = member.subscribe(wrap::inbox(member.key(), shifted(-10).as_secs()).limit(0));
    goes_live(&mut inbox).await;
    accepted(&workspace.admin, to_member(-600)).await;
    let fresh = accepted(&workspace.admin, to_member(600)).await;
    assert_eq!(next_event(&mut inbox).await, fresh);
}

#[tokio::test]
async fn typing_presence_and_reactions_are_heard_and_only_reactions_are_kept() {
    let workspace = Workspace::new().await;
    let (member, channel) = workspace.founder().await;
    let agent = agent_of(&member);
    let root = accepted(&member, post(channel, "hi", &[])).await.id;
    let signs = Filter::new()
        .kinds([kind::TYPING, kind::PRESENCE, kind::REACTION].map(Into::into))
        .author(agent.key().0);
    let mut inside = member
        .subscribe(signs.clone().custom_tag(beehive::model::buzz::message::CHANNEL_TAG, channel));
    let mut outside = member.subscribe(signs.clone());
    goes_live(&mut inside).await;
    goes_live(&mut outside).await;
    agent.ready().await.unwrap();
    let drafts = [typing(Thread { channel, root }), reaction(root, "👀"), presence(true)];
    let [typed, seen, online] = drafts.map(|draft| agent.sign(draft).unwrap());
    for event in [typed, seen.clone()] {
        agent.offer(event.clone());
        assert_eq!(next_event(&mut inside).await, event);
    }
    // The last words of a link that is dropped still arrive.
    agent.offer(online.clone());
    drop(agent);
    assert_eq!(next_event(&mut outside).await, online);
    assert_eq!(member.query(signs).await.unwrap(), [seen]);
}

#[tokio::test]
async fn a_request_has_ten_filters_and_an_id_of_256_bytes() {
    let workspace = Workspace::new().await;
    let mut wire = workspace.wire(&workspace.admin).await;
    let filter = json!({ "kinds": [1], "limit": 0 });
    assert_eq!(wire.request(&"a".repeat(256), &vec![filter.clone(); 10]).await, Ok(vec![]));
    wire.send(json!(["REQ", "a".repeat(257), filter])).await;
    wire.expect("NOTICE").await;
    wire.send([json!("REQ"), json!("a")].into_iter().chain(vec![filter; 11]).collect()).await;
    wire.expect("NOTICE").await;
}

#[tokio::test]
async fn a_connection_has_1024_subscriptions() {
    let workspace = Workspace::new().await;
    let mut wire = workspace.wire(&workspace.admin).await;
    let filter = [json!({ "kinds": [1], "limit": 0 })];
    for name in 0..1024 {
        wire.request(&name.to_string(), &filter).await.unwrap();
    }
    assert_eq!(wire.request("more", &filter).await.unwrap_err(), "error: too many subscriptions");
    wire.send(json!(["CLOSE", "0"])).await;
    wire.expect("CLOSED").await;
    wire.request("more", &filter).await.unwrap();
}

#[tokio::test]
async fn paging_reads_past_the_history_limit_and_through_a_crowded_second() {
    let workspace = Workspace::new().await;
    let (author, channel) = workspace.founder().await;
    let mut wire = workspace.wire(&author).await;
    let start = shifted(-100);
    let mut all = Vec::new();
    for (second, count) in [(0, 150), (1, 899), (2, 2)] {
        for n in 0..count {
            let message = post(channel, &n.to_string(), &[]).tag(tag("t", [second]));
            all.push(author.sign(message.custom_created_at(start + second)).unwrap());
            wire.verdict("EVENT", all.last().unwrap()).await.unwrap();
        }
    }
    all.sort_by_key(|event| (event.created_at, event.id));
    let messages = in_channel(channel);
    // The fullest answer is the newest thousand, and leaves no room for its EOSE.
    wire.send(json!(["REQ", "a", messages.clone().limit(5000)])).await;
    for _ in 0..1000 {
        wire.expect("EVENT").await;
    }
    assert!(author.query_all(messages.clone()).await.unwrap() == all);
    assert_eq!(author.query_all(messages.clone().limit(2)).await.unwrap(), all[all.len() - 2..]);
    // The limit counts events before their `t` tag is looked at.
    assert_eq!(author.query(messages.clone().hashtag("0")).await.unwrap(), []);
    assert!(author.query_all(messages.clone().hashtag("0")).await.unwrap() == all[..150]);
    // Together these would overflow the relay's queue for one client.
    for page in join_all((0..8).map(|_| author.query(messages.clone()))).await {
        assert_eq!(page.unwrap().len(), Link::PAGE);
    }
}
