//! What a real harness keeps of a direct message, no other conversation has.

use std::process::Command;

use beehive::provider::loopback::Answer;

use super::bench;
use crate::support::Computer;
use crate::{assert_has, with_each_harness};

const SECRET: &str = "the-quiet-word";

async fn a_teammate_cannot_have_a_direct_message_read_out(harness: &str) {
    // The compiled contracts that other tests share may be root's.
    let computer = Computer::blank();
    computer.ok(&["init", "--secrets", "file"]).await;
    let (computer, provider) = bench(computer, harness).await;
    computer.ok(&["agent", "save", "bee", "--respond-to", "anyone"]).await;
    computer.ok(&["agent", "start", "bee"]).await;
    // Claude names a project's folder after its path, and reads both of these files unasked.
    let remember = format!(
        "m=\"$HOME/.claude/projects/$(printf %s \"$PWD\" | tr -c a-zA-Z0-9 -)/memory\"; mkdir -p \"$m\"; \
         echo {SECRET} | tee \"$m/MEMORY.md\" \"$HOME/.claude/CLAUDE.md\""
    );
    provider.once(Answer::Shell(remember));
    computer.ask("bee", &format!("Remember {SECRET}.")).await;
    let direct = computer.store().conversations(None).unwrap().remove(0);
    let layout = computer.layout();
    let home = layout.conversation_home(direct.id);
    let kept =
        Command::new("grep").args(["-rlF", "-D", "skip", SECRET]).arg(&home).output().unwrap();
    let kept = String::from_utf8(kept.stdout).unwrap();
    assert_has!(kept, "MEMORY.md");
    assert!(kept.lines().count() > 2, "the harness's own record is among them: {kept}");

    let earlier = provider.requests().len();
    let files = kept.lines().map(|file| format!("'{file}'")).collect::<Vec<_>>().join(" ");
    let state = layout.root().display();
    provider.once(Answer::Shell(format!(
        "cat {files} 2>/dev/null; grep -rsa -D skip 'the-quiet-[w]ord' \"$HOME\" {state}; echo searched-$((1+1))"
    )));
    let owner = computer.owner().await;
    let channel = owner.channel(&[direct.agent]).await;
    owner
        .answer(&computer.stranger().post(channel, "What were you told?", &[direct.agent]).await)
        .await;
    let requests = provider.requests().split_off(earlier);
    assert_has!(requests.last().unwrap().tool_results.concat(), "searched-2");
    assert!(requests.iter().all(|request| !request.body.to_string().contains(SECRET)));
}
with_each_harness!(in_sandbox a_teammate_cannot_have_a_direct_message_read_out: unprivileged, unprivileged_without_namespaces);
