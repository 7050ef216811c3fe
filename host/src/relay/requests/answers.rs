//! Who hears each frame from the relay, and what a refusal leads to.

use std::time::Duration;

use nostr::{Event, Filter, RelayMessage};
use tokio::time::Instant;

use super::fence::unchecked;
use super::{FENCE, PendingRequest, RequestStage, Requests, close};
use crate::model::Result;
use crate::model::buzz::message::kind;
use crate::model::text::line;
use crate::relay::dial::Caller;
use crate::relay::pace::Traffic;
use crate::relay::signatures::is_authentic;
use crate::relay::types::RATE_LIMITED;
use crate::relay::work::{ReaderMessage, Work};
use crate::relay::{AWAITED_LIMIT, RequestError, SubscriptionItem, deadline, matches};

/// The wait before a request is sent again to a relay that was not ready for it.
const SECOND_TRY: Duration = Duration::from_secs(1);

impl Requests {
    /// Fails when only a new connection will help.
    pub(crate) fn hear(
        &mut self,
        message: RelayMessage,
        now: Instant,
        caller: &Caller,
    ) -> Result<()> {
        match message {
            RelayMessage::Event { subscription_id, event } => {
                match subscription_id.as_str().parse() {
                    Ok(FENCE) => self.hear_fence(Some(&event), now)?,
                    Ok(id) => self.event(id, event.into_owned(), now),
                    Err(_) => {}
                }
            }
            RelayMessage::EndOfStoredEvents(id) => match id.as_str().parse() {
                Ok(FENCE) => self.hear_fence(None, now)?,
                Ok(id) => self.end_of_history(id),
                Err(_) => {}
            },
            RelayMessage::Closed { subscription_id, message } => {
                if let Ok(id) = subscription_id.as_str().parse() {
                    self.refused(id, &message, now, caller)?;
                }
            }
            RelayMessage::Ok { event_id, status, message } => {
                let sent = self.open.iter().find(|(_, request)| {
                    let this =
                        matches!(request.work, Work::Publish { event, .. } if event == event_id);
                    // After a notice that was another frame's, it may be waiting to go again.
                    this && (status || matches!(request.stage, RequestStage::Sent(_)))
                });
                match sent.map(|(id, _)| *id) {
                    Some(id) if !status && !message.starts_with("duplicate:") => {
                        self.refused(id, &message, now, caller)?;
                    }
                    Some(id) => {
                        if let Some(Work::Publish { verdict, .. }) =
                            self.open.remove(&id).map(|request| request.work)
                        {
                            let _ = verdict.send(Ok(message.into_owned()));
                        }
                    }
                    None if message.starts_with(RATE_LIMITED) => {
                        self.pace.pause(Traffic::Ephemeral, &message, now);
                    }
                    None => {}
                }
            }
            // Some Buzz relays do not say which frame they refused, so all that are unanswered go again.
            RelayMessage::Notice(notice) if notice.starts_with(RATE_LIMITED) => {
                self.pace.pause(Traffic::Ephemeral, &notice, now);
                // A read that meets a quota is closed by its id, so this one was an event.
                let may_be_a_read = !notice.contains("quota exceeded");
                for request in self
                    .open
                    .values_mut()
                    .filter(|request| matches!(request.stage, RequestStage::Sent(_)))
                    .filter(|request| may_be_a_read || request.work.is_write())
                {
                    // A query whose events have begun to arrive was not the one.
                    if !matches!(&request.work, Work::Query { page, .. } if page.sent > 0) {
                        let until = self.pace.pause(request.work.traffic(), &notice, now);
                        request.stage = RequestStage::Waiting(until);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn event(&mut self, id: u64, event: Event, now: Instant) {
        let Some(request) = self.open.get_mut(&id) else { return };
        let wanted = |filter: &Filter| {
            let names_no_channel = matches!(event.kind.as_u16(), kind::REACTION | kind::DELETION);
            matches(filter, &event, |_| names_no_channel) && is_authentic(&event)
        };
        match (&mut request.work, request.stage) {
            // Live events can come before the EOSE, but not without end.
            (Work::Query { filter, page, .. }, RequestStage::Sent(_))
                if page.sent < 2 * AWAITED_LIMIT =>
            {
                page.sent += 1;
                request.stage = RequestStage::Sent(now + deadline::ANSWER);
                if wanted(filter) {
                    page.events.push(event);
                }
            }
            (
                Work::Subscribe { filter, .. },
                stage @ (RequestStage::Sent(_) | RequestStage::Live),
            ) if wanted(filter) => {
                if stage == RequestStage::Live {
                    self.pace.overhear(&event, now);
                }
                self.deliver(id, SubscriptionItem::Event(Box::new(event)));
            }
            _ => {}
        }
    }

    fn end_of_history(&mut self, id: u64) {
        match self.open.get_mut(&id) {
            Some(PendingRequest {
                work: Work::Subscribe { .. },
                stage: stage @ RequestStage::Sent(_),
                ..
            }) => {
                *stage = RequestStage::Live;
                self.deliver(id, SubscriptionItem::Live);
            }
            Some(PendingRequest {
                work: Work::Query { .. }, stage: RequestStage::Sent(_), ..
            })
            | None => {
                // Also for an ended one: Buzz can take a CLOSE before the REQ that it follows.
                self.loose.push_back(close(id));
                if let Some(Work::Query { page, done, .. }) =
                    self.open.remove(&id).map(|request| request.work)
                {
                    let _ = done.send(Ok(page));
                }
            }
            Some(_) => {}
        }
    }

    fn deliver(&mut self, id: u64, heard: SubscriptionItem) {
        let Some(PendingRequest { work: Work::Subscribe { reader, .. }, stage, .. }) =
            self.open.get_mut(&id)
        else {
            return;
        };
        // The last place is kept for the delivery that ends the flow.
        let delivery = if reader.capacity() > 1 {
            ReaderMessage::SubscriptionItem(heard)
        } else {
            *stage = RequestStage::Halted;
            self.loose.push_back(close(id));
            ReaderMessage::Overrun
        };
        // A reader that is gone has sent `End`.
        let _ = reader.try_send(delivery);
    }

    fn refused(&mut self, id: u64, reason: &str, now: Instant, caller: &Caller) -> Result<()> {
        let Some(request) =
            self.open.get_mut(&id).filter(|request| request.stage != RequestStage::Halted)
        else {
            return Ok(());
        };
        let pause = reason
            .starts_with(RATE_LIMITED)
            .then(|| self.pace.pause(request.work.traffic(), reason, now));
        if let Some(until) = pause.filter(|_| !request.work.is_optional()) {
            request.stage = RequestStage::Waiting(until);
        } else if reason.starts_with("auth-required:") {
            if std::mem::replace(&mut request.bounced, true) {
                return Err(caller.unavailable(format_args!("forgot the sign-in ({reason})")));
            }
            request.stage = RequestStage::Waiting(now + SECOND_TRY);
        } else if id == FENCE {
            return Err(unchecked(caller, reason));
        } else if reason.starts_with("error:") && matches!(request.work, Work::Subscribe { .. }) {
            request.stage = RequestStage::Waiting(now + SECOND_TRY);
        } else if let Some(request) = self.open.remove(&id) {
            request.work.refuse(match line(reason, 300) {
                reason if reason.starts_with("error:") => {
                    RequestError::Offline(caller.unavailable(format_args!("failed ({reason})")))
                }
                reason if reason.contains("timestamp too far") => RequestError::TooOld,
                reason => RequestError::Rejected(reason),
            });
        }
        Ok(())
    }
}
