use beehive::model::agent::conversation::Conversation;
use beehive::model::agent::conversation_report::DIFF_LIMIT;
use beehive::provider::loopback::{Answer, Loopback};

use super::{COMMIT, add_repository, begin, listed};
use crate::assert_has;
use crate::support::Computer;
use crate::support::git::sh;

/// A host whose agent `bee` works in the repository `app`.
pub async fn host() -> (Computer, Loopback) {
    let host = Computer::new().await;
    let provider = host.add_fake_runtime().await;
    add_repository(&host, "app").await;
    host.start_agent("bee", "fake", &["--workspace", "app"]).await;
    (host, provider)
}

#[tokio::test]
async fn work_is_listed_shown_compared_fetched_and_removed_only_on_request() {
    let (host, _provider) = host().await;
    assert_has!(host.ok(&["conversation", "list"]).await, "No conversations");
    let quiet = host.run(&["ask", "bee", "say hello"], "").await;
    assert_eq!((quiet.stdout.as_str(), quiet.stderr.as_str()), ("hello\n", ""));
    let clean = listed(&host, &[]).await.remove(0);
    let busy = host
        .run(&["ask", "bee", &format!("{COMMIT} && echo loose > loose.txt; say done")], "")
        .await;
    let id = listed(&host, &[]).await.remove(0);
    let branch = format!("beehive/bee/{id}");
    assert_has!(busy.stderr, format!("`beehive conversation diff {id}`"));

    let list = host.ok(&["conversation", "list"]).await;
    let rows: Vec<_> = list.lines().collect();
    assert_has!(
        rows[1],
        id,
        "bee",
        "DM",
        "sh echo kept",
        "idle",
        branch,
        "1 commit, 1 changed file"
    );
    assert_has!(rows[2], clean, "say hello", "none");
    assert_has!(host.ok(&["conversation", "list", "--limit", "1"]).await, "the latest 1 of 2");
    for typed in [&format!(" {} ", id.to_uppercase()), &id[..7], &branch] {
        assert_eq!(host.json(&["conversation", "show", typed]).await["id"], id);
    }
    assert_has!(host.ok(&["conversation", "show", &id]).await, "its own checkout of", branch);
    assert_has!(host.ok(&["conversation", "diff", &id]).await, "+kept", "+loose");
    assert_has!(host.run(&["conversation", "diff", &clean], "").await.stderr, "changed nothing");

    let fetched = host.run(&["conversation", "fetch", &id[..7]], "").await;
    assert_has!(fetched.stderr, "uncommitted changes were not fetched");
    assert_has!(fetched.ok(), branch);
    assert_eq!(sh(&host.path("app"), &format!("git show {branch}:kept.txt")), "kept");
    assert_eq!(sh(&host.path("app"), "git status --short --branch"), "## main");
    host.ok(&["conversation", "fetch", &id, "--bundle", "work.bundle"]).await;
    assert_has!(sh(&host.path("app"), "git bundle list-heads ../work.bundle"), branch);

    let folder = host.layout().conversation(id.parse().unwrap());
    assert_has!(host.fails(&["conversation", "remove", &id]).await, "unpublished work", "--force");
    assert!(folder.join("work/loose.txt").exists());
    host.ok(&["conversation", "remove", &clean]).await;
    host.ok(&["conversation", "remove", &id, "--force"]).await;
    assert!(listed(&host, &[]).await.is_empty() && !folder.exists());
    assert_has!(host.ok(&["operation", "list"]).await, "remove-conversation");
}

#[tokio::test]
async fn a_working_conversation_is_never_removed() {
    let (host, provider) = host().await;
    provider.always(Answer::Hang);
    let _asking = host.command(&["ask", "bee", "model"]).spawn().unwrap();
    provider.request(0).await;
    let id = listed(&host, &[]).await.remove(0);
    assert_eq!(host.json(&["conversation", "show", &id]).await["state"], "working");
    assert_has!(host.fails(&["conversation", "remove", &id, "--force"]).await, "in a turn");
    host.ok(&["agent", "stop", "bee"]).await;
    host.ok(&["conversation", "remove", &id]).await;
}

#[tokio::test]
async fn a_diff_is_bounded_and_an_agents_text_stays_text() {
    let (host, _provider) = host().await;
    let id =
        begin(&host, "bee", "sh printf 'a\\033[2Jz' > a && seq 400000 > b; say \u{1b}[2J").await;
    let diff = host.run(&["conversation", "diff", &id], "").await;
    assert_has!(diff.stdout, "+a\u{fffd}[2Jz");
    assert_has!(diff.stderr, "The diff is cut");
    assert!(diff.stdout.len() < DIFF_LIMIT + 100);
    let list = host.ok(&["conversation", "list"]).await;
    let shown = host.ok(&["conversation", "show", &id]).await;
    assert!(![diff.stdout, list, shown].concat().contains('\u{1b}'));
}

#[tokio::test]
async fn bad_ids_and_names_are_refused_and_work_outlasts_its_agent() {
    let host = Computer::new().await;
    let _provider = host.add_fake_runtime().await;
    host.start_agent("bee", "fake", &[]).await;
    host.start_agent("ant", "fake", &[]).await;
    let id = begin(&host, "bee", "sh echo notes > notes.txt; say done").await;
    let other = begin(&host, "ant", "say hello").await;
    assert_eq!(listed(&host, &["--agent", "ANT"]).await, [other]);
    assert_has!(host.fails(&["conversation", "list", "--agent", "wasp"]).await, "no agent `wasp`");
    assert_has!(host.fails(&["conversation", "list", "--host", "far"]).await, "no host `far`");
    assert_has!(host.fails(&["conversation", "list", "--limit", "1001"]).await, "1000");
    assert_has!(host.fails(&["conversation", "diff", &id]).await, "a folder of its own", "/work");
    assert_has!(host.fails(&["conversation", "fetch", &id]).await, "no checkout");

    let mut twin = id.clone().into_bytes();
    twin[9] = if twin[9] == b'0' { b'1' } else { b'0' };
    let twin = String::from_utf8(twin).unwrap();
    let store = host.store();
    let record = store.conversation(id.parse().unwrap()).unwrap().unwrap();
    for verb in ["show", "diff", "fetch", "remove"] {
        assert_has!(host.fails(&["conversation", verb, &twin]).await, "no conversation");
        for bad in ["", "..", "../state", "0123456789a"] {
            assert_has!(host.fails(&["conversation", verb, bad]).await, "not a conversation's id");
        }
    }
    store.put_conversation(&Conversation { id: twin.parse().unwrap(), ..record }).unwrap();
    assert_has!(host.fails(&["conversation", "remove", &id[..9], "--force"]).await, id, twin);
    host.ok(&["conversation", "remove", &twin]).await;

    host.ok(&["agent", "remove", "bee"]).await;
    assert_has!(host.ok(&["conversation", "list", "--agent", "bee"]).await, id, "files");
    assert_has!(host.fails(&["conversation", "remove", &id]).await, "unpublished work");
    host.ok(&["conversation", "remove", &id, "--force"]).await;
    assert!(!host.layout().conversation(id.parse().unwrap()).exists());
}

#[tokio::test]
async fn fetch_says_which_commits_it_leaves_and_those_stay_unpublished() {
    let (host, _provider) = host().await;
    let commit = |name| format!("git commit -q --allow-empty -m {name}");
    let script = format!(
        "sh {} && git switch -qc other HEAD~1 && {} && echo done",
        commit("a"),
        commit("b")
    );
    host.ok(&["ask", "bee", &script]).await;
    let id = listed(&host, &[]).await.remove(0);
    let fetched = host.run(&["conversation", "fetch", &id], "").await;
    assert_has!(fetched.stderr, "other branches", "not fetched (1)");
    assert_has!(host.fails(&["conversation", "remove", &id]).await, "unpublished work");
}
