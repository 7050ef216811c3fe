//! Sends and opens control messages, which cross the relay in gift wraps.

use nostr::Event;
use uuid::Uuid;

use crate::model::authority::wire::{ControlMessage, Reassembler};
use crate::model::{Error, Key, Result};
use crate::relay::{Link, RequestError, wrap};

/// Why a control message is not known to be on the relay.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SendError {
    /// The relay gave no verdict. Sending again may help.
    #[error(transparent)]
    Offline(Error),
    /// The relay said no, or the message cannot be wrapped.
    #[error(transparent)]
    Refused(Error),
}

impl From<RequestError> for SendError {
    fn from(error: RequestError) -> Self {
        match error {
            RequestError::Offline(error) => Self::Offline(error),
            refusal => Self::Refused(refusal.into()),
        }
    }
}

impl From<SendError> for Error {
    fn from(failure: SendError) -> Self {
        let (SendError::Offline(error) | SendError::Refused(error)) = failure;
        error
    }
}

/// Wraps anew each time, since a relay takes only what is stamped now.
pub async fn send(link: &Link, to: Key, message: &ControlMessage) -> Result<(), SendError> {
    for page in message.pages(Uuid::new_v4(), wrap::LIMIT).map_err(SendError::Refused)? {
        let event = wrap::seal(link.keys(), to, &page).map_err(SendError::Refused)?;
        link.publish(&event).await?;
    }
    Ok(())
}

/// The verified sender of a wrap, and the message if this page completes one.
pub fn open(
    link: &Link,
    reassembler: &mut Reassembler,
    trusted: Key,
    event: &Event,
) -> Result<(Key, Option<ControlMessage>)> {
    let (sender, page) = wrap::open(link.keys(), event)?;
    Ok((sender, reassembler.add(sender, sender == trusted, &page)?))
}
