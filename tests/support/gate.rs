//! Keeps a command running until the test lets it end.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::stat::Mode;

use super::soon;

/// A named pipe that some `cat` is reading.
pub struct Gate(File);

impl Gate {
    /// Makes the pipe at once. The result resolves when a command has opened it.
    pub fn at(path: PathBuf) -> impl Future<Output = Self> {
        nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
        soon("the command's start", async move {
            loop {
                // This fails while the pipe has no reader.
                match File::options().write(true).custom_flags(nix::libc::O_NONBLOCK).open(&path) {
                    Ok(file) => return Self(file),
                    Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
                }
            }
        })
    }

    /// Ends the command, with this as its output. It fails if the command has been killed.
    pub fn open(mut self, text: &str) {
        self.0.write_all(text.as_bytes()).unwrap();
    }
}
