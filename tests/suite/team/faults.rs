//! Files with faults.

use super::practice;
use crate::assert_has;
use crate::support::Computer;

#[tokio::test]
async fn each_fault_is_reported_with_its_line_and_changes_nothing() {
    let computer = Computer::for_team().await;
    let before = computer.revisions();
    let start = practice().lines().count();
    // The faulty line is each case's last.
    for (rest, message) in [
        ("[agents.a]\nruntime = sonnet", "must be quoted"),
        ("[agents.a]\nruntme = \"x\"", "unknown key `runtme`"),
        ("[agents.\"a b\"]", "`a b` is not a name"),
        ("[agents.a]\n[agents.A]", "already"),
        ("[agents.a]\nreach = \"far\"", "`far` is none of: turn, all"),
        ("[agents.a]\ndaily-dollars = \"1,50\"", "no comma"),
        ("[agents.a]\nrespond-to = [\"bob\"]", "not a public key"),
        ("[agents.a]\nruntime = \"sonnet\"", "agents.a: there is no runtime `sonnet`"),
        ("[agents.a]\ntools = [\"search\"]", "no tool `search`"),
        ("[agents.a]\nprofile = \"Be kind.\"", "goes in `instructions`"),
        ("[channels.dev]\nagents = [\"nobody\"]", "no agent `nobody`"),
        ("[channels.\"#Dev\"]\n[channels.dev]", "this channel twice"),
        ("[providers.p]\nkind = \"openai\"\nkey = \"s3cr3t\"", "does not belong in this file"),
        ("[providers.p]\nkind = \"openai\"\nheaders.x-api-key = \"s3cr3t\"", "<secret>"),
        ("[providers.p]\nkind = \"openai\"\nurl = \"ftp://s3cr3t\"", "URL"),
        ("[runtimes.r]\nmodel = \"m\"\nharness = \"nothing\"", "no harness `nothing`"),
        ("[workspaces.w]\nlocation = \"missing\"", "cannot use"),
        ("[workspaces.w]\nlocation = \"notes\"\nread = [\"../state\"]", "state folder"),
        ("[schedules.s]\ncron = \"daily at six\"", "daily at six"),
        ("[workspaces.w]\nlocation = \"notes\"\ncheck = \"make\u{a0}test\"", "no-break space"),
        ("[agents.a]\nruntime =\u{a0}\"practice\"", "has a no-break space"),
        ("[limits]\nworkers = 0", "from 1 to"),
    ] {
        let error =
            computer.try_file(&format!("{}{rest}", practice()), &["--yes"], "").await.fails();
        assert_has!(error, format!("team.toml: line {}: ", start + rest.lines().count()), message);
        assert!(!error.contains("s3cr3t"), "{error}");
    }
    assert_eq!(computer.revisions(), before);
}

#[tokio::test]
async fn one_error_has_every_fault_even_those_that_only_a_host_would_find() {
    let computer = Computer::for_team().await;
    let file = format!(
        "{}workspace = \"gone\"\n[agents.a]\n[agents.b]\n[agents.c]\nown-workspace = true\ndriver = \"buzz-acp\"\n",
        practice()
    );
    let error = computer.try_file(&file, &["--yes"], "").await.fails();
    let lines: Vec<_> = error.lines().filter(|line| line.contains("team.toml")).collect();
    let [inherited, refused] = lines[..] else { panic!("{error}") };
    assert_has!(inherited, "line 12: defaults: there is no workspace `gone`");
    assert_has!(refused, "line 15: agents.c: the host has no driver");
}

#[tokio::test]
async fn a_file_may_be_as_large_as_the_limit_and_no_larger() {
    let computer = Computer::new().await;
    let page =
        std::fs::read_to_string(crate::support::repository().join("docs/limits.md")).unwrap();
    assert_has!(page, "| A team file | 16 MiB.");
    computer.try_file(&"#".repeat(16 << 20), &[], "").await.ok();
    assert_has!(computer.try_file(&"#".repeat((16 << 20) + 1), &[], "").await.fails(), 16 << 20);
    let deep = format!("a = {}", "[".repeat(100_000));
    assert_has!(computer.try_file(&deep, &[], "").await.fails(), "line 1");
}
