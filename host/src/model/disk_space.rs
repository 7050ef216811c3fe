//! How full a disk is.

use super::Error;

/// A disk is nearly full below this many free bytes, or a quarter of its size if that is less.
const LOW_SPACE: u64 = 1 << 30;

/// The bytes of one disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DiskSpace {
    /// Those that a user other than root may take.
    pub free: u64,
    pub size: u64,
}

impl DiskSpace {
    /// The free bytes below which it is nearly full.
    pub fn low_mark(self) -> u64 {
        LOW_SPACE.min(self.size / 4)
    }

    /// The free bytes from which a shortage counts as over. They are well above the low mark, so
    /// that a disk which hovers there has one shortage and not many.
    pub fn ample_mark(self) -> u64 {
        self.low_mark() / 2 * 3
    }

    /// For the disk of the state folder: what to say if it is nearly full.
    pub fn shortage(self) -> Option<Error> {
        (self.free < self.low_mark()).then(|| {
            Error::system(format!("the state folder's disk has {} MiB free", self.free >> 20))
                .with_hint(format!(
                    "make {} MiB free on it; `beehive conversation list` shows what agents keep there",
                    self.ample_mark() >> 20
                ))
        })
    }
}
