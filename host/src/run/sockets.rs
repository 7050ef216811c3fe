//! Private sockets on which the host serves one confined process. The process
//! reaches each through `beehive pipe`, as if it had started a stdio server.

use std::path::{Path, PathBuf};

use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::HostContext;
use crate::model::{Context, Result};
use crate::store::files::{Scratch, short_path};

/// Connections to one socket at once. A harness makes one for each session.
const CONNECTIONS: usize = 64;

/// Dropping it tells every connection to end, which its tracker then waits for.
pub struct WorkerSockets {
    pub paths: Vec<PathBuf>,
    folder: Scratch,
    tracker: TaskTracker,
    closing: CancellationToken,
    _closes: DropGuard,
}

impl WorkerSockets {
    pub fn new(context: &HostContext, tracker: &TaskTracker) -> Result<Self> {
        let closing = CancellationToken::new();
        Ok(Self {
            paths: vec![],
            folder: context.scratch()?,
            tracker: tracker.clone(),
            _closes: closing.clone().drop_guard(),
            closing,
        })
    }

    /// `serve` must return soon after its token is cancelled.
    pub fn open<F>(
        &mut self,
        serve: impl Fn(UnixStream, CancellationToken) -> F + Send + 'static,
    ) -> Result<PathBuf>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let path = self.folder.path().join(format!("{}.sock", self.paths.len()));
        let (short, _shortcut) = short_path(&path)?;
        let listener = UnixListener::bind(short).context("cannot open a socket")?;
        let (tracker, closing, room) = (
            self.tracker.clone(),
            self.closing.clone(),
            std::sync::Arc::new(Semaphore::new(CONNECTIONS)),
        );
        self.tracker.spawn(async move {
            while let Some(Ok((stream, _))) = closing.run_until_cancelled(listener.accept()).await {
                let Ok(place) = room.clone().try_acquire_owned() else { continue };
                let serving = serve(stream, closing.clone());
                tracker.spawn(async move { (serving.await, place) });
            }
        });
        self.paths.push(path.clone());
        Ok(path)
    }
}

/// The body of the hidden `beehive pipe`: joins standard input and output to a socket, until either side ends.
pub fn pipe(socket: &Path) -> std::io::Result<()> {
    // A whole path may be too long for a socket's address.
    socket
        .parent()
        .filter(|folder| *folder != Path::new(""))
        .map_or(Ok(()), std::env::set_current_dir)?;
    let mut incoming =
        std::os::unix::net::UnixStream::connect(socket.file_name().unwrap_or_default())?;
    let mut outgoing = incoming.try_clone()?;
    std::thread::spawn(move || {
        forward(&mut std::io::stdin(), &mut outgoing)
            .and(outgoing.shutdown(std::net::Shutdown::Write))
    });
    forward(&mut incoming, &mut std::io::stdout())
}

/// `io::copy` may splice, which holds a pipe's lock while it waits, and so stalls the pipe's reader.
fn forward(from: &mut impl std::io::Read, to: &mut impl std::io::Write) -> std::io::Result<()> {
    let mut buffer = [0; 16 * 1024];
    while let read @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..read]).and_then(|()| to.flush())?;
    }
    Ok(())
}
