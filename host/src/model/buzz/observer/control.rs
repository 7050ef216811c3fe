//! The orders that an owner's Buzz client sends an agent, and the answers that it waits for.

use nostr::{Event, EventId, Filter, Keys, Kind};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::model::authority::directory::unseal;
use crate::model::buzz::message::{kind, values};
use crate::model::{Error, Key, Seconds};

/// One order, which the owner has signed.
#[derive(Clone, Debug, PartialEq)]
pub struct ControlFrame {
    pub id: EventId,
    /// By the owner's clock.
    pub at: Seconds,
    pub channel: Uuid,
    pub order: ControlOrder,
    /// The fields by which a client knows the answer.
    pub echo: Value,
}

/// What a control frame asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum ControlOrder {
    /// Stop the turn of the thread with this root, or with none every turn of the channel.
    Cancel(Option<EventId>),
    SwitchModel(String),
}

/// What has come of an order. It shows as Buzz's word for that.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ControlStatus {
    /// It is under way.
    Sent,
    NoActiveTurn,
    Switched,
    UnsupportedModel(Error),
    Failure(Error),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plaintext {
    r#type: String,
    channel_id: Uuid,
    /// Buzz's clients and its agents spell it differently.
    #[serde(alias = "threadRootEventId")]
    thread_root_id: Option<EventId>,
    model_id: Option<String>,
    request_id: Option<String>,
}

impl ControlFrame {
    /// How far its stamp may be from the host's clock, as at Buzz's relay.
    pub const FRESHNESS: Seconds = 300;
    /// Bytes of plaintext.
    pub const LIMIT: usize = 4096;

    /// They are not stored, so only live ones come.
    pub fn to(agent: Key, owner: Key) -> Filter {
        Filter::new().kind(Kind::from(kind::OBSERVER)).author(owner.0).pubkey(agent.0).limit(0)
    }

    /// None unless `owner` has signed it for this agent, and it is an order that is known.
    pub fn read(event: &Event, agent: &Keys, owner: Key) -> Option<Self> {
        let is_control = event.kind.as_u16() == kind::OBSERVER
            && event.pubkey == owner.0
            && values(event, "frame").eq(["control"])
            && values(event, "agent").eq([Key::of(agent).hex().as_str()])
            && event.verify().is_ok();
        let plaintext = is_control.then(|| unseal(agent, owner, &event.content))?.ok()?;
        Self::parse(event.id, event.created_at.as_secs(), &plaintext)
    }

    /// Reads what such an event has been decrypted to.
    pub fn parse(id: EventId, at: Seconds, plaintext: &str) -> Option<Self> {
        let plaintext = Some(plaintext).filter(|text| text.len() <= Self::LIMIT)?;
        let read: Plaintext = serde_json::from_str(plaintext).ok()?;
        let mut echo = json!({ "type": read.r#type, "requestId": read.request_id });
        let order = match (read.r#type.as_str(), read.thread_root_id, read.model_id) {
            ("cancel_turn", None, _) => ControlOrder::Cancel(None),
            ("cancel_turn" | "cancel_thread_turn", Some(root), _) => {
                echo["threadRootEventId"] = root.to_hex().into();
                ControlOrder::Cancel(Some(root))
            }
            ("switch_model", _, Some(model)) => {
                echo["modelId"] = model.as_str().into();
                ControlOrder::SwitchModel(model)
            }
            _ => return None,
        };
        Some(Self { id, at, channel: read.channel_id, order, echo })
    }

    /// The payload of a `control_result`.
    pub(super) fn result(&self, status: &ControlStatus) -> Value {
        let mut payload = self.echo.clone();
        payload["status"] = <&str>::from(status).into();
        if let Some(error) = status.error() {
            payload["error"] = error.to_string().into();
        }
        payload
    }
}

impl ControlStatus {
    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::UnsupportedModel(error) | Self::Failure(error) => Some(error),
            Self::Sent | Self::NoActiveTurn | Self::Switched => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use nostr::Tag;

    use super::*;
    use crate::model::authority::directory::seal;
    use crate::model::buzz::message::{draft, tag};

    #[test]
    fn only_the_owners_own_order_to_this_agent_is_read() {
        let [owner, agent, other] = [(); 3].map(|()| Keys::generate());
        let text = json!({ "type": "cancel_turn", "channelId": Uuid::nil() }).to_string();
        let frame = |author: &Keys, about: &Keys, direction: &str| {
            draft(kind::OBSERVER, &seal(&owner, Key::of(&agent), &text).unwrap())
                .tag(Tag::public_key(agent.public_key()))
                .tags([tag("agent", [Key::of(about).hex()]), tag("frame", [direction])])
                .sign_with_keys(author)
                .unwrap()
        };
        let read = |event| ControlFrame::read(&event, &agent, Key::of(&owner)).map(|it| it.order);
        assert_eq!(read(frame(&owner, &agent, "control")), Some(ControlOrder::Cancel(None)));
        assert_eq!(read(frame(&other, &agent, "control")), None);
        assert_eq!(read(frame(&owner, &other, "control")), None);
        assert_eq!(read(frame(&owner, &agent, "telemetry")), None);
        let mut restamped = frame(&owner, &agent, "control");
        restamped.created_at = 1.into();
        assert_eq!(read(restamped), None);
    }

    #[test]
    fn an_order_for_a_thread_never_becomes_one_for_its_channel() {
        let root = EventId::from_byte_array([0xab; 32]);
        let parse = |kind: &str, field: &str, value: Value| {
            let text = json!({ "type": kind, "channelId": Uuid::nil(), field: value }).to_string();
            ControlFrame::parse(root, 0, &text).map(|frame| frame.order)
        };
        for kind in ["cancel_turn", "cancel_thread_turn"] {
            for field in ["threadRootId", "threadRootEventId"] {
                let order = parse(kind, field, root.to_hex().to_uppercase().into());
                assert_eq!(order, Some(ControlOrder::Cancel(Some(root))));
                assert_eq!(parse(kind, field, "ab".into()), None);
            }
        }
        assert_eq!(parse("cancel_thread_turn", "threadRootId", Value::Null), None);
        assert_eq!(parse("cancel_everything", "requestId", "1".into()), None);
        assert_eq!(parse("cancel_turn", "requestId", "1".repeat(ControlFrame::LIMIT).into()), None);
    }
}
