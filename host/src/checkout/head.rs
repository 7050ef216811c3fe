//! Tells from a repository's files, with no Git started, that its `HEAD` has not moved.

use std::path::Path;

use crate::store::files::read_text;

/// Bytes that are read of one file of refs.
const REFS_LIMIT: usize = 1 << 20;

/// Whether `folder` is on `branch`, at `commit`. False also where only Git can tell,
/// as in a linked worktree or with a detached `HEAD`.
pub(super) fn is_at(folder: &Path, branch: &str, commit: &str) -> bool {
    let inner = Some(folder.join(".git")).filter(|inner| inner.exists());
    let git_folder = inner.as_deref().unwrap_or(folder);
    let has_line = |file: &str, wanted: &str| {
        let path = git_folder.join(file);
        // Opening a named pipe would wait for ever.
        path.is_file()
            && read_text(&path, REFS_LIMIT).is_ok_and(|text| text.lines().any(|it| it == wanted))
    };
    let name = format!("refs/heads/{branch}");
    // A ref's own file counts before its line among the packed ones.
    has_line("HEAD", &format!("ref: {name}"))
        && match git_folder.join(&name).try_exists() {
            Ok(true) => has_line(&name, commit),
            Ok(false) => has_line("packed-refs", &format!("{commit} {name}")),
            Err(_) => false,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loose_ref_counts_before_a_packed_one_and_another_branch_never() {
        let folder = tempfile::tempdir().unwrap();
        let git_folder = folder.path().join(".git");
        std::fs::create_dir_all(git_folder.join("refs/heads")).unwrap();
        let write = |name, text| std::fs::write(git_folder.join(name), text).unwrap();
        let found = || ["aa", "bb"].map(|commit| is_at(folder.path(), "main", commit));
        write("HEAD", "ref: refs/heads/main\n");
        assert_eq!(found(), [false, false]);
        write("packed-refs", "aa refs/heads/main\nbb refs/heads/other\n");
        assert_eq!(found(), [true, false]);
        write("refs/heads/main", "bb\n");
        assert_eq!(found(), [false, true]);
        write("HEAD", "ref: refs/heads/other\n");
        assert_eq!(found(), [false, false]);
    }
}
