//! The command line. Each file parses one noun's arguments, calls the client
//! and prints the result.

mod agent;
mod ask;
mod backup;
mod budget;
mod channel;
mod conversation;
mod demo;
mod desktop_backend;
mod doctor;
mod drain;
mod driver;
mod editor;
mod first_agent;
mod forge;
mod harness;
mod host;
mod internal;
mod invite;
mod keyboard;
mod limit;
mod manual;
mod metrics;
mod model_overrides;
mod network;
mod operation;
mod plugin;
mod profile;
mod progress;
mod project;
mod provider;
mod provider_answers;
mod registry;
mod relay;
mod runtime;
mod runtime_details;
mod schedule;
mod service;
mod setup;
mod signals;
mod skill;
mod team;
mod terminal;
mod tool;
mod usage;
mod values;
mod workspace;

use std::io::{IsTerminal, stdin, stdout};
use std::process::{ExitCode, Termination};

use clap::{CommandFactory, Parser, Subcommand};

use self::terminal::Terminal;
use crate::model::{Context, Result};
use crate::store::Layout;
use crate::tui;

const KEY_INPUT: &str = "The key, as nsec or hex, comes from a hidden prompt or standard input.";

/// Keeps coding agents running as members of a Buzz workspace
#[derive(Parser)]
#[command(
    name = "beehive",
    version,
    after_help = "With no command, it opens a full-screen interface that leads to a first agent.
By commands: `init`, `harness install`, `provider add`, `runtime add`, `agent add`, `agent start`, `ask`.

State is kept in BEEHIVE_HOME, or else in ~/.local/share/beehive (on macOS, in ~/Library/Application Support/beehive)."
)]
pub struct Cli {
    /// Print the result, or the error, as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(subcommand)]
    command: Option<TopCommand>,
}

// In the order in which a new user needs them.
#[derive(Subcommand)]
enum TopCommand {
    /// Try Beehive in a temporary folder, with no account or network
    Demo(demo::DemoArgs),
    /// Set this computer up as a host, where agents run
    Init(setup::InitArgs),
    /// Make this host's catalog, agents, channels and schedules what a file says
    Apply(team::ApplyArgs),
    /// Print this host's catalog, agents, channels and schedules as a file, with no secret
    Export(team::ExportArgs),
    /// Find and install harnesses: the programs that agents run on
    #[command(subcommand)]
    Harness(harness::HarnessCommand),
    /// Add model services, and their keys
    #[command(subcommand)]
    Provider(provider::ProviderCommand),
    /// Name a choice of harness, provider, model and effort
    #[command(subcommand)]
    Runtime(runtime::RuntimeCommand),
    /// Offer folders for agents to work in
    #[command(subcommand)]
    Workspace(workspace::WorkspaceCommand),
    /// Keep the tokens with which agents' branches and pull requests reach a Git server
    #[command(subcommand)]
    Forge(forge::ForgeCommand),
    /// Choose what agents reach on the network, and see what they have reached
    #[command(subcommand)]
    Network(network::NetworkCommand),
    /// Let agents install from private package registries
    #[command(subcommand)]
    Registry(registry::RegistryCommand),
    /// Add, start, stop and inspect agents, on any host
    #[command(subcommand)]
    Agent(agent::AgentCommand),
    /// Write to an agent, and print the answer
    Ask(ask::AskArgs),
    /// Make a key with which a script or a CI job can ask agents, and print it
    Invite(invite::InviteArgs),
    /// Make channels, and put agents in them
    #[command(subcommand)]
    Channel(channel::ChannelCommand),
    /// Have agents do work at set times
    #[command(subcommand)]
    Schedule(schedule::ScheduleCommand),
    /// See, fetch and remove the work of agents' threads
    #[command(subcommand)]
    Conversation(conversation::ConversationCommand),
    /// Keep versions of agents' instructions
    #[command(subcommand)]
    Profile(profile::ProfileCommand),
    /// Keep several configurations of one agent, and switch between them
    #[command(subcommand)]
    Config(agent::config::ConfigCommand),
    /// Offer MCP servers to agents
    #[command(subcommand)]
    Tool(tool::ToolCommand),
    /// Offer agents folders of skills
    #[command(subcommand)]
    Skill(skill::SkillCommand),
    /// Start, stop or install the process that runs this host's agents
    #[command(subcommand)]
    Service(service::ServiceCommand),
    /// Check this host, and give the fix for each fault
    Doctor(doctor::DoctorArgs),
    /// Serve Prometheus metrics and a health check
    #[command(subcommand)]
    Metrics(metrics::MetricsCommand),
    /// Show the tokens and dollars spent on this host, by agent, asker, conversation or turn
    Usage(usage::UsageArgs),
    /// Show and change the budget of all of this host's agents together
    #[command(subcommand)]
    Budget(budget::BudgetCommand),
    /// Show and change this host's limits and deadlines
    #[command(subcommand)]
    Limit(limit::LimitCommand),
    /// Save this host's keys, settings and agents to an encrypted file
    Backup(backup::BackupArgs),
    /// Set up this host from a backup, with every agent stopped
    Restore(backup::RestoreArgs),
    /// Store the owner's key on this computer, to steer agents on other hosts
    Login(setup::LoginArgs),
    /// Remove the owner's key from this computer
    Logout(setup::LogoutArgs),
    /// Print the owner's secret key, or the owner's copy of an agent's
    ExportKey(setup::ExportKeyArgs),
    /// List and pair the owner's hosts
    #[command(subcommand)]
    Host(host::HostCommand),
    /// Learn how an interrupted agent command ended, or send it again
    #[command(subcommand)]
    Operation(operation::OperationCommand),
    /// Install or write plugins, which add harnesses
    #[command(subcommand)]
    Plugin(plugin::PluginCommand),
    /// Offer Buzz's own `buzz-acp` to hold agents' conversations
    #[command(subcommand)]
    Driver(driver::DriverCommand),
    /// Run the embedded relay alone, for several hosts to share
    Relay(relay::RelayArgs),
    /// Print a script that completes these commands in a shell
    Completions(manual::CompletionsArgs),
    /// Write a man page for each command into a folder
    Man(manual::ManArgs),
}

pub fn main() -> ExitCode {
    if let Some(code) = internal::run() {
        return code;
    }
    if desktop_backend::is_invoked() {
        return run_to_exit(&Terminal { json: false }, desktop_backend::run);
    }
    let Cli { json, command } = values::parse_with_typed_paths();
    let terminal = Terminal { json };
    match command {
        Some(command) => {
            run_to_exit(&terminal, async |layout| command.run(layout, &terminal).await)
        }
        None if json || !stdin().is_terminal() || !stdout().is_terminal() => {
            eprint!("{}", Cli::command().render_help());
            ExitCode::from(2)
        }
        None => run_to_exit(&terminal, tui::run),
    }
}

fn run_to_exit<T: Termination>(
    terminal: &Terminal,
    work: impl AsyncFnOnce(Layout) -> Result<T>,
) -> ExitCode {
    let outcome = tokio::runtime::Runtime::new().context("cannot start").and_then(|runtime| {
        let outcome = runtime.block_on(async { work(Layout::from_environment()?).await });
        // A blocked read of standard input must not hold the exit up.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(|error| terminal.fail(&error), Termination::report)
}

/// Does what a migration cannot, since it needs the secret store. No command depends on it,
/// and `doctor` reports a failure.
async fn finish_upgrade(layout: &Layout) {
    if let Ok(computer) = crate::client::ThisComputer::open(layout.clone()) {
        let _ = computer.move_definition_values().await;
    }
}

impl TopCommand {
    async fn run(self, layout: Layout, terminal: &Terminal) -> Result<ExitCode> {
        // The doctor does this itself, and the others leave the state folder alone.
        if !matches!(
            self,
            Self::Doctor(_) | Self::Demo(_) | Self::Relay(_) | Self::Completions(_) | Self::Man(_)
        ) && !matches!(&self, Self::Service(command) if command.leaves_database_alone())
        {
            finish_upgrade(&layout).await;
        }
        match self {
            Self::Demo(args) => args.run(layout, terminal).await,
            Self::Init(args) => args.run(layout, terminal).await,
            Self::Apply(args) => args.run(layout, terminal).await,
            Self::Export(args) => args.run(layout, terminal).await,
            Self::Harness(args) => args.run(layout, terminal).await,
            Self::Provider(args) => args.run(layout, terminal).await,
            Self::Runtime(args) => args.run(layout, terminal).await,
            Self::Workspace(args) => args.run(layout, terminal).await,
            Self::Registry(args) => args.run(layout, terminal).await,
            Self::Network(args) => args.run(layout, terminal).await,
            Self::Agent(args) => args.run(layout, terminal).await,
            Self::Ask(args) => return args.run(layout, terminal).await,
            Self::Invite(args) => args.run(layout, terminal).await,
            Self::Channel(args) => args.run(layout, terminal).await,
            Self::Schedule(args) => args.run(layout, terminal).await,
            Self::Conversation(args) => args.run(layout, terminal).await,
            Self::Profile(args) => args.run(layout, terminal).await,
            Self::Config(args) => args.run(layout, terminal).await,
            Self::Forge(args) => args.run(layout, terminal).await,
            Self::Skill(args) => args.run(layout, terminal),
            Self::Tool(args) => args.run(layout, terminal).await,
            Self::Service(args) => args.run(layout, terminal).await,
            Self::Doctor(args) => args.run(layout, terminal).await,
            Self::Metrics(args) => args.run(layout, terminal).await,
            Self::Usage(args) => args.run(layout, terminal).await,
            Self::Budget(args) => args.run(layout, terminal),
            Self::Limit(args) => args.run(layout, terminal),
            Self::Backup(args) => args.run(layout, terminal).await,
            Self::Restore(args) => args.run(layout, terminal).await,
            Self::Login(args) => args.run(layout, terminal).await,
            Self::Logout(args) => args.run(layout, terminal).await,
            Self::ExportKey(args) => args.run(layout, terminal).await,
            Self::Host(args) => args.run(layout, terminal).await,
            Self::Operation(args) => args.run(layout, terminal).await,
            Self::Plugin(args) => args.run(layout, terminal).await,
            Self::Driver(args) => args.run(layout, terminal),
            Self::Relay(args) => args.run(layout, terminal).await,
            Self::Completions(args) => args.run(terminal),
            Self::Man(args) => args.run(terminal),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
