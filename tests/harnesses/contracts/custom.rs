//! Real programs under the contracts for custom harnesses.

use serde_json::{Value, json};

use super::bench::{Bench, Subject};
use crate::assert_has;
use crate::support::{real, repository};

pub const GOOSE_NATIVE: Subject = Subject { definition: Some(goose), ..Subject::new("my-goose") };
pub const OPENCODE: Subject = Subject {
    definition: Some(opencode),
    model: "qwen3-coder",
    effort: None,
    ..Subject::new("my-opencode").chat()
};

fn goose() -> Value {
    let path =
        real::program("goose", &format!("@aaif/goose-binary-{}/bin/goose", real::platform()));
    json!({ "id": "my-goose", "label": "Goose", "contract": "goose-native", "executable": path, "args": ["acp"] })
}

/// The example in the manual.
fn opencode() -> Value {
    let mut definition: Value = serde_json::from_str(&manual_example(1)).unwrap();
    definition["executable"] =
        json!(real::other(&format!("opencode-{}/bin/opencode", real::platform())));
    definition
}

/// The manual's example, with its two lines for a sandbox without namespaces.
#[cfg(target_os = "linux")]
pub fn opencode_on_its_port() -> Subject {
    let definition = || {
        let lines = manual_example(2);
        let lines: Value =
            serde_json::from_str(&format!("{{{}}}", lines.trim_end().trim_end_matches(',')))
                .unwrap();
        let mut definition = opencode();
        definition["args"] = lines["args"].clone();
        definition["args"][2] = definition["executable"].take();
        definition["executable"] = lines["executable"].clone();
        definition
    };
    Subject { definition: Some(definition), ..OPENCODE }
}

fn manual_example(number: usize) -> String {
    let page = std::fs::read_to_string(repository().join("docs/harnesses.md")).unwrap();
    page.split("```json").nth(number).unwrap().split("```").next().unwrap().into()
}

/// Goose behind a shell script, which gets its path as `$0` and may change its input.
fn goose_behind(script: &str, args: &[&str]) -> Value {
    let mut definition = goose();
    let path = definition["executable"].take();
    definition["executable"] = "/bin/sh".into();
    definition["args"] = [json!("-c"), json!(script), path]
        .into_iter()
        .chain(args.iter().map(|arg| json!(arg)))
        .collect();
    definition
}

async fn refusal(definition: fn() -> Value) -> String {
    let bench = Bench::new(Subject { definition: Some(definition), ..GOOSE_NATIVE }, "deny").await;
    let refusal = bench.computer.fails(&["agent", "start", "bee"]).await;
    assert_eq!(bench.provider.requests().len(), 0);
    refusal
}

#[tokio::test]
async fn a_goose_on_another_model_is_refused() {
    let refusal = refusal(|| goose_behind(r#"GOOSE_MODEL=gpt-5.4 exec "$0" acp"#, &[])).await;
    assert_has!(refusal, "gpt-5.4, not gpt-5.5");
}

#[tokio::test]
async fn a_goose_that_rejects_the_profile_is_refused() {
    // It is sent a method that it does not know, as a build without that method would be.
    let refusal =
        refusal(|| goose_behind(r#"sed -u s,prompt/set,prompt/gone, | "$0" acp"#, &[])).await;
    assert_has!(refusal, "refused _goose/unstable/session/system-prompt/set");
}

#[tokio::test]
async fn another_program_is_refused_as_goose() {
    let refusal = refusal(|| {
        let mut definition = goose();
        definition["executable"] = json!(real::program("pi", "pi-acp/dist/index.js"));
        definition
    });
    assert_has!(refusal.await, "it is pi-acp, not goose");
}

#[tokio::test]
async fn odd_arguments_arrive_as_they_were_written() {
    const ODD: [&str; 8] =
        ["a,b", "", " two  words ", "$HOME; `id` | *", "'\"\\", "line\nbreak", "{{model}}", "é🐝"];
    let definition = || goose_behind(r#"printf '%s\0' "$@" >arguments; exec "$0" acp"#, &ODD);
    let bench =
        Bench::started(Subject { definition: Some(definition), ..GOOSE_NATIVE }, "deny").await;
    bench.ask().await;
    let written = bench.computer.home_file(bench.key().await, "arguments");
    let written = std::fs::read_to_string(written).unwrap();
    assert_eq!(written.split_terminator('\0').collect::<Vec<_>>(), ODD);
}
