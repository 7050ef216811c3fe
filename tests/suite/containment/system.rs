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
    /// Root becomes `nobody`; any other user stays who they are.
    pub unprivileged: bool,
    /// Calls that fail, as a container's filter makes them.
    pub forbidden: &'static [i64],
}

pub const NO_NAMESPACES: &[i64] = &[libc::SYS_unshare];

/// Makes a test of each named system from the async function `$test`.
#[macro_export]
macro_rules! on_systems {
    ($test:ident: $($system:ident),+) => {
        mod $test {$(
            #[tokio::test]
            async fn $system() {
                let name = concat!(module_path!(), "::", stringify!($system));
                if $crate::containment::system::System::named(stringify!($system)).is_here(name) {
                    super::$test().await;
                }
            }
        )+}
    };
}

impl System {
    pub fn named(name: &str) -> Self {
        let (unprivileged, forbidden) = match name {
            "as_is" => (false, &[][..]),
            "without_namespaces" => (false, NO_NAMESPACES),
            "without_landlock" => (false, &[libc::SYS_landlock_create_ruleset][..]),
            "unprivileged" => (true, &[][..]),
            "unprivileged_without_namespaces" => (true, NO_NAMESPACES),
            _ => panic!("there is no system {name}"),
        };
        Self { unprivileged, forbidden }
    }

    /// Whether the caller is to run `test`. If not, it has passed in another process.
    pub fn is_here(self, test: &'static str) -> bool {
        if std::env::var_os(INSIDE).is_some() || (!self.unprivileged && self.forbidden.is_empty()) {
            return true;
        }
        // A filter and a mount namespace belong to one thread and its children.
        let output =
            std::thread::spawn(move || self.command(test).output().unwrap()).join().unwrap();
        let text =
            String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && text.contains(" 1 passed"), "{text}");
        false
    }

    fn command(self, test: &str) -> Command {
        let tests = std::env::current_exe().unwrap();
        let mut command = Command::new(&tests);
        command.args(["--exact", test.split_once("::").unwrap().1]).env(INSIDE, "1");
        if self.unprivileged && nix::unistd::geteuid().is_root() {
            let inside = repository().read_dir().unwrap().map(|entry| entry.unwrap().path());
            open_the_way(
                inside.filter(|path| path.is_dir()).chain([tests, BEEHIVE.into()]).collect(),
            );
            command
                .uid(NOBODY)
                .gid(NOBODY)
                .current_dir("/")
                .env("HOME", "/nonexistent")
                .env("TMPDIR", "/tmp");
        }
        if !self.forbidden.is_empty() {
            let rules = self.forbidden.iter().map(|call| (*call, Vec::new())).collect();
            let (refuse, machine) =
                (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH);
            let filter = SeccompFilter::new(
                rules,
                SeccompAction::Allow,
                refuse,
                machine.try_into().unwrap(),
            );
            seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        }
        command
    }
}

/// A checkout may lie in root's home. This thread then gets a view of that folder which shows `paths` to all.
fn open_the_way(paths: Vec<PathBuf>) {
    let is_closed = |folder: &&Path| folder.metadata().is_ok_and(|about| about.mode() & 1 == 0);
    let closed = |path: &Path| path.ancestors().skip(1).filter(is_closed).last().map(PathBuf::from);
    let paths: Vec<_> = paths.into_iter().filter_map(|path| Some((closed(&path)?, path))).collect();
    if paths.is_empty() {
        return;
    }
    let none = None::<&str>;
    unshare(CloneFlags::CLONE_NEWNS).unwrap();
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).unwrap();
    let files: Vec<_> = paths.iter().map(|(_, path)| File::open(path).unwrap()).collect();
    for ((folder, path), file) in paths.iter().zip(files) {
        if closed(path).is_some() {
            mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))
                .unwrap();
        }
        if file.metadata().unwrap().is_dir() {
            std::fs::create_dir_all(path).unwrap();
        } else if !path.exists() {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            File::create(path).unwrap();
        }
        let source = format!("/proc/self/fd/{}", file.as_raw_fd());
        mount(Some(source.as_str()), path, none, MsFlags::MS_BIND | MsFlags::MS_REC, none).unwrap();
    }
}
