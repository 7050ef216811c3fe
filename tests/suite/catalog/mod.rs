//! Discovery, installs that fail, definitions and runtimes, with stand-ins for the programs.

mod definition_values;
mod definitions;
mod discovery;
mod install;
mod passing;
mod presets;
mod runtimes;
mod typed;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::Computer;

/// Later than any that a contract pins.
const NEW: &str = "999.0.0";

/// It finds programs only in its folders `bin` and `more/bin`.
async fn computer() -> Computer {
    let mut computer = Computer::new().await;
    let folders = std::env::join_paths([computer.path("bin"), computer.path("more/bin")]);
    computer.env.push(("BEEHIVE_SEARCH_PATH", folders.unwrap()));
    computer
}

/// Writes an executable file, and gives its path free of links.
fn program(computer: &Computer, name: &str, text: &str) -> String {
    let path = PathBuf::from(computer.write(name, text));
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o700)).unwrap();
    path.canonicalize().unwrap().display().to_string()
}

fn script(computer: &Computer, name: &str, commands: &str) -> String {
    program(computer, name, &format!("#!/bin/sh\n{commands}\n"))
}

/// Tells its version and path as Node does, and runs scripts as the shell does.
fn node(computer: &Computer, name: &str, version: &str) -> String {
    let answer = format!(r#"[ "$1" = -p ] && echo {version} && echo "$0" && exit"#);
    script(computer, name, &format!("{answer}\nRAN_ON={version} exec /bin/sh \"$@\""))
}

/// Prints a version, the Node that it ran on, and its HOME, which each probe has anew.
fn node_script(computer: &Computer, name: &str, version: &str) -> String {
    program(
        computer,
        name,
        &format!("#!/usr/bin/env node\necho {version} on \"$RAN_ON\" in \"$HOME\"\n"),
    )
}

async fn inspect(computer: &Computer, harness: &str) -> Value {
    computer.json(&["harness", "inspect", harness]).await
}
