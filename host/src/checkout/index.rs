//! Spares `git status` the reading of a whole new checkout.
//!
//! Git compares times in whole seconds, so it cannot trust its index about a file that was written
//! in the same second as the index. It reads each such file again, every time, until it next writes
//! the index. In a new checkout those are most files.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};

/// An index of this age has its second behind it, also by the coarser clock of files.
pub(super) const SETTLING: Duration = Duration::from_millis(1100);

/// Dates the index of `folder` to the next second, if no file changed in the rest of its own.
/// Git sees any later change by its time, so programs may be at work there meanwhile.
pub(super) fn settle(folder: &Path) -> io::Result<()> {
    let top = Dir::open_ambient_dir(folder, ambient_authority())?;
    // Opening a named pipe would otherwise wait for ever.
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(nix::libc::O_NONBLOCK);
    let index = top.open_with(".git/index", &options)?;
    let about = index.metadata()?;
    let (second, nanos) = (about.mtime(), about.mtime_nsec());
    let index = index.into_std();
    let written = index.metadata()?.modified()?;
    // With no fraction it has been settled, or its disk cannot tell what came first.
    if nanos == 0 || !written.elapsed().is_ok_and(|age| age >= SETTLING) {
        return Ok(());
    }
    let mut pending = vec![PathBuf::from(".")];
    while let Some(path) = pending.pop() {
        for entry in top.read_dir(&path)? {
            let entry = entry?;
            let file = entry.metadata()?;
            let times = [(file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec())];
            if file.is_dir() {
                pending.extend((entry.file_name() != ".git").then(|| path.join(entry.file_name())));
            } else if times.iter().any(|time| time.0 == second && time.1 >= nanos) {
                return Ok(());
            }
        }
    }
    let second = u64::try_from(second).map_err(io::Error::other)?;
    index.set_modified(UNIX_EPOCH + Duration::from_secs(second + 1))
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn only_a_change_in_the_rest_of_its_second_keeps_an_index_from_being_settled() {
        let folder = tempfile::tempdir().unwrap();
        let [index, file] = [".git/index", "part/file"].map(|name| folder.path().join(name));
        let at = |millis| UNIX_EPOCH + Duration::from_millis(millis);
        for (changed, expected) in
            [(9_200, 10_000), (9_500, 9_500), (9_700, 9_500), (10_700, 10_000)]
        {
            for (path, millis) in [(&index, 9_500), (&file, changed)] {
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                File::create(path).unwrap().set_modified(at(millis)).unwrap();
            }
            // A second call changes nothing.
            for _ in 0..2 {
                settle(folder.path()).unwrap();
                assert_eq!(index.metadata().unwrap().modified().unwrap(), at(expected));
            }
        }
    }
}
