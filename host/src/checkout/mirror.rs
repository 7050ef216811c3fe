//! The bare copy of a source that all of its checkouts borrow from.
//!
//! Every conversation can read it, so it is filled only by fetching named commits: it has no
//! stash, other local branch or dangling object of the operator's. Nothing is pruned from it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::git::{Git, GitCommand, has_lfs};
use super::lock::Lock;
use super::repository::{GitSettings, initialize, local_lfs_endpoint, relative};
use super::{Source, head};
use crate::model::catalog::git_url::GitUrl;
use crate::model::git::branches::BRANCH_PREFIX;
use crate::model::git::protocol::is_object_id;
use crate::model::{Context, Error, ErrorKind, Result};
use crate::store::Layout;
use crate::store::files::{remove_tree, write_private};
use crate::task;

/// How long a server is left alone after it was asked.
const SERVER_PAUSE: Duration = Duration::from_secs(60);
/// How long a new checkout waits for a folder's new commits, whose submodules may be on a server.
const FOLDER_WAIT: Duration = Duration::from_secs(10);
/// For a folder's `HEAD` to be read without Git. Its disk may be one that does not answer.
const HEAD_WAIT: Duration = Duration::from_millis(100);
/// For a source to list its branches.
const LISTING_DEADLINE: Duration = Duration::from_secs(60);
/// The mirror's name for a HEAD that is on no branch.
const NO_BRANCH: &str = "detached";

/// What a new checkout starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    /// None while the repository has no commit.
    pub commit: Option<String>,
    /// The source's default branch, or the one that its folder has checked out.
    pub branch: Option<String>,
    /// What checkouts lack, such as a submodule that could not be fetched.
    pub gaps: Vec<Error>,
    /// Each branch and tag of the mirror, with its object.
    pub(super) refs: BTreeMap<String, String>,
    pub(super) lfs: bool,
    /// Each comes after the one that holds it.
    pub(super) submodules: Vec<Submodule>,
}

/// A submodule, at the commit that the base names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Submodule {
    pub name: String,
    /// From the top of the checkout.
    pub path: PathBuf,
    /// The `path` of the submodule that holds it. Empty for the checkout itself.
    pub parent: PathBuf,
    pub commit: String,
    pub lfs: bool,
}

/// A repository that the mirror fetches from.
#[derive(Clone, Debug)]
pub(super) enum Remote {
    /// `git_folder` has the objects of `folder`, which is the working tree if there is one.
    Local { folder: PathBuf, git_folder: PathBuf },
    /// Only a `trusted` server is offered the operator's credentials.
    Server { url: GitUrl, trusted: bool },
}

/// How new a refresh's knowledge of a server has to be. A folder's HEAD is always read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Freshness {
    Recent,
    Now,
}

/// The mirror of one source, with those of its submodules.
#[derive(Clone)]
pub(super) struct Mirror {
    pub git: Git,
    source: Source,
    folder: PathBuf,
}

impl Mirror {
    pub(super) fn new(layout: &Layout, git: Git, source: Source) -> Self {
        let folder = layout.mirrors().join(short_hash(&source.to_string()));
        Self { git, source, folder }
    }

    /// All that a checkout reads. It holds no credential.
    pub(super) fn shared_folder(&self) -> PathBuf {
        self.folder.join("git")
    }

    /// The bare repository of the submodule at `path`, or for an empty path of the source itself.
    pub(super) fn repository(&self, path: &Path) -> PathBuf {
        match path.to_string_lossy().as_ref() {
            "" => self.shared_folder().join("top"),
            path => self.shared_folder().join(short_hash(path)),
        }
    }

    /// The base as the last refresh that succeeded left it.
    async fn last_base(&self) -> Result<Option<Base>> {
        let path = self.folder.join("base.json");
        task::blocking("the reading of a mirror", move || read_record(&path)).await
    }

    /// The base for a checkout that is wanted now. It waits for a server only the first time.
    pub(super) async fn current_base(&self) -> Result<Base> {
        match (&self.source, self.last_base().await?) {
            (_, None) => self.refresh(Freshness::Recent).await,
            (Source::Url(_), Some(last)) => Ok(last),
            (Source::Folder(folder), Some(last)) if is_still_at(folder, &last).await => Ok(last),
            (Source::Folder(_), Some(last)) => {
                Ok(self.refresh_within(FOLDER_WAIT).await.unwrap_or(last))
            }
        }
    }

    /// None if the refresh fails, or is slower than `wait` and goes on in the background.
    pub(super) async fn refresh_within(&self, wait: Duration) -> Option<Base> {
        let mirror = self.clone();
        let refresh = task::spawn("the refresh of a mirror", async move {
            let warn = |error: &Error| {
                tracing::warn!("checkouts start from the mirror's last state: {}", error.message);
            };
            mirror.refresh(Freshness::Recent).await.inspect_err(warn).ok()
        });
        tokio::time::timeout(wait, refresh).await.ok()?.ok()??
    }

    pub(super) async fn refresh(&self, freshness: Freshness) -> Result<Base> {
        let lock = Lock::take(self.folder.with_extension("lock")).await?;
        let last = self.last_base().await?;
        let asked = self.folder.join("asked");
        let is_server = matches!(self.source, Source::Url(_));
        let is_due = lock.blocking(move || {
            let age = asked.metadata().ok().and_then(|found| found.modified().ok()?.elapsed().ok());
            let is_due = freshness == Freshness::Now
                || (is_server && age.is_none_or(|age| age > SERVER_PAUSE));
            if is_due {
                write_private(&asked, b"")?;
            }
            Ok(is_due)
        });
        let is_due = is_due.await?;
        if let (Source::Url(_), Some(last), false) = (&self.source, &last, is_due) {
            return Ok(last.clone());
        }
        let base = self.update(&lock, last.as_ref(), is_due).await.map_err(|error| {
            let error = error.within(format_args!("cannot fetch {}", self.source));
            match error.kind {
                ErrorKind::Unavailable => error.with_hint(
                    "check that `git ls-remote` reads it without asking anything, or run `beehive forge add` with a token; then run `beehive doctor`",
                ),
                _ => error,
            }
        })?;
        if last.as_ref() != Some(&base) {
            let path = self.folder.join("base.json");
            let record = base.clone();
            lock.blocking(move || write_record(&path, &record)).await?;
        }
        Ok(base)
    }

    /// With `fill_gaps`, what could not be fetched the last time is tried again.
    async fn update(&self, lock: &Lock, last: Option<&Base>, fill_gaps: bool) -> Result<Base> {
        if let Source::Folder(folder) = &self.source
            && !folder.canonicalize().is_ok_and(|real| real == *folder)
        {
            let hint = "put it back, or run `beehive workspace set` with another folder";
            return Err(Error::not_found("it is gone, or has become a link", hint));
        }
        let address = self.source.to_string();
        let Some((branch, commit)) = self.source_head(&address).await? else {
            self.prepare(lock, Path::new(""), None, NO_BRANCH).await?;
            return Ok(Base::default());
        };
        if self.may_be_conversations_work(&branch, &commit).await? {
            // The operator is looking at a conversation's work, which others must not get.
            return last.cloned().ok_or_else(|| {
                let message = "its HEAD may be a conversation's work";
                Error::refused(message, "run `git switch` there with a branch of your own")
            });
        }
        let unchanged = last.filter(|last| {
            let is_same = last.commit.as_ref() == Some(&commit);
            is_same && last.branch.as_ref() == Some(&branch) && (last.gaps.is_empty() || !fill_gaps)
        });
        let remote = match (&self.source, unchanged) {
            (Source::Folder(_), Some(last)) => return Ok(last.clone()),
            (Source::Folder(folder), None) => {
                let git_folder = self.git.common_folder_of(folder).await?;
                Remote::Local { folder: folder.clone(), git_folder }
            }
            (Source::Url(url), _) => Remote::Server { url: url.clone(), trusted: true },
        };
        let top = self.prepare(lock, Path::new(""), Some(&commit), &branch).await?;
        let own_ref = format!("refs/heads/{branch}");
        let fetch = match remote {
            Remote::Local { .. } => {
                for name in self.refs(&top).await?.keys() {
                    if name.starts_with("refs/heads/") && *name != own_ref {
                        // With no ref left, Git would fetch the whole history again.
                        let keep = ["update-ref", "refs/previous", name];
                        self.git.in_bare(&top).args(keep).run().await?;
                        self.git.in_bare(&top).args(["update-ref", "-d", name]).run().await?;
                    }
                }
                // Git adds the tags that point into this history.
                self.fetch(&top, &remote, &[]).arg(format!("+{commit}:{own_ref}"))
            }
            Remote::Server { .. } => self
                .fetch(&top, &remote, &["--prune"])
                .args(["+refs/heads/*:refs/heads/*", &format!("^refs/heads/{BRANCH_PREFIX}*")]),
        };
        fetch.run().await?;
        let refs = self.refs(&top).await?;
        let commit = refs.get(&own_ref).cloned().ok_or_else(|| {
            Error::unavailable(format!("its branch `{branch}` is gone"), "try again")
        })?;
        if let Some(last) = unchanged.filter(|last| last.commit.as_ref() == Some(&commit)) {
            return Ok(Base { refs, ..last.clone() });
        }
        let mut base =
            Base { commit: Some(commit.clone()), branch: Some(branch), refs, ..Base::default() };
        base.lfs = self.fetch_lfs(&top, &remote, &commit, &mut base.gaps).await;
        self.fetch_submodules(lock, remote, commit, &mut base).await?;
        Ok(base)
    }

    /// A HEAD that is detached, as during a rebase, counts if the folder has a conversation's
    /// branch and none of the operator's own has the commit.
    async fn may_be_conversations_work(&self, branch: &str, commit: &str) -> Result<bool> {
        let (Source::Folder(folder), NO_BRANCH) = (&self.source, branch) else {
            return Ok(branch.starts_with(BRANCH_PREFIX));
        };
        let list = || self.git.as_operator(folder).args(["rev-list", "--max-count=1"]);
        let theirs = list().arg(format!("--branches={BRANCH_PREFIX}*"));
        let theirs = theirs.arg(format!("--remotes=*/{BRANCH_PREFIX}*")).run().await?;
        let unnamed = list()
            .args([commit, "--not", &format!("--exclude={BRANCH_PREFIX}*"), "--branches"])
            .arg(format!("--exclude=*/{BRANCH_PREFIX}*"))
            .args(["--remotes", "--tags"]);
        Ok(!theirs.is_empty() && !unnamed.run().await?.is_empty())
    }

    /// The branch and the commit of the source's HEAD. None if it has no commit.
    async fn source_head(&self, address: &str) -> Result<Option<(String, String)>> {
        let command = self.git.as_operator(Path::new("/")).within(LISTING_DEADLINE);
        let command = match &self.source {
            Source::Url(url) => command.signed_in(url, None),
            Source::Folder(_) => command,
        };
        let command = command.args(["ls-remote", "--symref", "--", address, "HEAD"]);
        // A server's HEAD often still names a branch that nobody pushed.
        let others: &[&str] = match self.source {
            Source::Url(_) => &["refs/heads/main", "refs/heads/master"],
            Source::Folder(_) => &[],
        };
        let listing = command.args(others).run().await?;
        let lines = || listing.lines().filter_map(|line| line.split_once('\t'));
        let commit_of = |wanted: &str| {
            let found = lines().find(|(value, name)| *name == wanted && is_object_id(value));
            found.map(|(commit, _)| commit.to_owned())
        };
        let named = lines()
            .filter(|(_, name)| *name == "HEAD")
            .find_map(|(value, _)| value.strip_prefix("ref: refs/heads/"));
        let head = commit_of("HEAD").map(|commit| (named.unwrap_or(NO_BRANCH).into(), commit));
        let other =
            |name: &&str| Some((name.strip_prefix("refs/heads/")?.into(), commit_of(name)?));
        Ok(head.or_else(|| others.iter().find_map(other)))
    }

    /// Makes the bare repository for `path` ready to be fetched into, and returns it.
    pub(super) async fn prepare(
        &self,
        lock: &Lock,
        path: &Path,
        commit: Option<&str>,
        branch: &str,
    ) -> Result<PathBuf> {
        let repository = self.repository(path);
        let head = format!("ref: refs/heads/{branch}");
        let mut settings = GitSettings::new(commit, true);
        // Where no sandbox keeps the mirror read-only, it still takes no push.
        settings.set("receive", "hideRefs", "refs").set("gc", "pruneExpire", "never");
        // A reflog would name the operator and the source.
        settings.set("core", "logAllRefUpdates", "false");
        let logs = self.folder.join("logs");
        lock.blocking(move || {
            let prepared = initialize(&repository, &head, &settings)
                .and_then(|()| divert_lfs_logs(&repository, &logs))
                .and_then(|()| remove_stale_locks(&repository));
            prepared.context(format_args!("cannot write {}", repository.display()))?;
            Ok(repository)
        })
        .await
    }

    /// A fetch into `repository` that lacks only its refspecs.
    pub(super) fn fetch(&self, repository: &Path, remote: &Remote, flags: &[&str]) -> GitCommand {
        let command = self.towards(repository, remote).args(["fetch", "--quiet"]).args(flags);
        let command = command.args(["--no-write-fetch-head", "--update-shallow", "--"]);
        match remote {
            Remote::Local { git_folder, .. } => command.arg(git_folder),
            Remote::Server { url, .. } => command.arg(url.to_string()),
        }
    }

    fn towards(&self, repository: &Path, remote: &Remote) -> GitCommand {
        let command = self.git.in_bare(repository);
        match remote {
            // Only version 2 gives a commit that is asked for by its id.
            Remote::Local { .. } => command.args(["-c", "protocol.version=2"]),
            Remote::Server { url, trusted: true } => command.signed_in(url, None),
            Remote::Server { trusted: false, .. } => {
                command.anonymous().variable("GIT_ALLOW_PROTOCOL", "https")
            }
        }
    }

    /// Fetches the large files of `commit`. Returns whether checkouts are to use Git LFS.
    pub(super) async fn fetch_lfs(
        &self,
        repository: &Path,
        remote: &Remote,
        commit: &str,
        gaps: &mut Vec<Error>,
    ) -> bool {
        let search = self.git.in_bare(repository).args(["grep", "-qF", "filter=lfs", commit]);
        if search.args(["--", ":(glob)**/.gitattributes"]).run().await.is_err() {
            return false;
        }
        if !has_lfs() {
            gaps.push(Error::not_found(
                "it uses Git LFS, which is not installed, so checkouts have pointers for its large files",
                "install git-lfs, then run `beehive doctor`",
            ));
            return false;
        }
        // It is always given, since the repository's `.lfsconfig` could name any server or folder.
        let endpoint = match remote {
            Remote::Local { git_folder, .. } => local_lfs_endpoint(git_folder),
            Remote::Server { url, .. } => url.lfs_endpoint(),
        };
        let fetch = self.towards(repository, remote).lfs(&endpoint);
        if let Err(error) = fetch.args(["fetch", "origin", commit]).run().await {
            let error = error.within("checkouts have pointers for some large files");
            gaps.push(error.with_hint("run `git lfs fetch` in a clone to see why"));
        }
        true
    }

    async fn refs(&self, repository: &Path) -> Result<BTreeMap<String, String>> {
        let list = ["for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags"];
        let listing = self.git.in_bare(repository).args(list).run().await?;
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(name, object)| (name.into(), object.into())).collect())
    }

    pub(super) async fn remove_unless(
        &self,
        is_borrowed: impl FnOnce() -> bool + Send + 'static,
    ) -> Result<()> {
        let lock = Lock::take(self.folder.with_extension("lock")).await?;
        let folder = self.folder.clone();
        lock.blocking(move || {
            if is_borrowed() {
                return Ok(());
            }
            // First, so that what a kill leaves is never taken for a whole mirror.
            let _ = std::fs::remove_file(folder.join("base.json"));
            remove_tree(&folder)
        })
        .await
    }
}

/// False also if that is not known within a moment.
async fn is_still_at(folder: &Path, base: &Base) -> bool {
    let Some((branch, commit)) = base.branch.clone().zip(base.commit.clone()) else { return false };
    let folder = folder.to_owned();
    let look = move || Ok(head::is_at(&folder, &branch, &commit));
    let look = task::blocking("the look at a repository", look);
    matches!(tokio::time::timeout(HEAD_WAIT, look).await, Ok(Ok(true)))
}

/// When Git LFS fails it logs the operator's `GIT_` variables, which no checkout may read.
fn divert_lfs_logs(repository: &Path, logs: &Path) -> std::io::Result<()> {
    let lfs = repository.join("lfs");
    std::fs::create_dir_all(&lfs)?;
    std::fs::create_dir_all(logs)?;
    if lfs.join("logs").is_symlink() {
        return Ok(());
    }
    std::os::unix::fs::symlink(relative(&lfs, logs), lfs.join("logs"))
}

/// A Git that was killed leaves locks that would stop every later fetch.
fn remove_stale_locks(repository: &Path) -> std::io::Result<()> {
    let mut pending = vec![repository.to_owned()];
    while let Some(folder) = pending.pop() {
        for entry in folder.read_dir()? {
            let path = entry?.path();
            if path.is_dir() && path.starts_with(repository.join("refs")) {
                pending.push(path);
            } else if path.extension().is_some_and(|extension| extension == "lock") {
                std::fs::remove_file(path)?;
            }
        }
    }
    Ok(())
}

fn short_hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}

/// A JSON file of the host's own, if it is there.
pub(super) fn read_record<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let failed = format!("cannot read {}", path.display());
    match std::fs::read(path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
        read => serde_json::from_slice(&read.context(&failed)?).context(&failed),
    }
}

pub(super) fn write_record(path: &Path, record: &impl Serialize) -> Result<()> {
    let bytes =
        serde_json::to_vec(record).context(format_args!("cannot write {}", path.display()))?;
    write_private(path, &bytes)
}
