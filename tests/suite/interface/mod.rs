//! The full-screen interface: the real binary in a pseudo-terminal, and the
//! state and view on their own.

mod conversations;
mod forms;
mod journey;
mod keys;
pub mod pty;
mod scene;
mod screens;
mod team;

use self::pty::Pty;
use crate::support::Computer;

/// On a computer with no keyring, no browser and no harness of its own.
pub fn open(computer: &Computer) -> Pty {
    let mut command = computer.command(&[]);
    let nowhere = computer.path("nowhere");
    command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}", nowhere.display()));
    command.env("BEEHIVE_SEARCH_PATH", nowhere).env("SSH_CONNECTION", "");
    Pty::run(command)
}
