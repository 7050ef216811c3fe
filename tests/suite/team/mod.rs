//! `beehive export` and `apply`, and the first agent that `init` offers.

mod catalog;
mod faults;
#[cfg(target_os = "linux")]
mod terminal;

use std::collections::BTreeMap;

use beehive::model::team::TeamFile;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::assert_has;
use crate::support::{BEEHIVE, Computer, Ran, repository, soon};

const REMAKE: &str =
    "BEEHIVE_REMAKE=schema cargo test --workspace --test suite team::the_committed";

/// The demo's practice agent, as every agent's runtime.
fn practice() -> String {
    format!(
        r#"[harnesses.practice]
executable = {BEEHIVE:?}
args = ["practice-agent"]
options.profile = "system-prompt"

[runtimes.practice]
harness = "practice"
model = "none"

[defaults]
runtime = "practice"
"#
    )
}

/// Ten agents in three channels.
fn ten() -> String {
    let agents: String = (2..10).map(|number| format!("[agents.bee{number}]\n")).collect();
    let rest = r##"
[workspaces.notes]
location = "notes"

[agents.bee0]
profile = "bee0.md"
daily-dollars = 2.5

[agents.bee1]
about = "Takes notes in the café"
instructions = "Be brief."

[channels.dev]
agents = ["bee0", "bee1", "bee2", "bee3"]
workspaces = { bee1 = "notes" }

[channels."#Support"]
agents = ["bee3", "bee4", "bee5", "bee6"]

[channels.board]
private = true
agents = ["bee7", "bee8", "bee9"]

[schedules.minutes]
agent = "bee7"
channel = "board"
cron = "0 6 29 2 *"
tz = "Europe/Lisbon"
text = "Write the minutes."
"##;
    format!("{}{agents}{rest}", practice())
}

impl Computer {
    /// With the files that [`ten`] names.
    async fn for_team() -> Self {
        let computer = Self::new().await;
        computer.write("team/bee0.md", "Be kind.\r\n");
        computer.write("team/notes/todo", "");
        computer
    }

    async fn try_file(&self, text: &str, flags: &[&str], input: &str) -> Ran {
        self.write("team/team.toml", text);
        self.run(&[&["apply", "team/team.toml"], flags].concat(), input).await
    }

    /// Each change that `apply --yes` made, such as `add agent bee`.
    async fn apply(&self, text: &str, flags: &[&str], input: &str) -> Vec<String> {
        let ran = self.try_file(text, &[&["--json", "--yes"], flags].concat(), input).await;
        let report: Value = serde_json::from_str(&ran.ok()).unwrap();
        let words =
            |it: &Value| ["verb", "kind", "name"].map(|key| it[key].as_str().unwrap()).join(" ");
        report["changes"].as_array().unwrap().iter().map(|it| words(it).trim().into()).collect()
    }

    /// All that any change would move.
    fn revisions(&self) -> Value {
        let store = self.store();
        json!([
            store.catalog_revision().unwrap(),
            store.slots().unwrap(),
            store.intents(1000).unwrap().len()
        ])
    }

    fn runs(&self) -> BTreeMap<String, Uuid> {
        let slots = self.store().slots().unwrap().into_iter();
        slots.filter_map(|slot| Some((slot.name.to_string(), slot.run?.id))).collect()
    }

    /// Each channel with its agents, such as `dev: bee0 bee1`.
    async fn members(&self) -> Vec<String> {
        let line = |channel: &Value| {
            let agents = channel["agents"].as_array().unwrap().iter();
            let mut agents: Vec<_> = agents.map(|name| name.as_str().unwrap()).collect();
            agents.sort();
            format!("{}: {}", channel["name"].as_str().unwrap(), agents.join(" "))
        };
        self.json(&["channel", "list"]).await.as_array().unwrap().iter().map(line).collect()
    }

    async fn assert_has_ten(&self) {
        let members =
            ["board: bee7 bee8 bee9", "dev: bee0 bee1 bee2 bee3", "Support: bee3 bee4 bee5 bee6"];
        assert_eq!(self.members().await, members);
        let agents = self.json(&["agent", "list"]).await;
        let states: Vec<_> = agents.as_array().unwrap().iter().map(|it| &it["state"]).collect();
        assert_eq!(states, ["running"; 10]);
    }
}

#[tokio::test]
async fn ten_agents_come_up_in_three_channels_and_a_second_apply_changes_nothing() {
    let computer = Computer::for_team().await;
    let empty = computer.revisions();
    let shown = computer.try_file(&ten(), &["--dry-run"], "").await.ok();
    assert_has!(shown, "add agent bee9", "add channel board", "start agent bee0", "practice-agent");
    assert_has!(computer.try_file(&ten(), &[], "").await.fails(), "It grants this", "--yes");
    assert_eq!((computer.revisions(), computer.members().await), (empty, vec![]));

    computer.apply(&ten(), &[], "").await;
    computer.assert_has_ten().await;
    for (agent, channel) in [("bee1", "dev"), ("bee6", "support"), ("bee9", "board")] {
        assert_has!(computer.ok(&["ask", agent, "hello", "--channel", channel]).await, "You said");
    }
    assert_has!(computer.ok(&["channel", "list"]).await, "bee1 (in notes)", "private");

    let before = computer.revisions();
    let exported = computer.ok(&["export"]).await;
    assert_has!(
        exported,
        "runtime = \"practice\"",
        "Be kind.",
        "daily-dollars = 2.5",
        "Takes notes"
    );
    let windows = format!("\u{feff}{}", ten().replace('\n', "\r\n").replace('é', "e\u{301}"));
    for file in [ten(), windows, exported] {
        for flags in [&[][..], &["--prune"]] {
            assert_eq!(computer.try_file(&file, flags, "").await.ok(), "Nothing to change.\n");
        }
    }
    assert_eq!(computer.revisions(), before);
}

#[tokio::test]
async fn only_what_changed_is_restarted_and_only_pruning_removes() {
    let computer = Computer::for_team().await;
    let _provider = computer.add_fake_runtime().await;
    let spare = "[runtimes.spare]\nharness = \"fake\"\nprovider = \"p\"\nmodel = \"the-model\"\nunlisted = true\n";
    let file = format!(
        "{}{spare}[agents.a]\n[agents.b]\n[agents.c]\nruntime = \"spare\"\n\
         [channels.dev]\nagents = [\"a\", \"b\"]\n[limits]\nturns = 2\n",
        practice()
    );
    computer.apply(&file, &[], "").await;
    let first = computer.runs();

    let file = file.replace("[agents.a]", "[agents.a]\ndaily-tokens = \"500k\"");
    let file = file.replace("[agents.b]", "[agents.b]\ndisplay-name = \"Bea\"");
    let changes = ["change agent a", "change agent b", "restart agent a"];
    assert_eq!(computer.apply(&file, &[], "").await, changes);
    let second = computer.runs();
    assert_eq!(["a", "b", "c"].map(|it| first[it] == second[it]), [false, true, true]);

    let file = file.replace(spare, &format!("{spare}context = \"64k\"\n"));
    assert_eq!(computer.apply(&file, &[], "").await, ["change runtime spare", "restart agent c"]);

    let less = format!(
        "{}[agents.a]\ndaily-tokens = 500000\n[agents.b]\nstopped = true\n[channels.dev]\nagents = [\"a\"]\n",
        practice()
    );
    assert_eq!(computer.apply(&less, &[], "").await, ["stop agent b", "change agent b"]);
    let kept = computer.try_file(&less, &[], "").await.ok();
    assert_has!(kept, "Nothing to change", "runtime spare", "limit turns", "agent c", "member b");
    assert_eq!(computer.members().await, ["dev: a b"]);

    let removals = [
        "limit turns",
        "member b of \"dev\"",
        "agent c",
        "runtime fake",
        "runtime spare",
        "harness fake",
        "provider p",
    ];
    assert_eq!(
        computer.apply(&less, &["--prune"], "").await,
        removals.map(|it| format!("remove {it}"))
    );
    assert_eq!(computer.members().await, ["dev: a"]);
    assert_eq!(computer.runs(), [("a".into(), second["a"])].into());
    assert_eq!(computer.try_file(&less, &[], "").await.ok(), "Nothing to change.\n");
    assert_has!(computer.try_file("", &["--prune"], "").await.fails(), "is empty");
}

#[tokio::test]
async fn schedules_are_set_changed_and_pruned_with_no_restart() {
    let computer = Computer::for_team().await;
    let team =
        format!("{}[agents.a]\n[agents.b]\n[channels.dev]\nagents = [\"a\", \"b\"]\n", practice());
    let schedule = |table: &str, rest: &str| {
        format!(
            "[schedules.{table}]\nchannel = \"#Dev\"\ncron = \"0 6 29 2 *\"\ntext = \" Leap! \"\n{rest}\n"
        )
    };
    let first = schedule("leap", "agent = \"a\"");
    let file = format!(
        "{team}{first}{}",
        schedule("other", "agent = \"b\"\nname = \"leap\"\npaused = true")
    );
    assert_has!(
        computer.try_file(&file, &["--dry-run"], "").await.ok(),
        "leap of a: asks it in your name"
    );
    computer.apply(&file, &[], "").await;
    let runs = computer.runs();
    assert_has!(computer.ok(&["schedule", "list"]).await, "0 6 29 2 *", "paused");
    for file in [&computer.ok(&["export"]).await, &file] {
        assert_eq!(computer.try_file(file, &[], "").await.ok(), "Nothing to change.\n");
    }
    let without_a = file.replace("[\"a\", \"b\"]", "[\"b\"]");
    assert_has!(
        computer.try_file(&without_a, &["--prune"], "").await.fails(),
        "line 17: ",
        "a is not among"
    );

    let file = file.replace("paused = true", "tz = \"Asia/Tokyo\"");
    assert_eq!(computer.apply(&file, &[], "").await, ["change schedule leap of b"]);
    let listed = computer.ok(&["schedule", "list"]).await;
    assert!(listed.contains("Asia/Tokyo") && !listed.contains("paused"), "{listed}");
    let file = format!("{team}{first}");
    assert_eq!(computer.apply(&file, &[], "").await, [""; 0]);
    assert_eq!(computer.apply(&file, &["--prune"], "").await, ["remove schedule leap of b"]);
    assert_eq!(computer.json(&["export"]).await["schedules"]["leap"]["text"], "Leap!");
    assert_eq!(computer.runs(), runs);
}

#[tokio::test]
async fn an_apply_that_is_killed_can_be_run_again() {
    let computer = Computer::for_team().await;
    computer.ok(&["service", "start"]).await;
    let client = computer.client();
    let host = client.local_host().unwrap();
    let kill_when = async |file: &str, is_due: &dyn Fn() -> bool| {
        computer.write("team/team.toml", file);
        let mut apply = computer.command(&["apply", "team/team.toml", "--yes"]).spawn().unwrap();
        let due = async {
            let mut version = client.listing(&host, None).await.unwrap().version;
            while !is_due() {
                version = client.listing(&host, Some(version)).await.unwrap().version;
            }
        };
        soon("the moment to kill it", due).await;
        apply.kill().await.unwrap();
    };
    kill_when(&ten(), &|| !computer.store().slots().unwrap().is_empty()).await;
    kill_when(&ten(), &|| !computer.runs().is_empty()).await;
    computer.apply(&ten(), &[], "").await;
    computer.assert_has_ten().await;

    // By then the catalog has the new harness, so only a record of the intent shows who lacks it.
    let old = computer.runs();
    let file = ten().replace("options.profile", "env.ROUND = \"2\"\noptions.profile");
    kill_when(&file, &|| computer.runs() != old).await;
    computer.apply(&file, &[], "").await;
    assert!(computer.runs().iter().all(|(name, run)| old[name] != *run));
    assert_eq!(computer.apply(&file, &[], "").await, [""; 0]);
}

#[tokio::test]
async fn the_committed_schema_is_what_the_command_prints() {
    let path = repository().join("docs/team.schema.json");
    let printed = Computer::blank().ok(&["export", "--schema"]).await;
    if std::env::var("BEEHIVE_REMAKE").as_deref() == Ok("schema") {
        std::fs::write(&path, &printed).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == printed, "it is stale: run `{REMAKE}`");
}

#[test]
fn the_manuals_example_is_a_team_file() {
    let page = std::fs::read_to_string(repository().join("docs/team-file.md")).unwrap();
    let example = page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(TeamFile::parse(example).unwrap().0.agents.len(), 2);
}
