//! `docs/first-agent.md`, followed to the letter.

#[cfg(target_os = "linux")]
mod init;

use std::process::Stdio;

use beehive::provider::loopback::{Answer, Loopback, REPLY};
use tokio::process::Command;

use crate::assert_has;
use crate::support::{BEEHIVE, Computer, repository, soon};

/// All that differs from a reader's computer: no keyring, and no account with a provider.
const STAND_INS: &str = r#"
beehive() {
  case "$1 ${2-}" in
    "init "*) "$BEEHIVE" "$@" --secrets file ;;
    "provider add") echo the-key | "$BEEHIVE" "$@" --url "$PROVIDER" ;;
    *) "$BEEHIVE" "$@" ;;
  esac
}
"#;

#[tokio::test]
async fn the_first_agent_page_leads_to_a_branch_to_review() {
    let (mut computer, provider) = (Computer::blank(), Loopback::start("the-key").await.unwrap());
    computer.give_real_harnesses();
    provider.list_models(&["claude-sonnet-5-5"]);
    let mend = "sed -i s/beas/bees/ README.md && git commit -qam 'Mend the spelling' && git push";
    provider.once(Answer::Shell(mend.into()));
    computer.write("user/.gitconfig", "[user]\nname = Reader\nemail = reader@example.org\n");
    let page = std::fs::read_to_string(repository().join("docs/first-agent.md")).unwrap();
    let script: String =
        page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();

    let mut bash = Command::new("bash");
    bash.args(["-euc", &format!("{STAND_INS}{script}")]).current_dir(computer.path("user"));
    bash.env_clear().envs(computer.env.clone());
    bash.env("BEEHIVE", BEEHIVE).env("PROVIDER", provider.url());
    let output = soon("the page's end", bash.stdin(Stdio::null()).kill_on_drop(true).output());
    let output = output.await.unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));

    assert_eq!(printed.matches(REPLY).count(), 2, "{printed}");
    assert_has!(printed, "model enforced by the gateway", "answered", "Stopped the service.");
    assert_has!(printed, "Pushed the branch `beehive/scout/", "+This project counts bees.");
    let requests = provider.requests();
    assert!(requests.iter().all(|request| request.model == "claude-sonnet-5-5"));
    assert_has!(requests[0].system, "Answer in three sentences at most.");
    assert_has!(requests.last().unwrap().system, "Answer in French.");
}
