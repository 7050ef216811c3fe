use std::path::Path;
use std::process::Command;

use beehive::contract;
use beehive::model::Digest;
use serde_json::Value;

use super::{NEW, computer, inspect, node, node_script, program, script};
use crate::assert_has;
use crate::support::Computer;
use crate::support::real::locate;

/// It searches as by default, but has nothing on PATH and a login shell that adds nothing.
async fn bare_computer() -> Computer {
    let mut computer = Computer::new().await;
    computer.env.retain(|(name, _)| *name != "BEEHIVE_SEARCH_PATH");
    computer.env.push(("PATH", computer.path("empty").into()));
    computer.env.push(("SHELL", script(&computer, "shell", "exit 1").into()));
    computer
}

/// What the harness prints when it is started in `folder` as a launch starts it.
async fn launch(computer: &Computer, folder: &Path) -> String {
    let installation = locate(computer, "goose").await.unwrap();
    let command = contract::ProgramCommand { program: "goose".into(), args: Vec::new() };
    let (program, args) = installation.command(&command).unwrap();
    let mut command = Command::new(program);
    command.args(args).env_clear().env("PATH", installation.search_path()).current_dir(folder);
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[tokio::test]
async fn a_program_off_a_bare_path_is_found_shown_and_launched() {
    let computer = bare_computer().await;
    let path = script(&computer, "user/.bun/bin/goose", &format!("echo {NEW} from bun"));
    assert_has!(computer.ok(&["harness", "inspect", "goose"]).await, "available", NEW, path);
    assert_has!(launch(&computer, Path::new("/")).await, "from bun");
}

/// The service, whose PATH may be another, starts what was recorded.
#[tokio::test]
async fn apply_records_where_the_harness_of_a_runtime_is() {
    let computer = computer().await;
    script(&computer, "bin/mine", "");
    let harness = "[harnesses.mine]\nexecutable = 'bin/mine'\noptions.profile = 'system-prompt'";
    let runtime = "[runtimes.r]\nharness = 'mine'\nmodel = 'none'";
    let file = computer.write("team.toml", format!("{harness}\n{runtime}"));
    computer.ok(&["apply", &file, "--yes"]).await;
    assert_has!(computer.store().fact::<Value>("discovery/mine").unwrap().unwrap(), "bin/mine");
}

#[tokio::test]
async fn the_login_shell_is_asked_only_when_path_has_nothing() {
    let mut computer = bare_computer().await;
    let asked = computer.path("asked");
    let folder = computer.path("by login");
    let profile = format!(": >{asked:?}; printf Welcome; export PATH={folder:?}");
    script(&computer, "shell", &format!("{profile}; /bin/sh -c \"$3\"; echo Bye"));
    let by_login = script(&computer, "by login/goose", &format!("echo {NEW}"));
    assert_eq!(inspect(&computer, "goose").await["programs"][0]["path"], by_login);

    std::fs::remove_file(&asked).unwrap();
    let on_path = script(&computer, "bin/goose", &format!("echo {NEW}"));
    computer.env.push(("PATH", computer.path("bin").into()));
    assert_eq!(inspect(&computer, "goose").await["programs"][0]["path"], on_path);
    assert!(!asked.exists());
}

#[tokio::test]
async fn a_relative_folder_on_path_is_not_searched() {
    let mut computer = computer().await;
    script(&computer, "bin/goose", &format!("echo {NEW}"));
    computer.env.push(("BEEHIVE_SEARCH_PATH", "bin".into()));
    assert_eq!(inspect(&computer, "goose").await["state"], "missing");
}

#[tokio::test]
async fn the_newest_version_of_a_version_manager_wins() {
    let computer = bare_computer().await;
    let [_, newest, _] = ["v9.0.0", "v24.10.0", "v24.9.0"].map(|version| {
        node(&computer, &format!("user/.nvm/versions/node/{version}/bin/node"), &version[1..]);
        node_script(&computer, &format!("user/.nvm/versions/node/{version}/bin/goose"), NEW)
    });
    let found = &inspect(&computer, "goose").await["programs"][0];
    assert_eq!(found["path"], newest);
    assert_has!(found["reported"], "on 24.10.0");
}

#[tokio::test]
async fn a_workspace_that_pins_an_old_node_does_not_change_the_interpreter() {
    let mut computer = bare_computer().await;
    let [old, new] = ["10.0.0", "24.0.0"].map(|version| {
        node(&computer, &format!("manager/installs/node/{version}/bin/node"), version)
    });
    script(
        &computer,
        "manager/shims/node",
        &format!("[ -e .tool-versions ] && exec {old} \"$@\"\nexec {new} \"$@\""),
    );
    node_script(&computer, "bin/goose", NEW);
    computer.write("workspace/.tool-versions", "node 10.0.0\n");
    let path = std::env::join_paths([computer.path("manager/shims"), computer.path("bin")]);
    computer.env.push(("PATH", path.unwrap()));

    assert_eq!(inspect(&computer, "goose").await["programs"][0]["interpreter"], new);
    assert_has!(launch(&computer, &computer.path("workspace")).await, "on 24.0.0");
    let search_path = locate(&computer, "goose").await.unwrap().search_path();
    assert_eq!(
        search_path,
        format!("{}:/usr/local/bin:/usr/bin:/bin", new.trim_end_matches("/node"))
    );
}

#[tokio::test]
async fn a_script_without_its_interpreter_is_not_called_old() {
    let computer = computer().await;
    let path = node_script(&computer, "bin/claude-agent-acp", NEW);
    let report = inspect(&computer, "claude").await;
    assert_eq!(report["state"], "missing");
    assert_eq!(report["detail"], "interpreter missing: `node` was not found");
    assert_eq!(report["programs"][0]["path"], path);
    assert_has!(report["fix"], "install Node 22 or later");

    program(&computer, "bin/claude-agent-acp", "#!/no/such/python\n");
    assert_has!(
        inspect(&computer, "claude").await["detail"],
        "interpreter missing",
        "/no/such/python"
    );
}

#[tokio::test]
async fn a_broken_node_is_named_with_its_complaint_and_passed_over() {
    let computer = computer().await;
    node_script(&computer, "bin/claude-agent-acp", NEW);
    let broken = script(&computer, "bin/node", "echo 'Library not loaded: libicu' >&2; exit 1");
    let report = inspect(&computer, "claude").await;
    assert_eq!(report["state"], "incompatible");
    assert_has!(report["detail"], broken, "Library not loaded: libicu");

    let working = node(&computer, "more/bin/node", "22.0.0");
    let report = inspect(&computer, "claude").await;
    assert_eq!(report["state"], "available");
    assert_eq!(report["programs"][0]["interpreter"], working);
    assert_has!(report["notes"][0], broken, "Library not loaded: libicu");
}

#[tokio::test]
async fn the_cli_that_will_run_is_shown_with_its_version() {
    let computer = computer().await;
    let adapter = script(&computer, "lib/node_modules/adapter/index.js", &format!("echo {NEW}"));
    script(&computer, "lib/node_modules/adapter/node_modules/.bin/pi", "echo 0.1.0");
    let system = script(&computer, "bin/pi", "echo 888.0.0");
    std::os::unix::fs::symlink(adapter, computer.path("bin/pi-acp")).unwrap();

    assert_has!(computer.ok(&["harness", "inspect", "pi"]).await, "available", system, "888.0.0");
    let found = locate(&computer, "pi").await.unwrap().found();
    assert_eq!(found.iter().find(|found| found.program == "pi").unwrap().path, system);

    std::fs::remove_file(system).unwrap();
    let report = inspect(&computer, "pi").await;
    assert_eq!(report["state"], "missing");
    assert_has!(report["detail"], "`pi`");
}

#[tokio::test]
async fn an_adapters_nested_cli_is_shown_and_judged() {
    let computer = computer().await;
    let adapter = script(&computer, "lib/node_modules/adapter/index.js", &format!("echo {NEW}"));
    let nested = "lib/node_modules/adapter/node_modules/@openai/codex/bin/codex.js";
    let path = script(&computer, nested, "echo codex-cli 0.1.0");
    script(&computer, "bin/codex", &format!("echo codex-cli {NEW}"));
    std::os::unix::fs::symlink(adapter, computer.path("bin/codex-acp")).unwrap();
    let shown = computer.ok(&["harness", "inspect", "codex"]).await;
    assert_has!(shown, "incompatible", path, "codex-cli 0.1.0", "beehive harness install codex");

    script(&computer, nested, "echo codex-cli 888.0.0");
    assert_has!(computer.ok(&["harness", "inspect", "codex"]).await, "available", "888.0.0");
    assert_eq!(locate(&computer, "codex").await.unwrap().found()[1].path, path);
}

#[tokio::test]
async fn a_probe_that_hangs_is_ended_and_asks_for_an_update() {
    let computer = computer().await;
    // The argument tells this `sleep` from every other.
    let sleep = format!("sleep {}", rand::random_range(1_000_000..2_000_000));
    let path = script(&computer, "bin/goose", &format!("{sleep} &\nwait"));
    let report = inspect(&computer, "goose").await;
    assert_eq!(report["state"], "incompatible");
    assert_has!(report["detail"], "needs an update", path);
    let processes = Command::new("ps").args(["-A", "-o", "args"]).output().unwrap().stdout;
    let processes = String::from_utf8_lossy(&processes);
    assert!(processes.contains("ps -A") && !processes.contains(&sleep), "{processes}");
}

#[tokio::test]
async fn a_program_that_is_old_fails_or_floods_is_incompatible() {
    let computer = computer().await;
    for (commands, detail) in [
        ("echo 0.0.1", "is version 0.0.1"),
        ("printf 'no \\033[2Jgood' >&2; exit 3", "failed: no \u{fffd}[2Jgood"),
        ("yes", "printed over 65536 bytes"),
    ] {
        script(&computer, "bin/goose", commands);
        let report = inspect(&computer, "goose").await;
        assert_eq!(report["state"], "incompatible");
        assert_has!(report["detail"], detail);
        assert_eq!(report["fix"], "run `beehive harness install goose`");
    }
}

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn a_probe_has_nothing_of_the_operators() {
    crate::support::require_sandbox();
    let mut computer = computer().await;
    computer.env.push(("OPERATORS_KEY", "from-the-environment".into()));
    let private = computer.write("user/key", "from-the-home");
    script(
        &computer,
        "user/goose-real",
        &format!("echo {NEW} $OPERATORS_KEY $(cat {private}) end"),
    );
    script(&computer, "bin/other", "");
    std::os::unix::fs::symlink(computer.path("user/goose-real"), computer.path("bin/goose"))
        .unwrap();

    assert_eq!(inspect(&computer, "goose").await["programs"][0]["reported"], format!("{NEW} end"));
}

#[tokio::test]
async fn a_launch_neither_probes_nor_hashes_until_a_file_changes() {
    let computer = computer().await;
    node(&computer, "more/bin/node", "24.0.0");
    let path = node_script(&computer, "bin/goose", NEW);
    let probed = inspect(&computer, "goose").await["programs"][0]["reported"].clone();
    let first = locate(&computer, "goose").await.unwrap();
    let digest = Digest::of(std::fs::read(&path).unwrap());
    assert_eq!(first.digests()[0], ("goose".into(), digest.clone()));

    // A hash that only the store can have supplied.
    let store = computer.store();
    let planted = Digest::of("planted");
    let memory = store.fact::<Value>("discovery/goose").unwrap().unwrap().to_string();
    let memory: Value =
        serde_json::from_str(&memory.replace(digest.as_str(), planted.as_str())).unwrap();
    store.set_fact("discovery/goose", &memory).unwrap();
    let second = locate(&computer, "goose").await.unwrap();
    assert_eq!(second.found()[0].probe_output.as_deref().map(str::trim), probed.as_str());
    assert_eq!(second.digests()[0].1, planted);

    node_script(&computer, "bin/goose", "999.0.1");
    let updated = locate(&computer, "goose").await.unwrap();
    assert_eq!(updated.version().as_deref(), Some("999.0.1"));
    assert_eq!(updated.digests()[0].1, Digest::of(std::fs::read(&path).unwrap()));
    assert_has!(launch(&computer, Path::new("/")).await, "999.0.1 on 24.0.0");

    node_script(&computer, "bin/goose", "0.0.1");
    let refusal = locate(&computer, "goose").await.unwrap_err();
    assert_has!(refusal, "the harness `goose` is incompatible", "beehive harness install goose");
}

#[tokio::test]
async fn listing_before_set_up_shows_the_fix_and_writes_nothing() {
    let mut computer = Computer::blank();
    computer.env.push(("BEEHIVE_SEARCH_PATH", computer.path("bin").into()));
    let path = script(&computer, "bin/goose", &format!("echo {NEW}"));
    let listed = computer.ok(&["harness", "list"]).await;
    let first: Vec<_> = listed.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(first, ["goose", "available", NEW, &path]);
    assert_has!(listed, "run `beehive harness install claude`");
    assert!(!computer.layout().root().exists());
}
