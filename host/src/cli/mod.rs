//! The command line. Each file parses one noun's arguments, calls the client
//! and prints the result.

mod backup;
mod channel;
mod doctor;
mod harness;
mod plugin;
mod provider;
mod relay;
mod runtime;
mod setup;
pub mod terminal;
mod usage;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::terminal::Terminal;
use crate::keeper;
use crate::model::{Context, Result};
use crate::store::Layout;

/// Keeps coding agents running as members of a Buzz workspace.
#[derive(Parser)]
#[command(name = "beehive", version, after_help = "BEEHIVE_HOME overrides the state folder.")]
pub struct Cli {
    /// Print the result, or the error, as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make this computer a host
    Init(setup::Init),
    /// Model services and their credentials
    Provider(provider::Args),
    /// The agent programs that Beehive can run
    Harness(harness::Args),
    /// Choices of harness, provider, model and effort
    Runtime(runtime::Args),
    /// Channels, and the agents in them
    Channel(channel::Args),
    /// Install and write contracts for more harnesses
    Plugin(plugin::Args),
    /// Tokens per agent, model and day
    Usage(usage::Args),
    /// Check this host, and give the fix for each fault
    Doctor(doctor::Args),
    /// Save this host's identities, catalog and agents to a file
    Backup(backup::Backup),
    /// Set up this host from a backup, with every agent stopped
    Restore(backup::Restore),
    /// Run the embedded relay alone
    Relay(relay::Args),
    #[command(hide = true)]
    Keeper,
}

pub fn main() -> ExitCode {
    let Cli { json, command } = Cli::parse();
    // A keeper forks and enters namespaces, which needs a process with one thread.
    if matches!(command, Command::Keeper) {
        return keeper::main();
    }
    let terminal = Terminal { json };
    let outcome = tokio::runtime::Runtime::new().context("cannot start").and_then(|runtime| {
        let outcome = runtime.block_on(run(command, &terminal));
        // A blocked read of standard input must not hold the exit up.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(|error| terminal.fail(&error), |()| ExitCode::SUCCESS)
}

async fn run(command: Command, terminal: &Terminal) -> Result<()> {
    let layout = Layout::from_environment()?;
    match command {
        Command::Init(args) => args.run(layout, terminal).await,
        Command::Provider(args) => args.run(layout, terminal).await,
        Command::Harness(args) => args.run(layout, terminal).await,
        Command::Runtime(args) => args.run(layout, terminal).await,
        Command::Channel(args) => args.run(layout, terminal).await,
        Command::Plugin(args) => args.run(layout, terminal).await,
        Command::Usage(args) => args.run(layout, terminal).await,
        Command::Doctor(args) => args.run(layout, terminal).await,
        Command::Backup(args) => args.run(layout, terminal).await,
        Command::Restore(args) => args.run(layout, terminal).await,
        Command::Relay(args) => args.run(layout, terminal).await,
        Command::Keeper => unreachable!("handled before the runtime starts"),
    }
}
