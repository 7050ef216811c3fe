//! Linux: a subreaper, a mark that children inherit, and the sandbox.

mod cgroup;
mod namespaces;
mod privileges;
mod rules;
mod view;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::fcntl::{OFlag, openat};
use nix::libc;
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::Pid;

pub use cgroup::Cgroup;

use self::view::View;
use super::confinement::Support;
use super::wire::Orders;
use super::{Confinement, Mark};
use crate::model::{Context, Result};

pub const ADOPTS_ORPHANS: bool = true;

pub fn own_binary() -> PathBuf {
    "/proc/self/exe".into()
}

pub fn support() -> Support {
    let namespaces = namespaces::permitted();
    Support { confinement: judge(rules::abi(), namespaces), namespaces }
}

/// Landlock alone never covers `chmod`, and namespaces alone never cover abstract sockets.
fn judge(abi: u32, namespaces: bool) -> Confinement {
    match (abi, namespaces) {
        (..=1, _) => Confinement::None(
            "the sandbox needs Linux 5.19 or later with Landlock turned on".into(),
        ),
        (6.., true) => Confinement::Full,
        (_, true) => Confinement::Partial(
            "before Linux 6.12, an agent can connect to abstract sockets, such as a desktop's"
                .into(),
        ),
        (_, false) => {
            let gaps = [
                (u32::MAX, "change the modes and times of this user's files"),
                (u32::MAX, "see other processes' arguments"),
                (9, "connect to this user's sockets (the keyring's too)"),
                (6, "signal this user's processes"),
                (3, "truncate this user's files"),
            ];
            let open = gaps.iter().filter(|(closed_by, _)| abi < *closed_by).map(|(_, gap)| gap);
            let open = crate::model::text::list(open);
            Confinement::Partial(format!(
                "this system allows no private namespaces, so an agent can {open}"
            ))
        }
    }
}

/// Readies this process to keep a tree, and `command` to run confined. With
/// namespaces it returns in a new process, their first.
#[allow(unsafe_code)]
pub fn prepare(orders: &Orders, command: &mut Command) -> Result<()> {
    // Linux has ignored this limit since 2.4. Unlike a variable, it survives `env -i`.
    setrlimit(Resource::RLIMIT_LOCKS, orders.mark.0, orders.mark.0)
        .context("cannot mark the keeper")?;
    prctl::set_name(c"beehive-keeper").context("cannot name the keeper")?;
    if let Some(cgroup) = &orders.cgroup {
        cgroup::join(cgroup).context("cannot apply the memory and process limits")?;
    }
    if let Some(sandbox) = &orders.sandbox {
        if orders.namespaces {
            namespaces::enter()?;
        }
        let view = View::resolve(orders, sandbox)?;
        if orders.namespaces {
            namespaces::show_only(&view)?;
        }
        let mut rules = Some(rules::build(&view, orders.namespaces)?);
        let confine = move || {
            rules
                .take()
                .map(landlock::RulesetCreated::restrict_self)
                .transpose()
                .map_err(std::io::Error::other)?;
            privileges::renounce()
        };
        // SAFETY: the keeper has one thread, so its child may do anything before exec.
        unsafe { command.pre_exec(confine) };
    }
    prctl::set_child_subreaper(true).context("cannot adopt orphans")
}

/// Signals the marked processes other than this one, and returns those that had not ended.
#[allow(unsafe_code)]
pub fn signal_marked(mark: Mark, signal: Signal) -> std::io::Result<Vec<Pid>> {
    let visit = |entry: std::fs::DirEntry| {
        let pid = Some(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
            .filter(|pid| *pid != Pid::this())?;
        // The open folder stands for this very process, even if its number is used again.
        let process = File::open(entry.path()).ok()?;
        let read = |name| {
            let file = File::from(openat(&process, name, OFlag::O_CLOEXEC, Mode::empty()).ok()?);
            let mut bytes = Vec::with_capacity(4096);
            std::io::Read::read_to_end(&mut &file, &mut bytes).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let hard = read("limits")?
            .split_once("Max file locks")?
            .1
            .split_whitespace()
            .nth(1)?
            .parse()
            .ok()?;
        if !mark.covers(hard) {
            return None;
        }
        // SAFETY: the descriptor is open, and the call accepts a null `siginfo`.
        unsafe {
            libc::syscall(
                libc::SYS_pidfd_send_signal,
                process.as_raw_fd(),
                signal as i32,
                0usize,
                0,
            )
        };
        let status = read("status")?;
        (!status.contains("\nState:\tZ") || !status.contains("\nThreads:\t1\n")).then_some(pid)
    };
    Ok(std::fs::read_dir("/proc")?.flatten().filter_map(visit).collect())
}

/// No child's number can be used again before the keeper has reaped it.
pub fn kill_children(program: Option<Pid>) {
    let children = std::fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    for child in children.split_whitespace().flat_map(str::parse).map(Pid::from_raw).chain(program)
    {
        // One that cannot be killed stays a child, and the caller comes back to it.
        let _ = kill(child, Signal::SIGKILL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_namespaces_with_scoped_landlock_hold_fully() {
        for abi in 0..12 {
            assert_eq!(judge(abi, true).holds_fully(), abi >= 6, "{abi}");
            assert!(!judge(abi, false).holds_fully(), "{abi}");
            assert_eq!(
                (judge(abi, true).is_on(), judge(abi, false).is_on()),
                (abi >= 2, abi >= 2),
                "{abi}"
            );
        }
        assert!(judge(8, false).to_string().contains("keyring"));
        assert!(!judge(9, false).to_string().contains("keyring"));
    }
}
