//! The signals that end a command that would otherwise go on.

use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::model::{Context, Result};
use crate::service::Process;

/// Sends the log to standard error, and resolves at SIGINT or SIGTERM. SIGHUP is
/// left alone, since listening for it would undo `nohup`.
pub(super) fn begin_serving() -> Result<impl Future<Output = ()>> {
    begin_logging();
    any_of(&[SignalKind::interrupt(), SignalKind::terminate()])
}

/// The same for the service, which SIGINT stops at once and SIGTERM after a drain.
pub(super) fn begin_hosting() -> Result<Process> {
    begin_logging();
    let process = Process::default();
    for (kind, token) in [
        (SignalKind::interrupt(), process.stop.clone()),
        (SignalKind::terminate(), process.drain.clone()),
    ] {
        let signalled = any_of(&[kind])?;
        tokio::spawn(async move {
            signalled.await;
            token.cancel();
        });
    }
    Ok(process)
}

fn begin_logging() {
    // Libraries remark on every connection.
    let wanted = Targets::new().with_default(Level::WARN).with_target("beehive", Level::INFO);
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .finish()
        .with(wanted)
        .init();
}

/// Resolves at SIGINT, SIGTERM or SIGHUP, for a command that has a temporary host to remove.
pub(super) fn interruption() -> Result<impl Future<Output = ()>> {
    any_of(&[SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()])
}

/// Listens from now on, not from the first poll.
fn any_of(kinds: &[SignalKind]) -> Result<impl Future<Output = ()> + use<>> {
    let listen = |kind: &SignalKind| signal(*kind).context("cannot listen for signals");
    let mut signals = kinds.iter().map(listen).collect::<Result<Vec<_>>>()?;
    Ok(async move {
        select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    })
}
