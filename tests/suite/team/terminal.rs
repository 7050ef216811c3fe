//! The questions of `init` and `apply`, on a real terminal.

use beehive::provider::loopback::Loopback;

use crate::assert_has;
use crate::interface::pty::{ENTER, Pty};
use crate::support::{BEEHIVE, Computer, git};

#[tokio::test]
async fn init_goes_on_to_a_first_answer_past_wrong_answers() {
    let computer = Computer::blank();
    let provider = Loopback::start("the-real-key").await.unwrap();
    provider.list_models(&["small-model", "the-model"]);
    let project = git::repository(&computer.path("user/shop"));
    std::fs::create_dir(project.join("src")).unwrap();
    let mut pty = Pty::shell(&computer, &project.join("src"), &["init", "--secrets", "file"]);
    pty.sees("Set up a first agent now? [Y/n]").await;
    let definition = serde_json::json!({
        "id": "fake", "label": "Fake", "contract": "acp", "profile": "system-prompt",
        "executable": std::path::Path::new(BEEHIVE).with_file_name("examples/fake-harness"),
        "args": [computer.cue("package.json", "{}")], "dialects": ["openai-chat"],
        "env": { "FAKE_URL": "{{gateway_url}}", "FAKE_TOKEN": "{{gateway_token}}", "FAKE_REPORT": "{{model}}", "FAKE_REQUEST": "{{model}}" },
    });
    computer.ok(&["harness", "add", &computer.write("fake.json", definition.to_string())]).await;
    pty.press(ENTER);

    pty.at("Fake, installed", "99\r").await;
    pty.at("none of them", "fake\r").await;
    pty.at("at an address of yours", "openai-compatible\r").await;
    pty.at("Its address:", &format!("{}\r", provider.url())).await;
    pty.at("(hidden):", "a-wrong-key\r").await;
    pty.at("That did not work: the provider", &format!("openai-compatible\r{}\r", provider.url()))
        .await;
    pty.until("a second prompt", |screen| screen.contents().trim_end().ends_with("(hidden):"))
        .await;
    pty.press("the-real-key\r");
    pty.at("small-model", "the-modle\r").await;
    pty.at("Use it all the same?", "\r2\r").await;
    pty.at(&format!("Let it work on {}?", project.display()), ENTER).await;
    pty.at("The agent's name [bee]:", "scout\r").await;
    pty.at("Ask scout something", "hello\r").await;
    pty.sees("re: hello").await;
    assert!(pty.ends().await.success());

    let exported = computer.ok(&["export"]).await;
    assert_has!(exported, "[agents.scout]", "workspace = \"shop\"", "model = \"the-model\"");
    assert_eq!(computer.ask("scout", "again").await, "re: again");
}

#[tokio::test]
async fn the_offer_can_be_declined_and_apply_asks_before_it_grants() {
    let computer = Computer::blank();
    let provider = Loopback::start("the-real-key").await.unwrap();
    let home = computer.path("user");
    let mut pty = Pty::shell(&computer, &home, &["init", "--secrets", "file"]);
    pty.at("Set up a first agent now?", "n\r").await;
    pty.sees("Next: run").await;
    assert!(pty.ends().await.success());

    let file = format!("[providers.p]\nkind = \"openai\"\nurl = {:?}\n", provider.url());
    computer.write("user/team.toml", file);
    let mut pty = Pty::shell(&computer, &home, &["apply", "team.toml"]);
    pty.sees("sends its key and all prompts").await;
    pty.at("Apply all this?", ENTER).await;
    assert!(!pty.ends().await.success());
    assert_eq!(computer.ok(&["export"]).await, "");

    let mut pty = Pty::shell(&computer, &home, &["apply", "team.toml"]);
    pty.at("Apply all this?", "y\r").await;
    pty.at("(hidden):", "the-real-key\r").await;
    pty.sees("Made 1 change.").await;
    assert!(pty.ends().await.success());
    computer.ok(&["provider", "models", "p"]).await;
}
