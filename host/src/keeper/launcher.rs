//! The host's side of a keeper.

use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use secrecy::ExposeSecret;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::disk::DiskLimit;
use super::ports::LaunchPorts;
use super::support::SUPPORT;
use super::wire::{CONTROL, KeeperOrders, KeeperReport};
use super::{Exit, Mark, Spec, os, sweep};
use crate::model::{Context, Error, Result};
use crate::store::Layout;

/// A keeper that has not ended this long after a stop is killed, and its tree swept.
const STOP_LIMIT: Duration = Duration::from_millis(1500);

/// Starts programs under keepers.
#[derive(Clone, Debug)]
pub struct Launcher {
    binary: PathBuf,
    hidden: Vec<PathBuf>,
}

/// A kept program's standard streams.
pub struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

/// What a program printed, and whether it exited with status 0.
#[derive(Clone, Debug)]
pub struct Output {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Launcher {
    /// Its sandboxes hide the state folder that the environment names.
    pub fn new(beehive_binary: PathBuf) -> Self {
        let hidden = Layout::from_environment().iter().map(|layout| layout.root().into()).collect();
        Self { binary: beehive_binary, hidden }
    }

    /// Uses the running binary, also after an upgrade has replaced its file.
    pub fn current() -> Self {
        Self::new(os::own_binary())
    }

    /// Hides another state folder as well.
    pub fn hiding(mut self, layout: &Layout) -> Self {
        self.hidden.push(layout.root().into());
        self
    }

    /// Returns when the program has been executed.
    pub async fn spawn(&self, spec: Spec) -> Result<(Keeper, Pipes)> {
        let (keeper, pipes) = self.start(spec, false).await?;
        Ok((keeper, pipes.ok_or_else(|| Error::system("a keeper has no pipes"))?))
    }

    /// Runs a program with no input. It is ended at the `deadline`, which is
    /// `Unavailable`, or when either stream passes `limit` bytes, which is `Invalid`.
    pub async fn output(&self, spec: Spec, deadline: Duration, limit: usize) -> Result<Output> {
        let name = spec.program.display().to_string();
        let hint = "run it by hand to see why";
        let (keeper, Pipes { stdin, stdout, stderr }) = self.spawn(spec).await?;
        drop(stdin);
        let read = async |stream: Box<dyn AsyncRead + Unpin + Send>| {
            let mut bytes = Vec::new();
            let read = stream.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes).await;
            if read.context(format_args!("cannot read from {name}"))? > limit {
                return Err(Error::invalid(format!("{name} printed over {limit} bytes"), hint));
            }
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        let finish = async {
            let (stdout, stderr) =
                tokio::try_join!(read(Box::new(stdout)), read(Box::new(stderr)))?;
            Ok(Output { success: keeper.exited().await.success(), stdout, stderr })
        };
        let output = tokio::time::timeout(deadline, finish).await;
        keeper.stop().await;
        output.map_err(|_| {
            Error::unavailable(format!("{name} did not end within {deadline:?}"), hint)
        })?
    }

    /// Runs a program on the caller's terminal.
    pub async fn interactive(&self, spec: Spec) -> Result<Exit> {
        Ok(self.start(spec, true).await?.0.exited().await)
    }

    async fn start(&self, mut spec: Spec, interactive: bool) -> Result<(Keeper, Option<Pipes>)> {
        let ports = spec.sandbox.as_mut().map(|sandbox| std::mem::take(&mut sandbox.ports));
        let ports = LaunchPorts::new(ports.unwrap_or_default())?;
        let mark = spec.mark.branch();
        let cgroup = os::Cgroup::create(mark)?;
        let orders = KeeperOrders {
            program: spec.program,
            args: spec.args,
            env: spec
                .env
                .into_iter()
                .map(|(name, value)| (name, value.expose_secret().into()))
                .collect(),
            cwd: spec.cwd,
            mark,
            disk: spec.sandbox.as_ref().and_then(|sandbox| {
                Some(DiskLimit { bytes: sandbox.disk_limit?, folders: sandbox.write.clone() })
            }),
            sandbox: spec.sandbox.filter(|_| SUPPORT.confinement.is_on()),
            ports: ports.numbers(),
            hidden: self.hidden.clone(),
            namespaces: SUPPORT.namespaces,
            cgroup: cgroup.as_ref().map(|cgroup| cgroup.path().into()),
            interactive,
        };
        let orders = serde_json::to_string(&orders)
            .context(format_args!("cannot run {}", orders.program.display()))?;
        let (mut child, control) = self.execute(interactive).context("cannot start a keeper")?;
        let streams = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let pipes = streams.map(|((stdin, stdout), stderr)| Pipes { stdin, stdout, stderr });

        let (started, start) = oneshot::channel();
        let (ended, exit) = watch::channel(None);
        let keeper = Keeper { stop: CancellationToken::new(), exit };
        let stop = keeper.stop.clone();
        // After a panic the keeper loses its socket, and so ends its tree; the exit is `Lost`.
        crate::task::spawn("the watch on a keeper", async move {
            let exit = {
                let _limits = cgroup;
                watch_keeper(child, control, orders, ports, mark, started, stop).await
            };
            ended.send_replace(Some(exit));
        });
        let started = start
            .await
            .unwrap_or_else(|_| Err(Error::system("a keeper died before its program started")));
        if started.is_err() {
            keeper.stop().await;
        }
        started.map(|()| (keeper, pipes))
    }

    #[allow(unsafe_code)]
    fn execute(&self, interactive: bool) -> std::io::Result<(Child, UnixStream)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let stream = if interactive { Stdio::inherit } else { Stdio::piped };
        let mut command = Command::new(&self.binary);
        command.arg0("beehive").arg("keeper").env_clear().current_dir("/");
        command.stdin(stream()).stdout(stream()).stderr(stream());
        let prepare = move || {
            // SAFETY: both calls take only numbers. `theirs` is open, and nothing in the child uses `CONTROL`.
            Errno::result(unsafe {
                libc::dup2(theirs.as_raw_fd(), CONTROL).min(libc::fcntl(CONTROL, libc::F_SETFD, 0))
            })?;
            // A signal for the host's group or terminal must not take the keeper with it.
            if !interactive {
                nix::unistd::setsid()?;
            }
            Ok(())
        };
        // SAFETY: `prepare` makes only system calls that are safe between fork and exec.
        unsafe { command.pre_exec(prepare) };
        Ok((command.spawn()?, UnixStream::from_std(ours)?))
    }
}

/// A running tree. Dropping this ends it.
#[derive(Debug)]
pub struct Keeper {
    stop: CancellationToken,
    exit: watch::Receiver<Option<Exit>>,
}

impl Keeper {
    /// Waits until the program and all its descendants have ended. Safe to cancel and to repeat.
    pub async fn exited(&self) -> Exit {
        self.exit
            .clone()
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|exit| *exit)
            .unwrap_or(Exit::Lost)
    }

    /// Ends the tree, and returns when no descendant is left.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.exited().await;
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// Sees one keeper through from its orders to the end of its tree.
async fn watch_keeper(
    mut keeper: Child,
    control: UnixStream,
    orders: String,
    ports: LaunchPorts,
    mark: Mark,
    started: oneshot::Sender<Result<()>>,
    stop: CancellationToken,
) -> Exit {
    let (reports, mut asking) = control.into_split();
    let mut reports = BufReader::new(reports).lines();
    let work = async {
        asking.write_all((orders + "\n").as_bytes()).await.ok()?;
        let bound = os::receive_listeners(asking.as_ref()).await;
        let outcome = match serde_json::from_str(&reports.next_line().await.ok()??).ok()? {
            KeeperReport::Failed(error) => Err(error),
            _ => bound
                .and_then(|bound| ports.hand_over(bound))
                .context("cannot take over a sandbox's ports"),
        };
        started.send(outcome).ok()?;
        keeper.wait().await.ok()
    };
    stop.run_until_cancelled(work).await;
    drop(asking);
    if matches!(tokio::time::timeout(STOP_LIMIT, keeper.wait()).await, Ok(Ok(status)) if status.success())
    {
        while let Ok(Some(line)) = reports.next_line().await {
            if let Ok(KeeperReport::Ended(exit)) = serde_json::from_str(&line) {
                return exit;
            }
        }
    }
    // It fails only if the keeper has ended already.
    let _ = keeper.kill().await;
    if let Err(error) = sweep(mark).await {
        tracing::error!("{error}");
    }
    Exit::Lost
}
