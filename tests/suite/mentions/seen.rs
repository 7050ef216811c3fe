//! No 👀 outlasts the work that it tells of.

use std::sync::Arc;

use beehive::model::buzz::message::{self, Message, kind};
use beehive::provider::loopback::Answer;
use nostr::Event;
use serde_json::Value;
use uuid::Uuid;

use super::Scene;
use crate::support::sieve::{Chosen, Fault};
use crate::support::{Computer, Member};

impl Member {
    pub async fn sees_eyes_on(&self, mention: &Message) -> Event {
        let reactions = message::of_kinds(mention.channel, [kind::REACTION]).event(mention.id);
        self.event(reactions, |event| event.content == "👀").await
    }

    /// Waits until each 👀 that the channel has now is deleted.
    pub async fn until_no_eyes(&self, channel: Uuid) {
        let reactions = message::of_kinds(channel, [kind::REACTION]);
        let reactions = self.link.query_all(reactions).await.unwrap();
        for eyes in reactions.iter().filter(|event| event.content == "👀") {
            self.event(message::of_kinds(channel, [kind::DELETION]).event(eyes.id), |_| true).await;
        }
    }
}

impl Scene {
    /// A mention whose turn waits for the provider, and shows its 👀.
    async fn marked_mention(&self) -> Message {
        let earlier = self.provider.requests().len();
        self.provider.once(Answer::Hang);
        let mention = self.mention("model").await;
        self.owner.sees_eyes_on(&mention).await;
        self.provider.request(earlier).await;
        mention
    }
}

#[tokio::test]
async fn eyes_go_after_a_kill_whenever_it_comes() {
    let (scene, sieve) = Scene::behind_sieve(Computer::blank(), &[]).await;
    let is_deletion: Chosen = Arc::new(|frame: &Value| frame[1]["kind"] == kind::DELETION);

    // In the turn.
    let mention = scene.marked_mention().await;
    scene.crash_and_return().await;
    scene.owner.answer(&mention).await;
    scene.owner.until_no_eyes(scene.channel).await;

    // Between the answer and the deletion, and then between a Stop and the deletion.
    for is_stopped in [false, true] {
        scene.marked_mention().await;
        sieve.forget_frames();
        sieve.set(Fault::Withheld(is_deletion.clone()));
        match is_stopped {
            true => drop(scene.computer.ok(&["agent", "stop", "a"]).await),
            false => scene.provider.release(),
        }
        sieve.frames_until(scene.agent, &*is_deletion).await;
        scene.computer.kill_service().await;
        sieve.set(Fault::None);
        scene.computer.ok(&["service", "start"]).await;
        scene.owner.until_no_eyes(scene.channel).await;
    }
}
