//! Sends the stored receipts. Each is tried on its own, so one that the relay keeps
//! refusing holds up no other.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::{Control, messages};
use crate::model::authority::wire::ControlMessage;
use crate::relay::LinkState;
use crate::store::{Durability, OutboxEntry};

/// The pause after a failure. For one receipt it doubles each time, up to the longest.
const RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// The receipts that wait for the relay's verdict at once.
const IN_FLIGHT: usize = 64;

/// Never returns.
pub(super) async fn send_all(control: Arc<Control>) {
    let mut receipts = control.receipts.subscribe();
    let permits = Semaphore::new(IN_FLIGHT);
    let mut sending = FuturesUnordered::new();
    let mut last = 0;
    loop {
        let found = control.context.db.read(move |store| store.outbox_after(last)).await;
        let more = async {
            match &found {
                Ok(entries) if entries.is_empty() => drop(receipts.changed().await),
                Ok(_) => {}
                Err(error) => {
                    tracing::error!("cannot read the receipts that are to be sent: {error}");
                    sleep(RETRY).await;
                }
            }
        };
        for (number, entry) in found.iter().flatten() {
            last = *number;
            sending.push(send(&control, &permits, *number, entry.clone()));
        }
        tokio::pin!(more);
        loop {
            tokio::select! {
                () = &mut more => break,
                Some(()) = sending.next() => {}
            }
        }
    }
}

/// Returns when the relay has the receipt, or pruning has given it up.
async fn send(control: &Control, permits: &Semaphore, number: i64, entry: OutboxEntry) {
    let db = &control.context.db;
    let operation = entry.receipt.operation;
    let message = ControlMessage::Receipt(Box::new(entry.receipt));
    let mut pause = RETRY;
    loop {
        // A time without a connection is no reason to try less often.
        let _ = control.link.state().wait_for(|state| *state == LinkState::Connected).await;
        let permit = permits.acquire().await;
        let Err(error) = messages::send(&control.link, entry.to, &message).await else {
            // If this write is lost, the receipt is sent again by the next service.
            return drop(db.write(Durability::Lazy, move |store| store.remove_from_outbox(number)));
        };
        drop(permit);
        if pause == RETRY {
            tracing::warn!("the receipt of {operation} is not sent yet: {error}");
        }
        sleep(pause).await;
        pause = LONGEST_RETRY.min(pause * 2);
        if db.read(move |store| store.is_in_outbox(number)).await == Ok(false) {
            return;
        }
    }
}
