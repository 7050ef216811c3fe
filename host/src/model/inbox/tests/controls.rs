//! Buzz's Stop button.

use super::*;
use crate::model::buzz::observer::{ControlFrame, ControlOrder, ControlStatus};

impl Bench {
    /// The answer to a Stop for the whole channel that is stamped `at`.
    fn stop_at(&mut self, at: Seconds) -> Option<ControlStatus> {
        let (id, order) = (self.ids.next(), ControlOrder::Cancel(None));
        let frame = ControlFrame { id, at, channel: CHANNEL, order, echo: Default::default() };
        self.feed(InboxInput::Control { frame, was_heard: false });
        assert!(self.disk.outcomes.contains_key(&id));
        let mut answers = self.take(|effect| match effect {
            InboxEffect::AnswerControl(_, status) => Some(status.clone()),
            _ => None,
        });
        answers.pop()
    }
}

#[test]
fn a_stop_counts_within_five_minutes_and_leaves_what_waits() {
    let mut bench = Bench::new();
    assert_eq!(bench.stop_at(START - 1), None);
    bench.now += 1000;
    assert_eq!(bench.stop_at(bench.now + 300), Some(ControlStatus::NoActiveTurn));
    let thread = bench.ask();
    let waiting = bench.say(KEYS[2], Some(thread), "more");
    assert_eq!([bench.stop_at(bench.now - 301), bench.stop_at(bench.now + 301)], [None, None]);
    assert_eq!(bench.posted(), []);
    for _ in 0..2 {
        assert_eq!(bench.stop_at(bench.now - 300), Some(ControlStatus::Sent));
    }
    let cancels: Vec<_> = bench.disk.posts.values().map(|it| it.draft.cancels.clone()).collect();
    assert_eq!(cancels, [[thread.root]]);
    bench.started();
    bench.end(thread, TurnEnd::Cancelled);
    assert_eq!(bench.posted(), [Purpose::Info, Purpose::Cancelled]);
    assert_eq!(bench.started()[0].mentions[0].id, waiting.id);
}
