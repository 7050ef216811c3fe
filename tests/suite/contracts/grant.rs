//! What a contract may declare, and that it is held to it.

use beehive::contract::{AcpCall, Exchange, Opening, OpeningStep, Plan, PlanValue};
use beehive::model::catalog::definition::Definition;
use secrecy::ExposeSecret;

use super::forge::{Forge, launch};
use crate::assert_has;

pub fn definition(contract: &str, env: &[(&str, &str)]) -> Definition {
    Definition {
        id: "mine".parse().unwrap(),
        label: "Mine".into(),
        executable: "/bin/true".into(),
        args: Vec::new(),
        env: env.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        credential: None,
        install_hint: String::new(),
        install_url: String::new(),
        contract: contract.into(),
        options: serde_json::Map::new(),
    }
}

#[tokio::test]
async fn a_plan_outside_the_grant_is_refused() {
    let good = Forge::default();
    for (forge, cause) in [
        (Forge { runs: "sh", ..good }, "runs the program `sh`, which is outside its grant"),
        (Forge { runs: "/bin/forged", ..good }, "outside its grant"),
        (Forge { sets: "OTHER", ..good }, "sets the variable `OTHER`, which is outside its grant"),
        (Forge { sets: "LD_PRELOAD", ..good }, "outside its grant"),
        (
            Forge { writes: ("../up", ""), ..good },
            "writes `../up`, which is outside the agent's home",
        ),
        (Forge { writes: ("a/../../up", ""), ..good }, "outside the agent's home"),
        (Forge { writes: ("/absolute", ""), ..good }, "outside the agent's home"),
        (Forge { writes: (".", ""), ..good }, "outside the agent's home"),
    ] {
        let resolved = forge.resolve().await;
        assert_has!(
            resolved.plan(&launch(&resolved)).await.unwrap_err(),
            "`plan-launch` of the plugin `forged`",
            cause
        );
    }
}

#[tokio::test]
async fn only_granted_methods_are_called_and_not_for_ever() {
    let step = async |method, calls_so_far| {
        let resolved = Forge { calls: Some(method), ..Forge::default() }.resolve().await;
        let call = AcpCall { method: "initialize".into(), params: "{}".into() };
        let so_far = vec![Exchange { call, answer: Ok("{}".into()) }; calls_so_far];
        resolved.next_step(&launch(&resolved), &Opening::New, &so_far).await
    };
    assert!(matches!(step("session/new", 31).await, Ok(OpeningStep::Call(_))));
    assert_has!(step("session/new", 32).await.unwrap_err(), "no session after 32 calls");
    assert_has!(
        step("session/prompt", 1).await.unwrap_err(),
        "calls the method `session/prompt`",
        "outside its grant"
    );
}

#[tokio::test]
async fn some_rights_can_never_be_granted() {
    for name in [
        "LD_PRELOAD",
        "ld_audit",
        "DYLD_INSERT_LIBRARIES",
        "NODE_OPTIONS",
        "BASH_ENV",
        "PYTHONPATH",
        "PATH",
        "HOME",
    ] {
        let refused = Forge { variables: &[name], ..Forge::default() }.load().await;
        assert_has!(refused.err().unwrap(), name, "can never be granted");
    }
    let refused = Forge { methods: &["session/prompt"], ..Forge::default() }.load().await;
    assert_has!(refused.err().unwrap(), "`session/prompt` can never be granted");
    let refused = Forge { variables: &["A=B"], ..Forge::default() }.load().await;
    assert_has!(refused.err().unwrap(), "is not a variable's name");
    assert!(
        Forge { variables: &["OLD_HOME", "ENVIRONMENT"], ..Forge::default() }.load().await.is_ok()
    );
}

#[tokio::test]
async fn a_template_adds_only_what_the_operator_wrote() {
    let define = async |added, written| {
        let template =
            Forge { template: true, defines: &[added], ..Forge::default() }.resolve().await;
        template
            .define(&definition("forged", &[(written, "value")]))
            .await
            .map(|resolved| resolved.harness.variables)
    };
    assert_eq!(define("EXTRA", "EXTRA").await.unwrap(), ["TOKEN", "EXTRA"]);
    assert_has!(define("OTHER", "EXTRA").await.unwrap_err(), "`OTHER`, which is outside its grant");
    assert_has!(define("NODE_OPTIONS", "NODE_OPTIONS").await.unwrap_err(), "can never be granted");
}

#[tokio::test]
async fn secrets_are_filled_in_after_the_contract_and_only_once() {
    let template = Forge { template: true, runs: "main", defines: &["URL"], ..Forge::default() }
        .resolve()
        .await;
    let resolved = template
        .define(&definition("forged", &[("URL", "private/{{a}}/{{key}}/{{other}}")]))
        .await
        .unwrap();
    let seen = resolved.definition_view().unwrap();
    assert_eq!(seen.variables[0].placeholders, ["a", "key", "other"]);
    assert!(!format!("{seen:?}").contains("private"));

    let mut plan: Plan = resolved.plan(&launch(&resolved)).await.unwrap();
    plan.env.extend([
        ("URL".into(), PlanValue::Defined("URL".into())),
        ("TEXT".into(), PlanValue::Text("{{key}}".into())),
    ]);
    plan.placeholders = vec![
        ("a".into(), PlanValue::Text("{{key}}".into())),
        ("key".into(), PlanValue::GatewayToken),
    ];
    let environment = resolved.environment(&plan, Some(&"token".into())).unwrap();
    let values: Vec<_> = environment.iter().map(|(_, value)| value.expose_secret()).collect();
    assert_eq!(values, ["token", "private/{{key}}/token/{{other}}", "{{key}}"]);
    assert_has!(resolved.environment(&plan, None).unwrap_err(), "a token with no gateway");
}
