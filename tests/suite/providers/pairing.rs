//! Buzz Agent on OpenAI and Databricks. No registry has it, so a script in its place
//! records the environment that a Start gives it, and then ends.

use std::os::unix::fs::PermissionsExt;

use beehive::provider::loopback::Loopback;

use super::KEY;
use super::workspace::Workspace;
use crate::assert_has;
use crate::support::Computer;

#[tokio::test]
async fn the_chosen_effort_reaches_buzz_agent_and_inherit_omits_it() {
    let mut computer = Computer::new().await;
    let recorded = computer.write("work/env", "");
    computer.ok(&["workspace", "add", "w", "work"]).await;
    let script = computer.write("bin/buzz-agent", format!("#!/bin/sh\nenv > '{recorded}'\n"));
    std::fs::set_permissions(script, PermissionsExt::from_mode(0o700)).unwrap();
    computer.env.push(("BEEHIVE_SEARCH_PATH", computer.path("bin").into()));
    let (openai, workspace) = (Loopback::start(KEY).await.unwrap(), Workspace::start().await);
    computer
        .run(&["provider", "add", "openai", "--kind", "openai", "--url", &openai.url()], KEY)
        .await
        .ok();
    workspace.add_to(&computer, "databricks").await.ok();

    for (provider, model, dialect) in [
        ("openai", "gpt-5.5", "OPENAI_COMPAT_API=responses"),
        ("databricks", "databricks-gpt-5-5", "OPENAI_COMPAT_API=responses"),
        ("databricks", "databricks-claude-opus-4-7", "BUZZ_AGENT_PROVIDER=anthropic"),
    ] {
        for effort in [Some("high"), None] {
            let name = format!("{model}-{}", effort.unwrap_or("inherit"));
            let mut add = vec!["runtime", "add", &name, "--harness", "buzz-agent"];
            add.extend(["--provider", provider, "--model", model]);
            add.extend(effort.into_iter().flat_map(|effort| ["--effort", effort]));
            computer.ok(&add).await;
            computer
                .ok(&[
                    "agent",
                    "add",
                    &name,
                    "--runtime",
                    &name,
                    "--permissions",
                    "deny",
                    "--workspace",
                    "w",
                ])
                .await;
            computer.fails(&["agent", "start", &name]).await;
            let environment = std::fs::read_to_string(&recorded).unwrap();
            assert_has!(environment, dialect, format!("BUZZ_AGENT_MODEL={model}\n"));
            let found = environment
                .lines()
                .find_map(|line| line.strip_prefix("BUZZ_AGENT_THINKING_EFFORT="));
            assert_eq!(found, effort, "{name}");
        }
    }
}
