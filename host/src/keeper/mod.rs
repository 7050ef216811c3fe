//! Owns one process tree from its start to the end of its last descendant.

/// The body of the hidden `beehive keeper` command.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
