//! The command line. Each file parses one noun's arguments, calls the client
//! and prints the result.

mod agent;
mod ask;
mod backend;
mod backup;
mod channel;
mod demo;
mod doctor;
mod harness;
mod host;
mod plugin;
mod profile;
mod provider;
mod relay;
mod runtime;
mod service;
mod settings;
mod setup;
mod terminal;
mod tool;
mod usage;

use std::io::{IsTerminal, stdin, stdout};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::terminal::Terminal;
use crate::acp::practice;
use crate::keeper;
use crate::model::{Context, Result};
use crate::store::Layout;
use crate::tui;

/// Keeps coding agents running as members of a Buzz workspace.
#[derive(Parser)]
#[command(
    name = "beehive",
    version,
    after_help = "With no command, it opens the full-screen interface.\nBEEHIVE_HOME overrides the state folder."
)]
pub struct Cli {
    /// Print the result, or the error, as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Try Beehive in a temporary folder, with no account or network
    Demo(demo::Args),
    /// Make this computer a host
    Init(setup::Init),
    /// Store the owner's key on this computer
    Login(setup::Login),
    /// Remove the owner's key from this computer
    Logout(setup::Logout),
    /// Print the owner's secret key, or the owner's copy of an agent's
    ExportKey(setup::ExportKey),
    /// The process that runs this host's agents
    #[command(subcommand)]
    Service(service::Command),
    /// Model services and their credentials
    Provider(provider::Args),
    /// The agent programs that Beehive can run
    Harness(harness::Args),
    /// Choices of harness, provider, model and effort
    Runtime(runtime::Args),
    /// Folders that agents may work in
    #[command(subcommand)]
    Workspace(settings::Workspaces),
    /// Further MCP servers for agents
    #[command(subcommand)]
    Tool(tool::Tools),
    /// Buzz's own conversation driver
    #[command(subcommand)]
    Driver(tool::Drivers),
    /// Add, steer and inspect agents, on any host
    #[command(subcommand)]
    Agent(agent::Command),
    /// Mention an agent as its owner, and print the answer
    Ask(ask::Args),
    /// Versioned instructions for agents
    #[command(subcommand)]
    Profile(profile::Command),
    /// An agent's named selections
    #[command(subcommand)]
    Config(agent::config::Command),
    /// The owner's hosts
    #[command(subcommand)]
    Host(host::Hosts),
    /// The owner's commands, and how each ended
    #[command(subcommand)]
    Operation(host::Operations),
    /// This host's caps and deadlines
    #[command(subcommand)]
    Limit(settings::Limits),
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
    #[command(hide = true)]
    PracticeAgent,
    #[command(hide = true)]
    Pipe { socket: std::path::PathBuf },
    #[command(skip)]
    Backend,
}

pub fn main() -> ExitCode {
    let Cli { json, command } = if backend::is_invoked() {
        Cli { json: false, command: Some(Command::Backend) }
    } else {
        Cli::parse()
    };
    match command {
        // A keeper forks and enters namespaces, which needs a process with one thread.
        Some(Command::Keeper) => return keeper::main(),
        Some(Command::PracticeAgent) => {
            return practice::serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
        }
        Some(Command::Pipe { socket }) => {
            return crate::run::pipe(&socket).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
        }
        None if json || !stdin().is_terminal() || !stdout().is_terminal() => {
            eprint!("{}", Cli::command().render_help());
            return ExitCode::from(2);
        }
        _ => {}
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

async fn run(command: Option<Command>, terminal: &Terminal) -> Result<()> {
    let layout = Layout::from_environment()?;
    let Some(command) = command else { return tui::run(layout).await };
    match command {
        Command::Init(args) => args.run(layout, terminal).await,
        Command::Demo(args) => args.run(layout, terminal).await,
        Command::Login(args) => args.run(layout, terminal).await,
        Command::Logout(args) => args.run(layout, terminal).await,
        Command::ExportKey(args) => args.run(layout, terminal).await,
        Command::Service(args) => args.run(layout, terminal).await,
        Command::Agent(args) => args.run(layout, terminal).await,
        Command::Ask(args) => args.run(layout, terminal).await,
        Command::Profile(args) => args.run(layout, terminal).await,
        Command::Config(args) => args.run(layout, terminal).await,
        Command::Host(args) => args.run(layout, terminal).await,
        Command::Operation(args) => args.run(layout, terminal).await,
        Command::Workspace(args) => args.run(layout, terminal),
        Command::Limit(args) => args.run(layout, terminal),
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
        Command::Tool(args) => args.run(layout, terminal).await,
        Command::Driver(args) => args.run(layout, terminal),
        Command::Backend => backend::run(layout).await,
        Command::Keeper | Command::PracticeAgent | Command::Pipe { .. } => {
            unreachable!("handled before the runtime starts")
        }
    }
}
