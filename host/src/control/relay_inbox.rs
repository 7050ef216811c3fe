//! The host's mail: the wraps that it is sent, and the receipts that it owes.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Fuse, FutureExt};
use nostr::Event;
use tokio::time::sleep;

use super::driver::Call;
use super::{Control, Route, messages};
use crate::model::authority::assignment::Cursor;
use crate::model::authority::command::{Command, Receipt};
use crate::model::authority::signed::Signed;
use crate::model::authority::wire::{ControlMessage, Reassembler};
use crate::model::{ErrorKind, Key, Result};
use crate::relay::{Heard, wrap};
use crate::store::now;

const RETRY: Duration = Duration::from_secs(2);
/// Wraps whose ids are remembered, to spare opening them again after a reconnection.
const SEEN_LIMIT: usize = 50_000;

pub async fn receive(control: Arc<Control>) {
    let (link, owner) = (&control.link, control.context.settings.owner);
    // A command in an older wrap has expired.
    let inbox = || wrap::inbox(link.key(), now().saturating_sub(Command::LONGEST + Cursor::DRIFT));
    let (mut reassembler, mut seen) = (Reassembler::default(), HashSet::new());
    let mut subscription = link.subscribe(inbox().limit(0));
    let mut catching_up: Fuse<BoxFuture<Result<Vec<Event>>>> = Fuse::terminated();
    let mut stored: Vec<Event> = Vec::new();
    loop {
        // Live wraps come first, so that a pile of old ones never stalls the owner.
        let (event, is_live) = tokio::select! {
            biased;
            heard = subscription.next() => match heard {
                Some(Heard::Event(event)) => (*event, true),
                Some(Heard::Live) => {
                    catching_up = link.query_all(inbox()).boxed().fuse();
                    continue;
                }
                Some(Heard::Closed(_)) | None => {
                    sleep(RETRY).await;
                    subscription = link.subscribe(inbox().limit(0));
                    continue;
                }
            },
            found = &mut catching_up => {
                stored = found.unwrap_or_default();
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
            && let Ok((sender, Some(letter))) =
                messages::open(link, &mut reassembler, owner, &event)
        {
            read(&control, sender, letter, is_live);
        }
    }
}

fn read(control: &Arc<Control>, sender: Key, letter: ControlMessage, is_live: bool) {
    let (owner, own) = (control.context.settings.owner, control.clone());
    match letter {
        // Besides the owner, only the target of a Move may carry a command.
        ControlMessage::Command(command) if sender == owner || Some(sender) == command.target() => {
            control.spawn(async move { obey(&own, sender, command, is_live).await });
        }
        // Whoever asked before this connection has asked again, or gone.
        ControlMessage::Query { id, query } if sender == owner && is_live => {
            control.spawn(async move {
                let answer = ControlMessage::Answer { id, answer: own.answer(query).await };
                let _ = messages::send(&own.link, sender, &answer).await;
            })
        }
        ControlMessage::Receipt(receipt) => {
            control.tell(receipt.agent, Call::Peer(sender, receipt));
        }
        _ => {}
    }
}

async fn obey(control: &Arc<Control>, sender: Key, command: Signed<Command>, is_live: bool) {
    if !command.is_by(control.context.settings.owner) {
        return;
    }
    let (operation, agent) = (command.id, command.agent);
    let receipt = match control.context.store.receipt(operation) {
        Ok(Some(receipt)) => receipt,
        _ => match control.accept(command, Route::Relay).await {
            // It could not be recorded, so it is as if it never came.
            Err(error) if error.kind == ErrorKind::System => {
                Receipt { operation, agent, result: Err(error) }
            }
            _ => return,
        },
    };
    if is_live {
        let _ = messages::send(&control.link, sender, &ControlMessage::Receipt(Box::new(receipt)))
            .await;
    }
}

/// Empties the durable outbox.
pub async fn send_receipts(control: Arc<Control>) {
    let (store, mut receipts) = (&control.context.store, control.receipts.subscribe());
    let send_some = async || -> Result<usize> {
        let outbox = store.outbox()?;
        for (number, entry) in &outbox {
            messages::send(
                &control.link,
                entry.to,
                &ControlMessage::Receipt(Box::new(entry.receipt.clone())),
            )
            .await?;
            store.remove_from_outbox(*number)?;
        }
        Ok(outbox.len())
    };
    loop {
        match send_some().await {
            Ok(0) => drop(receipts.changed().await),
            Ok(_) => {}
            Err(_) => sleep(RETRY).await,
        }
    }
}
