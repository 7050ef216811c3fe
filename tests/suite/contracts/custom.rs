//! What the contracts for custom harnesses make of a definition.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::Computer;

#[tokio::test]
async fn a_definition_that_cannot_work_is_refused_without_its_values() {
    let computer = Computer::new().await;
    let gateway = json!({ "URL": "{{gateway_url}}", "TOKEN": "{{gateway_token}}" });
    for (contract, keys, reason) in [
        ("diagnostic", json!({ "env": { "CODEX_HOME": "private" } }), "CODEX_HOME is reserved"),
        ("diagnostic", json!({ "profile": "file" }), "has no key `profile`"),
        (
            "goose-native",
            json!({ "env": { "GOOSE_MODEL": "{{model}}" } }),
            "GOOSE_MODEL is reserved",
        ),
        ("goose-native", json!({ "env": { "OPENAI_HOST": "private" } }), "OPENAI_HOST is reserved"),
        ("acp", json!({ "env": { "ANTHROPIC_MODEL": "private" } }), "a value with a placeholder"),
        ("acp", json!({ "env": { "ANTHROPIC_MODEL": "{{private}}" } }), "is reserved"),
        ("acp", json!({ "dialect": "private" }), "has no key `dialect`"),
        ("acp", json!({ "profile": null }), "`profile` must be one of system-prompt, meta"),
        ("acp", json!({ "profile": "file" }), "must use {{profile_file}}"),
        ("acp", json!({ "dialects": ["private"] }), "`dialects` must be a list"),
        ("acp", json!({ "dialects": ["openai-chat"] }), "must use {{gateway_url}}"),
        ("acp", json!({ "env": gateway }), "{{gateway_url}} needs `dialects`"),
        ("acp", json!({ "args": ["private={{gateway_token}}"] }), "belongs in `env`"),
        ("acp", json!({ "args": ["{{effort}}"] }), "{{effort}} needs `efforts`"),
        ("acp", json!({ "permissions": [] }), "at least one mode"),
    ] {
        let file = computer.write("harness.json", definition(contract, keys));
        let error = computer.fails(&["harness", "add", &file]).await;
        assert_has!(error, reason);
        assert!(!error.contains("private"), "{error}");
    }
}

#[tokio::test]
async fn an_acp_definition_says_what_its_harness_can_do() {
    let computer = Computer::new().await;
    let keys = json!({
        "env": {
            "ANTHROPIC_BASE_URL": "{{gateway_url}}",
            "ANTHROPIC_API_KEY": "{{gateway_token}}",
            "BUZZ_AGENT_THINKING_EFFORT": "{{effort}}",
        },
        "dialects": [" Anthropic-Messages"],
        "efforts": ["low", "HIGH"],
        "permissions": ["allow"],
    });
    let file = computer.write("harness.json", definition("acp", keys));
    let added = computer.json(&["harness", "add", &file]).await;
    assert_eq!(
        json!([added["dialects"], added["efforts"], added["permissions"]]),
        json!([["anthropic-messages"], ["low", "high"], ["allow"]])
    );
}

fn definition(contract: &str, keys: Value) -> String {
    let mut definition =
        json!({ "id": "mine", "label": "Mine", "executable": "/bin/true", "contract": contract });
    if contract == "acp" {
        definition["profile"] = "system-prompt".into();
    }
    for (key, value) in keys.as_object().unwrap() {
        definition[key] = value.clone();
    }
    definition.to_string()
}
