//! The owner's Buzz client, as far as it deals in observer frames. Its rules are taken from the
//! source of Buzz's desktops, and it shares no code with the host's side.

use beehive::model::Key;
use beehive::model::buzz::message::{draft, tag, values};
use beehive::relay::{Link, Subscription, SubscriptionItem};
use nostr::nips::nip44;
use nostr::{Event, Filter, JsonUtil, Kind, Timestamp};
use serde_json::Value;
use uuid::Uuid;

use super::{Member, soon};

const OBSERVER: u16 = 24200;

pub struct Desktop {
    link: Link,
    agent: Key,
    subscription: Subscription,
    /// The plaintext of each event. A desktop that knows no `batch` has only these.
    pub events: Vec<Value>,
    /// The same, with each batch unpacked.
    pub frames: Vec<Value>,
}

impl Desktop {
    /// Returns once it is listening.
    pub async fn open(owner: &Member, agent: Key) -> Self {
        let filter = Filter::new().kind(Kind::from(OBSERVER)).pubkey(owner.key().0).limit(0);
        let mut subscription = owner.link.subscribe(filter);
        assert_eq!(soon("frames", subscription.next()).await, Some(SubscriptionItem::Live));
        Self { link: owner.link.clone(), agent, subscription, events: vec![], frames: vec![] }
    }

    /// Waits for such a frame, unless one has come already.
    pub async fn frame(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(frame) = self.frames.iter().find(|frame| is_it(frame)) {
                return frame.clone();
            }
            if let SubscriptionItem::Event(event) =
                soon("a frame", self.subscription.next()).await.unwrap()
            {
                self.receive(&event);
            }
        }
    }

    /// Waits for a frame of this kind in the turn that `mention` began.
    pub async fn in_turn(&mut self, mention: nostr::EventId, kind: &str) -> Value {
        let is_start = |it: &Value| it["payload"]["triggeringEventIds"][0] == mention.to_hex();
        let turn = self.frame(is_start).await["turnId"].clone();
        self.frame(|frame| frame["turnId"] == turn && frame["kind"] == kind).await
    }

    /// The updates of this kind in the turn of `frame`.
    pub fn updates(&self, frame: &Value, kind: &str) -> Vec<&Value> {
        let of_turn = self.frames.iter().filter(|it| it["turnId"] == frame["turnId"]);
        let reads = of_turn
            .filter(|it| it["kind"] == "acp_read" && it["payload"]["method"] == "session/update");
        let updates = reads.map(|it| &it["payload"]["params"]["update"]);
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    /// What the agent is shown to have said in the turn of `frame`.
    pub fn said(&self, frame: &Value) -> String {
        let chunks = self.updates(frame, "agent_message_chunk");
        chunks.iter().map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
    }

    /// A control frame that is stamped `age` seconds ago.
    pub fn sign(&self, order: &Value, age: u64) -> Event {
        let secret = self.link.keys().secret_key();
        let sealed = nip44::encrypt(secret, &self.agent.0, order.to_string(), nip44::Version::V2);
        let agent = self.agent.hex();
        let tags = [tag("p", [&agent]), tag("agent", [&agent]), tag("frame", ["control"])];
        let frame = draft(OBSERVER, &sealed.unwrap()).tags(tags);
        self.link.sign(frame.custom_created_at(Timestamp::now() - age)).unwrap()
    }

    /// Sends an order, and returns its event and the payload of its first result that is not
    /// one of `passed_over`.
    pub async fn order(&mut self, mut order: Value, passed_over: &[&str]) -> (Event, Value) {
        order["requestId"] = Uuid::new_v4().to_string().into();
        let event = self.sign(&order, 0);
        self.link.publish(&event).await.unwrap();
        let is_result = |frame: &Value| {
            let is_echoed = |field: &str| frame["payload"][field] == order[field];
            frame["kind"] == "control_result"
                && frame["channelId"] == order["channelId"]
                && ["type", "requestId", "modelId"].into_iter().all(is_echoed)
                && !passed_over.iter().any(|status| frame["payload"]["status"] == *status)
        };
        (event, self.frame(is_result).await["payload"].clone())
    }

    pub fn decrypt(&self, event: &Event) -> Value {
        assert_eq!(event.pubkey, self.agent.0);
        assert!(values(event, "agent").eq([self.agent.hex().as_str()]));
        assert!(values(event, "p").eq([self.link.key().hex().as_str()]));
        let plaintext =
            nip44::decrypt(self.link.keys().secret_key(), &event.pubkey, &event.content);
        serde_json::from_str(&plaintext.unwrap()).unwrap()
    }

    fn receive(&mut self, event: &Event) {
        assert!(values(event, "frame").eq(["telemetry"]));
        assert!(event.as_json().len() < 65_500, "June's relay takes no larger frame");
        let outer = self.decrypt(event);
        let batch = outer["payload"]["events"].as_array().filter(|_| outer["kind"] == "batch");
        for frame in batch.cloned().unwrap_or_else(|| vec![outer.clone()]) {
            let time: jiff::Timestamp = frame["timestamp"].as_str().unwrap().parse().unwrap();
            assert!(time <= jiff::Timestamp::now() && frame["seq"].is_u64(), "{frame}");
            assert_eq!(frame["channelId"], outer["channelId"]);
            assert!(frame["turnId"].is_string() || frame["kind"] == "control_result", "{frame}");
            self.frames.push(frame);
        }
        self.events.push(outer);
    }
}
