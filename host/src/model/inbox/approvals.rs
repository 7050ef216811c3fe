//! A turn's requests for the owner's approval, and which yes or no is meant for which.

use nostr::EventId;

use super::judging::{Judging, Source};
use super::records::Outcome;
use super::steps::InboxEffect;
use super::{Inbox, Signer};
use crate::model::Seconds;
use crate::model::agent::status::Approval;
use crate::model::agent::turn::Decision;
use crate::model::buzz::message::{Message, Thread};
use crate::model::buzz::post::{Draft, Purpose};
use crate::model::catalog::limits::Limit;
use crate::model::text::{fenced, line};

/// For so long after a request has timed out, a bare yes is taken to be late, and decides no other.
const LATE_ANSWER: Seconds = 15;

/// Where one turn is with its approvals.
#[derive(Default)]
pub(super) enum Approvals {
    #[default]
    NeverAsked,
    Open(ApprovalRequest),
    Decided,
    TimedOut,
}

pub(super) struct ApprovalRequest {
    /// The number and id of each part of its post.
    parts: Vec<(u64, EventId)>,
    text: String,
    asked: Seconds,
    deadline: Seconds,
    follows_timeout: bool,
    /// The earliest time at which a bare yes or no applies to it. None until the relay has it.
    readable: Option<Seconds>,
}

impl Approvals {
    pub(super) fn deadline(&self) -> Option<Seconds> {
        if let Self::Open(request) = self { Some(request.deadline) } else { None }
    }

    pub(super) fn shown(&self) -> Option<Approval> {
        let Self::Open(request) = self else { return None };
        Some(Approval { id: request.parts.last()?.1, text: request.text.clone() })
    }

    pub(super) fn set_back(&mut self, seconds: Seconds) {
        if let Self::Open(ApprovalRequest { asked, deadline, readable, .. }) = self {
            for time in [asked, deadline].into_iter().chain(readable) {
                *time = time.saturating_sub(seconds);
            }
        }
    }

    /// A post has been signed anew, and has this id now.
    pub(super) fn note_signed(&mut self, post: u64, id: EventId) {
        if let Self::Open(request) = self {
            request.parts.iter_mut().filter(|part| part.0 == post).for_each(|part| part.1 = id);
        }
    }

    pub(super) fn note_accepted(&mut self, post: u64, now: Seconds) {
        if let Self::Open(request) = self
            && request.parts.last().is_some_and(|part| part.0 == post)
        {
            request.readable = Some(now + if request.follows_timeout { LATE_ANSWER } else { 0 });
        }
    }

    /// The turn is being ended, so nothing more can be approved in it.
    pub(super) fn close(&mut self) {
        if let Self::Open(_) = self {
            *self = Self::Decided;
        }
    }
}

impl<S: Signer> Inbox<S> {
    pub(super) fn has_asked(&self, thread: Thread) -> bool {
        self.turns.get(&thread).is_some_and(|turn| !matches!(turn.approval, Approvals::NeverAsked))
    }

    pub(super) fn ask_approval(&mut self, thread: Thread, text: String) {
        let patience = self.limits.get(Limit::Approval);
        self.log(format!("asked the owner to approve: {}", line(&text, 200)));
        let question = format!(
            "May I use this tool? Only my owner decides: reply `approve` or `deny` within {patience} s.\n\n{}",
            fenced(&text),
        );
        let draft = Draft::new(thread, Purpose::Approval, question);
        let parts = self.post(Draft { mentions: vec![self.listener.owner], ..draft });
        let Some(turn) = self.turns.get_mut(&thread) else { return };
        turn.approval = Approvals::Open(ApprovalRequest {
            parts,
            text,
            asked: self.now,
            // The present second may be nearly over.
            deadline: self.now + patience + 1,
            follows_timeout: matches!(turn.approval, Approvals::TimedOut),
            readable: None,
        });
    }

    /// The owner has written yes or no in a thread whose turn has asked for one.
    pub(super) fn hear_decision(
        &mut self,
        message: Message,
        approves: bool,
        judging: &mut Judging,
    ) {
        let thread = message.thread();
        let Some(turn) = self.turns.get_mut(&thread) else { return };
        let is_meant = match (&turn.approval, message.parent) {
            (Approvals::Open(request), Some(parent)) if parent != message.root => {
                request.parts.iter().any(|(_, id)| *id == parent)
            }
            (Approvals::Open(request), _) => {
                request.readable.is_some_and(|from| from <= self.now)
                    && (judging.source == Source::Live || message.at >= request.asked)
            }
            _ => false,
        };
        if !is_meant {
            let why = "it is no answer to a request that is open".into();
            return self.record(message, Outcome::Ignored(why), judging.recalled);
        }
        turn.approval = Approvals::Decided;
        let (decision, word) = if approves {
            (Decision::Approved, "Approved.")
        } else {
            (Decision::Denied, "Denied.")
        };
        self.effect(InboxEffect::Decide(thread, decision));
        self.log(format!("the owner decided: {word}"));
        self.post(Draft::acknowledging(&message, word));
        self.record(message, Outcome::Obeyed(word.into()), judging.recalled);
    }

    pub(super) fn expire_approvals(&mut self) {
        for (thread, turn) in &mut self.turns {
            if turn.approval.deadline().is_some_and(|deadline| deadline <= self.now) {
                turn.approval = Approvals::TimedOut;
                self.step.effects.push(InboxEffect::Decide(*thread, Decision::TimedOut));
            }
        }
    }
}
