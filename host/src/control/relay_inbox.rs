//! Reads the control messages that the relay has for this host.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Fuse, FutureExt};
use nostr::Event;
use tokio::time::sleep;

use super::driver::DriverRequest;
use super::{AcceptError, CommandSource, Control, messages};
use crate::model::Key;
use crate::model::authority::assignment::Cursor;
use crate::model::authority::command::{Command, Receipt};
use crate::model::authority::signed::Signed;
use crate::model::authority::wire::{ControlMessage, Reassembler};
use crate::relay::{Link, SubscriptionItem, wrap};
use crate::store::now;

/// The pause after a failure. For a query it doubles each time, up to the longest.
const RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// The wraps whose ids are remembered, to spare opening them again after a reconnection.
const SEEN_LIMIT: usize = 50_000;

/// Never returns.
pub(super) async fn receive(control: Arc<Control>) {
    let link = &control.link;
    let owner = control.context.settings.owner;
    // It names no time, so that it still matches after the clock has been put right.
    let subscribe = || link.subscribe(wrap::inbox(link.key(), 0).limit(0));
    let mut subscription = subscribe();
    let mut reassembler = Reassembler::default();
    let mut seen = HashSet::new();
    let mut catching_up: Fuse<BoxFuture<Vec<Event>>> = Fuse::terminated();
    let mut stored: Vec<Event> = Vec::new();
    loop {
        // Live wraps come first, so that a pile of old ones never stalls the owner.
        let (event, is_live) = tokio::select! {
            biased;
            heard = subscription.next() => match heard {
                Some(SubscriptionItem::Event(event)) => (*event, true),
                Some(SubscriptionItem::Live) => {
                    catching_up = recent_wraps(link).boxed().fuse();
                    continue;
                }
                Some(SubscriptionItem::Closed(_)) | None => {
                    sleep(RETRY).await;
                    subscription = subscribe();
                    continue;
                }
            },
            found = &mut catching_up => {
                stored = found;
                stored.sort_by_key(|event| std::cmp::Reverse(event.created_at));
                continue;
            }
            () = tokio::task::yield_now(), if !stored.is_empty() => match stored.pop() {
                Some(event) => (event, false),
                None => continue,
            },
        };
        if seen.len() >= SEEN_LIMIT {
            seen.clear();
        }
        if seen.insert(event.id)
            && let Ok((sender, Some(message))) =
                messages::open(link, &mut reassembler, owner, &event)
        {
            dispatch(&control, sender, message, is_live);
        }
    }
}

/// The stored wraps that can hold a command which has not expired.
async fn recent_wraps(link: &Link) -> Vec<Event> {
    let mut pause = RETRY;
    loop {
        let since = now().saturating_sub(Command::LONGEST + Cursor::DRIFT);
        if let Ok(wraps) = link.query_all(wrap::inbox(link.key(), since)).await {
            return wraps;
        }
        sleep(pause).await;
        pause = LONGEST_RETRY.min(pause * 2);
    }
}

fn dispatch(control: &Arc<Control>, sender: Key, message: ControlMessage, is_live: bool) {
    let is_owner = sender == control.context.settings.owner;
    match message {
        // Besides the owner, only the target of a Move may carry a command.
        ControlMessage::Command(command) if is_owner || Some(sender) == command.target() => {
            let obeying = obey(control.clone(), sender, command, is_live);
            control.tasks.spawn("a command from the relay", obeying);
        }
        // A query from before this connection has been repeated since, or nobody waits for it.
        ControlMessage::Query { id, query } if is_owner && is_live => {
            let own = control.clone();
            control.tasks.spawn("a query from the relay", async move {
                let answer = ControlMessage::Answer { id, answer: own.answer(query).await };
                let _ = messages::send(&own.link, sender, &answer).await;
            });
        }
        ControlMessage::Receipt(receipt) => {
            control.tell(receipt.agent, DriverRequest::PeerReceipt(sender, receipt));
        }
        _ => {}
    }
}

/// A new command's receipt goes through the outbox. Here one is sent only for a command that
/// has ended before, or that could not be recorded.
async fn obey(control: Arc<Control>, sender: Key, command: Signed<Command>, is_live: bool) {
    if !command.is_by(control.context.settings.owner) {
        return;
    }
    let receipt = match control.receipt(command.id).await {
        Ok(Some(receipt)) => receipt,
        _ => match control.accept(command.clone(), CommandSource::Relay).await {
            Err(AcceptError::NotRecorded(error)) => Receipt::not_recorded(&command, error),
            _ => return,
        },
    };
    if is_live {
        let message = ControlMessage::Receipt(Box::new(receipt));
        let _ = messages::send(&control.link, sender, &message).await;
    }
}
