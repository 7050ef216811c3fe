//! Sets the date for the programs of one test, through libfaketime.

use std::ffi::OsString;
use std::path::PathBuf;

use beehive::store::files::write_private;

/// A file that says how far from the true date the programs are.
pub struct Calendar(PathBuf);

impl Calendar {
    const VARIABLE: &str = "FAKETIME_TIMESTAMP_FILE";
    const SHARED: &str = "FAKETIME_SHARED";

    /// At the true date.
    pub fn new(file: PathBuf) -> Self {
        let calendar = Self(file);
        calendar.set("+0");
        calendar
    }

    /// The one that this program runs under.
    pub fn inherited() -> Option<Self> {
        std::env::var_os(Self::VARIABLE).map(|file| Self(file.into()))
    }

    /// `offset` is like `-1h` or `+8d`.
    pub fn set(&self, offset: &str) {
        write_private(&self.0, offset.as_bytes()).unwrap();
    }

    /// Timers keep their true pace.
    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        let arch = std::env::consts::ARCH;
        let library = format!("/usr/lib/{arch}-linux-gnu/faketime/libfaketimeMT.so.1");
        let library = PathBuf::from(library);
        assert!(
            library.exists(),
            "this needs Debian's libfaketime: run `apt-get install faketime`"
        );
        let mut variables = vec![
            ("LD_PRELOAD", library.into()),
            (Self::VARIABLE, self.0.clone().into()),
            ("FAKETIME_NO_CACHE", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            ("NO_FAKE_STAT", "1".into()),
        ];
        // If this program runs under the library, all share its semaphore. Otherwise each makes one
        // that is named after its id, and fails if a killed process with that id has left one.
        variables.extend(std::env::var_os(Self::SHARED).map(|names| (Self::SHARED, names)));
        variables
    }
}
