//! The request that every other one waits for. See [`Fence`](crate::relay::Fence).

use std::time::Duration;

use nostr::{Event, JsonUtil};
use tokio::time::Instant;

use super::{FENCE, PendingRequest, RequestStage, Requests};
use crate::model::buzz::message::kind;
use crate::model::text::line;
use crate::model::{Error, Result};
use crate::relay::dial::Caller;
use crate::relay::pace::{Priority, Traffic};
use crate::relay::work::{FenceReading, Work, page_after};
use crate::relay::{AWAITED_LIMIT, FenceRecord, deadline, matches};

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
                work: Work::Fence { reading: FenceReading { has_history: true, .. }, .. },
                stage: RequestStage::Sent(by),
                ..
            }) if *by <= now => Err(unchecked(caller, "it is hidden or lost")),
            _ => Ok(()),
        }
    }

    /// Takes a record, or with none the EOSE. Fails at a newer record.
    pub(super) fn hear_fence(&mut self, record: Option<&Event>, now: Instant) -> Result<()> {
        let Some(PendingRequest { work: Work::Fence { fence, reading }, stage, .. }) =
            self.open.get_mut(&FENCE)
        else {
            return Ok(());
        };
        let FenceReading { has_own, has_history, older, stamps } = reading;
        let is_asked = matches!(stage, RequestStage::Sent(_));
        if is_asked && !*has_history && stamps.len() < 2 * AWAITED_LIMIT {
            stamps.extend(record.map(|event| event.created_at));
        }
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
                // Any member can publish matches, and must not push the ones that count off the page.
                let page = older.take().map_or_else(|| fence.filter.clone(), |page| *page);
                let sent = stamps.len();
                if let Some(next) = page_after(page, std::mem::take(stamps), sent) {
                    // It replaces the subscription, so it asks for the live records again.
                    let (live, stored) = (fence.filter.clone().limit(0).as_json(), next.as_json());
                    self.loose.push_back(format!(r#"["REQ","{FENCE}",{live},{stored}]"#));
                    self.pace.count(Traffic::Read, Priority::Normal, now);
                    *older = Some(Box::new(next));
                    *stage = RequestStage::Sent(now + deadline::ANSWER);
                    return Ok(());
                }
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
