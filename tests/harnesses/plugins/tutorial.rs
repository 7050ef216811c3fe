//! `docs/writing-a-contract.md`, followed to the letter, and the mistakes that the kit must catch.

use beehive::provider::loopback::{Answer, Loopback, REPLY};

use super::author::Author;
use crate::assert_has;
use crate::support::{PATIENCE, repository};

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

#[tokio::test]
async fn the_tutorial_leads_to_two_opencodes_that_answer_at_once() {
    let (author, provider) = (Author::new().await, Loopback::start("the-key").await.unwrap());
    let computer = &author.computer;
    let add = ["provider", "add", "work", "--kind", "openai-compatible", "--url", &provider.url()];
    computer.run(&add, "the-key").await.ok();

    let mut printed = String::new();
    for block in read("docs/writing-a-contract.md").split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => printed = author.shell(script).await.ok(),
            ("rust", source) => {
                assert_eq!(source, read("plugins/examples/opencode/src/lib.rs"));
                assert!(source.lines().count() < 200);
                computer.write("opencode/src/lib.rs", source);
            }
            _ => {}
        }
    }
    assert_has!(printed, REPLY);
    let request = provider.request(0).await;
    assert_eq!((request.model.as_str(), request.effort.as_deref()), ("gpt-5.4", Some("high")));
    assert_has!(request.system, "Answer in one line.");

    // Neither answer can end before both have reached the provider.
    let earlier = provider.requests().len();
    provider.always(Answer::Hang);
    let both_waiting = async {
        tokio::time::timeout(PATIENCE, provider.request(earlier + 1)).await.unwrap();
        provider.release();
    };
    let (ada, bob, ()) = tokio::join!(
        computer.ok(&["ask", "ada", "Again"]),
        computer.ok(&["ask", "bob", "Again"]),
        both_waiting
    );
    assert_has!(ada, REPLY);
    assert_has!(bob, REPLY);
}

#[tokio::test]
async fn the_kit_fails_a_contract_that_accepts_any_model_or_loses_the_profile() {
    let author = Author::new().await;
    let transcripts = repository().join("plugins/examples/opencode/transcripts");
    let copy = format!(
        "beehive plugin new faulty; rm faulty/transcripts/*; cp '{}'/* faulty/transcripts",
        transcripts.display()
    );
    author.shell(&copy).await.ok();
    let test = async |right: &str, wrong, flags| {
        let source = read("plugins/examples/opencode/src/lib.rs");
        assert_has!(source, right);
        author.computer.write("faulty/src/lib.rs", source.replace(right, wrong));
        author.shell(&format!("beehive plugin test faulty {flags}")).await
    };
    test("", "", "").await.ok();

    let believing = "Report { model: Some(launch.model.clone()), ..Report::default() }";
    let ran = test("model_of(session.report).naming_model(launch)?", believing, "").await;
    assert_has!(ran.stdout, "FAILED: it accepts a harness that reports the model some-other-model");
    ran.fails();

    // The profile's file is written, so only the real program can show that it is never read.
    let ran = test("[launch.in_home(PROFILE)]", "[]", "--live").await;
    assert_has!(ran.stdout, "FAILED: the profile never reached the provider");
    ran.fails();
}
