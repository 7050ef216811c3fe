//! Codex's native program. Its package starts it through a script, which costs a start of Node.

use beehive_sdk::*;

use crate::{ADAPTER, CLI, CLI_VERSION, PACKAGE};

/// A contract cannot look for a file. So this is None unless the packages lie as `harness install`
/// lays them: side by side, with the pinned Codex.
pub(crate) fn path(launch: &Launch) -> Option<String> {
    let cli = launch.programs.iter().find(|found| found.program == CLI)?;
    let modules = cli.path.strip_suffix("/@openai/codex/bin/codex.js")?;
    let is_beside = launch.path_of(ADAPTER)?.starts_with(&format!("{modules}/{PACKAGE}/"));
    let is_pinned = cli.probe_output.as_ref()?.split_whitespace().any(|word| word == CLI_VERSION);
    let platform = facts::platform();
    let target = match platform.as_str() {
        "linux-x64" => "x86_64-unknown-linux-musl",
        "linux-arm64" => "aarch64-unknown-linux-musl",
        "darwin-x64" => "x86_64-apple-darwin",
        "darwin-arm64" => "aarch64-apple-darwin",
        _ => return None,
    };
    (is_beside && is_pinned)
        .then(|| format!("{modules}/@openai/codex-{platform}/vendor/{target}/bin/codex"))
}
