//! One checkout through its life: made, packed and restored.
//!
//! Each change is built under another name and takes effect by one rename. A folder with
//! files in it is always whole, and counts before a pack. So a kill at any moment loses nothing.

use std::path::{Path, PathBuf};

use super::clone::{CheckoutRecord, clone, clone_over};
use super::inspect::Inspection;
use super::lock::Lock;
use super::mirror::{Mirror, read_record, write_record};
use super::{Base, Checkouts, Source, archive, index, prepared};
use crate::model::catalog::workspace::{WorkDiff, WorkSummary};
use crate::model::{Context, Error, Result};
use crate::store::files::{private_folder, remove_tree, sync};
use crate::task;

/// A conversation's clone. The host's own files are beside its folder, and named after it.
#[derive(Clone, Debug)]
pub struct Checkout {
    checkouts: Checkouts,
    folder: PathBuf,
}

/// What there is of a checkout on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckoutState {
    Absent,
    Ready,
    Packed,
}

/// How a checkout compares with one that would be made now.
pub enum CheckoutAge {
    Current,
    /// It can be brought forward to this.
    Behind(Base),
    /// It cannot, because of a set-up's result, submodules or large files.
    Outdated,
}

// The endings of the files and folders beside a checkout.
const RECORD: &str = "json";
const PACK: &str = "tar";
const LOCK: &str = "lock";
/// What a set-up added, until the next checkout that is made here takes it.
const ASIDE: &str = "prepared";
/// These mean nothing to whoever takes the lock next.
const STAGED: &str = "new";
const FRESH: &str = "fresh";
const SCRATCH: &str = "tmp";

/// A checkout that is locked, and was made.
pub(super) struct OpenCheckout {
    pub lock: Lock,
    pub record: CheckoutRecord,
    pub mirror: Mirror,
    /// An empty folder for Git in the sandbox.
    home: PathBuf,
    /// Where the files are, if they are not packed.
    files: PathBuf,
    state: CheckoutState,
}

impl OpenCheckout {
    pub(super) fn inspection(&self) -> Inspection<'_> {
        let Self { mirror, record, files, home, .. } = self;
        Inspection { mirror, record, folder: files, home }
    }
}

impl Checkout {
    pub(super) fn new(checkouts: Checkouts, folder: PathBuf) -> Self {
        Self { checkouts, folder }
    }

    /// Makes it, on `branch` and with `author` as Git's user. One that was made already stays
    /// as it is, and is restored if it is packed.
    pub async fn create(&self, source: &Source, branch: &str, author: &str) -> Result<()> {
        self.create_from(source, None, branch, author).await
    }

    /// As [`create`](Self::create), from `base` in place of the source's present one.
    pub async fn create_from(
        &self,
        source: &Source,
        base: Option<Base>,
        branch: &str,
        author: &str,
    ) -> Result<()> {
        let lock = self.lock().await?;
        if self.state().await? != CheckoutState::Absent {
            return self.restore_locked(self.open_locked(lock).await?).await;
        }
        let mirror = self.checkouts.mirror(source);
        let record = CheckoutRecord {
            source: source.clone(),
            branch: branch.into(),
            author: author.into(),
            base: match base {
                Some(base) => base,
                None => mirror.current_base().await?,
            },
            packed: None,
            fetched: None,
            prepared: None,
        };
        self.save(&lock, record.clone()).await?;
        let made = async {
            clone(&lock, &mirror, &record, &self.beside(STAGED), &self.home()).await?;
            self.step(&lock, move |this| {
                if let Some(paths) = prepared::move_in(&this.beside(ASIDE), &this.beside(STAGED))? {
                    write_record(
                        &this.beside(RECORD),
                        &CheckoutRecord { prepared: Some(paths), ..record },
                    )?;
                    remove_tree(&this.beside(ASIDE))?;
                }
                rename(&this.beside(STAGED), &this.folder)
            })
            .await
        };
        self.tidy(&lock, made.await).await
    }

    /// Deletes it, and keeps what a set-up has added for the next checkout that is made here.
    /// Only for the folder of a conversation that has no record, which a crash discards.
    pub async fn set_aside(&self) -> Result<()> {
        let open = self.open().await?;
        let added = open.inspection().added().await?;
        let kept = self.step(&open.lock, move |this| {
            prepared::set_aside(&this.folder, &added, &this.beside(ASIDE))?;
            remove_tree(&this.folder)?;
            std::fs::remove_file(this.beside(RECORD)).context("cannot remove a checkout's record")
        });
        self.tidy(&open.lock, kept.await).await
    }

    /// Other branches and tags count too. A URL is not fetched.
    pub async fn age(&self) -> Result<CheckoutAge> {
        let CheckoutRecord { source, base, prepared, .. } = self.record().await?;
        let now = self.checkouts.mirror(&source).current_base().await?;
        let is_plain = |it: &Base| it.commit.is_some() && it.submodules.is_empty() && !it.lfs;
        Ok(if now == base {
            CheckoutAge::Current
        } else if prepared.is_none() && is_plain(&base) && is_plain(&now) {
            CheckoutAge::Behind(now)
        } else {
            CheckoutAge::Outdated
        })
    }

    /// Moves it to the base that it is [behind](CheckoutAge::Behind). Only for the folder of a
    /// conversation that has no record and no worker, which an error or a crash discards.
    pub async fn bring_forward(&self, base: Base) -> Result<()> {
        let OpenCheckout { lock, mirror, record, home, .. } = self.open().await?;
        let record = CheckoutRecord { base, ..record };
        let moved = async {
            clone_over(&lock, &mirror, &record, &self.folder, &home, self.temporary("git")).await?;
            self.save(&lock, record).await
        };
        self.tidy(&lock, moved.await).await
    }

    /// Makes `git status` quick in a checkout that has just been made. It first waits a second.
    /// A failure costs only that speed.
    pub async fn settle_index(self) {
        tokio::time::sleep(index::SETTLING).await;
        let settle = move || index::settle(&self.folder).context("cannot date an index");
        let _ = task::blocking("the look at a new checkout", settle).await;
    }

    /// What its set-up added and it lacks now, as after a pack. None if it began without a set-up.
    pub async fn missing_prepared(&self) -> Result<Option<Vec<PathBuf>>> {
        let (folder, paths) = (self.folder.clone(), self.record().await?.prepared);
        let look = move || paths.map(|paths| prepared::missing(&folder, &paths)).transpose();
        task::blocking("the look at prepared files", look).await
    }

    /// Notes that its set-up has made these paths again, so that they are not work.
    pub async fn note_prepared(&self, remade: Vec<PathBuf>) -> Result<()> {
        let OpenCheckout { lock, mut record, .. } = self.open().await?;
        let noted = self.step(&lock, move |this| {
            prepared::restamp(&this.folder, record.prepared.get_or_insert_default(), &remade)?;
            write_record(&this.beside(RECORD), &record)
        });
        self.tidy(&lock, noted.await).await
    }

    /// What its sandbox must be able to read besides the folder.
    pub async fn readable(&self) -> Result<Vec<PathBuf>> {
        Ok(vec![self.checkouts.mirror(&self.source().await?).shared_folder()])
    }

    pub async fn source(&self) -> Result<Source> {
        Ok(self.record().await?.source)
    }

    /// The commit that it started from. None if the repository had none.
    pub async fn base(&self) -> Result<Option<String>> {
        Ok(self.record().await?.base.commit)
    }

    /// Whether a checkout that was made now would start with other files. A URL is not fetched.
    pub async fn is_stale(&self) -> Result<bool> {
        let CheckoutRecord { source, base, .. } = self.record().await?;
        let now = self.checkouts.mirror(&source).current_base().await?;
        Ok(now.commit != base.commit || now.submodules != base.submodules || now.lfs != base.lfs)
    }

    pub async fn state(&self) -> Result<CheckoutState> {
        let this = self.clone();
        task::blocking("the look at a checkout", move || Ok(this.state_on_disk())).await
    }

    /// The bytes that its folder or its pack takes.
    pub async fn size(&self) -> Result<u64> {
        let this = self.clone();
        task::blocking("the measuring of a checkout", move || {
            let pack = this.beside(PACK).metadata().map_or(0, |found| found.len());
            Ok(pack + archive::size(&this.folder))
        })
        .await
    }

    pub async fn summary(&self) -> Result<WorkSummary> {
        let open = self.open().await?;
        let summary = match open.state {
            CheckoutState::Ready => open.inspection().status().await.summary,
            CheckoutState::Packed => open.record.packed.clone().ok_or_else(|| self.missing())?,
            CheckoutState::Absent => WorkSummary::default(),
        };
        self.tidy(&open.lock, Ok(summary)).await
    }

    /// Counts `commit` as published from now on. `open` must have the checkout's files.
    pub(super) async fn note_fetched(&self, open: &mut OpenCheckout, commit: &str) -> Result<()> {
        open.record.fetched = Some(commit.into());
        if open.state == CheckoutState::Packed {
            open.record.packed = Some(open.inspection().status().await.summary);
        }
        self.save(&open.lock, open.record.clone()).await
    }

    /// Its commits, changes and new files as one patch of at most `limit` bytes.
    pub async fn diff(&self, limit: usize) -> Result<WorkDiff> {
        let open = self.open_files().await?;
        let diff = open.inspection().diff(limit).await;
        self.tidy(&open.lock, diff).await
    }

    /// Replaces the folder with a pack. No process may be running in it.
    pub async fn pack(&self) -> Result<()> {
        let open = self.open().await?;
        let packed = match open.state {
            CheckoutState::Ready => self.pack_locked(&open).await,
            CheckoutState::Packed | CheckoutState::Absent => Ok(()),
        };
        self.tidy(&open.lock, packed).await
    }

    async fn pack_locked(&self, open: &OpenCheckout) -> Result<()> {
        let OpenCheckout { lock, mirror, record, home, .. } = open;
        let status = open.inspection().status().await;
        clone(lock, mirror, record, &self.beside(FRESH), home).await?;
        self.save(lock, CheckoutRecord { packed: Some(status.summary), ..record.clone() }).await?;
        self.step(lock, move |this| {
            let staged = this.temporary("pack");
            archive::pack(&this.folder, &this.beside(FRESH), &status.rebuildable, &staged)
                .context(format_args!("cannot pack {}", this.folder.display()))?;
            rename(&staged, &this.beside(PACK))?;
            rename(&this.folder, &this.beside(STAGED))
        })
        .await
    }

    /// Brings the folder back, if it is packed. Call this or [`create`](Self::create) before
    /// each worker starts.
    pub async fn restore(&self) -> Result<()> {
        self.restore_locked(self.open().await?).await
    }

    async fn restore_locked(&self, open: OpenCheckout) -> Result<()> {
        let restored = async {
            if open.state == CheckoutState::Packed {
                self.unpack(&open).await?;
                self.step(&open.lock, |this| {
                    flush(this.parent())?;
                    rename(&this.beside(STAGED), &this.folder)
                })
                .await?;
            }
            self.step(&open.lock, |this| match std::fs::remove_file(this.beside(PACK)) {
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(()),
                removed => removed.context("cannot remove a pack that was restored"),
            })
            .await
        };
        self.tidy(&open.lock, restored.await).await
    }

    /// Unpacks into the staged folder.
    async fn unpack(&self, open: &OpenCheckout) -> Result<()> {
        clone(&open.lock, &open.mirror, &open.record, &self.beside(FRESH), &open.home).await?;
        self.step(&open.lock, |this| {
            let pack = this.beside(PACK);
            archive::unpack(&pack, &this.beside(FRESH), &this.beside(STAGED))
                .context(format_args!("cannot restore {}", pack.display()))
        })
        .await
    }

    /// Takes the lock, and clears away what its last holder left.
    async fn lock(&self) -> Result<Lock> {
        let lock = Lock::take(self.beside(LOCK)).await?;
        self.tidy(&lock, Ok(())).await?;
        self.step(&lock, |this| private_folder(&this.home())).await?;
        Ok(lock)
    }

    async fn open(&self) -> Result<OpenCheckout> {
        // Or the lock would bring back the folder of a conversation that was removed.
        self.record().await?;
        self.open_locked(self.lock().await?).await
    }

    async fn open_locked(&self, lock: Lock) -> Result<OpenCheckout> {
        let record = self.record().await?;
        Ok(OpenCheckout {
            lock,
            mirror: self.checkouts.mirror(&record.source),
            record,
            home: self.home(),
            files: self.folder.clone(),
            state: self.state().await?,
        })
    }

    /// Opens it to read its files. If it is packed, they are a copy that lasts until `tidy`.
    pub(super) async fn open_files(&self) -> Result<OpenCheckout> {
        let open = self.open().await?;
        match open.state {
            CheckoutState::Ready => Ok(open),
            CheckoutState::Absent => self.tidy(&open.lock, Err(self.missing())).await,
            CheckoutState::Packed => match self.unpack(&open).await {
                Ok(()) => Ok(OpenCheckout { files: self.beside(STAGED), ..open }),
                Err(error) => self.tidy(&open.lock, Err(error)).await,
            },
        }
    }

    /// Removes all that is temporary, and passes `outcome` on.
    pub(super) async fn tidy<T>(&self, lock: &Lock, outcome: Result<T>) -> Result<T> {
        let tidied = self.step(lock, |this| {
            [STAGED, FRESH, SCRATCH].iter().try_for_each(|ending| remove_tree(&this.beside(ending)))
        });
        let tidied = tidied.await;
        outcome.and_then(|value| tidied.map(|()| value))
    }

    async fn step(
        &self,
        lock: &Lock,
        call: impl FnOnce(&Self) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let this = self.clone();
        lock.blocking(move || call(&this)).await
    }

    async fn record(&self) -> Result<CheckoutRecord> {
        let path = self.beside(RECORD);
        let record = task::blocking("the reading of a checkout", move || read_record(&path));
        record.await?.ok_or_else(|| self.missing())
    }

    async fn save(&self, lock: &Lock, record: CheckoutRecord) -> Result<()> {
        self.step(lock, move |this| write_record(&this.beside(RECORD), &record)).await
    }

    fn state_on_disk(&self) -> CheckoutState {
        let has_files = match self.folder.read_dir() {
            Ok(mut entries) => entries.next().is_some(),
            // An agent may have taken its own rights to the folder away.
            Err(cause) => cause.kind() != std::io::ErrorKind::NotFound,
        };
        match (has_files, self.beside(PACK).exists()) {
            (true, _) => CheckoutState::Ready,
            (false, true) => CheckoutState::Packed,
            (false, false) => CheckoutState::Absent,
        }
    }

    fn missing(&self) -> Error {
        Error::not_found(
            format!("there is no checkout in {}", self.folder.display()),
            "run `beehive conversation list`",
        )
    }

    fn beside(&self, ending: &str) -> PathBuf {
        self.folder.with_added_extension(ending)
    }

    fn parent(&self) -> &Path {
        self.folder.parent().unwrap_or(&self.folder)
    }

    fn home(&self) -> PathBuf {
        self.temporary("home")
    }

    /// A path for the host's own use until `tidy`, which no sandbox is given.
    pub(super) fn temporary(&self, name: &str) -> PathBuf {
        self.beside(SCRATCH).join(name)
    }
}

/// Whether a checkout in one of the folders in `conversations` is of `source`. A record that
/// cannot be read counts as one.
pub(super) fn any_borrows(conversations: &Path, source: &Source) -> bool {
    let folders = conversations.read_dir().into_iter().flatten().flatten();
    let files = folders.flat_map(|folder| folder.path().read_dir().into_iter().flatten().flatten());
    let records = files.map(|file| file.path());
    records.filter(|path| path.extension().is_some_and(|ending| ending == RECORD)).any(|path| {
        let record = read_record::<CheckoutRecord>(&path);
        record.map_or(true, |record| record.is_some_and(|record| record.source == *source))
    })
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    std::fs::rename(from, to).context(format_args!("cannot make {}", to.display()))?;
    sync(to.parent().unwrap_or(to))
}

/// Makes all that was written on the disk of `folder` durable, at less cost than file by file.
#[cfg(target_os = "linux")]
fn flush(folder: &Path) -> Result<()> {
    let flushed = std::fs::File::open(folder).and_then(|open| Ok(nix::unistd::syncfs(open)?));
    flushed.context(format_args!("cannot sync {}", folder.display()))
}

#[cfg(not(target_os = "linux"))]
#[allow(unsafe_code)]
fn flush(_: &Path) -> Result<()> {
    // SAFETY: the call takes nothing, and cannot fail.
    unsafe { nix::libc::sync() };
    Ok(())
}
