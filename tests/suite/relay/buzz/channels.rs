use beehive::model::buzz::message::{channel_of, in_channel, kind, post};
use beehive::relay::SubscriptionItem;
use beehive::relay::channels::Channel;

use super::super::{goes_live, next_event, soon};
use super::*;
use crate::assert_has;

#[tokio::test]
async fn adding_removing_and_adding_again_each_apply_at_once() {
    let workspace = Workspace::new().await;
    let (owner, kept) = workspace.founder().await;
    let agent = agent_of(&owner);
    let id = rooms::create_private(&owner, "Plans").await.unwrap();
    let mut changes = agent.subscribe(rooms::changes(agent.key()));
    let mut other = agent.subscribe(in_channel(kept));
    goes_live(&mut changes).await;
    goes_live(&mut other).await;
    let mut told = async |kind: u16| {
        let notice = next_event(&mut changes).await;
        assert_eq!((notice.kind.as_u16(), channel_of(&notice)), (kind, Some(id)));
    };
    for round in ["first", "second"] {
        rooms::add(&owner, id, agent.key()).await.unwrap();
        told(kind::ADDED).await;
        let mut found = rooms::of(&agent, agent.key()).await.unwrap();
        let mut members = vec![owner.key(), agent.key()];
        members.sort();
        found[0].members.sort();
        assert_eq!(
            found,
            [Channel { id, name: "Plans".into(), private: true, members, ..Channel::default() }]
        );
        let mut messages = agent.subscribe(in_channel(id).limit(0));
        goes_live(&mut messages).await;
        let said = accepted(&owner, post(id, round, &[])).await;
        assert_eq!(next_event(&mut messages).await, said);

        rooms::remove(&owner, id, agent.key()).await.unwrap();
        told(kind::REMOVED).await;
        assert_eq!(
            soon(messages.next()).await,
            Some(SubscriptionItem::Closed("restricted: channel access revoked".into()))
        );
        assert_eq!(rooms::of(&agent, agent.key()).await.unwrap(), []);
    }
    // A reconnect would have put a `Live` before this.
    let said = accepted(&owner, post(kept, "still here", &[])).await;
    assert_eq!(next_event(&mut other).await, said);
}

#[tokio::test]
async fn an_outsider_can_use_an_open_channel_and_nothing_of_a_private_one() {
    let workspace = Workspace::new().await;
    let ((owner, open), outsider) = (workspace.founder().await, workspace.member().await);
    let private = rooms::create_private(&owner, "plans").await.unwrap();
    let secret = accepted(&owner, post(private, "secret", &[outsider.key()])).await;
    let said = accepted(&outsider, post(open, "hi", &[])).await;
    assert_eq!(outsider.query(in_channel(open)).await.unwrap(), [said]);

    let barred = "restricted: not a channel member";
    assert_eq!(rejected(&outsider, post(private, "hi", &[])).await, barred);
    assert_eq!(rejected(&outsider, draft(kind::TYPING, "").tag(tag("h", [private]))).await, barred);
    assert_has!(outsider.query(in_channel(private)).await.unwrap_err(), barred);
    assert_has!(rooms::add(&outsider, private, outsider.key()).await.unwrap_err(), barred);
    for filter in [
        nostr::Filter::new().id(secret.id),
        nostr::Filter::new().kind(secret.kind).pubkey(outsider.key().0),
    ] {
        assert_eq!(outsider.query(filter).await.unwrap(), []);
    }
    let visible = rooms::of(&outsider, owner.key()).await.unwrap();
    assert_eq!(visible.iter().map(|channel| channel.id).collect::<Vec<_>>(), [open]);
}

#[tokio::test]
async fn a_member_is_removed_by_the_channels_owner_its_own_owner_or_itself() {
    let workspace = Workspace::new().await;
    let ((founder, channel), owner) = (workspace.founder().await, workspace.member().await);
    let agent = agent_of(&owner);
    agent.ready().await.unwrap();
    for key in [owner.key(), agent.key()] {
        rooms::add(&founder, channel, key).await.unwrap();
    }
    assert_has!(
        rooms::remove(&agent, channel, owner.key()).await.unwrap_err(),
        "actor not authorized"
    );
    assert_has!(
        rooms::remove(&founder, channel, founder.key()).await.unwrap_err(),
        "cannot remove the last owner"
    );
    rooms::remove(&owner, channel, agent.key()).await.unwrap();
    rooms::remove(&owner, channel, owner.key()).await.unwrap();
    assert_eq!(rooms::of(&founder, founder.key()).await.unwrap()[0].members, [founder.key()]);
}

#[tokio::test]
async fn an_owner_only_agent_is_added_by_the_owner_that_admitted_it() {
    let workspace = Workspace::new().await;
    let ((owner, channel), teammate) = (workspace.founder().await, workspace.member().await);
    let policy = || draft(kind::AGENT_PROFILE, r#"{"channel_add_policy":"owner_only"}"#);
    let agent = agent_of(&owner);
    accepted(&agent, policy()).await;
    assert_has!(
        rooms::add(&teammate, channel, agent.key()).await.unwrap_err(),
        "only the agent owner"
    );
    rooms::add(&owner, channel, agent.key()).await.unwrap();

    // A key that is a member itself has no owner on record, whatever it shows.
    let attestation = Attestation::new(owner.keys(), teammate.key());
    accepted(
        &Link::open(workspace.url.clone(), teammate.keys().clone(), Some(attestation)),
        policy(),
    )
    .await;
    assert_has!(
        rooms::add(&owner, channel, teammate.key()).await.unwrap_err(),
        "agent has no owner set",
        "BUZZ_ALLOW_NIP_OA_AUTH"
    );
}

#[tokio::test]
async fn a_dm_is_one_private_channel_for_both_and_the_peer_is_told() {
    let workspace = Workspace::new().await;
    let owner = workspace.member().await;
    let agent = agent_of(&owner);
    let mut changes = agent.subscribe(rooms::changes(agent.key()));
    goes_live(&mut changes).await;
    let dm = rooms::open_dm(&owner, agent.key()).await.unwrap();
    assert_eq!(channel_of(&next_event(&mut changes).await), Some(dm));
    assert_eq!(rooms::open_dm(&owner, agent.key()).await, Ok(dm));
    assert_eq!(rooms::open_dm(&agent, owner.key()).await, Ok(dm));
    let [channel] = &rooms::of(&agent, agent.key()).await.unwrap()[..] else {
        panic!("expected one channel")
    };
    assert_eq!(
        (channel.id, channel.dm, channel.private, channel.members.len()),
        (dm, true, true, 2)
    );
    assert_has!(workspace.admin.query(in_channel(dm)).await.unwrap_err(), "not a channel member");
}

#[tokio::test]
async fn a_channel_needs_a_name_and_an_id_of_its_own() {
    let workspace = Workspace::new().await;
    let (owner, channel) = workspace.founder().await;
    assert_has!(rooms::create(&owner, " ").await.unwrap_err(), "channel name is required");
    rooms::create(&owner, &"é".repeat(rooms::NAME_LIMIT)).await.unwrap();
    assert_has!(
        rooms::create(&owner, &"é".repeat(rooms::NAME_LIMIT + 1)).await.unwrap_err(),
        "error:"
    );
    let again = workspace
        .admin
        .sign(draft(kind::CREATE_CHANNEL, "").tags([tag("h", [channel]), tag("name", ["x"])]));
    let verdict = workspace.wire(&workspace.admin).await.verdict("EVENT", &again.unwrap()).await;
    assert_eq!(verdict.unwrap_err(), "duplicate: channel already exists");
    assert_eq!(rooms::find(&owner, " #GENERAL ").await.unwrap().id, channel);
    let twin = rooms::create(&owner, "General").await.unwrap();
    assert_has!(rooms::find(&owner, "general").await.unwrap_err(), channel, twin);
    assert_eq!(
        rooms::find(&owner, &twin.to_string().to_uppercase()).await.unwrap().name,
        "General"
    );
    assert_has!(rooms::find(&owner, "plans").await.unwrap_err(), "`plans`", "beehive channel list");
}
