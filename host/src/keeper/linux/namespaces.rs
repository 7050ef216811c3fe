//! Private PID, mount and IPC namespaces, whose root holds only what a view grants.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getegid, geteuid, pivot_root};

use super::network;
use super::view::{FileView, PathAccess, PathGrant, open};
use crate::model::{Context, Result};

/// The new root is built over a folder that every system has. Its devices are open by then.
const STAGE: &str = "/dev";
const NONE: Option<&str> = None;

/// Tries it, since systems forbid namespaces in many ways and at different steps.
#[allow(unsafe_code)]
pub(super) fn permitted() -> bool {
    let maps = identity_maps();
    let in_child = |attempt: &dyn Fn() -> bool| {
        // SAFETY: the child makes system calls alone, with no allocation or lock, and then exits.
        match unsafe { fork() } {
            Ok(ForkResult::Parent { child }) => succeeds(child),
            // SAFETY: it ends the process at once.
            Ok(ForkResult::Child) => unsafe { libc::_exit(i32::from(!attempt())) },
            Err(_) => false,
        }
    };
    let mounts = || mount_proc(Path::new("/proc")).is_ok() && pivot_permitted();
    in_child(&|| separate(&maps).is_ok() && network::separate().is_ok() && in_child(&mounts))
}

fn pivot_permitted() -> bool {
    mount_memory(Path::new(STAGE), "mode=755").is_ok() && pivot_root(STAGE, STAGE).is_ok()
}

/// Returns in the first process of new namespaces, whose end is the end of all
/// in them. The calling process waits for it, and exits.
#[allow(unsafe_code)]
pub(super) fn enter() -> Result<()> {
    let failed = "cannot enter private namespaces";
    let nowhere = File::open("/dev/null").context(failed)?;
    separate(&identity_maps()).context(failed)?;
    // SAFETY: the keeper has one thread.
    if let ForkResult::Parent { child } = unsafe { fork() }.context(failed)? {
        crate::keeper::tree::release_streams(&nowhere);
        std::process::exit(i32::from(!succeeds(child)));
    }
    prctl::set_pdeathsig(Signal::SIGKILL).context(failed)
}

/// A child that is stopped is continued, since only it can end its tree in good order.
fn succeeds(child: Pid) -> bool {
    loop {
        match waitpid(child, Some(WaitPidFlag::WUNTRACED)) {
            Err(Errno::EINTR) => {}
            Ok(WaitStatus::Stopped(..)) => _ = kill(child, Signal::SIGCONT),
            status => return matches!(status, Ok(WaitStatus::Exited(_, 0))),
        }
    }
}

/// Keeps the user and group what they are.
fn identity_maps() -> [(&'static str, String); 3] {
    [
        ("/proc/self/setgroups", "deny".into()),
        ("/proc/self/uid_map", format!("{0} {0} 1", geteuid())),
        ("/proc/self/gid_map", format!("{0} {0} 1", getegid())),
    ]
}

fn separate(maps: &[(&str, String)]) -> io::Result<()> {
    let kinds = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC;
    // Root needs no user namespace, and without one still sees who owns each file.
    if unshare(kinds).is_err() {
        unshare(kinds | CloneFlags::CLONE_NEWUSER)?;
        prctl::set_dumpable(true)?;
        for (path, map) in maps {
            File::options().write(true).open(path)?.write_all(map.as_bytes())?;
        }
    }
    Ok(mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?)
}

enum Place<'a> {
    Bind(&'a PathGrant),
    /// A folder that shows only what is placed in it, and is then made read-only.
    Empty,
    /// A file that reads as nothing.
    Blank(&'a PathGrant),
    Symlink(&'a Path),
    /// A folder in memory, of this many bytes.
    Scratch(u64),
    Processes,
    Terminals,
}

/// Replaces the root. All but the folders to write in is read-only, which also forbids `chmod`.
pub(super) fn show_only(view: &FileView, disk_limit: Option<u64>) -> Result<()> {
    let memory = nix::sys::sysinfo::sysinfo().context("cannot measure the memory")?.ram_total();
    let scratch_size = disk_limit.unwrap_or(u64::MAX).min(memory / 4);
    let mut to_seal = Vec::new();
    for (path, place) in plan(view, scratch_size) {
        let at = Path::new(STAGE).join(path.strip_prefix("/").unwrap_or(&path));
        let placed = put(&at, &place, &mut to_seal);
        placed.context(format_args!("cannot put {} in the sandbox", path.display()))?;
    }
    let finish = || {
        to_seal.iter().try_for_each(|folder| seal(folder, 0))?;
        std::env::set_current_dir(STAGE)?;
        pivot_root(".", ".")?;
        umount2(".", MntFlags::MNT_DETACH)?;
        std::env::set_current_dir("/")
    };
    finish().context("cannot enter the sandbox")
}

/// What goes where, parents first.
fn plan(view: &FileView, scratch_size: u64) -> Vec<(PathBuf, Place<'_>)> {
    let mut places = vec![
        ("/".into(), Place::Empty),
        ("/proc".into(), Place::Processes),
        ("/tmp".into(), Place::Scratch(scratch_size)),
        ("/dev".into(), Place::Empty),
        ("/dev/shm".into(), Place::Scratch(scratch_size)),
        ("/dev/pts".into(), Place::Terminals),
    ];
    let standard = [
        ("/dev/ptmx", "pts/ptmx"),
        ("/dev/fd", "/proc/self/fd"),
        ("/dev/stdin", "fd/0"),
        ("/dev/stdout", "fd/1"),
        ("/dev/stderr", "fd/2"),
    ];
    places.extend(standard.map(|(path, target)| (path.into(), Place::Symlink(Path::new(target)))));
    let under = |access, path: &Path| {
        view.grants.iter().any(|grant| {
            grant.access == access && path != grant.path && path.starts_with(&grant.path)
        })
    };
    // The way to a grant is no scratch space, where a write would seem to work and be lost.
    let ways = view.grants.iter().flat_map(|grant| grant.path.ancestors().skip(1));
    let mut ways: Vec<_> = ways.filter(|way| way.parent() == Some(Path::new("/tmp"))).collect();
    ways.sort();
    ways.dedup();
    if view.grants.iter().all(|grant| grant.path != Path::new("/tmp")) {
        places.extend(ways.into_iter().map(|way| (way.into(), Place::Empty)));
    }
    // Of two grants for one path, the one to write in comes last and so lies on top.
    places.extend(view.grants.iter().rev().map(|grant| (grant.path.clone(), Place::Bind(grant))));
    let null = view.grants.iter().find(|grant| grant.path == Path::new("/dev/null"));
    for hidden in
        view.state.iter().chain(&view.private).filter(|hidden| under(PathAccess::Read, hidden))
    {
        let place = if hidden.is_dir() { Some(Place::Empty) } else { null.map(Place::Blank) };
        places.extend(place.map(|place| (hidden.clone(), place)));
    }
    places.extend(view.links.iter().map(|link| (link.path.clone(), Place::Symlink(&link.target))));
    // These are there already, and an agent could swap a link in while the keeper works among them.
    places.retain(|(path, _)| !under(PathAccess::Write, path));
    places.sort_by(|(one, _), (other, _)| one.cmp(other));
    places
}

fn put(at: &Path, place: &Place, to_seal: &mut Vec<File>) -> io::Result<()> {
    if at.symlink_metadata().is_err() {
        std::fs::create_dir_all(at.parent().unwrap_or(at))?;
        match place {
            Place::Symlink(target) => std::os::unix::fs::symlink(target, at)?,
            Place::Bind(grant) if !grant.file.metadata()?.is_dir() => drop(File::create(at)?),
            // It lies in a hidden folder.
            Place::Blank(_) => return Ok(()),
            _ => std::fs::create_dir(at)?,
        }
    }
    match place {
        Place::Symlink(_) => {}
        Place::Bind(grant) | Place::Blank(grant) => {
            let source = format!("/proc/self/fd/{}", grant.file.as_raw_fd());
            mount(Some(source.as_str()), at, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
            if grant.access != PathAccess::Write {
                seal(&open(at)?, libc::AT_RECURSIVE)?;
            }
        }
        Place::Empty => {
            mount_memory(at, "mode=755")?;
            // So that a grant of `/` does not copy the stage into itself.
            mount(NONE, at, NONE, MsFlags::MS_UNBINDABLE, NONE)?;
            to_seal.push(open(at)?);
        }
        Place::Scratch(size) => mount_memory(at, &format!("mode=1777,size={size}"))?,
        Place::Processes => mount_proc(at)?,
        Place::Terminals => {
            let flags = MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC;
            mount(
                Some("devpts"),
                at,
                Some("devpts"),
                flags,
                Some("newinstance,ptmxmode=0666,mode=620"),
            )?;
        }
    }
    Ok(())
}

fn mount_memory(at: &Path, options: &str) -> nix::Result<()> {
    mount(Some("tmpfs"), at, Some("tmpfs"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV, Some(options))
}

fn mount_proc(at: &Path) -> nix::Result<()> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC | MsFlags::MS_RDONLY;
    mount(Some("proc"), at, Some("proc"), flags, NONE)
}

/// Makes a mount read-only. Unlike a remount, this can reach the mounts beneath it.
#[allow(unsafe_code)]
fn seal(mounted: &File, flags: i32) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let descriptor = mounted.as_raw_fd();
    let flags = flags | libc::AT_EMPTY_PATH;
    let size = size_of_val(&change);
    // SAFETY: the descriptor is open, the path is a C string, and `change` has the given size.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_mount_setattr, descriptor, c"".as_ptr(), flags, &change, size)
    })?;
    Ok(())
}
