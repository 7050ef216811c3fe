//! What an agent's key can still do, in the hands of whoever has a copy.

use beehive::model::buzz::message::{self, keys, kind};
use beehive::model::{Attestation, Key};
use beehive::relay::{Link, channels};
use nostr::{Filter, Keys, Kind};
use uuid::Uuid;

use super::{Computer, Member};

impl Computer {
    /// The agent's key, signed in with the owner's attestation, which is public.
    pub async fn copy_of(&self, agent: &str, owner: &Member) -> Member {
        let keys = Keys::parse(self.ok(&["export-key", "--agent", agent]).await.trim()).unwrap();
        let attestation = Attestation::new(owner.link.keys(), Key::of(&keys));
        Member { link: Link::open(owner.link.url().clone(), keys, Some(attestation)) }
    }
}

impl Member {
    /// Whether it can read, and whether it can post, in a channel that has messages.
    pub async fn access_to(&self, channel: Uuid) -> [bool; 2] {
        let read = self.link.query(message::in_channel(channel)).await;
        let post = message::post(channel, &Uuid::new_v4().to_string(), &[]);
        let posted = self.link.publish(&self.link.sign(post).unwrap()).await;
        [read.is_ok_and(|found| !found.is_empty()), posted.is_ok()]
    }

    pub async fn is_archived(&self) -> bool {
        let list = self.link.query(Filter::new().kind(Kind::from(kind::ARCHIVED_LIST))).await;
        list.unwrap().last().is_some_and(|list| keys(list).any(|key| key == self.key()))
    }

    /// It is in no channel and no list, and shut out of these private channels.
    pub async fn assert_is_out(&self, private: &[Uuid]) {
        assert_eq!(channels::of(&self.link, self.key()).await.unwrap(), []);
        for channel in private {
            assert_eq!(self.access_to(*channel).await, [false; 2]);
        }
        let of_kind = |kind: u16| Filter::new().kind(Kind::from(kind));
        let own = of_kind(kind::AGENT_PROFILE).author(self.key().0);
        for listing in [own, of_kind(kind::MANAGED_AGENT).identifier(self.key().hex())] {
            assert_eq!(self.link.query(listing).await.unwrap(), []);
        }
        assert!(self.is_archived().await);
    }
}
