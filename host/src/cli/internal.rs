//! The helper processes that Beehive starts from its own binary. They have a
//! parser of their own, so that neither help nor completions offer them.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::acp::practice;
use crate::{keeper, run};

#[derive(Parser)]
enum Helper {
    Keeper,
    PracticeAgent,
    Pipe { socket: PathBuf },
}

/// None if this process is no helper. Call it before any thread starts: a keeper
/// forks and enters namespaces.
pub fn run() -> Option<ExitCode> {
    let is_done = match Helper::try_parse().ok()? {
        Helper::Keeper => return Some(keeper::main()),
        Helper::PracticeAgent => practice::serve().is_ok(),
        Helper::Pipe { socket } => run::pipe(&socket).is_ok(),
    };
    Some(if is_done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
