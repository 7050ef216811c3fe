//! Where a workspace has its conversations work.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::Workspace;
use crate::model::agent::conversation;
use crate::model::agent::selection::RunWorkspace;
use crate::model::catalog::git_url::GitUrl;
use crate::model::catalog::workspace::WorkspaceKind;

/// Where each conversation of a workspace works.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// An empty folder of its own.
    Own,
    /// A plain folder, beside other conversations.
    Shared(PathBuf),
    /// The operator's folder, one turn at a time. Git also needs to write `git_folders`.
    InPlace {
        folder: PathBuf,
        git_folders: Vec<PathBuf>,
    },
    Checkout(Source),
}

impl Place {
    /// As a conversation's record has it.
    pub fn recorded(&self) -> conversation::Place {
        match self {
            Self::Own => conversation::Place::Own,
            Self::Shared(folder) => conversation::Place::Shared(folder.clone()),
            Self::InPlace { folder, .. } => conversation::Place::InPlace(folder.clone()),
            Self::Checkout(source) => conversation::Place::Checkout(source.to_string()),
        }
    }
}

/// The repository that checkouts are made of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Folder(PathBuf),
    Url(GitUrl),
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Url(url) => url.fmt(f),
        }
    }
}

pub fn place(workspace: &RunWorkspace) -> Place {
    let folder = match (&workspace.url, &workspace.folder) {
        (Some(url), _) => return Place::Checkout(Source::Url(url.clone())),
        (None, Some(folder)) => folder.clone(),
        (None, None) => return Place::Own,
    };
    match workspace.kind.unwrap_or_else(|| kind_of_folder(&folder)) {
        WorkspaceKind::Checkout => Place::Checkout(Source::Folder(folder)),
        WorkspaceKind::Shared => Place::Shared(folder),
        WorkspaceKind::InPlace => {
            Place::InPlace { folder, git_folders: workspace.git_folders.clone() }
        }
    }
}

/// A workspace's kind, also if its record is of format 1 and has none.
pub fn kind(workspace: &Workspace) -> WorkspaceKind {
    let found = || workspace.path.as_deref().map_or(WorkspaceKind::Checkout, kind_of_folder);
    workspace.kind.unwrap_or_else(found)
}

fn kind_of_folder(folder: &Path) -> WorkspaceKind {
    if is_repository(folder) { WorkspaceKind::Checkout } else { WorkspaceKind::Shared }
}

/// Whether `folder` is the top of a working tree, or a bare repository.
pub(super) fn is_repository(folder: &Path) -> bool {
    let is_git_folder =
        |folder: &Path| ["HEAD", "objects", "refs"].iter().all(|name| folder.join(name).exists());
    let git = folder.join(".git");
    git.is_file() || is_git_folder(&git) || is_git_folder(folder)
}
