//! Git from the shell of each real harness.

use beehive::provider::loopback::Answer;

use super::bench;
use super::isolation::conversations_keep_apart_in_git;
use crate::support::Computer;
use crate::with_each_harness;

async fn git_works_and_nothing_crosses_over(harness: &str) {
    assert!(!nix::unistd::geteuid().is_root());
    // The compiled contracts that other tests share may be root's.
    let computer = Computer::blank();
    computer.ok(&["init", "--secrets", "file"]).await;
    let (computer, provider) = bench(computer, harness).await;
    let shell = async |command| {
        provider.once(Answer::Shell(command));
        computer.ask("bee", "try").await;
        provider.requests().into_iter().flat_map(|request| request.tool_results).last().unwrap()
    };
    conversations_keep_apart_in_git(&computer, shell).await;
}
with_each_harness!(in_sandbox git_works_and_nothing_crosses_over: unprivileged);
