//! Codex, through `codex-acp` and the Codex that it bundles.

mod config;
mod guidance;
mod native;

use beehive_sdk::*;

const ADAPTER: &str = "codex-acp";
const PACKAGE: &str = "@agentclientprotocol/codex-acp";
/// The adapter's own Codex, pinned. Not named `codex`, so that the operator's is never looked for.
const CLI: &str = "bundled-codex";
const CLI_VERSION: &str = "0.177.4";
const TOKEN: &str = "BEEHIVE_GATEWAY_TOKEN";

/// Each turn, Codex runs `git status` over the whole workspace, only to tell the provider whether
/// it has changes. No setting stops that, but an index that cannot exist ends it at once.
/// The agent's commands do not get this variable.
const GIT_INDEX: &str = "GIT_INDEX_FILE";
const NO_INDEX: &str = "/dev/null/index";

/// Codex cannot be told to ask about every command, only about those that leave its
/// sandbox. So under `ask` that sandbox holds nothing, and the model is told why.
const HOW_TO_ASK: &str = "\n\nNo command can run inside the sandbox. Set `sandbox_permissions` to \
    `require_escalated` on every command, even one that only reads; the user is then asked.";

/// How the errors begin that the adapter sends as a message, in a turn that ends well.
const ERRORS: [&str; 10] = [
    "{\"error\":",
    "exceeded retry limit",
    "unexpected status",
    "stream disconnected before completion",
    "Connection failed:",
    "Error while reading the server response",
    "We’re currently experiencing high demand",
    "Selected model is at capacity",
    "Codex ran out of room",
    "Your access token could not be refreshed",
];
/// For an adapter that is too old to send these as ACP's notices.
const NOTICES: [&str; 4] =
    ["Warning: Model metadata", "Warning: Heads up", "Config warning:", "*Context compacted"];

struct Codex;
export!(Codex);

impl Contract for Codex {
    fn describe() -> Vec<Harness> {
        let adapter =
            Program::new(ADAPTER).probe(["--version"]).npm(PACKAGE, "2.14.1", "dist/index.js");
        let cli = Program::new(CLI).probe(["--version"]).npm(
            "@openai/codex",
            CLI_VERSION,
            "bin/codex.js",
        );
        let codex = Harness::new("codex", "Codex")
            .asking()
            .program(adapter)
            .program(cli.optional())
            .variables(["CODEX_HOME", "CODEX_PATH", "CODEX_CONFIG", "INITIAL_AGENT_MODE"])
            .variables([TOKEN, GIT_INDEX])
            .methods(["session/set_title", "session/set_config_option"])
            .methods([Steering::SESSION.method])
            .dialects([Dialect::OpenaiResponses])
            .efforts(["none", "minimal", "low", "medium", "high", "xhigh", "max"])
            .login(ADAPTER, ["cli", "login", "--device-auth"])
            .install(
                "Install `@agentclientprotocol/codex-acp` from npm.",
                "https://github.com/agentclientprotocol/codex-acp",
            );
        vec![guidance::describe(codex)]
    }

    fn assess(harness: &Harness, found: &[Found]) -> Availability {
        let is_pinned = found.iter().any(|found| found.program == CLI);
        harness.availability(found).noting(if is_pinned {
            ""
        } else {
            "it runs the Codex that the adapter bundles"
        })
    }

    fn guidance(_harness: &Harness) -> GuidancePlaces {
        guidance::places()
    }

    /// The settings keep it out of the system's keyring.
    fn sign_in_files(_harness: &Harness) -> Vec<String> {
        vec![".codex/auth.json".into()]
    }

    /// The model under a plan and under a key, and the renewal of the token.
    fn sign_in_hosts(_harness: &Harness) -> Vec<String> {
        ["chatgpt.com", "api.openai.com", "auth.openai.com"].map(Into::into).into()
    }

    fn plan(launch: &Launch) -> Result<Plan, Refusal> {
        Ok(guidance::plan(launch, Plan::run(ADAPTER))
            .set("CODEX_HOME", launch.in_home(".codex"))
            .set_some("CODEX_PATH", native::path(launch).as_deref().or(launch.path_of(CLI)))
            // A trusted workspace's hooks get all of Codex's variables, and may run Git.
            .set_some(GIT_INDEX, (!facts::is_trusted()).then_some(NO_INDEX))
            .set("CODEX_CONFIG", config::tool_servers(launch).to_string())
            // A mode that is set over ACP does not outlast a load.
            .set("INITIAL_AGENT_MODE", mode(launch))
            .set_some(TOKEN, launch.gateway().map(|_| Value::GatewayToken))
            .file(".codex/config.toml", config::toml(launch)))
    }

    fn open(launch: &Launch, dialogue: &mut Dialogue) -> Result<Evidence, Pause> {
        dialogue.expect_agent(PACKAGE)?;
        dialogue.expect_system_prompt()?;
        // Codex reads no AGENTS.md in a workspace whose settings it does not trust.
        let mut prompt = guidance::prompt(launch);
        if launch.permissions == Permissions::Ask {
            prompt += HOW_TO_ASK;
        }
        let mut fields = system_prompt(&prompt);
        fields["mcpServers"] = json!([]);
        let mut session = dialogue.open(fields)?;
        // A session with no title sends its first prompt to another model for one.
        dialogue.set_title(&session)?;
        if dialogue.is_load() {
            dialogue.set_option(&mut session, "model", &launch.model, Cause::WrongModel)?;
            if let (Some(effort), Some(_)) = (&launch.effort, &session.report.effort) {
                dialogue.set_option(
                    &mut session,
                    "reasoning_effort",
                    effort,
                    Cause::WrongEffort,
                )?;
            }
        }
        session.report.check_mode(&[mode(launch)])?;
        // For a model outside its catalog, Codex sends the effort but has no option to report it by.
        dialogue.ready(&session.id, session.report.naming_model(launch)?)
    }

    fn watch(launch: &Launch, update: &Json) -> Result<(), Refusal> {
        let report = Report::read(update);
        report.check_mode(&[mode(launch)])?;
        report.check(launch)
    }

    fn steering(_harness: &Harness) -> Option<Steering> {
        Some(Steering::SESSION)
    }

    fn judge(_launch: &Launch, turn: Turn) -> Outcome {
        // When no tokens were counted no model was heard, so whatever was said is the adapter's.
        // Behind the gateway, that may be just a provider that counts none.
        let is_unheard = turn.provider_status.is_none()
            && turn.answer.as_ref().is_ok_and(|result| {
                result.pointer("/_meta/quota/token_count") == Some(&Json::Null)
            });
        turn.without_notices(&NOTICES)
            .failing_on(if is_unheard { &[""] } else { &ERRORS })
            .outcome()
    }
}

/// Neither mode needs Codex's own sandbox to work, so both hold inside the host's.
fn mode(launch: &Launch) -> &'static str {
    match launch.permissions {
        Permissions::Allow => "agent-full-access",
        Permissions::Ask | Permissions::Deny => "permission-profile:nothing",
    }
}
