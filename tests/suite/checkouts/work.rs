//! The host reads a checkout, and takes its commits, without running what the agent wrote.

use beehive::checkout::{Destination, Source};
use beehive::model::catalog::workspace::WorkSummary;

use super::Host;
use crate::assert_has;
use crate::support::git::{assert_unchanged, sh, snapshot};

#[tokio::test]
async fn the_summary_and_the_diff_show_the_work_whatever_the_agent_has_set() {
    let host = Host::new();
    let checkout = host.create("one", &host.site_with_submodules()).await;
    let branch = Some("beehive/bee/one".to_owned());
    let clean = WorkSummary { branch, ..WorkSummary::default() };
    assert_eq!(checkout.summary().await.unwrap(), clean);
    assert_eq!(checkout.diff(1000).await.unwrap().text, "");

    // Any of these programs would hide or spoil the output, if it ran.
    let script = r#"echo committed > a; git add a; git commit -qm a; printf 'new\033[2J\n' > 'b c'
        echo edited > lib/README
        for folder in . lib; do (cd $folder
          echo '* filter=x diff=x' > "$(git rev-parse --git-dir)/info/attributes"
          for key in core.fsmonitor diff.external diff.x.textconv filter.x.clean; do
            git config $key 'echo planted; exit 1;'
          done
          git config filter.x.required true; git config status.showUntrackedFiles no)
        done"#;
    host.agent("one", script).await;
    let before = snapshot(&host.work("one"));
    assert_eq!(checkout.summary().await.unwrap(), WorkSummary { commits: 1, changed: 2, ..clean });
    let diff = checkout.diff(10_000).await.unwrap();
    assert_has!(diff.text, "+committed", "+new\u{fffd}[2J", "+++ b/lib/README", "+edited");
    assert!(!diff.truncated && !diff.text.contains("planted"));
    assert_unchanged(&host.work("one"), &before);

    host.agent("one", "seq 500000 > long").await;
    let cut = checkout.diff(50).await.unwrap();
    assert_eq!((cut.text.len(), cut.truncated), (50, true));
}

#[tokio::test]
async fn work_that_git_status_does_not_show_still_counts() {
    let host = Host::new();
    let site = host.site_with_submodules();
    let prepare = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),gap
        git commit -qm gap; git tag old";
    sh(&host.path("site"), prepare);
    // The mirror keeps this tag, though no branch leads to it any more.
    host.checkouts().refresh(&site).await.unwrap();
    sh(&host.path("site"), "git commit -q --amend -m rewritten");
    let hidden = [
        "git switch -qd; git commit -q --allow-empty -m a; git tag kept; git switch -q -",
        "git switch -qd; git commit -q --allow-empty -m a",
        "git update-index --assume-unchanged README; echo more >> README",
        "git update-index --skip-worktree README; echo more >> README",
        "git worktree add -qd ~/other; echo more >> ~/other/README",
        "echo a > gap/a",
        "git -C lib switch -qc mine; git submodule -q deinit -f lib",
    ];
    for (index, script) in hidden.iter().enumerate() {
        let checkout = host.create(&index.to_string(), &site).await;
        assert!(!checkout.summary().await.unwrap().has_work());
        host.agent(&index.to_string(), script).await;
        let summary = checkout.summary().await.unwrap();
        assert!(summary.has_work() && summary.problem.is_none(), "{script}: {summary:?}");
    }
}

#[tokio::test]
async fn the_branch_reaches_the_operators_repository_or_a_bundle() {
    let host = Host::new();
    let checkout = host.create("one", &host.site()).await;
    let site = host.path("site");
    let repository = || Destination::Repository(site.clone());
    assert_has!(checkout.fetch(repository(), false).await.unwrap_err(), "no commit");

    host.agent("one", "git switch -qc own; echo a > a; git add a; git commit -qm a; git tag v9")
        .await;
    sh(&site, "echo mine > README; git clone -q . ../clone");
    let state = "git status --short --branch; git tag; cat README";
    let before = sh(&site, state);
    let fetched = checkout.fetch(repository(), false).await.unwrap();
    assert_eq!((&*fetched.branch, fetched.commits), ("beehive/bee/one", 1));
    assert_eq!(sh(&site, "git fsck; git rev-parse beehive/bee/one"), fetched.commit);
    assert_eq!(sh(&site, state), before);

    assert!(!checkout.summary().await.unwrap().has_work());

    // The commit that was fetched is gone from the checkout.
    let amend = "git commit -q --amend -m again; git tag -d v9";
    host.agent("one", &format!("{amend}; git reflog expire --expire=now --all; git prune")).await;
    let summary = checkout.summary().await.unwrap();
    assert_eq!((summary.commits, summary.problem), (1, None));
    assert_has!(checkout.fetch(repository(), false).await.unwrap_err(), "branch -m", "--force");
    let nowhere = Destination::Repository(host.path("nowhere"));
    assert_has!(checkout.fetch(nowhere, false).await.unwrap_err(), "--into");
    checkout.pack().await.unwrap();
    assert_eq!(checkout.fetch(repository(), true).await.unwrap().replaced, Some(fetched.commit));
    assert!(!checkout.summary().await.unwrap().has_work());
    assert_eq!(sh(&site, "git log -1 --format=%s beehive/bee/one"), "again");

    let bundle = || Destination::Bundle(host.path("work.bundle"));
    checkout.fetch(bundle(), false).await.unwrap();
    assert_has!(checkout.fetch(bundle(), false).await.unwrap_err(), "exists already");
    let take = "git fetch -q ../work.bundle beehive/bee/one; git show FETCH_HEAD:a";
    assert_eq!(sh(&host.path("clone"), take), "a");
}

#[tokio::test]
async fn a_commit_that_would_write_into_a_git_folder_is_refused() {
    let host = Host::new();
    let checkout = host.create("one", &host.site()).await;
    let script = r#"tree=$(printf '040000 tree %s\t.git\n' $(git rev-parse HEAD^{tree}) | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m bad $tree)"#;
    host.agent("one", script).await;
    let before = snapshot(&host.path("site"));
    let error =
        checkout.fetch(Destination::Repository(host.path("site")), false).await.unwrap_err();
    assert_has!(error, "fail Git's checks", "hasDotgit");
    assert_unchanged(&host.path("site"), &before);
}

#[tokio::test]
async fn work_that_a_fetch_did_not_carry_stays_unpublished() {
    let host = Host::new();
    let checkout = host.create("one", &host.site()).await;
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{:064}", 1);
    host.agent("one", &format!("echo '{pointer}' > big; git add big; git commit -qm big")).await;
    let fetched = checkout.fetch(Destination::Repository(host.path("site")), false).await.unwrap();
    assert!(fetched.lacks_large_files && checkout.summary().await.unwrap().has_work());

    let script = "git commit -q --allow-empty -m second; git init -q ../empty
        git clone -q --depth 1 \"file://$PWD\" ../shallow";
    sh(&host.path("site"), script);
    let checkout = host.create("two", &Source::Folder(host.path("shallow"))).await;
    host.agent("two", "git commit -q --allow-empty -m work").await;
    let empty = Destination::Repository(host.path("empty"));
    assert_has!(checkout.fetch(empty, false).await.unwrap_err(), "cannot put the branch");
    assert!(checkout.summary().await.unwrap().has_work());
}

#[tokio::test]
async fn a_diff_shows_the_commits_of_a_branch_that_the_agent_has_left() {
    let host = Host::new();
    let checkout = host.create("one", &host.site()).await;
    host.agent("one", "echo left > a; git add a; git commit -qm a; git switch -qd HEAD~1").await;
    assert_has!(checkout.diff(1000).await.unwrap().text, "+left");
}
