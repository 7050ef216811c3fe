//! Turns a sandbox's paths into the files that they mean now.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};

use crate::keeper::Sandbox;
use crate::keeper::wire::KeeperOrders;
use crate::model::{Context, Error, Result};
use crate::store::Layout;

const SYSTEM: &[&str] = &[
    "/bin",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/opt",
    "/sbin",
    "/usr",
    "/nix/store",
    "/run/current-system",
    "/sys/devices/system/cpu",
    "/var/lib/ca-certificates",
    // A link, on most systems. The resolvers that replace its target have their folders shown whole.
    "/etc/resolv.conf",
    "/run/resolvconf",
    "/run/systemd/resolve",
];
const DEVICES: &[&str] =
    &["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];
/// As the kernel's.
const LINK_LIMIT: usize = 40;

/// What a program may do with a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PathAccess {
    Read,
    Write,
    Socket,
    Device,
}

/// A path that the sandbox lets a program reach.
pub(super) struct PathGrant {
    /// Free of links.
    pub path: PathBuf,
    pub access: PathAccess,
    /// Held open, so that nothing can be swapped in after the checks.
    pub file: File,
}

/// A symbolic link that the sandbox shows.
#[derive(PartialEq, Eq)]
pub(super) struct Symlink {
    pub path: PathBuf,
    pub target: PathBuf,
}

/// The files that a sandboxed program sees.
pub(super) struct FileView {
    pub grants: Vec<PathGrant>,
    /// Those on the way to a grant.
    pub links: Vec<Symlink>,
    /// State folders, hidden even under a grant.
    pub state: Vec<PathBuf>,
    /// What root could read in `/etc` merely by owning it.
    pub private: Vec<PathBuf>,
}

impl FileView {
    pub(super) fn resolve(orders: &KeeperOrders, sandbox: &Sandbox) -> Result<Self> {
        let state = orders.hidden.iter().flat_map(|folder| folder.canonicalize()).collect();
        let mut view = Self { grants: Vec::new(), links: Vec::new(), state, private: Vec::new() };
        let trusted: Vec<_> = orders.hidden.iter().flat_map(|folder| links_to(folder)).collect();
        let read = SYSTEM
            .iter()
            .map(Path::new)
            .chain(sandbox.read.iter().chain([&orders.program]).map(Path::new));
        let wanted = (sandbox.write.iter().map(|path| (path.as_path(), PathAccess::Write)))
            .chain(sandbox.sockets.iter().map(|path| (path.as_path(), PathAccess::Socket)))
            .chain(read.filter(|path| path.exists()).map(|path| (path, PathAccess::Read)))
            .chain(
                DEVICES
                    .iter()
                    .map(Path::new)
                    .filter(|path| path.exists())
                    .map(|path| (path, PathAccess::Device)),
            );
        for (given, access) in wanted {
            let failed = format!("cannot give the sandbox {}", given.display());
            let path = given.canonicalize().context(&failed)?;
            let links = links_to(given);
            view.check(given, &path, access, links.iter().any(|link| !trusted.contains(link)))?;
            view.grants.push(PathGrant { file: open(&path).context(&failed)?, path, access });
            view.links.extend(links);
        }
        if nix::unistd::geteuid().is_root() {
            find_private(Path::new("/etc"), &mut view.private);
            view.private.retain(|path| view.grants.iter().all(|grant| grant.path != *path));
        }
        Ok(view)
    }

    fn check(&self, given: &Path, path: &Path, access: PathAccess, linked: bool) -> Result<()> {
        let refuse = |why: String| {
            let hint = "run `beehive workspace add NAME DIR` with the real path of a folder outside the state folder";
            Err(Error::refused(format!("cannot give the sandbox {}: {why}", given.display()), hint))
        };
        let mut guarded = access == PathAccess::Write;
        for state in &self.state {
            if path == state || (access != PathAccess::Read && state.starts_with(path)) {
                return refuse("it would expose the state folder".into());
            }
            guarded |= path.starts_with(state) && !path.starts_with(Layout::at(state)?.harnesses());
        }
        if guarded && linked {
            refuse(format!("a link leads it to {}", path.display()))
        } else {
            Ok(())
        }
    }
}

/// A handle on the file at exactly this path.
pub(super) fn open(path: &Path) -> nix::Result<File> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    openat2(AT_FDCWD, path, how).map(File::from)
}

/// Every link that the kernel follows on its way to `path`.
fn links_to(path: &Path) -> Vec<Symlink> {
    let mut links = Vec::new();
    let mut pending = vec![path.to_path_buf()];
    while let Some(path) = pending.pop().filter(|_| links.len() < LINK_LIMIT) {
        for step in path.ancestors() {
            if let (Ok(target), Some(Ok(folder)), Some(name)) =
                (step.read_link(), step.parent().map(Path::canonicalize), step.file_name())
            {
                pending.push(folder.join(&target));
                links.push(Symlink { path: folder.join(name), target });
            }
        }
    }
    links
}

/// Collects what other users may not read.
fn find_private(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.metadata() {
            Ok(about) if about.is_dir() && about.mode() & 0o001 != 0 => {
                find_private(&entry.path(), found)
            }
            Ok(about) if about.is_dir() || about.mode() & 0o004 == 0 => found.push(entry.path()),
            _ => {}
        }
    }
}
