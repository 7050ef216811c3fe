//! One change at a time to a mirror or a checkout, across processes.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use crate::model::{Context, Result};
use crate::store::files::private_folder;
use crate::task;

/// A held lock on a file.
pub(super) struct Lock(Arc<File>);

impl Lock {
    /// Waits for whoever holds it.
    pub(super) async fn take(path: PathBuf) -> Result<Self> {
        task::blocking("the wait for a lock", move || {
            private_folder(path.parent().unwrap_or(&path))?;
            let locked = File::create(&path).and_then(|file| file.lock().map(|()| file));
            let file = locked.context(format_args!("cannot lock {}", path.display()))?;
            Ok(Self(file.into()))
        })
        .await
    }

    /// Runs file work off the async threads. The lock is held until `call` ends, even if the
    /// caller is cancelled first.
    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let held = self.0.clone();
        task::blocking("the work on a repository's files", move || {
            let _held = held;
            call()
        })
        .await
    }
}
