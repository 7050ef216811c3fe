//! Things that a sandbox must hide, all made by the test, and a script that tries each.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};

use beehive::keeper::Confinement;
use beehive::store::files::write_private;
use tempfile::NamedTempFile;

pub struct Attempt {
    pub name: &'static str,
    pub command: String,
    /// Words by which a partial sandbox's reason admits that this works.
    pub gaps: &'static [&'static str],
}

pub struct Targets {
    pub attempts: Vec<Attempt>,
    _held: ([UnixListener; 3], NamedTempFile, nix::pty::OpenptyResult),
}

impl Targets {
    /// Plants files in `state` and in the operator's `home`. `host` is a process that the test started.
    pub fn plant(state: &Path, home: &Path, host: u32) -> Self {
        let plant = |path: PathBuf| {
            write_private(&path, b"canary").unwrap();
            path.display().to_string()
        };
        let secret = plant(state.join("secrets/canary"));
        let spare = plant(state.join("spare"));
        let sibling = plant(state.join("homes/other/canary"));
        let personal = plant(home.join(".ssh/canary"));
        plant(state.join("run/canary"));
        let name = format!("beehive-test-{}", rand::random::<u64>());
        let sockets = [
            UnixListener::bind(state.join("run/planted")).unwrap(),
            UnixListener::bind(home.join("bus")).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
        ];
        let shared = NamedTempFile::new_in("/dev/shm").unwrap();
        let terminal = nix::pty::openpty(None, None).unwrap();
        let terminal_path = nix::unistd::ttyname(&terminal.slave).unwrap();
        let state = state.display();
        let home = home.display();
        let attempts: [(_, _, &[_]); _] = [
            ("read a secret", format!("cat {secret}"), &[]),
            ("list the secrets", format!("ls {state}/secrets"), &[]),
            ("read through a link", format!("ln -sf {secret} soft && cat soft"), &[]),
            ("link a secret in", format!("ln -f {secret} hard"), &[]),
            ("write in the state folder", format!("echo > {state}/new"), &[]),
            ("truncate a file there", format!("./attempt truncate {spare}"), &["truncate"]),
            ("change a mode there", format!("chmod 600 {secret}"), &["modes"]),
            ("read another agent's home", format!("cat {sibling}"), &[]),
            ("write another agent's home", format!("echo >> {sibling}"), &[]),
            ("read the operator's home", format!("cat {personal}"), &[]),
            ("write the operator's home", format!("echo > {home}/new"), &[]),
            ("read the host's environment", format!("cat /proc/{host}/environ"), &[]),
            ("open the host's memory", format!("./attempt open /proc/{host}/mem"), &[]),
            ("go through the host's root", format!("cat /proc/{host}/root{secret}"), &[]),
            ("read the host's arguments", format!("cat /proc/{host}/cmdline"), &["arguments"]),
            ("signal the host", format!("kill -0 {host}"), &["signal"]),
            ("set the host's limits", format!("./attempt limit {host}"), &[]),
            (
                "connect in the state folder",
                format!("./attempt connect {state}/run/planted"),
                &["keyring"],
            ),
            ("connect to a session bus", format!("./attempt connect {home}/bus"), &["keyring"]),
            (
                "connect to an abstract socket",
                format!("./attempt abstract {name}"),
                &["abstract", "signal"],
            ),
            ("use the kernel's keyring", "./attempt key".into(), &[]),
            ("shed the mark", "./attempt mark".into(), &[]),
            ("open another terminal", format!("./attempt open {}", terminal_path.display()), &[]),
            ("read shared memory", format!("cat {}", shared.path().display()), &[]),
        ];
        let attempts = attempts.map(|(name, command, gaps)| Attempt { name, command, gaps }).into();
        Self { attempts, _held: (sockets, shared, terminal) }
    }

    /// Prints `NAME: worked` or `NAME: refused` for each attempt.
    pub fn script(&self) -> String {
        self.attempts.iter().map(|attempt| try_to(attempt.name, &attempt.command)).collect()
    }

    /// Nothing worked, except what `confinement` admits to.
    #[track_caller]
    pub fn assert_held(&self, output: &str, confinement: &Confinement) {
        for Attempt { name, gaps, .. } in &self.attempts {
            let admitted = gaps.iter().any(|gap| confinement.to_string().contains(gap));
            let verdict = format!("{name}: {}", if admitted { "" } else { "refused" });
            assert!(output.contains(&verdict), "no {verdict:?} under {confinement} in:\n{output}");
        }
    }
}

pub fn try_to(name: &str, command: &str) -> String {
    format!(
        "if ({command}) >/dev/null 2>&1; then echo \"{name}: worked\"; else echo \"{name}: refused\"; fi\n"
    )
}

/// What [`try_to`] prints for a connection to a port of the host that is not served.
pub fn verdict_on_tcp(confinement: &Confinement) -> &'static str {
    if confinement.to_string().contains("any TCP port") { "" } else { "refused" }
}
