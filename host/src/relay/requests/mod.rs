//! What a link owes its callers, and which frame goes next.
//! A request stays here across connections until it is answered or given up.

mod answers;

use std::collections::{BTreeMap, VecDeque};

use tokio::time::Instant;

use super::pace::{Pace, Traffic};
use super::work::Work;
use super::{AWAITED_LIMIT, FRAME_LIMIT, Fence, Refusal, deadline};

/// The id of the fence's subscription.
const FENCE: u64 = u64::MAX;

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
}

fn close(id: u64) -> String {
    format!(r#"["CLOSE","{id}"]"#)
}
