//! Takes a query or a command to a host: over the socket if it is this
//! computer, and otherwise over the relay.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::Owner;
use crate::client::target::Host;
use crate::control::messages;
use crate::model::agent::conversation_report::LIST_SECONDS;
use crate::model::agent::record::RecordPage;
use crate::model::agent::status::{Query, WATCH_SECONDS};
use crate::model::authority::assignment::Cursor;
use crate::model::authority::command::{Command, Receipt};
use crate::model::authority::signed::Signed;
use crate::model::authority::wire::{ControlMessage, Reassembler};
use crate::model::text::ago;
use crate::model::{Error, Result, Seconds};
use crate::relay::{SubscriptionItem, wrap};
use crate::service::ServiceRequest;
use crate::store::now;

/// How long a host has for the first or next page of an answer.
const ANSWER_WAIT: Duration = Duration::from_secs(10);
/// How long a command is waited for: a harness's start-up, and more.
pub(super) const RECEIPT_WAIT: Duration = Duration::from_secs(240);
/// How much longer it has when it must run Git in a checkout, which may be packed.
const CHECKOUT_WAIT: Duration = Duration::from_secs(60);
const FIRST_RESEND: Duration = Duration::from_secs(3);

impl Owner {
    pub async fn query<T: DeserializeOwned>(&self, host: &Host, query: Query) -> Result<T> {
        if host.is_local {
            return self.computer.call_service(&ServiceRequest::Query(query)).await;
        }
        let waits = match &query {
            Query::Agents { after: Some(_) }
            | Query::Log { after: Some(_), .. }
            | Query::Record { page: RecordPage::Next(_), .. } => Duration::from_secs(WATCH_SECONDS),
            Query::Conversations(filter) if filter.checks_work => Duration::from_secs(LIST_SECONDS),
            Query::Conversation(_) | Query::ConversationDiff { .. } => CHECKOUT_WAIT,
            _ => Duration::ZERO,
        };
        let id = Uuid::new_v4();
        let answer = self.exchange(
            host,
            ControlMessage::Query { id, query },
            waits,
            ANSWER_WAIT,
            |message| match message {
                ControlMessage::Answer { id: answered, answer } if answered == id => Some(answer),
                _ => None,
            },
        );
        let other_version = |_| {
            Error::invalid(format!("the host `{}` has another version", host.name), "upgrade both")
        };
        serde_json::from_value(answer.await??).map_err(other_version)
    }

    /// An error means that there is no receipt, and so that the outcome is unknown.
    pub(super) async fn deliver(&self, host: &Host, command: &Signed<Command>) -> Result<Receipt> {
        let id = command.id;
        let command = command.clone();
        if host.is_local {
            let request = ServiceRequest::Command(command);
            let late = |_| Error::unavailable("the host is still at work", "");
            return tokio::time::timeout(RECEIPT_WAIT, self.computer.call_service(&request))
                .await
                .map_err(late)?;
        }
        let receipt = |message| match message {
            ControlMessage::Receipt(receipt) if receipt.operation == id => Some(*receipt),
            _ => None,
        };
        self.exchange(host, ControlMessage::Command(command), Duration::ZERO, RECEIPT_WAIT, receipt)
            .await
    }

    pub(super) fn last_seen(&self, host: &Host) -> Result<Option<Seconds>> {
        self.computer.store.fact(&seen_fact(host))
    }

    /// Sends `message` again and again, until `pick` takes a message from the host.
    /// The host may hold its answer back for `waits`, and then has `patience` for each page.
    async fn exchange<T>(
        &self,
        host: &Host,
        message: ControlMessage,
        waits: Duration,
        patience: Duration,
        pick: impl Fn(ControlMessage) -> Option<T>,
    ) -> Result<T> {
        let link = self.owner_link().await?;
        let mut inbox =
            link.subscribe(wrap::inbox(link.key(), now().saturating_sub(Cursor::DRIFT)).limit(0));
        let mut give_up = Instant::now() + waits + patience;
        let mut reassembler = Reassembler::default();
        let mut resend = give_up;
        let mut pause = FIRST_RESEND;
        loop {
            let heard = tokio::select! {
                biased;
                () = sleep_until(give_up) => break,
                Some(heard) = inbox.next() => heard,
                () = sleep_until(resend) => SubscriptionItem::Live,
            };
            match heard {
                SubscriptionItem::Live => {
                    // What the relay did not take now is sent again.
                    let sent = messages::send(&link, host.key, &message).await;
                    if let Err(messages::SendError::Refused(error)) = sent {
                        return Err(error);
                    }
                    (resend, pause) =
                        (Instant::now() + waits + pause, (pause * 2).min(Duration::from_secs(30)));
                }
                SubscriptionItem::Event(event) => {
                    match messages::open(&link, &mut reassembler, host.key, &event) {
                        Ok((sender, Some(message))) if sender == host.key => {
                            if let Some(picked) = pick(message) {
                                return self
                                    .computer
                                    .store
                                    .set_fact(&seen_fact(host), &now())
                                    .map(|()| picked);
                            }
                        }
                        // A long answer is coming, page by page.
                        Ok((sender, None)) if sender == host.key => {
                            give_up = give_up.max(Instant::now() + patience);
                            resend = resend.max(Instant::now() + patience / 2);
                        }
                        _ => {}
                    }
                }
                SubscriptionItem::Closed(reason) => {
                    return Err(Error::refused(
                        format!("the relay refuses the owner's inbox: {reason}"),
                        "run `beehive doctor`",
                    ));
                }
            }
        }
        let seen = self
            .last_seen(host)?
            .map_or("never seen".into(), |at| format!("last seen {}", ago(at, now())));
        Err(Error::unavailable(
            format!("the host `{}` does not answer, {seen}", host.name),
            "run `beehive service status` on it",
        ))
    }
}

fn seen_fact(host: &Host) -> String {
    format!("host/{}/seen", host.key)
}
