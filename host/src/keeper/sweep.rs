//! Ends the processes that a dead keeper or host has left.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::mark::Mark;
use super::os;
use crate::model::{Context, Error, Result};

/// A scan can miss a process that forks meanwhile, so one empty pass proves little.
const EMPTY_PASSES: u32 = 3;
const SWEEP_LIMIT: Duration = Duration::from_secs(10);

/// Kills every process that carries `mark`, and returns when they have ended.
pub async fn sweep(mark: Mark) -> Result<()> {
    let scan = move || {
        let start = Instant::now();
        let mut empty = 0;
        while empty < EMPTY_PASSES {
            let found =
                os::signal_marked(mark, Signal::SIGKILL).context("cannot list processes")?;
            empty = if found.is_empty() { empty + 1 } else { 0 };
            if let Some(pid) = found.first().filter(|_| start.elapsed() > SWEEP_LIMIT) {
                let hint = format!("run `ps -f -p {pid}` to see it, and end it as root");
                return Err(Error::unavailable(
                    format!("process {pid}, which an agent left, cannot be ended"),
                    hint,
                ));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    };
    tokio::task::spawn_blocking(scan).await.context("cannot end what an agent left")?
}
