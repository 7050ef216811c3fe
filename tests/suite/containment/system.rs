//! Runs a test again as another kind of user, or on a stricter system.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::libc;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::{BEEHIVE, repository};

const NOBODY: u32 = 65534;
const INSIDE: &str = "BEEHIVE_TEST_RERUN";

#[derive(Clone, Copy)]
pub struct System {
    /// Root becomes `nobody`, in a network of its own; any other user stays who they are.
    pub unprivileged: bool,
    /// Calls that fail, as a container's filter makes them.
    pub forbidden: &'static [i64],
    /// The test is root of its own mounts and network.
    pub apart: bool,
}

pub const NO_NAMESPACES: &[i64] = &[libc::SYS_unshare];

/// Makes a test of each named system from the async function `$test`. After `in_sandbox`,
/// they are ignored where `host/build.rs` found no sandbox, and fail without one otherwise.
#[macro_export]
macro_rules! on_systems {
    ($test:ident: $($system:ident),+) => {
        mod $test {$(
            #[tokio::test]
            async fn $system() {
                $crate::on_systems!(@run $test $system);
            }
        )+}
    };
    (in_sandbox $test:ident: $($system:ident),+) => {
        mod $test {$(
            #[tokio::test]
            #[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
            async fn $system() {
                $crate::on_systems!(@run $test $system $crate::support::require_sandbox());
            }
        )+}
    };
    (@run $test:ident $system:ident $($check:expr)?) => {
        let name = concat!(module_path!(), "::", stringify!($system));
        if $crate::containment::system::System::named(stringify!($system)).is_here(name) {
            // Not earlier: a process examines its system once, and only now is that the named one.
            $($check;)?
            super::$test().await;
        }
    };
}

impl System {
    pub fn named(name: &str) -> Self {
        let (unprivileged, forbidden) = match name {
            "as_is" | "apart" => (false, &[][..]),
            "without_namespaces" | "apart_without_namespaces" => (false, NO_NAMESPACES),
            "without_landlock" => (false, &[libc::SYS_landlock_create_ruleset][..]),
            "unprivileged" | "apart_unprivileged" => (true, &[][..]),
            "unprivileged_without_namespaces" => (true, NO_NAMESPACES),
            _ => panic!("there is no system {name}"),
        };
        Self { unprivileged, forbidden, apart: name.starts_with("apart") }
    }

    /// Whether the caller is to run `test`. If not, it has passed in another process.
    pub fn is_here(self, test: &'static str) -> bool {
        if std::env::var_os(INSIDE).is_some() {
            self.forbid();
            return true;
        }
        if !self.unprivileged && !self.apart && self.forbidden.is_empty() {
            return true;
        }
        // A mount namespace belongs to one thread and its children.
        let output =
            std::thread::spawn(move || self.command(test).output().unwrap()).join().unwrap();
        let text =
            String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && text.contains(" 1 passed"), "{text}");
        false
    }

    fn forbid(self) {
        let rules = self.forbidden.iter().map(|call| (*call, Vec::new())).collect();
        let refuse = SeccompAction::Errno(libc::EPERM as u32);
        let machine = std::env::consts::ARCH;
        let filter =
            SeccompFilter::new(rules, SeccompAction::Allow, refuse, machine.try_into().unwrap());
        seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter.unwrap()).unwrap())
            .unwrap();
    }

    fn command(self, test: &str) -> Command {
        let tests = std::env::current_exe().unwrap();
        let mut command = Command::new(if self.apart { Path::new("unshare") } else { &tests });
        if self.apart {
            command.args(["--user", "--map-root-user", "--mount", "--net"]).arg(&tests);
        }
        command.args(["--exact", test.split_once("::").unwrap().1]).env(INSIDE, "1");
        if self.unprivileged && nix::unistd::geteuid().is_root() {
            open_the_way(needed(tests));
            // The servers that it starts are then all that there is to reach.
            unshare(CloneFlags::CLONE_NEWNET).unwrap();
            let mut raise = Command::new("ip");
            raise.args(["link", "set", "lo", "up"]).env("PATH", "/usr/sbin:/sbin:/usr/bin:/bin");
            assert!(raise.status().unwrap().success());
            command
                .uid(NOBODY)
                .gid(NOBODY)
                .current_dir("/")
                .env("HOME", "/nonexistent")
                .env("TMPDIR", "/tmp");
        }
        command
    }
}

/// The binaries, and the real harnesses with their Node if those are installed. Parents come first.
fn needed(tests: PathBuf) -> Vec<PathBuf> {
    let within =
        |folder: &Path| folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut paths = vec![tests, BEEHIVE.into()];
    paths.extend(Path::new(BEEHIVE).with_file_name("examples/fake-harness").canonicalize());
    let installed = repository().join(".harnesses/installed");
    if let Ok(installs) =
        installed.metadata().and_then(|_| repository().join(".harnesses").canonicalize())
    {
        paths.extend([repository().join(".harnesses"), installs.clone()]);
        paths.extend(
            installs.join("bin/node").canonicalize().unwrap().ancestors().nth(2).map(PathBuf::from),
        );
        for current in within(&installs.join("managed")).map(|harness| harness.join("current")) {
            paths.extend(within(&current.canonicalize().unwrap()));
            paths.push(current);
        }
    }
    paths
}

/// Root's home and its installs are closed to others. This thread gets a view of
/// each such folder that has only `paths` in it, and is open.
fn open_the_way(paths: Vec<PathBuf>) {
    let is_closed = |folder: &&Path| folder.metadata().is_ok_and(|about| about.mode() & 1 == 0);
    let closed = |path: &Path| path.ancestors().skip(1).filter(is_closed).last().map(PathBuf::from);
    let paths: Vec<_> = paths.into_iter().filter(|path| closed(path).is_some()).collect();
    if paths.is_empty() {
        return;
    }
    let none = None::<&str>;
    unshare(CloneFlags::CLONE_NEWNS).unwrap();
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).unwrap();
    let opened: Vec<_> =
        paths.iter().map(|path| (path.read_link(), File::open(path).unwrap())).collect();
    for (path, (target, file)) in paths.iter().zip(opened) {
        if let Some(folder) = closed(path) {
            cover(&folder, "mode=755");
        }
        if path.symlink_metadata().is_ok() {
            continue;
        }
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let source = format!("/proc/self/fd/{}", file.as_raw_fd());
        let about = file.metadata().unwrap();
        match target {
            Ok(target) => std::os::unix::fs::symlink(target, path).unwrap(),
            _ if about.mode() & 0o004 == 0 => {
                std::fs::write(path, std::fs::read(source).unwrap()).unwrap()
            }
            _ => {
                if about.is_dir() { std::fs::create_dir(path) } else { std::fs::write(path, "") }
                    .unwrap();
                mount(Some(source.as_str()), path, none, MsFlags::MS_BIND | MsFlags::MS_REC, none)
                    .unwrap();
            }
        }
    }
}

/// Puts an empty file system over `folder`, for a caller with mounts of its own.
pub fn cover(folder: &Path, options: &str) {
    mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::empty(), Some(options)).unwrap();
}
