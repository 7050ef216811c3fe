//! The processes that a test has started through its service.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Computer, soon};

impl Computer {
    pub async fn service_pid(&self) -> u32 {
        self.json(&["service", "status"]).await["pid"].as_u64().unwrap() as u32
    }

    /// SIGKILL for this computer's service. Returns once the kernel has released its lock.
    pub async fn kill_service(&self) {
        end(self.service_pid().await);
        let lock = std::fs::File::open(self.layout().run().join("service.lock")).unwrap();
        soon("the service's death", tokio::task::spawn_blocking(move || lock.lock_shared()))
            .await
            .unwrap()
            .unwrap();
    }
}

/// SIGKILL, for a process that may have ended by itself.
pub fn end(pid: u32) {
    let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
}

/// Children first.
pub fn descendants(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: Vec<_> = threads
        .filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let children: Vec<u32> = lists
        .iter()
        .flat_map(|list| list.split_whitespace())
        .map(|pid| pid.parse().unwrap())
        .collect();
    children.iter().copied().chain(children.iter().flat_map(|child| descendants(*child))).collect()
}
