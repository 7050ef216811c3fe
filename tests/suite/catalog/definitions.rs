use std::os::unix::fs::PermissionsExt;

use beehive::model::catalog::definition::Definition;
use serde_json::{Value, json};

use super::{computer, inspect, script};
use crate::assert_has;
use crate::support::real::locate;
use crate::support::{Computer, Ran};

const PRIVATE: &str = "s3cr3t";

fn sample() -> Value {
    json!({
        "id": "mine",
        "label": "Café agent",
        "executable": "/bin/cat",
        "args": ["a,b", "", " $(x); `y` * ", "é\n", PRIVATE],
        "env": { "MY_KEY": PRIVATE },
        "installHint": "Ask Zoë",
        "installInstructionsUrl": "https://example.com/agent",
        "contract": "acp",
        "profile": "meta",
    })
}

fn with(key: &str, value: Value) -> String {
    let mut file = sample();
    file[key] = value;
    file.to_string()
}

async fn add(computer: &Computer, file: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    computer
        .run(&[&["harness", "add", &computer.write("harness.json", file)], flags].concat(), "")
        .await
}

fn stored(computer: &Computer) -> Value {
    let mut records = computer.store().list::<Definition>().unwrap();
    // It is new each time.
    records.iter_mut().for_each(|record| record.credential = None);
    json!(records)
}

#[tokio::test]
async fn a_file_saved_as_people_save_files_gives_the_clean_ones_result() {
    let computer = computer().await;
    let clean = serde_json::to_string_pretty(&sample()).unwrap() + "\n";
    add(&computer, &clean, &[]).await.ok();
    let expected = stored(&computer);
    assert_eq!(
        [&expected[0]["args"], &expected[0]["label"]],
        [&sample()["args"], &sample()["label"]]
    );

    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let typed = clean.replace("\"acp\"", "\" ACP\"").replace("/bin/cat", "/bin/cat ");
    for file in [windows.into_bytes(), utf16, clean.trim_end().into(), typed.into()] {
        computer.ok(&["harness", "remove", "mine"]).await;
        add(&computer, file, &[]).await.ok();
        assert_eq!(stored(&computer), expected);
    }
}

#[tokio::test]
async fn arguments_and_values_are_never_printed() {
    let computer = computer().await;
    add(&computer, sample().to_string(), &[]).await.ok();
    let file = computer.path("harness.json").display().to_string();
    for command in [
        &["harness", "list"][..],
        &["harness", "inspect", "mine"],
        &["harness", "add", &file, "--replace"],
    ] {
        for flag in [&[][..], &["--json"]] {
            let Ran { stdout, stderr, .. } = computer.run(&[command, flag].concat(), "").await;
            assert_has!(stdout, "mine");
            assert!(!(stdout + &stderr).contains(PRIVATE), "{command:?}");
        }
    }
}

#[tokio::test]
async fn a_faulty_file_is_refused_by_its_place_and_changes_nothing() {
    let computer = computer().await;
    let env = |name: &str| with("env", json!({ name: PRIVATE }));
    let twice = sample().to_string().replace(r#""MY_KEY":"#, r#""MY_KEY":"","MY_KEY":"#);
    for (file, error) in [
        (String::new(), "not valid JSON at line 1"),
        (format!("{{\n \"id\": {PRIVATE}\n}}"), "not valid JSON at line 2, column 8"),
        (format!("\"{PRIVATE}\""), "not a JSON object"),
        (r#"{"id": "a", "id": "b"}"#.into(), "the key `id` stands twice"),
        (twice, "the variable `MY_KEY` stands twice"),
        (with("id", json!(format!("../{PRIVATE}"))), "`id` is not a name"),
        (with("id", json!("Goose")), "has a harness `Goose` already"),
        (with("label", Value::Null), "`label` is missing"),
        (with("label", json!("a\u{1b}[2J")), "`label` has a control character"),
        (with("executable", json!("~/agent")), "not an absolute path"),
        (with("args", json!(PRIVATE)), "`args` is not a list of strings"),
        (with("args", json!(["", format!("{PRIVATE}\0")])), "entry 2 of `args` has a NUL"),
        (with("env", json!({ "MY_KEY": [PRIVATE] })), "the value of `MY_KEY` is not a string"),
        (env(&format!("KEY={PRIVATE}")), "name 1 of `env` is not"),
        (env("PATH"), "`PATH` is reserved"),
        (env("ld_preload"), "`ld_preload` is reserved"),
        (env("BUZZ_PRIVATE_KEY"), "BUZZ_PRIVATE_KEY"),
        (
            with("installInstructionsUrl", json!(format!("https://a:{PRIVATE}@example.com"))),
            "not an https URL",
        ),
        (with("contract", json!("claude")), "needs the contract `claude`"),
        (with("enviroment", json!(PRIVATE)), "no key `enviroment`"),
    ] {
        let refusal = add(&computer, file, &[]).await.fails();
        assert_has!(refusal, error);
        assert!(!refusal.contains(PRIVATE), "{refusal}");
    }
    assert_eq!(stored(&computer), json!([]));
}

#[tokio::test]
async fn each_limit_can_be_met_but_not_passed() {
    let computer = computer().await;
    let text = |length| "x".repeat(length);
    let limits: [(usize, &dyn Fn(usize) -> String); 10] = [
        (120, &|n| with("label", json!("é".repeat(n)))),
        (4096, &|n| with("executable", json!(format!("/{}", text(n - 1))))),
        (4096, &|n| with("installHint", json!(text(n)))),
        (2048, &|n| {
            with("installInstructionsUrl", json!(format!("https://example.com/{}", text(n - 20))))
        }),
        (128, &|n| with("args", json!(vec![""; n]))),
        (16384, &|n| with("args", json!([text(n)]))),
        (64, &|n| with("env", (0..n).map(|i| (format!("V{i}"), "")).collect())),
        (100, &|n| with("env", json!({ text(n): "" }))),
        (16384, &|n| with("env", json!({ "V": text(n) }))),
        (262144, &|n| sample().to_string() + &" ".repeat(n - sample().to_string().len())),
    ];
    for (limit, file) in limits {
        add(&computer, file(limit), &["--replace"]).await.ok();
        assert_has!(
            add(&computer, file(limit + 1), &["--replace"]).await.fails(),
            format!(" {limit} ")
        );
    }
}

#[tokio::test]
async fn a_file_that_others_can_change_is_refused() {
    let computer = computer().await;
    let file = computer.write("harness.json", sample().to_string());
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o660)).unwrap();
    assert_has!(
        computer.fails(&["harness", "add", &file]).await,
        "other users can change",
        "chmod 600"
    );
}

#[tokio::test]
async fn buzz_desktops_file_is_taken_as_it_is() {
    let mut computer = Computer::new().await;
    let folder = std::path::Path::new(crate::support::BEEHIVE).parent().unwrap();
    computer.env.push(("PATH", format!("{}:/usr/bin:/bin", folder.display()).into()));
    let add = async |env: Value| {
        let file = json!({ "id": "mine", "label": "Mine", "command": "beehive", "args": ["practice-agent"], "env": env });
        let file = computer.write("mine.json", file.to_string());
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
        computer.run(&["harness", "add", &file], "").await
    };
    let reserved = json!({ "PATH": "/opt", "OPENAI_API_KEY": PRIVATE, "GOOSE_MODE": "auto" });
    assert_has!(add(reserved).await.fails(), "`PATH`", "OPENAI_API_KEY", "GOOSE_MODE");

    let added = add(json!({ "MY_KEY": PRIVATE })).await;
    assert_has!(added.stderr, "names no contract", "other users can read the values");
    added.ok();
    computer.ok(&["runtime", "add", "r", "--harness", "mine", "--model", "none"]).await;
    computer.start_agent("bee", "r", &[]).await;
    assert_has!(computer.ask("bee", "hello").await, "You said");
}

#[tokio::test]
async fn a_missing_program_shows_the_hint_which_is_never_run() {
    let computer = computer().await;
    let hint = format!("touch {}", computer.path("ran").display());
    let file = json!({ "id": "mine", "label": "Mine", "executable": computer.path("agent"), "contract": "diagnostic", "installHint": hint });
    let added = add(&computer, file.to_string(), &[]).await;
    assert_has!(added.stderr, "`mine` is missing", "agent is not an executable file", hint);
    assert_has!(computer.fails(&["harness", "install", "mine"]).await, hint);
    assert!(!computer.path("ran").exists());

    script(&computer, "agent", "");
    assert_eq!(inspect(&computer, "mine").await["state"], "diagnostic-only");
    assert_has!(
        computer.fails(&["runtime", "add", "r", "--harness", "mine", "--model", "m"]).await,
        "can only be inspected"
    );
}

#[tokio::test]
async fn a_script_among_the_arguments_may_be_read_with_its_package() {
    let computer = computer().await;
    computer.write("agent/package.json", "{}");
    let main = script(&computer, "agent/dist/main.js", "");
    add(&computer, with("args", json!([main])), &[]).await.ok();
    let folders = locate(&computer, "mine").await.unwrap().folders();
    assert!(folders.contains(&computer.path("agent").canonicalize().unwrap()), "{folders:?}");
}

#[tokio::test]
async fn a_harness_in_use_is_neither_removed_nor_broken() {
    let computer = computer().await;
    add(&computer, sample().to_string(), &[]).await.ok();
    computer.ok(&["runtime", "add", "r", "--harness", "mine", "--model", "m"]).await;
    assert_has!(
        add(&computer, with("label", json!("New")), &[]).await.fails(),
        "exists already",
        "--replace"
    );
    add(&computer, with("label", json!("New")), &["--replace"]).await.ok();

    let diagnostic = json!({ "id": "mine", "label": "Broken", "executable": "/bin/cat", "contract": "diagnostic" });
    assert_has!(
        add(&computer, diagnostic.to_string(), &["--replace"]).await.fails(),
        "the runtime `r` would stop working"
    );
    assert_has!(computer.fails(&["harness", "remove", "mine"]).await, "beehive runtime retire r");
    assert_eq!(stored(&computer)[0]["label"], "New");

    computer.ok(&["runtime", "retire", "r"]).await;
    computer.ok(&["harness", "remove", "mine"]).await;
    assert_eq!(stored(&computer), json!([]));
}
