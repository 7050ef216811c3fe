//! What only an agent's owner sees and steers in Buzz: a turn's activity, its Stop button, the
//! choice of model (all NIP-AO), and each turn's usage (NIP-AM). All of it is encrypted.

mod control;
mod frame;
mod queue;
#[cfg(test)]
mod tests;
mod turn;
mod usage;

use nostr::{EventBuilder, Keys, Tag};

pub use self::control::{ControlFrame, ControlOrder, ControlStatus};
pub use self::frame::{Frame, PAYLOAD_LIMIT};
pub use self::queue::{FrameQueue, PLAINTEXT_LIMIT, QUEUE_LIMIT};
pub use self::turn::{SessionTraffic, TurnFrames};
use super::message::{draft, kind, tag};
use crate::model::authority::directory::seal;
use crate::model::{Key, Result};

/// The event that carries what a [`FrameQueue`] gave.
pub fn telemetry(agent: &Keys, owner: Key, plaintext: &str) -> Result<EventBuilder> {
    Ok(for_owner(kind::OBSERVER, agent, owner, plaintext)?.tag(tag("frame", ["telemetry"])))
}

/// The event that carries what [`TurnFrames::usage`] gave.
pub fn turn_usage(agent: &Keys, owner: Key, plaintext: &str) -> Result<EventBuilder> {
    for_owner(kind::TURN_USAGE, agent, owner, plaintext)
}

fn for_owner(kind: u16, agent: &Keys, owner: Key, plaintext: &str) -> Result<EventBuilder> {
    let tags = [Tag::public_key(owner.0), tag("agent", [Key::of(agent).hex()])];
    Ok(draft(kind, &seal(agent, owner, plaintext)?).tags(tags))
}
