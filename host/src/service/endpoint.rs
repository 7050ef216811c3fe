//! Where a state folder's service is found: a lock that the kernel holds for it,
//! and a socket beside the lock. No process id is stored or signalled.

use std::convert::Infallible;
use std::fs::{File, Metadata, Permissions, TryLockError};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use super::socket::{self, ServiceRequest, SocketSecret};
use crate::model::{Context, Error, Result};
use crate::store::Layout;
use crate::store::files::{private_folder, short_path, write_private};
use crate::task;

/// How long a service may hold its lock with no socket, as it does for a moment at either end of its life.
const TRANSITION: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

/// The way to a state folder's service.
pub struct Endpoint(PathBuf);

/// The lock and the socket that only the folder's one service has.
pub(super) struct ServiceLock {
    listener: UnixListener,
    secret: SocketSecret,
    pub(super) file: File,
}

impl Endpoint {
    pub fn of(layout: &Layout) -> Self {
        Self(layout.run())
    }

    pub(super) async fn occupy(&self) -> Result<ServiceLock> {
        private_folder(&self.0)?;
        std::fs::set_permissions(&self.0, Permissions::from_mode(0o700))
            .context("cannot make the socket's folder private")?;
        let open = || File::options().append(true).create(true).open(self.lock());
        let lock = self.inherited_lock().map_or_else(open, Ok);
        let lock = lock.context("cannot open the service's lock")?;
        // A command that looks at the lock holds it shared for a moment; a service holds it alone.
        while lock.try_lock().is_err() {
            if self.is_held()? {
                return Err(Error::conflict(
                    "the service is running already",
                    "run `beehive service status`",
                ));
            }
            sleep(POLL).await;
        }
        let secret: SocketSecret = rand::random();
        let _ = std::fs::remove_file(self.0.join("service.sock"));
        write_private(&self.0.join("service.secret"), &secret)?;
        let (path, _shortcut) = self.socket()?;
        Ok(ServiceLock {
            listener: UnixListener::bind(path).context("cannot open the service's socket")?,
            secret,
            file: lock,
        })
    }

    /// The lock, if a service that has restarted in this process left it as standard input.
    fn inherited_lock(&self) -> Option<File> {
        let input = File::from(std::io::stdin().as_fd().try_clone_to_owned().ok()?);
        let identity = |about: Metadata| (about.dev(), about.ino());
        if identity(input.metadata().ok()?) != identity(self.lock().metadata().ok()?) {
            return None;
        }
        // No child is to inherit it in turn.
        nix::unistd::dup2_stdin(File::open("/dev/null").ok()?).ok()?;
        Some(input)
    }

    /// None if the service is stopped. It also fails if the service's state cannot be told.
    pub async fn call<T: DeserializeOwned>(&self, request: &ServiceRequest) -> Result<Option<T>> {
        let give_up = Instant::now() + TRANSITION;
        loop {
            let (path, _shortcut) = self.socket()?;
            let greeted = match UnixStream::connect(path).await {
                Ok(stream) => socket::greet(stream, &self.0.join("service.secret")).await?,
                Err(_) => None,
            };
            if let Some(session) = greeted {
                let answer: Value = session.ask(request).await?;
                return serde_json::from_value(answer)
                    .map(Some)
                    .map_err(|_| socket::state_unknown("answers in another version's words"));
            }
            if !self.is_held()? {
                return Ok(None);
            }
            if Instant::now() > give_up {
                return Err(socket::state_unknown("holds its lock, but does not answer"));
            }
            sleep(POLL).await;
        }
    }

    /// Waits until the service that was asked to stop has released its lock.
    pub async fn vacated(&self) -> Result<()> {
        let give_up = Instant::now() + TRANSITION;
        while self.is_held()? && Instant::now() < give_up {
            sleep(POLL).await;
        }
        Ok(())
    }

    fn is_held(&self) -> Result<bool> {
        match File::open(self.lock()).map(|lock| lock.try_lock_shared()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(false),
            Ok(Err(TryLockError::Error(cause))) | Err(cause) => {
                Err(cause).context("cannot read the service's lock")
            }
        }
    }

    fn lock(&self) -> PathBuf {
        self.0.join("service.lock")
    }

    fn socket(&self) -> Result<(PathBuf, Option<TempDir>)> {
        short_path(&self.0.join("service.sock"))
    }
}

impl ServiceLock {
    pub(super) async fn serve<F>(
        &self,
        clients: &TaskTracker,
        handle: impl Fn(ServiceRequest) -> F + Clone + Send + 'static,
    ) -> Infallible
    where
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => {
                    let serving = socket::serve(stream, self.secret, handle.clone());
                    clients.spawn(task::logged("a request on the socket", serving));
                }
                // Out of descriptors, most likely.
                Err(_) => sleep(POLL).await,
            }
        }
    }
}
