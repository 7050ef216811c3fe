//! What the host and a keeper tell each other: lines of JSON on a socket pair.
//! The host sends one [`KeeperOrders`]. The end of its stream, whether it asked for
//! that or died, means "stop". Ahead of its reports, a keeper may send listeners.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::disk::DiskLimit;
use super::{Exit, Mark, Sandbox};
use crate::model::Error;

/// The keeper's end of the socket pair.
pub(super) const CONTROL: RawFd = 3;

/// What a keeper is to run, and how.
#[derive(Serialize, Deserialize)]
pub(super) struct KeeperOrders {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
    /// This tree's own.
    pub mark: Mark,
    pub sandbox: Option<Sandbox>,
    /// The numbers of the sandbox's ports.
    pub ports: Vec<u16>,
    pub disk: Option<DiskLimit>,
    /// State folders, of which the sandbox shows only what it grants.
    pub hidden: Vec<PathBuf>,
    /// The host decides, so that a keeper fails rather than hold less than was promised.
    pub namespaces: bool,
    pub cgroup: Option<PathBuf>,
    /// The program shares the caller's terminal, and so its process group.
    pub interactive: bool,
}

/// What a keeper tells its host.
#[derive(Serialize, Deserialize)]
pub(super) enum KeeperReport {
    Started,
    Failed(Error),
    /// Sent when no descendant is left.
    Ended(Exit),
}
