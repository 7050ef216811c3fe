//! What a folder is, when the operator offers it as a workspace.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use super::Checkouts;
use super::place::is_repository;
use crate::model::Result;
use crate::task;

/// Folders that are searched for a repository, nearest first.
const SEARCH_LIMIT: usize = 20_000;

/// How a folder stands to Git.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FolderSurvey {
    /// A repository, a linked worktree or a submodule.
    Repository,
    /// Its files are tracked by the repository at this path.
    PartOf(PathBuf),
    /// It is no repository, but this one lies in it.
    Holds(PathBuf),
    Plain,
}

impl Checkouts {
    pub async fn survey(&self, folder: &Path) -> Result<FolderSurvey> {
        if is_repository(folder) {
            return Ok(FolderSurvey::Repository);
        }
        if let Some(top) = folder.ancestors().find(|above| above.join(".git").exists()) {
            // Many people keep their whole home in a repository that tracks a few files.
            let tracked = self.git.as_operator(folder).args(["ls-tree", "--name-only", "HEAD"]);
            if tracked.run().await.is_ok_and(|names| !names.is_empty()) {
                return Ok(FolderSurvey::PartOf(top.into()));
            }
        }
        let folder = folder.to_owned();
        let found = task::blocking("the search for repositories", move || Ok(search(folder)));
        Ok(found.await?.map_or(FolderSurvey::Plain, FolderSurvey::Holds))
    }

    /// The folder outside `repository` where Git keeps its data, if it is a linked worktree or
    /// a submodule.
    pub async fn git_folder_outside(&self, repository: &Path) -> Result<Option<PathBuf>> {
        if !repository.join(".git").is_file() {
            return Ok(None);
        }
        self.git.common_folder(&repository.join(".git")).await.map(Some)
    }
}

fn search(top: PathBuf) -> Option<PathBuf> {
    let mut pending = VecDeque::from([top]);
    for _ in 0..SEARCH_LIMIT {
        let folder = pending.pop_front()?;
        if is_repository(&folder) {
            return Some(folder);
        }
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        pending.extend(folders.map(|entry| entry.path()).take(SEARCH_LIMIT - pending.len()));
    }
    None
}
