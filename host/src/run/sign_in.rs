//! A harness's own sign-in, which all of an agent's conversations share.
//!
//! It is kept in the agent's home, where `agent login` writes it. While a conversation has a
//! worker, its home has a hard link to each file, so a token that is renewed in place reaches
//! all at once. A harness may rename a new file over its link instead. Then the newer file is
//! linked over the older, both ways, at the next look. The host never reads these files.
//!
//! A symbolic link would lead out of the sandbox, and a mount needs namespaces and cannot be renamed over.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata, MetadataExt};
use tokio_util::task::AbortOnDropHandle;

use super::folders;
use crate::model::{Context, Result};
use crate::task::{self, blocking};

/// The time between two looks at a worker's files.
const PAUSE: Duration = Duration::from_millis(250);

/// Held during each look, so that two workers never exchange files at once.
static LOOKING: Mutex<()> = Mutex::new(());

/// Keeps the sign-in in one conversation's home, and takes it out when dropped.
pub(super) struct SharedSignIn {
    links: Arc<Links>,
    _looking: AbortOnDropHandle<Option<()>>,
}

struct Links {
    agent_home: PathBuf,
    home: PathBuf,
    /// Relative to either home. Emptied when they have been taken out.
    files: Mutex<Vec<String>>,
}

impl SharedSignIn {
    pub(super) async fn start(
        agent_home: PathBuf,
        home: PathBuf,
        files: &[String],
    ) -> Result<Self> {
        let links = Arc::new(Links { agent_home, home, files: Mutex::new(files.into()) });
        let look = |links: Arc<Links>| blocking("sharing a sign-in", move || links.look(false));
        let watched = links.clone();
        let looking = task::spawn("sharing a sign-in", async move {
            let mut reported = None;
            loop {
                tokio::time::sleep(PAUSE).await;
                let failure = look(watched.clone()).await.err();
                if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
                    tracing::warn!("{error}");
                }
                reported = failure;
            }
        });
        let shared = Self { links, _looking: AbortOnDropHandle::new(looking) };
        look(shared.links.clone()).await.map(|()| shared)
    }
}

impl Drop for SharedSignIn {
    fn drop(&mut self) {
        self.links.look(true).unwrap_or_else(|error| tracing::warn!("{error}"));
    }
}

impl Links {
    fn look(&self, is_last: bool) -> Result<()> {
        let _alone = lock(&LOOKING);
        let mut files = lock(&self.files);
        let files = if is_last { std::mem::take(&mut *files) } else { files.clone() };
        files.iter().try_for_each(|file| {
            self.share(Path::new(file), is_last)
                .context(format_args!("cannot share the sign-in file {file}"))
        })
    }

    fn share(&self, file: &Path, is_last: bool) -> io::Result<()> {
        let open = |home: &Path| {
            folders::folder_of(&Dir::open_ambient_dir(home, ambient_authority())?, file)
        };
        let (shared, own) = (open(&self.agent_home)?, open(&self.home)?);
        let name = file.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        // With no file in the agent's home it is signed out, and no conversation can sign it in.
        match (regular(&shared, name), regular(&own, name)) {
            (Some(theirs), Some(ours)) if theirs.ino() == ours.ino() => {}
            (Some(theirs), Some(ours)) if ours.modified()? > theirs.modified()? => {
                link(&own, &shared, name)?
            }
            (Some(_), _) => link(&shared, &own, name)?,
            (None, _) => {}
        }
        match regular(&own, name) {
            Some(_) if is_last => own.remove_file(name),
            _ => Ok(()),
        }
    }
}

fn regular(folder: &Dir, name: &OsStr) -> Option<Metadata> {
    folder.symlink_metadata(name).ok().filter(Metadata::is_file)
}

/// Puts the file `name` of one folder in the place of the other's.
fn link(from: &Dir, to: &Dir, name: &OsStr) -> io::Result<()> {
    let staged = format!(".beehive-{}", uuid::Uuid::new_v4());
    from.hard_link(name, to, &staged)?;
    // The harness may have put something else there since it was looked at.
    let placed = regular(to, staged.as_ref()).map_or(Ok(()), |_| to.rename(&staged, to, name));
    let _ = to.remove_file(&staged);
    placed
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
