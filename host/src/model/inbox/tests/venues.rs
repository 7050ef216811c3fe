//! Forums, and channels in which the agent may not post.

use super::*;
use crate::model::buzz::news::News;

impl Bench {
    fn list(&mut self, venues: Venues) {
        let channels = vec![(CHANNEL, false)];
        let joined = JoinedChannels { channels, venues, display_name: None, is_recheck: false };
        self.feed(InboxInput::Joined(joined));
    }
}

#[test]
fn a_post_from_before_the_channels_were_listed_goes_out_as_its_forum_needs_it() {
    let mut bench = Bench::on(Disk::new(Cursor::starting(START)), Ids::default());
    let thread = Thread { channel: CHANNEL, root: bench.ids.next() };
    let news = News { thread, marks: vec![], text: "merged".into(), wakes_for: None };
    bench.feed(InboxInput::News { news, was_posted: false });
    bench.list(Venues { forums: [CHANNEL].into(), ..Venues::default() });
    let sent = bench
        .take(|it| if let InboxEffect::Send { event, .. } = it { Some(event.id) } else { None });
    let [post] = &bench.disk.load().posts[..] else { panic!("not one post") };
    assert!(post.draft.is_in_forum);
    assert_eq!(sent, [post.event.id]);
}

#[test]
fn a_mention_waits_a_day_where_the_agent_is_a_guest() {
    let mut bench = Bench::new();
    let as_guest = || Venues { muted: [(CHANNEL, "news".into())].into(), ..Venues::default() };
    bench.list(as_guest());
    bench.ask();
    bench.now += Cursor::CATCH_UP;
    let later = bench.ask();
    bench.now += 1;
    bench.list(as_guest());
    assert_eq!((bench.inbox.unsettled(), bench.started_threads()), (1, vec![]));
    bench.list(Venues::default());
    assert_eq!(bench.started_threads(), [later]);
}
