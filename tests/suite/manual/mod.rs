//! The manual and the shell's helpers, against the commands that exist.

mod hints;
mod pages;
mod reference;
mod shells;
mod troubleshooting;

use beehive::cli::Cli;
use clap::{Command, CommandFactory};

/// `beehive` and each command below it, in the order of `--help`.
fn commands() -> Vec<Command> {
    fn with_descendants(command: &Command) -> Vec<Command> {
        let below = command.get_subcommands().flat_map(with_descendants);
        [command.clone()].into_iter().chain(below).collect()
    }
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    with_descendants(&root)
}

/// Such as `beehive agent add`.
fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}
