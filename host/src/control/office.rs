//! The host's mail: the wraps that it is sent, and the receipts that it owes.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Fuse, FutureExt};
use nostr::Event;
use tokio::time::sleep;

use super::driver::Call;
use super::{Control, Route, mail};
use crate::model::assignment::Cursor;
use crate::model::command::{Command, Receipt};
use crate::model::signed::Signed;
use crate::model::wire::{Binder, Letter};
use crate::model::{ErrorKind, Key, Result};
use crate::relay::{Heard, wrap};
use crate::store::now;

const RETRY: Duration = Duration::from_secs(2);
/// Wraps whose ids are remembered, to spare opening them again after a reconnection.
const SEEN_LIMIT: usize = 50_000;

pub async fn receive(control: Arc<Control>) {
    let (link, owner) = (&control.link, control.site.settings.owner);
    // A command in an older wrap has expired.
    let inbox = || wrap::inbox(link.key(), now().saturating_sub(Command::LONGEST + Cursor::DRIFT));
    let (mut binder, mut seen) = (Binder::default(), HashSet::new());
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
            && let Ok((sender, Some(letter))) = mail::open(link, &mut binder, owner, &event)
        {
            read(&control, sender, letter, is_live);
        }
    }
}

fn read(control: &Arc<Control>, sender: Key, letter: Letter, is_live: bool) {
    let (owner, own) = (control.site.settings.owner, control.clone());
    match letter {
        // Besides the owner, only the target of a Move may carry a command.
        Letter::Command(command) if sender == owner || Some(sender) == command.target() => {
            control.spawn(async move { obey(&own, sender, command, is_live).await });
        }
        // Whoever asked before this connection has asked again, or gone.
        Letter::Query { id, query } if sender == owner && is_live => control.spawn(async move {
            let answer = Letter::Answer { id, answer: own.answer(query).await };
            let _ = mail::send(&own.link, sender, &answer).await;
        }),
        Letter::Receipt(receipt) => drop(control.tell(receipt.agent, Call::Peer(sender, receipt))),
        _ => {}
    }
}

async fn obey(control: &Arc<Control>, sender: Key, command: Signed<Command>, is_live: bool) {
    if !command.is_by(control.site.settings.owner) {
        return;
    }
    let (operation, agent) = (command.id, command.agent);
    let receipt = match control.site.store.receipt(operation) {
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
        let _ = mail::send(&control.link, sender, &Letter::Receipt(Box::new(receipt))).await;
    }
}

/// Empties the durable outbox.
pub async fn send_receipts(control: Arc<Control>) {
    let (store, mut receipts) = (&control.site.store, control.receipts.subscribe());
    let send_some = async || -> Result<usize> {
        let outbox = store.outbox()?;
        for (number, outgoing) in &outbox {
            mail::send(
                &control.link,
                outgoing.to,
                &Letter::Receipt(Box::new(outgoing.receipt.clone())),
            )
            .await?;
            store.mailed(*number)?;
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
