//! Processes that are hard to end, and ways to tell whether any is left.

use std::path::Path;
use std::process::Stdio;

use tokio::process::{Child, Command};

/// Turns the `attempt.c` of the current folder into `attempt`.
pub const BUILD: &str = "cc -Wall -Wextra -Werror -o attempt attempt.c";

pub async fn build_attempt(folder: &Path) {
    std::fs::write(folder.join("attempt.c"), include_str!("attempt.c")).unwrap();
    let built = Command::new("/bin/sh").args(["-c", BUILD]).current_dir(folder).status().await;
    assert!(built.unwrap().success());
}

/// Whether a process that `attempt detach` or `chain` left with this lock still lives.
pub fn is_held(lock: &Path) -> bool {
    std::fs::File::open(lock).is_ok_and(|file| file.try_lock().is_err())
}

/// A process of the same user that belongs to no agent.
pub fn bystander() -> Child {
    Command::new("/bin/cat")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}

/// 0 for a process that has ended.
pub fn parent(pid: i32) -> i32 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let parent = status.split_once("PPid:").filter(|_| !status.contains("State:\tZ"));
    parent.map_or(0, |(_, rest)| rest.split_whitespace().next().unwrap().parse().unwrap())
}
