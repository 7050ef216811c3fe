//! Letters in gift wraps.

use nostr::Event;
use uuid::Uuid;

use crate::model::authority::wire::{ControlMessage, Reassembler};
use crate::model::{Key, Result};
use crate::relay::{Link, wrap};

/// Wraps anew each time, since a relay takes only what is stamped now.
pub async fn send(link: &Link, to: Key, letter: &ControlMessage) -> Result<()> {
    for page in letter.pages(Uuid::new_v4(), wrap::LIMIT)? {
        link.publish(&wrap::seal(link.keys(), to, &page)?).await?;
    }
    Ok(())
}

/// The verified sender of a wrap, and the letter if this page completes one.
pub fn open(
    link: &Link,
    reassembler: &mut Reassembler,
    trusted: Key,
    event: &Event,
) -> Result<(Key, Option<ControlMessage>)> {
    let (sender, page) = wrap::open(link.keys(), event)?;
    Ok((sender, reassembler.add(sender, sender == trusted, &page)?))
}
