//! What holds for any build of Goose, however it is started. The `goose-native`
//! contract for custom harnesses includes this file too.

use beehive_sdk::*;

const SET_PROMPT: &str = "_goose/unstable/session/system-prompt/set";

const SWITCHES: [(&str, &str); 2] = [
    // With no desktop session, a look at the keyring is a panic.
    ("GOOSE_DISABLE_KEYRING", "1"),
    ("GOOSE_DISABLE_SESSION_NAMING", "true"),
];

pub fn describe(harness: Harness) -> Harness {
    harness
        .variables(["GOOSE_PROVIDER", "GOOSE_MODEL", "GOOSE_THINKING_EFFORT", "GOOSE_MODE"])
        .variables([
            "ANTHROPIC_HOST",
            "ANTHROPIC_API_KEY",
            "OPENAI_HOST",
            "OPENAI_BASE_PATH",
            "OPENAI_API_KEY",
        ])
        .variables(SWITCHES.map(|(name, _)| name))
        .methods([SET_PROMPT, "session/set_config_option"])
        .dialects([Dialect::AnthropicMessages, Dialect::OpenaiResponses, Dialect::OpenaiChat])
        .efforts(["low", "medium", "high", "max"])
}

pub fn plan(launch: &Launch, plan: Plan) -> Result<Plan, Refusal> {
    let gateway = launch.require_gateway()?;
    let plan = plan
        .set("GOOSE_MODEL", &launch.model)
        .set_some("GOOSE_THINKING_EFFORT", launch.effort.as_ref())
        .set("GOOSE_MODE", mode(launch))
        .set_all(SWITCHES);
    let path = match gateway.dialect()? {
        Dialect::AnthropicMessages => {
            let plan = plan.set("GOOSE_PROVIDER", "anthropic").set("ANTHROPIC_HOST", &gateway.url);
            return Ok(plan.set("ANTHROPIC_API_KEY", Value::GatewayToken));
        }
        Dialect::OpenaiResponses => "v1/responses",
        Dialect::OpenaiChat => "v1/chat/completions",
    };
    let plan = plan
        .set("GOOSE_PROVIDER", "openai")
        .set("OPENAI_HOST", &gateway.url)
        .set("OPENAI_BASE_PATH", path);
    Ok(plan.set("OPENAI_API_KEY", Value::GatewayToken))
}

pub fn open(launch: &Launch, dialogue: &mut Dialogue) -> Result<Evidence, Pause> {
    dialogue.expect_agent("goose")?;
    let session = dialogue.open(json!({}))?;
    session.report.check_mode(&[mode(launch)])?;
    let report = session.report.complete(launch)?;
    // A loaded session has lost it, so it is sent each time.
    if !launch.profile.is_empty() {
        let params = json!({ "sessionId": session.id, "mode": "append", "key": "beehive", "text": launch.profile });
        dialogue.call_or(Cause::ProfileRejected, SET_PROMPT, params)?;
    }
    dialogue.ready(&session.id, report)
}

pub fn watch(launch: &Launch, update: &Json) -> Result<(), Refusal> {
    let report = Report::read(update);
    report.check_mode(&[mode(launch)])?;
    report.check(launch)
}

pub fn judge(turn: Turn) -> Outcome {
    turn.failing_on(&["Ran into this error:"]).outcome()
}

fn mode(launch: &Launch) -> &'static str {
    if launch.permissions == Permissions::Allow { "auto" } else { "approve" }
}
