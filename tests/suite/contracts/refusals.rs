//! What a refusal's cause may be taken to mean.

use beehive::contract::{
    AcpCall, BUNDLED, Contract, ContractError, Exchange, Launch, ModelAccess, Opening, OpeningStep,
    RefusalCause, ResolvedHarness,
};
use serde_json::{Value, from_value, json};

use super::forge::{Forge, launch};
use crate::support::{Computer, repository};

/// Recordings in which each contract makes all the calls that it has.
const SESSIONS: [(&str, &str); 5] = [
    ("buzz-agent", "buzz-agent-openai-chat"),
    ("claude", "claude-anthropic-messages-load"),
    ("codex", "codex-openai-responses-load"),
    ("goose", "goose-openai-chat-load"),
    ("pi", "pi-openai-chat-load"),
];

/// A bundled contract, launched as one of its transcripts was.
struct Recorded {
    resolved: ResolvedHarness,
    launch: Launch,
    opening: Opening,
    exchanges: Vec<Exchange>,
}

impl Recorded {
    async fn read(computer: &Computer, plugin: &str, transcript: &str) -> Self {
        let (_, bytes) = BUNDLED.iter().find(|(name, _)| *name == plugin).unwrap();
        let contract = Contract::load(*bytes, &computer.layout()).await.unwrap();
        let resolved = contract.resolve(plugin).unwrap();
        let path = repository().join(format!("plugins/{plugin}/transcripts/{transcript}.json"));
        let json: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let mut launch = Launch {
            model: from_value(json["model"].clone()).unwrap(),
            effort: from_value(json["effort"].clone()).unwrap(),
            profile: from_value(json["profile"].clone()).unwrap(),
            permissions: from_value(json["permissions"].clone()).unwrap(),
            ..launch(&resolved)
        };
        if let ModelAccess::Gateway(gateway) = &mut launch.access {
            gateway.dialects = vec![from_value(json["dialect"].clone()).unwrap()];
        }
        let exchange = |call: &Value| Exchange {
            call: AcpCall {
                method: from_value(call["method"].clone()).unwrap(),
                params: call["params"].to_string(),
            },
            answer: Ok(call["result"].to_string()),
        };
        let exchanges = json["calls"].as_array().unwrap().iter().map(exchange).collect();
        let opening = json["load"].as_str().map_or(Opening::New, |id| Opening::Load(id.into()));
        Self { resolved, launch, opening, exchanges }
    }

    async fn step_after(&self, so_far: &[Exchange]) -> Result<OpeningStep, ContractError> {
        self.resolved.next_step(&self.launch, &self.opening, so_far).await
    }
}

fn cause(step: Result<OpeningStep, ContractError>) -> RefusalCause {
    match step {
        Err(ContractError::Refused(refusal)) => refusal.cause,
        other => panic!("no refusal: {other:?}"),
    }
}

#[tokio::test]
async fn an_error_in_place_of_any_answer_is_no_evidence_against_the_harness() {
    let computer = Computer::new().await;
    for (plugin, transcript) in SESSIONS {
        let recorded = Recorded::read(&computer, plugin, transcript).await;
        let whole = recorded.step_after(&recorded.exchanges).await;
        assert!(matches!(whole, Ok(OpeningStep::Ready(_))), "{plugin}: {whole:?}");
        for failing in 0..recorded.exchanges.len() {
            for code in [-32603, -32602] {
                let mut so_far = recorded.exchanges[..=failing].to_vec();
                so_far[failing].answer =
                    Err(json!({ "code": code, "message": "Busy" }).to_string());
                let method = &so_far[failing].call.method;
                let expected = match method.ends_with("system-prompt/set") {
                    true => RefusalCause::ProfileRejected,
                    false => RefusalCause::Unsupported,
                };
                let found = cause(recorded.step_after(&so_far).await);
                assert_eq!(found, expected, "{plugin}, call {failing}: {method}");
            }
        }
    }
}

#[tokio::test]
async fn a_report_of_another_model_or_effort_has_that_cause() {
    let computer = Computer::new().await;
    let (plugin, transcript) = SESSIONS[1];
    let mut recorded = Recorded::read(&computer, plugin, transcript).await;
    recorded.launch.effort = Some("other".into());
    assert_eq!(cause(recorded.step_after(&recorded.exchanges).await), RefusalCause::WrongEffort);
    recorded.launch.model = "other".into();
    assert_eq!(cause(recorded.step_after(&recorded.exchanges).await), RefusalCause::WrongModel);
}

#[tokio::test]
async fn an_option_that_is_refused_for_want_of_a_sign_in_says_so() {
    let computer = Computer::new().await;
    let (plugin, transcript) = SESSIONS[4];
    let mut recorded = Recorded::read(&computer, plugin, transcript).await;
    let last = recorded.exchanges.last_mut().unwrap();
    assert_eq!(last.call.method, "session/set_config_option");
    last.answer = Err(json!({ "code": -32000, "message": "No key" }).to_string());
    assert_eq!(cause(recorded.step_after(&recorded.exchanges).await), RefusalCause::NeedsSignIn);
}

#[tokio::test]
async fn a_crash_or_a_step_outside_the_grant_is_a_fault_and_no_refusal() {
    for forge in [
        Forge { fault: ("next-step", "(unreachable)"), ..Forge::default() },
        Forge { calls: Some("session/other"), ..Forge::default() },
    ] {
        let resolved = forge.resolve().await;
        let step = resolved.next_step(&launch(&resolved), &Opening::New, &[]).await;
        assert!(matches!(step, Err(ContractError::Fault(_))), "{step:?}");
    }
}
