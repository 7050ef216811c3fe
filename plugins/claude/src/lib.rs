//! Claude, through `claude-agent-acp` and the Claude Code that it bundles.

mod guidance;

use beehive_sdk::*;

const ADAPTER: &str = "claude-agent-acp";
const PACKAGE: &str = "@agentclientprotocol/claude-agent-acp";

/// The one mode that leaves each decision to the host. New models start in `auto`, where a model decides.
const MODE: &str = "default";

/// Each is set to the model.
const MODEL_VARIABLES: [&str; 4] = [
    "ANTHROPIC_MODEL",
    // Otherwise it is reported by an alias.
    "ANTHROPIC_CUSTOM_MODEL_OPTION",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
];

const CONTEXT: &str = "CLAUDE_CODE_MAX_CONTEXT_TOKENS";
const OUTPUT: &str = "CLAUDE_CODE_MAX_OUTPUT_TOKENS";

const SWITCHES: [(&str, &str); 10] = [
    ("CLAUDE_CODE_SUBAGENT_MODEL_FORCE", "1"),
    // Otherwise an older model is reported while its successor is called.
    ("CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP", "1"),
    ("CLAUDE_CODE_NO_MODEL_FALLBACK", "1"),
    ("CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK", "1"),
    // A scheduled prompt would run outside any turn.
    ("CLAUDE_CODE_DISABLE_CRON", "1"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("CLAUDE_CODE_MAX_RETRIES", "0"),
    // An account's mail and drive connectors come with its sign-in, whatever the home.
    ("ENABLE_CLAUDEAI_MCP_SERVERS", "false"),
    ("ENABLE_TOOL_SEARCH", "false"),
    // Otherwise the first turn goes without the tools of a server that is slow to start.
    ("CLAUDE_CODE_MCP_STARTUP_WAIT_MS", "30000"),
];

/// The gateway waits for the provider, and decides when its silence has lasted too long.
const BEHIND_THE_GATEWAY: [(&str, &str); 6] = [
    ("API_TIMEOUT_MS", "1000000000"),
    ("API_FORCE_IDLE_TIMEOUT", "0"),
    ("CLAUDE_ENABLE_BYTE_WATCHDOG", "0"),
    ("CLAUDE_ENABLE_STREAM_WATCHDOG", "0"),
    ("CLAUDE_STREAM_IDLE_TIMEOUT_MS", "1000000000"),
    // Otherwise it asks again by itself, and joins the second answer to the broken one.
    ("CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK", "1"),
];

pub struct Claude;
export!(Claude);

impl Contract for Claude {
    fn describe() -> Vec<Harness> {
        let adapter =
            Program::new(ADAPTER).probe(["--version"]).npm(PACKAGE, "0.117.1", "dist/index.js");
        let claude = Harness::new("claude", "Claude")
            .asking()
            .program(adapter)
            .variables(["ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"])
            .variables(MODEL_VARIABLES)
            .variables(BEHIND_THE_GATEWAY.map(|(name, _)| name))
            .variables([CONTEXT, OUTPUT])
            .variables(SWITCHES.map(|(name, _)| name))
            .methods(["authenticate", "session/set_title", "session/set_config_option"])
            .methods([Steering::SESSION.method])
            .dialects([Dialect::AnthropicMessages])
            .efforts(["low", "medium", "high", "xhigh", "max"])
            .login(ADAPTER, ["--cli", "auth", "login", "--claudeai"])
            .install(
                "Install `@agentclientprotocol/claude-agent-acp` from npm.",
                "https://github.com/agentclientprotocol/claude-agent-acp",
            );
        vec![guidance::describe(claude)]
    }

    fn assess(harness: &Harness, found: &[Found]) -> Availability {
        let mut note = String::from("it runs the Claude Code that the adapter bundles");
        if facts::platform().starts_with("darwin-") {
            note += ", which may keep its own sign-in in the keychain, outside the agent's home";
        }
        harness.availability(found).noting(&note)
    }

    fn guidance(_harness: &Harness) -> GuidancePlaces {
        guidance::places()
    }

    fn sign_in_files(_harness: &Harness) -> Vec<String> {
        vec![".claude/.credentials.json".into()]
    }

    /// The model, and the renewal of the token.
    fn sign_in_hosts(_harness: &Harness) -> Vec<String> {
        ["api.anthropic.com", "platform.claude.com"].map(Into::into).into()
    }

    fn plan(launch: &Launch) -> Result<Plan, Refusal> {
        let plan = guidance::plan(launch, Plan::run(ADAPTER))
            .set_sizes(CONTEXT, OUTPUT)
            .set_all(MODEL_VARIABLES.map(|name| (name, &*launch.model)))
            .set_all(SWITCHES);
        Ok(match launch.gateway() {
            Some(gateway) => plan
                .set_all(BEHIND_THE_GATEWAY)
                .set("ANTHROPIC_BASE_URL", &gateway.url)
                .set("ANTHROPIC_AUTH_TOKEN", Value::GatewayToken),
            None => plan,
        })
    }

    fn open(launch: &Launch, dialogue: &mut Dialogue) -> Result<Evidence, Pause> {
        dialogue.expect_agent(PACKAGE)?;
        dialogue.expect_system_prompt()?;
        if launch.gateway().is_some() {
            // Otherwise each prompt starts a second Claude Code, only to ask who is signed in.
            // With no address in it, this changes no route.
            dialogue.call("authenticate", json!({ "methodId": "gateway" }))?;
        }
        let mut options = guidance::options(launch);
        // Or each fetch is first cleared with Anthropic's own host.
        options["settings"]["skipWebFetchPreflight"] = true.into();
        if launch.permissions != Permissions::Allow {
            // The mode alone lets it read the workspace unasked.
            options["settings"]["permissions"] = json!({ "ask": ["*"] });
        }
        // The search is run by Anthropic's own servers, and these do not pass it on.
        if launch.gateway().is_some_and(|it| matches!(&*it.provider_kind, "databricks" | "bedrock"))
        {
            options["settings"]["permissions"]["deny"] = json!(["WebSearch"]);
        }
        let mut fields = system_prompt(&(launch.profile.clone() + &launch.broken_json_files()));
        fields["_meta"] = json!({ "claudeCode": { "options": options } });
        let mut session = dialogue.open(fields)?;
        dialogue.set_title(&session)?;
        if dialogue.is_load() {
            dialogue.set_option(&mut session, "model", &launch.model, Cause::WrongModel)?;
        }
        if let Some(effort) = &launch.effort {
            dialogue.set_option(&mut session, "effort", effort, Cause::WrongEffort)?;
        }
        dialogue.set_option(&mut session, "mode", MODE, Cause::Unsupported)?;
        session.report.check_mode(&[MODE])?;
        dialogue.ready(&session.id, session.report.naming_model(launch)?)
    }

    fn watch(launch: &Launch, update: &Json) -> Result<(), Refusal> {
        let report = Report::read(update);
        report.check_mode(&[MODE, "plan"])?;
        report.check(launch)
    }

    fn steering(_harness: &Harness) -> Option<Steering> {
        Some(Steering::SESSION)
    }

    fn judge(launch: &Launch, turn: Turn) -> Outcome {
        // With no gateway, only this list of billed models shows which one really answered.
        let usage =
            turn.answer.as_ref().ok().map(|result| &result["_meta"]["quota"]["model_usage"]);
        let billed = usage.and_then(Json::as_array).into_iter().flatten();
        match billed
            .filter_map(|entry| entry["model"].as_str())
            .find(|id| !is_same(id, &launch.model))
        {
            Some(other) if launch.gateway().is_none() => {
                Outcome::Failed(format!("Claude answered with {other}, not {}", launch.model))
            }
            _ => turn.outcome(),
        }
    }
}

/// A billed id may add the model's date, or its context size in brackets.
fn is_same(billed: &str, model: &str) -> bool {
    billed
        .strip_prefix(model)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with("-20") || rest.starts_with('['))
}
