//! Bounds what a tree writes to disk. Quotas need root, so its keeper watches instead.
//!
//! Reading a disk's free space is cheap and walking folders is not. So the keeper walks only
//! when so much space has gone that its tree could be past a bound.

use std::collections::HashSet;
use std::fs::Metadata;
use std::io::ErrorKind::{InvalidFilename, PermissionDenied};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Exit, Mark, os};
use crate::model::disk_space::DiskSpace;

/// What a tree may write even to a disk that has less than this left.
const LEAST_ALLOWANCE: u64 = 1 << 20;
/// Bytes that a disk is assumed to take in a millisecond, for choosing when to look again.
const FASTEST_WRITE: u64 = 4 << 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// The clock of files lags behind the system's by up to a tick.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// How much a tree may write, and where it can.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct DiskLimit {
    pub bytes: u64,
    pub folders: Vec<PathBuf>,
}

/// Watches the disks that one tree can write to.
pub(super) struct DiskWatch {
    limit: DiskLimit,
    mark: Mark,
    disks: Vec<Disk>,
}

struct Disk {
    device: u64,
    /// Any folder on it.
    folder: PathBuf,
    free: u64,
    low: u64,
    /// Since the tree began.
    whole_life: Period,
    /// Since the disk last had plenty of room, so that earlier work is not blamed for filling it.
    lately: Period,
}

/// How much of a disk's free space anyone has taken since some moment.
struct Period {
    began: SystemTime,
    taken: u64,
    taken_at_last_walk: u64,
}

impl DiskWatch {
    /// Counts from now.
    pub(super) fn begin(limit: DiskLimit, mark: Mark) -> Self {
        let mut disks: Vec<_> = limit.folders.iter().filter_map(|path| Disk::of(path)).collect();
        disks.sort_by_key(|disk| disk.device);
        disks.dedup_by_key(|disk| disk.device);
        Self { limit, mark, disks }
    }

    /// Blocks until the tree has to be ended, and says why.
    pub(super) fn until_exceeded(mut self) -> Exit {
        let DiskLimit { bytes: limit, folders } = &self.limit;
        loop {
            let mut pause = LONGEST_PAUSE;
            for disk in &mut self.disks {
                disk.read_free_space();
                let device = disk.device;
                let written = |since| written_since(since, device, folders, self.mark);
                if disk.whole_life.exceeds(*limit, written) {
                    return Exit::OverDiskLimit;
                }
                let allowance = disk.free.min(disk.low / 4).max(LEAST_ALLOWANCE);
                if disk.free < disk.low && disk.lately.exceeds(allowance, written) {
                    return Exit::FilledDisk;
                }
                let room = disk.free.saturating_sub(disk.low).max(allowance).min(*limit / 2);
                pause = pause.min(Duration::from_millis(room / FASTEST_WRITE));
            }
            std::thread::sleep(pause.max(SHORTEST_PAUSE));
        }
    }
}

impl Disk {
    fn of(folder: &Path) -> Option<Self> {
        let space = disk_space(folder)?;
        Some(Self {
            device: folder.metadata().ok()?.dev(),
            folder: folder.into(),
            free: space.free,
            low: space.low_mark(),
            whole_life: Period::from_now(),
            lately: Period::from_now(),
        })
    }

    fn read_free_space(&mut self) {
        let Some(DiskSpace { free, .. }) = disk_space(&self.folder) else { return };
        let taken = self.free.saturating_sub(free);
        self.free = free;
        self.whole_life.taken += taken;
        self.lately.taken += taken;
        if free >= 2 * self.low {
            self.lately = Period::from_now();
        }
    }
}

impl Period {
    fn from_now() -> Self {
        Self { began: SystemTime::now() - CLOCK_TICK, taken: 0, taken_at_last_walk: 0 }
    }

    /// Whether the tree itself has `written` over `allowed` bytes in this period.
    fn exceeds(&mut self, allowed: u64, written: impl Fn(SystemTime) -> u64) -> bool {
        if self.taken <= allowed || self.taken - self.taken_at_last_walk < allowed / 8 {
            return false;
        }
        self.taken_at_last_walk = self.taken;
        written(self.began) > allowed
    }
}

/// Of the disk that holds `folder`.
pub fn disk_space(folder: &Path) -> Option<DiskSpace> {
    let disk = nix::sys::statvfs::statvfs(folder).ok()?;
    // These numbers' widths differ between systems.
    let bytes = |blocks| u64::try_from(u128::from(blocks) * u128::from(disk.fragment_size())).ok();
    Some(DiskSpace { free: bytes(disk.blocks_available())?, size: bytes(disk.blocks())? })
}

/// The bytes on `device` of the files that have changed since then: those in `folders`, and
/// those that the tree holds open with no name. No link is followed, and no file is opened.
fn written_since(since: SystemTime, device: u64, folders: &[PathBuf], mark: Mark) -> u64 {
    let since = since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let since = (since.as_secs() as i64, i64::from(since.subsec_nanos()));
    let mut counted = HashSet::new();
    let mut total = 0;
    // A program can set a file's other times, but not this one.
    let is_new =
        |file: &Metadata| file.dev() == device && (file.ctime(), file.ctime_nsec()) >= since;
    let mut count = |file: &Metadata| {
        if is_new(file) && counted.insert(file.ino()) {
            total += file.blocks() * 512;
        }
    };
    os::unnamed_files(mark).iter().for_each(&mut count);
    let mut pending: Vec<_> = folders.iter().map(|folder| (folder.clone(), true)).collect();
    while let Some((folder, has_changed)) = pending.pop() {
        let entries = match std::fs::read_dir(folder) {
            Ok(entries) => entries,
            // It is too deep or unreadable, so it may hold all that has gone from the disk.
            Err(error)
                if has_changed && matches!(error.kind(), InvalidFilename | PermissionDenied) =>
            {
                return u64::MAX;
            }
            Err(_) => continue,
        };
        for entry in entries.flatten() {
            let Ok(file) = entry.metadata() else { continue };
            count(&file);
            if file.is_dir() {
                pending.push((entry.path(), is_new(&file)));
            }
        }
    }
    total
}
