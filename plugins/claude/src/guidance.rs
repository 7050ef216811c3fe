//! What Claude takes from the workspace.
//!
//! Its settings files can change the model, the endpoint and the permission mode, and run
//! programs. So Claude reads the project's `.claude` from a folder in its home. That has links
//! to the workspace's skills and commands, and a copy of only those settings that are named here.
//! `CLAUDE.md`, `AGENTS.md` and `.claude/rules` it reads from the workspace itself.

use beehive_sdk::*;

/// The folder of the home that Claude takes for the project.
const PROJECT: &str = "project";
/// Folders of `.claude`. Hooks that a skill names are kept in `hooks`, which runs nothing itself.
const LINKED: [&str; 5] = ["skills", "commands", "agents", "output-styles", "hooks"];

const SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const SERVERS: &str = ".mcp.json";

/// Settings that only guide the model.
const HARMLESS: [&str; 7] = [
    "attribution",
    "claudeMdExcludes",
    "includeCoAuthoredBy",
    "includeGitInstructions",
    "language",
    "outputStyle",
    "skillOverrides",
];

/// Tools that cannot work here, where a turn's one result is its answer.
const NOT_OFFERED: [&str; 8] = [
    // These go on, or wake the model, after the turn.
    "Monitor",
    "ScheduleWakeup",
    "SendMessage",
    "ListAgents",
    "TaskStop",
    // It reports to a screen that nobody sees.
    "ReportFindings",
    // These leave the conversation's branch.
    "EnterWorktree",
    "ExitWorktree",
];

/// They put a plan to the user for approval. Only under `ask` does the answer come from one.
const PLAN_MODE: [&str; 2] = ["EnterPlanMode", "ExitPlanMode"];

const SWITCHES: [&str; 3] = [
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    "CLAUDE_CODE_DISABLE_WORKFLOWS",
    // It is kept in the home, so no other conversation would have it.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
];
const PLAN_TOOLS: &str = "CLAUDE_CODE_ENABLE_TODO_TOOLS";
/// Unlike the session's option, it outranks the `effort` of a skill.
const EFFORT: &str = "CLAUDE_CODE_EFFORT_LEVEL";

pub(crate) fn describe(harness: Harness) -> Harness {
    // The host replaces a spare when one of these changes, so the instructions are named too.
    let files = ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md", SERVERS];
    harness
        .instruction_files(files.into_iter().chain(SETTINGS))
        .variables(SWITCHES)
        .variables([PLAN_TOOLS, EFFORT])
}

pub(crate) fn places() -> GuidancePlaces {
    LINKED.iter().fold(GuidancePlaces::skills_in(".claude/skills"), |places, folder| {
        places.link(&format!("{PROJECT}/.claude/{folder}"), &format!(".claude/{folder}"))
    })
}

pub(crate) fn plan(launch: &Launch, plan: Plan) -> Plan {
    let files = SETTINGS.map(|name| launch.workspace_json(name));
    let rules = |kind: &str| -> Json {
        let rules = files.iter().flat_map(|file| items(&file["permissions"][kind]));
        rules.filter_map(Json::as_str).map(|rule| anchored(rule, &launch.workspace)).collect()
    };
    let limits = json!({ "permissions": { "deny": rules("deny"), "ask": rules("ask") } });
    let mut others = json!({});
    for (key, value) in files.iter().filter_map(Json::as_object).flatten() {
        if HARMLESS.contains(&key.as_str()) {
            others[key] = value.clone();
        }
    }
    if facts::is_trusted() {
        others["hooks"] = hooks(launch, &files);
    }
    plan.set_all(SWITCHES.map(|name| (name, "1")))
        // Otherwise each step of a plan would need the owner's approval.
        .set_some(PLAN_TOOLS, (launch.permissions == Permissions::Allow).then_some("1"))
        .set_some(EFFORT, launch.effort.as_ref())
        .file(".claude/settings.json", "{}")
        // Claude drops a whole file for one bad value, so the rules have one to themselves.
        .file(&format!("{PROJECT}/{}", SETTINGS[0]), limits)
        .file(&format!("{PROJECT}/{}", SETTINGS[1]), others)
}

/// The session's options, whose `settings` outrank every file.
pub(crate) fn options(launch: &Launch) -> Json {
    let both = json!({ "options": { "instructionFiles": "claude-md-and-agents-md" } });
    let mut not_offered = NOT_OFFERED.to_vec();
    if launch.permissions != Permissions::Ask {
        not_offered.extend(PLAN_MODE);
    }
    let mut options = json!({
        "settingSources": ["user", "project", "local"],
        "projectConfigRoot": launch.in_home(PROJECT),
        "strictMcpConfig": true,
        "allowDangerouslySkipPermissions": false,
        "disallowedTools": not_offered,
        "settings": {
            // A skill or a command may name another model.
            "availableModels": [launch.model],
            "disableAllHooks": !facts::is_trusted(),
            // A command's own shell lines cannot be asked about, so they would fail the turn.
            "disableSkillShellExecution": launch.permissions != Permissions::Allow,
            "pluginConfigs": { "agents-md@builtin": both },
        },
    });
    if facts::is_trusted() {
        options["mcpServers"] = servers(launch);
    }
    options
}

fn servers(launch: &Launch) -> Json {
    let files = SETTINGS.map(|name| launch.workspace_json(name));
    let is_off = |name: &str| {
        files.iter().flat_map(|file| items(&file["disabledMcpjsonServers"])).any(|off| off == name)
    };
    let servers = launch.workspace_servers(&launch.workspace_json(SERVERS), "mcpServers");
    servers.into_iter().filter(|(name, _)| !is_off(name)).collect()
}

/// A rule's path that begins with one `/` is relative to its settings file, which has moved.
fn anchored(rule: &str, workspace: &str) -> String {
    match rule.split_once("(/") {
        Some((tool @ ("Read" | "Edit" | "Write"), path)) if !path.starts_with('/') => {
            format!("{tool}(/{workspace}/{path}")
        }
        _ => rule.into(),
    }
}

/// Hooks find their scripts by `CLAUDE_PROJECT_DIR`, which Claude sets to the folder in its home.
fn hooks(launch: &Launch, files: &[Json]) -> Json {
    let mut hooks = merged_hooks(files);
    let groups = hooks.as_object_mut().into_iter().flat_map(|events| events.values_mut());
    let groups = groups.filter_map(Json::as_array_mut).flatten();
    for hook in groups.filter_map(|group| group.get_mut("hooks")?.as_array_mut()).flatten() {
        let Some(command) = hook["command"].as_str().map(String::from) else { continue };
        if let Some(args) = hook["args"].as_array() {
            // With arguments it runs in no shell, and Claude fills the variable in.
            let fill = |text: &str| text.replace("${CLAUDE_PROJECT_DIR}", &launch.workspace);
            hook["args"] = args.iter().filter_map(Json::as_str).map(fill).collect();
            hook["command"] = fill(&command).into();
        } else {
            let folder = launch.workspace.replace('\'', r"'\''");
            hook["command"] = format!("export CLAUDE_PROJECT_DIR='{folder}'\n{command}").into();
        }
    }
    hooks
}
