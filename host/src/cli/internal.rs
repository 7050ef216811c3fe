//! The helper processes that Beehive starts from its own binary. They have a
//! parser of their own, so that neither help nor completions offer them.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::acp::practice;
use crate::{keeper, run};

#[derive(Parser)]
enum HelperProcess {
    Keeper,
    PracticeAgent,
    Pipe { socket: PathBuf },
}

/// None if this process is no helper. Call it before any thread starts: a keeper
/// forks and enters namespaces.
pub(super) fn run() -> Option<ExitCode> {
    let is_done = match HelperProcess::try_parse().ok()? {
        HelperProcess::Keeper => return Some(keeper::main()),
        HelperProcess::PracticeAgent => practice::serve().is_ok(),
        HelperProcess::Pipe { socket } => run::pipe(&socket).is_ok(),
    };
    Some(if is_done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
