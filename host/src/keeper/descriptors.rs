//! Keeps the descriptors that this process inherited from the programs that it starts.

use std::os::fd::RawFd;

use nix::libc;

/// Has each open descriptor but the three standard ones closed in any program that this process
/// starts, and returns their numbers.
#[allow(unsafe_code)]
pub fn withhold_descriptors() -> std::io::Result<Vec<RawFd>> {
    let entries = std::fs::read_dir("/dev/fd")?.flatten();
    let numbers: Vec<RawFd> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: the call takes only numbers, and fails for one that is not open.
    let withhold =
        |number: &RawFd| unsafe { libc::fcntl(*number, libc::F_SETFD, libc::FD_CLOEXEC) } == 0;
    Ok(numbers
        .into_iter()
        .filter(|number| *number > libc::STDERR_FILENO)
        .filter(withhold)
        .collect())
}
