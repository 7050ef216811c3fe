//! Which turns run, and what they may do while they run.

use std::collections::{BTreeMap, BTreeSet};

use nostr::EventId;

use super::newcomers::Newcomers;
use super::records::{InboxChange, Mention, Stage, ThreadChange};
use super::requests::{Request, Requests};
use super::steps::{InboxEffect, TurnInput, TurnOrder};
use super::tool_posts::ToolPosts;
use super::{Inbox, Signer};
use crate::model::agent::fitness::{Fitness, Trouble, TroubleKind};
use crate::model::agent::status::TurnWait;
use crate::model::agent::turn::{Hold, HoldCause};
use crate::model::buzz::message::{Thread, short};
use crate::model::buzz::post::{Chain, Draft, Purpose};
use crate::model::catalog::limits::Limit;
use crate::model::{Error, Key, Seconds};

/// Crashes in a row from which an agent is said to keep crashing.
const CRASHING: u32 = 3;

pub(super) struct RunningTurn {
    pub(super) conversation: Thread,
    pub(super) batch: Vec<EventId>,
    pub(super) chain: Chain,
    pub(super) started: Seconds,
    /// [`Pauses::setbacks`] when it began, by which turns that fail together count once.
    pub(super) setbacks: u32,
    /// The messages in its prompt. None until the harness is prompted.
    pub(super) given: Option<Vec<EventId>>,
    pub(super) has_fresh_session: bool,
    pub(super) tools: ToolsRecord,
    pub(super) tool_posts: ToolPosts,
    pub(super) requests: Requests,
    /// Its harness can take a message in the middle of it.
    pub(super) is_steerable: bool,
    pub(super) newcomers: Newcomers,
    /// Why the inbox has asked for its end.
    pub(super) interruption: Option<CutShort>,
    /// The owner has asked for a fresh session, so its own is not to be stored.
    pub(super) is_rotated: bool,
    pub(super) wait: Option<TurnWait>,
    /// The agent has been restarted since it began, so its faults say nothing of the present run.
    pub(super) is_of_earlier_run: bool,
    told_of_edit: bool,
}

/// Before a turn's first tool runs, the relay gets a record of that, for any later host to find.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ToolsRecord {
    NotBegun,
    /// The post with this number is the record.
    Recording(u64),
    Allowed,
}

#[derive(Clone, PartialEq)]
pub(super) enum CutShort {
    Cancelled,
    /// One of its mentions was edited, deleted, or answered by an earlier host.
    Revised,
    /// It had not reached its harness when the agent was restarted, or its host began to drain.
    PutOff,
    /// Its use of tools cannot be recorded.
    Unrecorded(Error),
}

/// What keeps turns from starting for a while.
#[derive(Default)]
pub(super) struct Pauses {
    pub(super) hold: Option<Hold>,
    /// No turn starts before this.
    pub(super) until: Option<Seconds>,
    /// Threads whose last turn crashed, and when each is tried again.
    pub(super) threads: BTreeMap<Thread, Seconds>,
    /// Holds and failed launches in a row.
    pub(super) setbacks: u32,
    pub(super) holds: u32,
    /// Why the last launch failed, if no turn has got further since.
    pub(super) failed_launch: Option<Error>,
    /// Turns that have crashed since the provider was last reached, and why the last one did.
    pub(super) crashes: Option<(u32, Error)>,
    /// The provider has been reached, and nothing has held the agent since.
    pub(super) is_proven: bool,
}

impl RunningTurn {
    /// Whether the thread is yet to be told that an edit came too late.
    pub(super) fn tell_of_edit(&mut self) -> bool {
        self.interruption.is_none() && !std::mem::replace(&mut self.told_of_edit, true)
    }
}

impl Pauses {
    /// The provider has been reached, so nothing holds the agent.
    pub(super) fn clear(&mut self) {
        *self =
            Self { threads: std::mem::take(&mut self.threads), is_proven: true, ..Self::default() };
    }

    fn fitness(&self) -> Fitness {
        match (&self.hold, &self.crashes) {
            (Some(Hold { cause, error, until }), _) => {
                let kind = match cause {
                    HoldCause::Credential => TroubleKind::Credential,
                    HoldCause::Budget => TroubleKind::Budget,
                    HoldCause::Quota => TroubleKind::Quota,
                };
                Fitness::Troubled(Trouble { kind, error: error.clone(), until: *until })
            }
            (_, Some((CRASHING.., error))) => {
                Fitness::Troubled(Trouble::new(TroubleKind::Crashing, error.clone()))
            }
            _ if self.is_proven => Fitness::Proven,
            _ => Fitness::Untried,
        }
    }

    /// Ends the waiting. A hold stays until the next turn shows that its cause is gone.
    pub(super) fn lift(&mut self) {
        self.until = None;
        self.threads.clear();
    }

    pub(super) fn wake_at(&self) -> Option<Seconds> {
        self.threads.values().copied().chain(self.until).min()
    }

    pub(super) fn set_back(&mut self, seconds: Seconds) {
        for time in self.threads.values_mut().chain(&mut self.until) {
            *time = time.saturating_sub(seconds);
        }
    }
}

impl<S: Signer> Inbox<S> {
    /// Only its end shows that a turn has got past a trouble, and that can be hours away.
    pub fn fitness(&self) -> Fitness {
        let is_at_work = |turn: &RunningTurn| {
            turn.tools != ToolsRecord::NotBegun && turn.setbacks == self.pauses.setbacks
        };
        match self.pauses.fitness() {
            Fitness::Troubled(_) if self.turns.values().any(is_at_work) => Fitness::Recovering,
            fitness => fitness,
        }
    }

    pub(super) fn is_in_a_turn(&self, mention: &Mention) -> bool {
        self.turn_of(mention).is_some()
    }

    /// The thread of the turn that has the mention. In a DM it need not be the mention's own.
    pub(super) fn turn_of(&self, mention: &Mention) -> Option<Thread> {
        let (thread, turn) = self.turn_in(mention.conversation())?;
        turn.batch.contains(&mention.id).then_some(thread)
    }

    /// The conversation's running turn, and the thread that it posts in.
    pub(super) fn turn_in(&self, conversation: Thread) -> Option<(Thread, &RunningTurn)> {
        let found = self.turns.iter().find(|(_, turn)| turn.conversation == conversation);
        found.map(|(thread, turn)| (*thread, turn))
    }

    pub(super) fn start_turns(&mut self) {
        let now = self.now;
        self.pauses.until.take_if(|until| *until <= now);
        self.pauses.threads.retain(|_, until| *until > now);
        if self.pauses.until.is_some() {
            return self.tell_of_hold();
        }
        // With no mention to try it on, the cause is taken to have cleared.
        self.pauses.hold.take_if(|_| self.mentions.len() == 0);
        let width = match (self.has_run && self.drain.is_none(), &self.pauses.hold) {
            (false, _) => 0,
            // One turn shows whether the cause has cleared.
            (true, Some(_)) => 1,
            (true, None) => self.limits.count(Limit::Turns),
        };
        while self.turns.len() < width
            && let at_work = self.schedules_at_work()
            && let Some(batch) = self.mentions.next_batch(|mention| {
                mention.withdrawal.is_none()
                    && !self.turns.contains_key(&mention.thread)
                    && self.turns.values().all(|turn| turn.conversation != mention.conversation())
                    && !self.pauses.threads.contains_key(&mention.thread)
                    && !mention.is_a_run_of(&at_work)
                    && self.channels.is_current(mention)
                    && !self.venues.iter().any(|it| it.muted.contains_key(&mention.thread.channel))
            })
        {
            self.start_turn(batch);
        }
    }

    fn start_turn(&mut self, mentions: Vec<Mention>) {
        let Some(first) = mentions.first() else { return };
        let (thread, conversation) = (first.thread, first.conversation());
        let batch: Vec<_> = mentions.iter().map(|mention| mention.id).collect();
        batch.iter().for_each(|id| self.update(*id, |mention| mention.stage = Stage::Running));
        let chain = self.chain_of(&mentions);
        self.note_asker(conversation, chain.origin);
        let turn = RunningTurn {
            conversation,
            batch,
            chain,
            started: self.now,
            setbacks: self.pauses.setbacks,
            given: None,
            has_fresh_session: false,
            tools: ToolsRecord::NotBegun,
            tool_posts: ToolPosts::default(),
            requests: Requests::default(),
            is_steerable: false,
            newcomers: Newcomers::default(),
            interruption: None,
            is_rotated: false,
            wait: None,
            is_of_earlier_run: false,
            told_of_edit: false,
        };
        self.turns.insert(thread, turn);
        self.effect(InboxEffect::StartTurn(TurnOrder { thread, conversation, mentions, chain }));
    }

    fn chain_of(&self, mentions: &[Mention]) -> Chain {
        let origin = self.least_trusted(mentions.iter().map(|mention| mention.chain.origin));
        let depth = mentions.iter().map(|mention| mention.chain.depth).min().unwrap_or(0);
        Chain { origin, depth: depth + 1 }
    }

    /// A turn has the rights of the least trusted person behind it.
    pub(super) fn least_trusted(&self, origins: impl IntoIterator<Item = Key>) -> Key {
        let mut others = origins.into_iter().filter(|origin| *origin != self.listener.owner);
        match others.next() {
            None => self.listener.owner,
            Some(first) if others.all(|other| other == first) => first,
            // No one person stands for several, and no allowlist has the agent itself.
            Some(_) => self.listener.me,
        }
    }

    /// One notice in each thread that waits.
    fn tell_of_hold(&mut self) {
        let Some(Hold { error, .. }) = self.pauses.hold.clone() else { return };
        let untold = self.mentions.ids(|it| it.stage == Stage::Waiting && !it.told_of_hold);
        if untold.is_empty() {
            return;
        }
        let told = self.mentions.iter().filter(|mention| mention.told_of_hold);
        let mut told: BTreeSet<_> = told.map(|mention| mention.thread).collect();
        for id in untold {
            self.update(id, |mention| mention.told_of_hold = true);
            if let Some(thread) = self.mentions.get(id).map(|mention| mention.thread)
                && told.insert(thread)
            {
                let text = format!(
                    "On hold: {}. Your message waits, and runs when that clears.{}",
                    error.message,
                    error.next()
                );
                self.post(Draft::new(thread, Purpose::Hold, text));
            }
        }
    }

    /// A provider that refuses one thread, and names no time, may be refusing only that thread's
    /// request. So a mention in another is tried at once.
    pub(super) fn try_despite_hold(&mut self, thread: Thread) {
        if !matches!(self.pauses.hold, Some(Hold { cause: HoldCause::Quota, until: None, .. })) {
            return;
        }
        let refused = self.mentions.iter().filter(|mention| mention.refusals > 0);
        let refused: BTreeSet<_> = refused.map(|mention| mention.thread).collect();
        if refused.len() == 1 && !refused.contains(&thread) {
            self.pauses.until = None;
        }
    }

    pub(super) fn interrupt(&mut self, thread: Thread, why: CutShort) {
        let Some(turn) = self.turns.get_mut(&thread) else { return };
        turn.requests.withdraw(|_| true);
        if turn.interruption.is_none() {
            turn.interruption = Some(why);
            self.effect(InboxEffect::CancelTurn(thread));
        }
    }

    pub(super) fn follow_turn(&mut self, thread: Thread, input: TurnInput) {
        let Some(turn) = self.turns.get_mut(&thread) else { return };
        let conversation = turn.conversation;
        match input {
            TurnInput::Waits(wait) => turn.wait = wait,
            TurnInput::Prompted { session, binding, is_fresh, given } => {
                self.pauses.failed_launch = None;
                turn.has_fresh_session = is_fresh;
                turn.given = Some(given);
                if !turn.is_rotated {
                    let opened = ThreadChange::SessionOpened { id: session, binding };
                    self.change(InboxChange::Thread(conversation, opened));
                }
                self.log(format!("prompted the harness in thread {}", short(thread.root)));
            }
            TurnInput::Notice(text) => drop(self.post(Draft::new(thread, Purpose::Info, text))),
            TurnInput::NoticeForOwner(text) => {
                let mentions = vec![self.listener.owner];
                self.post(Draft { mentions, ..Draft::new(thread, Purpose::Info, text) });
            }
            TurnInput::NetworkRefused(refusal) => {
                let origin = turn.chain.origin;
                self.tell_of_refusal(thread, conversation, refusal, origin);
            }
            TurnInput::ToolsBegun => self.begin_tools(thread),
            TurnInput::ApprovalAsked(_) | TurnInput::ToolAsked(_) | TurnInput::QuestionAsked(_)
                if turn.interruption.is_some() => {}
            TurnInput::ApprovalAsked(text) => turn.requests.add(Request::Action(text)),
            TurnInput::ToolAsked(text) => self.ask_for_tool(thread, text),
            TurnInput::ApprovedAskers(askers) => {
                turn.requests.are_tools_approved = askers.contains(&turn.chain.origin)
            }
            TurnInput::QuestionAsked(question) => turn.requests.add(Request::Question(question)),
            TurnInput::QuestionWithdrawn => {
                turn.requests.withdraw(|request| matches!(request, Request::Question(_)))
            }
            TurnInput::Steerable => turn.is_steerable = true,
            TurnInput::Steered { mention, is_taken } => {
                self.note_steered(thread, mention, is_taken)
            }
            TurnInput::ToolPost { call, draft } => self.post_for_tool(thread, call, *draft),
            TurnInput::WakeLater { call, minutes, note } => {
                self.wake_later(thread, call, minutes, &note)
            }
            TurnInput::Ended(end) => self.end_turn(thread, end),
        }
    }

    /// A harness that asks nobody may have run the tool already, so even a turn that is being
    /// ended is marked.
    fn begin_tools(&mut self, thread: Thread) {
        let Some(turn) = self.turns.get(&thread) else { return };
        match turn.tools {
            ToolsRecord::NotBegun => {}
            ToolsRecord::Allowed if turn.interruption.is_none() => {
                return self.effect(InboxEffect::AllowTools(thread));
            }
            ToolsRecord::Allowed | ToolsRecord::Recording(_) => return,
        }
        let running = self.running_of(&turn.batch);
        // A deleted message takes no reaction, and one that is only offered may need it later.
        let suits = |id: &&EventId| {
            self.mentions.get(**id).is_some_and(|it| it.withdrawal.is_none())
                && !turn.newcomers.is_offered(**id)
        };
        let Some(target) = running.iter().rfind(suits).or(running.last()).copied() else {
            return;
        };
        running.iter().for_each(|id| self.update(*id, |it| it.stage = Stage::UsingTools));
        let record = self.post(Draft::tools_begun(thread, target, running));
        if let (Some(turn), Some((number, _))) = (self.turns.get_mut(&thread), record.first()) {
            turn.tools = ToolsRecord::Recording(*number);
        }
    }

    /// The relay's verdict on a post, which may be a turn's record of its tools.
    pub(super) fn note_tools_record(
        &mut self,
        thread: Thread,
        post: u64,
        verdict: Result<(), &str>,
    ) {
        let is_waiting = |turn: &&mut RunningTurn| turn.tools == ToolsRecord::Recording(post);
        let Some(turn) = self.turns.get_mut(&thread).filter(is_waiting) else { return };
        match verdict {
            Ok(()) if turn.interruption.is_none() => {
                turn.tools = ToolsRecord::Allowed;
                self.log(format!("the turn in thread {} is using tools", short(thread.root)));
                self.effect(InboxEffect::AllowTools(thread));
            }
            Ok(()) => {}
            Err(reason) => {
                let message = format!("the relay refused the record of its tool use ({reason})");
                let error = Error::refused(message, "run `beehive channel list`");
                self.interrupt(thread, CutShort::Unrecorded(error));
            }
        }
    }

    /// Those of a turn's mentions that nothing else has settled meanwhile.
    pub(super) fn running_of(&self, batch: &[EventId]) -> Vec<EventId> {
        let is_running = |id: &EventId| self.mentions.get(*id).is_some_and(Mention::is_running);
        batch.iter().copied().filter(is_running).collect()
    }
}
