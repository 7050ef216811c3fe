//! The owner's orders that come as control frames: Buzz's Stop button, and its choice of model.
//!
//! The relay keeps none of them, so each is recorded here, and one that comes again does nothing.

use nostr::EventId;
use uuid::Uuid;

use super::records::{InboxChange, Outcome, Withdrawal};
use super::steps::InboxEffect;
use super::turns::{CutShort, RunningTurn};
use super::{Inbox, Signer};
use crate::model::buzz::message::{Message, Thread};
use crate::model::buzz::observer::{ControlFrame, ControlOrder, ControlStatus};
use crate::model::buzz::post::{Draft, Purpose};
use crate::model::text::quoted;

impl<S: Signer> Inbox<S> {
    pub(super) fn hear_control(&mut self, frame: ControlFrame, was_heard: bool) {
        if was_heard {
            return;
        }
        let outcome = match &frame.order {
            _ if frame.at.abs_diff(self.now) > ControlFrame::FRESHNESS => Outcome::Ignored(
                format!("its time is over {} s from this host's", ControlFrame::FRESHNESS),
            ),
            // An earlier host may have obeyed it.
            _ if frame.at < self.listener.started => {
                Outcome::Ignored("the command is older than this run".into())
            }
            ControlOrder::Cancel(root) => {
                let (status, done) = match self.cancel_turns(frame.channel, *root) {
                    true => (ControlStatus::Sent, "Cancelling."),
                    false => (ControlStatus::NoActiveTurn, "Nothing was running."),
                };
                self.effect(InboxEffect::AnswerControl(frame.clone(), status));
                Outcome::Obeyed(done.into())
            }
            ControlOrder::SwitchModel(model) => {
                self.effect(InboxEffect::SwitchModel(frame.clone(), model.clone()));
                Outcome::Obeyed("Taken as a command. The agent's log has its result.".into())
            }
        };
        self.change(InboxChange::Judged(Box::new(self.as_message(&frame)), outcome));
    }

    /// Ends the running turns of a channel or of one thread, and returns whether there were any.
    /// Mentions that wait are left, as Buzz's own agents leave them.
    fn cancel_turns(&mut self, channel: Uuid, root: Option<EventId>) -> bool {
        let is_meant = |(thread, turn): &(&Thread, &RunningTurn)| {
            // To a client, a message at a DM's top level is the root of its own thread.
            let is_its_root = |root: EventId| {
                let mut mentions = turn.batch.iter().filter_map(|id| self.mentions.get(*id));
                thread.root == root || mentions.any(|it| it.id == root || it.thread.root == root)
            };
            thread.channel == channel && root.is_none_or(is_its_root)
        };
        let turns = self.turns.iter().filter(is_meant);
        let turns: Vec<_> = turns.map(|(it, turn)| (*it, self.running_of(&turn.batch))).collect();
        let were_any = !turns.is_empty();
        for (thread, mut cancels) in turns {
            cancels.retain(|id| self.mentions.get(*id).is_some_and(|it| it.withdrawal.is_none()));
            for id in &cancels {
                self.update(*id, |mention| mention.withdrawal = Some(Withdrawal::Cancelled));
            }
            self.interrupt(thread, CutShort::Cancelled);
            // This tells the thread why, and a host that takes over not to run them again.
            if !cancels.is_empty() {
                let text = "Cancelling, since my owner pressed Stop.";
                self.post(Draft { cancels, ..Draft::new(thread, Purpose::Info, text) });
            }
        }
        were_any
    }

    /// The frame as `agent why` lists it.
    fn as_message(&self, frame: &ControlFrame) -> Message {
        let text = match &frame.order {
            ControlOrder::Cancel(_) => "(Stop, in Buzz)".into(),
            ControlOrder::SwitchModel(model) => format!("(switch to {}, in Buzz)", quoted(model)),
        };
        Message {
            id: frame.id,
            author: self.listener.owner,
            channel: frame.channel,
            root: frame.id,
            parent: None,
            mentions: vec![],
            at: frame.at,
            text,
            attested_by: None,
            tags: vec![],
        }
    }
}
