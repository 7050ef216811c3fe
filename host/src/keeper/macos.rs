//! macOS has no subreaper and no sandbox here. A process is known by a variable or by its
//! parent, so one that shows no variable is lost if its parent ended before the tree was stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::confinement::SandboxSupport;
use super::lineage::{COLUMNS, Process, VARIABLE, members};
use super::wire::KeeperOrders;
use super::{Confinement, Mark};
use crate::model::Result;
use crate::task::lock;

pub(super) const ADOPTS_ORPHANS: bool = false;

/// There are no cgroups to give back.
pub(crate) fn release_cgroup() {}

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
    // What was found at TERM is still known at KILL, when its parent may be gone.
    static KNOWN: Mutex<BTreeMap<u64, BTreeSet<Process>>> = Mutex::new(BTreeMap::new());
    let listing = listing()?;
    let mut known = lock(&KNOWN);
    let found = members(&listing, Some(mark), None, &known.remove(&mark.0).unwrap_or_default());
    let signalled = signal_each(&found, signal);
    if !signalled.is_empty() {
        known.insert(mark.0, found);
    }
    Ok(signalled)
}

fn listing() -> std::io::Result<String> {
    let printed =
        Command::new("/bin/ps").args(["-xEww", "-o", COLUMNS]).env("LC_ALL", "C").output()?;
    Ok(String::from_utf8_lossy(&printed.stdout).into())
}

fn signal_each(processes: &BTreeSet<Process>, signal: Signal) -> Vec<Pid> {
    let others =
        processes.iter().map(|(pid, _)| Pid::from_raw(*pid)).filter(|pid| *pid != Pid::this());
    others.filter(|pid| kill(*pid, signal).is_ok()).collect()
}

/// macOS has no `/proc` in which to find them.
pub(super) fn unnamed_files(_: Mark) -> Vec<std::fs::Metadata> {
    Vec::new()
}

/// `program` has not been reaped, so its number is still its own.
pub(super) fn kill_children(program: Option<Pid>) {
    if let Some(program) = program {
        // Its descendants are listed first, while it is still their ancestor.
        let tree =
            members(&listing().unwrap_or_default(), None, Some(program.as_raw()), &BTreeSet::new());
        let _ = (killpg(program, Signal::SIGKILL), kill(program, Signal::SIGKILL));
        signal_each(&tree, Signal::SIGKILL);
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
