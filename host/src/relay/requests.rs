//! What a link owes its callers: which frame goes next, and who hears each answer.
//! A request stays here across connections until it is answered or given up.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use nostr::{Event, Filter, RelayMessage};
use tokio::time::Instant;

use super::dial::Caller;
use super::pace::{Pace, Traffic};
use super::work::{Delivery, Work};
use super::{AWAITED_LIMIT, FRAME_LIMIT, Fence, Heard, Refusal, deadline, matches};
use crate::model::message::kind;
use crate::model::text::line;
use crate::model::{Error, Result};

/// The id of the fence's subscription.
const FENCE: u64 = u64::MAX;
const RATE_LIMITED: &str = "rate-limited:";
/// The wait before a request is sent again to a relay that was not ready for it.
const SECOND_TRY: Duration = Duration::from_secs(1);

pub enum Command {
    Begin(u64, Box<Work>),
    /// An overrun subscription's reader has caught up.
    Resume(u64),
    End(u64),
    Offer(String),
}

struct Request {
    work: Work,
    stage: Stage,
    /// Told `auth-required` once on this connection.
    bounced: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// To be sent, no earlier than this.
    Waiting(Instant),
    /// To be answered, no later than this.
    Sent(Instant),
    Live,
    /// An overrun subscription, or a fence that said no.
    Halted,
}

impl Request {
    fn new(work: Work, now: Instant) -> Self {
        Self { work, stage: Stage::Waiting(now), bounced: false }
    }
}

pub struct Requests {
    open: BTreeMap<u64, Request>,
    /// Frames that get no answer.
    loose: VecDeque<String>,
    pace: Pace,
}

impl Requests {
    pub fn new(fence: Option<Fence>, agent: bool, now: Instant) -> Self {
        let fence = fence.map(|fence| (FENCE, Request::new(Work::Fence(fence), now)));
        let (open, pace) = (fence.into_iter().collect(), Pace::new(agent, now));
        Self { open, loose: VecDeque::new(), pace }
    }

    pub fn past_fence(&self) -> bool {
        self.open.get(&FENCE).is_none_or(|fence| fence.stage == Stage::Live)
    }

    pub fn fenced_off(&self) -> bool {
        self.open.get(&FENCE).is_some_and(|fence| fence.stage == Stage::Halted)
    }

    /// A new connection knows nothing of the last.
    pub fn connected(&mut self, metered: bool, now: Instant) {
        self.pace.metered = metered;
        self.loose.clear();
        for request in self.open.values_mut().filter(|request| request.stage != Stage::Halted) {
            (request.stage, request.bounced) = (Stage::Waiting(now), false);
        }
    }

    pub fn forget_abandoned(&mut self) {
        self.open.retain(|_, request| !request.work.abandoned());
    }

    pub fn obey(&mut self, command: Command, now: Instant) {
        match command {
            Command::Begin(id, work) => _ = self.open.insert(id, Request::new(*work, now)),
            Command::Resume(id) => {
                _ = self.open.entry(id).and_modify(|request| request.stage = Stage::Waiting(now))
            }
            Command::End(id) => {
                if self
                    .open
                    .remove(&id)
                    .is_some_and(|request| matches!(request.stage, Stage::Sent(_) | Stage::Live))
                {
                    self.loose.push_back(close(id));
                }
            }
            Command::Offer(frame) if self.past_fence() && self.pace.allows_offer(now) => {
                self.pace.count(Traffic::Write, now);
                self.loose.push_back(frame);
            }
            Command::Offer(_) => {}
        }
    }

    pub fn next_frame(&mut self, now: Instant) -> Option<String> {
        if let Some(frame) = self.loose.pop_front() {
            return Some(frame);
        }
        loop {
            // A reply goes before the many reads that follow a reconnect.
            let due = |traffic| {
                self.next(traffic).filter(|(at, _)| *at <= now).map(|(_, id)| (id, traffic))
            };
            let (id, traffic) = due(Traffic::Write).or_else(|| due(Traffic::Read))?;
            let mut request = self.open.remove(&id)?;
            let frame = request.work.begin(id);
            if frame.len() > FRAME_LIMIT && id != FENCE {
                let reason = format!("invalid: the filter takes over {FRAME_LIMIT} bytes");
                request.work.refuse(Refusal::Rejected(reason));
            } else if !request.work.abandoned() {
                self.open
                    .insert(id, Request { stage: Stage::Sent(now + deadline::ANSWER), ..request });
                self.pace.count(traffic, now);
                return Some(frame);
            }
        }
    }

    /// The request of this sort that goes next, and when. None while too much is unanswered.
    fn next(&self, traffic: Traffic) -> Option<(Instant, u64)> {
        let (mut first, mut load) = (None::<(Instant, u64, usize)>, 0);
        let allowed = self.open.range(if self.past_fence() { 0 } else { FENCE }..);
        for (id, request) in allowed.filter(|(_, request)| request.work.traffic() == traffic) {
            match request.stage {
                Stage::Sent(_) => load += request.work.load(),
                Stage::Waiting(at) if first.is_none_or(|(earliest, ..)| at < earliest) => {
                    first = Some((at, *id, request.work.load()));
                }
                _ => {}
            }
        }
        let (at, id, more) = first?;
        (load + more <= AWAITED_LIMIT).then(|| (at.max(self.pace.opens(traffic)), id))
    }

    /// When a frame or an answer is next due.
    pub fn wake(&self) -> Option<Instant> {
        let sends = [Traffic::Read, Traffic::Write]
            .into_iter()
            .filter_map(|traffic| Some(self.next(traffic)?.0));
        sends.chain(self.deadlines()).min()
    }

    pub fn overdue(&self, now: Instant) -> bool {
        self.deadlines().any(|deadline| deadline <= now)
    }

    fn deadlines(&self) -> impl Iterator<Item = Instant> {
        self.open
            .values()
            .filter_map(|request| if let Stage::Sent(by) = request.stage { Some(by) } else { None })
    }

    /// Fails when only a new connection will help.
    pub fn hear(&mut self, message: RelayMessage, now: Instant, caller: &Caller) -> Result<()> {
        match message {
            RelayMessage::Event { subscription_id, event } => {
                if let Ok(id) = subscription_id.as_str().parse() {
                    self.event(id, event.into_owned(), now)?;
                }
            }
            RelayMessage::EndOfStoredEvents(id) => {
                _ = id.as_str().parse().map(|id| self.end_of_history(id))
            }
            RelayMessage::Closed { subscription_id, message } => {
                if let Ok(id) = subscription_id.as_str().parse() {
                    self.refused(id, &message, now, caller)?;
                }
            }
            RelayMessage::Ok { event_id, status, message } => {
                let sent = self.open.iter().find(|(_, request)| {
                    let this =
                        matches!(request.work, Work::Publish { event, .. } if event == event_id);
                    this && matches!(request.stage, Stage::Sent(_))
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
                        self.pace.pause(None, &message, now)
                    }
                    None => {}
                }
            }
            // Some Buzz relays do not say which frame they refused, so all that are unanswered go again.
            RelayMessage::Notice(notice) if notice.starts_with(RATE_LIMITED) => {
                self.pace.pause(None, &notice, now);
                for request in
                    self.open.values_mut().filter(|request| matches!(request.stage, Stage::Sent(_)))
                {
                    // A query whose events have begun to arrive was not the one.
                    if !matches!(&request.work, Work::Query { page, .. } if page.sent > 0) {
                        self.pace.pause(Some(request.work.traffic()), &notice, now);
                        request.stage = Stage::Waiting(now);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn event(&mut self, id: u64, event: Event, now: Instant) -> Result<()> {
        let Some(request) = self.open.get_mut(&id) else { return Ok(()) };
        let wanted = |filter: &Filter| {
            let names_no_channel = matches!(event.kind.as_u16(), kind::REACTION | kind::DELETION);
            matches(filter, &event, |_| names_no_channel) && event.verify().is_ok()
        };
        match (&mut request.work, request.stage) {
            // Live events can come before the EOSE, but not without end.
            (Work::Query { filter, page, .. }, Stage::Sent(_)) if page.sent < 2 * AWAITED_LIMIT => {
                page.sent += 1;
                request.stage = Stage::Sent(now + deadline::ANSWER);
                if wanted(filter) {
                    page.events.push(event);
                }
            }
            (Work::Subscribe { filter, .. }, Stage::Sent(_) | Stage::Live) if wanted(filter) => {
                self.deliver(id, Heard::Event(Box::new(event)));
            }
            (Work::Fence(Fence { filter, allows }), _) if wanted(filter) && !allows(&event) => {
                request.stage = Stage::Halted;
                let message =
                    "the relay's record says that this host no longer speaks for this key";
                return Err(Error::refused(
                    message,
                    "run `beehive agent list` to see which host does",
                ));
            }
            _ => {}
        }
        Ok(())
    }

    fn end_of_history(&mut self, id: u64) {
        match self.open.get_mut(&id) {
            Some(Request {
                work: Work::Subscribe { .. } | Work::Fence(_),
                stage: stage @ Stage::Sent(_),
                ..
            }) => {
                *stage = Stage::Live;
                self.deliver(id, Heard::Live);
            }
            Some(Request { work: Work::Query { .. }, stage: Stage::Sent(_), .. }) | None => {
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

    fn deliver(&mut self, id: u64, heard: Heard) {
        let Some(Request { work: Work::Subscribe { reader, .. }, stage, .. }) =
            self.open.get_mut(&id)
        else {
            return;
        };
        // The last place is kept for the delivery that ends the flow.
        let delivery = if reader.capacity() > 1 {
            Delivery::Heard(heard)
        } else {
            *stage = Stage::Halted;
            self.loose.push_back(close(id));
            Delivery::Overrun
        };
        // A reader that is gone has sent `End`.
        let _ = reader.try_send(delivery);
    }

    fn refused(&mut self, id: u64, reason: &str, now: Instant, caller: &Caller) -> Result<()> {
        let Some(request) = self.open.get_mut(&id).filter(|request| request.stage != Stage::Halted)
        else {
            return Ok(());
        };
        if reason.starts_with(RATE_LIMITED) {
            self.pace.pause(Some(request.work.traffic()), reason, now);
            request.stage = Stage::Waiting(now);
        } else if reason.starts_with("auth-required:") {
            if std::mem::replace(&mut request.bounced, true) {
                return Err(caller.unavailable(format_args!("forgot the sign-in ({reason})")));
            }
            request.stage = Stage::Waiting(now + SECOND_TRY);
        } else if id == FENCE {
            return Err(caller.unavailable(format_args!(
                "withholds a record that must be read first ({reason})"
            )));
        } else if reason.starts_with("error:") && matches!(request.work, Work::Subscribe { .. }) {
            request.stage = Stage::Waiting(now + SECOND_TRY);
        } else if let Some(request) = self.open.remove(&id) {
            request.work.refuse(match line(reason, 300) {
                reason if reason.starts_with("error:") => {
                    Refusal::Offline(caller.unavailable(format_args!("failed ({reason})")))
                }
                reason if reason.contains("timestamp too far") => Refusal::TooOld,
                reason => Refusal::Rejected(reason),
            });
        }
        Ok(())
    }
}

fn close(id: u64) -> String {
    format!(r#"["CLOSE","{id}"]"#)
}
