//! When an earlier host's answer reaches the relay after its successor's, one of the two is deleted.
//!
//! The choice depends only on the posts, and a post is deleted only in favour of a better one. So
//! hosts that choose at the same time, having seen different posts, never delete them all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::event::{ChannelEvent, OwnPost};
use super::{Inbox, Signer};
use crate::model::buzz::message::short;
use crate::model::buzz::post::{Draft, Purpose, Series};

impl<S: Signer> Inbox<S> {
    /// `events` are all that a catch-up found.
    pub(super) fn retract_duplicates(&mut self, events: &[ChannelEvent]) {
        // What an earlier catch-up chose to delete may be among the events still.
        if self.outbox.is_deleting() {
            return;
        }
        let posts = events.iter().filter_map(|event| match event {
            ChannelEvent::Own(post) if post.thread.is_some() => Some((post.id, &**post)),
            _ => None,
        });
        // A post that was found twice is no duplicate of itself.
        let posts: Vec<_> = posts.collect::<BTreeMap<_, _>>().into_values().collect();
        for post in surplus(&posts) {
            let Some(thread) = post.thread else { continue };
            self.log(format!("deleting {}, a second reply to one message", short(post.id)));
            self.post(Draft::deletion(thread, post.id));
        }
    }
}

/// The posts that settle only what better ones settle, and all their parts.
fn surplus<'a>(posts: &[&'a OwnPost]) -> Vec<&'a OwnPost> {
    let mut parts = BTreeMap::<Series, usize>::new();
    posts
        .iter()
        .filter_map(|post| post.series)
        .for_each(|series| *parts.entry(series).or_default() += 1);
    let mut settling: Vec<_> =
        posts.iter().copied().filter(|post| !post.settles.is_empty()).collect();
    // The latest is as a rule the present host's, whose session the thread goes on in.
    settling.sort_by_key(|post| {
        let is_whole = post.series.is_none_or(|series| parts[&series] >= post.part.1);
        Reverse((
            is_whole,
            post.purpose == Some(Purpose::Answer),
            post.settles.len(),
            post.at,
            post.id,
        ))
    });
    let mut settled = BTreeSet::new();
    let mut kept_series = BTreeSet::new();
    let mut surplus = Vec::new();
    for post in settling {
        if post.settles.iter().all(|id| settled.contains(id)) {
            surplus.push(post);
        } else {
            settled.extend(post.settles.iter().copied());
            kept_series.extend(post.series);
        }
    }
    let is_stray = |post: &&OwnPost| {
        let is_outdone =
            |series: Series| settled.contains(&series.mention) && !kept_series.contains(&series);
        post.settles.is_empty() && post.series.is_some_and(is_outdone)
    };
    surplus.extend(posts.iter().copied().filter(is_stray));
    surplus
}
