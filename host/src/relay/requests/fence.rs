//! The request that every other one waits for. See [`Fence`](crate::relay::Fence).

use std::time::Duration;

use nostr::Event;
use tokio::time::Instant;

use super::{FENCE, PendingRequest, RequestStage, Requests};
use crate::model::buzz::message::kind;
use crate::model::text::line;
use crate::model::{Error, Result};
use crate::relay::dial::Caller;
use crate::relay::work::Work;
use crate::relay::{FenceRecord, matches};

/// How long a link waits for its own record to be published again, before it says that it is missing.
const GRACE: Duration = Duration::from_secs(5);

impl Requests {
    pub(in crate::relay) fn past_fence(&self) -> bool {
        self.open.get(&FENCE).is_none_or(|fence| fence.stage == RequestStage::Live)
    }

    pub(in crate::relay) fn fenced_off(&self) -> bool {
        self.open.get(&FENCE).is_some_and(|fence| fence.stage == RequestStage::Halted)
    }

    /// Fails once the link's own record is overdue.
    pub(in crate::relay) fn check_fence(&self, now: Instant, caller: &Caller) -> Result<()> {
        match self.open.get(&FENCE) {
            Some(PendingRequest {
                work: Work::Fence { has_history: true, .. },
                stage: RequestStage::Sent(by),
                ..
            }) if *by <= now => Err(unchecked(caller, "it is hidden or lost")),
            _ => Ok(()),
        }
    }

    /// Takes a record, or with none the EOSE. Fails at a newer record.
    pub(super) fn hear_fence(&mut self, record: Option<&Event>, now: Instant) -> Result<()> {
        let Some(PendingRequest {
            work: Work::Fence { fence, has_own, has_history }, stage, ..
        }) = self.open.get_mut(&FENCE)
        else {
            return Ok(());
        };
        let is_asked = matches!(stage, RequestStage::Sent(_));
        match record {
            Some(event) if matches(&fence.filter, event, |_| false) && event.verify().is_ok() => {
                match (fence.judge)(event) {
                    FenceRecord::Own => *has_own = true,
                    FenceRecord::Other => {}
                    FenceRecord::Newer => {
                        *stage = RequestStage::Halted;
                        return Err(Error::refused(
                            "the relay's record says that this host no longer speaks for this key",
                            "run `beehive agent list` to see which host does",
                        ));
                    }
                }
            }
            None if is_asked && !*has_history => {
                *has_history = true;
                if !*has_own {
                    (fence.on_missing)();
                    *stage = RequestStage::Sent(now + GRACE);
                }
            }
            _ => {}
        }
        if is_asked && *has_own && *has_history {
            *stage = RequestStage::Live;
        }
        Ok(())
    }
}

/// Why a link is down that cannot tell whether another host has taken its key over.
pub(super) fn unchecked(caller: &Caller, why: &str) -> Error {
    Error::refused(
        format!(
            "the relay at {} does not show this agent its assignment ({}), so it stays silent: another host may have it",
            caller.url,
            line(why, 200)
        ),
        format!(
            "run `beehive doctor`; if that finds nothing, ask the relay's admin to let members read each other's kind {}",
            kind::SHARED_RECORD
        ),
    )
}
