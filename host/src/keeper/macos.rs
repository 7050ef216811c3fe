//! macOS has no subreaper and no sandbox here. The mark is a variable, so a
//! process that leaves the program's group is lost if it clears its environment,
//! or if it is one of Apple's own programs, whose environment `ps` is not shown.

use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::confinement::SandboxSupport;
use super::wire::KeeperOrders;
use super::{Confinement, Mark};
use crate::model::Result;

pub(super) const ADOPTS_ORPHANS: bool = false;
const VARIABLE: &str = "BEEHIVE_MARK";

pub(super) fn own_binary() -> PathBuf {
    std::env::current_exe().unwrap_or_else(|_| "beehive".into())
}

pub(super) fn support() -> SandboxSupport {
    SandboxSupport {
        confinement: Confinement::None("Beehive has no sandbox on macOS".into()),
        namespaces: false,
    }
}

pub(super) fn prepare(orders: &KeeperOrders, _: &UnixStream, command: &mut Command) -> Result<()> {
    command.env(VARIABLE, orders.mark.0.to_string());
    Ok(())
}

/// Every program shares the host's network, so a keeper binds nothing.
pub(super) async fn receive_listeners(
    _: &tokio::net::UnixStream,
) -> std::io::Result<Vec<TcpListener>> {
    Ok(Vec::new())
}

/// Signals the marked processes, and returns them.
pub(super) fn signal_marked(mark: Mark, signal: Signal) -> std::io::Result<Vec<Pid>> {
    let listing = Command::new("/bin/ps").args(["-xEww", "-o", "pid=,command="]).output()?.stdout;
    let marked = |line: &str| {
        let mut words = line.split_whitespace();
        let pid = Pid::from_raw(words.next()?.parse().ok()?);
        let mut numbers =
            words.filter_map(|word| word.strip_prefix(VARIABLE)?.strip_prefix('=')?.parse().ok());
        (numbers.any(|number| mark.covers(number))
            && pid != Pid::this()
            && kill(pid, signal).is_ok())
        .then_some(pid)
    };
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(marked).collect())
}

/// macOS has no `/proc` in which to find them.
pub(super) fn unnamed_files(_: Mark) -> Vec<std::fs::Metadata> {
    Vec::new()
}

/// `program` has not been reaped, so its number is still its own.
pub(super) fn kill_children(program: Option<Pid>) {
    if let Some(program) = program {
        let _ = (killpg(program, Signal::SIGKILL), kill(program, Signal::SIGKILL));
    }
}

/// There is none on macOS.
pub(super) enum Cgroup {}

impl Cgroup {
    pub(crate) fn create(_: Mark) -> Result<Option<Self>> {
        Ok(None)
    }

    pub(crate) fn path(&self) -> &Path {
        match *self {}
    }
}
