//! Linux: a subreaper, a mark that children inherit, and the sandbox.

mod cgroup;
mod marked;
mod namespaces;
mod network;
mod privileges;
mod rules;
mod view;

use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub(super) use cgroup::Cgroup;
pub(crate) use cgroup::release_cgroup;
pub(super) use marked::{signal_marked, unnamed_files};
pub(super) use network::receive_listeners;

use self::view::FileView;
use super::Confinement;
use super::confinement::SandboxSupport;
use super::wire::KeeperOrders;
use crate::model::{Context, Result};

pub(super) const ADOPTS_ORPHANS: bool = true;

pub(super) fn own_binary() -> PathBuf {
    "/proc/self/exe".into()
}

pub(super) fn support() -> SandboxSupport {
    let namespaces = namespaces::permitted();
    SandboxSupport { confinement: judge(rules::abi(), namespaces), namespaces }
}

/// Landlock alone never covers `chmod`. Namespaces alone do not cover abstract sockets for a
/// program on the host's network.
fn judge(abi: u32, namespaces: bool) -> Confinement {
    match (abi, namespaces) {
        (..=1, _) => Confinement::None(
            "the sandbox needs Linux 5.19 or later with Landlock turned on".into(),
        ),
        (6.., true) => Confinement::Full,
        (_, true) => Confinement::Partial(
            "before Linux 6.12, a harness that is signing in can connect to abstract sockets, such as a desktop's"
                .into(),
        ),
        (_, false) => {
            let gaps = [
                (u32::MAX, "change the modes and times of this user's files"),
                (u32::MAX, "see other processes' arguments"),
                (u32::MAX, "reach any host at a port that Beehive serves to it"),
                (u32::MAX, "accept connections from the network"),
                (10, "send UDP anywhere"),
                (4, "connect to any TCP port (this computer's too)"),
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
pub(super) fn prepare(
    orders: &KeeperOrders,
    host: &UnixStream,
    command: &mut Command,
) -> Result<()> {
    // Linux has ignored this limit since 2.4. Unlike a variable, it survives `env -i`.
    setrlimit(Resource::RLIMIT_LOCKS, orders.mark.0, orders.mark.0)
        .context("cannot mark the keeper")?;
    prctl::set_name(c"beehive-keeper").context("cannot name the keeper")?;
    // A keeper that was stopped must run again to see that its host is gone. This signal
    // does no harm when it comes for the end of only one of the host's threads.
    prctl::set_pdeathsig(Signal::SIGCONT).context("cannot watch the host")?;
    if let Some(cgroup) = &orders.cgroup {
        cgroup::join(cgroup).context("cannot apply the memory and process limits")?;
    }
    if let Some(sandbox) = &orders.sandbox {
        if orders.namespaces {
            namespaces::enter()?;
        }
        let limited_ports = match (sandbox.host_network, orders.namespaces) {
            (true, _) => None,
            (false, true) => network::enter(&orders.ports, host).map(|()| None)?,
            (false, false) => Some([&orders.ports, sandbox.own_port.as_slice()].concat()),
        };
        let view = FileView::resolve(orders, sandbox)?;
        if orders.namespaces {
            namespaces::show_only(&view, sandbox.disk_limit)?;
        }
        let mut rules = Some(rules::build(&view, orders.namespaces, limited_ports.as_deref())?);
        let filters = [privileges::filter(orders.namespaces, limited_ports.is_some())]
            .into_iter()
            .chain(sandbox.disk_limit.map(|_| privileges::reservation_filter()));
        let filters = filters.collect::<Result<Vec<_>, _>>().context("cannot build the sandbox")?;
        let confine = move || {
            rules
                .take()
                .map(landlock::RulesetCreated::restrict_self)
                .transpose()
                .map_err(std::io::Error::other)?;
            privileges::drop_privileges(&filters)
        };
        // SAFETY: the keeper has one thread, so its child may do anything before exec.
        unsafe { command.pre_exec(confine) };
    }
    prctl::set_child_subreaper(true).context("cannot adopt orphans")
}

/// No child's number can be used again before the keeper has reaped it.
pub(super) fn kill_children(program: Option<Pid>) {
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
        for (closed_by, gap) in [(4, "any TCP port"), (10, "UDP")] {
            assert!(judge(closed_by - 1, false).to_string().contains(gap));
            assert!(!judge(closed_by, false).to_string().contains(gap));
        }
    }
}
