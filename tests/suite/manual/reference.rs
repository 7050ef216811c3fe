//! `docs/commands.md`, which is made from the commands' own help.

use clap::{Arg, Command};

use super::{commands, full_name};
use crate::support::repository;

const REMAKE: &str = "BEEHIVE_REMAKE=commands cargo test --workspace --test suite manual::";

#[test]
fn the_reference_is_what_the_help_says() {
    let path = repository().join("docs/commands.md");
    let wanted = page();
    if std::env::var("BEEHIVE_REMAKE").as_deref() == Ok("commands") {
        std::fs::write(&path, &wanted).unwrap();
    }
    let found = std::fs::read_to_string(path).unwrap();
    let diff = similar::TextDiff::from_lines(&found, &wanted).unified_diff().to_string();
    assert!(found == wanted, "{diff}\ndocs/commands.md is stale: run `{REMAKE}`");
}

#[test]
fn every_command_and_argument_has_help() {
    for command in commands() {
        let name = full_name(&command);
        assert!(command.get_about().is_some(), "`{name}` has no help");
        for arg in arguments(&command) {
            assert!(arg.get_help().is_some(), "{arg} of `{name}` has no help");
        }
    }
}

fn page() -> String {
    let commands = commands();
    let (root, below) = commands.split_first().unwrap();
    let mut page = format!(
        "# Commands\n\n<!-- Made from the help text, by `{REMAKE}` -->\n\n{}\n\n\
         Every command takes `--help` and `--json`. It exits with 0 on success, 1 on failure, \
         and 2 if its arguments are wrong. `ask` has [more codes](scripts.md#exit-codes).\n\n| Command | Does |\n|---|---|\n",
        root.get_after_help().unwrap(),
    );
    for command in root.get_subcommands() {
        let name = command.get_name();
        let about = command.get_about().unwrap();
        page += &format!("| [`{name}`](#beehive-{name}) | {about} |\n");
    }
    page + &below.iter().map(section).collect::<String>()
}

fn section(command: &Command) -> String {
    let name = full_name(command);
    let about = command.get_about().unwrap();
    let mut text = format!("\n{} {name}\n\n{about}.\n", "#".repeat(name.split(' ').count()));
    let rows: String = arguments(command).map(row).collect();
    if !rows.is_empty() {
        let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
        text += &format!("\n`{usage}`\n\n| Argument | Meaning |\n|---|---|\n{rows}");
    }
    match command.get_after_help().map(ToString::to_string) {
        Some(lines) if lines.contains('\n') => format!("{text}\n```text\n{lines}\n```\n"),
        Some(line) => format!("{text}\n{line}\n"),
        None => text,
    }
}

fn row(arg: &Arg) -> String {
    let mut meaning = arg.get_help().map(ToString::to_string).unwrap_or_default();
    if let ([default], true) = (arg.get_default_values(), arg.get_action().takes_values()) {
        meaning += &format!(" [default: {}]", default.display());
    }
    for value in arg.get_possible_values() {
        let help = value.get_help().map(|help| format!(": {help}")).unwrap_or_default();
        meaning += &format!("<br>`{}`{help}", value.get_name());
    }
    let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    format!("| `{short}{arg}` | {meaning} |\n")
}

/// Without those that every command has.
fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    let is_own = |arg: &&Arg| !arg.is_hide_set() && !arg.is_global_set() && arg.get_id() != "help";
    command.get_arguments().filter(is_own)
}
