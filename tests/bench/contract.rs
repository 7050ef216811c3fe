//! One call of a bundled contract on a fresh instance, against the same code built natively.

use std::hint::black_box;
use std::time::Instant;

use beehive::contract::Registry;
use beehive_sdk::bindings::exports::beehive::contract::contract::Guest;
use serde_json::Value;

use crate::figures::{Samples, row};
use crate::support::Computer;

#[path = "../../plugins/claude/src/lib.rs"]
mod native;

/// The host's types, under the SDK's names.
mod host {
    pub(super) use beehive::contract::{
        AcpCall as Call, EndedTurn, Exchange, GatewayAccess as Gateway, Judgement as Outcome,
        Launch, ModelAccess as Access, Opening,
    };
    pub(super) use beehive::model::Permissions;
    pub(super) use beehive::model::catalog::provider::Dialect;
}

const CALLS: usize = 5000;
const TRANSCRIPT: &str =
    include_str!("../../plugins/claude/transcripts/claude-anthropic-messages.json");

/// The arguments of the recorded session, in the host's types or in the SDK's.
macro_rules! arguments {
    ($types:ident, $transcript:ident) => {{
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let gateway = $types::Gateway {
            url: "http://127.0.0.1:1".into(),
            dialects: vec![$types::Dialect::AnthropicMessages],
            provider_kind: "anthropic".into(),
        };
        let launch = $types::Launch {
            harness: "claude".into(),
            definition: None,
            programs: vec![],
            access: $types::Access::Gateway(gateway),
            model: text(&$transcript["model"]),
            effort: $transcript["effort"].as_str().map(Into::into),
            profile: text(&$transcript["profile"]),
            instructions: vec![],
            permissions: $types::Permissions::Allow,
            sandboxed: true,
            home: "/home".into(),
            workspace: "/workspace".into(),
            tools: vec![],
        };
        let exchange = |call: &Value| $types::Exchange {
            call: $types::Call {
                method: text(&call["method"]),
                params: call["params"].to_string(),
            },
            answer: Ok(call["result"].to_string()),
        };
        let calls: Vec<_> = $transcript["calls"].as_array().unwrap().iter().map(exchange).collect();
        let turn = $types::EndedTurn {
            messages: vec!["An answer. ".repeat(100)],
            used_tools: false,
            answer: Ok($transcript["turns"][0]["result"].to_string()),
            provider_status: Some(200),
        };
        (launch, calls, turn)
    }};
}

pub async fn run() {
    let computer = Computer::new().await;
    let registry = Registry::load(&computer.layout(), &computer.store()).unwrap();
    let resolved = registry.resolve(&"claude".parse().unwrap()).await.unwrap();
    let transcript: Value = serde_json::from_str(TRANSCRIPT).unwrap();
    let (launch, calls, turn) = arguments!(host, transcript);
    let (own_launch, own_calls, own_turn) = arguments!(beehive_sdk, transcript);
    compare(
        "`plan-launch`",
        async || resolved.plan(&launch).await.is_ok(),
        || native::Claude::plan_launch(own_launch.clone()).is_ok(),
    )
    .await;
    compare(
        "`judge`",
        async || matches!(resolved.judge(&launch, &turn).await, Ok(host::Outcome::Reply(_))),
        || {
            let outcome = native::Claude::judge(own_launch.clone(), own_turn.clone());
            matches!(outcome, beehive_sdk::Outcome::Reply(_))
        },
    )
    .await;
    for (words, count) in [("first", 1), ("last", calls.len())] {
        let bytes: usize =
            calls[..count].iter().flat_map(|call| &call.answer).map(String::len).sum();
        compare(
            &format!("the {words} `next-step`, on {:.1} KB of answers", bytes as f64 / 1000.0),
            async || {
                resolved.next_step(&launch, &host::Opening::New, &calls[..count]).await.is_ok()
            },
            || {
                let opening = beehive_sdk::Opening::New;
                let calls = own_calls[..count].to_vec();
                native::Claude::next_step(own_launch.clone(), opening, calls).is_ok()
            },
        )
        .await;
    }
}

/// Each call says whether it succeeded.
async fn compare(name: &str, sandboxed: impl AsyncFn() -> bool, native: impl Fn() -> bool) {
    let mut inside = Samples::default();
    let mut outside = Samples::default();
    for _ in 0..CALLS {
        let began = Instant::now();
        assert!(sandboxed().await, "{name}");
        inside.add(began.elapsed());
        let began = Instant::now();
        assert!(black_box(native()), "{name}");
        outside.add(began.elapsed());
    }
    let inside = inside.median() * 1000.0;
    let outside = outside.median() * 1000.0;
    row(format!("Contract call: {name}"), format!("{inside:.0} µs, natively {outside:.1} µs"));
}
