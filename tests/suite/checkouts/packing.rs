//! A pack gives back what it was given.

use beehive::checkout::CheckoutState;

use super::Host;
use crate::assert_has;
use crate::support::git::{assert_unchanged, sh, snapshot};

/// Leaves every kind of work in a checkout that has the submodule `lib`.
pub const WORK: &str = r#"git switch -qc side; echo 1 > side; git add side; git commit -qm side
    git switch -q -; echo stashed > README; git stash -q
    echo staged > both; git add both; echo unstaged >> both; chmod +x README
    git -C lib commit -q --allow-empty -m inner; echo HELLO > lib/README; rm lib/inner/README
    printf '.env\ntarget\nnode_modules\n' > .gitignore; echo KEY=1 > .env
    mkdir -p empty closed "$(printf 'odd\nname')" src; echo a > closed/a; chmod 500 closed
    long=$(printf %0200d 0); echo b > src/$long; ln -s ./a//$long long; ln -s a/./b/ short
    ln -s /etc out; ln -s ../../../.. up"#;

#[tokio::test]
async fn every_kind_of_work_comes_back_and_what_a_build_makes_does_not() {
    let host = Host::new();
    let site = host.site_with_submodules();
    let large = "head -c 3000000 /dev/urandom > large; git add large; git commit -qm large";
    sh(&host.path("site"), large);
    let checkout = host.create("one", &site).await;
    host.agent("one", WORK).await;
    host.agent("one", "mkdir -p kept/target; echo a > kept/target/a; git add -f kept").await;
    host.agent("one", "echo b > kept/target/b; echo c > secret; chmod 0 secret").await;
    let before = snapshot(&host.work("one"));
    host.agent("one", "mkdir target src/node_modules; cp large target; cp large src/node_modules")
        .await;
    host.agent("one", "mkfifo pipe").await;
    let summary = checkout.summary().await.unwrap();
    let counts = (summary.commits, summary.stashes, summary.ignored, &summary.problem);
    assert_eq!(counts, (2, 1, 2, &None));
    assert!(checkout.size().await.unwrap() > 9_000_000);

    checkout.pack().await.unwrap();
    assert_eq!(checkout.state().await.unwrap(), CheckoutState::Packed);
    assert!(checkout.size().await.unwrap() < 300_000);
    assert_eq!(checkout.summary().await.unwrap(), summary);
    assert_eq!(
        sh(&host.path("state/conversations/one"), "echo *"),
        "home work.json work.lock work.tar"
    );

    // The base has moved on meanwhile, and somebody has made the folder again.
    sh(&host.path("site"), "git rm -q large; git commit -q --amend --allow-empty -m gone");
    host.checkouts().refresh(&site).await.unwrap();
    std::fs::create_dir(host.work("one")).unwrap();
    host.create("one", &site).await;
    assert_unchanged(&host.work("one"), &before);
    assert_eq!(
        host.agent("one", "git fsck --no-dangling; git show stash:README :both").await,
        "stashed\nstaged"
    );
    host.agent("one", "chmod 700 closed").await;
}

#[tokio::test]
async fn a_checkout_whose_git_folder_is_broken_counts_as_work_and_is_kept_whole() {
    let host = Host::new();
    let site = host.site();
    let damages = [
        "rm -rf .git",
        "echo junk > .git/HEAD",
        "echo junk > .git/index",
        "rm .git/HEAD; mkfifo .git/HEAD",
        "rm -rf .git; ln -s ../../0/work/.git .git",
    ];
    for (index, damage) in damages.iter().enumerate() {
        let id = index.to_string();
        let checkout = host.create(&id, &site).await;
        let script = format!("echo target > .gitignore; mkdir target; echo a > target/a; {damage}");
        host.agent(&id, &script).await;
        let before = snapshot(&host.work(&id));
        checkout.pack().await.unwrap();
        assert!(checkout.summary().await.unwrap().problem.is_some(), "{damage}");
        checkout.restore().await.unwrap();
        assert_unchanged(&host.work(&id), &before);
    }
}

#[tokio::test]
async fn a_checkout_that_would_grow_in_a_pack_stays_as_it_is() {
    let host = Host::new();
    let checkout = host.create("one", &host.site()).await;
    std::fs::File::create(host.work("one").join("sparse")).unwrap().set_len(1 << 40).unwrap();
    assert_has!(checkout.pack().await.unwrap_err(), "sparse files");
    assert_eq!(checkout.state().await.unwrap(), CheckoutState::Ready);
}
