//! The owner presses Stop in Buzz, and the relay may deliver that again at any later time.

use serde_json::Value;

use super::World;
use crate::model::buzz::observer::{ControlFrame, ControlOrder};
use crate::model::inbox::InboxInput;

impl World {
    pub(super) fn press_stop(&mut self) {
        let busy = self.process.as_ref().and_then(|process| process.turns.keys().next().copied());
        if let Some(thread) = busy {
            let frame = ControlFrame {
                id: self.ids.next(),
                at: self.now,
                channel: thread.channel,
                order: ControlOrder::Cancel((self.roll(2) == 0).then_some(thread.root)),
                echo: Value::Null,
            };
            self.has_owner_cancelled = true;
            self.stops.push((frame, None));
        }
        for (frame, _) in self.stops.clone() {
            let was_heard = self.disk.outcomes.contains_key(&frame.id);
            self.feed(InboxInput::Control { frame, was_heard });
        }
    }

    /// Another host can tell an old Stop only by its stamp.
    pub(super) fn check_stop(&mut self, obeyed: &ControlFrame) {
        let stop = self.stops.iter_mut().find(|(frame, _)| frame.id == obeyed.id);
        let earlier = stop.and_then(|(_, takeovers)| takeovers.replace(self.takeovers));
        let may_be_new = earlier != Some(self.takeovers) && obeyed.at >= self.listener.started;
        self.require(earlier.is_none() || may_be_new, "a Stop is obeyed twice");
    }
}
