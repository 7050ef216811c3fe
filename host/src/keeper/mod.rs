//! Owns one process tree from its start to the end of its last descendant.
//!
//! A [`Launcher`] starts this binary again as `beehive keeper`, which starts
//! the program, adopts whatever that leaves behind, and ends it all when asked
//! or when the host dies. Every process of the tree carries a [`Mark`], by
//! which it is found if the keeper itself is killed. `docs/sandbox.md` says
//! what a [`Sandbox`] holds back.

mod confinement;
mod descriptors;
mod disk;
mod launcher;
#[cfg(any(target_os = "macos", test))]
#[cfg_attr(not(target_os = "macos"), allow(dead_code, reason = "it is only tested here"))]
mod lineage;
mod mark;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
mod ports;
mod support;
mod sweep;
mod tail;
mod tree;
mod wire;

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::path::PathBuf;

use nix::sys::signal::Signal;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

pub use confinement::{Confinement, exposes};
pub use descriptors::withhold_descriptors;
pub use disk::disk_space;
pub use launcher::{Keeper, Launcher, Output, Pipes};
pub use mark::Mark;
pub(crate) use os::release_cgroup;
pub use ports::{PORT_LIMIT, PendingListener, Port};
pub use support::{confinement, lacks_namespaces};
pub use sweep::sweep;
pub use tail::Tail;
pub use tree::main;

use crate::model::Result;

/// What a keeper runs.
#[derive(Clone, Debug)]
pub struct Spec {
    /// An absolute path.
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// The whole environment.
    pub env: Vec<(String, SecretString)>,
    pub cwd: PathBuf,
    pub mark: Mark,
    /// Applied as far as [`confinement`] says.
    pub sandbox: Option<Sandbox>,
}

impl Spec {
    /// Adds to [`Sandbox::ports`].
    pub fn serve(&mut self, port: Port) {
        self.sandbox.get_or_insert_default().ports.push(port);
    }

    /// Chooses [`Sandbox::own_port`], and names it in the variable `BEEHIVE_PORT`.
    pub fn give_own_port(&mut self) -> Result<()> {
        let number = Port::any()?.0.number();
        self.sandbox.get_or_insert_default().own_port = Some(number);
        self.env.push(("BEEHIVE_PORT".into(), number.to_string().into()));
        Ok(())
    }

    /// Sets [`Sandbox::host_network`].
    pub fn use_host_network(&mut self) {
        self.sandbox.get_or_insert_default().host_network = true;
    }
}

/// What a program may reach besides itself and the system's folders. A path
/// may be a file, and may lie inside the state folder.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sandbox {
    /// Each must exist, and lead through no link, since an agent could have planted one.
    pub write: Vec<PathBuf>,
    /// Read and execute. Those that are missing are passed over.
    pub read: Vec<PathBuf>,
    /// Sockets that the host listens on already.
    pub sockets: Vec<PathBuf>,
    /// All that it can reach of any network. The keeper is told only their numbers.
    #[serde(skip)]
    pub ports: Vec<Port>,
    /// A free port at which it can reach a server of its own, even without namespaces.
    pub own_port: Option<u16>,
    /// It shares the host's whole network instead. Never for a program that a model steers.
    pub host_network: bool,
    /// The bytes that it may write to a disk. It is ended past that, or if it is filling the
    /// disk. This holds also on a system that has no sandbox.
    pub disk_limit: Option<u64>,
}

/// How a program ended. Its descendants have ended too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// The keeper was killed, and the host ended the tree.
    Lost,
    /// It wrote more than [`Sandbox::disk_limit`].
    OverDiskLimit,
    /// It went on writing to a disk that was nearly full.
    FilledDisk,
}

impl Exit {
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }
}

/// Reads after the program's name, as in "the harness exited with status 1".
impl Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(number) => write!(
                f,
                "was ended by {}",
                Signal::try_from(number).map_or("a signal", Signal::as_str)
            ),
            Self::Lost => f.write_str("was ended because its keeper died"),
            Self::OverDiskLimit => {
                f.write_str("was ended for writing past the limit `worker-disk`")
            }
            Self::FilledDisk => f.write_str("was ended because it was filling the disk"),
        }
    }
}
