//! The embedded relay's rules for what passes between an agent and its owner.

use beehive::model::buzz::message::{draft, keys, kind, tag};
use beehive::model::{Attestation, Key};
use beehive::relay::embedded::Server;
use beehive::relay::{Link, RequestError};
use nostr::{Event, EventBuilder, Filter, Keys, Tag};

use super::{goes_live, next_event};
use crate::assert_has;

/// An owner, its agent and a stranger, each signed in.
async fn people(folder: &tempfile::TempDir) -> (Server, [Link; 3]) {
    let database = folder.path().join("relay.db");
    let server = Server::start(([127, 0, 0, 1], 0).into(), &database).await.unwrap();
    let (owner, agent) = (Keys::generate(), Keys::generate());
    let attestation = Attestation::new(&owner, Key::of(&agent));
    let links = [(owner, None), (agent, Some(attestation)), (Keys::generate(), None)]
        .map(|(keys, attestation)| Link::open(server.url().clone(), keys, attestation));
    for link in &links {
        link.ready().await.unwrap();
    }
    (server, links)
}

async fn send(author: &Link, draft: EventBuilder) -> Result<Event, String> {
    let event = author.sign(draft).unwrap();
    author.publish(&event).await.map(|_| event).map_err(|error| error.to_string())
}

/// The relay sees only the length of what is encrypted.
fn sealed(kind: u16, to: &Link, agent: &Link) -> EventBuilder {
    draft(kind, &"A".repeat(132))
        .tags([tag("p", [to.key().hex()]), tag("agent", [agent.key().hex()])])
}

#[tokio::test]
async fn frames_and_usage_pass_only_between_an_agent_and_its_owner() {
    let folder = tempfile::tempdir().unwrap();
    let (_server, [owner, agent, stranger]) = &people(&folder).await;
    let of = |kind: u16, reader: &Link| Filter::new().kind(kind.into()).pubkey(reader.key().0);
    for (from, to, frame) in [(agent, owner, "telemetry"), (owner, agent, "control")] {
        let mut frames = to.subscribe(of(kind::OBSERVER, to));
        goes_live(&mut frames).await;
        let typed = |to, frame| sealed(kind::OBSERVER, to, agent).tag(tag("frame", [frame]));
        send(from, typed(to, "unknown")).await.unwrap();
        let sent = send(from, typed(to, frame)).await.unwrap();
        assert_eq!(next_event(&mut frames).await, sent);
        let (from, to) = if frame == "control" { (stranger, agent) } else { (agent, stranger) };
        assert_has!(send(from, typed(to, frame)).await.unwrap_err(), "not authorized");
    }

    let usage = send(agent, sealed(kind::TURN_USAGE, owner, agent)).await.unwrap();
    for (author, draft, why) in [
        (agent, sealed(kind::TURN_USAGE, stranger, agent), "registered owner"),
        (stranger, sealed(kind::TURN_USAGE, owner, agent), "must equal event pubkey"),
        (agent, sealed(kind::TURN_USAGE, owner, agent).tag(tag("h", ["x"])), "`h` tag"),
    ] {
        assert_has!(send(author, draft).await.unwrap_err(), why);
    }
    for reader in [agent, stranger] {
        assert_eq!(reader.query(Filter::new().id(usage.id)).await, Ok(vec![]));
        for kind in [kind::OBSERVER, kind::TURN_USAGE] {
            assert!(matches!(reader.query(of(kind, owner)).await, Err(RequestError::Rejected(_))));
        }
    }
    assert_eq!(owner.query(of(kind::TURN_USAGE, owner)).await, Ok(vec![usage]));
}

#[tokio::test]
async fn an_identity_is_archived_by_itself_or_its_owner() {
    let folder = tempfile::tempdir().unwrap();
    let (_server, [owner, agent, stranger]) = &people(&folder).await;
    let request = |kind| {
        let about = [Tag::protected(), Tag::public_key(agent.key().0)];
        draft(kind, "").tags(about).allow_self_tagging()
    };
    let claimed =
        |kind, by: &Link| request(kind).tag(Attestation::new(by.keys(), agent.key()).tag());
    let archived = async || {
        let list = stranger.query(Filter::new().kind(kind::ARCHIVED_LIST.into())).await.unwrap();
        list.iter().flat_map(keys).collect::<Vec<_>>()
    };
    send(agent, draft(kind::PROFILE, "{}")).await.unwrap();
    let refusal = send(stranger, claimed(kind::ARCHIVE, stranger)).await.unwrap_err();
    assert_has!(refusal, "no longer attests");
    send(agent, request(kind::ARCHIVE)).await.unwrap();
    assert_eq!(archived().await, [agent.key()]);
    send(owner, claimed(kind::UNARCHIVE, owner)).await.unwrap();
    assert_eq!(archived().await, []);
}
