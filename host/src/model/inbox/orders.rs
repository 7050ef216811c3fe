//! The owner's `!cancel`, `!rotate` and `!shutdown`.

use std::collections::BTreeSet;

use nostr::EventId;

use super::judging::{Judging, Source};
use super::meaning::Order;
use super::records::{InboxChange, Mention, Outcome, Stage, Withdrawal};
use super::steps::InboxEffect;
use super::turns::CutShort;
use super::{Inbox, Signer};
use crate::model::buzz::message::Message;
use crate::model::buzz::post::Draft;

impl<S: Signer> Inbox<S> {
    /// In a thread an order is about that thread, and at the top level about the whole channel.
    pub(super) fn obey(&mut self, order: Order, message: Message, judging: &mut Judging) {
        let root = message.parent.map(|_| message.root);
        let is_old = self.is_before_this_run(&message, judging);
        let came_before = |mention: &Mention| match judging.source {
            Source::Live => true,
            // Only the owner's own messages are stamped by the same clock as the order.
            _ if is_old => mention.author == message.author && mention.at < message.at,
            Source::Stored { .. } => mention.at <= message.at,
        };
        let ended = self.mentions.ids(|mention| {
            let is_there = mention.thread.channel == message.channel
                && root.is_none_or(|root| root == mention.thread.root);
            // With no tag it may be meant for another agent, so it counts only in its own thread.
            let is_meant = order != Order::UntaggedCancel || root.is_some();
            is_there && is_meant && mention.stage != Stage::Posting && came_before(mention)
        });
        let done = match order {
            Order::Cancel | Order::UntaggedCancel if !ended.is_empty() => Ok("Cancelling."),
            Order::UntaggedCancel => Err(Outcome::Noted),
            _ if is_old => Err(Outcome::Ignored("the command is older than this run".into())),
            Order::Cancel => Ok("Nothing was running."),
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
            _ => self.cancel(&ended),
        };
        if order == Order::Rotate {
            for (thread, turn) in &mut self.turns {
                turn.is_rotated |= thread.channel == message.channel
                    && root.is_none_or(|root| root == thread.root);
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
    fn cancel(&mut self, ids: &[EventId]) -> Vec<EventId> {
        let (running, idle): (Vec<_>, Vec<_>) =
            (ids.iter().filter_map(|id| self.mentions.get(*id)))
                .map(|mention| (mention.id, mention.thread, self.is_in_a_turn(mention)))
                .partition(|(.., is_in_a_turn)| *is_in_a_turn);
        for (id, thread, _) in &running {
            self.update(*id, |mention| mention.withdrawal = Some(Withdrawal::Cancelled));
            self.interrupt(*thread, CutShort::Cancelled);
        }
        for thread in idle.iter().map(|(_, thread, _)| *thread).collect::<BTreeSet<_>>() {
            let there = idle.iter().filter(|(_, of, _)| *of == thread).map(|(id, ..)| *id);
            self.answer(Draft::cancelled(thread), &there.collect::<Vec<_>>());
        }
        running.into_iter().map(|(id, ..)| id).collect()
    }
}
