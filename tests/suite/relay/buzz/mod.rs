//! The rules that Buzz and the embedded relay share.

mod admission;
mod assignments;
mod channels;
mod events;
mod reading;

use beehive::model::buzz::message::{draft, tag};
use beehive::model::{Attestation, Key, RelayUrl};
use beehive::relay::embedded::{Options, Server};
use beehive::relay::{Link, RequestError, channels as rooms};
use nostr::{Event, EventBuilder, EventId, Keys, Timestamp};
use tempfile::TempDir;
use uuid::Uuid;

use super::wire::Wire;

/// A members-only relay. A real one is shared, so each test makes its own keys and channels.
struct Workspace {
    url: RelayUrl,
    admin: Link,
    embedded: Option<(Server, TempDir)>,
}

impl Workspace {
    async fn new() -> Self {
        if let Ok(url) = std::env::var("BUZZ_TEST_RELAY") {
            let admin = Keys::parse(&std::env::var("BUZZ_TEST_ADMIN").unwrap()).unwrap();
            let url: RelayUrl = url.parse().unwrap();
            return Self { admin: Link::open(url.clone(), admin, None), url, embedded: None };
        }
        let folder = tempfile::tempdir().unwrap();
        let admin = Keys::generate();
        let options = Options { url: None, admin: Some(Key::of(&admin)) };
        let database = folder.path().join("relay.db");
        let server =
            Server::start_with(([127, 0, 0, 1], 0).into(), &database, options).await.unwrap();
        let url = server.url().clone();
        Self { admin: Link::open(url.clone(), admin, None), url, embedded: Some((server, folder)) }
    }

    async fn member(&self) -> Link {
        let keys = Keys::generate();
        rooms::admit(&self.admin, Key::of(&keys)).await.unwrap();
        Link::open(self.url.clone(), keys, None)
    }

    /// A member, and an open channel that it made.
    async fn founder(&self) -> (Link, Uuid) {
        let member = self.member().await;
        let channel = rooms::create(&member, "general").await.unwrap();
        (member, channel)
    }

    async fn wire(&self, member: &Link) -> Wire {
        Wire::signed_in(&self.url, member.keys()).await
    }
}

fn agent_of(owner: &Link) -> Link {
    let keys = Keys::generate();
    let attestation = Attestation::new(owner.keys(), Key::of(&keys));
    Link::open(owner.url().clone(), keys, Some(attestation))
}

async fn accepted(author: &Link, draft: EventBuilder) -> Event {
    let event = author.sign(draft).unwrap();
    assert_eq!(author.publish(&event).await.as_deref(), Ok(""));
    event
}

async fn rejected(author: &Link, draft: EventBuilder) -> String {
    match author.publish(&author.sign(draft).unwrap()).await {
        Err(RequestError::Rejected(reason)) => reason,
        other => panic!("expected a rejection, not {other:?}"),
    }
}

/// An edit or a deletion.
fn aimed(kind: u16, channel: Uuid, target: EventId) -> EventBuilder {
    draft(kind, "").tags([tag("h", [channel]), tag("e", [target])])
}

fn shifted(seconds: i64) -> Timestamp {
    Timestamp::now().as_secs().strict_add_signed(seconds).into()
}
