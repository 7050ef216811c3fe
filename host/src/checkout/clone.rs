//! Makes a fresh checkout of a base. The same record always gives the same files, which
//! packing relies on.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Source;
use super::lock::Lock;
use super::mirror::{Base, Mirror, Submodule};
use super::prepared::PreparedPaths;
use super::repository::{
    GitSettings, author_address, borrow_objects, initialize, local_lfs_endpoint, relative,
};
use crate::model::catalog::workspace::WorkSummary;
use crate::model::{Context, Result};
use crate::store::files::{private_folder, remove_tree};

/// Git quotes this when it finds no repository there.
const NO_PUSH: &str =
    "/a submodule cannot be pushed from here: the operator must add its repository as a workspace";

/// What a checkout was made of. It is kept where the agent cannot change it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct CheckoutRecord {
    pub source: Source,
    pub branch: String,
    pub author: String,
    pub base: Base,
    /// What the checkout held when it was last packed.
    pub packed: Option<WorkSummary>,
    /// The commit that was last put in a repository of the operator's, and so is published.
    pub fetched: Option<String>,
    /// What the workspace's set-up added. None if it began without one.
    #[serde(default)]
    pub prepared: Option<PreparedPaths>,
}

/// Fills `folder`, in place of whatever is there. `home` is an empty folder for Git's own use.
/// The result refers to the mirror by relative paths, so it may be renamed within its parent.
pub(super) async fn clone(
    lock: &Lock,
    mirror: &Mirror,
    record: &CheckoutRecord,
    folder: &Path,
    home: &Path,
) -> Result<()> {
    let layout = CloneLayout { mirror: mirror.clone(), record: record.clone(), top: folder.into() };
    let submodules = record.base.submodules.iter().cloned().map(Some);
    for submodule in [None].into_iter().chain(submodules) {
        let layout = layout.clone();
        let lender = mirror.repository(submodule.as_ref().map_or(Path::new(""), |it| &it.path));
        let tree = lock.blocking(move || layout.write(submodule.as_ref())).await?;
        if record.base.commit.is_some() {
            write_files(mirror, &lender, folder, &tree, home).await?;
        }
    }
    Ok(())
}

/// The same over an earlier clone, of which only the files that differ are written. Neither may
/// have submodules. The earlier Git folder goes to `old`, and only its index is used again.
pub(super) async fn clone_over(
    lock: &Lock,
    mirror: &Mirror,
    record: &CheckoutRecord,
    folder: &Path,
    home: &Path,
    old: PathBuf,
) -> Result<()> {
    let layout = CloneLayout { mirror: mirror.clone(), record: record.clone(), top: folder.into() };
    lock.blocking(move || {
        let replaced = layout.replace_top(&old);
        replaced.context(format_args!("cannot update the checkout in {}", layout.top.display()))
    })
    .await?;
    write_files(mirror, &mirror.repository(Path::new("")), folder, folder, home).await
}

/// Gives `tree`, which is the checkout `top` or a submodule in it, the files of its `HEAD`.
async fn write_files(
    mirror: &Mirror,
    lender: &Path,
    top: &Path,
    tree: &Path,
    home: &Path,
) -> Result<()> {
    // In the sandbox also because Git LFS would otherwise link to the mirror's files,
    // and an agent could then change them for everyone.
    (mirror.git.confined(tree, home, vec![top.into()], vec![mirror.shared_folder()]))
        .variable("GIT_LFS_SKIP_DOWNLOAD_ERRORS", "1")
        // It overrides the repository's `.lfsconfig`.
        .args(["-c", &format!("lfs.url={}", local_lfs_endpoint(lender))])
        .args(["-c", "checkout.workers=0", "read-tree", "-u", "--reset", "HEAD"])
        .run()
        .await
        .map(drop)
}

/// Writes the Git folders of one checkout.
#[derive(Clone)]
struct CloneLayout {
    mirror: Mirror,
    record: CheckoutRecord,
    top: PathBuf,
}

impl CloneLayout {
    /// Returns the working tree of `submodule`, or of the checkout itself.
    fn write(&self, submodule: Option<&Submodule>) -> Result<PathBuf> {
        let written = match submodule {
            Some(submodule) => self.write_submodule(submodule),
            None => {
                remove_tree(&self.top)?;
                private_folder(&self.top)?;
                self.write_top().map(|()| self.top.clone())
            }
        };
        written.context(format_args!("cannot make a checkout in {}", self.top.display()))
    }

    fn replace_top(&self, old: &Path) -> io::Result<()> {
        let git_folder = self.git_folder(Path::new(""));
        std::fs::rename(&git_folder, old)?;
        if old.is_symlink() {
            return Err(io::Error::other("its Git folder is a link"));
        }
        self.write_top()?;
        std::fs::rename(old.join("index"), git_folder.join("index"))
    }

    fn write_top(&self) -> io::Result<()> {
        let CheckoutRecord { branch, base, .. } = &self.record;
        let settings = self.settings(Path::new(""), base.commit.as_deref(), base.lfs);
        let git_folder = self.git_folder(Path::new(""));
        initialize(&git_folder, &format!("ref: refs/heads/{branch}"), &settings)?;
        borrow_objects(&git_folder, &self.mirror.repository(Path::new("")))?;

        let (Some(commit), Some(default)) = (&base.commit, &base.branch) else { return Ok(()) };
        let remote = |name: &String| match name.strip_prefix("refs/heads/") {
            Some(branch) => format!("refs/remotes/origin/{branch}"),
            None => name.clone(),
        };
        let mut refs: BTreeMap<_, _> =
            base.refs.iter().map(|(name, id)| (remote(name), id)).collect();
        refs.insert(format!("refs/heads/{branch}"), commit);
        // People and agents both expect `git diff main` to work.
        if !branch.starts_with(&format!("{default}/")) {
            refs.insert(format!("refs/heads/{default}"), commit);
        }
        let lines: String = refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect();
        std::fs::write(git_folder.join("packed-refs"), lines)?;
        let origin = git_folder.join("refs/remotes/origin");
        std::fs::create_dir_all(&origin)?;
        std::fs::write(origin.join("HEAD"), format!("ref: refs/remotes/origin/{default}\n"))
    }

    fn write_submodule(&self, submodule: &Submodule) -> io::Result<PathBuf> {
        let Submodule { path, commit, lfs, .. } = submodule;
        let tree = self.top.join(path);
        // Git has made the folder. Where names ignore case, a link may have taken its place.
        if tree.canonicalize()? != self.top.canonicalize()?.join(path) {
            return Err(io::Error::other("a submodule's path leads through a link"));
        }
        let git_folder = self.git_folder(path);
        let mut settings = self.settings(path, Some(commit), *lfs);
        settings
            .set("core", "worktree", &relative(&git_folder, &tree))
            .set_of("remote", "origin", "pushUrl", NO_PUSH)
            // Or `git submodule update` would refuse to fetch from the mirror.
            .set_of("protocol", "file", "allow", "always");
        initialize(&git_folder, commit, &settings)?;
        borrow_objects(&git_folder, &self.mirror.repository(path))?;
        std::fs::write(tree.join(".git"), format!("gitdir: {}\n", relative(&tree, &git_folder)))?;
        Ok(tree)
    }

    /// What the checkout and its submodules have alike. `path` is empty for the checkout.
    fn settings(&self, path: &Path, commit: Option<&str>, lfs: bool) -> GitSettings {
        let tree = self.top.join(path);
        let author = &self.record.author;
        let mut settings = GitSettings::new(commit, false);
        settings
            .set("user", "name", author)
            .set("user", "email", &author_address(author))
            .set_of("remote", "origin", "url", &relative(&tree, &self.mirror.repository(path)))
            .set_of("remote", "origin", "fetch", "+refs/heads/*:refs/remotes/origin/*");
        if lfs {
            settings.use_lfs();
        }
        for child in self.record.base.submodules.iter().filter(|child| child.parent == path) {
            let url = relative(&tree, &self.mirror.repository(&child.path));
            settings.set_of("submodule", &child.name, "url", &url);
        }
        settings
    }

    /// Where Git itself would put it, so that `git rm` and `git mv` of a submodule work.
    fn git_folder(&self, path: &Path) -> PathBuf {
        match self.record.base.submodules.iter().find(|submodule| submodule.path == path) {
            Some(found) => self.git_folder(&found.parent).join("modules").join(&found.name),
            None => self.top.join(".git"),
        }
    }
}
