//! Agents at work in repositories, through the built binary.
#![cfg(target_os = "linux")]

use futures_util::future::join_all;

use super::ALL_OBJECTS;
use super::isolation::conversations_keep_apart_in_git;
use crate::on_systems;
use crate::support::git::{assert_unchanged, repository, sh, snapshot};
use crate::support::{Computer, soon};

async fn eight_conversations_work_in_one_repository_at_once() {
    let computer = Computer::new().await;
    let _provider = computer.add_fake_runtime().await;
    let site = repository(&computer.path("site"));
    sh(&site, "echo work-of-the-operator > notes; echo work-of-the-operator >> README");
    let before = snapshot(&site);
    // Each commits, and looks round only when the test has seen all eight commit.
    let script = format!(
        r#"set -e
        git switch -qc topic; echo work-of-$1 | tee -a README > $1; git add -A; git commit -qm $1
        touch committed; flock --shared 3 3< "$(dirname "$0")/gate"; git fetch -q
        (cat README ../../*/work/README notes {}/notes 2> /dev/null || true; {ALL_OBJECTS}) |
            grep -a ^work-of | sort -u
        git diff --name-only main topic"#,
        site.display()
    );
    let script = computer.write("scripts/run", script);
    let gate = std::fs::File::create(computer.path("scripts/gate")).unwrap();
    gate.lock().unwrap();
    computer.ok(&["limit", "set", "turns", "8"]).await;
    computer.ok(&["workspace", "add", "site", "site", "--read", "scripts"]).await;
    computer.start_agent("bee", "fake", &["--workspace", "site", "--permissions", "allow"]).await;

    let ask = async |number| computer.ask("bee", &format!("sh sh {script} n{number}")).await;
    let conversations = computer.layout().conversations();
    let open_gate = soon("eight commits", async {
        let committed = || {
            let folders = conversations.read_dir().into_iter().flatten().flatten();
            folders.filter(|folder| folder.path().join("work/committed").exists()).count()
        };
        while committed() < 8 {
            tokio::task::yield_now().await;
        }
        gate.unlock().unwrap();
    });
    let (answers, ()) = tokio::join!(join_all((0..8).map(ask)), open_gate);
    for (number, answer) in answers.iter().enumerate() {
        assert_eq!(*answer, format!("work-of-n{number}\nREADME\nn{number}"));
    }
    assert_unchanged(&site, &before);
}
on_systems!(in_sandbox eight_conversations_work_in_one_repository_at_once: as_is);

async fn git_works_and_nothing_crosses_over() {
    // The compiled contracts that other tests share may be root's.
    let computer = Computer::blank();
    computer.ok(&["init", "--secrets", "file"]).await;
    let _provider = computer.add_fake_runtime().await;
    std::fs::create_dir(computer.path("work")).unwrap();
    computer.ok(&["workspace", "add", "work", "work"]).await;
    let flags = ["--runtime", "fake", "--workspace", "work", "--permissions", "allow"];
    computer.ok(&[&["agent", "add", "bee"][..], &flags].concat()).await;
    let shell = async |command| computer.ask("bee", &format!("sh {command}")).await;
    conversations_keep_apart_in_git(&computer, shell).await;
}
on_systems!(in_sandbox git_works_and_nothing_crosses_over: unprivileged, unprivileged_without_namespaces);
