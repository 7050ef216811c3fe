//! What a turn waits for people to say: an approval, or the answer to a question. One request is
//! open at a time, so that a bare yes can mean only one thing.

use std::collections::VecDeque;
use std::mem::discriminant;

use nostr::EventId;

use super::steps::InboxEffect;
use super::{Inbox, Signer};
use crate::model::Seconds;
use crate::model::agent::question::{Question, QuestionReply};
use crate::model::agent::status::Approval;
use crate::model::agent::turn::Decision;
use crate::model::buzz::message::Thread;
use crate::model::buzz::post::{Draft, Purpose};
use crate::model::catalog::limits::Limit;
use crate::model::text::{fenced, line};

/// For so long after a request has timed out, a bare yes is taken to be late, and decides no other.
const LATE_ANSWER: Seconds = 15;

#[derive(Clone)]
pub(super) enum Request {
    /// Leave for the harness to use a tool, which the owner can give for the whole conversation.
    Tool(String),
    /// Leave for the host to do something, which the owner gives each time.
    Action(String),
    Question(Question),
}

/// Where one turn is with its requests.
#[derive(Default)]
pub(super) struct Requests {
    pub(super) open: Option<OpenRequest>,
    waiting: VecDeque<Request>,
    /// The last one was not answered in time.
    has_timed_out: bool,
    pub(super) has_asked_for_approval: bool,
    /// The owner has approved all of this turn's tools.
    pub(super) are_tools_approved: bool,
}

pub(super) struct OpenRequest {
    pub(super) request: Request,
    /// The number and id of each part of its post.
    parts: Vec<(u64, EventId)>,
    pub(super) asked: Seconds,
    deadline: Seconds,
    /// The earliest time at which a bare yes or no applies to it. None until the relay has it.
    pub(super) readable: Option<Seconds>,
}

impl OpenRequest {
    pub(super) fn has_part(&self, id: EventId) -> bool {
        self.parts.iter().any(|part| part.1 == id)
    }
}

impl Requests {
    pub(super) fn deadline(&self) -> Option<Seconds> {
        self.open.as_ref().map(|open| open.deadline)
    }

    pub(super) fn approval(&self) -> Option<Approval> {
        let OpenRequest { request, parts, .. } = self.open.as_ref()?;
        let (Request::Tool(text) | Request::Action(text)) = request else { return None };
        let can_last = matches!(request, Request::Tool(_));
        Some(Approval { id: parts.last()?.1, text: text.clone(), can_last })
    }

    pub(super) fn question(&self) -> Option<&Question> {
        match &self.open.as_ref()?.request {
            Request::Question(question) => Some(question),
            Request::Tool(_) | Request::Action(_) => None,
        }
    }

    pub(super) fn set_back(&mut self, seconds: Seconds) {
        if let Some(OpenRequest { asked, deadline, readable, .. }) = &mut self.open {
            for time in [asked, deadline].into_iter().chain(readable) {
                *time = time.saturating_sub(seconds);
            }
        }
    }

    /// A post has been signed anew, and has this id now.
    pub(super) fn note_signed(&mut self, post: u64, id: EventId) {
        let parts = self.open.iter_mut().flat_map(|open| &mut open.parts);
        parts.filter(|part| part.0 == post).for_each(|part| part.1 = id);
    }

    pub(super) fn note_accepted(&mut self, post: u64, now: Seconds) {
        if let Some(open) = &mut self.open
            && open.parts.last().is_some_and(|part| part.0 == post)
        {
            open.readable = Some(now + if self.has_timed_out { LATE_ANSWER } else { 0 });
        }
    }

    /// A harness waits for one tool and one question at a time, so it has withdrawn any earlier
    /// one of this kind. Actions wait in line, or a yes to one could approve the next.
    pub(super) fn add(&mut self, request: Request) {
        if !matches!(request, Request::Action(_)) {
            self.withdraw(|other| discriminant(other) == discriminant(&request));
        }
        self.waiting.push_back(request);
    }

    pub(super) fn withdraw(&mut self, is_withdrawn: impl Fn(&Request) -> bool) {
        self.open.take_if(|open| is_withdrawn(&open.request));
        self.waiting.retain(|request| !is_withdrawn(request));
    }

    /// The open one, and those that wait behind it.
    pub(super) fn take_all(&mut self) -> impl Iterator<Item = Request> {
        self.open.take().map(|open| open.request).into_iter().chain(self.waiting.drain(..))
    }

    /// Closes the open request, which has been answered.
    pub(super) fn close(&mut self) -> Option<Request> {
        self.has_timed_out = false;
        self.open.take().map(|open| open.request)
    }
}

impl<S: Signer> Inbox<S> {
    /// Ends the requests whose time is up, and posts those that are next.
    pub(super) fn advance_requests(&mut self) {
        let now = self.now;
        let mut expired = Vec::new();
        let mut next = Vec::new();
        for (thread, turn) in &mut self.turns {
            let requests = &mut turn.requests;
            if let Some(open) = requests.open.take_if(|open| open.deadline <= now) {
                requests.has_timed_out = true;
                expired.push((*thread, open.request));
            }
            let is_free = requests.open.is_none();
            next.extend(requests.waiting.pop_front_if(|_| is_free).map(|it| (*thread, it)));
        }
        expired.into_iter().for_each(|(thread, request)| self.time_out(thread, request));
        next.into_iter().for_each(|(thread, request)| self.open_request(thread, request));
    }

    pub(super) fn time_out(&mut self, thread: Thread, request: Request) {
        self.effect(match request {
            Request::Tool(_) => InboxEffect::DecideTool(thread, Decision::TimedOut),
            Request::Action(_) => InboxEffect::Decide(thread, Decision::TimedOut),
            Request::Question(_) => InboxEffect::AnswerQuestion(thread, QuestionReply::TimedOut),
        });
        if let Request::Question(_) = request {
            let text = "No answer came in time, so I go on without one.";
            self.post(Draft::new(thread, Purpose::Info, text));
        }
    }

    fn open_request(&mut self, thread: Thread, request: Request) {
        let Some(turn) = self.turns.get(&thread) else { return };
        let is_question = matches!(request, Request::Question(_));
        let patience = self.limits.get(if is_question { Limit::Question } else { Limit::Approval });
        let for_approval = |question: &str, remark: &str, text: &str| {
            let how =
                format!("Only my owner decides: reply `approve` or `deny` within {patience} s");
            let post = format!("{question} {how}{remark}.\n\n{}", fenced(text));
            let draft = Draft::new(thread, Purpose::Approval, post);
            let note = format!("asked the owner to approve: {}", line(text, 200));
            (Draft { mentions: vec![self.listener.owner], ..draft }, note)
        };
        let (draft, note) = match &request {
            Request::Tool(text) => {
                let remark = ", or `always` for every tool in the rest of this conversation";
                for_approval("May I use this tool?", remark, text)
            }
            Request::Action(text) => for_approval("May I do this?", "", text),
            Request::Question(question) => {
                let draft = Draft::new(thread, Purpose::Question, question.post());
                let note = format!("asked a question: {}", line(&question.text, 200));
                (Draft { mentions: self.askers_of(&turn.batch), ..draft }, note)
            }
        };
        self.log(note);
        let parts = self.post(draft);
        let Some(turn) = self.turns.get_mut(&thread) else { return };
        turn.requests.has_asked_for_approval |= !is_question;
        // The present second may be nearly over.
        let deadline = self.now + patience + 1;
        turn.requests.open =
            Some(OpenRequest { request, parts, asked: self.now, deadline, readable: None });
    }
}
