//! Checks, from the relay and the upstream alone, that nothing so far was lost or doubled.

use std::collections::HashMap;

use beehive::model::Seconds;
use beehive::model::buzz::message::{self, Message};
use beehive::model::buzz::occasion::Occasion;
use beehive::model::buzz::post::Purpose;

use super::goose::{DONE, ORDER, PUSH};
use super::talk::Talk;
use crate::site::Site;
use crate::support::git;

/// `runs` are the times of the schedule that have passed. Returns what was counted.
pub async fn check(site: &Site, talks: &[Talk<'_>], runs: &[Seconds]) -> String {
    let mut messages = Vec::new();
    for talk in talks {
        let events = site.owner.link.query_all(message::in_channel(talk.channel)).await.unwrap();
        messages.extend(events.iter().filter_map(Message::read));
    }
    let is_mention = |it: &&Message| matches!(Purpose::of(it), None | Some(Purpose::WakeUp));
    let (mentions, posts): (Vec<_>, Vec<_>) = messages.iter().partition(is_mention);
    check_runs(&mentions, runs);

    let mut outcomes = outcomes(&posts);
    let log = git::sh(&site.computer.path("upstream.git"), "git log --all --format=%s");
    let commits: Vec<_> = log.lines().filter(|subject| subject.starts_with(PUSH)).collect();
    let mut interrupted = 0;
    for mention in &mentions {
        let order = mention.text.strip_prefix(ORDER).unwrap();
        let outcome = outcomes.remove(mention.id.to_hex().as_str());
        let outcome = outcome.unwrap_or_else(|| panic!("`{order}` has no outcome"));
        let upstream = commits.iter().filter(|subject| **subject == order).count();
        let is_push = order.starts_with(PUSH);
        if is_push && Purpose::of(outcome) == Some(Purpose::Interrupted) {
            assert!(upstream <= 1, "`{order}` is upstream {upstream} times");
            interrupted += 1;
        } else {
            assert!(outcome.text.starts_with(DONE), "`{order}`: {}", outcome.text);
            assert_eq!(upstream, usize::from(is_push), "commits of `{order}`");
        }
    }
    assert!(outcomes.is_empty(), "these settle no mention: {outcomes:?}");

    let shared = posts.iter().filter(|post| post.tag_values("settles").count() > 1).count();
    assert!(shared > 0 || runs.len() < 5, "no mention joined a running turn");
    format!(
        "{} mentions, {shared} in another's turn, {} scheduled, {} pushes, {interrupted} interrupted",
        mentions.len(),
        runs.len(),
        commits.len()
    )
}

fn check_runs(mentions: &[&Message], runs: &[Seconds]) {
    let time = |mention: &&Message| match Occasion::of(mention, mention.author)? {
        Occasion::Scheduled(_, time) => Some(time),
        other => panic!("nobody asked for {other:?}"),
    };
    let mut times: Vec<_> = mentions.iter().filter_map(time).collect();
    times.sort_unstable();
    assert_eq!(times, runs);
}

/// The one post that settles each mention, by the mention's id.
fn outcomes<'a>(posts: &[&'a Message]) -> HashMap<&'a str, &'a Message> {
    let mut outcomes = HashMap::new();
    for post in posts {
        let is_remark = matches!(Purpose::of(post), Some(Purpose::Info | Purpose::Progress));
        assert!(is_remark || post.tag_values("settles").next().is_some(), "{}", post.text);
        for mention in post.tag_values("settles") {
            assert_eq!(outcomes.insert(mention, *post), None, "it has a second: {}", post.text);
        }
    }
    outcomes
}
