//! Private sockets on which the host serves one confined process. The process
//! reaches each through `beehive pipe`, as if it had started a stdio server.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::HostContext;
use crate::model::{Context, Result};
use crate::store::files::{Scratch, short_path};
use crate::task;

/// Connections to one socket at once. A harness makes one for each session.
const CONNECTIONS: usize = 64;

/// The wait after `accept` has failed, as it does while the service has no descriptor to spare.
const ACCEPT_PAUSE: Duration = Duration::from_millis(200);

/// The sockets of one confined process. Dropping it tells every connection to end, which its tracker then waits for.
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
        serve: impl Fn(UnixStream, CancellationToken) -> F + Send + Sync + 'static,
    ) -> Result<PathBuf>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let path = self.folder.path().join(format!("{}.sock", self.paths.len()));
        let (short, _shortcut) = short_path(&path)?;
        let listener = UnixListener::bind(short).context("cannot open a socket")?;
        let listener = Arc::new(listener);
        let accept = move || {
            let listener = listener.clone();
            async move { listener.accept().await.map(|(stream, _)| stream) }
        };
        self.tracker.spawn(serve_each(accept, serve, self.tracker.clone(), self.closing.clone()));
        self.paths.push(path.clone());
        Ok(path)
    }
}

/// Serves each connection as a task of `tracker`, until `closing`.
async fn serve_each<Accepting, Serving>(
    accept: impl Fn() -> Accepting,
    serve: impl Fn(UnixStream, CancellationToken) -> Serving,
    tracker: TaskTracker,
    closing: CancellationToken,
) where
    Accepting: Future<Output = io::Result<UnixStream>>,
    Serving: Future<Output = ()> + Send + 'static,
{
    let room = Arc::new(Semaphore::new(CONNECTIONS));
    let listen = || async {
        let mut is_failing = false;
        loop {
            let accepted = accept().await;
            let was_failing = std::mem::replace(&mut is_failing, accepted.is_err());
            match accepted {
                Ok(stream) => {
                    let Ok(place) = room.clone().try_acquire_owned() else { continue };
                    let serving =
                        task::logged("a worker's connection", serve(stream, closing.clone()));
                    tracker.spawn(async move { (serving.await, place) });
                }
                Err(error) => {
                    if !was_failing {
                        tracing::warn!("a worker's socket cannot accept, and tries again: {error}");
                    }
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    };
    closing.run_until_cancelled(task::supervise("a worker's socket", &closing, listen, drop)).await;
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

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_socket_serves_on_after_accept_has_failed() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let no_descriptor = io::Error::from_raw_os_error(nix::libc::EMFILE);
        let script = Mutex::new([Err(no_descriptor), Ok(ours)].into_iter());
        let accept = || {
            let next = script.lock().unwrap().next();
            async { if let Some(next) = next { next } else { std::future::pending().await } }
        };
        let greet = async |mut stream: UnixStream, _| stream.write_u8(7).await.unwrap();
        tokio::select! {
            () = serve_each(accept, greet, TaskTracker::new(), CancellationToken::new()) => panic!("it gave up"),
            greeting = theirs.read_u8() => assert_eq!(greeting.unwrap(), 7),
        }
    }
}
