//! Beehive's own folder of one harness.
//!
//! Each install is a folder that never changes, and the link `current` names
//! the one that new runs use. Runs hold a shared lock on theirs, and only
//! folders that are neither current nor locked are deleted.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::{Context, Result};
use crate::store::{Layout, files};

const CURRENT: &str = "current";
const LEASE: &str = "lease";

/// The folder that holds Beehive's own installs of one harness.
pub(super) struct ManagedFolder(PathBuf);

/// Keeps one install from being deleted.
#[derive(Clone, Debug)]
pub(super) struct InstallLease {
    /// Free of links.
    pub(super) folder: PathBuf,
    _lock: Arc<File>,
}

/// The right to change the folder, which one process has at a time.
pub(super) struct InstallLock {
    managed: ManagedFolder,
    _lock: File,
}

impl ManagedFolder {
    pub(super) fn of(layout: &Layout, harness: &str) -> Self {
        Self(layout.harnesses().join(harness.to_ascii_lowercase()))
    }

    pub(super) fn exists(&self) -> bool {
        self.0.exists()
    }

    pub(super) fn current(&self) -> Option<InstallLease> {
        loop {
            let folder = self.current_folder()?;
            let lease = InstallLease::take(&folder).ok();
            // An update in between may have deleted that folder.
            if self.current_folder().as_ref() == Some(&folder) {
                return lease;
            }
        }
    }

    fn current_folder(&self) -> Option<PathBuf> {
        self.0.join(CURRENT).canonicalize().ok()
    }

    /// Calls `waiting` if another process is changing the folder, and waits for it.
    pub(super) async fn change(self, waiting: impl FnOnce()) -> Result<InstallLock> {
        files::private_folder(&self.0)?;
        let failed = format!("cannot lock {}", self.0.display());
        let lock = File::create(self.0.join("lock")).context(&failed)?;
        if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            waiting();
        }
        let lock =
            tokio::task::spawn_blocking(|| lock.lock().map(|()| lock)).await.context(&failed)?;
        Ok(InstallLock { managed: self, _lock: lock.context(&failed)? })
    }
}

impl InstallLease {
    fn take(folder: &Path) -> std::io::Result<Self> {
        let lock = File::open(folder.join(LEASE))?;
        lock.try_lock_shared()?;
        Ok(Self { folder: folder.canonicalize()?, _lock: Arc::new(lock) })
    }
}

impl InstallLock {
    pub(super) fn current(&self) -> Option<InstallLease> {
        self.managed.current()
    }

    /// A new, empty install, which no run sees until it is published.
    pub(super) fn stage(&self) -> Result<InstallLease> {
        let folder = self.managed.0.join(format!("{:08x}", rand::random::<u32>()));
        std::fs::create_dir(&folder).context("cannot make a folder to install into")?;
        files::write_private(&folder.join(LEASE), b"")?;
        InstallLease::take(&folder).context("cannot lock the new install")
    }

    pub(super) fn publish(&self, staged: &InstallLease) -> Result<()> {
        let link = staged.folder.join(CURRENT);
        // Relative, so that the state folder can be moved.
        std::os::unix::fs::symlink(staged.folder.file_name().unwrap_or_default(), &link)
            .and_then(|()| std::fs::rename(&link, self.managed.0.join(CURRENT)))
            .context("cannot switch to the new install")?;
        files::sync(&self.managed.0)
    }

    /// Whether there was a current install.
    pub(super) fn withdraw(&self) -> Result<bool> {
        match std::fs::remove_file(self.managed.0.join(CURRENT)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).context("cannot remove the install"),
        }
    }

    /// Deletes the installs that nothing uses, and what a killed one left.
    pub(super) fn sweep(&self) -> Result<()> {
        let current = self.managed.current_folder();
        for entry in self
            .managed
            .0
            .canonicalize()
            .and_then(std::fs::read_dir)
            .context("cannot list the installs")?
            .flatten()
        {
            let folder = entry.path();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir())
                || current.as_ref() == Some(&folder)
            {
                continue;
            }
            let lock = File::open(folder.join(LEASE)).ok();
            if lock.as_ref().is_none_or(|lock| lock.try_lock().is_ok()) {
                std::fs::remove_dir_all(&folder)
                    .context(format_args!("cannot delete {}", folder.display()))?;
            }
        }
        Ok(())
    }
}
