//! What a link owes its callers, and which frame goes next.
//! A request stays here across connections until it is answered or given up.

mod answers;
mod fence;

use std::collections::{BTreeMap, VecDeque};

use tokio::time::Instant;

use super::pace::{Pace, Priority, Traffic};
use super::quota::OwnerQuota;
use super::types::RATE_LIMITED;
use super::work::{FenceReading, Work};
use super::{AWAITED_LIMIT, FRAME_LIMIT, Fence, RequestError, deadline};

/// The id of the fence's subscription.
const FENCE: u64 = u64::MAX;

/// What a link's handles tell its task.
pub(super) enum LinkCommand {
    Begin(u64, Priority, Box<Work>),
    /// An overrun subscription's reader has caught up.
    Resume(u64),
    End(u64),
    Offer(String, Traffic),
}

struct PendingRequest {
    work: Work,
    priority: Priority,
    stage: RequestStage,
    /// Told `auth-required` once on this connection.
    bounced: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum RequestStage {
    /// To be sent, no earlier than this.
    Waiting(Instant),
    /// To be answered, no later than this.
    Sent(Instant),
    Live,
    /// An overrun subscription, or a fence that said no.
    Halted,
}

impl PendingRequest {
    fn new(work: Work, priority: Priority, now: Instant) -> Self {
        Self { work, priority, stage: RequestStage::Waiting(now), bounced: false }
    }

    /// Of the requests that are due, the lowest goes first.
    fn rank(&self) -> (bool, Priority) {
        (self.work.is_optional(), self.priority)
    }
}

/// All of one link's requests.
pub(super) struct Requests {
    open: BTreeMap<u64, PendingRequest>,
    /// Frames that get no answer.
    loose: VecDeque<String>,
    pace: Pace,
}

impl Requests {
    pub(super) fn new(fence: Option<Fence>, quota: OwnerQuota, now: Instant) -> Self {
        let fence = fence.map(|fence| Work::Fence { fence, reading: FenceReading::default() });
        let fence = fence.map(|work| (FENCE, PendingRequest::new(work, Priority::Normal, now)));
        Self {
            open: fence.into_iter().collect(),
            loose: VecDeque::new(),
            pace: Pace::new(quota, now),
        }
    }

    /// A new connection knows nothing of the last.
    pub(super) fn connected(&mut self, metered: bool, now: Instant) {
        self.pace.metered = metered;
        self.loose.clear();
        for request in
            self.open.values_mut().filter(|request| request.stage != RequestStage::Halted)
        {
            (request.stage, request.bounced) = (RequestStage::Waiting(now), false);
        }
    }

    pub(super) fn forget_abandoned(&mut self) {
        self.open.retain(|_, request| !request.work.abandoned());
    }

    pub(super) fn obey(&mut self, command: LinkCommand, now: Instant) {
        match command {
            LinkCommand::Begin(id, priority, work) => {
                _ = self.open.insert(id, PendingRequest::new(*work, priority, now))
            }
            LinkCommand::Resume(id) => {
                _ = self
                    .open
                    .entry(id)
                    .and_modify(|request| request.stage = RequestStage::Waiting(now))
            }
            LinkCommand::End(id) => {
                if self.open.remove(&id).is_some_and(|request| {
                    matches!(request.stage, RequestStage::Sent(_) | RequestStage::Live)
                }) {
                    self.loose.push_back(close(id));
                }
            }
            LinkCommand::Offer(frame, traffic) => {
                if self.past_fence() && self.pace.has_room(traffic, now) {
                    self.pace.count(traffic, Priority::Normal, now);
                    self.loose.push_back(frame);
                }
            }
        }
    }

    pub(super) fn next_frame(&mut self, now: Instant) -> Option<String> {
        if let Some(frame) = self.loose.pop_front() {
            return Some(frame);
        }
        loop {
            // A reply goes before the many reads that follow a reconnect.
            let due = |writes| self.next(writes, now).filter(|(at, _)| *at <= now);
            let (_, id) = due(true).or_else(|| due(false))?;
            let mut request = self.open.remove(&id)?;
            let (traffic, priority) = (request.work.traffic(), request.priority);
            let frame = request.work.begin(id);
            if frame.len() > FRAME_LIMIT && id != FENCE {
                let reason = format!("invalid: the filter takes over {FRAME_LIMIT} bytes");
                request.work.refuse(RequestError::Rejected(reason));
            } else if request.work.is_optional() && !self.pace.has_room(traffic, now) {
                let reason = format!("{RATE_LIMITED} what is left is kept for answers");
                request.work.refuse(RequestError::Rejected(reason));
            } else if !request.work.abandoned() {
                self.open.insert(
                    id,
                    PendingRequest { stage: RequestStage::Sent(now + deadline::ANSWER), ..request },
                );
                self.pace.count(traffic, priority, now);
                return Some(frame);
            }
        }
    }

    /// The write, or else the read, that goes next, and when. None while too much is unanswered.
    fn next(&self, writes: bool, now: Instant) -> Option<(Instant, u64)> {
        let allowed = self.open.range(if self.past_fence() { 0 } else { FENCE }..);
        let mut first = None;
        let mut load = 0;
        for (id, request) in allowed.filter(|(_, request)| request.work.is_write() == writes) {
            match request.stage {
                RequestStage::Sent(_) => load += request.work.load(),
                RequestStage::Waiting(at) => {
                    let opens = match request.work.is_optional() {
                        true => None,
                        false => self.pace.opens(request.work.traffic(), request.priority),
                    };
                    let at = at.max(opens.unwrap_or(now)).max(now);
                    let place = (at, request.rank(), *id, request.work.load());
                    first = first.into_iter().chain([place]).min();
                }
                RequestStage::Live | RequestStage::Halted => {}
            }
        }
        let (at, _, id, more) = first?;
        (load + more <= AWAITED_LIMIT).then_some((at, id))
    }

    /// When a frame or an answer is next due.
    pub(super) fn wake(&self, now: Instant) -> Option<Instant> {
        let sends = [true, false].into_iter().filter_map(|writes| Some(self.next(writes, now)?.0));
        sends.chain(self.deadlines()).min()
    }

    pub(super) fn overdue(&self, now: Instant) -> bool {
        self.deadlines().any(|deadline| deadline <= now)
    }

    fn deadlines(&self) -> impl Iterator<Item = Instant> {
        self.open.values().filter_map(|request| {
            if let RequestStage::Sent(by) = request.stage { Some(by) } else { None }
        })
    }
}

fn close(id: u64) -> String {
    format!(r#"["CLOSE","{id}"]"#)
}
