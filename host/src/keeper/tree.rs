//! The keeper process.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};

use super::disk::DiskWatch;
use super::wire::{CONTROL, KeeperOrders, KeeperReport};
use super::{Exit, os, withhold_descriptors};
use crate::model::{Context, Error, Result};

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_millis(500);
/// A process that became another user, or hangs in the kernel, may never end.
const KILL_LIMIT: Duration = Duration::from_secs(10);

/// The body of the hidden `beehive keeper` command. The process must have one thread.
pub fn main() -> ExitCode {
    let Some((mut control, orders)) = receive() else {
        eprintln!("error: only Beehive itself starts a keeper\n next: run `beehive --help`");
        return ExitCode::FAILURE;
    };
    let outcome =
        keep(&orders, &mut control).map_or_else(KeeperReport::Failed, KeeperReport::Ended);
    report(&mut control, &outcome);
    if matches!(outcome, KeeperReport::Ended(_)) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

#[allow(unsafe_code)]
fn receive() -> Option<(UnixStream, KeeperOrders)> {
    // No sandbox rule covers a descriptor that the host itself inherited.
    let open = withhold_descriptors().ok()?;
    // SAFETY: the descriptor is open, and nothing else in this process owns it.
    let control = open.contains(&CONTROL).then(|| unsafe { UnixStream::from_raw_fd(CONTROL) })?;
    let mut line = String::new();
    BufReader::new(&control).read_line(&mut line).ok()?;
    Some((control, serde_json::from_str(&line).ok()?))
}

fn report(control: &mut UnixStream, report: &KeeperReport) {
    // A dead host hears nothing, and the keeper has its tree to end all the same.
    let _ =
        control.write_all((serde_json::to_string(report).unwrap_or_default() + "\n").as_bytes());
}

fn keep(orders: &KeeperOrders, control: &mut UnixStream) -> Result<Exit> {
    let name = orders.program.display();
    let cannot_run =
        |why: String| Error::not_found(format!("cannot run {name}: {why}"), "run `beehive doctor`");
    std::fs::metadata(&orders.program).map_err(|cause| cannot_run(cause.to_string()))?;
    if !orders.cwd.is_dir() {
        return Err(cannot_run(format!("the folder {} is missing", orders.cwd.display())));
    }
    let mut command = Command::new(&orders.program);
    command
        .args(&orders.args)
        .env_clear()
        .envs(orders.env.iter().cloned())
        .current_dir(&orders.cwd);
    if !orders.interactive {
        command.process_group(0);
    }
    let nowhere = std::fs::File::options()
        .read(true)
        .write(true)
        .open("/dev/null")
        .context("cannot open /dev/null")?;
    os::prepare(orders, control, &mut command)?;

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("cannot start a keeper")?;
    let _entered = runtime.enter();
    let listen = |kind| signal(kind).context("a keeper cannot listen for signals");
    let mut child = listen(SignalKind::child())?;
    let mut term = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut hangup = listen(SignalKind::hangup())?;
    let host = control
        .set_nonblocking(true)
        .and_then(|()| tokio::net::UnixStream::from_std(control.try_clone()?));
    let mut host = host.context("a keeper cannot hear its host")?;

    let disk = orders.disk.clone().map(|limit| DiskWatch::begin(limit, orders.mark));
    let program = command.spawn().map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => {
            cannot_run("its interpreter is missing, or outside the sandbox".into())
        }
        _ => cannot_run(cause.to_string()),
    })?;
    let mut tree = ProcessTree { program: Pid::from_raw(program.id() as i32), exit: None };
    release_streams(&nowhere);
    // Only now, since the program had to be forked from a process with one thread.
    let (found, mut exceeded) = tokio::sync::mpsc::channel(1);
    if let Some(disk) = disk {
        let watch = move || found.try_send(disk.until_exceeded());
        if let Err(cause) = std::thread::Builder::new().spawn(watch) {
            tree.end(orders, Duration::ZERO)?;
            return Err(cause).context("a keeper cannot watch the disk");
        }
    }
    report(control, &KeeperReport::Started);
    let excess = runtime.block_on(async {
        while tree.reap() && tree.exit.is_none() {
            tokio::select! {
                _ = child.recv() => continue,
                _ = host.read_u8() => break,
                _ = term.recv() => break,
                _ = interrupt.recv() => break,
                _ = hangup.recv() => break,
                Some(excess) = exceeded.recv() => return Some(excess),
            }
        }
        None
    });
    match excess {
        Some(excess) => tree.end(orders, Duration::ZERO).map(|_| excess),
        None => tree.end(orders, GRACE),
    }
}

/// Leaves the pipes to the program, so that the host sees when it closes one.
pub(super) fn release_streams(nowhere: &std::fs::File) {
    // Should this fail, they close when the keeper ends.
    let _ = (
        nix::unistd::dup2_stdin(nowhere),
        nix::unistd::dup2_stdout(nowhere),
        nix::unistd::dup2_stderr(nowhere),
    );
}

struct ProcessTree {
    program: Pid,
    exit: Option<Exit>,
}

impl ProcessTree {
    /// Collects the children that have ended, and tells whether any is left.
    #[allow(unsafe_code)]
    fn reap(&mut self) -> bool {
        loop {
            let mut status = 0;
            // Nix's wrapper loses a child that a real-time signal ended.
            // SAFETY: `status` outlives the call.
            match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
                -1 => return false,
                0 => return true,
                pid if pid != self.program.as_raw() || self.exit.is_some() => {}
                _ if libc::WIFEXITED(status) => {
                    self.exit = Some(Exit::Code(libc::WEXITSTATUS(status)))
                }
                _ => self.exit = Some(Exit::Signal(libc::WTERMSIG(status))),
            }
        }
    }

    /// A scan for descendants can miss one that forks and exits. Orphans come
    /// to the keeper, so only "no child is left" proves that the tree is gone.
    fn end(mut self, orders: &KeeperOrders, grace: Duration) -> Result<Exit> {
        let start = Instant::now();
        let signal_all = |signal| os::signal_marked(orders.mark, signal).unwrap_or_default();
        if self.reap() || !os::ADOPTS_ORPHANS {
            if grace.is_zero() {
                // A harness that hears TERM, or sees its tool die, would give the turn an end of its own.
                os::kill_children(self.exit.is_none().then_some(self.program));
            } else {
                signal_all(Signal::SIGTERM);
            }
            while self.reap() && start.elapsed() < grace {
                std::thread::sleep(Duration::from_millis(2));
            }
            signal_all(Signal::SIGKILL);
        }
        while self.reap() {
            if start.elapsed() > KILL_LIMIT {
                return Err(Error::system("a process cannot be ended"));
            }
            os::kill_children(self.exit.is_none().then_some(self.program));
            std::thread::sleep(Duration::from_micros(100));
        }
        Ok(self.exit.unwrap_or(Exit::Lost))
    }
}
