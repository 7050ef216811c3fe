//! Every mention gets one answer, or a stated reason.

mod answers;
mod approvals;
mod chaos;
mod forums;
mod guests;
mod hearing;
mod holds;
mod loops;
mod relay_faults;
mod revisions;
mod scale;
mod seen;
mod sessions;
mod strict_relay;
mod stuck;
mod takeovers;
mod talk;
mod workflows;

use std::path::Path;

use beehive::model::Key;
use beehive::model::buzz::message::Message;
use beehive::provider::loopback::Loopback;
use uuid::Uuid;

use crate::support::sieve::Sieve;
use crate::support::{Computer, Member};

/// The agent `a` on the fake harness, in a channel with its owner.
pub struct Scene {
    pub computer: Computer,
    pub provider: Loopback,
    pub owner: Member,
    pub agent: Key,
    pub channel: Uuid,
}

impl Scene {
    pub async fn new(flags: &[&str]) -> Self {
        Self::on(Computer::new().await, flags).await
    }

    pub async fn on(computer: Computer, flags: &[&str]) -> Self {
        let provider = computer.add_fake_runtime().await;
        let agent = computer.start_agent("a", "fake", flags).await;
        let owner = computer.owner().await;
        Self { channel: owner.channel(&[agent]).await, computer, provider, owner, agent }
    }

    /// On a relay that the test can make fail for all but the owner.
    pub async fn behind_sieve(computer: Computer, flags: &[&str]) -> (Self, Sieve) {
        let sieve = Sieve::start(&computer).await;
        computer.init(&["--relay", &sieve.url]).await;
        let scene = Self::on(computer, flags).await;
        sieve.spare(scene.owner.key());
        (scene, sieve)
    }

    /// The owner mentions the agent in a new thread.
    pub async fn mention(&self, text: &str) -> Message {
        self.owner.post(self.channel, text, &[self.agent]).await
    }

    pub async fn follow(&self, first: &Message, text: &str) -> Message {
        self.owner.reply(first.thread(), text, &[self.agent]).await
    }

    /// The purpose and text of the post that settles `mention`, as `purpose: text`.
    pub async fn outcome(&self, mention: &Message) -> String {
        let post = self.owner.answer(mention).await;
        format!("{}: {}", post.tag_values("beehive").next().unwrap(), post.text)
    }

    pub async fn ask(&self, text: &str) -> String {
        self.outcome(&self.mention(text).await).await
    }

    /// The purposes of all the agent's posts in the thread of `first`, sorted.
    pub async fn purposes(&self, first: &Message) -> Vec<String> {
        let posts = self
            .owner
            .written_by(self.agent, first.channel)
            .await
            .into_iter()
            .filter(|post| post.root == first.root);
        let mut purposes: Vec<String> =
            posts.map(|post| post.tag_values("beehive").collect()).collect();
        purposes.sort();
        purposes
    }

    /// Returns once the service has adopted it.
    pub async fn limit(&self, name: &str, value: u32) {
        self.computer.ok(&["limit", "set", name, &value.to_string()]).await;
        self.computer.ok(&["service", "status"]).await;
    }

    /// Puts `copy` in the place of the stopped service's database.
    pub fn replace_database(&self, copy: &Path) {
        let database = self.computer.layout().database();
        for extension in ["db-wal", "db-shm"] {
            drop(std::fs::remove_file(database.with_extension(extension)));
        }
        std::fs::rename(copy, database).unwrap();
    }

    pub async fn crash_and_return(&self) {
        self.computer.kill_service().await;
        self.computer.ok(&["service", "start"]).await;
    }
}
