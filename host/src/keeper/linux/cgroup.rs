//! Memory and process limits for each tree, where the host has a cgroup to itself.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::keeper::Mark;
use crate::model::{Context, Result};

/// Processes and threads in one tree.
const TASK_LIMIT: u32 = 4096;
/// One tree's share of the host's memory.
const MEMORY_PERCENT: u64 = 75;

static DELEGATED: LazyLock<Option<Delegated>> = LazyLock::new(|| {
    let delegated = Delegated::claim();
    delegated
        .inspect_err(|why| tracing::info!("agents have no memory or process limit: {why}"))
        .ok()
});

struct Delegated {
    folder: PathBuf,
    memory: u64,
}

impl Delegated {
    fn claim() -> io::Result<Self> {
        let membership = std::fs::read_to_string("/proc/self/cgroup")?;
        let own = membership.lines().find_map(|line| line.strip_prefix("0::/"));
        let folder = Path::new("/sys/fs/cgroup")
            .join(own.ok_or_else(|| io::Error::other("there is no cgroup v2"))?);
        let read = |name| std::fs::read_to_string(folder.join(name)).unwrap_or_default();
        let controllers = read("cgroup.controllers");
        let offered = ["memory", "pids"]
            .iter()
            .all(|name| controllers.split_whitespace().any(|one| one == *name));
        if !offered || read("cgroup.procs").trim() != std::process::id().to_string() {
            return Err(io::Error::other("no cgroup is delegated to this process alone"));
        }
        let installed = nix::sys::sysinfo::sysinfo()?.ram_total();
        let memory = read("memory.max").trim().parse().unwrap_or(installed).min(installed) / 100
            * MEMORY_PERCENT;
        // A cgroup that hands controllers down can hold no process itself.
        std::fs::create_dir_all(folder.join("host"))?;
        join(&folder.join("host"))?;
        std::fs::write(folder.join("cgroup.subtree_control"), "+memory +pids")?;
        Ok(Self { folder, memory })
    }
}

/// Undoes the claim, so that a program that takes over this process can make its own. No tree may be left.
pub(crate) fn release_cgroup() {
    let Some(Some(Delegated { folder, .. })) = LazyLock::get(&DELEGATED) else { return };
    let released = std::fs::write(folder.join("cgroup.subtree_control"), "-memory -pids");
    if let Err(cause) = released.and_then(|()| join(folder)) {
        tracing::warn!("cannot give the cgroup back: {cause}");
    }
}

/// One tree's cgroup, removed when this is dropped.
pub(crate) struct Cgroup(PathBuf);

impl Cgroup {
    pub(crate) fn create(mark: Mark) -> Result<Option<Self>> {
        let create = |delegated: &Delegated| {
            let cgroup = Self(delegated.folder.join(format!("tree-{:x}", mark.0)));
            std::fs::create_dir(&cgroup.0)?;
            std::fs::write(cgroup.0.join("memory.max"), delegated.memory.to_string())?;
            std::fs::write(cgroup.0.join("pids.max"), TASK_LIMIT.to_string())?;
            io::Result::Ok(cgroup)
        };
        DELEGATED
            .as_ref()
            .map(create)
            .transpose()
            .context("cannot set the memory and process limits")
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // One that is still in use goes with the service's own.
        let _ = std::fs::remove_dir(&self.0);
    }
}

pub(super) fn join(cgroup: &Path) -> io::Result<()> {
    std::fs::write(cgroup.join("cgroup.procs"), "0")
}
