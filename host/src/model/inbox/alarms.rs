//! An agent's wish to be woken later in the conversation that it is working in.

use nostr::EventId;

use super::judging::{Judging, Source};
use super::steps::InboxEffect;
use super::{Inbox, Signer};
use crate::model::authority::assignment::Cursor;
use crate::model::buzz::message::{Message, Thread, short};
use crate::model::buzz::occasion::Occasion;
use crate::model::catalog::limits::Limit;
use crate::model::schedule::Alarm;
use crate::model::text::{duration, plain};
use crate::model::{Error, Result};

/// The longest wait: a week.
const MINUTES_LIMIT: u64 = 7 * 24 * 60;
/// Bytes in a note.
const NOTE_LIMIT: usize = 1000;
/// One agent's alarms. The second half is kept for the owner's turns.
const ALARM_LIMIT: usize = 100;

impl<S: Signer> Inbox<S> {
    pub(super) fn wake_later(&mut self, thread: Thread, call: u64, minutes: u64, note: &str) {
        let result = self.set_alarm(thread, minutes, plain(note.trim()));
        self.effect(InboxEffect::ToolPosted { thread, call, result });
    }

    /// Replaces the conversation's alarm, or with no minutes ends it. Returns the alarm's mark.
    fn set_alarm(&mut self, thread: Thread, minutes: u64, note: String) -> Result<EventId> {
        let turn = self.turns.get(&thread).filter(|turn| turn.interruption.is_none());
        let turn = turn.ok_or_else(|| Error::unavailable("the turn is ending", "do no more"))?;
        if minutes > MINUTES_LIMIT || note.len() > NOTE_LIMIT {
            return Err(Error::invalid(
                format!(
                    "the wait is at most {MINUTES_LIMIT} minutes, and the note {NOTE_LIMIT} bytes"
                ),
                "call it again with less",
            ));
        }
        let (conversation, chain) = (turn.conversation, turn.chain);
        let alarms = &mut self.timetable.agenda.alarms;
        let others = alarms.iter().filter(|alarm| alarm.conversation != conversation).count();
        let room = if chain.origin == self.listener.owner { ALARM_LIMIT } else { ALARM_LIMIT / 2 };
        let cap = self.limits.get(Limit::Chain);
        let refused = |why: String| Err(Error::refused(why, "say so in your final message"));
        if minutes > 0 && chain.depth >= cap {
            return refused(format!(
                "agents write at most {cap} times in a row, until a person writes"
            ));
        }
        if minutes > 0 && others >= room {
            return refused(format!("{others} other threads wait to be woken already"));
        }
        alarms.retain(|alarm| alarm.conversation != conversation);
        let due = self.now + 60 * minutes;
        let alarm = Alarm { thread, conversation, set: self.now, due, chain, note };
        let mark = alarm.mark();
        if minutes > 0 {
            alarms.push(alarm);
            self.log(format!(
                "the thread {} is woken in {}",
                short(thread.root),
                duration(60 * minutes)
            ));
        }
        Ok(mark)
    }

    pub(super) fn ring_alarms(&mut self) {
        let due = self.timetable.agenda.alarms.iter().filter(|alarm| alarm.due <= self.now);
        for alarm in due.cloned().collect::<Vec<_>>() {
            let Alarm { thread, chain, due, .. } = alarm;
            let mark = alarm.mark();
            let has_rung = self.timetable.agenda.unheard.iter().any(|post| post.mark() == mark);
            if !self.listener.wakes_for(chain.origin) {
                self.drop_alarm(mark, "its asker may no longer ask this agent");
            } else if self.channels.has_left(thread.channel) && due + Cursor::CATCH_UP < self.now {
                self.drop_alarm(mark, "the agent is no longer in its channel");
            } else if !has_rung && self.channels.is_caught_up(thread.channel, self.now) {
                let text = format!("I asked to be woken now.\n\n{}", alarm.note);
                self.post_timed(thread, Occasion::Alarm(due), chain, text.trim_end().into());
            }
        }
    }

    pub(super) fn drop_alarm(&mut self, mark: EventId, why: &str) {
        self.timetable.agenda.alarms.retain(|alarm| alarm.mark() != mark);
        self.log(format!("a thread is not woken as the agent asked: {why}"));
    }

    /// Ends the alarms that a `!cancel` is about: those of the conversation `root`, or else of the
    /// whole channel. Returns whether there were any.
    pub(super) fn cancel_alarms(
        &mut self,
        order: &Message,
        root: Option<EventId>,
        judging: &Judging,
    ) -> bool {
        let is_ended = |alarm: &mut Alarm| {
            alarm.thread.channel == order.channel
                && root.is_none_or(|root| root == alarm.conversation.root)
                && [self.listener.owner, alarm.chain.origin].contains(&order.author)
                && (judging.source == Source::Live || alarm.set <= order.at)
        };
        self.timetable.agenda.alarms.extract_if(.., is_ended).count() > 0
    }
}
