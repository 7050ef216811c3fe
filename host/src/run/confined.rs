//! The one way in which a program is set up to run for an agent.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use secrecy::SecretString;

use super::HostContext;
use crate::keeper::{Port, Sandbox, Spec};
use crate::model::catalog::limits::Limit;

/// A program that runs under a keeper, in a sandbox. It has no variables but those that it
/// is given, and reaches only its home and what is added here. It has no network.
pub struct ConfinedProcess {
    program: PathBuf,
    args: Vec<OsString>,
    env: Vec<(String, SecretString)>,
    home: PathBuf,
    sandbox: Sandbox,
}

impl ConfinedProcess {
    /// `home` is its HOME and its TMPDIR. It starts there too, never in a workspace, since
    /// programs run hooks that they find where they start, and an agent can plant them.
    pub fn new(
        program: PathBuf,
        args: impl IntoIterator<Item = impl Into<OsString>>,
        home: &Path,
    ) -> Self {
        let process = Self {
            program,
            args: args.into_iter().map(Into::into).collect(),
            env: Vec::new(),
            home: home.into(),
            sandbox: Sandbox { write: vec![home.into()], ..Sandbox::default() },
        };
        process.variables(["HOME", "TMPDIR"].map(|name| (name, home.display().to_string())))
    }

    /// Each replaces an earlier one of its name.
    pub fn variables(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<SecretString>)>,
    ) -> Self {
        for (name, value) in variables {
            let name = name.into();
            self.env.retain(|(known, _)| *known != name);
            self.env.push((name, value.into()));
        }
        self
    }

    pub fn writing(mut self, folders: impl IntoIterator<Item = PathBuf>) -> Self {
        self.sandbox.write.extend(folders);
        self
    }

    pub fn reading(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.sandbox.read.extend(paths);
        self
    }

    /// Lets it connect to these sockets of the host.
    pub fn connecting(mut self, sockets: &[PathBuf]) -> Self {
        self.sandbox.sockets.extend_from_slice(sockets);
        self
    }

    /// Lets it connect to these loopback ports, which the host serves.
    pub fn serving(mut self, ports: impl IntoIterator<Item = Port>) -> Self {
        self.sandbox.ports.extend(ports);
        self
    }

    /// Gives it the host's whole network. Never for a program that a model steers.
    pub fn on_host_network(mut self) -> Self {
        self.sandbox.host_network = true;
        self
    }

    pub fn spec(self, context: &HostContext) -> Spec {
        let Self { program, args, env, home, mut sandbox } = self;
        sandbox.disk_limit = Some(context.limits().get(Limit::WorkerDisk) << 20);
        Spec { program, args, env, cwd: home, mark: context.mark, sandbox: Some(sandbox) }
    }
}
