//! What becomes of a turn's mentions when it ends: a reply, a notice, or another try.
//!
//! A fault of one request fails that mention. Only a fault of the credential, the budget or the
//! provider's quota holds the agent.

use std::collections::BTreeMap;

use nostr::EventId;
use uuid::Uuid;

use super::records::{InboxChange, Mention, Outcome, Stage, ThreadChange, Withdrawal};
use super::steps::InboxEffect;
use super::turns::{CutShort, RunningTurn, ToolsRecord};
use super::{Inbox, Signer};
use crate::model::agent::turn::{Hold, HoldCause, TurnEnd};
use crate::model::buzz::message::Thread;
use crate::model::buzz::post::{Draft, MENTION_LIMIT, Purpose};
use crate::model::buzz::prompt::is_silence;
use crate::model::catalog::limits::Limit;
use crate::model::text::fenced;
use crate::model::{Error, Key, Seconds};

/// Turns that a mention gets when each ends in a passing fault, and when each ends in a crash.
const FAULT_TRIES: u32 = 2;
const CRASH_TRIES: u32 = 8;
/// Times that a provider may refuse a mention with no end named, having served others in between.
const REFUSAL_TRIES: u32 = 3;
const LONGEST_CRASH_PAUSE: Seconds = 8;
const LONGEST_HOLD: Seconds = 3600;

impl<S: Signer> Inbox<S> {
    pub(super) fn end_turn(&mut self, thread: Thread, end: TurnEnd) {
        let was_cut_off = matches!(
            end,
            TurnEnd::Cancelled
                | TurnEnd::Crashed(_)
                | TurnEnd::Overdue { .. }
                | TurnEnd::Drifted(_)
        );
        self.take_back_offers(thread, !was_cut_off);
        let Some(turn) = self.turns.remove(&thread) else { return };
        let running = self.running_of(&turn.batch);
        let used_tools = turn.tools != ToolsRecord::NotBegun;
        let end = match (end, &turn.interruption) {
            (end @ TurnEnd::Drifted(_), _) | (end, None) => end,
            // An answer that crossed the interruption is kept if it tells of work that was done.
            (end @ TurnEnd::Reply { .. }, Some(_)) if used_tools => end,
            (_, Some(_)) => TurnEnd::Cancelled,
        };
        let end = self.with_name(end);
        self.update_session(&turn, &end);
        if turn.tool_posts.has_answered(thread, &end) {
            self.note_success();
            return self.answer(Draft::new(thread, Purpose::Answer, ""), &running);
        }
        let failure = |error: &Error| Draft::failure(thread, error);
        let draft = match end {
            TurnEnd::Reply { text, .. } if is_silence(&text) => {
                self.note_success();
                return self.answer(Draft::new(thread, Purpose::Silence, ""), &running);
            }
            TurnEnd::Reply { text, denied } => {
                self.note_success();
                let text = turn.tool_posts.without_repeat(thread, text);
                let answer = Draft::answer(thread, text, turn.chain);
                let list = format!("\n\nDenied, and so not run:\n{}", fenced(&denied.join("\n")));
                match denied.is_empty() {
                    true => answer,
                    false => Draft { text: (answer.text + &list).trim_start().into(), ..answer },
                }
            }
            TurnEnd::Failed(error) => {
                // Had the cause of a hold still been there, the request would have met it first.
                self.pauses.clear();
                failure(&error)
            }
            TurnEnd::Overdue { error, so_far } => {
                let mut draft = failure(&error);
                draft.text.extend(
                    so_far.map(|text| format!("\n\nIncomplete, as far as it got:\n\n{text}")),
                );
                draft
            }
            TurnEnd::Drifted(error) if turn.is_of_earlier_run => failure(&error),
            TurnEnd::Drifted(error) => {
                let error = error.within("the run has ended");
                self.effect(InboxEffect::EndRun(Some(error.clone())));
                failure(&error)
            }
            TurnEnd::Cancelled => {
                let cause = match turn.interruption {
                    Some(CutShort::Revised) => "a message that it was answering was changed".into(),
                    Some(CutShort::PutOff) => "it was restarted as the turn began".into(),
                    Some(CutShort::Unrecorded(error)) => error.message,
                    Some(CutShort::Cancelled) | None => "it was cancelled".into(),
                };
                return self.requeue(thread, &running, &cause, turn.given.is_some());
            }
            TurnEnd::Empty => {
                let error =
                    Error::unavailable("the harness ended its turn with no answer", "ask again");
                self.log(format!("a turn failed: {error}"));
                return self.end_in_fault(thread, &running, &error);
            }
            TurnEnd::SessionRefused(error) if turn.has_fresh_session && !used_tools => {
                self.pauses.clear();
                failure(&error)
            }
            TurnEnd::Faulted(error) | TurnEnd::SessionRefused(error) => {
                return self.end_in_fault(thread, &running, &error);
            }
            TurnEnd::Crashed(error) => return self.end_in_crash(thread, &turn, &running, &error),
            TurnEnd::Held(hold) => return self.end_in_hold(thread, &turn, &running, hold),
        };
        self.answer_askers(draft, &running);
    }

    /// Fills the agent's name into the hint of a turn's error, and logs it.
    fn with_name(&mut self, mut end: TurnEnd) -> TurnEnd {
        if let TurnEnd::Faulted(error)
        | TurnEnd::Failed(error)
        | TurnEnd::SessionRefused(error)
        | TurnEnd::Crashed(error)
        | TurnEnd::Drifted(error)
        | TurnEnd::Overdue { error, .. }
        | TurnEnd::Held(Hold { error, .. }) = &mut end
        {
            *error = error.clone().about(self.listener.name());
            self.log(format!("a turn failed: {error}"));
        }
        end
    }

    fn update_session(&mut self, turn: &RunningTurn, end: &TurnEnd) {
        let mut changes = Vec::new();
        match (end, &turn.given) {
            (TurnEnd::Reply { .. }, Some(given)) => {
                changes.push(ThreadChange::SessionAnswered { given: given.clone() })
            }
            (TurnEnd::Cancelled | TurnEnd::Held(_), _) => {}
            (TurnEnd::SessionRefused(_), _) => changes.push(ThreadChange::SessionDropped),
            _ => changes.push(ThreadChange::SessionFailed),
        }
        // After a cancel the asker may say "go on". After anything else the mention is asked again.
        let is_kept = matches!(end, TurnEnd::Reply { .. })
            || turn.tools != ToolsRecord::NotBegun
            || turn.interruption == Some(CutShort::Cancelled);
        // A session that was told to do what has since been taken back might go on with it.
        let is_outdated = turn.interruption == Some(CutShort::Revised);
        if turn.given.is_some() && (is_outdated || !is_kept && turn.has_fresh_session) {
            changes.push(ThreadChange::SessionDropped);
        }
        for change in changes.into_iter().filter(|_| !turn.is_rotated) {
            self.change(InboxChange::Thread(turn.conversation, change));
        }
    }

    /// A refusal that has ended for this turn may have been about the refused mention alone.
    fn note_success(&mut self) {
        if self.pauses.hold.is_some() {
            for id in
                self.mentions.ids(|it| it.stage == Stage::Waiting && it.refusals > it.lone_refusals)
            {
                self.update(id, |mention| mention.lone_refusals += 1);
            }
        }
        self.pauses.clear();
    }

    fn end_in_fault(&mut self, thread: Thread, running: &[EventId], error: &Error) {
        running.iter().for_each(|id| self.update(*id, |mention| mention.faults += 1));
        self.retry(thread, running, error, |mention| mention.faults >= FAULT_TRIES);
    }

    /// The first retry is at once, and then the pauses double.
    fn end_in_crash(
        &mut self,
        thread: Thread,
        turn: &RunningTurn,
        running: &[EventId],
        error: &Error,
    ) {
        let pause = |earlier: u32| ((1 << earlier.min(16)) / 2).min(LONGEST_CRASH_PAUSE);
        let in_a_row = self.pauses.crashes.as_ref().map_or(0, |(count, _)| *count);
        self.pauses.crashes = Some((in_a_row.saturating_add(1), error.clone()));
        let earlier = running.iter().filter_map(|id| Some(self.mentions.get(*id)?.crashes)).max();
        running.iter().for_each(|id| self.update(*id, |mention| mention.crashes += 1));
        if self.retry(thread, running, error, |mention| mention.crashes >= CRASH_TRIES) {
            self.pauses.threads.insert(thread, self.now + pause(earlier.unwrap_or(0)));
        }
        // A harness that cannot start would otherwise be launched for every waiting thread in turn.
        if turn.given.is_none() && turn.setbacks == self.pauses.setbacks {
            self.pauses.until = self.pauses.until.max(Some(self.now + pause(self.pauses.setbacks)));
            self.pauses.setbacks += 1;
            self.pauses.failed_launch = Some(error.clone());
        }
    }

    fn end_in_hold(&mut self, thread: Thread, turn: &RunningTurn, running: &[EventId], hold: Hold) {
        let may_be_the_request = hold.cause == HoldCause::Quota && hold.until.is_none();
        if may_be_the_request {
            running.iter().for_each(|id| self.update(*id, |mention| mention.refusals += 1));
        }
        let is_spent =
            |mention: &Mention| may_be_the_request && mention.lone_refusals + 1 >= REFUSAL_TRIES;
        let is_the_request = running.iter().filter_map(|id| self.mentions.get(*id)).any(is_spent);
        let error = hold.error.clone();
        if !is_the_request && !turn.is_of_earlier_run && turn.setbacks == self.pauses.setbacks {
            self.begin_hold(hold);
        }
        self.retry(thread, running, &error, is_spent);
    }

    fn begin_hold(&mut self, hold: Hold) {
        let first = self.limits.get(Limit::Hold);
        let wait = (first << self.pauses.holds.min(12)).min(LONGEST_HOLD.max(first));
        self.pauses.until = Some(hold.until.unwrap_or(self.now + wait).max(self.now + 1));
        self.pauses.setbacks += 1;
        self.pauses.holds += 1;
        self.pauses.hold = Some(hold);
        self.pauses.is_proven = false;
    }

    /// Returns whether the mentions wait for another try.
    fn retry(
        &mut self,
        thread: Thread,
        running: &[EventId],
        error: &Error,
        is_spent: impl Fn(&Mention) -> bool,
    ) -> bool {
        let mentions = || running.iter().filter_map(|id| self.mentions.get(*id));
        let used_tools = mentions().any(|mention| mention.stage == Stage::UsingTools);
        let gives_up = !used_tools && mentions().any(is_spent);
        match gives_up {
            true => self.answer_askers(Draft::failure(thread, error), running),
            false => self.requeue(thread, running, &error.message, true),
        }
        !used_tools && !gives_up
    }

    /// Ends mentions whose turn gave no outcome. Those that were neither withdrawn nor reached a
    /// tool wait again.
    fn requeue(&mut self, thread: Thread, ids: &[EventId], cause: &str, was_prompted: bool) {
        let those = |chosen: &dyn Fn(&Mention) -> bool| -> Vec<EventId> {
            ids.iter().copied().filter(|id| self.mentions.get(*id).is_some_and(chosen)).collect()
        };
        let cancelled = those(&|it| it.withdrawal == Some(Withdrawal::Cancelled));
        let deleted = those(&|it| it.withdrawal == Some(Withdrawal::Deleted));
        let interrupted = those(&|it| it.withdrawal.is_none() && it.stage == Stage::UsingTools);
        let unharmed = those(&|it| it.withdrawal.is_none() && it.stage != Stage::UsingTools);
        self.answer_askers(Draft::cancelled(thread), &cancelled);
        if was_prompted {
            let text = "Cancelled, since the message was deleted.";
            self.answer(Draft::new(thread, Purpose::Cancelled, text), &deleted);
        } else {
            deleted.into_iter().for_each(|id| self.settle(id, Outcome::Withdrawn));
        }
        let next = match self.pauses.hold.as_ref().filter(|_| self.has_run) {
            Some(hold) => format!(
                "The agent is on hold, so a message to go on waits until that clears.{}",
                hold.error.next()
            ),
            None => "Ask again to go on.".into(),
        };
        let text = format!(
            "This turn was interrupted: {cause}. It had begun using tools, so it is not run again. {next}"
        );
        self.answer(Draft::new(thread, Purpose::Interrupted, text), &interrupted);
        unharmed.into_iter().for_each(|id| self.update(id, |it| it.stage = Stage::Waiting));
    }

    /// Posts `draft` as the outcome of these mentions, and notifies the people who wrote them.
    fn answer_askers(&mut self, draft: Draft, ids: &[EventId]) {
        self.answer(Draft { mentions: self.askers_of(ids), ..draft }, ids);
    }

    /// The people who wrote these mentions.
    pub(super) fn askers_of(&self, ids: &[EventId]) -> Vec<Key> {
        let askers = ids.iter().filter_map(|id| self.mentions.get(*id));
        // A wake-up asks on someone's behalf.
        let asker =
            |it: &Mention| if it.author == self.listener.me { it.chain.origin } else { it.author };
        let mut mentions: Vec<_> = askers.filter(|it| it.chain.depth == 0).map(asker).collect();
        mentions.sort();
        mentions.dedup();
        mentions.truncate(MENTION_LIMIT);
        mentions
    }

    /// Ends the turns that a stopped host, this one or another, left running in the channel.
    pub(super) fn end_cut_off_turns(&mut self, channel: Uuid) {
        let mut cut_off = BTreeMap::<Thread, Vec<EventId>>::new();
        for mention in self.mentions.iter().filter(|it| it.thread.channel == channel) {
            let is_marked = mention.is_running()
                || mention.stage == Stage::Waiting && mention.withdrawal.is_some();
            if is_marked && !self.is_in_a_turn(mention) {
                cut_off.entry(mention.thread).or_default().push(mention.id);
            }
        }
        for (thread, ids) in cut_off {
            let used_tools = |id: &EventId| {
                self.mentions.get(*id).is_some_and(|it| it.stage == Stage::UsingTools)
            };
            self.requeue(thread, &ids, "its host stopped", ids.iter().any(used_tools));
        }
    }

    pub(super) fn stop(&mut self) {
        self.has_run = false;
        let threads: Vec<_> = self.turns.keys().copied().collect();
        threads.into_iter().for_each(|thread| self.take_back_offers(thread, false));
        for (thread, turn) in std::mem::take(&mut self.turns) {
            self.requeue(
                thread,
                &self.running_of(&turn.batch),
                "it was stopped",
                turn.given.is_some(),
            );
        }
    }
}
