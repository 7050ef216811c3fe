//! `!cancel` from whoever asked, and the owner's `!rotate` and `!shutdown`.

use nostr::EventId;

use super::judging::{Judging, Source};
use super::meaning::Order;
use super::records::{InboxChange, Mention, Outcome, Stage, Withdrawal};
use super::steps::InboxEffect;
use super::turns::CutShort;
use super::{Inbox, Signer};
use crate::model::buzz::message::{Message, Thread};
use crate::model::buzz::post::Draft;

impl<S: Signer> Inbox<S> {
    /// In a thread an order is about its conversation, and at the top level about the whole channel.
    pub(super) fn obey(&mut self, order: Order, message: Message, judging: &mut Judging) {
        let root = message.parent.map(|_| judging.heard.conversation_of(&message).root);
        let is_by_owner = message.author == self.listener.owner;
        let is_old = self.is_before_this_run(&message, judging);
        let came_before = |mention: &Mention| match judging.source {
            Source::Live => true,
            // Only its author's own messages are stamped by the same clock as the order.
            _ if is_old => mention.author == message.author && mention.at < message.at,
            Source::Stored { .. } => mention.at <= message.at,
        };
        let ended = self.mentions.ids(|mention| {
            let is_there = mention.thread.channel == message.channel
                && root.is_none_or(|root| root == mention.conversation().root);
            // With no tag it may be meant for another agent, so it counts only in its own thread.
            let is_meant = order != Order::UntaggedCancel || root.is_some();
            let is_theirs = is_by_owner || mention.chain.origin == message.author;
            is_there
                && is_meant
                && is_theirs
                && mention.stage != Stage::Posting
                && came_before(mention)
        });
        let is_cancel = order == Order::Cancel || order == Order::UntaggedCancel && root.is_some();
        let had_alarms = is_cancel && self.cancel_alarms(&message, root, judging);
        let done = match order {
            Order::Cancel | Order::UntaggedCancel if !ended.is_empty() => Ok("Cancelling."),
            _ if had_alarms => Ok("Cancelled: I will not be woken later."),
            Order::UntaggedCancel => Err(Outcome::Noted),
            _ if is_old => Err(Outcome::Ignored("the command is older than this run".into())),
            Order::Cancel if is_by_owner => Ok("Nothing was running."),
            Order::Cancel => {
                Ok("Nothing of yours was running. Only my owner can cancel others' turns.")
            }
            Order::Rotate => Ok("The next turn here begins a fresh session."),
            Order::Shutdown => Ok("Shutting down."),
        };
        let done = match done {
            Ok(done) => done,
            Err(outcome) => return self.record(message, outcome, judging.recalled),
        };
        let cancels = match order {
            Order::Shutdown => {
                self.effect(InboxEffect::EndRun(None));
                vec![]
            }
            _ => self.cancel(message.thread(), &ended),
        };
        if order == Order::Rotate {
            for (thread, turn) in &mut self.turns {
                turn.is_rotated |= thread.channel == message.channel
                    && root.is_none_or(|root| root == turn.conversation.root);
            }
            self.change(InboxChange::Rotate { channel: message.channel, root });
        }
        self.post(Draft { cancels, ..Draft::acknowledging(&message, done) });
        self.record(message, Outcome::Obeyed(done.into()), judging.recalled);
    }

    pub(super) fn is_before_this_run(&self, order: &Message, judging: &Judging) -> bool {
        matches!(judging.source, Source::Stored { is_first: true, .. })
            && order.at < self.listener.started
    }

    /// Returns those of the mentions whose notice must wait for their turn to end.
    fn cancel(&mut self, here: Thread, ids: &[EventId]) -> Vec<EventId> {
        let (mut running, mut idle) = (Vec::new(), Vec::new());
        for &id in ids {
            let Some(thread) = self.mentions.get(id).and_then(|it| self.turn_of(it)) else {
                idle.push(id);
                continue;
            };
            self.update(id, |mention| mention.withdrawal = Some(Withdrawal::Cancelled));
            self.interrupt(thread, CutShort::Cancelled);
            running.push(id);
        }
        self.answer(Draft::cancelled(here), &idle);
        running
    }
}
