//! Codex's settings.

use beehive_sdk::*;

use crate::{GIT_INDEX, TOKEN, guidance};

const FEATURES_OFF: [&str; 13] = [
    // These call other models.
    "multi_agent",
    "guardian_approval",
    "image_generation",
    "memories",
    // These call other hosts, or bring an account's connectors.
    "apps",
    "plugins",
    "remote_plugin",
    "tool_suggest",
    "api_key_model_discovery",
    // Starts programs that a workspace names.
    "skill_mcp_dependency_install",
    // Writes the environment, token included, to disk.
    "shell_snapshot",
    // These keep a turn going.
    "goals",
    "unbounded_connection_retries",
];

pub(crate) fn toml(launch: &Launch) -> String {
    let mut config = json!({
        "model": launch.model,
        "model_reasoning_effort": launch.effort,
        "model_context_window": facts::model().context_tokens,
        // Newer models get subagents whatever the feature says.
        "agents": { "enabled": false },
        "web_search": "disabled",
        "check_for_update_on_startup": false,
        "analytics": { "enabled": false },
        "feedback": { "enabled": false },
        "cli_auth_credentials_store": "file",
        "shell_environment_policy": { "exclude": [TOKEN, GIT_INDEX] },
        "projects": { &launch.workspace: { "trust_level": "untrusted" } },
        "default_permissions": "nothing",
        "permissions": { "nothing": { "filesystem": {} } },
    });
    for feature in FEATURES_OFF {
        config["features"][feature] = false.into();
    }
    guidance::configure(&mut config);
    // A refused request ends Codex's turn with no reply, so under `deny` it gets to make none.
    if launch.permissions == Permissions::Deny {
        config["approval_policy"] = "never".into();
        config["features"]["shell_tool"] = false.into();
    }
    if let Some(gateway) = launch.gateway() {
        config["model_provider"] = "beehive".into();
        config["model_providers"]["beehive"] = json!({
            "name": "Beehive",
            "base_url": gateway.v1(),
            "env_key": TOKEN,
            "wire_api": "responses",
            "request_max_retries": 0,
            "stream_max_retries": 0,
            // The gateway decides when a provider's silence has lasted too long.
            "stream_idle_timeout_ms": 1_000_000_000,
        });
    }
    to_toml(&config)
}

/// The settings that differ from worker to worker, and so cannot be in the shared home.
/// A server given over ACP would have its tools behind a search, and some run unasked.
pub(crate) fn tool_servers(launch: &Launch) -> Json {
    let approval = if launch.permissions == Permissions::Allow { "approve" } else { "prompt" };
    let servers = launch.tools.iter().map(|ToolServer { name, command, args, env }| {
        let server = json!({
            "command": command,
            "args": args,
            "env": env.iter().cloned().collect::<Json>(),
            "default_tools_approval_mode": approval,
            // It may have to be downloaded first.
            "startup_timeout_sec": 120,
            "omit_tools_from": ["deferred"],
        });
        (name.clone(), server)
    });
    let mut session = json!({ "mcp_servers": servers.collect::<Json>() });
    guidance::extend_session(launch, &mut session, approval);
    session
}
