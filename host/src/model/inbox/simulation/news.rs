//! A forge's news, which is brought again and again until the relay shows that it has been told.

use nostr::EventId;

use super::relay::Signed;
use super::{World, take};
use crate::model::Key;
use crate::model::buzz::message::{Message, Thread};
use crate::model::buzz::news::News;
use crate::model::buzz::post::Purpose;
use crate::model::inbox::InboxInput;

impl World {
    /// One of two pieces of news for a thread that has been asked in.
    pub(super) fn bring_news(&mut self) {
        let mut threads: Vec<_> =
            self.relay.posts().map(|post| post.draft.thread).take(2).collect();
        let Some(thread) = take(&mut self.random, &mut threads) else { return };
        let mark = News::mark(thread, ["a review", "a conflict"][self.roll(2)]);
        if self.relay.posts().any(|post| post.draft.news.contains(&mark)) {
            return;
        }
        let wakes_for = Some(self.teammate);
        let news = News { thread, marks: vec![mark], text: "news".into(), wakes_for };
        let Ok(was_posted) = news.was_posted(&self.disk);
        self.feed(InboxInput::News { news, was_posted });
    }

    pub(super) fn check_wake_ups(&mut self) {
        let is_in_its_thread = |post: &&Signed| {
            post.draft.purpose == Purpose::WakeUp
                && !post.draft.orphaned
                && Some(post.draft.thread) != self.too_large
        };
        let posts: Vec<_> = self.relay.posts().filter(is_in_its_thread).collect();
        let is_settled = |id: EventId| {
            self.refused.contains(&id)
                || self.relay.posts().any(|post| post.draft.settles.contains(&id))
        };
        let (mut is_lost, mut is_doubled, mut is_posted_twice) = (false, false, false);
        for post in &posts {
            let copies = || posts.iter().filter(|other| other.draft.news == post.draft.news);
            let settled = copies().filter(|copy| is_settled(copy.id)).count();
            // A new host has only the stamp by which to tell what came before the first Start.
            let seems_early = copies().any(|copy| copy.at < self.first_start);
            is_lost |= settled == 0 && !seems_early;
            // Hosts that have each begun on a copy cannot know of the other's.
            is_doubled |= settled > 1 && self.takeovers < 2;
            is_posted_twice |= copies().count() > 1 && self.takeovers == 0;
        }
        self.require(!is_lost, "a wake-up is lost");
        self.require(!is_posted_twice, "news is posted twice");
        self.require(!is_doubled, "news wakes a conversation twice");
    }
}

/// A wake-up as it is read back from the relay.
pub(in crate::model::inbox) fn as_message(post: &Signed, me: Key) -> Message {
    let Thread { channel, root } = post.draft.thread;
    let chain = post
        .draft
        .chain
        .iter()
        .map(|it| vec!["chain".into(), it.origin.hex(), it.depth.to_string()]);
    let marks = post.draft.news.iter().map(|mark| vec!["news".into(), mark.to_hex()]);
    let occasion = post.draft.occasion.iter().map(|occasion| occasion.tag());
    let purpose = vec!["beehive".into(), Purpose::WakeUp.to_string()];
    Message {
        id: post.id,
        author: me,
        channel,
        root: if post.draft.orphaned { post.id } else { root },
        parent: (!post.draft.orphaned).then_some(root),
        mentions: vec![],
        at: post.at,
        text: post.draft.text.clone(),
        attested_by: None,
        tags: chain.chain(marks).chain(occasion).chain([purpose]).collect(),
    }
}
