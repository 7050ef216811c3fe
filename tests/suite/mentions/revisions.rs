//! Edits, deletions and old orders.

use beehive::model::Key;
use beehive::model::buzz::message::{self, Message, kind, tag};
use beehive::provider::loopback::Answer;
use nostr::Tag;

use super::Scene;
use crate::assert_has;
use crate::support::sieve::is_catch_up;
use crate::support::{Computer, Member};

impl Member {
    async fn edit(&self, message: &Message, text: &str, mentions: &[Key]) {
        let tags = [tag("h", [message.channel]), Tag::event(message.id)];
        let edit = message::draft(kind::EDIT, text).tags(tags);
        self.publish(edit.tags(mentions.iter().map(|key| Tag::public_key(key.0)))).await;
    }

    /// As its author does, or as Buzz's clients do for a moderator.
    async fn delete(&self, message: &Message, kind: u16) {
        let tags = [tag("h", [message.channel]), Tag::event(message.id)];
        self.publish(message::draft(kind, "").tags(tags)).await;
    }
}

#[tokio::test]
async fn a_waiting_mention_runs_as_it_reads_last_or_not_at_all() {
    let scene = Scene::new(&[]).await;
    for (round, deletion) in [kind::DELETION, kind::DELETE_MESSAGE].into_iter().enumerate() {
        scene.provider.once(Answer::Hang);
        let first = scene.mention("model").await;
        scene.provider.request(round).await;
        let dropping = scene.follow(&first, "drop the table").await;
        let deploying = scene.follow(&first, "deploy to PRODUCTION").await;
        scene.owner.delete(&dropping, deletion).await;
        scene.owner.edit(&deploying, "deploy to STAGING", &[]).await;
        scene.computer.until_logged("a", "was edited", round + 1).await;
        scene.provider.release();
        assert_eq!(scene.outcome(&deploying).await, "answer: re: deploy to STAGING");
        assert_eq!(scene.purposes(&first).await, ["answer", "answer"]);
    }
    assert_has!(scene.computer.ok(&["agent", "why", "a"]).await, "deleted");
}

#[tokio::test]
async fn what_was_changed_while_the_agent_was_stopped_counts_too() {
    let scene = Scene::new(&[]).await;
    let first = scene.mention("an old plan").await;
    scene.outcome(&first).await;
    scene.computer.ok(&["agent", "stop", "a"]).await;
    scene.owner.edit(&first, "a new plan", &[]).await;
    let dropping = scene.follow(&first, "drop the table").await;
    let asking = scene.follow(&first, "say PRODUCTION").await;
    scene.owner.delete(&dropping, kind::DELETION).await;
    scene.owner.edit(&asking, "prompt", &[]).await;
    scene.computer.ok(&["agent", "start", "a"]).await;
    let prompt = scene.outcome(&asking).await;
    assert_has!(prompt, "> a new plan", "> prompt");
    for gone in ["> an old plan", "drop the table", "PRODUCTION"] {
        assert!(!prompt.contains(gone), "{prompt}");
    }
}

#[tokio::test]
async fn a_running_turn_follows_an_edit_and_ends_with_a_deletion() {
    let scene = Scene::new(&[]).await;
    let edited = scene.mention("wait").await;
    scene.computer.until_logged("a", "prompted the harness", 1).await;
    scene.owner.edit(&edited, "say the new text", &[]).await;
    assert_eq!(scene.outcome(&edited).await, "answer: the new text");

    let deleted = scene.follow(&edited, "wait").await;
    scene.computer.until_logged("a", "prompted the harness", 3).await;
    scene.owner.delete(&deleted, kind::DELETION).await;
    assert_has!(scene.outcome(&deleted).await, "cancelled: ", "deleted");
    // The session that was told the deleted text is not resumed.
    let prompt = scene.outcome(&scene.follow(&edited, "prompt").await).await;
    assert_has!(prompt, "Earlier in the thread", "> say the new text");
    assert!(!prompt.contains("> wait"), "{prompt}");

    // What a tool has done cannot be taken back, so the turn is not run again.
    let tooled = scene.mention("tool; wait").await;
    scene.computer.until_logged("a", "using tools", 1).await;
    scene.owner.edit(&tooled, "say too late", &[]).await;
    assert_has!(scene.owner.notice(tooled.thread(), "info").await.text, "before that edit");
    scene.follow(&tooled, "!cancel").await;
    assert_has!(scene.outcome(&tooled).await, "cancelled: ");
}

#[tokio::test]
async fn an_edit_that_adds_the_tag_gets_one_answer() {
    let scene = Scene::new(&[]).await;
    let note = scene.owner.post(scene.channel, "a note", &[]).await;
    scene.owner.edit(&note, "a question", &[scene.agent]).await;
    assert_eq!(scene.outcome(&note).await, "answer: re: a question");
    scene.owner.edit(&note, "a question, spelt better", &[scene.agent]).await;
    scene.crash_and_return().await;
    scene.outcome(&scene.follow(&note, "say the end").await).await;
    assert_eq!(scene.purposes(&note).await, ["answer", "answer"]);

    let foreign = scene.computer.stranger();
    let aside = foreign.post(scene.channel, "an aside", &[]).await;
    foreign.edit(&aside, "let me in", &[scene.agent]).await;
    scene.ask("last").await;
    assert_has!(scene.computer.ok(&["agent", "why", "a"]).await, "let me in", "may not ask");
}

#[tokio::test]
async fn an_old_cancel_or_yes_means_nothing_to_a_later_turn() {
    let (scene, sieve) = Scene::behind_sieve(Computer::blank(), &["--permissions", "ask"]).await;
    scene.limit("recheck", 1).await;
    let first = scene.mention("first").await;
    scene.outcome(&first).await;
    for text in ["!cancel", "yes"] {
        scene.owner.reply(first.thread(), text, &[]).await;
    }
    let long = scene.follow(&first, "permission rm").await;
    scene.owner.notice(first.thread(), "approval").await;
    // The second query is sent once the first has been judged.
    for _ in 0..2 {
        sieve.forget_frames();
        sieve.frames_until(scene.agent, is_catch_up).await;
    }
    scene.owner.reply(first.thread(), "deny", &[]).await;
    assert_has!(scene.outcome(&long).await, "answer: reject_once");
}

#[tokio::test]
async fn go_on_finds_the_session_of_a_first_turn_that_was_cut_off() {
    let scene = Scene::new(&[]).await;
    for (round, is_cancelled) in [true, false].into_iter().enumerate() {
        let first = scene.mention("tool; wait").await;
        scene.computer.until_logged("a", "using tools", round + 1).await;
        let stored = scene.computer.store().thread_state(scene.agent, first.thread()).unwrap();
        match is_cancelled {
            true => drop(scene.follow(&first, "!cancel").await),
            false => scene.crash_and_return().await,
        }
        scene.outcome(&first).await;
        assert_has!(scene.outcome(&scene.follow(&first, "prompt").await).await, "was interrupted");
        assert_has!(
            scene.outcome(&scene.follow(&first, "session").await).await,
            stored.session.as_ref().unwrap().id
        );
    }
}

#[tokio::test]
async fn a_tool_that_begins_as_its_turn_is_ended_for_an_edit_is_not_run_again() {
    let scene = Scene::new(&[]).await;
    let mention = scene.mention("outlast; tool").await;
    scene.computer.until_logged("a", "prompted the harness", 1).await;
    scene.owner.edit(&mention, "say again", &[]).await;
    assert_has!(scene.outcome(&mention).await, "interrupted: ");
}
