//! A computer's service, as the tests watch and kill it.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::containment::processes::parent;
use crate::support::processes::descendants;
use crate::support::{Computer, soon};

/// Looks again until `holds`.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let look = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    soon(what, look).await;
}

pub async fn pid(computer: &Computer) -> i32 {
    computer.service_pid().await as i32
}

pub async fn keepers(computer: &Computer) -> Vec<i32> {
    let host = pid(computer).await;
    descendants(host as u32)
        .into_iter()
        .map(|pid| pid as i32)
        .filter(|pid| parent(*pid) == host)
        .collect()
}

/// Kills processes of the test's own service. None of them runs again once the first is hit.
pub async fn kill_all(pids: &[i32]) {
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        // The kernel may have ended one along with another.
        pids.iter().for_each(|pid| _ = kill(Pid::from_raw(*pid), signal));
    }
    let is_gone = |pid: &i32| {
        parent(*pid) == 0
            && std::fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count) <= 1
    };
    until("the killed have ended", async || pids.iter().all(is_gone)).await;
}
