//! Finds the processes that carry a mark.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use nix::fcntl::{OFlag, openat};
use nix::libc;
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use nix::unistd::Pid;

use crate::keeper::Mark;

/// On a system that never stops forking, the caller gets its turn after this many.
const CHASE_LIMIT: usize = 1000;

/// Signals the marked processes other than this one, and returns those that had not ended.
pub(crate) fn signal_marked(mark: Mark, signal: Signal) -> io::Result<Vec<Pid>> {
    let visit =
        |pid: &Pid| *pid != Pid::this() && signal_if_marked(*pid, mark, signal) == Some(true);
    let mut seen = newest()?;
    let mut found: Vec<_> = processes()?.filter(visit).collect();
    // A process that forks and exits outruns any listing. But numbers are given out in
    // order and the killed cannot fork, so it cannot outrun a walk to the newest number.
    for _ in 0..if signal == Signal::SIGKILL { CHASE_LIMIT } else { 0 } {
        let last = newest()?;
        if last == seen {
            break;
        }
        // When the numbers start again, the caller's next pass covers the highest.
        let first = if last < seen { 1 } else { seen + 1 };
        found.extend((first..=last).rev().map(Pid::from_raw).filter(visit));
        seen = last;
    }
    Ok(found)
}

/// The files that marked processes hold open, and that no folder lists.
pub(crate) fn unnamed_files(mark: Mark) -> Vec<Metadata> {
    let marked =
        processes().into_iter().flatten().filter(|pid| open_if_marked(*pid, mark).is_some());
    let descriptors = marked.flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/fd"))).flatten();
    let files = descriptors.flatten().flat_map(|descriptor| descriptor.path().metadata());
    files.filter(|file| file.nlink() == 0).collect()
}

fn processes() -> io::Result<impl Iterator<Item = Pid>> {
    let entries = std::fs::read_dir("/proc")?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw))
}

/// The open folder stands for this very process, even if its number is used again.
fn open_if_marked(pid: Pid, mark: Mark) -> Option<File> {
    let process = File::open(format!("/proc/{pid}")).ok()?;
    let limits = read(&process, "limits")?;
    let row = limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
    mark.covers(row.split_whitespace().nth(1)?.parse().ok()?).then_some(process)
}

fn read(process: &File, name: &str) -> Option<String> {
    let mut file = File::from(openat(process, name, OFlag::O_CLOEXEC, Mode::empty()).ok()?);
    let mut bytes = [0; 4096];
    let length = file.read(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes[..length]).into_owned())
}

/// The number that the kernel gave out last.
fn newest() -> io::Result<i32> {
    let load = std::fs::read_to_string("/proc/loadavg")?;
    load.split_whitespace().last().unwrap_or_default().parse().map_err(io::Error::other)
}

/// Tells whether the process was marked and had not ended.
#[allow(unsafe_code)]
fn signal_if_marked(pid: Pid, mark: Mark, signal: Signal) -> Option<bool> {
    let process = open_if_marked(pid, mark)?;
    // SAFETY: the descriptor is open, and the call accepts a null `siginfo`.
    unsafe {
        libc::syscall(libc::SYS_pidfd_send_signal, process.as_raw_fd(), signal as i32, 0usize, 0)
    };
    // After the name come the state and, 17 fields on, the number of threads.
    let status = read(&process, "stat")?;
    let mut fields = status.rsplit_once(')')?.1.split_whitespace();
    Some(!matches!((fields.next()?, fields.nth(16)?), ("Z" | "X", "0" | "1")))
}
