//! Keepers and the sandbox, with a shell for a harness.
#![cfg(target_os = "linux")]

mod apparmor;
mod disk;
mod keeper;
mod network;
pub mod processes;
mod sandbox;
pub mod system;
pub mod targets;

use std::path::PathBuf;

use beehive::keeper::{Launcher, Mark, Sandbox, Spec};
use beehive::model::Result;
use beehive::store::Layout;
use tempfile::TempDir;

use crate::support::{BEEHIVE, PATIENCE};

/// A state folder that holds one agent's workspace and home, beside the operator's home.
struct Place {
    folder: TempDir,
    mark: Mark,
    sandbox: Option<Sandbox>,
}

impl Place {
    /// The workspace has the `attempt` program.
    async fn new() -> Self {
        let mut place =
            Self { folder: tempfile::tempdir().unwrap(), mark: Mark::random(), sandbox: None };
        let write =
            vec![place.workspace(), place.path("state/homes/own"), place.path("state/tmp/own")];
        for folder in write.iter().chain([&place.path("user")]) {
            std::fs::create_dir_all(folder).unwrap();
        }
        place.sandbox = Some(Sandbox { write, ..Sandbox::default() });
        processes::build_attempt(&place.workspace()).await;
        place
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    fn workspace(&self) -> PathBuf {
        self.path("state/workspaces/own")
    }

    fn grants(&mut self) -> &mut Sandbox {
        self.sandbox.as_mut().unwrap()
    }

    fn launcher(&self) -> Launcher {
        Launcher::new(BEEHIVE.into()).hiding(&Layout::at(&self.path("state")).unwrap())
    }

    fn shell(&self, script: &str) -> Spec {
        let env = [
            ("PATH", "/usr/bin:/bin".into()),
            ("TMPDIR", self.path("state/tmp/own").display().to_string()),
        ];
        Spec {
            program: "/bin/sh".into(),
            args: vec!["-c".into(), script.into()],
            env: env.map(|(name, value)| (name.into(), value.into())).into(),
            cwd: self.workspace(),
            mark: self.mark,
            sandbox: self.sandbox.clone(),
        }
    }

    /// All that `script` prints.
    async fn run(&self, script: &str) -> Result<String> {
        let output = self.launcher().output(self.shell(script), PATIENCE, 1 << 20).await?;
        Ok(output.stdout + &output.stderr)
    }
}
