//! The DM in which a host tells its owner of trouble.

use beehive::model::Key;
use beehive::relay::channels;
use uuid::Uuid;

use super::{Computer, Member};

pub struct HostDm {
    owner: Member,
    host: Key,
    channel: Uuid,
}

impl HostDm {
    /// It also has the host tell of trouble, and of its end, after a second.
    pub async fn open(computer: &Computer, owner: &Member) -> Self {
        for limit in ["alert", "recovery"] {
            computer.ok(&["limit", "set", limit, "1"]).await;
        }
        let host = computer.store().settings().unwrap().host.unwrap().key;
        let channel = channels::open_dm(&owner.link, host).await.unwrap();
        Self { owner: owner.clone(), host, channel }
    }

    /// Waits for a message that has `text` and notifies the owner, and returns all its text.
    pub async fn until(&self, text: &str) -> String {
        let message = self.owner.message(self.channel, |it| it.text.contains(text)).await;
        assert_eq!((message.author, message.mentions), (self.host, vec![self.owner.key()]));
        message.text
    }

    pub async fn count(&self) -> usize {
        self.owner.written_by(self.host, self.channel).await.len()
    }
}
